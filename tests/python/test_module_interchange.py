"""Memory that the Python module shares with NumPy and PyTorch."""

import ctypes
import hashlib
import os
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit
from harness import ROOT, need, noise


def address(array):
    return array.__array_interface__["data"][0]


class OldProducer:
    """Knows only the capsules from before DLPack 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


IMPORTS = [frit.from_dlpack, frit.asarray, lambda array: frit.from_dlpack(OldProducer(array))]
EXPORTS = [np.from_dlpack, np.asarray, lambda tensor: np.from_dlpack(OldProducer(tensor))]


@pytest.mark.parametrize(("take", "give"), list(zip(IMPORTS, EXPORTS, strict=True)))
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_strided_memory_goes_through_with_no_copy(take, give, dtype):
    whole = (np.arange(24).reshape(4, 6) % 3).astype(dtype)
    for array in whole, whole.T[::-2, 1:], whole[1, 1, ...]:
        back = give(take(array))
        assert address(back) == address(array)
        assert_array_equal(back, array, strict=True)
    assert give(take(whole[:0])).shape == (0, 6)


@pytest.mark.parametrize("take", IMPORTS)
def test_imported_memory_is_written_and_lasts_as_long_as_its_tensor(take):
    array = np.array([3.0, 4.0])
    tensor, alive = take(array), weakref.ref(array)
    tensor += 1
    assert array.tolist() == [4, 5]
    lazy = tensor.sum()
    del array
    assert alive() is not None
    del tensor
    assert alive() is None and lazy.item() == 9


@pytest.mark.parametrize("give", EXPORTS[:2])
def test_exported_memory_is_shared_and_outlasts_the_tensor(give):
    step = frit.jit(lambda x: x + 1)
    tensor = step(frit.zeros(3, device="cpu"))
    earlier, array = tensor * 2, give(tensor)
    array[0] = 7
    tensor[1] = 8
    assert (tensor.tolist(), earlier.tolist()) == ([7, 8, 1], [2, 2, 2])
    del tensor
    step(frit.ones(3, device="cpu"))
    assert array.tolist() == [7, 8, 1]


def test_memory_dropped_by_another_thread_or_an_unused_capsule_is_released():
    array = noise(3)
    alive, held = weakref.ref(array), [frit.asarray(array).__dlpack__(), frit.asarray(array)]
    del array
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()
    assert alive() is None


@pytest.mark.parametrize("take", IMPORTS[:2])
def test_read_only_memory_is_never_written(take):
    array = noise(2, 3).T
    array.flags.writeable = False
    tensor = take(array)
    assert tensor.data_ptr() == address(array)
    with pytest.raises(frit.InputError, match="cannot write"):
        tensor.assign(0)
    with pytest.raises(BufferError, match="must not be written"):
        np.from_dlpack(tensor, copy=False)
    assert not np.asarray(tensor).flags.writeable
    assert_array_equal(np.asarray(tensor), array)
    assert not np.shares_memory(np.from_dlpack(tensor), array)


def test_copies_are_copies():
    array = np.ones(3, np.float32)
    shared = frit.asarray(array)
    copies = [frit.tensor(array), frit.tensor(shared), frit.asarray(array, copy=True),
              shared.copy(), frit.from_dlpack(array, copy=True), frit.asarray(array, frit.f64),
              shared.numpy(), np.from_dlpack(shared, copy=True), np.array(shared)]  # fmt: skip
    operand = frit.zeros(3, device="cpu") + array
    array[:] = 0
    assert [each.tolist() for each in [*copies, operand]] == [[1, 1, 1]] * 10
    unaligned = np.zeros(9, np.uint8)[1:].view(np.float32)
    assert frit.asarray(unaligned).tolist() == [0, 0]
    for data, dtype in (unaligned, None), (array, frit.f64), ([1], None):
        with pytest.raises(ValueError, match="needs a copy"):
            frit.asarray(data, dtype, copy=False)


def test_another_librarys_array_is_an_operand_only_on_the_right():
    tensor, other = frit.ones(2, device="cpu"), OldProducer(np.arange(2))
    assert (tensor == other).tolist() == [False, True]
    with pytest.raises(TypeError, match="unsupported"):
        other += tensor


def test_the_buffer_protocol():
    array = np.arange(6, dtype=np.int16).reshape(2, 3)
    view = memoryview(frit.tensor(array, device="cpu"))
    assert (view.format, view.shape, view.strides, view.tolist()) == (
        "h",
        (2, 3),
        (6, 2),
        array.tolist(),
    )
    assert hashlib.sha256(frit.asarray(array)).digest() == hashlib.sha256(array).digest()
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha256(frit.asarray(array.T))
    with pytest.raises(BufferError, match="bf16"):
        memoryview(frit.zeros(1, frit.bf16, "cpu"))
    memory = bytearray(b"\1\2")
    frit.asarray(memory).assign(9)
    assert memory == b"\t\t" and frit.asarray(b"\1\2").tolist() == [1, 2]


def test_a_bare_address_keeps_its_owner():
    memory = (ctypes.c_float * 6)(*range(6))
    alive = weakref.ref(memory)
    tensor = frit.from_blob(
        ctypes.addressof(memory), (3, 2), "f32", "cpu", strides=(1, 3), owner=memory
    )
    del memory
    assert tensor.tolist() == [[0, 3], [1, 4], [2, 5]] and alive() is not None
    del tensor
    assert alive() is None


def test_refusals():
    tensor = frit.ones(2, device="cpu")
    assert not hasattr(tensor, "__cuda_array_interface__")
    for options in {"stream": 5}, {"dl_device": (2, 0)}:
        with pytest.raises(BufferError):
            tensor.__dlpack__(**options)
    with pytest.raises(TypeError, match="__dlpack__"):
        frit.from_dlpack([1])
    on_gpu = OldProducer(None)
    on_gpu.__dlpack_device__ = lambda: (2, 0)
    with pytest.raises(TypeError, match="from_dlpack"):
        frit.jit(abs)(on_gpu)
    complex_numbers = np.ones(2, np.complex64)
    alive = weakref.ref(complex_numbers)
    with pytest.raises(frit.InputError, match="no dtype"):
        frit.from_dlpack(complex_numbers)
    del complex_numbers
    assert alive() is None
    once, capsule = OldProducer(noise(2)), noise(2).__dlpack__()
    once.__dlpack__ = lambda: capsule
    frit.from_dlpack(once)
    with pytest.raises(BufferError, match="unused"):
        frit.from_dlpack(once)


def test_a_tensor_of_any_device_reaches_numpy(device):
    array = noise(2, 3)
    tensor = frit.from_dlpack(array, device=device)
    assert tensor.device == frit.Device(device)
    assert_array_equal(np.asarray(tensor), array)
    assert_array_equal(np.from_dlpack(tensor, device="cpu"), array)


@pytest.mark.full
def test_pytorch_on_the_cpu():
    import torch

    for dtype in torch.float32, torch.bfloat16, torch.int64:
        source = torch.arange(6).reshape(2, 3).to(dtype).T
        tensor = frit.from_dlpack(source)
        assert torch.from_dlpack(tensor).data_ptr() == source.data_ptr()
        assert torch.equal(torch.from_dlpack(frit.jit(lambda x: x * 2)(source)), source * 2)
        assert torch.equal(torch.from_dlpack(frit.tensor(source, device="cpu")), source)
    parameters, layer = frit.nn.Parameters("cpu"), torch.nn.Linear(3, 2)
    linear = frit.nn.Linear(parameters, 3, 2)
    parameters.load(layer.state_dict())
    x = torch.ones(1, 3)
    assert torch.allclose(torch.from_dlpack(linear(x)), layer(x))


def run_program(name, *launcher):
    environment = {**os.environ, "PYTHONPATH": str(Path(frit.__file__).parents[1])}
    command = [*launcher, sys.executable, ROOT / "tests/programs" / name]
    subprocess.run(command, check=True, env=environment, timeout=900)


def test_the_stream_protocol_on_a_simulated_gpu():
    need(
        (Path(os.environ.get("ROCM_PATH", ROOT / ".cache/hip")) / "lib/libamdhip64.so").exists(),
        "HIP",
    )
    run_program("stream_protocol.py", ROOT / "tools/simulators/run", "hip")


def test_a_pytorch_cuda_tensor_passes_through_with_the_same_address_and_no_host_wait():
    if not any(each.name == "cuda" and each.available for each in frit.devices()):
        pytest.skip("there is no NVIDIA GPU")
    pytest.importorskip("torch")
    run_program("torch_on_cuda.py")
