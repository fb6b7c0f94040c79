"""Scripts for ONNX Runtime give the same with `import frit as ort`."""

import os
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_equal

import frit
from harness import ROOT, parse, save
from stand_ins import nvidia

CPU = ["CPUExecutionProvider"]
MODEL = parse("""main (float[n, 2] x) => (float[n, 2] y, int64[2, ?] at) {
                   y = Add(x, x)
                   at = NonZero(x)
                 }""")
COUNTING = parse("""main (int64 trips) => (int64 total) <int64 zero = {0}> {
                      total = Loop(trips, , zero) <body = trip (int64 i, bool go, int64 sum)
                                                          => (bool more, int64 next) {
                        more = Identity(go)
                        next = Add(sum, i)
                      }>
                    }""")


def numbers():
    return np.float32([[1, 0], [3, 4]])


def session_of(ort, options=None, model=MODEL):
    return ort.InferenceSession(model.SerializeToString(), options, providers=CPU)


def with_options(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_name("absent", 7)
    session = session_of(ort, options)
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("disable_synchronize_execution_providers", "0")
    yield options.get_session_config_entry("session.intra_op.allow_spinning")
    yield session.get_session_options().intra_op_num_threads, session.get_inputs()[0].shape
    yield session.run(None, {"x": numbers()}, run_options)
    with pytest.raises(Exception, match="(?i)'n' is 1|invalid dimensions"):
        session.run(None, {"x": numbers()[:1]})


def with_providers(ort):
    keywords = {"enable_fallback": 0, "disabled_optimizers": ["ConstantFolding"]}
    session = ort.InferenceSession(MODEL.SerializeToString(), providers=CPU, **keywords)
    session.enable_fallback()
    session.disable_fallback()
    yield ort.get_all_providers()[-1]
    session.set_providers(CPU)
    yield session.get_providers(), session.get_provider_options()
    yield CPU[0] in ort.get_available_providers(), session.run(["y"], {"x": numbers()})


def with_metadata(ort):
    full = onnx.ModelProto.FromString(MODEL.SerializeToString())
    full.producer_name, full.producer_version, full.domain = "maker", "2", "org.example"
    full.model_version, full.doc_string, full.graph.doc_string = 12, "about", "the graph"
    onnx.helper.set_model_props(full, {"labels": "a,b", "domain": "mine"})
    names = "producer_name graph_name domain description graph_description version"
    for model in MODEL, full:
        meta = session_of(ort, model=model).get_modelmeta()
        yield meta.custom_metadata_map, [getattr(meta, name) for name in names.split()]


def with_values(ort):
    x = numbers()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    yield value.data_ptr() == x.ctypes.data, value.device_name(), value.shape(), value.data_type()
    yield value.element_type(), value.tensor_size_in_bytes(), value.is_tensor(), value.has_value()
    session = session_of(ort)
    x[0, 0] = 8
    yield session.run(None, {"x": value})
    value.update_inplace(numbers() + 1)
    yield x.copy(), np.asarray(value).copy(), np.from_dlpack(value).copy()
    yield [each.numpy() for each in session.run_with_ort_values(["at", "y"], {"x": value})]
    yield ort.OrtValue.ortvalue_from_numpy(x.T).numpy()
    for element in np.int64, np.bool_, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16:
        empty = ort.OrtValue.ortvalue_from_shape_and_type([2, 0, 3], element)
        yield empty.shape(), empty.data_type()


def with_a_binding(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session, x, y = session_of(ort, options), numbers(), np.zeros((2, 2), "f4")
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("at")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    yield y.copy(), binding.copy_outputs_to_cpu()
    yield binding.get_outputs()[1].data_ptr() == y.ctypes.data

    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    result = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
    places = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.int64)
    address = result.data_ptr()
    binding.bind_input("x", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("y", result)
    binding.bind_ortvalue_output("at", places)
    for _ in range(2):
        session.run_with_iobinding(binding)
        yield result.numpy().copy(), places.numpy().copy(), result.data_ptr() == address
        y *= 10


@pytest.mark.parametrize(
    "script", [with_options, with_providers, with_metadata, with_values, with_a_binding]
)
def test_a_script_gives_the_same(script):
    assert_equal(list(script(frit)), list(script(onnxruntime)))


def test_a_binding_in_host_memory_serves_any_device(device):
    session, y = frit.InferenceSession(MODEL.SerializeToString(), device=device), numbers()
    binding = session.io_binding()
    binding.bind_cpu_input("x", numbers())
    binding.bind_ortvalue_output("y", frit.OrtValue.ortvalue_from_numpy(y))
    binding.bind_output("at")
    session.run_with_iobinding(binding)
    assert_equal(binding.copy_outputs_to_cpu(), [numbers() * 2, np.nonzero(numbers())])
    assert_equal(y, numbers() * 2)


def test_terminate_ends_a_loop_on_another_thread():
    session, options, errors = session_of(frit, model=COUNTING), frit.RunOptions(), []
    assert session.run(None, {"trips": np.array(4)}, options) == [6]

    def run():
        try:
            session.run(None, {"trips": np.array(2**62)}, options)
        except frit.Error as error:
            errors.append(str(error))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(0.1)
    assert thread.is_alive()
    options.terminate = True
    thread.join(60)
    run()
    assert len(errors) == 2 and all("terminate" in error for error in errors)
    options.terminate = False
    assert session.run(None, {"trips": np.array(5)}, options) == [10]


def test_what_cannot_be_honoured_is_refused():
    options = frit.SessionOptions()
    value = frit.OrtValue.ortvalue_from_numpy(numbers())
    for call in [
        lambda: options.add_session_config_entry("session.set_denormal_as_zero", "1"),
        lambda: options.add_session_config_entry("a.new.entry", "1"),
        lambda: options.add_initializer("w", value),
        lambda: options.add_external_initializers(["w"], [value]),
        lambda: options.add_free_dimension_override_by_denotation("DATA_BATCH", 1),
        lambda: options.register_custom_ops_library("ops.so"),
        lambda: frit.RunOptions().add_active_adapter(None),
        lambda: session_of(frit, frit.SessionOptions(enable_profiling=True)),
        lambda: session_of(frit, frit.SessionOptions(optimized_model_filepath="out.onnx")),
    ]:
        with pytest.raises(frit.InputError, match="cannot honour"):
            call()
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(TypeError, match="must be a SessionOptions, not list"):
        session_of(frit, CPU)


def test_bad_bindings_are_refused():
    session, fixed = session_of(frit), numbers()
    fixed.flags.writeable = False
    of = frit.OrtValue.ortvalue_from_numpy
    for bind, message in [
        (lambda each: None, "no output is bound"),
        (lambda each: each.bind_output("z"), "no output 'z'"),
        (lambda each: each.bind_output("y", "tpu"), "'cpu' or 'cuda'"),
        (lambda each: each.bind_output("y", buffer_ptr=64), "needs its element_type"),
        (lambda each: each.bind_output("y", "cpu", 0, 8, [1], 64), "element type 8"),
        (lambda each: each.bind_ortvalue_output("y", of(numbers()[:1])), r"must be f32\[2, 2\]"),
        (lambda each: each.bind_ortvalue_output("at", of(numbers())), r"must be i64\[2, 3\]"),
        (lambda each: each.bind_ortvalue_output("y", of(fixed)), "cannot write to .* const"),
        (lambda each: (each.bind_output("y"), each.get_outputs()), "before a run"),
        (lambda each: of(numbers()).update_inplace(numbers()[0]), r"cannot take f32\[2\]"),
    ]:
        binding = session.io_binding()
        binding.bind_cpu_input("x", fixed)
        with pytest.raises(frit.InputError, match=message):
            bind(binding)
            session.run_with_iobinding(binding)


ON_A_GPU = """
import sys, numpy as np, frit as ort
print(ort.get_available_providers(), ort.get_device())
session = ort.InferenceSession(sys.argv[1], providers=ort.get_available_providers())
x = ort.OrtValue.ortvalue_from_numpy(np.float32([1, 2]), "cuda", 0)
y = ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32, "cuda", 0)
binding = session.io_binding()
binding.bind_input("x", "cuda", 0, np.float32, [2], x.data_ptr())
binding.bind_ortvalue_output("y", y)
session.run_with_iobinding(binding)
print(x.numpy(), binding.get_outputs()[0].data_ptr() == y.data_ptr(), y.device_name())
"""


def test_values_on_a_stand_in_for_a_gpu(tmp_path):
    model = save(parse("main (float[2] x) => (float[2] y) { y = Exp(x) }"), tmp_path)
    env = os.environ | nvidia("86") | {"PYTHONPATH": ROOT / "build/python"}
    printed = subprocess.check_output([sys.executable, "-c", ON_A_GPU, model], env=env, text=True)
    assert printed.splitlines() == [f"{['CUDAExecutionProvider', *CPU]} GPU", "[1. 2.] True cuda"]
