"""Models, kernels and solvers from Python."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
import frit.backend
from harness import ONNX_TESTS, noise, parse, save
from onnx_report import DISAGREEMENTS, run_suite

NETWORK = parse("""
    main (float[batch, 3] x, int64[2] picks) => (float[batch, 2] y, float[batch, 3] a_copy)
    <float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
      product = MatMul(x, w)
      y = Gather <axis = 1> (product, picks)
      a_copy = Identity(x)
    }""")
onnx.helper.set_model_props(NETWORK, {"author": "a test"})
FEED = {"x": noise(4, 3), "picks": np.array([2, 0])}


def peer_session(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def test_a_model_takes_its_inputs_in_every_form(tmp_path, device):
    expected = peer_session(NETWORK).run(["y"], FEED)[0]
    model = frit.load(save(NETWORK, tmp_path), device, dims={"batch": (1, 8)})
    assert model.inputs[0] == ("x", frit.f32, ("batch", 3), False, False)
    assert model.metadata == {"author": "a test"}
    x = frit.tensor(FEED["x"], device=device)
    inside = frit.jit(lambda x: model(x, [2, 0]))
    plan = frit.load(model.to_bytes(), device)
    for results in model(FEED), model(**FEED), model(x, picks=[2, 0]), inside(x), plan(FEED):
        assert list(results) == ["y", "a_copy"]
        assert_allclose(results["y"].numpy(), expected, 1e-5)


@pytest.mark.parametrize("where", ["cpu", "reference"])
def test_outputs_share_no_memory_with_inputs_or_each_other(where):
    model = parse("""main (float[2] x) => (float[2] x, float[2] same, float[2] w, float[2] twin)
                     <float[2] w = {5, 6}> { same = Identity(x)  twin = Identity(w) }""")
    session = frit.InferenceSession(model.SerializeToString(), device=where)
    x = np.array([1, 2], np.float32)
    for _ in range(2):
        outputs = session.run(None, {"x": x})
        for output, expected in zip(outputs, [[1, 2], [1, 2], [5, 6], [5, 6]], strict=True):
            assert output.tolist() == expected
            output[:] = 0
    assert x.tolist() == [1, 2]


def test_run_writes_into_arrays():
    model, y = frit.load(NETWORK.SerializeToString(), "cpu"), np.zeros((4, 2), np.float32)
    model.run(FEED, {"y": y})
    assert_allclose(y, peer_session(NETWORK).run(["y"], FEED)[0], 1e-5)


def test_bad_models_and_inputs_are_refused(tmp_path):
    model = frit.load(NETWORK.SerializeToString(), "reference")
    for call, error, message in [
        (lambda: frit.load(tmp_path / "absent.onnx"), frit.InputError, "absent.onnx"),
        (lambda: frit.load(b"\xff" * 99), frit.InputError, "ONNX"),
        (lambda: frit.load("a\0b"), ValueError, "null"),
        (lambda: frit.load(NETWORK.SerializeToString(), dims={"n": 1}), ValueError, "batch"),
        (lambda: model(x=FEED["x"]), frit.InputError, "'picks'.*missing"),
        (lambda: model(FEED | {"x": FEED["x"].astype(float)}), frit.InputError, "f64"),
        (lambda: model(1, 2, 3), TypeError, "2 inputs"),
        (lambda: model(FEED["x"], x=1), TypeError, "twice"),
        (lambda: model.run(FEED, {"y": [0]}), ValueError, "copy"),
    ]:
        with pytest.raises(error, match=message):
            call()


SEQUENCES = parse("""main (seq(float[n]) parts, bool[1] flag, float16[?] half)
                     => (seq(float[n]) longer, bool[1] opposite, float16[?] same) {
                       joined = ConcatFromSequence <axis = 0> (parts)
                       longer = SequenceInsert(parts, joined)
                       opposite = Not(flag)
                       same = Identity(half)
                     }""")


@pytest.mark.parametrize(
    ("model", "feed"),
    [
        (NETWORK, FEED),
        (SEQUENCES, {"parts": [noise(2)] * 2, "flag": np.array([True]), "half": np.ones(2, "f2")}),
    ],
)
def test_a_session_answers_as_onnx_runtime_does(model, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = ["TensorrtExecutionProvider", "CPUExecutionProvider"]
    own, peer = (
        frit.InferenceSession(model.SerializeToString(), options, providers),
        peer_session(model),
    )
    assert own.get_providers() == ["CPUExecutionProvider"]
    assert own.get_modelmeta().custom_metadata_map == peer.get_modelmeta().custom_metadata_map
    for ports in "get_inputs", "get_outputs":
        expected = [(port.name, port.type, port.shape) for port in getattr(peer, ports)()]
        assert getattr(own, ports)() == expected
    for names in None, [port.name for port in peer.get_outputs()][:0:-1]:
        for actual, expected in zip(own.run(names, feed), peer.run(names, feed), strict=True):
            assert type(actual) is type(expected)
            pairs = (
                zip(actual, expected, strict=True) if type(actual) is list else [(actual, expected)]
            )
            for pair in pairs:
                assert_allclose(*pair, 1e-5, strict=True)
    with pytest.raises(frit.InputError, match="no output 'z'"):
        own.run(["z"], feed)
    with pytest.raises(frit.InputError, match="missing"):
        own.run(None, dict(list(feed.items())[1:]))
    with pytest.raises(frit.InputError, match="none of the providers"):
        frit.InferenceSession(model.SerializeToString(), providers=providers[:1])


def test_the_backend_runs_a_node():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["difference"])
    result = frit.backend.run_node(node, [noise(3), np.float32(1)])
    assert_array_equal(result["difference"], noise(3) - 1)
    assert frit.backend.supports_device("CPU") and not frit.backend.supports_device("TPU")


def test_the_backend_runs_a_node_when_the_installed_onnx_is_newer_than_frit(monkeypatch):
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: 1000)
    x = noise(2, 3, 4)
    # Up to opset 12, Softmax took all the axes from this one on.
    (y,) = frit.backend.run_node(onnx.helper.make_node("Softmax", ["x"], ["y"], axis=1), [x])
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    (y,) = frit.backend.run_node(onnx.helper.make_node("Not", ["x"], ["y"]), [x > 0])
    assert_array_equal(y, x <= 0)
    with pytest.raises(frit.InputError, match="Absent"):
        frit.backend.run_node(onnx.helper.make_node("Absent", ["x"], ["y"]), [x])


def check_node_tests(names):
    """With ONNX's own reader and comparison."""
    from onnx.backend.test.runner import Runner

    failures = {}
    for name in names:
        model = onnx.load(ONNX_TESTS / "node" / name / "model.onnx")
        data = {"input": [], "output": []}
        for stem, ports in ("input", model.graph.input), ("output", model.graph.output):
            for number, port in enumerate(ports):
                path = ONNX_TESTS / "node" / name / f"test_data_set_0/{stem}_{number}.pb"
                Runner._load_proto(None, str(path), data[stem], port.type)
        try:
            outputs = frit.backend.prepare(model, "reference").run(data["input"])
            # One at a time, since it cannot compare a sequence that holds a scalar.
            for pair in zip(data["output"], outputs, strict=True):
                lists = [item if isinstance(item, list) else [item] for item in pair]
                Runner.assert_similar_outputs(*lists, rtol=1e-3, atol=1e-7)
        except (AssertionError, frit.Error) as error:
            failures[name] = str(error)
    return failures


def test_the_backend_passes_the_node_tests_that_the_command_does():
    results = run_suite("node", "reference")
    passed = [result["name"] for result in results if result["verdict"] == "passed"]
    assert len(passed) >= 1700 and not DISAGREEMENTS.keys() & passed
    assert check_node_tests(passed) == {}


SCALE = """__global__ void scale(REAL* x, const REAL* absent, long n, REAL gain) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && !absent) x[i] *= gain;
}"""


def test_a_kernel(tmp_path):
    (tmp_path / "scale.c").write_text(SCALE)
    kernel = frit.load_kernel(tmp_path / "scale.c", "scale", "cpu", {"REAL": "float"})
    x = frit.ones(10, device="cpu")
    launch = kernel.tune(10, x, None, 10, 2.0)
    kernel(launch, x, None, 10, 2.0)
    kernel(frit.Launch(grid=2, block=(4,)), x, None, 5, np.float32(0.1))
    step = frit.jit(lambda gain: kernel(launch, x, None, 10, gain))
    step(np.float32(5))
    step(np.float32(3))
    assert_allclose(x.numpy(), [3] * 5 + [30] * 5, 1e-6)
    for arguments, error in ((x, None, 10, 0.1), ValueError), ((noise(3), None, 3, 1), TypeError):
        with pytest.raises(error):
            kernel(launch, *arguments)
    with pytest.raises(frit.InputError, match="REAL"):
        frit.Kernel(SCALE, "scale", "cpu")((1, 1), x, None, 1, 1)


def test_a_dam_break_follows_the_exact_solution():
    x = (np.arange(400) + 0.5) / 40 - 5
    depth = np.tile(np.where(x < 0, 1.0, 0.0), (4, 1))
    boundary = {"x": "outflow", "y": "periodic"}
    solver = frit.sim.Solver(
        {"h": depth}, size=(10, 0.1), boundary=boundary, gravity=1, device="cpu"
    )
    solver.advance_to(2, max_steps=40)
    assert solver.steps == 40 and 0 < solver.time < 2
    solver.advance_to(2)
    exact = np.clip(2 - x / 2, 0, 3) ** 2 / 9
    assert solver.time == 2 and np.abs(solver.fields()["h"].numpy() - exact).mean() < 3e-3


def test_a_solver_refuses_and_blows_up():
    flat = {"h": np.ones((8, 8))}
    for options, message in [
        ({"scheme": "best"}, "kp07-split"),
        ({"boundary": {"up": "wall"}}, "north"),
        ({"boundary": {"west": "periodic"}}, "periodic"),
        ({"boundary": {"west": {"kind": "inflow", "rho": 1}}}, "rho"),
    ]:
        with pytest.raises(frit.InputError, match=message):
            frit.sim.Solver(flat, device="reference", **options)
    with pytest.raises(frit.sim.BlowUp):
        wild = flat | {"hu": np.eye(8) * 1e30}
        frit.sim.Solver(wild, scheme="lxf", device="reference").advance_to(1e-28)


def test_the_package_runs_the_command():
    folder = Path(frit.__file__).parents[1]
    command = [sys.executable, "-m", "frit", "--version"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(rf"frit {frit.__version__}\n", output)


def test_a_model_reads_and_writes_strided_arrays_at_fixed_and_ranged_sizes():
    for dims in {}, {"batch": (1, 8)}:
        model = frit.load(NETWORK.SerializeToString(), "cpu", dims=dims)
        for rows in 4, 7:
            feed = {**FEED, "x": noise(3, rows).T[::-1]}
            expected = peer_session(NETWORK).run(["y"], {**feed, "x": feed["x"].copy()})[0]
            canvas = np.zeros((4, rows), np.float32)
            model.run(feed, {"y": canvas[::2].T})
            assert_allclose(canvas[::2].T, expected, rtol=1e-5)
            assert not canvas[1::2].any()
        with pytest.raises(frit.InputError, match=r"'y' must be f32\[7, 2\], but is f32\[7, 3\]"):
            model.run(feed, {"y": noise(7, 3)})
        with pytest.raises(frit.InputError, match="no output 'z'; its outputs are: 'a_copy', 'y'"):
            model.run(feed, {"z": noise(7, 2)})


def test_constant_weights_give_the_bits_of_the_same_model(device):
    array = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
    weights = frit.constant(array, device=device)
    array[:] = 0
    layer = frit.jit(lambda x: (x @ weights)[:, [2, 0]])
    x = frit.tensor(FEED["x"], device=device)
    expected = frit.load(NETWORK.SerializeToString(), device)(x, FEED["picks"])["y"]
    assert_array_equal(layer(x).numpy(), expected.numpy())
    with pytest.raises(frit.InputError, match="constant"):
        weights[0] = 1
    weights.numpy()[:] = 0
    assert weights.sum().item() == 45
    with pytest.raises(frit.InputError, match="a constant cannot be a parameter"):
        frit.grad(lambda: (x @ weights).sum(), [weights])


@pytest.mark.parametrize("dims", [{}, {"n": (1, 8)}])
def test_outputs_that_cannot_be_written_are_refused_before_any_is(dims):
    graph = "main (float[n, 4] a) => (float[n, 4] y, float[n, 4] z) { y = Add(a, a) z = Neg(a) }"
    model = frit.load(parse(graph).SerializeToString(), "cpu", dims=dims)
    a, out, locked = noise(3, 4), np.zeros((3, 4), np.float32), noise(3, 8)
    locked.flags.writeable = False
    for other, message in (out[::-1], "share memory"), (locked[:, ::2], "const"):
        with pytest.raises(frit.InputError, match=message):
            model.run({"a": a}, {"y": out, "z": other})
        assert not out.any()


def test_calls_jit_and_plans_of_a_random_model_continue_one_sequence(device):
    source = parse("main (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }")
    first, second = (frit.load(source.SerializeToString(), device) for _ in range(2))
    x = frit.zeros(4, device=device)
    expected = [first(x)["y"].tolist() for _ in range(4)]
    assert len({tuple(draw) for draw in expected}) == 4
    draws = [second(x), frit.jit(lambda x: second(x))(x), second(x)]
    draws.append(frit.load(second.to_bytes(), device)(x))
    assert [draw["y"].tolist() for draw in draws] == expected
