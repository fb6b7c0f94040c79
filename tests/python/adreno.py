"""What the tests of the device adreno share."""

import ctypes
import functools
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest

from harness import need, noise, parse, save
from simulators import preload, with_weights

DATA = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
MESA = Path(os.environ.get("FRIT_MESA_DIR") or Path(DATA) / "frit/mesa") / "tinymesa/libtinymesa.so"


def simulate(monkeypatch: pytest.MonkeyPatch) -> None:
    if "FRIT_DEVICE" in os.environ:
        pytest.skip("FRIT_DEVICE names the device to test")
    need(MESA.exists(), "Mesa")
    preload("adreno", monkeypatch)


def depthwise_network(folder: Path) -> Path:
    """Two blocks of a MobileNet, the second with a squeeze-and-excite gate and a residual."""
    model = parse("""main (float[1,3,32,32] x) => (float[1,10] y) {
        a = Conv <pads = [1,1,1,1], strides = [2,2]> (x, stem, bias)
        b = Relu (a)
        c = Conv <group = 16, pads = [1,1,1,1], strides = [2,2]> (b, first)
        d = Conv (c, project)
        e = Conv (d, expand)
        f = HardSwish (e)
        g = Conv <group = 48, pads = [2,2,2,2]> (f, second)
        squeezed = GlobalAveragePool (g)
        excited = Conv (squeezed, gate)
        share = Sigmoid (excited)
        h = Mul (g, share)
        i = Conv (h, narrow)
        j = Add (d, i)
        k = GlobalAveragePool (j)
        l = Flatten (k)
        y = MatMul (l, classes) }""")
    shapes = {
        "stem": (16, 3, 3, 3),
        "first": (16, 1, 3, 3),
        "project": (24, 16, 1, 1),
        "expand": (48, 24, 1, 1),
        "second": (48, 1, 5, 5),
        "gate": (48, 48, 1, 1),
        "narrow": (24, 48, 1, 1),
        "classes": (24, 10),
    }
    for name, shape in shapes.items():
        with_weights(model, **{name: noise(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)})
    return save(with_weights(model, bias=noise(16)), folder)


@functools.cache
def disassembler() -> ctypes.CDLL:
    return ctypes.CDLL(str(MESA))


def disassemble(words: list[int], folder: Path) -> list[str]:
    """One line for each instruction, and one for each thing that Mesa finds wrong."""
    library = ctypes.CDLL(None)
    library.fopen.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(library.fopen(bytes(folder / "mesa.txt"), b"w"))
    shows_errors = struct.pack("=I?75x", 630, True)  # an isa_decode_options
    code = struct.pack(f"={len(words)}Q", *words)
    disassembler().ir3_isa_disasm(code, len(code), stream, shows_errors)
    library.fclose(stream)
    return (folder / "mesa.txt").read_text().splitlines()


def canonical(text: str) -> str:
    """Without what the two printers spell differently: the base and brackets of a number."""
    text = re.sub(r"0x[0-9a-f]+", lambda match: str(int(match[0], 16)), text)
    return re.sub(r"\((-?\d+)\)", r"\1", " ".join(text.split()))


def disagreements(listing: str, folder: Path) -> list[str]:
    """Has Mesa decode each instruction that the simulator listed, and compares the text."""
    rows = sorted({tuple(line.split("\t")) for line in listing.splitlines()})
    theirs = disassemble([int(word, 16) for word, _ in rows], folder)
    assert len(theirs) == len(rows), [line for line in theirs if "WARNING" in line][:5]
    return [
        f"{word} is {ours}, and to Mesa {text}"
        for (word, ours), text in zip(rows, theirs, strict=True)
        if canonical(ours) != canonical(text)
    ]
