"""Makes the writes of fused optimisers and of `torch._foreach_*_` undo a copy-on-write mark.

Their CUDA kernels take read-only pointers to all their tensors, and write through those.
"""

import functools
from typing import Any

import torch

_PREFIXES = "aten::_foreach_", "aten::_fused_", "aten::_amp_foreach_"
# Every call passes this key on its way to a kernel, and these operators make no use of it.
_KEY = torch._C.DispatchKey.BackendSelect


def _unmark(argument: Any) -> None:
    for tensor in argument if isinstance(argument, (list, tuple)) else ():
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta
        if is_plain and tensor.layout == torch.strided and torch._C._is_cow_tensor(tensor):
            tensor.data_ptr()


def _pass_on(
    operator: Any, written: list[tuple[int, str]], keys: Any, *args: Any, **named: Any
) -> Any:
    for position, name in written:
        _unmark(args[position] if position < len(args) else named.get(name))
    return operator.redispatch(keys.remove(_KEY), *args, **named)


@functools.cache
def watch_list_operators() -> Any:
    """The registrations last as long as the result, which the cache keeps."""
    library = torch.library.Library("aten", "IMPL")
    for name in torch._C._dispatch_get_all_op_names():
        if not name.startswith(_PREFIXES):
            continue
        packet, _, overload = name.removeprefix("aten::").partition(".")
        operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        written = [
            (position, argument.name)
            for position, argument in enumerate(operator._schema.arguments)
            if argument.is_write and isinstance(argument.type, torch.ListType)
        ]
        if written:
            kernel = functools.partial(_pass_on, operator, written)
            library.impl(operator, kernel, _KEY.name, with_keyset=True)
    return library
