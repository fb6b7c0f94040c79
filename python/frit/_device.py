from __future__ import annotations

import functools
import os
from typing import Any, NamedTuple

from . import _core


@functools.cache
def _open(name: str, threads: int, *environment: str | None) -> _core.Device:
    """Opens a device. It is cached, since counting the allowed cores outlasts most operations."""
    return _core.Device(name, threads)


class Device:
    """A processor, its memory and one queue of work: a stream.

    With no name it is the one in FRIT_DEVICE, or else the best one present. `threads` is for the
    CPU, where 0 means FRIT_THREADS or else every allowed core.
    """

    __slots__ = ("_native",)

    def __init__(self, name: str = "", threads: int = 0) -> None:
        self._native = _open(name, threads, *map(os.environ.get, ("FRIT_DEVICE", "FRIT_THREADS")))

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def description(self) -> str:
        return self._native.description()

    @property
    def native_stream(self) -> int:
        """The driver's handle, such as a cudaStream_t."""
        return self._native.native_stream()

    def wait(self) -> None:
        """Returns once all queued work has completed."""
        self._native.wait()

    def wait_for(self, event: Event) -> None:
        """Puts later work behind an event of any device."""
        self._native.wait_for(event._native)

    def new_stream(self) -> Device:
        """The same processor with a queue of its own. Tensor.to moves tensors there."""
        return wrap_device(self._native.new_stream())

    def on_stream(self, native: int) -> Device:
        """The same processor on the caller's stream, which must outlive all work on it."""
        return wrap_device(self._native.on_stream(native))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self.name in (other, f"{other}:0")
        return isinstance(other, Device) and self._native.equals(other._native)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.name,)

    def __deepcopy__(self, memo: object) -> Device:
        return self

    def __repr__(self) -> str:
        return f"frit.Device({self.name!r})"

    def __str__(self) -> str:
        return self.name


DeviceLike = Device | str | None


class Event:
    """Marks the work that a device has queued so far, or refers to the caller's `native` event."""

    __slots__ = ("_native",)

    def __init__(self, device: DeviceLike = None, native: int | None = None) -> None:
        home = native_device(device)
        self._native = _core.Event(home) if native is None else _core.Event(home, native)

    @property
    def native(self) -> int:
        return self._native.native()

    def wait(self) -> None:
        self._native.wait()

    def seconds_since(self, start: Event) -> float:
        """The time from `start` to this event. Waits until both have happened."""
        return self._native.seconds_since(start._native)


class DeviceStatus(NamedTuple):
    name: str
    available: bool
    reason: str  # the hardware, or why the device is not available


def devices() -> list[DeviceStatus]:
    return [DeviceStatus(*row) for row in _core.devices()]


def wrap_device(native: _core.Device) -> Device:
    device = object.__new__(Device)
    device._native = native
    return device


def as_device(given: DeviceLike) -> Device:
    if isinstance(given, Device):
        return given
    if given is not None and not isinstance(given, str):
        raise TypeError(f"a device is a frit.Device or its name, not {type(given).__name__}")
    return Device(given or "")


def native_device(given: DeviceLike) -> _core.Device:
    return as_device(given)._native


def device_of(tensor: _core.Handle) -> Device:
    return wrap_device(_core.device(tensor))


def is_host(device: Device) -> bool:
    return device.name in ("cpu", "lvp", "reference")
