"""Once it is loaded, nothing depends on its file."""

import os

import numpy as np
import onnx
import pytest

import frit
from harness import parse

TABLE = np.arange(1, 1 << 18, dtype=np.float32)


def write_model(path, table, form, device):
    model = parse("main (int64[n] i) => (y) { y = Gather(table, i) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    if form == "plan":
        frit.load(model.SerializeToString(), device, dims={"n": (1, 4)}).save(path)
    else:
        onnx.save(model, path, save_as_external_data=form == "external", location="table.bin")


def overwrite(folder, source):
    """As `cp` does, in place."""
    for path in folder.iterdir():
        path.write_bytes((source / path.name).read_bytes())


@pytest.mark.parametrize("form", ["onnx", "external", "plan"])
def test_a_model_outlives_changes_to_its_files(form, device, tmp_path):
    own, other = tmp_path / "own", tmp_path / "other"
    for folder, table in (own, TABLE), (other, TABLE * 100):
        folder.mkdir()
        write_model(folder / "model.onnx", table, form, device)
    model = frit.load(own / "model.onnx", device)
    overwrite(own, other)
    assert model([0, -1])["y"].tolist() == [1, TABLE[-1]]
    for path in own.iterdir():
        os.truncate(path, 0)
    assert model([0, 1, -1])["y"].tolist() == [1, 2, TABLE[-1]]
    mapped = frit.load(other / "model.onnx", device, mapped=True)
    assert mapped([0])["y"].tolist() == [100]
    with open("/proc/self/maps") as maps:
        mappings = maps.read()
    assert str(other) in mappings and str(own) not in mappings


@pytest.mark.parametrize("name", ["arrays.npz", "arrays.safetensors"])
def test_arrays_outlive_their_file(name, tmp_path):
    frit.save_arrays(tmp_path / name, {"table": frit.tensor(TABLE, device="cpu")})
    arrays = frit.load_arrays(tmp_path / name, "cpu")
    os.truncate(tmp_path / name, 0)
    np.testing.assert_array_equal(arrays["table"].numpy(), TABLE)
