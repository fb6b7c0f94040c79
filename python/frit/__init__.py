"""frit: a tensor compiler and runtime for CPUs and GPUs, with NumPy's names and rules."""

import math as _math

from . import _core, _inspection, _methods, distributed, linalg, llm, nn, sim  # noqa: F401
from . import onnxruntime_plugin as onnxruntime_plugin
from ._arrangement import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    concat,
    concatenate,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    pad,
    permute_dims,
    put_along_axis,
    repeat,
    reshape,
    roll,
    scatter_add,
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
    unstack,
)
from ._control import cond, scan, while_loop
from ._creation import (
    arange,
    asarray,
    constant,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    load_arrays,
    meshgrid,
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
    acosh,
    add,
    allclose,
    asin,
    asinh,
    astype,
    atan,
    atan2,
    atanh,
    bitcast,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    clip,
    conj,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    gelu,
    greater,
    greater_equal,
    hypot,
    imag,
    isclose,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    real,
    reciprocal,
    relu,
    remainder,
    round,
    rsqrt,
    sigmoid,
    sign,
    signbit,
    silu,
    sin,
    sinh,
    sqrt,
    square,
    stop_gradient,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from ._errors import Error, InputError, OutOfMemory
from ._errors import IndexError as IndexError  # not in __all__, where it would hide the built-in
from ._grad import grad, recompute, value_and_grad
from ._indexing import gather, scatter
from ._inspection import can_cast, finfo, iinfo, isdtype, result_type
from ._interchange import from_blob, from_dlpack
from ._jit import Jit, jit
from ._kernel import Kernel, Launch, load_kernel
from ._model import Model, Port, load
from ._nn_ops import (
    attention,
    avg_pool,
    conv,
    conv_transpose,
    interpolate,
    layer_norm,
    log_softmax,
    max_pool,
    one_hot,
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
    count_nonzero,
    cummax,
    cummin,
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    diff,
    einsum,
    logsumexp,
    matmul,
    max,
    mean,
    min,
    prod,
    rfft,
    sort,
    std,
    sum,
    tensordot,
    topk,
    var,
    vecdot,
)
from ._searching import (
    isin,
    nonzero,
    searchsorted,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from ._session import InferenceSession
from ._session import ModelMetadata as ModelMetadata  # ONNX Runtime's names are not in __all__
from ._session import NodeArg as NodeArg
from ._session_options import ExecutionMode as ExecutionMode
from ._session_options import ExecutionOrder as ExecutionOrder
from ._session_options import GraphOptimizationLevel as GraphOptimizationLevel
from ._session_options import RunOptions as RunOptions
from ._session_options import SessionOptions as SessionOptions
from ._session_options import get_all_providers as get_all_providers
from ._session_options import get_available_providers as get_available_providers
from ._session_options import get_device as get_device
from ._session_options import set_default_logger_severity as set_default_logger_severity
from ._session_values import IOBinding as IOBinding
from ._session_values import OrtValue as OrtValue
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

# The names that the array API standard asks for.
__array_api_version__ = _inspection.API_VERSIONS[-1]
__array_namespace_info__ = _inspection.NamespaceInfo
e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None
bool = boolean  # not in __all__, where it would hide the built-in
int8, int16, int32, int64 = i8, i16, i32, i64
uint8, uint16, uint32, uint64 = u8, u16, u32, u64
float16, float32, float64 = f16, f32, f64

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
    "devices", "distributed",
    "einsum", "erf", "eval", "exp", "expand_dims", "expm1", "eye", "f16", "f32", "f64",
    "f8_e4m3", "f8_e5m2",
    "flip", "floor", "floor_divide", "from_blob", "from_dlpack", "full", "full_like", "gelu",
    "grad", "i16", "i32", "i64", "i8", "isfinite", "isinf", "isnan", "jit", "layer_norm",
    "linspace", "load", "load_arrays", "load_kernel", "llm", "log", "log1p", "log_softmax",
    "matmul", "max", "max_pool", "maximum", "mean", "min", "minimum", "moveaxis", "nn", "ones",
    "ones_like", "pad", "pow", "prod", "put_along_axis", "quantize", "quantized_matmul",
    "random_bits", "random_normal", "random_uniform", "recompute",
    "relu", "remainder", "repeat", "reshape", "roll", "round", "save_arrays", "scan", "sigmoid",
    "sign", "sim", "sin", "sinh", "softmax", "sort", "split", "sqrt", "squeeze", "stack", "std",
    "stop_gradient", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensor", "tile",
    "topk", "transpose", "tril", "triu", "trunc", "u16", "u32", "u64", "u8", "value_and_grad",
    "var", "where", "while_loop", "zeros", "zeros_like",
]  # fmt: skip
__all__ += [
    "acosh", "add", "allclose", "asinh", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "broadcast_arrays",
    "broadcast_shapes", "can_cast", "concat", "conj", "copysign", "count_nonzero",
    "cumulative_prod", "cumulative_sum", "diff", "divide", "e", "empty", "empty_like", "equal",
    "finfo", "float16", "float32", "float64", "gather", "greater", "greater_equal", "hypot",
    "iinfo", "imag", "inf", "int16", "int32", "int64", "int8", "interpolate", "isclose", "isdtype",
    "isin", "less", "less_equal", "linalg", "log10", "log2", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logsumexp", "matrix_transpose", "meshgrid",
    "multiply", "nan", "negative", "newaxis", "nextafter", "nonzero", "not_equal", "one_hot",
    "permute_dims", "pi", "positive", "real", "reciprocal", "result_type", "rfft", "rsqrt",
    "scatter", "scatter_add", "searchsorted", "signbit", "silu", "square", "subtract", "tensordot",
    "uint16", "uint32", "uint64", "uint8", "unique_all", "unique_counts", "unique_inverse",
    "unique_values", "unstack", "vecdot",
]  # fmt: skip
__all__ += [
    "ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel", "IOBinding", "ModelMetadata",
    "NodeArg", "OrtValue", "RunOptions", "SessionOptions", "get_all_providers",
    "get_available_providers", "get_device", "onnxruntime_plugin", "set_default_logger_severity",
]  # fmt: skip
