"""The private module that python/bindings/ defines. A dtype is its number."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ._tensor import Tensor

_Sizes: TypeAlias = Sequence[int]
_Named: TypeAlias = Mapping[str, Tensor]
_Operand: TypeAlias = Tensor | float

version: str

class Device:
    def __init__(self, name: str, threads: int, /) -> None: ...
    def name(self) -> str: ...
    def description(self) -> str: ...
    def wait(self) -> None: ...
    def wait_for(self, event: Event, /) -> None: ...
    def new_stream(self) -> Device: ...
    def on_stream(self, native: int, /) -> Device: ...
    def native_stream(self) -> int: ...
    def equals(self, other: Device, /) -> bool: ...

class Event:
    def __init__(self, device: Device, native: int = ..., /) -> None: ...
    def wait(self) -> None: ...
    def seconds_since(self, start: Event, /) -> float: ...
    def native(self) -> int: ...

def devices() -> list[tuple[str, bool, str]]: ...

# Tensors.

class Handle:
    def __buffer__(self, flags: int, /) -> memoryview: ...

def set_tensor_class(kind: type[Tensor], /) -> None: ...
def is_tracing() -> bool: ...
def dtype(x: Tensor, /) -> int: ...
def shape(x: Tensor, /) -> tuple[int, ...]: ...
def device(x: Handle, /) -> Device: ...
def address(x: Tensor, /) -> int: ...
def to(x: Tensor, device: Device, /) -> Tensor: ...
def assign(x: Tensor, source: Tensor, /) -> None: ...
def eval(tensors: Sequence[Tensor], /) -> None: ...
def upload(memory: Any, shape: _Sizes, dtype: int, device: Device, /) -> Tensor: ...
def download(x: Tensor, memory: Any, dtype: int, /) -> None: ...
def note_view(view: Tensor, is_row: bool, /) -> None: ...
def load_arrays(path: str, device: Device, /) -> dict[str, Tensor]: ...
def save_arrays(path: str, tensors: _Named, /) -> None: ...

# Open sizes. A size is an int or an OpenSize.

class OpenSize: ...

_OnSizes: TypeAlias = Callable[[Any, Any], Any]

def set_size_class(kind: type[OpenSize], /) -> None: ...
def size_value(size: OpenSize, /) -> int: ...
def size_text(size: OpenSize, /) -> str: ...
def size_tensor(size: Any, dtype: int, device: Device, /) -> Tensor: ...

size_add: _OnSizes
size_subtract: _OnSizes
size_multiply: _OnSizes
size_divide: _OnSizes
size_remainder: _OnSizes
size_equal: _OnSizes
size_less: _OnSizes

# Shared memory.

def to_capsule(
    x: Tensor, consumer: Device | None, is_versioned: bool, is_copy: bool, is_read_only: bool, /
) -> Any: ...
def from_capsule(capsule: Any, device: Device, /) -> Tensor: ...
def expose(x: Tensor, /) -> tuple[int, list[int]]: ...

from_address: Callable[
    [int, _Sizes, _Sizes, int, Device, bool, Event | None, tuple[object], bool], Tensor
]

# Operations, with the parameters that they have in C++.

_Unary: TypeAlias = Callable[[Tensor], Tensor]
_Binary: TypeAlias = Callable[[_Operand, _Operand], Tensor]
_WithNumber: TypeAlias = Callable[[Tensor, int], Tensor]
_WithSizes: TypeAlias = Callable[[Tensor, _Sizes], Tensor]
_Reduction: TypeAlias = Callable[[Tensor, _Sizes, bool], Tensor]

negative: _Unary
bitwise_invert: _Unary
logical_not: _Unary
isfinite: _Unary
signbit: _Unary
square: _Unary
reciprocal: _Unary
rsqrt: _Unary
log2: _Unary
log10: _Unary
asinh: _Unary
acosh: _Unary
atanh: _Unary
silu: _Unary
flatten: _Unary
matrix_transpose: _Unary
svdvals: _Unary
inv: _Unary
det: _Unary
abs: _Unary
sign: _Unary
floor: _Unary
ceil: _Unary
round: _Unary
trunc: _Unary
isnan: _Unary
isinf: _Unary
sqrt: _Unary
exp: _Unary
expm1: _Unary
log: _Unary
log1p: _Unary
sin: _Unary
cos: _Unary
tan: _Unary
asin: _Unary
acos: _Unary
atan: _Unary
sinh: _Unary
cosh: _Unary
tanh: _Unary
erf: _Unary
relu: _Unary
sigmoid: _Unary
gelu: _Unary
stop_gradient: _Unary
constant: _Unary
add: _Binary
subtract: _Binary
multiply: _Binary
divide: _Binary
bitwise_and: _Binary
bitwise_or: _Binary
bitwise_xor: _Binary
bitwise_left_shift: _Binary
bitwise_right_shift: _Binary
logical_and: _Binary
logical_or: _Binary
logical_xor: _Binary
hypot: _Binary
logaddexp: _Binary
copysign: _Binary
nextafter: _Binary
isin: _Binary
equal: _Binary
not_equal: _Binary
less: _Binary
less_equal: _Binary
greater: _Binary
greater_equal: _Binary
floor_divide: _Binary
remainder: _Binary
pow: _Binary
atan2: _Binary
minimum: _Binary
maximum: _Binary
astype: _WithNumber
bitcast: _WithNumber
tril: _WithNumber
triu: _WithNumber
cummin: _WithNumber
cummax: _WithNumber
softmax: _WithNumber
log_softmax: _WithNumber
flip: _WithNumber
expand_dims: _WithNumber
squeeze: _WithNumber
reshape: _WithSizes
transpose: _WithSizes
broadcast_to: _WithSizes
tile: _WithSizes
sum: _Reduction
prod: _Reduction
min: _Reduction
max: _Reduction
mean: _Reduction
logsumexp: _Reduction
count_nonzero: _Reduction
any: _Reduction
all: _Reduction
argmin: Callable[[Tensor, int | None, bool], Tensor]
argmax: Callable[[Tensor, int | None, bool], Tensor]
sort: Callable[[Tensor, int, bool], Tensor]
argsort: Callable[[Tensor, int, bool], Tensor]
concatenate: Callable[[Sequence[Tensor], int], Tensor]
stack: Callable[[Sequence[Tensor], int], Tensor]
take: Callable[[Tensor, Tensor, int, int], Tensor]
take_along_axis: Callable[[Tensor, Tensor, int, int], Tensor]
random_uniform: Callable[[_Sizes, Tensor, int], Tensor]
random_normal: Callable[[_Sizes, Tensor, int], Tensor]
random_bits: Callable[[_Sizes, Tensor], Tensor]
full: Callable[[_Sizes, float, int, Device], Tensor]
arange: Callable[[int, int, int, int, Device], Tensor]
arange_of_floats: Callable[[float, float, float, int, Device], Tensor]
linspace: Callable[[float, float, int, bool, int, Device], Tensor]
eye: Callable[[int, int, int, int, Device], Tensor]
meshgrid: Callable[[Sequence[Tensor], bool], list[Tensor]]
result_type: Callable[[int, int], int]
isclose: Callable[[_Operand, _Operand, float, float, bool], Tensor]
var: Callable[[Tensor, _Sizes, bool, float], Tensor]
std: Callable[[Tensor, _Sizes, bool, float], Tensor]
cumsum: Callable[[Tensor, int, bool], Tensor]
cumprod: Callable[[Tensor, int, bool], Tensor]
diff: Callable[[Tensor, int, int], Tensor]
swapaxes: Callable[..., Tensor]
moveaxis: Callable[[Tensor, _Sizes, _Sizes], Tensor]
broadcast_shapes: Callable[[_Sizes, _Sizes], list[int]]
broadcast_arrays: Callable[[Sequence[Tensor]], list[Tensor]]
repeat: Callable[[Tensor, int, int], Tensor]
repeat_each: Callable[[Tensor, Tensor, int], Tensor]
split: Callable[[Tensor, int, int], list[Tensor]]
split_at: Callable[[Tensor, _Sizes, int], list[Tensor]]
unstack: Callable[[Tensor, int], list[Tensor]]
gather: Callable[[Tensor, list[Any], int], Tensor]
scatter: Callable[[Tensor, list[Any], Tensor, int, int], Tensor]
scatter_add: Callable[[Tensor, Tensor, Tensor, int, int], Tensor]
searchsorted: Callable[[Tensor, _Operand, bool], Tensor]
nonzero: Callable[[Tensor], list[Tensor]]
unique: Callable[[Tensor], list[Tensor]]
tensordot: Callable[..., Tensor]
vecdot: Callable[..., Tensor]
rfft: Callable[[Tensor, int | None, int], Tensor]
one_hot: Callable[[Tensor, int, int], Tensor]
interpolate: Callable[[Tensor, _Sizes, int, bool], Tensor]
vector_norm: Callable[[Tensor, _Sizes, bool, float], Tensor]
matrix_norm: Callable[[Tensor, bool, float | None], Tensor]
solve: Callable[..., Tensor]
slogdet: Callable[[Tensor], list[Tensor]]
cholesky: Callable[[Tensor, bool], Tensor]
qr: Callable[[Tensor, bool], list[Tensor]]
roll: Callable[[Tensor, int, int], Tensor]
pad: Callable[[Tensor, _Sizes, _Sizes, int, float], Tensor]
put_along_axis: Callable[[Tensor, Tensor, Tensor, int, int, int], Tensor]
topk: Callable[[Tensor, int, int, bool], list[Tensor]]
einsum: Callable[[str, Sequence[Tensor]], Tensor]
layer_norm: Callable[[Tensor, float], Tensor]
attention: Callable[[Tensor, Tensor, Tensor, Tensor | None, bool, float | None], Tensor]
quantize: Callable[[Tensor, str, int], list[Tensor]]
dequantize: Callable[[Tensor, str, Tensor | None, Tensor | None, int], Tensor]
quantized_matmul: Callable[[Tensor, Tensor, str, Tensor | None, Tensor | None], Tensor]
where: Callable[..., Tensor]
matmul: Callable[..., Tensor]
conv: Callable[..., Tensor]
conv_transpose: Callable[..., Tensor]
max_pool: Callable[..., Tensor]
avg_pool: Callable[..., Tensor]
cross_entropy: Callable[..., Tensor]
mse_loss: Callable[..., Tensor]

# Programs.

class PlanOptions:
    def __init__(
        self, target: str, threads: int, self_test: bool, inputs: list[str], outputs: list[str], /
    ) -> None: ...

class Jit:
    def __init__(self, *options: Any) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _save(self, path: str, options: PlanOptions, /) -> None: ...
    def _to_bytes(self, options: PlanOptions, /) -> bytes: ...

scan: Callable[..., tuple[list[Tensor], list[Tensor]]]
while_loop: Callable[..., list[Tensor]]
cond: Callable[..., list[Tensor]]

def broken_guard(guards: tuple[tuple[Any, ...], ...], /) -> tuple[Any, ...] | None: ...
def own_dict(owner: object, /) -> dict[str, Any] | None: ...
def class_dict(kind: type, /) -> dict[str, Any]: ...
def call_observed(function: Any, on_frame: Any, on_builtin: Any, /) -> Any: ...
def set_array_type(kind: type, /) -> None: ...
def add_scalar_type(kind: type, dtype: int, /) -> None: ...

class Model:
    def device(self) -> Device: ...
    def call(self, inputs: _Named, /) -> dict[str, Tensor]: ...
    def run(self, inputs: _Named, outputs: _Named, /) -> None: ...
    def run_bound(self, inputs: _Named, bound: _Named, check: Any, /) -> dict[str, Tensor]: ...
    def header(self) -> dict[str, str]: ...
    def save(self, path: str, options: PlanOptions, /) -> None: ...
    def to_bytes(self, options: PlanOptions, /) -> bytes: ...
    def inputs(self) -> list[tuple[Any, ...]]: ...
    def inputs_with_defaults(self) -> list[tuple[Any, ...]]: ...
    def outputs(self) -> list[tuple[Any, ...]]: ...
    def metadata(self) -> dict[str, str]: ...

def load(source: str | bytes, device: Device, precision: int | None, /, *options: Any) -> Model: ...

class Kernel:
    def __init__(
        self, code: bytes, name: str, device: Device, defines: dict[str, str], /
    ) -> None: ...
    def launch(
        self,
        arguments: list[Any],
        grid: _Sizes,
        block: _Sizes,
        shared: int,
        stream: Device | None,
        /,
    ) -> None: ...
    def tune(
        self, arguments: list[Any], threads: _Sizes, shared: Callable[[list[int]], int], /
    ) -> tuple[list[int], list[int], int]: ...

# Training.

def gradients_and_value(function: Callable[[], Tensor], by: list[Tensor], /) -> list[Tensor]: ...

class Parameters:
    def __init__(self, device: Device, seed: int, dtype: int, /) -> None: ...
    def part(self, name: str, /) -> Parameters: ...
    def add(self, name: str, initial: Tensor, is_trainable: bool, /) -> Tensor: ...
    def trainable(self) -> list[Tensor]: ...
    def all(self) -> dict[str, Tensor]: ...
    def load(self, tensors: _Named, /) -> None: ...
    def device(self) -> Device: ...
    def dtype(self) -> int: ...
    def next_seed(self) -> int: ...

class _Layer:
    def __init__(self, parameters: Parameters, /, *options: Any) -> None: ...
    def __call__(self, x: Tensor, /, *options: Any) -> Tensor: ...

class Linear(_Layer): ...
class Conv(_Layer): ...
class LayerNorm(_Layer): ...
class BatchNorm(_Layer): ...
class Embedding(_Layer): ...
class Attention(_Layer): ...
class Dropout(_Layer): ...

class Optimizer:
    def step(self, gradients: list[Tensor], /) -> None: ...
    def state(self) -> Parameters: ...

def sgd(parameters: list[Tensor], /, *options: float) -> Optimizer: ...
def adamw(parameters: list[Tensor], /, *options: float) -> Optimizer: ...

# Solvers.

_Table: TypeAlias = tuple[list[float], list[float]]

class Boundary:
    def __init__(self, kind: int, values: dict[str, _Table], slope: float | None, /) -> None: ...

class Problem:
    def __init__(self, *fields: Any) -> None: ...
    def add_opening(self, side: int, start: float, stop: float, boundary: Boundary, /) -> None: ...
    def add_source(self, x: float, y: float, discharge: _Table, /) -> None: ...
    def set_rain_maps(self, times: list[float], maps: list[Tensor], /) -> None: ...

class Solver:
    def __init__(
        self, problem: Problem, initial: _Named, device: Device, /, *options: Any
    ) -> None: ...
    def advance_to(self, time: float, max_steps: int, /) -> None: ...
    def time(self) -> float: ...
    def steps(self) -> int: ...
    def set_rain(self, rain: _Table, /) -> None: ...
    def set_source(self, number: int, discharge: _Table, /) -> None: ...
    def set_boundary(self, side: int, name: str, value: _Table, /) -> None: ...
    def set_opening(self, number: int, name: str, value: _Table, /) -> None: ...
    def discharge_through(self, points: list[tuple[float, float]], /) -> float: ...
    def balance(self) -> dict[str, float]: ...
    def fields(self) -> dict[str, Tensor]: ...

# Language models.

class Tokenizer:
    def __init__(self, path: str, /) -> None: ...
    def encode(self, text: str, /, *options: Any) -> list[int]: ...
    def decode(self, tokens: list[int], keep_special: bool, /) -> str: ...
    def size(self) -> int: ...
    def spelling(self, token: int, /) -> str: ...
    def special_tokens(self) -> list[int]: ...
    def bos(self) -> int | None: ...
    def eos(self) -> int | None: ...
    def stop_tokens(self) -> list[int]: ...
    def chat_template(self) -> str: ...

class Sampling:
    tokens: int | None
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int | None
    stop: list[str]
    ignore_end: bool

class Completion:
    text: str
    tokens: list[int]
    finish: int

class TokenSequence:
    def take(self) -> Completion: ...
    def next(self) -> Completion: ...
    def cancel(self) -> None: ...
    def reused_tokens(self) -> int: ...

class LanguageModel:
    def __init__(self, path: str, device: Device, /, *options: Any) -> None: ...
    def start(self, prompt: list[int], sampling: Sampling, /) -> TokenSequence: ...
    def step(self) -> bool: ...
    def logits(self, tokens: list[int], chunk: int, /) -> Tensor: ...
    def tokenizer(self) -> Tokenizer: ...
    def info(self) -> tuple[Any, ...]: ...
    def usage(self) -> tuple[int, int, int]: ...
