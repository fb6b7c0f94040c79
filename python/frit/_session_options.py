"""ONNX Runtime's options. Each is honoured, is refused, or could not change a result."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ._device import Device, devices
from ._errors import Error, InputError

Provider = str | tuple[str, Mapping[str, Any]]

_PROVIDERS = {"CUDAExecutionProvider": "cuda", "CPUExecutionProvider": "cpu"}

# These steer only ONNX Runtime's threads, memory, caches and exact rewrites.
_IDLE_ENTRIES = (
    "disable_synchronize_execution_providers",
    "gpu_graph_id",
    "memory.",
    "optimization.disable_specified_optimizers",
    "session.disable_aot_function_inlining",
    "session.disable_cpu_ep_fallback",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.",
    "session.intra_op.",
    "session.intra_op_thread_affinities",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
)
# frit computes as ONNX Runtime does with these values.
_FIXED_ENTRIES = {
    "mlas.enable_gemm_fastmath_arm64_bfloat16": "0",
    "optimization.enable_cast_chain_elimination": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.enable_quant_qdq_cleanup": "0",
    "session.load_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
    "session.x64quantprecision": "1",
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _refuse(what: str, instead: str = "use frit.onnxruntime_plugin") -> NoReturn:
    raise InputError(f"frit cannot honour {what}; {instead}")


def _checked_entry(key: str, value: str) -> str:
    if not key.startswith(_IDLE_ENTRIES) and _FIXED_ENTRIES.get(key) != value:
        _refuse(f"the entry {key}={value}")
    return value


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise InputError(f"the options have no entry {key!r}")
    return entries[key]


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Of the attributes, only `intra_op_num_threads` has an effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    # A session refuses these two, since the files would not appear.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        _refuse("a dimension's denotation", "give its name")

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = _checked_entry(key, value)

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def add_initializer(self, name: str, value: object, /) -> None:
        _refuse("an initializer from outside the model")

    def add_external_initializers(self, names: object, values: object, /) -> None:
        _refuse("initializers from outside the model")

    def register_custom_ops_library(self, path: str, /) -> None:
        _refuse("a library of operators")


def fixed_dims(options: object) -> dict[str, int]:
    """The overridden dimensions. Refuses options that ask for a file or hold a provider."""
    if not hasattr(options, "intra_op_num_threads"):
        raise TypeError(f"sess_options must be a SessionOptions, not {type(options).__name__}")
    if not isinstance(options, SessionOptions):
        if hasattr(options, "has_providers") and options.has_providers():
            _refuse("the providers of these options", "give them to onnxruntime.InferenceSession")
        return {}
    if options.enable_profiling:
        _refuse("enable_profiling", "use frit bench --html")
    if options.optimized_model_filepath:
        _refuse("optimized_model_filepath", "save a plan with frit compile")
    return dict(options._dims)


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Any thread may set `terminate`, which ends the runs that have these options."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = _checked_entry(key, value)

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object, /) -> None:
        _refuse("an adapter")


def check_terminate(options: object) -> None:
    if getattr(options, "terminate", False):
        raise Error("the run was ended, since the terminate flag of its RunOptions is set")


def get_all_providers() -> list[str]:
    """Those of ONNX Runtime's providers for which frit has a kind of device."""
    return [*_PROVIDERS]


def get_available_providers() -> list[str]:
    """Those of ONNX Runtime's providers whose devices frit can use here, the best first."""
    kinds = {status.name for status in devices() if status.available}
    return [provider for provider, kind in _PROVIDERS.items() if kind in kinds]


def get_device() -> str:
    """As in ONNX Runtime: "GPU" if CUDA is available, or else "CPU"."""
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


def set_default_logger_severity(level: int, /) -> None:
    """Has no effect, since frit keeps no log."""


def device_for(providers: Sequence[Provider], settings: Sequence[Mapping[str, Any]]) -> Device:
    """The device of the first execution provider that this machine has."""
    for provider, setting in itertools.zip_longest(providers, settings[: len(providers)]):
        name, options = (provider, setting or {}) if isinstance(provider, str) else provider
        if _PROVIDERS.get(name) == "cpu":
            return Device("cpu")
        if name in _PROVIDERS and name in get_available_providers():
            device = Device(f"{_PROVIDERS[name]}:{options.get('device_id', 0)}")
            stream = int(options.get("user_compute_stream", 0))
            return device.on_stream(stream) if stream else device
    available = get_available_providers()
    raise InputError(f"none of the providers {providers} is available; here frit has {available}")
