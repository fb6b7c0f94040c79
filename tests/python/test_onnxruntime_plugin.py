"""frit as a provider of unmodified ONNX Runtime."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from harness import ONNX_TESTS, ROOT, need, noise, parse, save
from onnx_report import run_suite
from plugin_suite import ONNXRUNTIME, build_c_example, failure_of, failures_of
from stand_ins import nvidia

LIBRARY = ROOT / "build/lib/libfrit_onnxruntime.so"
LAYER = (
    """main (float[n, 64] x) => (float[n, 64] y) { product = MatMul(x, w)  y = Tanh(product) }"""
)


@pytest.fixture(autouse=True)
def built():
    need(LIBRARY.exists(), "the plugin for ONNX Runtime")


@pytest.fixture(params=["cpu", "cuda"])
def where(request):
    if not any(each.name == request.param and each.available for each in frit.devices()):
        pytest.skip(f"{request.param} is not available")
    return request.param


def model_of(text, opset=18, functions="", **weights):
    model = parse(text, opset, functions)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model.SerializeToString()


def session_of(model, log=3, **settings):
    options = frit.onnxruntime_plugin.session_options(**settings)
    options.log_severity_level = log
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


@pytest.fixture
def compare(capfd, where):
    """Checks calls against ONNX Runtime alone. Returns the operators that frit left, and for each
    graph the nodes that it took and their groups."""

    def run(model, *feeds):
        capfd.readouterr()
        own = session_of(model, log=1, device=where)
        log = capfd.readouterr().err
        peer = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        for feed in feeds:
            for actual, expected in zip(own.run(None, feed), peer.run(None, feed), strict=True):
                if isinstance(expected, list) or expected.dtype == object:
                    assert_array_equal(actual, expected, strict=True)
                else:
                    assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
        taken = re.findall(r"frit takes (\d+) of \d+ nodes, in (\d+) group", log)
        left = set(re.findall(r"frit leaves the node '.*' \((\w+)\)", log))
        return left, [(int(nodes), int(groups)) for nodes, groups in taken]

    return run


def test_open_sizes_give_frits_own_bits_from_any_thread(compare, where):
    model = model_of(LAYER, w=noise(64, 64))
    feeds = [{"x": noise(rows, 64)} for rows in (1, 7, 0, 300)]
    assert compare(model, *feeds) == (set(), [(2, 1)])
    session, own = session_of(model, device=where), frit.InferenceSession(model, device=where)
    assert session.get_providers()[0] == "FritExecutionProvider"
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda feed: session.run(None, feed), feeds * 20)
    for feed, (result,) in zip(feeds * 20, results, strict=True):
        assert_array_equal(result, own.run(None, feed)[0], strict=True)


def test_a_tree_between_two_groups(compare):
    model = model_of(
        """main (float[n, 2] x) => (float[n, 2] y) {
             scaled = ai.onnx.ml.Scaler<offset = [1.0, 2.0], scale = [0.5, 2.0]>(x)
             score = ai.onnx.ml.TreeEnsembleRegressor<
               n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
               nodes_featureids = [0, 0, 0], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
               nodes_values = [-0.5, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
               nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
               target_ids = [0, 0], target_weights = [10.0, 20.0]>(scaled)
             side = Exp(x)
             both = Add(score, scaled)
             y = Mul(both, side)
           }"""
    )
    assert compare(model, {"x": noise(9, 2)}) == ({"TreeEnsembleRegressor"}, [(4, 2)])


def test_strings_before_and_after_a_group(compare):
    model = model_of(
        """main (string[n] words) => (string[n] names, float[n, 4] rows) {
             ids = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_int64s = [1, 2],
                                           default_int64 = 0>(words)
             rows = Gather(table, ids)
             best = ArgMax<axis = 1, keepdims = 0>(rows)
             names = Cast<to = 8>(best)
           }""",
        table=noise(3, 4),
    )
    feed = {"words": np.array(["b", "?", "a", "b"], object)}
    assert compare(model, feed) == ({"LabelEncoder", "Cast"}, [(2, 1)])


def test_a_node_that_only_the_importer_refuses_is_left(compare):
    model = model_of("main (float[300, 300] x) => (float y) { near = Abs(x)  y = Det(near) }")
    assert compare(model, {"x": np.eye(300, dtype="f4")}) == ({"Det"}, [(1, 1)])


def test_a_resize_that_some_size_would_make_ambiguous_is_left(compare):
    text = """main (float[1, 1, h, w] x) => (float[1, 1, ?, ?] y) {
                y = Resize<mode = "linear",
                           coordinate_transformation_mode = "align_corners">(x, , s)
              }"""
    feed = {"x": noise(1, 1, 5, 7)}
    assert compare(model_of(text, s=np.float32([1, 1, 1.5, 1.5])), feed)[0] == {"Resize"}
    assert compare(model_of(text, s=np.float32([1, 1, 2, 2])), feed) == (set(), [(1, 1)])


def test_random_numbers_stay_onnx_runtimes(compare):
    model = model_of("""main (float[50] x) => (float[50] y) {
                          draws = RandomNormalLike<seed = 3.0>(x)
                          y = Add(x, draws)
                        }""")
    assert compare(model, *[{"x": noise(50)}] * 2) == ({"RandomNormalLike"}, [(1, 1)])


def test_bodies_of_branches_and_of_a_loop_whose_value_grows(compare):
    model = model_of(
        """main (bool c, float[2] x, int64 n) => (float[2] y, float[?] z) {
             a = Neg(x)
             y = If(c) <then_branch = first () => (float[2] p) { p = Add(a, w) },
                        else_branch = second () => (float[2] q) { q = Mul(a, w) }>
             z = Loop(n, , y) <body = trip (int64 i, bool go, float[2] v)
                                      => (bool more, float[?] u) {
               more = Identity(go)
               u = Concat<axis = 0>(v, a)
             }>
           }""",
        w=noise(2),
    )
    feeds = [{"c": np.array(c), "x": noise(2), "n": np.array(3)} for c in (True, False)]
    left, taken = compare(model, *feeds)
    assert left == {"If", "Loop"} and sorted(taken) == [(1, 1), (1, 1), (1, 1), (2, 1)]


def test_functions_defaults_and_sizes_that_depend_on_data(compare):
    function = """<domain: "local", opset_import: ["" : 18]>
                  Twice (a) => (b) { b = Add(a, a) }"""
    model = model_of(
        """main (float[n] x, float[1] limit) => (int64[1, ?] at, float[n] twice) {
             twice = local.Twice(x)
             large = Greater(twice, limit)
             at = NonZero(large)
           }""",
        functions=function,
        limit=np.float32([0.5]),
    )
    feeds = {"x": noise(40)}, {"x": noise(9), "limit": np.float32([-1])}, {"x": np.zeros(3, "f4")}
    assert compare(model, *feeds)[1][-1] == (3, 1)


def test_a_weight_is_dequantised_in_the_group_that_reads_it(compare):
    model = model_of(
        """main (float[2, 64] x) => (float[2, 64] y) {
             w = DequantizeLinear(codes, scale)
             same = RandomUniformLike<low = 1.0, high = 1.0>(x)
             words = Cast<to = 8>(same)
             numbers = Cast<to = 1>(words)
             y = Mul(numbers, w)
           }""",
        codes=(noise(64) * 20).astype("i1"),
        scale=np.float32(0.1),
    )
    assert compare(model, {"x": noise(2, 64)})[1] == [(2, 1)]


def test_external_weights_outlast_their_file(tmp_path, where):
    model = onnx.load_from_string(model_of(LAYER, w=noise(64, 64)))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    session = session_of(tmp_path / "m.onnx", device=where)
    (tmp_path / "weights").write_bytes(bytes(64 * 64 * 4))
    (y,) = session.run(None, {"x": noise(2, 64)})
    assert_allclose(y, np.tanh(noise(2, 64) @ noise(64, 64)), atol=1e-5)


def test_bound_memory_is_read_and_written_in_place():
    session = session_of(model_of("main (float[4] x) => (float[4] y) { y = Mul(x, x) }"))
    x, binding = np.float32([1, 2, 3, 4]), session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [4], x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, [4], x.ctypes.data)
    for _ in range(2):
        session.run_with_iobinding(binding)
    assert x.tolist() == [1, 16, 81, 256]


def test_bound_values_stay_on_their_device(where):
    session = session_of(
        model_of("main (float[n] x) => (float[n] y) { y = Mul(x, x) }"), device=where
    )
    place = ("gpu", 0, 0x10DE) if where == "cuda" else ()
    x, binding = (
        onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([1, 2, 3]), *place),
        session.io_binding(),
    )
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", where)
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    assert (y.device_name(), y.numpy().tolist()) == (where, [1, 4, 9])
    binding.bind_ortvalue_input("x", y)
    binding.bind_ortvalue_output("y", x)
    session.run_with_iobinding(binding)
    assert x.numpy().tolist() == [1, 16, 81]


def test_a_bad_index_is_an_error_and_the_session_goes_on(where):
    text = "main (int64[1] at) => (float[1] y) { y = Gather(table, at) }"
    session = session_of(model_of(text, table=np.float32([5, 6])), device=where)
    with pytest.raises(Exception, match="INVALID_ARGUMENT.*Gather.*index 2"):
        session.run(None, {"at": np.array([2])})
    assert session.run(None, {"at": np.array([1])})[0].tolist() == [6]


@pytest.mark.parametrize(
    "settings",
    [{"precision": frit.bf16}, {"precision": np.float16}, {"weights": "int8", "precision": None}],
)
def test_options_are_those_of_frits_own_session(settings):
    text = """main (float[n, 256] x) => (float[n, 256] y) {
                product = MatMul(x, w)
                hidden = Tanh(product)
                y = MatMul(hidden, w)
              }"""
    model, feed = model_of(text, w=noise(256, 256) / 16), {"x": noise(3, 256)}
    (actual,) = session_of(model, threads=1, winograd=False, **settings).run(None, feed)
    assert_array_equal(
        actual, frit.InferenceSession(model, device="cpu", **settings).run(None, feed)[0]
    )
    assert not np.array_equal(actual, session_of(model).run(None, feed)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"precison": "f16"}, "no option 'precison'"),
        ({"precision": "f8"}, "must be .* tf32.*, not 'f8'"),
        ({"threads": "2x"}, "must be a count"),
        ({"tune": "yes"}, "must be 0 or 1"),
        ({"weights": "int3"}, "int8 or int4"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
    ],
)
def test_bad_options_are_refused(settings, message):
    with pytest.raises(Exception, match=message):
        session_of(model_of(LAYER, w=noise(64, 64)), **settings)


def test_options_of_the_other_way_in_are_refused():
    with pytest.raises(TypeError, match="must be an onnxruntime.SessionOptions"):
        frit.onnxruntime_plugin.session_options(frit.SessionOptions())
    options = frit.onnxruntime_plugin.session_options(precision="f16")
    with pytest.raises(frit.InputError, match="cannot honour the providers"):
        frit.InferenceSession(model_of(LAYER, w=noise(64, 64)), options)


def test_the_library_exports_its_two_entry_points():
    assert os.path.samefile(frit.onnxruntime_plugin.library_path(), LIBRARY)
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", LIBRARY], text=True)
    assert listing.split() == ["CreateEpFactories", "ReleaseEpFactory"]


def test_a_c_program(tmp_path, where):
    need(ONNXRUNTIME.exists(), "ONNX Runtime's C library")
    model = save(parse("main (float[n] x) => (float[n] y) { y = Mul(x, x) }"), tmp_path)
    name = "cuda:0" if where == "cuda" else where
    command = [build_c_example(tmp_path), LIBRARY, name, model, "1", "2", "-3"]
    assert subprocess.check_output(command, text=True).split() == ["1", "4", "9"]


ON_A_GPU = """
import sys, numpy as np, onnxruntime as ort, frit
options = frit.onnxruntime_plugin.session_options(device="cuda:1")
devices = [each for each in ort.get_ep_devices() if each.ep_name == "FritExecutionProvider"]
print(*(each.ep_metadata["device"] for each in devices))
session = ort.InferenceSession(sys.argv[1], options, enable_fallback=0)
print(*(each.shape for each in session.run(None, {"x": np.ones(5, "f4")})))
value = ort.OrtValue.ortvalue_from_numpy(np.float32([1, 2, 3]), "gpu", 1, 0x10DE)
binding = session.io_binding()
binding.bind_ortvalue_input("x", value)
binding.bind_output("y", "cuda", 1)
session.run_with_iobinding(binding)
print(value.numpy().tolist(), binding.get_outputs()[0].device_name())
"""


def test_a_gpu_gets_the_tensors_and_the_launches_on_a_stand_in(tmp_path):
    """The stand-in runs no kernel, but lets one use only memory of its own GPU."""
    model = parse("""main (float[n] x) => (float[n] y) {
                       a = Exp(x)
                       words = Cast<to = 8>(a)
                       b = Cast<to = 1>(words)
                       y = Add(a, b)
                     }""")
    log = tmp_path / "log"
    env = os.environ | nvidia("86 90") | {"FRIT_SIMULATOR_LOG": str(log)}
    command = [sys.executable, "-c", ON_A_GPU, save(model, tmp_path)]
    printed = subprocess.check_output(command, env=env | {"PYTHONPATH": ROOT / "build/python"})
    assert printed.decode().splitlines() == ["cpu cuda:0 cuda:1", "(5,)", "[1.0, 2.0, 3.0] cuda"]
    events = log.read_text().splitlines()
    assert events.count("launch 0") == 4 and "load-sm 90" in events and "load-sm 86" not in events


@pytest.mark.full
def test_the_node_tests_that_either_side_passes(where):
    folders = {folder.name: folder for folder in (ONNX_TESTS / "node").iterdir()}
    own = {result["name"] for result in run_suite("node", where) if result["verdict"] == "passed"}
    peer = failures_of(folders, None)
    wanted = own | {name for name, failure in peer.items() if not failure}
    results = failures_of({name: folders[name] for name in wanted}, where)
    failures = {name: failure for name, failure in results.items() if failure}
    # ONNX Runtime rejects these files before it asks any provider.
    unread = {name for name in own if "Load model from" in peer[name]}
    assert failures.keys() == unread, "\n".join(
        f"{name}: {failures.get(name)}" for name in failures.keys() ^ unread
    )
    alone = failures_of({name: folders[name] for name in own}, where, whole=True)
    whole = [name for name, failure in alone.items() if not failure]
    print(f"{len(wanted) - len(unread)} pass, {len(whole)} on frit alone; {len(unread)} are unread")
    assert len(whole) + len(unread) > 1611


def test_some_node_tests_run_on_frit_alone(where):
    """With each kind of attribute and element."""
    names = """cast_INT4_to_FLOAT cast_FLOAT_to_UINT4 cast_FLOAT_to_INT2 cast_FLOAT_to_BFLOAT16
        cast_FLOAT8E5M2_to_FLOAT16 constantofshape_float_ones conv_with_autopad_same lstm_defaults
        einsum_batch_matmul top_k unique_sorted_with_axis reshape_zero_dim gelu_tanh_1 not_2d"""
    failures = {n: failure_of(ONNX_TESTS / f"node/test_{n}", where, True) for n in names.split()}
    assert not any(failures.values()), failures
