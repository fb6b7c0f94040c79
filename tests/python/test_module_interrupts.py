"""A call with an absurd size or number of trips ends, and leaves its function usable."""

import contextlib
import os
import signal
import threading

import numpy as np
import pytest

import frit
from harness import parse

FOREVER = 2**46

COUNTING = """main (int64 trips) => (int64 total) {
  zero = Constant <value = int64 {0}> ()
  total = Loop (trips, "", zero) <body = step (int64 i, bool go, int64 sum) => (bool on, int64 s) {
    on = Identity(go)
    s = Add(sum, i)
  }>
}"""
STACKING = """main (int64 trips) => (int64[rows] all) {
  all = Loop (trips, "") <body = step (int64 i, bool go) => (bool on, int64 row) {
    on = Identity(go)
    row = Add(i, i)
  }>
}"""
RANGE = """main (int64 trips) => (int64[rows] all) {
  zero = Constant <value = int64 {0}> ()
  one = Constant <value = int64 {1}> ()
  all = Range(zero, trips, one)
}"""


@pytest.fixture(autouse=True)
def default_device(device, monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", device)


@contextlib.contextmanager
def ctrl_c():
    """Sends this process SIGINT soon, and expects KeyboardInterrupt."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


def count_to(limit):
    return frit.while_loop(lambda n: n < limit, lambda n: n + 1, frit.zeros_like(limit))


def test_ctrl_c_ends_a_loop_of_a_model_and_of_its_plan():
    model = frit.load(parse(COUNTING).SerializeToString())
    for each in model, frit.load(model.to_bytes()):
        assert each(trips=4)["total"].item() == 6
        with ctrl_c():
            each(trips=FOREVER)
        assert each(trips=5)["total"].item() == 10


@pytest.mark.parametrize("is_interpreted", [False, True])
def test_ctrl_c_ends_a_plain_loop(is_interpreted):
    device = "reference" if is_interpreted else None
    assert count_to(frit.tensor(3, device=device)).item() == 3
    with ctrl_c():
        count_to(frit.tensor(FOREVER, device=device))
    assert count_to(frit.tensor(4, device=device)).item() == 4


def test_ctrl_c_leaves_the_state_of_a_jit_function_as_it_was():
    log = frit.zeros(40, frit.i64)

    @frit.jit
    def step(limit):
        log[0] += 1
        log[1] += count_to(limit)

    step(frit.tensor(3))
    with ctrl_c():
        step(frit.tensor(FOREVER))
    step(frit.tensor(4))
    assert log.tolist()[:2] == [2, 7]


@pytest.mark.parametrize("graph", [STACKING, RANGE], ids=["loop", "range"])
def test_an_absurd_size_in_an_input_is_out_of_memory(graph):
    model = frit.load(parse(graph).SerializeToString())
    for each in model, frit.load(model.to_bytes()):
        for trips in FOREVER, 2**62:
            with pytest.raises(frit.OutOfMemory):
                each(trips=trips)["all"].numpy()
        assert each(trips=3)["all"].tolist() in ([0, 2, 4], [0, 1, 2])


def test_an_absurd_size_in_a_jit_function_is_out_of_memory():
    with pytest.raises(frit.OutOfMemory):
        frit.scan(lambda c, _: (c + 1, c), frit.zeros(()), length=FOREVER)
    outer = frit.jit(lambda x: x[:, None] * x, open_axes={"x": 0})
    with pytest.raises(frit.OutOfMemory):
        outer(frit.tensor(np.ones(2**23, "f4"))).numpy()
    assert outer(frit.tensor([1.0, 2.0])).tolist() == [[1, 2], [2, 4]]
