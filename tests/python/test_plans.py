"""Plans, the kernel cache and fault finding, through the command."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from harness import PROGRAM, ROOT, frit, noise, parse, refusal, run, save

NO_COMPILER = {"PATH": "", "FRIT_CC": ""}
LAYER = """main (float[n, 3] x) => (float[n, 2] y) <float[3, 2] w = {1, 2, 3, 4, 5, -6}> {
    product = MatMul(x, w)
    y = Softmax(product)
}"""


def demo_outputs(folder: Path, model: object, device: str, **env: str) -> bytes:
    frit("run", model, "--device", device, "-o", folder / "out.npz", env=env)
    return b"".join(array.tobytes() for array in np.load(folder / "out.npz").values())


def test_a_plan_runs_with_no_compiler_and_no_cache(tmp_path: Path, device: str) -> None:
    plan = tmp_path / "démo plan.frit"
    frit("compile", "demo", "--device", device, "--self-test", "-o", plan)
    # What these drivers compile at load is cached if possible, so they get a cache under a file.
    cache = (plan if device.startswith(("opencl", "vulkan")) else tmp_path) / "cache"
    # PoCL, which runs OpenCL on the CPU, links each kernel with the system's linker.
    if device.startswith("opencl"):
        (tmp_path / "ld").symlink_to(shutil.which("ld"))
    bare = NO_COMPILER | {"PATH": str(tmp_path)}
    alone = demo_outputs(tmp_path, plan, device, **bare, FRIT_CACHE_DIR=str(cache))
    assert alone == demo_outputs(tmp_path, "demo", device)
    assert not cache.exists()
    assert "ok" in frit("check", plan, "--device", device).stdout
    assert "contraction" in frit("inspect", plan, "--device", device).stdout
    assert "median" in frit("bench", plan, "--device", device, "--runs", 3, env=bare).stdout


def test_x86_64_needs_no_compiler_and_gives_the_bits_of_one(tmp_path: Path) -> None:
    if "x86-64-v" not in frit("devices").stdout:
        pytest.skip("needs AVX2")
    cache = tmp_path / "cache"
    alone = demo_outputs(tmp_path, "demo", "cpu", **NO_COMPILER, FRIT_CACHE_DIR=str(cache))
    assert not cache.exists()
    assert alone == demo_outputs(tmp_path, "demo", "cpu", FRIT_VIA_C="1", FRIT_CACHE_DIR=str(cache))
    assert any(cache.iterdir())


def test_kernels_run_where_no_page_may_become_executable() -> None:
    set_mdwe, refuse_exec_gain = 65, 1
    script = (
        "import ctypes, os, sys\n"
        f"if ctypes.CDLL(None).prctl({set_mdwe}, {refuse_exec_gain}, 0, 0, 0): sys.exit(77)\n"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, PROGRAM, "check", "demo", "--device", "cpu"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert result.returncode == 0, result.stderr


def test_one_plan_serves_a_range_of_sizes(tmp_path: Path, device: str) -> None:
    model, plan = save(parse(LAYER), tmp_path), tmp_path / "plan.frit"
    frit("compile", model, "--device", device, "--dim", "n=1..9", "-o", plan)
    for rows in (1, 9):
        inputs = {"x": noise(rows, 3)}
        expected = run(model, inputs, tmp_path, "--device", "reference")["y"]
        actual = run(plan, inputs, tmp_path, "--device", device)["y"]
        np.testing.assert_allclose(actual, expected, atol=1e-6)
    np.save(tmp_path / "x.npy", noise(10, 3))
    assert "1..9" in refusal("run", plan, "--device", device, "-i", tmp_path / "x.npy")


def test_a_plan_for_an_absent_device_is_refused_and_can_be_compiled_again(tmp_path: Path) -> None:
    model, plan = save(parse(LAYER), tmp_path), tmp_path / "plan.frit"
    other = "x86-64-v3" if os.uname().machine == "aarch64" else "aarch64"
    built = frit("compile", model, "--dim", "n=2", "--target", other, "-o", plan, status=None)
    if built.returncode != 0:
        assert "no C compiler" in built.stderr and not os.environ.get("CI")
        return
    assert f"is for {other}" in refusal("run", plan, "--device", "cpu")
    assert f"for {other}" in frit("inspect", plan, "--target", other, "--device", "cpu").stdout
    frit("compile", plan, "--device", "cpu", "-o", plan)
    frit("check", plan, "--device", "cpu")


def test_a_plan_remembers_tf32(tmp_path: Path) -> None:
    plan = tmp_path / "plan.frit"
    frit("compile", "gemm", "256x256x256", "--precision", "tf32", "--device", "cpu", "-o", plan)
    assert ".tf32" in frit("inspect", plan, "--target", "sm_90", "--source").stdout
    frit("compile", "gemm", "256x256x256", "--device", "cpu", "-o", plan)
    assert ".tf32" not in frit("inspect", plan, "--target", "sm_90", "--source").stdout


def test_a_killed_compile_leaves_the_old_file_or_the_new_one(tmp_path: Path) -> None:
    plan = tmp_path / "plan.frit"
    command = [str(PROGRAM), "compile", "demo", "--device", "cpu", "-o", str(plan)]
    subprocess.run(command, check=True)
    started = time.monotonic()
    subprocess.run(command, check=True)
    duration, new = time.monotonic() - started, plan.read_bytes()
    for step in range(30):
        plan.write_bytes(b"old")
        with subprocess.Popen(command) as process:
            time.sleep(duration * step / 24)
            process.send_signal(signal.SIGKILL)
        assert plan.read_bytes() in (b"old", new)


def test_eight_processes_share_a_cold_cache(tmp_path: Path, device: str) -> None:
    model = save(parse(LAYER), tmp_path)
    command = [str(PROGRAM), "run", str(model), "--device", device]
    env = {**os.environ, "FRIT_CACHE_DIR": str(tmp_path / "cache")}
    processes = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for _ in range(8)]
    printed = {process.communicate()[0] for process in processes}
    assert [process.returncode for process in processes] == [0] * 8
    assert printed == {subprocess.run(command, env=env, capture_output=True, check=True).stdout}
    assert not list((tmp_path / "cache").rglob("*.part"))


def test_a_damaged_or_unusable_cache_changes_nothing(
    tmp_path: Path, device: str, monkeypatch
) -> None:
    monkeypatch.setenv("FRIT_VIA_C", "1")  # the emitter caches nothing
    model, cache = save(parse(LAYER), tmp_path), tmp_path / "cache"
    expected = demo_outputs(tmp_path, model, device, FRIT_CACHE_DIR=str(cache))
    entries = [entry for entry in cache.rglob("*") if entry.is_file()]
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[: entry.stat().st_size // 2])
    assert demo_outputs(tmp_path, model, device, FRIT_CACHE_DIR=str(cache)) == expected
    # Nobody can write to /proc, not even root.
    assert demo_outputs(tmp_path, model, device, FRIT_CACHE_DIR="/proc/sys") == expected


def test_check_names_the_first_kernel_that_overflows_f16(tmp_path: Path, device: str) -> None:
    text = """main (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {900, 1, 1, 800}> {
        [small] a = MatMul(x, w)
        [large] b = MatMul(a, w)
        [last] c = MatMul(b, w)
        y = Tanh(c)
    }"""
    options = [save(parse(text), tmp_path), "--device", device, "--precision", "f16"]
    report = frit("check", *options, status=1).stdout
    assert "from large) is the first that overflows f16" in report


def test_check_names_the_first_kernel_that_departs(tmp_path: Path, device: str) -> None:
    text = """main (float[8, 8] x) => (float[8, 8] y) <float big = {30000}> {
        [exact] a = MatMul(x, x)
        [shifted] b = MatMul(a, x)
        c = Add(b, big)
        d = Transpose(c)
        [cancels] e = Sub(c, d)
        [after] y = MatMul(e, x)
    }"""
    options = [save(parse(text), tmp_path), "--device", device, "--precision", "bf16"]
    report = frit("check", *options, status=1).stdout
    assert "cancels" in report and "exact" not in report
    assert "is the first that departs from the reference" in report


def test_tuning_is_checked_and_cached(tmp_path: Path, device: str) -> None:
    options = ["gemm", "70x90x300", "--device", device, "--tune"]
    env = {"FRIT_CACHE_DIR": str(tmp_path), "FRIT_DEBUG": "2"}
    first, second = (frit("check", *options, env=env).stderr for _ in range(2))
    # Each run of a plan logs its launches, from number 0 on. The tuner runs its candidates.
    runs = [len(re.findall(r"(?m)^\S+ +0 .* GFLOP/s", log)) for log in (first, second)]
    assert runs[0] > 2 and runs[1] == 1


def test_the_camera_example_agrees_with_plain_evaluation(device: str) -> None:
    subprocess.run(
        [PROGRAM.parent / "camera"], env={**os.environ, "FRIT_DEVICE": device}, check=True
    )


def test_the_c_header_is_c() -> None:
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-x", "c"]
    subprocess.run(["gcc", *flags, ROOT / "include/frit/frit.h"], check=True)


def test_a_stored_plan_with_a_loop_and_open_sizes_still_opens(tmp_path: Path) -> None:
    """Each trip adds its number to x, and counts the positive elements with Compress."""
    frit(
        "compile",
        ROOT / "tests/data/plan_version_2_loop.frit",
        "--device",
        "reference",
        "--target",
        "portable",
        "-o",
        tmp_path / "plan.frit",
    )
    inputs = {"x": np.float32([-2, 1, 0]), "trips": np.array(3)}
    for plan, where in (
        (tmp_path / "plan.frit", "cpu"),
        (ROOT / "tests/data/plan_version_2_loop.frit", "reference"),
    ):
        outputs = run(plan, inputs, tmp_path, "--device", where)
        assert outputs["y"].tolist() == [1, 4, 3] and outputs["counts"].tolist() == [[1], [2], [3]]
