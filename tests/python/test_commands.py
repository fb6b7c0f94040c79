"""Each command on good input."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from harness import frit, noise, parse, refusal, run, save

DOUBLE = "main (float[2, 3] x) => (float[2, 3] y) { y = Add(x, x) }"


def test_devices() -> None:
    devices = {entry["name"]: entry for entry in json.loads(frit("devices", "--json").stdout)}
    assert devices["cpu"]["available"] and devices["reference"]["available"]
    assert devices["cuda"]["reason"]


def test_random_inputs_are_announced_and_repeat(tmp_path: Path) -> None:
    model = save(parse(DOUBLE), tmp_path)
    first = frit("run", model)
    assert "seeded random" in first.stderr
    assert first.stdout.startswith("y f32[2, 3]") and frit("run", model).stdout == first.stdout


def test_expected_outputs_decide_the_status(tmp_path: Path) -> None:
    model, x = save(parse(DOUBLE), tmp_path), noise(2, 3)
    np.save(tmp_path / "x.npy", x)
    for factor, status in ((2, 0), (2.01, 1)):
        np.savez(tmp_path / "y.npz", y=x * factor)
        frit("run", model, "-i", tmp_path / "x.npy", "--expect", tmp_path / "y.npz", status=status)


def test_check_compares_with_the_reference(device: str) -> None:
    report = json.loads(frit("check", "demo", "--device", device, "--json").stdout)
    assert report["passed"] and report["differences"][0]["relative_l2"] < 1e-4
    frit("check", "demo", "--device", device, "--precision", "f16", "--tolerance", 1e-7, status=1)


@pytest.mark.parametrize("command", ["run", "check", "bench"])
def test_an_index_out_of_range_ends_a_command(command: str, device: str, tmp_path: Path) -> None:
    model = save(parse("main (float[3] x, int64[2] i) => (y) { y = Gather(x, i) }"), tmp_path)
    np.savez(tmp_path / "in.npz", x=noise(3), i=np.array([1, 3]))
    message = refusal(command, model, "-i", tmp_path / "in.npz", "--device", device)
    assert "node 'y' (Gather): index 3 is out of range for axis 0 of size 3" in message


def test_inspect() -> None:
    report = json.loads(frit("inspect", "demo", "--json", "--device", "cpu").stdout)
    assert report["inputs"][0]["shape"] == [1, 3, 96, 96] and report["arena_bytes"] > 0
    assert report["outputs"][0]["name"] == "probabilities"
    name = report["kernels"][0]["name"]
    for flag in ("--source", "--dot", "--asm"):
        assert name in frit("inspect", "demo", flag, "--device", "cpu").stdout


def test_inspect_needs_no_device() -> None:
    arguments = ("gemm", "512x512x512", "--precision", "f16", "--target", "sm_90", "--source")
    assert "wgmma" in frit("inspect", *arguments).stdout


def test_bench(device: str, tmp_path: Path) -> None:
    options = ("--device", device, "--runs", 5, "--seconds", 0.1, "--trace", tmp_path / "trace")
    report = json.loads(frit("bench", "gemm", "64x48x32", "--json", *options).stdout)
    assert 0 < report["median_us"] <= report["p99_us"] and report["compile_ms"] > 0
    assert report["samples"] == 5
    assert sum(kernel["flops"] for kernel in report["kernels"]) >= 2 * 64 * 48 * 32
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert len(events) == len(report["kernels"])


COARSE_CLOCK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec* time) {
  const int status = syscall(SYS_clock_gettime, clock, time);
  time->tv_nsec -= time->tv_nsec % 1000000;
  return status;
}
"""


def test_a_kernel_too_quick_for_the_clock_takes_no_time(tmp_path: Path) -> None:
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "clock.so"]
    subprocess.run(compiler, input=COARSE_CLOCK, text=True, check=True)
    options = "--device", "cpu", "--seconds", 0.05, "--json", "--trace", tmp_path / "trace"
    environment = {"LD_PRELOAD": str(tmp_path / "clock.so")}
    report = frit("bench", save(parse(DOUBLE), tmp_path), *options, env=environment).stdout
    assert [kernel["us"] for kernel in json.loads(report)["kernels"]] == [0]
    assert json.loads((tmp_path / "trace").read_text())["traceEvents"][0]["args"]["us"] == 0


def test_debug_levels_add_detail(tmp_path: Path) -> None:
    model = save(parse(DOUBLE), tmp_path)
    shown = [frit("run", model, env={"FRIT_DEBUG": str(level)}).stderr for level in range(4)]
    assert "GFLOP/s" in shown[1] and "GFLOP/s" not in shown[0]
    assert len(shown[1]) < len(shown[2]) < len(shown[3])


def test_names_from_a_file_stay_data(tmp_path: Path) -> None:
    name = '*/ "quoted" \\ \x1b[31m $(true)'
    model = parse(DOUBLE)
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = name
    onnx.helper.set_model_props(model, {"author": name})
    path = save(model, tmp_path)
    report = json.loads(frit("inspect", path, "--json").stdout)
    assert report["kernels"][0]["nodes"] == [name] and report["metadata"]["author"] == name
    assert "quoted" not in frit("inspect", path, "--source").stdout
    assert '\\"quoted\\"' in frit("inspect", path, "--dot").stdout
    assert "\x1b" not in frit("run", path).stdout
    assert list(run(path, {"x": noise(2, 3)}, tmp_path)) == [name]


@pytest.mark.parametrize(
    "form", ["fortran", "big-endian", "version 2", "version 3", "compressed", "f64", "pb"]
)
def test_arrays_as_people_save_them(form: str, tmp_path: Path) -> None:
    folder = tmp_path / "données = 1"
    folder.mkdir()
    x = noise(2, 3)
    path = folder / {"compressed": "x.npz", "pb": "x.pb"}.get(form, "x.npy")
    if form == "compressed":
        np.savez_compressed(path, x=x)
    elif form == "pb":
        onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), path)
    else:
        forms = {
            "fortran": np.asfortranarray(x),
            "big-endian": x.astype(">f4"),
            "f64": x.astype("f8"),
        }
        version = (int(form[-1]) if "version" in form else 1, 0)
        with path.open("wb") as file:
            np.lib.format.write_array(file, forms.get(form, x), version)
    for given in (path, f"x={path}"):
        result = frit("run", save(parse(DOUBLE), folder), "-i", given, "-o", folder / "y.npz")
        assert ("converting" in result.stderr) == (form == "f64")
        np.testing.assert_array_equal(np.load(folder / "y.npz")["y"], x * 2)


def test_large_integers_are_shown_exactly(tmp_path: Path) -> None:
    graph = f"main () => (y) <int64 x = {{{2**62 + 1}}}> {{ y = Neg(x) }}"
    assert str(-(2**62) - 1) in frit("run", save(parse(graph), tmp_path)).stdout


def test_narrow_integers_are_widened(tmp_path: Path) -> None:
    model = save(parse("main (int64[2] x) => (y) { y = Neg(x) }"), tmp_path)
    assert run(model, {"x": np.array([1, -2], np.int32)}, tmp_path)["y"].tolist() == [-1, 2]


@pytest.mark.parametrize(
    "mode, suffix", [("RGB", "png"), ("RGBA", "png"), ("L", "png"), ("RGB", "jpg")]
)
def test_pictures_are_scaled_cropped_and_normalised(mode: str, suffix: str, tmp_path: Path) -> None:
    model = save(parse("main (float[n, 3, 16, 16] x) => (y) { y = Identity(x) }"), tmp_path)
    coarse = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8))
    path = tmp_path / f"photo.{suffix}"
    coarse.resize((90, 60), Image.Resampling.BICUBIC).convert(mode).save(path)
    frit("run", model, "-i", path, "--mean", "0.1,0.2,0.3", "--std", 0.5, "-o", tmp_path / "y.npz")
    scaled = Image.open(path).convert("RGB").resize((24, 16), Image.Resampling.BILINEAR)
    expected = (np.asarray(scaled)[:, 4:20] / 255 - [0.1, 0.2, 0.3]) / 0.5
    actual = np.load(tmp_path / "y.npz")["y"][0].transpose(1, 2, 0)
    np.testing.assert_allclose(actual, expected, atol=2 / 255 / 0.5)
