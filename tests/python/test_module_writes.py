"""No write is lost, and shared memory is read when NumPy would read it."""

import functools

import numpy as np
import pytest

import frit
from harness import parse

DOUBLING = parse("main (float[2] x) => (float[2] y) { y = Add(x, x) }").SerializeToString()
FILL = "void fill(float* out) { out[0] = out[1] = 2; }"


def writers(device):
    """Each stores 2s in a tensor of two elements: `x[0]` itself, or else `row`."""
    model, ones = frit.load(DOUBLING, device), frit.ones(2, device=device)
    plain = frit.jit(lambda out: out.assign(ones * 2).sum())
    nested = frit.jit(lambda outs: outs["y"][0].assign(ones * 2).sum())
    yield (
        lambda x: model.run({"x": ones}, {"y": x[0]}),
        lambda row: model.run({"x": ones}, {"y": row}),
    )
    yield lambda x: plain(x[0]), lambda row: plain(row)
    yield lambda x: plain(out=x.T[0]), lambda row: plain(out=row)
    yield lambda x: nested({"y": [x[1]]}), lambda row: nested({"y": [row]})
    if device == "cpu":
        kernel, launch = frit.Kernel(FILL, "fill", device), frit.Launch(1, 1)
        yield lambda x: kernel(launch, x[0]), lambda row: kernel(launch, row)


def test_a_write_into_a_temporary_slice_is_refused_and_a_named_one_is_a_value(device):
    for temporary, named in writers(device):
        x = frit.zeros((2, 2), device=device)
        with pytest.raises(frit.InputError, match="temporary slice"):
            temporary(x)
        row = x[0]
        named(row)
        assert (row.tolist(), x.tolist()) == ([2, 2], [[0, 0], [0, 0]])


def test_a_temporary_slice_may_be_read_and_a_view_of_nothing_written():
    x = frit.ones((2, 2), device="reference")
    assert frit.jit(lambda row: row.sum())(x[0]).item() == 2
    scratch = frit.jit(lambda row: row.assign(row + 1).sum())
    assert scratch(frit.ones(4, device="reference").reshape(2, 2)).item() == 8


def test_a_write_into_a_slice_of_another_librarys_array_is_refused():
    array, model = np.zeros((2, 2), np.float32), frit.load(DOUBLING, "cpu")
    with pytest.raises(frit.InputError, match="slice or view"):
        frit.asarray(array[:], device="cpu")[0][1] = 1
    with pytest.raises(frit.InputError, match="slice or view"):
        frit.from_dlpack(array).T.assign(1)
    with pytest.raises(frit.InputError, match="slice or view"):
        model.run({"x": [1, 1]}, {"y": frit.asarray(array, device="cpu")[0]})
    own = frit.asarray(np.zeros(4, np.float32)).reshape(2, 2)
    assert own.assign(1).sum().item() == 4


def test_a_temporary_slice_is_refused_inside_another_jit_function():
    fill = frit.jit(lambda row: row.assign(1).sum())
    add = frit.jit(lambda row: row.__iadd__(1).sum())
    for inner in fill, add:
        with pytest.raises(frit.InputError, match="slice or view"):
            frit.jit(lambda x, inner=inner: inner(x[0]))(frit.zeros((2, 2), device="reference"))


def test_the_rows_of_a_loop_take_no_write():
    x = frit.zeros((2, 2), device="reference")
    with pytest.raises(frit.InputError, match=r"x\[i\] \+= value"):
        for row in x:
            row += 1
    for _, write in writers("cpu"):
        whole = frit.zeros((2, 2), device="cpu")
        for row in next(iter(whole)), next(reversed(whole)):
            with pytest.raises(frit.InputError, match="temporary slice"):
                write(row)
    first, second = x
    first += 1
    x[1] += second + 3
    assert (first.tolist(), x.tolist()) == ([1, 1], [[0, 0], [3, 3]])


def test_the_parts_of_a_loop_take_no_write():
    x, fill = frit.zeros((2, 2), device="cpu"), frit.jit(lambda out: out.assign(1).sum())
    with pytest.raises(frit.InputError, match="slice or view"):
        for part in frit.split(x, 2):
            part += 1
    with pytest.raises(frit.InputError, match="slice or view"):
        for number, part in enumerate(reversed(frit.split(x, 2, axis=1))):
            part += number
    with pytest.raises(frit.InputError, match="slice or view"):
        for row in x[0], x[1]:
            row += 1
    with pytest.raises(frit.InputError, match="slice or view"):
        frit.split(x, 2)[0] += 1
    with pytest.raises(frit.InputError, match="temporary slice"):
        [fill(part) for part in frit.split(x, 2)]
    first, second = frit.split(x, 2)
    first += 1
    parts = frit.split(x, 2)
    parts[0] += 2
    for part in parts:
        part += 1
    assert [each.sum().item() for each in (first, second, *parts, x)] == [2, 0, 6, 2, 0]


def first_row(x):
    return x[0]


@pytest.mark.parametrize(
    "export", [np.asarray, np.from_dlpack, memoryview, functools.partial(np.frombuffer, dtype="f")]
)
def test_a_temporary_slice_is_exported_read_only_and_a_named_one_is_a_value(export):
    x = frit.ones((2, 2), device="cpu")
    exports = [export(x[0]), export(x.reshape(4)), export(frit.split(x, 2)[1])]
    exports += [export(first_row(x)), *(export(row) for row in x)]
    for each in exports:
        assert np.all(np.asarray(each) == 1) and memoryview(each).readonly
    row = x[0]
    export(row)[0] = 2
    assert (row.tolist(), x.tolist()) == ([2, 1], [[1, 1], [1, 1]])
    own = export(frit.ones((1, 2), device="cpu").reshape(2))
    assert not memoryview(own).readonly


def test_only_a_copy_that_was_asked_for_takes_a_write(device):
    x = frit.zeros((2, 2), device=device)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x[0])[:] = 1
    np.array(x[0])[:] = 1
    x = x.to("cpu")
    np.from_dlpack(x[0], copy=True)[:] = 1
    with pytest.raises(ValueError, match="read-only"):
        np.from_dlpack(frit.constant(x))[:] = 1
    assert x.tolist() == [[0, 0], [0, 0]]


def exported(array):
    """A tensor of frit's own, and the array that shares its memory."""
    x = frit.tensor(array, device="cpu")
    return x, np.asarray(x)


SHARINGS = [
    lambda array: (frit.asarray(array, device="cpu"), array),
    lambda array: (frit.from_dlpack(array), array),
    lambda array: (frit.asarray(array[::-1], device="cpu"), array),
    exported,
]


@pytest.mark.parametrize("size", [4, 100_000])
@pytest.mark.parametrize("share", SHARINGS)
def test_shared_memory_is_read_at_the_operation(share, size):
    x, array = share(np.zeros(size, np.float32))
    operations = [lambda x: x * 2, lambda x: x[1:3] * 2, lambda x: x[[1]] * 2, lambda x: x.T + x]
    kept = []
    for number in range(3):
        array[:] = number
        kept.append([operation(x) for operation in operations])
    array[:] = 9
    assert [{y[0].item() for y in results} for results in kept] == [{0}, {2}, {4}]


def test_a_blob_is_read_when_its_result_is():
    array = np.zeros(2, np.float32)
    doubled = frit.from_blob(array.ctypes.data, 2, frit.f32, "cpu", owner=array) * 2
    array[:] = 3
    assert doubled.tolist() == [6, 6]
