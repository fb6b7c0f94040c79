"""frit: a tensor compiler and runtime for CPUs and GPUs, with NumPy's names and rules."""

from . import _core, _methods, llm, nn, sim  # noqa: F401 (importing _methods completes Tensor)
from ._arrangement import (
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    moveaxis,
    pad,
    put_along_axis,
    repeat,
    reshape,
    roll,
    split,
    squeeze,
    stack,
    swapaxes,
    take,
    take_along_axis,
    tile,
    transpose,
    tril,
    triu,
)
from ._control import cond, scan, while_loop
from ._creation import (
    arange,
    asarray,
    constant,
    eye,
    full,
    full_like,
    linspace,
    load_arrays,
    ones,
    ones_like,
    random_bits,
    random_normal,
    random_uniform,
    save_arrays,
    tensor,
    zeros,
    zeros_like,
)
from ._device import Device, DeviceStatus, Event, devices
from ._dtypes import DType
from ._elementwise import (
    abs,
    acos,
    asin,
    astype,
    atan,
    atan2,
    bitcast,
    ceil,
    clip,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    gelu,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    maximum,
    minimum,
    pow,
    relu,
    remainder,
    round,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    stop_gradient,
    tan,
    tanh,
    trunc,
    where,
)
from ._errors import Error, InputError, OutOfMemory
from ._errors import IndexError as IndexError  # not in __all__, where it would hide the built-in
from ._grad import grad, value_and_grad
from ._interchange import from_blob, from_dlpack
from ._jit import Jit, jit
from ._kernel import Kernel, Launch, load_kernel
from ._model import Model, Port, load
from ._nn_ops import (
    attention,
    avg_pool,
    conv,
    conv_transpose,
    layer_norm,
    log_softmax,
    max_pool,
    softmax,
)
from ._quantize import Quantized, dequantize, quantize, quantized_matmul
from ._reductions import (
    TopK,
    all,
    any,
    argmax,
    argmin,
    argsort,
    cummax,
    cummin,
    cumprod,
    cumsum,
    einsum,
    matmul,
    max,
    mean,
    min,
    prod,
    sort,
    std,
    sum,
    topk,
    var,
)
from ._session import InferenceSession
from ._size import Size
from ._tensor import Tensor, eval

__version__: str = _core.version

boolean = DType.boolean
i8 = DType.i8
i16 = DType.i16
i32 = DType.i32
i64 = DType.i64
u8 = DType.u8
u16 = DType.u16
u32 = DType.u32
u64 = DType.u64
f16 = DType.f16
bf16 = DType.bf16
f32 = DType.f32
f64 = DType.f64
f8_e4m3 = DType.f8_e4m3
f8_e5m2 = DType.f8_e5m2

# Pickles name these, and must outlast a change to the private modules.
for _pickled in tensor, Tensor, Device, DeviceStatus, DType, Jit, Launch, Port, Quantized, TopK:
    _pickled.__module__ = __name__

__all__ = [
    "DType", "Device", "DeviceStatus", "Error", "Event", "InferenceSession", "InputError", "Jit",
    "Kernel", "Launch", "Model", "OutOfMemory", "Port", "Quantized", "Size", "Tensor", "TopK",
    "abs", "acos",
    "all", "any", "arange", "argmax", "argmin", "argsort", "asarray", "asin", "astype", "atan",
    "atan2", "attention", "avg_pool", "bf16", "bitcast", "boolean", "broadcast_to", "ceil", "clip",
    "concatenate", "cond", "constant", "conv", "conv_transpose", "cos", "cosh", "cummax", "cummin",
    "cumprod", "cumsum", "dequantize",
    "devices", "einsum", "erf", "eval", "exp", "expand_dims", "expm1", "eye", "f16", "f32", "f64",
    "f8_e4m3", "f8_e5m2",
    "flip", "floor", "floor_divide", "from_blob", "from_dlpack", "full", "full_like", "gelu",
    "grad", "i16", "i32", "i64", "i8", "isfinite", "isinf", "isnan", "jit", "layer_norm",
    "linspace", "load", "load_arrays", "load_kernel", "llm", "log", "log1p", "log_softmax",
    "matmul", "max", "max_pool", "maximum", "mean", "min", "minimum", "moveaxis", "nn", "ones",
    "ones_like", "pad", "pow", "prod", "put_along_axis", "quantize", "quantized_matmul",
    "random_bits", "random_normal", "random_uniform",
    "relu", "remainder", "repeat", "reshape", "roll", "round", "save_arrays", "scan", "sigmoid",
    "sign", "sim", "sin", "sinh", "softmax", "sort", "split", "sqrt", "squeeze", "stack", "std",
    "stop_gradient", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensor", "tile",
    "topk", "transpose", "tril", "triu", "trunc", "u16", "u32", "u64", "u8", "value_and_grad",
    "var", "where", "while_loop", "zeros", "zeros_like",
]  # fmt: skip
