"""scan, while_loop and cond, against Python's own loops and finite differences."""

import dataclasses
import time

import numpy as np
import pytest

import frit
from harness import noise


@pytest.fixture(autouse=True)
def default_device(device, monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", device)


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.numpy(), np.asarray(expected), rtol=2e-5, atol=2e-6)


def unrolled(f, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for step in reversed(range(len(xs))) if reverse else range(len(xs)):
        carry, ys[step] = f(carry, xs[step])
    return carry, frit.stack(ys)


def recurrence(scan, xs, weights, reverse=False):
    def step(state, x):
        state = frit.tanh(state @ weights + x)
        return state, state.sum(axis=-1)

    return scan(step, frit.zeros_like(xs[0]), xs, reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_gives_what_the_unrolled_loop_does_by_every_route(reverse):
    xs, weights = frit.tensor(noise(5, 2, 3)), frit.tensor(noise(3, 3))
    expected = recurrence(unrolled, xs.to("reference"), weights.to("reference"), reverse)
    compiled = frit.jit(lambda xs: recurrence(frit.scan, xs, weights, reverse))
    routes = [
        recurrence(frit.scan, xs, weights, reverse),
        recurrence(frit.scan, xs.to("reference"), weights.to("reference"), reverse),
        compiled(xs),
        frit.load(compiled.to_bytes(self_test=True))(xs).values(),
    ]
    for results in routes:
        for actual, wanted in zip(results, expected, strict=True):
            assert_close(actual, wanted.numpy())


def test_a_body_reads_captured_tensors_afresh():
    gain = frit.tensor(2.0)
    power = frit.jit(lambda x: frit.scan(lambda c, _: (c * gain, None), x, length=3)[0])
    assert power(frit.tensor(1.0)).item() == 8
    gain.assign(3)
    assert power(frit.tensor(1.0)).item() == 27


def test_jit_notices_a_change_of_the_python_state_that_a_body_reads():
    settings = {"gain": 2}

    def step(carry, _):
        return frit.cond(carry > 0, lambda: carry * settings["gain"], lambda: carry), None

    power = frit.jit(lambda x: frit.scan(step, x, length=3)[0])
    assert power(frit.tensor(1.0)).item() == 8
    settings["gain"] = 3
    assert power(frit.tensor(1.0)).item() == 27


def test_containers_numbers_and_none_keep_their_form():
    @dataclasses.dataclass
    class Pair:
        a: object
        b: object

    def step(carry, x):
        pair = carry["pair"]
        following = {"total": carry["total"] + x[0] * x[1], "pair": Pair(pair.b, pair.a + pair.b)}
        return following, [pair.a, None]

    xs = np.arange(6.0), frit.ones(6, frit.f64)
    last, ys = frit.scan(step, {"pair": Pair(0, 1), "total": 0}, xs)
    assert (last["total"].dtype, last["total"].item(), last["pair"].a.item()) == (frit.f64, 15, 8)
    assert (ys[0].tolist(), ys[1]) == ([0, 1, 1, 2, 3, 5], None)


def test_a_scan_of_no_steps_gives_the_first_carry():
    last, ys = frit.scan(lambda c, x: (c + x, c), frit.ones(2), frit.zeros((0, 2)))
    assert (last.tolist(), ys.numpy().shape) == ([1, 1], (0, 2))


def test_a_carry_that_changes_in_place_leaves_the_first_one_alone():
    def step(table, index):
        before = table.sum()
        table[index] = before + 1
        return table, before

    first = frit.zeros(40).copy()
    last, sums = frit.scan(step, first, frit.tensor([3, 1, 3]))
    assert (last.tolist()[:4], sums.tolist()) == ([0, 2, 0, 4], [0, 1, 3])
    assert first.tolist() == [0] * 40


def collatz_steps(start):
    def step(state):
        number, steps = state
        return frit.cond(number % 2, lambda n: 3 * n + 1, lambda n: n // 2, number), steps + 1

    return frit.while_loop(lambda state: state[0] != 1, step, (start, 0))[1]


def test_loops_and_branches_nest():
    def steps_of_each(starts):
        return frit.scan(lambda _, start: (None, collatz_steps(start)), None, starts)[1]

    compiled, starts = frit.jit(steps_of_each), frit.tensor([1, 6, 27])
    assert steps_of_each(starts).tolist() == compiled(starts).tolist() == [0, 8, 111]
    plan = frit.load(compiled.to_bytes())
    assert plan([7, 1, 2])["output0"].tolist() == [16, 0, 1]


def test_only_the_chosen_branch_runs():
    table = frit.tensor([1.0, 2.0])
    lookup = frit.jit(lambda i: frit.cond(i < 2, lambda: table[i], lambda: table.sum()))
    assert [lookup(frit.tensor(i)).item() for i in (1, 9)] == [2, 3]
    assert [lookup(np.int64(i)).item() for i in (0, 9)] == [1, 3]
    with pytest.raises(IndexError, match="-7"):
        lookup(frit.tensor(-7)).item()
    assert frit.cond(False, lambda x: x + 1, lambda x: x - 1, table).tolist() == [0, 1]


def test_state_advances_once_in_a_call_that_has_a_loop():
    total = frit.zeros(())

    @frit.jit
    def add(xs):
        total.assign(frit.scan(lambda c, x: (c + x, None), total, xs)[0])

    for _ in range(3):
        add(frit.tensor([1.0, 2.0]))
    assert total.item() == 9


def test_a_long_scan_has_the_plan_of_a_short_one():
    def plan_and_traces(length):
        traces = []

        def step(carry, x):
            traces.append(None)
            return carry + x, carry

        function = frit.jit(lambda xs: frit.scan(step, frit.zeros(4), xs))
        assert function(frit.ones((length, 4)).copy())[0].tolist() == [length] * 4
        return len(function.to_bytes()), len(traces)

    (short, once), (long, again) = plan_and_traces(10), plan_and_traces(100_000)
    assert once == again == 1 and long < 2 * short


def scanned(x, w):
    last, ys = recurrence(frit.scan, x, w)
    return (last * last).sum() + frit.sin(ys).sum()


def scanned_backward(x, w):
    return (recurrence(frit.scan, x, w, reverse=True)[1] ** 2).sum()


def nested(x, w):
    def outer(carry, rows):
        inner = frit.scan(lambda c, row: (frit.sin(c @ w + row + carry), None), carry, rows)[0]
        return inner, inner

    return frit.scan(outer, w[0], x)[1].sum()


def branched(x, w):
    def step(carry, rows):
        sides = lambda: frit.tanh(carry @ w), lambda: carry * frit.cos(rows[0])
        return frit.cond(rows.sum() > 0, *sides), None

    return frit.scan(step, x[0, 0], x)[0].sum()


def until_large(x, w):
    def step(state):
        return state[0] + 1, state[1] * 1.5 + frit.sin(state[1] @ w + x[state[0] % 4, 0]) / 4

    start = frit.tensor(0, device=x.device), x[0, 1]
    return frit.while_loop(lambda state: (state[1] ** 2).sum() < 200, step, start)[1].sum()


def of_a_gradient(x, w):
    return (frit.grad(lambda: scanned(x, w), w) ** 2).sum()


def with_a_gradient_inside(x, w):
    def descend(v, rows):
        return v - 0.1 * frit.grad(lambda: (frit.tanh(rows @ v) ** 2).sum(), v), None

    return (frit.scan(descend, w, x)[0] ** 2).sum()


@pytest.mark.parametrize(
    "loss",
    [
        scanned,
        scanned_backward,
        nested,
        branched,
        until_large,
        of_a_gradient,
        with_a_gradient_inside,
    ],
)
def test_gradients_match_finite_differences(loss):
    arrays = [noise(4, 2, 3).astype("f8"), noise(3, 3).astype("f8") / 2]
    tensors = [frit.tensor(array, frit.f32) for array in arrays]
    gradients = frit.grad(lambda: loss(*tensors), tensors)
    exact = frit.jit(loss)
    for array, gradient in zip(arrays, gradients, strict=True):
        expected = np.zeros_like(array)
        for place in np.ndindex(array.shape):
            for sign in 1, -1:
                array[place] += sign * 1e-6
                value = exact(*(frit.tensor(each, device="reference") for each in arrays))
                expected[place] += sign * value.item() / 2e-6
                array[place] -= sign * 1e-6
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(gradient.numpy(), expected, atol=2e-5 * np.abs(expected).max())


def test_the_branch_that_is_not_taken_gives_the_gradient_no_nan():
    x = frit.tensor(0.0)
    assert frit.grad(lambda: frit.cond(x > 0, frit.sqrt, lambda v: 3 * v, x), x).item() == 3


def test_the_gradient_of_a_long_scan_takes_linear_time():
    def seconds(length):
        xs = frit.ones((length, 64)).copy()
        slope = frit.jit(
            lambda: frit.grad(lambda: frit.scan(lambda c, x: (c + x, c), xs[0], xs)[1].sum(), xs)
        )
        assert slope()[1, 0].item() == length - 2
        times = []
        for _ in range(3):
            start = time.process_time()
            slope().numpy()
            times.append(time.process_time() - start)
        return min(times)

    assert seconds(16_000) < 100 * seconds(1000)  # quadratic time would make it 256


def test_bodies_that_cannot_be_compiled_are_refused():
    x, state, kept = frit.ones(3), frit.zeros(3), []

    def scan(f, xs=x):
        return frit.scan(f, x, xs)

    def always(body):
        return frit.while_loop(lambda c: c[0] < 2, body, x)

    def clear(operand):
        operand[0] = 0

    cases = [
        ("which is a copy", lambda: frit.cond(x[0] > 0, clear, lambda _: None, x)),
        (r"f32\[3\] and f32\[2\]", lambda: scan(lambda c, _: (c[1:], None))),
        (r"f32\[3\] and i32\[3\]", lambda: always(lambda c: c.astype("i32"))),
        ("cannot read", lambda: scan(lambda c, row: (c * row.item(), None))),
        ("cannot read", lambda: always(lambda c: c + 1 if c[0] > 0 else c)),
        ("assigns to a tensor", lambda: scan(lambda c, _: (c, state.assign(c)))),
        ("assigns to a tensor", lambda: frit.cond(x[0] > 0, lambda: state.assign(1), lambda: x)),
        ("kept outside", lambda: scan(lambda c, _: (c, kept.append(c + 1)))),
        ("does not have 3 rows", lambda: scan(lambda c, _: (c, None), (x, x[1:]))),
        ("has no rows", lambda: scan(lambda c, _: (c, None), x[0])),
        ("needs xs or a length", lambda: scan(lambda c, _: (c, None), None)),
        ("negative", lambda: frit.scan(lambda c, _: (c, None), x, length=-1)),
        ("bool scalar", lambda: frit.while_loop(lambda c: c < 2, lambda c: c + 1, x)),
        ("bool or integer scalar", lambda: frit.cond(x[0], lambda: x, lambda: x)),
        ("two functions differ", lambda: frit.cond(x[0] > 0, lambda: x, lambda: x[1:])),
    ]
    for message, action in cases:
        with pytest.raises(frit.InputError, match=message):
            action()
    with pytest.raises(TypeError, match="differ in form"):
        scan(lambda c, _: ((c, c), None))
    with pytest.raises(TypeError, match="a pair"):
        scan(lambda c, _: c)
    assert state.tolist() == [0, 0, 0]
