"""Bad input gets one message that names the cause, and status 2."""

import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from PIL import Image

from harness import frit, noise, parse, refusal, run, save

ADD = "main (float[2, n] a, float[2, n] b) => (y) { y = Add(a, b) }"
WEIGHTED = "main (float[4] x) => (y) <float[4] w = {1, 2, 3, 4}> { y = Mul(x, w) }"


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "name a command"),
        (["launch"], "launch"),
        (["run"], "MODEL"),
        (["run", "absent.onnx"], "'absent.onnx': No such file"),
        (["run", "."], "a folder"),
        (["run", "demo", "--device", "abacus"], "abacus"),
        (["run", "demo", "--device", "cuda:99"], "cuda"),
        (["run", "demo", "--threads", "-1"], "threads"),
        (["run", "demo", "--precision", "f8"], "f8"),
        (["run", "demo", "--dim", "n"], "NAME=N"),
        (["run", "demo", "--dim", "n=4"], "no input has a dimension named 'n'"),
        (["run", "demo", "-i", "image=absent.npy"], "absent.npy"),
        (["run", "demo", "-o", "absent/out.npz"], "cannot write"),
        (["run", "demo", "-o", "absent/out.npy"], "saves a .npz"),
        (["run", "demo", "--mean", "0.5"], "PNG and JPEG"),
        (["inspect", "demo", "--target", "z80"], "z80"),
        (["bench", "gemm", "4x4"], "MxNxK"),
    ],
)
def test_usage(arguments: list[str], cause: str) -> None:
    assert cause in refusal(*arguments)


def test_no_compiler(tmp_path: Path) -> None:
    for env in ({"FRIT_CC": "absent-cc"}, {"PATH": str(tmp_path), "FRIT_CC": ""}):
        assert "FRIT_CC" in refusal("run", "demo", "--device", "cpu", env=env | {"FRIT_VIA_C": "1"})


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "empty"),
        (parse(WEIGHTED).SerializeToString()[:50], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "HTML page"),
        (b"\x80\x02\x8a\x0a", "PyTorch file"),
        (b"PK\x03\x04" + bytes(26) + b"model/data.pkl", "PyTorch file"),
        (bytes(range(255, 0, -1)), "not an ONNX model"),
    ],
    ids=range(7),
)
def test_files_that_are_not_models(contents: bytes, cause: str, tmp_path: Path) -> None:
    (tmp_path / "model.onnx").write_bytes(contents)
    assert cause in refusal("run", tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "body, cause",
    [
        ("t = Fly(x) y = local.Swim(t)", "unsupported operators: Fly, local.Swim"),
        ("y = MatMul(x, x)", "node 'y' (MatMul): matmul: cannot multiply f32[2, 3] by f32[2, 3]"),
        ("y = Relu(z)", "'z' is used before"),
        ("y = Relu(z) z = Relu(y)", "'z' is used before"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Softmax<axis = 2>(x)", "axis 2 is out of range"),
        ("i = Constant<value_ints = [0, 2]>() y = Gather(x, i)", "index 2 is out of range"),
    ],
)
def test_bad_nodes(body: str, cause: str, tmp_path: Path) -> None:
    assert cause in refusal(
        "run", save(parse(f"main (float[2, 3] x) => (y) {{ {body} }}"), tmp_path)
    )


@pytest.mark.parametrize("command", ["run", "compile"])
def test_the_output_never_replaces_the_model(command: str, tmp_path: Path) -> None:
    model = save(parse(WEIGHTED), tmp_path)
    assert "overwrite the model" in refusal(command, model, "-o", model)


@pytest.mark.parametrize("dtype, cause", [("int8", "0 to 255"), ("uint8", "need a float input")])
def test_pictures_for_integer_inputs(dtype: str, cause: str, tmp_path: Path) -> None:
    model = save(parse(f"main ({dtype}[2, 2, 3] x) => (y) {{ y = Identity(x) }}"), tmp_path)
    Image.new("RGB", (2, 2)).save(tmp_path / "x.png")
    assert cause in refusal("run", model, "-i", tmp_path / "x.png", "--std", 2)


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("float", np.float64(1e39)),
        ("float16", np.float32(-65520)),
        ("int32", np.int64(2**31)),
        ("uint8", np.int8(-1)),
        ("uint64", np.int64(-1)),
        ("int64", np.uint64(2**63)),
        ("bool", np.uint8(2)),
    ],
)
def test_an_input_that_a_conversion_would_lose(element: str, value: Any, tmp_path: Path) -> None:
    model = save(parse(f"main ({element}[1] x) => (y) {{ y = Identity(x) }}"), tmp_path)
    np.save(tmp_path / "x.npy", [value])
    assert "'x' has values that do not fit" in refusal("run", model, "-i", tmp_path / "x.npy")


def test_an_output_whose_name_no_archive_can_hold(tmp_path: Path) -> None:
    model = parse("main (float[1] x) => (y) { y = Identity(x) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "y\0z"
    assert "null character" in refusal("run", save(model, tmp_path), "-o", tmp_path / "y.npz")
    assert not (tmp_path / "y.npz").exists()


def test_a_future_opset(tmp_path: Path) -> None:
    assert "opset 99" in refusal("run", save(parse(ADD, 99), tmp_path))


@pytest.mark.parametrize(
    "inputs, options, cause",
    [
        ({"a": noise(2, 3)}, [], "'b' (f32[2, n]) is missing"),
        ({"a": noise(2, 3), "c": noise(1)}, [], "no input 'c'; its inputs are: 'a', 'b'"),
        ({"a": noise(3, 3), "b": noise(2, 3)}, [], "must be f32[2, n], but is f32[3, 3]"),
        ({"a": np.ones((2, 3), np.int64), "b": noise(2, 3)}, [], "but is i64[2, 3]"),
        ({"a": noise(2, 9), "b": noise(2, 9)}, ["--dim", "n=1..8"], "outside its range 1..8"),
        ({"a": noise(2, 3), "b": noise(2, 4)}, ["--dim", "n=1..8"], "but 3 elsewhere"),
        ({"a": np.array(["text"])}, [], "dtype '<U4'"),
    ],
)
def test_bad_inputs(inputs: dict, options: list[str], cause: str, tmp_path: Path) -> None:
    np.savez(tmp_path / "in.npz", **inputs)
    (tmp_path / "out.npz").write_text("old")
    arguments = ("-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz", *options)
    assert cause in refusal("run", save(parse(ADD), tmp_path), *arguments)
    assert (tmp_path / "out.npz").read_text() == "old"


def test_damaged_arrays(tmp_path: Path) -> None:
    model, path = save(parse(WEIGHTED), tmp_path), tmp_path / "x.npz"
    np.save(tmp_path / "x.npy", noise(4))
    whole = (tmp_path / "x.npy").read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", whole)
    zipped = path.read_bytes()
    for contents in (whole[:-1], whole[:20], zipped[:-30], zipped.replace(whole[-4:], bytes(4))):
        path.write_bytes(contents)
        assert "truncated" in refusal("run", model, "-i", path)


def with_external_weight(location: str) -> onnx.ModelProto:
    model = parse(WEIGHTED)
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    return model


def test_external_data_must_be_whole(tmp_path: Path) -> None:
    (tmp_path / "weights.bin").write_bytes(bytes(8))
    message = refusal("run", save(with_external_weight("weights.bin"), tmp_path))
    assert "tensor 'w'" in message and "weights.bin" in message


def test_external_data_stays_in_the_folder(tmp_path: Path) -> None:
    outside, folder = tmp_path / "outside.bin", tmp_path / "model"
    outside.write_bytes(bytes(16))
    folder.mkdir()
    (folder / "link.bin").symlink_to(outside)
    for location in ("../outside.bin", str(outside), "link.bin"):
        model = save(with_external_weight(location), folder)
        assert "outside the model's folder" in refusal("run", model)


def test_links_into_a_folder_of_blobs_load(tmp_path: Path) -> None:
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    save(with_external_weight("weights.bin"), blobs, "1")
    (blobs / "2").write_bytes(noise(4).tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1")
    (snapshot / "weights.bin").symlink_to("../../blobs/2")
    actual = run(snapshot / "model.onnx", {"x": np.ones(4, np.float32)}, tmp_path)["y"]
    np.testing.assert_array_equal(actual, noise(4))


def oversized(folder: Path) -> Path:
    path = save(parse(WEIGHTED), folder)
    with path.open("r+b") as file:
        file.truncate(2**31 + 1)
    return path


def nested_branches(folder: Path, depth: int = 33) -> Path:
    """Writes the bytes itself, since the protobuf library has a lower limit of its own."""

    def field(number: int, payload: bytes) -> bytes:
        size = len(payload)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + payload

    graph = field(12, field(1, b"c"))
    for _ in range(depth):
        branch = field(5, field(1, b"then_branch") + field(6, graph))
        graph = field(1, field(1, b"c") + field(2, b"y") + field(4, b"If") + branch)
        graph += field(12, field(1, b"y"))
    (folder / "model.onnx").write_bytes(field(7, graph) + field(8, b"\x10\x12"))
    return folder / "model.onnx"


def calls(folder: Path, depth: int, body: str) -> Path:
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    functions = [
        f"{header} f{level + 1} (x) => (y) {{ {body.format(level)} }}" for level in range(depth - 1)
    ]
    functions.append(f"{header} f0 (x) => (y) {{ y = Neg(x) }}")
    main = f"main (float[1] x) => (y) {{ y = local.f{depth - 1}(x) }}"
    return save(parse(main, functions=" ".join(functions)), folder)


def many_nodes(folder: Path) -> Path:
    node = onnx.GraphProto(node=[onnx.helper.make_node("Neg", ["x"], ["x"])]).SerializeToString()
    model = parse(WEIGHTED)
    model.graph.MergeFromString(node * 1_000_000)
    return save(model, folder)


def endless(folder: Path) -> Path:
    """A loop that carries a sequence, and so has to be unrolled."""
    graph = """main (float[1] x) => (y) <int64 trips = {2000000}, bool go = {1}> {
        one = SequenceConstruct(x)
        all = Loop(trips, go, one) <body = step (int64 i, bool c, v) => (bool d, w)
            { d = Identity(c) e = SequenceErase(v) n = Neg(x) w = SequenceInsert(e, n) }>
        y = ConcatFromSequence<axis = 0>(all) }"""
    return save(parse(graph), folder)


def filled(folder: Path, shape: list[int]) -> Path:
    body = f"s = Constant<value_ints = {shape}>() y = ConstantOfShape(s)"
    return save(parse(f"main () => (y) {{ {body} }}"), folder)


@pytest.mark.parametrize(
    "make, cause",
    [
        (oversized, "limit of 2 GiB"),
        (nested_branches, "limit of 32"),
        (lambda folder: calls(folder, 101, "y = local.f{}(x)"), "limit of 100"),
        (lambda folder: calls(folder, 2, "y = local.f1(x)"), "recursive"),
        (lambda folder: calls(folder, 40, "t = local.f{0}(x) y = local.f{0}(t)"), "1000000 nodes"),
        (endless, "limit of 1000000"),
        (many_nodes, "limit of 1000000"),
        (lambda folder: filled(folder, [1] * 17), "limit of 16"),
        (lambda folder: filled(folder, [2**20, 2**20]), "limit of 16 GiB"),
        (lambda folder: filled(folder, [2**40, 2**40]), "limit of 2^48"),
    ],
)
def test_limits_are_refused_at_once(
    make: Callable[[Path], Path], cause: str, tmp_path: Path
) -> None:
    model = make(tmp_path)
    start = time.monotonic()
    assert cause in refusal("run", model, "--device", "cpu", memory=2**30)
    assert time.monotonic() - start < 1


def test_the_deepest_calls_run(tmp_path: Path) -> None:
    assert run(calls(tmp_path, 100, "y = local.f{}(x)"), {"x": noise(1)}, tmp_path)["y"] == -noise(
        1
    )


def test_a_failed_allocation_is_a_failed_run(tmp_path: Path) -> None:
    body = "s = Constant<value_ints = [1000000, 1000000]>() y = Expand(x, s)"
    model = save(parse(f"main (float[1] x) => (y) {{ {body} }}"), tmp_path)
    assert "allocate" in frit("run", model, "--device", "cpu", status=1, memory=2**30).stderr
