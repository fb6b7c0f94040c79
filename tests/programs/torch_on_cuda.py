"""A PyTorch CUDA tensor passes through frit and back with the same address and no host wait.

It needs only frit, NumPy and PyTorch, so that it can be carried to a machine with a GPU.

A kernel holds the producer's stream shut until the host opens it, which the host does only after
the whole round trip. A host wait would make that kernel time out, and a missing wait between two
streams would read the tensor before it is filled.
"""

from typing import Any

import numpy as np
import torch

import frit

GATE = """__global__ void gate(volatile int* flags) {
  const long long start = clock64();
  while (flags[0] == 0 && clock64() - start < 20000000000LL) {}
  flags[1] = flags[0];
}"""


@frit.jit
def step(x: frit.Tensor) -> frit.Tensor:
    x += 1
    return x * 2


def round_trip(producer: Any, consumer: Any) -> None:
    flags = torch.zeros(2, dtype=torch.int32).pin_memory()
    source, total = torch.zeros(1 << 16, device="cuda"), torch.zeros(1 << 16, device="cuda")
    queue = frit.Device("cuda").on_stream(producer.cuda_stream)
    gate, shared_flags = (
        frit.Kernel(GATE, "gate", queue),
        frit.from_blob(flags.data_ptr(), 2, frit.i32, queue),
    )
    # The first round finds the gate open, since loading code may wait for the whole GPU.
    for value, is_open in (1, True), (5, False):
        torch.cuda.synchronize()
        flags.numpy()[:] = is_open, 0
        gate(frit.Launch(1, 1), shared_flags)
        with torch.cuda.stream(producer):
            source.fill_(value)
            tensor = frit.from_dlpack(source)
        doubled = step(tensor)
        with torch.cuda.stream(consumer):
            back, result = torch.from_dlpack(tensor), torch.from_dlpack(doubled)
            torch.add(back, result, out=total)
        was_pending = not consumer.query()
        flags.numpy()[0] = 1
        torch.cuda.synchronize()
        assert flags[1] == 1, "the host waited for the GPU"
        assert is_open or was_pending, "the consumer's stream did not wait for the producer's"
        assert back.data_ptr() == tensor.data_ptr() == source.data_ptr()
        assert result.data_ptr() == doubled.data_ptr()
        assert bool((total == 3 * (value + 1)).all())
        del tensor, doubled, back, result


class OnlyInterface:
    def __init__(self, array: Any) -> None:
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def array_interface() -> None:
    source = torch.arange(6.0, device="cuda").reshape(2, 3).T
    torch.cuda.synchronize()
    tensor = frit.asarray(OnlyInterface(source))
    back = torch.as_tensor(OnlyInterface(tensor), device="cuda")
    assert back.data_ptr() == tensor.data_ptr() == source.data_ptr()
    assert torch.equal(back, source)
    assert np.array_equal((tensor + 1).numpy(), source.cpu().numpy() + 1)


if __name__ == "__main__":
    round_trip(torch.cuda.Stream(), torch.cuda.Stream())
    round_trip(torch.cuda.default_stream(), torch.cuda.default_stream())
    array_interface()
    print("passed on", frit.Device("cuda").description)
