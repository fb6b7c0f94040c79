"""The Python module's jit and gradients, and its life among threads, forks and shutdown."""

import collections
import copy
import dataclasses
import gc
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit
from harness import noise

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Batch:
    values: frit.Tensor
    scale: int


def test_results_keep_their_values_and_state_advances(device, capsys):
    queue = frit.tensor([1, 2, 3, 4], frit.i32, device)

    @frit.jit
    def step(value):
        print(value)
        total = queue.sum()
        queue[:-1] = queue[1:]
        queue[-1] = value
        return total

    totals = [step(np.int32(value)) for value in (5, 6, 7)]
    assert ([total.item() for total in totals], queue.tolist()) == ([10, 14, 18], [4, 5, 6, 7])
    (trace,) = capsys.readouterr().out.splitlines()
    assert trace.startswith("Tensor(shape=(), dtype=i32")


@pytest.fixture(autouse=True)
def interpreter_by_default(monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "reference")


def test_containers_go_in_and_out():
    @frit.jit
    def function(items, *, batch):
        total = items["a"][0] + items["a"][1].second * batch.values * batch.scale
        return {"pair": Pair(total, None), "all": [Batch(-total, 3), "text"]}, {"total": total}

    for n in 1, 2:
        one = frit.tensor(n)
        items = collections.OrderedDict(a=[one, Pair("unused", frit.tensor(10))])
        tree, flat = function(items, batch=Batch(frit.tensor(n + 1), n))
        total = n + 10 * (n + 1) * n
        assert (tree["pair"].first.item(), tree["pair"].second) == (total, None)
        assert (tree["all"][0].values.item(), tree["all"][0].scale) == (-total, 3)
        assert (tree["all"][1], flat["total"].item()) == ("text", total)
    assert frit.jit(lambda x: {"y": x, "z": x + 1})(frit.tensor(1))["z"].item() == 2


def test_what_is_not_data_is_part_of_the_signature(capsys):
    function = frit.jit(lambda *args, **kwargs: print("traced"))
    x, y = frit.tensor(1.0), frit.tensor(2.0)
    distinct = [0, False, 0.0, -0.0, None, "", "0", 2**70, 2**71, b"0", frit.f32, frit.f16, len,
                (), [], {}, ((),), [(), 0], [(0,)], {"a": 0}, {"b": 0}, {1: 0}, {True: 0}, "\ud800",
                Pair(0, 0), (0, 0), x, x[None], x.astype("f16"), [x, x], [x, y], np.float32(0),
                np.int32(0)]  # fmt: skip
    for value in distinct:
        function(value)
        function(value)
        assert capsys.readouterr().out == "traced\n", value
    function(np.float32(5))
    function(y)
    function(value=0)
    assert capsys.readouterr().out == "traced\n"


def test_each_numpy_scalar_arrives():
    same = frit.jit(lambda value: value)
    for code in "?bhilqBHILQefd":
        for number in 1, 0, 100:
            value = np.dtype(code).type(number)
            assert (same(value).dtype, same(value).item()) == (value.dtype, value)


def test_each_kind_of_array_arrives(monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "cpu")
    same = frit.jit(lambda arrays: arrays)
    arrays = [np.arange(6).reshape(2, 3).astype(code) for code in "?bhilqBHILQefd"]
    arrays += [arrays[-1].T, np.array(2.5), np.ones((0, 2)), np.broadcast_to(1, 3)]
    for result, array in zip(same(arrays), arrays, strict=True):
        assert_allclose(result.numpy(), array, strict=True)
    for array in np.ones(2, ">f4"), np.zeros(9, np.uint8)[1:].view(np.float32):
        with pytest.raises(frit.InputError, match="unaligned or byte-swapped"):
            same(array)
    with pytest.raises(TypeError, match="complex"):
        same(np.ones(2, complex))


def test_an_array_is_shared_for_the_call(monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "cpu")
    step = frit.jit(lambda source, out: (out.assign(source * 2), source)[1])
    source, out = noise(4, 6), np.zeros((6, 4), np.float32)
    kept, alive = step(source, out.T), weakref.ref(source)
    assert_allclose(out.T, source * 2)
    expected = source.copy()
    source[:] = 0
    del source
    assert alive() is None
    assert_allclose(kept.numpy(), expected)


@frit.jit
def doubled(x):
    return x * 2


def test_a_function_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert pickle.loads(pickle.dumps(frit.jit(abs)))(frit.tensor(-2)).item() == 2


def test_what_a_dataclass_does_not_declare_is_an_argument_too():
    batches = [Batch(frit.tensor(1), 1), Batch(frit.tensor(1), 1)]
    batches[0].extra, batches[1].extra = frit.tensor(2), frit.tensor(3)
    function = frit.jit(lambda batch: batch.values + batch.extra)
    assert [function(batch).item() for batch in batches] == [3, 4]


def test_a_method_has_traces_for_each_object():
    class Base:
        def __init__(self, gain):
            self.gain = gain

        @frit.jit
        def apply(self, x):
            return x * self.gain

        @frit.jit
        def __call__(self, x):
            return self.apply(x) + 1

    class Child(Base):
        @frit.jit
        def apply(self, x):
            return -super().apply(x)

    one, two, x = Base(2), Child(3), frit.tensor(5)
    assert [each.apply(x).item() for each in (one, two, one, two)] == [10, -15, 10, -15]
    one.gain = 4
    assert (one.apply(x).item(), one(x).item(), two(x).item()) == (20, 21, -14)
    for twin in copy.copy(one), copy.deepcopy(one):
        twin.gain = 7
        assert (twin.apply(x).item(), one.apply(x).item()) == (35, 20)
    alive = weakref.ref(one)
    del one
    gc.collect()
    assert alive() is None


def test_errors_while_tracing_leave_the_function_usable():
    kept = []

    @frit.jit
    def function(x, how):
        if how == "raise":
            raise KeyError("mine")
        if how == "keep":
            kept.append(x + 1)
        if how == "cycle":
            cycle = [x + 1]
            cycle.append(cycle)
        return x * 2 if how != "branch" or x > 0 else x

    x = frit.tensor(4)
    for how, error, message in [
        ("raise", KeyError, "mine"),
        ("branch", frit.InputError, "frit.where"),
        ("keep", frit.InputError, "kept outside"),
        ({1}, TypeError, "not hashable"),
    ]:
        with pytest.raises(error, match=message):
            function(x, how)
        assert function(x, "").item() == 8
    assert function(x, "cycle").item() == 8
    with pytest.raises(frit.InputError, match="no value"):
        kept[0].item()
    kept.append(kept)
    with pytest.raises(ValueError, match="nested"):
        function(x, kept[1:])


def test_a_saved_function_goes_on_from_its_state(tmp_path):
    total = frit.zeros(2, device="cpu")
    step = frit.jit(lambda x, gain: total.assign(total + x * gain) * 1)
    step(frit.tensor([1.0, 2.0], device="cpu"), np.float32(1))
    step.save(tmp_path / "step.frit", input_names=["x", "gain"], output_names=["total"])
    model = frit.load(tmp_path / "step.frit", "cpu")
    assert model(x=[1, 1], gain=10)["total"].tolist() == [11, 12]
    assert frit.load(step.to_bytes(), "cpu")([1, 1], 2)["output0"].tolist() == [3, 4]


def test_gradients_have_the_form_of_the_parameters():
    a, b = noise(3), noise(3) + 2
    parameters = {"a": frit.tensor(a), "rest": (frit.tensor(b),)}

    def function():
        product = parameters["a"] * frit.sin(parameters["rest"][0])
        return product.sum(), {"product": product}

    (value, extra), gradients = frit.value_and_grad(function, parameters, has_aux=True)
    assert_allclose(value.item(), (a * np.sin(b)).sum(), 1e-5)
    assert_allclose(extra["product"].numpy(), a * np.sin(b), 1e-5)
    assert_allclose(gradients["a"].numpy(), np.sin(b), 1e-5)
    assert_allclose(gradients["rest"][0].numpy(), a * np.cos(b), 1e-5)
    x = frit.tensor(2.0)
    assert frit.grad(lambda: frit.grad(lambda: x**3, x), x).item() == pytest.approx(12)
    for function, by, error in (lambda: 1.0, x, TypeError), (lambda: x, a, TypeError):
        with pytest.raises(error, match="grad"):
            frit.grad(function, by)


def test_layers_take_python_values_as_operations_do():
    parameters = frit.nn.Parameters(dtype=frit.f64)
    linear = frit.nn.Linear(parameters["linear"], 1, 1, bias=False)
    parameters.load({"linear.weight": [[0.3]]})
    assert linear([0.1]).item() == 0.3 * 0.1
    with pytest.raises(frit.InputError, match="no tensor 'linear.bias'"):
        parameters.load({"linear.weight": [[1.0]], "linear.bias": [1.0]})
    embedding = frit.nn.Embedding(parameters["embedding"], 3, 2)
    assert embedding([[2, 0]]).shape == (1, 2, 2)
    with pytest.raises(IndexError, match="index 3"):
        embedding([0, 3])


def test_a_network_learns_and_resumes(tmp_path):
    images, labels = noise(16, 1, 4, 4), np.arange(16) % 2

    def make(seed):
        parameters = frit.nn.Parameters("cpu", seed)
        conv = frit.nn.Conv(parameters["conv"], 1, 4, (3, 3), padding=1)
        norm, drop = frit.nn.BatchNorm(parameters["norm"], 4), frit.nn.Dropout(parameters, 0.1)
        head = frit.nn.Linear(parameters["head"], 64, 2)
        optimizer = frit.nn.AdamW(parameters.trainable(), 0.05)

        @frit.jit
        def step(x, y):
            def loss():
                hidden = drop(frit.relu(norm(conv(x), True)), True)
                return frit.nn.cross_entropy(head(hidden.reshape(16, -1)), y)

            value, gradients = frit.value_and_grad(loss, parameters.trainable())
            optimizer.step(gradients)
            return value

        data = [frit.tensor(array, device="cpu") for array in (images, labels)]
        return parameters, optimizer, lambda: step(*data).item()

    parameters, optimizer, step = make(0)
    losses = [step() for _ in range(30)]
    assert losses[-1] < losses[0] / 20
    optimizer.learning_rate = 0.5
    frit.save_arrays(tmp_path / "net.safetensors", parameters.all())
    other_parameters, other_optimizer, other_step = make(1)
    other_parameters.load(frit.load_arrays(tmp_path / "net.safetensors"))
    other_optimizer.state.load(optimizer.state.all())
    assert other_optimizer.learning_rate.item() == 0.5
    assert [other_step() for _ in range(3)] == [step() for _ in range(3)]
    with pytest.raises(frit.InputError, match="keys"):
        weights = {"a": frit.zeros(1), "b": frit.zeros(1)}
        frit.nn.SGD(weights).step(dict(reversed(weights.items())))


def test_the_gil_is_released_while_a_kernel_runs():
    """The kernel ends only once Python has answered it."""
    code = """__global__ void meet(volatile int* flags) {
      flags[0] = 1;
      for (long i = 0; i < 40000000000 && !flags[1]; ++i) {}
      flags[2] = flags[1];
    }"""
    kernel = frit.Kernel(code, "meet", "cpu")
    jitted = frit.jit(lambda x: kernel((1, 1), x))
    for call in lambda x: kernel((1, 1), x), jitted:
        flags = np.zeros(3, np.int32)
        thread = threading.Thread(target=call, args=[frit.asarray(flags, device="cpu")])
        thread.start()
        while thread.is_alive() and not flags[0]:
            pass
        flags[1] = 1
        thread.join()
        assert flags[2] == 1


def test_threads_share_a_function_that_traces_and_releases(monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "cpu")
    count = frit.zeros((), frit.i64)

    @frit.jit
    def step(x, offset):
        count.assign(count + 1)
        return x + offset

    def work(thread):
        for n in range(500):
            x = frit.from_dlpack(np.full(3, n))
            assert step(x, thread % 2).tolist() == [n + thread % 2] * 3

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert count.item() == 2000


def run_script(source):
    path = f"import sys; sys.path.insert(0, {str(Path(frit.__file__).parents[1])!r})\n"
    start = "import os, threading, numpy as np, frit; os.environ['FRIT_DEVICE'] = 'cpu'\n"
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", path + start + source],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_shutdown_is_quiet_with_shared_memory_and_busy_daemons():
    run_script("""
step = frit.jit(lambda x: x + 1)
kept = [frit.asarray(np.ones(3)), np.from_dlpack(frit.ones(3)), frit.ones(3).__dlpack__()]
kept.append(kept)
started = threading.Barrier(3)
def spin():
    step(np.ones(100000))
    started.wait()
    while True:
        step(np.ones(100000))
for _ in range(2):
    threading.Thread(target=spin, daemon=True).start()
started.wait()
""")


def test_ctrl_c_that_ends_the_compiler_is_a_keyboard_interrupt(tmp_path, monkeypatch):
    compiler, flag = tmp_path / "gcc", tmp_path / "interrupt"
    compiler.write_text(
        f'#!/bin/sh\n[ -e {flag} ] && rm {flag} && kill -INT $PPID && exit 1\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("FRIT_CC", str(compiler))
    monkeypatch.setenv("FRIT_VIA_C", "1")
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "cache"))
    printed = run_script(f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
x, step = frit.ones(1).copy(), frit.jit(lambda x: x + 1)
open({str(flag)!r}, 'w').close()
try:
    step(x)
except KeyboardInterrupt as interrupt:
    print(interrupt.__context__, step(x).item())
""")
    assert printed == "None 2.0\n"


def test_a_forked_child_runs_and_compiles():
    assert (
        run_script("""
os.environ['FRIT_THREADS'] = '2'
x = frit.ones((512, 512)).copy()
step = frit.jit(lambda x, gain: (x @ x * gain).max())
for gain in [1] * 20 + [2]:
    step(x, 1)
    if (child := os.fork()) == 0:
        is_right = step(x, gain).item() == 512 * gain
        os._exit(0 if is_right and len(os.listdir('/proc/self/task')) > 1 else 1)
    print(os.waitpid(child, 0)[1], end='')
""")
        == "0" * 21
    )


def test_a_tensor_as_the_seed_draws_anew():
    draw = frit.jit(lambda seed: frit.random_normal(3, seed))
    for seed in (1, 2**64 - 1):
        np.testing.assert_array_equal(draw(np.uint64(seed)), frit.random_normal(3, seed))
    with pytest.raises(frit.InputError, match="the seed is on"):
        frit.random_bits(3, frit.tensor(1, device="cpu"), device="reference")
