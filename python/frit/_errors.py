import builtins


class Error(RuntimeError):
    """The base of the exceptions that frit's library raises."""

    __module__ = "frit"


class InputError(Error, ValueError):
    """A bad file, shape, dtype or option, or a device or compiler that is absent."""

    __module__ = "frit"


class IndexError(InputError, builtins.IndexError):
    """An index, a label or a length is out of range. The device remains usable."""

    __module__ = "frit"


class OutOfMemory(Error, MemoryError):
    """An allocation failed. The device and all existing tensors remain usable."""

    __module__ = "frit"


class BlowUp(Error):
    """A solver's step left a cell with a value that is not finite or not physical."""

    __module__ = "frit.sim"
