"""Runs each libFuzzer target, seeded with the files that the other tests write."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx.numpy_helper import from_array

from harness import ROOT, frit, noise, one_node, parse, save
from test_gguf import DAMAGE, TYPES, write_sample
from test_onnx_semantics import BRANCHES_AND_LOOPS, CASES
from tokenizer_families import FAMILIES, PIECE_FAMILIES, write_folder, write_gguf

SECONDS = int(os.environ.get("FRIT_FUZZ_SECONDS", "60"))


def seed_onnx(folder: Path) -> None:
    save(parse(BRANCHES_AND_LOOPS), folder)
    for number, (op, inputs, settings) in enumerate(CASES):
        save(one_node(op, inputs, **settings), folder, f"{number}.onnx")
    # Every operator, with constant lists of the kind that steer many of them.
    lists = {"a": np.array([1, 2]), "b": np.array([2, 3]), "c": np.array(1)}
    for op in frit("operators").stdout.split():
        for name, others in (("lists", lists), ("images", {"y": noise(2, 2, 3, 3), "z": noise(2)})):
            model = one_node(op, {"x": noise(2, 2, 3, 3)} | others, axis=1, kernel_shape=[2, 2])
            if others is lists:
                model.graph.initializer.extend(map(from_array, lists.values(), lists))
            save(model, folder, f"{op}-{name}.onnx")


def seed_arrays(folder: Path) -> None:
    np.save(folder / "plain.npy", noise(2, 3) > 0)
    np.save(folder / "fortran.npy", np.asfortranarray(noise(2, 3).astype(">f8")))
    np.savez(folder / "stored.npz", a=noise(2), b=np.arange(3))
    np.savez_compressed(folder / "deflated.npz", a=np.zeros((9, 9), np.int16))


def seed_plan(folder: Path) -> None:
    graph = "main (float[n, 2] x) => (y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"
    model = save(parse(graph), folder)
    frit("compile", model, "--device", "cpu", "--dim", "n=1..4", "-o", folder / "seed.frit")


def seed_gguf(folder: Path) -> None:
    write_sample(folder / "sample.gguf", types=TYPES[:4])
    for number, contents in enumerate(DAMAGE.values()):
        (folder / f"{number}.gguf").write_bytes(contents)


def seed_tokenizer(folder: Path) -> None:
    for name in FAMILIES:
        write_gguf(name, folder / f"{name}.gguf")
        for form in "tokenizer.json", "tokenizer.model" if name in PIECE_FAMILIES else "vocab.json":
            with tempfile.TemporaryDirectory() as scratch:
                files = write_folder(name, Path(scratch), form).iterdir()
                parts = [
                    b"\n\xff%b\n%b" % (file.name.encode(), file.read_bytes()) for file in files
                ]
            (folder / f"{name}-{form}").write_bytes(b"".join(parts))


SEEDERS = {
    "onnx": seed_onnx,
    "arrays": seed_arrays,
    "plan": seed_plan,
    "gguf": seed_gguf,
    "tokenizer": seed_tokenizer,
}


@pytest.mark.full
@pytest.mark.parametrize("reader", SEEDERS)
def test_reader_survives(reader: str, tmp_path: Path) -> None:
    SEEDERS[reader](tmp_path)
    program = ROOT / f"build-sanitize/bin/fuzz_{reader}"
    options = [f"-max_total_time={SECONDS}", "-timeout=25", f"-artifact_prefix={program}-"]
    result = subprocess.run([program, *options, tmp_path], capture_output=True, errors="replace")
    assert result.returncode == 0, result.stderr[-4000:]
