"""The C interface on models with loops and computed sizes, through the shared library."""

import ctypes
import os
import subprocess
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest

import frit
from harness import ROOT, noise, one_node, parse, peer, save
from stand_ins import nvidia

OK, BAD_INPUT, OUT_OF_MEMORY, INTERRUPTED = 0, 2, 3, 4
DTYPES = {"int64": 4, "float32": 11}


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("on_host", c_int),
    )


class Dim(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("low", c_int64), ("high", c_int64))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("threads", c_int),
        ("queue", c_int),
        ("stream", c_void_p),
        ("precision", c_char_p),
        ("weights", c_char_p),
        ("dims", POINTER(Dim)),
        ("dim_count", c_size_t),
        *((flag, c_int) for flag in ("fast_math", "tune", "no_winograd", "images", "mapped")),
    )


class Loaded:
    def __init__(self, contents, **options):
        self.library = ctypes.CDLL(ROOT / "build/lib/libfrit.so")
        self.library.frit_last_error.restype = c_char_p
        self.handle, self.bound = c_void_p(), {}
        size = c_size_t(len(contents))
        if options:
            chosen = Options(**{"size": ctypes.sizeof(Options), "device": b"cpu", **options})
            load, last = self.library.frit_load_from_memory_with, byref(chosen)
        else:
            load, last = self.library.frit_load_from_memory, b"cpu"
        if (status := load(contents, size, last, byref(self.handle))) != OK:
            assert (status, self.handle.value) == (BAD_INPUT, None), self.error()
            raise ValueError(self.error())

    def call(self, function, *arguments):
        return getattr(self.library, f"frit_{function}")(self.handle, *arguments)

    def error(self):
        return self.library.frit_last_error().decode()

    def bind(self, kind, name, array):
        self.bound[name] = array
        layout = DTYPES[array.dtype.name], array.ndim, (c_int64 * array.ndim)(*array.shape), None
        assert self.call(f"bind_{kind}", name.encode(), c_void_p(array.ctypes.data), *layout) == OK

    def run(self, **inputs):
        for name, array in inputs.items():
            self.bind("input", name, np.asarray(array))
        return self.call("run")

    def read(self, name, array):
        return self.call(
            "read_result", name.encode(), c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        )

    def result(self, name):
        port = Port()
        assert self.call("result", name.encode(), byref(port)) == OK, self.error()
        (dtype,) = (key for key, number in DTYPES.items() if number == port.dtype)
        array = np.empty(port.shape[: port.rank], dtype)
        assert (port.name.decode(), self.read(name, array)) == (name, OK)
        return array


@pytest.fixture(params=["onnx", "plan"])
def load(request):
    models = []

    def loaded(model):
        contents = model.SerializeToString()
        if request.param == "plan":
            contents = frit.load(contents, "cpu").to_bytes()
        models.append(Loaded(contents))
        return models[-1]

    yield loaded
    for model in models:
        model.call("free")


NONZERO = "main (float[n, m] x) => (int64[2, k] y, float[n, m] z) { y = NonZero(x) z = Neg(x) }"


def test_an_output_of_a_computed_size_has_a_shape_and_elements(load):
    model = load(parse(NONZERO))
    for x in np.eye(3, dtype="f4"), np.zeros((2, 5), "f4"), np.maximum(noise(9, 7), 0):
        assert model.run(x=x) == OK, model.error()
        assert np.array_equal(model.result("y"), np.nonzero(x))
        assert np.array_equal(model.result("z"), -x)


def test_the_library_and_the_python_module_each_run_their_own_kernels():
    program = """
import numpy as np, frit
from test_c_interface import Loaded, parse
x = np.array([4], "f4")
def model(op):
    return parse("main (float[1] x) => (float[1] y) { y = " + op + "(x) }").SerializeToString()
own, other = frit.load(model("Neg"), "cpu"), Loaded(model("Sqrt"))
print(own(x)["y"].item(), other.run(x=x), other.result("y").item())
"""
    # Only in a new process have both loaded equally many libraries of kernels.
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    output = subprocess.check_output(
        [sys.executable, "-c", program], env={**os.environ, "PYTHONPATH": paths}, text=True
    )
    assert output.split() == ["-4.0", "0", "2.0"]


SCALED = """main (float[n, 2] x) => (float[n, 2] y)
  <float[2, 2] w = {1.001, 0, 0, 3}, float[2, 2] same = {1, 0, 0, 1}>
  { stored = MatMul(x, w) y = MatMul(stored, same) }"""
NEW_STREAM, GIVEN_STREAM = 1, 2


def test_options_take_effect():
    contents, x = parse(SCALED).SerializeToString(), np.ones((1, 2), "f4")
    dims = (Dim * 1)(Dim(b"n", 1, 2))
    model = Loaded(contents, precision=b"bf16", dims=dims, dim_count=1, threads=1, queue=NEW_STREAM)
    assert model.run(x=x) == OK and model.result("y").tolist() == [[1, 3]]
    assert model.run(x=np.ones((3, 2), "f4")) == BAD_INPUT and "range" in model.error()
    stream = c_void_p(1)
    assert model.call("stream", byref(stream)) == OK and stream.value is None
    assert model.call("stream", None) == BAD_INPUT
    model.call("free")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "`size`"),
        ({"precision": b"half"}, "'half'"),
        ({"weights": b"int3"}, "int3"),
        ({"threads": -1}, "threads"),
        ({"queue": 3}, "not a queue"),
        ({"stream": 8}, "FRIT_GIVEN_STREAM"),
        ({"queue": GIVEN_STREAM}, "no driver streams"),
        ({"dim_count": 1}, "`dims` is a null"),
        ({"dims": (Dim * 2)(Dim(b"n", 1, 2), Dim(b"n", 3, 4)), "dim_count": 2}, "twice"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Loaded(parse(SCALED).SerializeToString(), **options)


def test_a_model_runs_on_the_callers_stream():
    program = """
from test_c_interface import *
for options in {"queue": GIVEN_STREAM, "stream": 4096}, {"queue": NEW_STREAM}:
    model = Loaded(parse(SCALED).SerializeToString(), device=b"cuda", **options)
    print(model.call("stream", byref(stream := c_void_p())), stream.value)
"""
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    settings = {**os.environ, **nvidia("80"), "PYTHONPATH": paths}
    output = subprocess.check_output([sys.executable, "-c", program], env=settings, text=True)
    given, own = (line.split() for line in output.splitlines())
    assert given == ["0", "4096"] and own[0] == "0" and own[1] not in ("4096", "None")


def test_non_max_suppression(load, tmp_path):
    def inputs(threshold):
        corners = abs(noise(1, 30, 2))
        return {
            "boxes": np.concatenate([corners, corners + 1], -1),
            "scores": abs(noise(1, 2, 30)),
            "most": np.array([20]),
            "overlap": np.array([threshold], "f4"),
        }

    source = one_node("NonMaxSuppression", inputs(0))
    model, sizes = load(source), set()
    for threshold in 0.1, 0.5:
        assert model.run(**inputs(threshold)) == OK
        expected = peer(save(source, tmp_path), inputs(threshold))["out0"]
        assert np.array_equal(model.result("out0"), expected)
        sizes.add(len(expected))
    assert len(sizes) == 2


def test_bound_outputs_are_written_and_mistakes_are_reported(load):
    model, x = load(parse(NONZERO)), np.eye(2, dtype="f4")
    assert model.read("y", np.empty(9, "i8")) == BAD_INPUT and "no result 'y'" in model.error()
    model.bind("output", "z", z := np.zeros_like(x))
    assert model.run(x=x) == OK
    assert np.array_equal(z, -x) and np.array_equal(model.result("z"), -x)
    assert model.read("y", np.empty(3, "i8")) == BAD_INPUT and "has 32 bytes" in model.error()
    assert model.call("result", b"y", None) == BAD_INPUT
    assert model.call("result", None, byref(Port())) == BAD_INPUT
    model.bind("output", "y", y := np.zeros((2, 2), "i8"))
    assert model.run(x=x) == OK and y.tolist() == [[0, 1], [0, 1]]
    assert model.run(x=x + 1) == BAD_INPUT and "must be i64[2, 4]" in model.error()
    assert model.call("result", b"z", byref(Port())) == BAD_INPUT


def test_a_run_that_is_interrupted_or_out_of_memory_leaves_the_model_usable(load):
    model = load(
        parse("""main (int64 trips, int64 length) => (int64 total, int64[k] all) {
          zero = Constant <value = int64 {0}> ()
          one = Constant <value = int64 {1}> ()
          all = Range(zero, length, one)
          total = Loop (trips, "", zero) <
            body = step (int64 i, bool go, int64 sum) => (bool on, int64 more) {
            on = Identity(go)
            more = Add(sum, i)
          }>
        }""")
    )
    contexts = []

    @ctypes.CFUNCTYPE(c_int, c_void_p)
    def should_stop(context):
        contexts.append(context)
        return len(contexts) == 2

    assert model.call("set_interrupt", should_stop, c_void_p(7)) == OK
    assert model.run(trips=2**46, length=1) == INTERRUPTED and contexts == [7, 7]
    assert model.call("set_interrupt", None, None) == OK
    assert model.run(trips=1, length=2**46) == OUT_OF_MEMORY
    assert model.run(trips=5, length=2) == OK
    assert (model.result("total").item(), model.result("all").tolist()) == (10, [0, 1])
