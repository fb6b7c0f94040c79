"""OpenCL and Vulkan under their checkers and second drivers, the examples and `bench kernel`."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import PROGRAM, ROOT, frit, need, refusal

TESTS = PROGRAM.parent / "frit_tests"
WORKLOADS = ROOT / "examples/image_kernels/run.py"
INTEL = Path(os.environ.get("FRIT_TEST_INTEL", Path(sys.prefix) / "lib/libintelocl.so"))
NEW_LAVAPIPE = Path(os.environ.get("FRIT_TEST_LAVAPIPE", ROOT / ".cache/lavapipe"))

FEW = "Blobs.Strides*:Replay.AQueue*:KnownValues.Products*:KnownValues.Attention*"
MOST = "Operators*:RandomGraphs*:RandomPrograms*:Replay*:Blobs*:PortableKernels*"


def need_device(name: str) -> None:
    if os.environ.get("FRIT_DEVICE", name) != name:
        pytest.skip("FRIT_DEVICE names another device")
    devices = json.loads(frit("devices", "--json").stdout)
    need(any(device["name"] == name and device["available"] for device in devices), name)


def run_tests(device: str, names: str, env: Mapping[str, str], *wrapper: object) -> None:
    """Asserts that some C++ tests ran and passed, and that nothing else printed anything."""
    result = subprocess.run(
        [*map(str, wrapper), TESTS, f"--gtest_filter={names}", "--gtest_brief=1"],
        env={**os.environ, "FRIT_DEVICE": device, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0 and "[  PASSED  ] 0 " not in result.stdout, result.stdout
    usual = ("Running main", "Note: ", "[", "the device has no", "oclgrind ignores")
    others = [
        line
        for line in result.stdout.splitlines()
        if line and not line.startswith(usual) and not line.endswith(": Skipped")
    ]
    assert not others, result.stdout


@pytest.fixture
def intel(tmp_path: Path) -> dict[str, str]:
    """The environment in which Intel's CPU runtime is the only OpenCL driver."""
    need_device("opencl")
    if os.uname().machine != "x86_64":
        pytest.skip("Intel's OpenCL runtime is for x86-64")
    need(INTEL.exists(), "Intel's OpenCL runtime")
    (tmp_path / "intel.icd").write_text(f"{INTEL}\n")
    return {"OCL_ICD_VENDORS": str(tmp_path)}


@pytest.mark.parametrize(
    "names",
    [
        f"{FEW}:OpenCl.*Image*",
        pytest.param(f"{MOST}:OpenCl.*Image*:-*Threads*:*FedBack*", marks=pytest.mark.full),
    ],
    ids=["few", "most"],
)
def test_oclgrind_is_silent(names: str) -> None:
    need_device("opencl")
    need(shutil.which("oclgrind"), "oclgrind")
    run_tests("opencl", names, {}, "oclgrind", "--check-api", "--data-races")


@pytest.mark.parametrize(
    "names",
    [
        f"{FEW}:Vulkan.*InPlace*:Blobs.Tensors*",
        pytest.param(f"{MOST}:Vulkan*", marks=pytest.mark.full),
    ],
    ids=["few", "most"],
)
def test_the_validation_layers_are_silent(names: str) -> None:
    need_device("vulkan")
    layer = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
    need(layer.exists(), "the Vulkan validation layer")
    checks = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    }
    run_tests("vulkan", names, checks)


@pytest.mark.parametrize(
    "names",
    [
        "OpenCl.*Image*:*Negated*",
        pytest.param(f"{MOST}:OpenCl*:KnownValues*", marks=pytest.mark.full),
    ],
    ids=["few", "most"],
)
def test_on_a_driver_with_images_over_buffers(names: str, intel: dict[str, str]) -> None:
    run_tests("opencl", names, intel)


@pytest.mark.full
def test_on_a_driver_with_cooperative_matrices() -> None:
    need_device("vulkan")
    drivers = list(NEW_LAVAPIPE.glob("share/vulkan/icd.d/lvp_icd.*.json"))
    if not drivers:
        pytest.skip("lavapipe 26 is missing; ./dev test --full installs it if it finds micromamba")
    env = {
        "VK_ICD_FILENAMES": str(drivers[0]),
        "PATH": f"{NEW_LAVAPIPE / 'bin'}:{os.environ['PATH']}",
    }
    assert "no cooperative" not in frit("devices", env=env).stdout
    run_tests("vulkan", "PortableKernels.Cooperative*:VulkanSource*:Vulkan.*:KnownValues*", env)


def test_a_missing_driver_is_named(tmp_path: Path) -> None:
    env = {"OCL_ICD_VENDORS": str(tmp_path), "VK_ICD_FILENAMES": str(tmp_path / "none.json")}
    devices = json.loads(frit("devices", "--json", env=env).stdout)
    for name, word in {"opencl": "OpenCL", "vulkan": "Vulkan"}.items():
        (status,) = (device for device in devices if device["name"] == name)
        assert not status["available"] and word in status["reason"]
        assert status["reason"] in refusal("run", "demo", "--device", name, env=env)


def test_the_interop_example() -> None:
    need_device("opencl")
    program = PROGRAM.parent / "opencl_interop"
    assert subprocess.check_output([program], text=True).count("ok: ") == 6


@pytest.mark.parametrize("model", ["gemm 36x40x24", "conv 1x9x8x16 24x3x3 stride=2 groups=2"])
def test_products_are_timed_on_buffers_and_images(model: str) -> None:
    need_device("opencl")
    for flags in (("cpu",), ("opencl", "--images")):
        frit("check", *model.split(), "--device", *flags)
        timed = frit("bench", *model.split(), "--seconds", 0, "--json", "--device", *flags)
        assert json.loads(timed.stdout)["gflops"] > 0


def workload(*arguments: object, env: Mapping[str, str] | None = None) -> Any:
    command = [sys.executable, WORKLOADS, *arguments, "--frit", PROGRAM, "--json", "--runs", 1]
    output = subprocess.check_output(list(map(str, command)), env={**os.environ, **(env or {})})
    report = json.loads(output)
    assert report["passed"] and report["differences"] and report["gflops"] > 0
    return report


@pytest.mark.parametrize("size", [128, pytest.param(1024, marks=pytest.mark.full)])
def test_the_image_gemm_runs_again_from_its_binary(size: int, tmp_path: Path) -> None:
    need_device("opencl")
    workload("gemm", "--size", size, "--options=-DUNROLL=2", "--save", tmp_path / "gemm.bin")
    assert workload("gemm", "--size", size, "--code", tmp_path / "gemm.bin")["kernel"] == "gemm"


def test_the_image_projection() -> None:
    need_device("opencl")
    assert workload("projection")["local"] == [4, 4, 8]


def test_pitches_are_rounded_up_to_the_drivers(intel: dict[str, str]) -> None:
    pitches = workload("projection", env=intel)["pitches"]
    assert pitches == {"input": 68096, "weights": 16896, "output": 11264}


SCALE = """
__kernel void scale(__global float* x, __global const float* absent, __local int* unused,
                    short offset, float gain) {
  x[get_global_id(0)] = x[get_global_id(0)] * gain + offset + (absent ? 1000 : 0);
}
"""
ARGUMENTS = ["x=buffer:f32:64", "null", "local:16", "short:-3", "float:0.5"]


def bench_kernel(folder: Path, source: str = SCALE, arguments: list[str] = ARGUMENTS) -> list[Any]:
    need_device("opencl")
    (folder / "kernel.cl").write_text(source)
    options = [f"--arg={argument}" for argument in arguments]
    return ["bench", "kernel", folder / "kernel.cl", "--global", 64, "--runs", 2, *options]


def test_a_kernel_is_checked_at_each_local_size(tmp_path: Path) -> None:
    x = np.arange(64, dtype=np.float32)
    np.savez(tmp_path / "in.npz", x=x)
    np.savez(tmp_path / "right.npz", x=x / 2 - 3)
    command = [*bench_kernel(tmp_path), "-i", tmp_path / "in.npz", "--expect"]
    result = frit(*command, tmp_path / "right.npz", "--sweep", "--json", "-o", tmp_path / "out.npz")
    sweep = json.loads(result.stdout)["sweep"]
    assert sorted(size["local"] for size in sweep) == [[], [32], [64]]
    assert all(size["passed"] and size["samples"] == 2 and size["gb_per_s"] > 0 for size in sweep)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["x"], x / 2 - 3)
    assert "FAILED" in frit(*command, tmp_path / "in.npz", status=1).stdout


def test_a_failed_build_shows_its_whole_log(tmp_path: Path) -> None:
    lines = "".join(f"  mistake_{index}_{'x' * 200} = 1;\n" for index in range(15))
    log = frit(*bench_kernel(tmp_path, f"__kernel void f() {{\n{lines}}}"), status=2).stderr
    assert all(f"mistake_{index}_" in log for index in range(15)) and log.count("\n") > 15


@pytest.mark.parametrize(
    ("position", "given", "cause"),
    [
        (3, "short:40000", "fits its type"),
        (3, "int:3", "cannot be one of 4 bytes"),
        (4, "int:2", "is float, but got i32"),
        (3, "null", "is a number, but got a buffer"),
        (0, "image:f32:4x4", "is a buffer, but got an image"),
        (0, "image:f32:4x4:8", "pitch"),
        (0, "buffer:f33:4", "buffer:f32:ELEMENTS"),
    ],
)
def test_bad_kernel_arguments(position: int, given: str, cause: str, tmp_path: Path) -> None:
    arguments = [*ARGUMENTS[:position], given, *ARGUMENTS[position + 1 :]]
    assert cause in refusal(*bench_kernel(tmp_path, arguments=arguments))


def test_bad_bench_usage(tmp_path: Path) -> None:
    command = bench_kernel(tmp_path)
    assert "takes 5 arguments" in refusal(*command[:-1])
    np.savez(tmp_path / "huge.npz", x=np.full(64, 1e39))
    assert "do not fit f32" in refusal(*command, "-i", tmp_path / "huge.npz")
    assert "must divide" in refusal(*command, "--local", 5)
    assert "scale" in refusal(*command, "--name", "other")
    assert "not an OpenCL device" in refusal(*command, "--device", "cpu")
    assert "bench kernel" in refusal("bench", "demo", "--sweep")
    assert "NxHxWxC" in refusal("bench", "conv", "1x2x3")
    assert "groups" in refusal("bench", "conv", "1x4x4x3", "4x1x1", "groups=2")
