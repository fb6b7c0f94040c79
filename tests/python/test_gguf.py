"""Reads the headers that the package gguf writes, and refuses damaged ones."""

import struct
import time

import gguf
import numpy as np
import pytest

from tokenizer_families import ask, save_gguf

Kind = gguf.GGUFValueType
# The package has the size of this type's block from before its scales were halved.
TYPES = [kind for kind in gguf.GGMLQuantizationType if kind.name != "Q8_1"]
INTEGERS = {"UINT8": 255, "INT8": -128, "UINT16": 65535, "INT16": -32768, "UINT32": 2**32 - 1}
INTEGERS |= {"INT32": -(2**31), "UINT64": 2**63 - 1, "INT64": 1 - 2**63, "BOOL": True}


def write_sample(path, alignment=32, types=TYPES):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_custom_alignment(alignment)
    for name, value in INTEGERS.items():
        writer.add_key_value(name, value, Kind[name])
    writer.add_float32("single", 0.5)
    writer.add_float64("double", 0.1)
    writer.add_uint64("huge", 2**63)
    writer.add_array("texts", ["a", "", "日本"])
    writer.add_array("numbers", [1.5, -2.0])
    writer.add_array("nested", [[1, 2], ["a"]])
    for kind in types:
        blocks = np.zeros((2, 1, 3 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        writer.add_tensor(kind.name, blocks, raw_dtype=kind)
    save_gguf(writer)
    return path


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_tensors_of_every_type_are_where_the_package_finds_them(alignment, tmp_path):
    path = write_sample(tmp_path / "a.gguf", alignment)
    expected = {
        tensor.name: [
            tensor.tensor_type.name.lower(),
            tensor.shape.tolist()[::-1],
            tensor.data_offset,
            tensor.n_bytes // 2,
        ]
        for tensor in gguf.GGUFReader(path).tensors
    }
    assert len(expected) == len(TYPES) and ask({"gguf": path}) == [expected]


def test_values_of_every_type(tmp_path):
    path = write_sample(tmp_path / "a.gguf")

    def read(kind, *keys):
        return ask(*({"gguf": path, "as": kind, "key": key} for key in keys))

    assert read("integer", *INTEGERS, "absent") == [*INTEGERS.values(), None]
    assert read("number", "single", "double", "INT8", "absent") == [0.5, 0.1, -128, None]
    assert read("text", "general.architecture", "absent") == ["llama", None]
    assert read("numbers", "numbers", "UINT8", "absent") == [[1.5, -2], [255], []]
    assert read("texts", "texts", "absent") == [["a", "", "日本"], []]
    assert {"nested", *INTEGERS} < set(read("keys", "")[0])
    wrong = {"integer": ["single", "huge", "numbers"], "number": ["numbers", "texts"]}
    wrong |= {"text": ["texts", "INT8"], "numbers": ["texts", "nested"], "texts": ["numbers"]}
    for kind, keys in wrong.items():
        for key, answer in zip(keys, read(kind, *keys), strict=True):
            assert answer["error"].startswith(f"in '{path}', {key} is ")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = write_sample(tmp_path / "a.gguf", types=TYPES[:3])
    last = gguf.GGUFReader(path).tensors[-1]
    end = last.data_offset + last.n_bytes
    *cut, whole = ask(*({"gguf": path, "size": size} for size in range(4, end + 1)))
    assert len(whole) == 3
    assert all(answer["error"].startswith(f"'{path}' is cut short") for answer in cut)


def text(value):
    return struct.pack("<Q", len(value)) + value


def pair(key, kind, layout, *values):
    return text(key) + struct.pack(f"<I{layout}", kind, *values)


def tensor(name=b"w", shape=(32,), kind=0, offset=0):
    return text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


def header(pairs=(), tensors=(), version=3):
    start = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(pairs))
    return b"".join([start, *pairs, *tensors, bytes(1024)])


DAMAGE = {
    "not a GGUF file": b"GGML" + header()[4:],
    "version 1": header(version=1),
    "version 4": header(version=4),
    "big-endian": header(version=3 << 24),
    "claims 4611686018427387904 tensors": b"GGUF" + struct.pack("<IQQ", 3, 2**62, 0),
    "and 65537 keys": b"GGUF" + struct.pack("<IQQ", 3, 0, 65537),
    "key a twice": header([pair(b"a", Kind.UINT8, "B", 1)] * 2),
    "unknown type 13": header([pair(b"a", 13, "")]),
    "cut short in its header": header([pair(b"a", Kind.STRING, "Q", 2**64 - 1)]),
    "items in its lists": header([pair(b"a", Kind.ARRAY, "IQ", Kind.UINT64, 2**61)]),
    "over 8 deep": header([pair(b"a", Kind.ARRAY, "IQ" * 20, *[Kind.ARRAY, 1] * 20)]),
    "a name is not text": header([pair(b"\xff", Kind.UINT8, "B", 1)]),
    "at most 1024 bytes": header(tensors=[tensor(b"a" * 1025)]),
    "alignment 0": header([pair(b"general.alignment", Kind.UINT32, "I", 0)]),
    "alignment 48": header([pair(b"general.alignment", Kind.UINT32, "I", 48)]),
    "tensor 'w' twice": header(tensors=[tensor(), tensor(offset=128)]),
    "9 axes": header(tensors=[tensor(shape=[1] * 9)]),
    "impossible shape": header(tensors=[tensor(shape=[2**32, 2**32])]),
    "has an impossible": header(tensors=[tensor(shape=[2**63])]),
    "unknown weight type 99": header(tensors=[tensor(kind=99)]),
    "a block of q4_k has 256": header(tensors=[tensor(kind=12)]),
    "ends before the tensor 'w'": header(tensors=[tensor(offset=2**64 - 32)]),
    "not aligned": header(tensors=[tensor(offset=4)]),
    "overlaps": header(tensors=[tensor(), tensor(b"v", offset=64)]),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_named_quickly(cause, tmp_path):
    path = tmp_path / "a.gguf"
    path.write_bytes(DAMAGE[cause])
    start = time.monotonic()
    message = ask({"gguf": path})[0]["error"]
    assert str(path) in message and cause in message
    assert time.monotonic() - start < 1


def test_version_2_with_a_scalar_and_an_empty_tensor(tmp_path):
    path = tmp_path / "a.gguf"
    path.write_bytes(header(tensors=[tensor(b"s", ()), tensor(b"e", (4, 0))], version=2))
    assert ask({"gguf": path}) == [{"s": ["f32", [], 96, 4], "e": ["f32", [0, 4], 96, 16]}]
