"""frit as an execution provider of ONNX Runtime 1.23 or later."""

import threading
from pathlib import Path
from typing import Any

from ._dtypes import as_dtype
from ._errors import InputError

__all__ = ["PROVIDER", "library_path", "session_options"]

PROVIDER = "FritExecutionProvider"

_registering = threading.Lock()


def library_path() -> str:
    """The library to give to ONNX Runtime's `register_execution_provider_library`."""
    path = Path(__file__).parent / "lib/libfrit_onnxruntime.so"
    if not path.exists():
        raise InputError(
            "frit was built without its plugin for ONNX Runtime. Install it again, with the folder "
            "of conda-forge's onnxruntime-cpp 1.24 or later in CMAKE_PREFIX_PATH"
        )
    return str(path)


def _as_text(key: str, value: Any) -> str:
    return as_dtype(value).name if key == "precision" and not isinstance(value, str) else str(value)


def session_options(options: Any = None, /, *, device: str = "cpu", **settings: object) -> Any:
    """Adds frit to `options`, or to a new `onnxruntime.SessionOptions`, and returns that.

    `device` is "cpu", "cuda" or "cuda:N". The settings are threads, precision, weights, fast_math,
    tune and winograd. Unless `threads` is given, that of `options` applies.
    """
    import onnxruntime

    if not hasattr(onnxruntime, "get_ep_devices"):
        raise InputError(f"the plugin needs ONNX Runtime 1.23, not {onnxruntime.__version__}")

    def listed() -> dict[str, Any]:
        own = (each for each in onnxruntime.get_ep_devices() if each.ep_name == PROVIDER)
        return {each.ep_metadata["device"]: each for each in own}

    with _registering:
        if not listed():
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())
    devices, name = listed(), "cuda:0" if str(device) == "cuda" else str(device)
    if name not in devices:
        raise InputError(f"the plugin has no device {device!r}; it has {[*devices]}")
    options = onnxruntime.SessionOptions() if options is None else options
    if not isinstance(options, onnxruntime.SessionOptions):
        raise TypeError(f"the options must be an onnxruntime.SessionOptions, not {type(options)}")
    if name == "cpu":
        settings.setdefault("threads", options.intra_op_num_threads)
    texts = {key: _as_text(key, value) for key, value in settings.items() if value is not None}
    options.add_provider_for_devices([devices[name]], texts)
    return options
