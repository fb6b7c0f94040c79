""".npz files, as written and read by frit, NumPy and zipfile."""

import io
import os
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import frit

ARRAYS = {
    "large": np.arange(700_001, dtype=np.float32),
    "layer/größe": np.arange(6).reshape(2, 3),
    "empty": np.zeros((0, 3), np.int16),
    "scalar": np.array(True),
}
# The places of some fields in a member's entry in the central directory.
FLAGS, CHECKSUM, STORED_SIZE, SIZE = 8, 16, 20, 24


def load(path):
    return {name: tensor.numpy() for name, tensor in frit.load_arrays(path, "reference").items()}


def save(path, arrays):
    tensors = {name: frit.tensor(array, device="reference") for name, array in arrays.items()}
    frit.save_arrays(path, tensors)


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


def archive(method, names=("x.npy",)):
    member, whole = io.BytesIO(), io.BytesIO()
    np.save(member, np.arange(1000))
    with zipfile.ZipFile(whole, "w", method) as file:
        for index, name in enumerate(names):
            file.writestr(name, b"" if index else member.getvalue())
    return bytearray(whole.getvalue())


@pytest.mark.parametrize("arrays", [ARRAYS, {}])
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_frit_reads_what_numpy_writes(write, arrays, tmp_path):
    write(tmp_path / "a.npz", **arrays)
    assert_same(load(tmp_path / "a.npz"), arrays)


@pytest.mark.parametrize("arrays", [ARRAYS, {}])
def test_numpy_reads_what_frit_writes(arrays, tmp_path):
    save(tmp_path / "a.npz", arrays)
    assert_same(dict(np.load(tmp_path / "a.npz")), arrays)
    assert_same(load(tmp_path / "a.npz"), arrays)
    for member in zipfile.ZipFile(tmp_path / "a.npz").infolist():
        assert member.date_time == (1980, 1, 1, 0, 0, 0)
        assert member.compress_type == zipfile.ZIP_STORED


def test_zip64_fields_are_read():
    """Every size and offset of this checkpoint is in a Zip64 field."""
    path = Path(__file__).parents[1] / "data/checkpoint_version_1.npz"
    assert_same(load(path), dict(np.load(path)))


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.npz")
    with ThreadPoolExecutor() as pool:
        saving = pool.submit(save, pipe, ARRAYS)
        assert_same(dict(np.load(io.BytesIO(pipe.read_bytes()))), ARRAYS)
        saving.result()
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("name", "cause"), [("x" * 65532, "too long"), ("a\0b", "null character")], ids=["long", "null"]
)
def test_a_refused_name_leaves_the_old_file(name, cause, tmp_path):
    (path := tmp_path / "a.npz").write_text("old")
    with pytest.raises(frit.InputError, match=cause):
        save(path, {"a": np.zeros(1), name: np.zeros(1)})
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        (CHECKSUM, 1, "damaged"),
        (SIZE, 1, "damaged"),
        (SIZE, -1, "damaged"),
        (SIZE, 2**31, "damaged"),
        (STORED_SIZE, -100, "damaged"),
        (STORED_SIZE, 2**31, "damaged"),
        (FLAGS, 1, "encrypted"),
    ],
)
def test_a_wrong_entry_is_refused(method, field, change, cause, tmp_path):
    contents = archive(method)
    place = contents.rindex(b"PK\1\2") + field
    struct.pack_into("<I", contents, place, struct.unpack_from("<I", contents, place)[0] + change)
    (tmp_path / "a.npz").write_bytes(contents)
    with pytest.raises(frit.InputError, match=cause):
        load(tmp_path / "a.npz")


def test_members_that_share_their_bytes_are_refused(tmp_path):
    contents = archive(zipfile.ZIP_STORED, ["x.npy", "y.npy"])
    first, second, fixed_fields = contents.index(b"PK\1\2"), contents.rindex(b"PK\1\2"), 46
    contents[second : second + fixed_fields] = contents[first : first + fixed_fields]
    (tmp_path / "a.npz").write_bytes(contents)
    with pytest.raises(frit.InputError, match="damaged"):
        load(tmp_path / "a.npz")


def test_another_compression_method_is_refused(tmp_path):
    (tmp_path / "a.npz").write_bytes(archive(zipfile.ZIP_BZIP2))
    with pytest.raises(frit.InputError, match="compression method 12 is not supported"):
        load(tmp_path / "a.npz")
