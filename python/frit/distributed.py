"""Communication among the processes that mpirun has started, which are the ranks.

Without mpirun there is one. All ranks make the same calls in the same order, on tensors of one type
and shape. If they do not, each gets an InputError that names a rank.
"""

from collections.abc import Sequence
from typing import Literal, TypeVar

from . import _core, _trees
from ._creation import as_tensor
from ._device import Device, DeviceLike, native_device, wrap_device
from ._errors import InputError
from ._tensor import Tensor, TensorLike, is_tensor

__all__ = [
    "all_gather",
    "all_reduce",
    "average_gradients",
    "barrier",
    "broadcast",
    "exchange",
    "local_device",
    "local_rank",
    "rank",
    "reduce_scatter",
    "size",
    "transport",
]

_Tree = TypeVar("_Tree")
_REDUCTIONS = ("sum", "mean", "max", "min")


def rank() -> int:
    return _core.own_rank()


def size() -> int:
    return _core.rank_count()


def local_rank() -> int:
    """This rank's number among those on its machine."""
    return _core.local_rank()


def local_device() -> Device:
    """The default device. Where a machine has several of its kind, its ranks take them in turn."""
    return wrap_device(_core.local_device())


def transport(device: DeviceLike = None) -> str:
    """What carries the collectives on the ranks' devices: "nccl", "mpi" or "none"."""
    return _core.transport(native_device(device))


def all_reduce(x: TensorLike, reduction: Literal["sum", "mean", "max", "min"] = "sum") -> Tensor:
    if reduction not in _REDUCTIONS:
        raise InputError(f"all_reduce: the reduction {reduction!r} is none of {_REDUCTIONS}")
    return _core.all_reduce(as_tensor(x), _REDUCTIONS.index(reduction))


def all_gather(x: TensorLike, axis: int = 0) -> Tensor:
    """The ranks' tensors, joined in their order along an axis. Scalars make a vector."""
    return _core.all_gather(as_tensor(x), axis)


def reduce_scatter(x: TensorLike, axis: int = 0) -> Tensor:
    """Cuts the sum over all ranks into equal parts along an axis, and gives each rank its own."""
    return _core.reduce_scatter(as_tensor(x), axis)


def broadcast(x: TensorLike, root: int = 0) -> Tensor:
    """The tensor of the rank `root`."""
    return _core.broadcast_from(as_tensor(x), root)


def exchange(tensors: Sequence[TensorLike], peers: Sequence[int]) -> list[Tensor]:
    """Sends each tensor to its peer, and gives what that sends back, of the same type and shape.

    Several for one peer pair up in order. Every rank takes part, if only with itself.
    """
    return _core.exchange([as_tensor(x) for x in tensors], list(peers))


def barrier() -> None:
    """Returns once all ranks have called it."""
    _core.barrier()


def average_gradients(gradients: _Tree, *, bucket_bytes: int = 32 << 20) -> _Tree:
    """The mean over all ranks of each tensor, in the same containers.

    They travel in buckets, from the last to the first, each while the next is being computed.
    """
    tensors = _trees.leaves(gradients)
    if not all(map(is_tensor, tensors)):
        raise TypeError("average_gradients takes tensors, or containers of them")
    return _trees.with_leaves(gradients, _core.average_gradients(tensors, bucket_bytes))
