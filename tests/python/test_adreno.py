"""The device adreno: on the simulator, whose decoder is compared with Mesa's, or with
FRIT_DEVICE=adreno on this machine's GPU."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from adreno import MESA, depthwise_network, disagreements, simulate
from harness import PROGRAM, ROOT, assert_matches_peer, frit, need, noise, parse, refusal, save
from simulators import run_tests

# Together these are every test that takes a device.
GROUPS = [
    "Operators.*",
    "Adreno*",
    "Replay*:Blobs*:Plans*:Tensors*:Allocations*",
    "KnownValues*:Random*:Solvers*:CompiledGradients*:LargeTensors*",
]


@pytest.fixture
def adreno(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[None]:
    """Runs a test on the simulator, and then checks how it decoded every kernel of that test."""
    if os.environ.get("FRIT_DEVICE") == "adreno":
        yield
        return
    simulate(monkeypatch)
    listing = tmp_path / "listing.txt"
    monkeypatch.setenv("FRIT_SIMULATOR_LISTING", str(listing))
    yield
    assert "end\n" in listing.read_text()
    assert disagreements(listing.read_text(), tmp_path) == []


@pytest.mark.parametrize("names", GROUPS, ids=lambda names: names[:24])
def test_device_tests(adreno: None, names: str) -> None:
    run_tests(names)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("f16", 4e-3)])
def test_depthwise_network(adreno: None, tmp_path: Path, precision: str, tolerance: float) -> None:
    model, options = depthwise_network(tmp_path), ("--precision", precision)
    print(frit("check", model, *options, "--tolerance", tolerance).stdout)
    assert_matches_peer(model, {"x": noise(1, 3, 32, 32)}, tmp_path, *options, tolerance=tolerance)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_one_row_needs_no_f64(adreno: None, tmp_path: Path, mode: str) -> None:
    model = parse(f"""main (float[1,1,50] x) => (y) <int64[3] sizes = {{1, 1, 35}}> {{
        y = Resize <mode = "{mode}"> (x, , , sizes) }}""")
    assert_matches_peer(save(model, tmp_path), {"x": noise(1, 1, 50)}, tmp_path)


@pytest.mark.parametrize("options", [[], ["--undocumented"]], ids=["shared", "undocumented"])
def test_the_example_shares_memory_with_opencl(adreno: None, options: list[str]) -> None:
    output = subprocess.check_output([PROGRAM.parent / "adreno_interop", *options], text=True)
    assert output.count("ok: ") == 6 and output.endswith(" kernels and 0 copies\n"), output


def compile_plan(folder: Path) -> list[object]:
    """Compiles with no Adreno, and gives the arguments that run the plan and check its result."""
    model, plan, expected = depthwise_network(folder), folder / "plan.frit", folder / "expected.npz"
    elsewhere = {"LD_PRELOAD": "", "FRIT_DEVICE": "reference"}
    frit("compile", model, "-o", plan, "--target", "a630", env=elsewhere)
    frit("run", model, "-o", expected, env=elsewhere)
    return ["run", plan, "--device", "adreno", "--expect", expected]


def without_compilers(folder: Path) -> dict[str, str]:
    return {"FRIT_MESA_DIR": str(folder), "FRIT_CACHE_DIR": str(folder / "cache"), "PATH": ""}


def test_a_plan_runs_without_mesa_and_is_timed_by_kernel(adreno: None, tmp_path: Path) -> None:
    command, bare = compile_plan(tmp_path), without_compilers(tmp_path)
    frit(*command, env=bare)
    assert "Mesa is not installed" in refusal("run", tmp_path / "model.onnx", env=bare)
    report = json.loads(frit("bench", command[1], "--json", env=bare).stdout)
    assert len(report["kernels"]) > 5 and all(kernel["us"] > 0 for kernel in report["kernels"])


def test_f64_is_refused_with_its_node(tmp_path: Path) -> None:
    need(MESA.exists(), "Mesa")
    model = save(parse("g (double[3] x) => (double[3] y) { [root] y = Sqrt(x) }"), tmp_path)
    message = refusal("compile", model, "--target", "a630", "-o", tmp_path / "plan.frit")
    assert "no f64, which root needs" in message


def test_convolutions_read_images_by_default() -> None:
    need(MESA.exists(), "Mesa")
    listing = frit("inspect", "conv", "1x8x8x16", "16x3x3", "--target", "a630", "--asm").stdout
    assert listing.count("; kernel") == 1 and "t#0" in listing and "t#1" in listing


@pytest.mark.parametrize(
    ("chip", "name"), [("6040001", "Adreno 640"), ("43050a01", "chip id 0x43050a01")]
)
def test_another_chip_is_refused_by_name(
    monkeypatch: pytest.MonkeyPatch, chip: str, name: str
) -> None:
    simulate(monkeypatch)
    message = refusal("run", "demo", env={"FRIT_SIMULATOR_CHIP": chip})
    assert name in message and "use the device opencl" in message


def test_the_comparison_with_mesa_can_fail(tmp_path: Path) -> None:
    need(MESA.exists(), "Mesa")
    assert disagreements("4010000100030002\tadd.f r0.y, r0.z, r0.w\n", tmp_path) == []
    for wrong in ("add.f r0.y, r0.w, r0.z", "(ss)add.f r0.y, r0.z, r0.w"):
        assert disagreements(f"4010000100030002\t{wrong}\n", tmp_path)


@pytest.mark.full
def test_the_arm_build_runs_a_plan(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    simulate(monkeypatch)
    program, libraries = ROOT / "build-aarch64/bin/frit", ROOT / ".cache/aarch64/usr"
    if not program.exists():
        pytest.skip("there is no Arm build; run ./dev build aarch64")
    command = compile_plan(tmp_path)
    monkeypatch.delenv("LD_PRELOAD")
    sources, simulator = ROOT / "tools/simulators", tmp_path / "libadreno.so"
    libraries /= "lib/aarch64-linux-gnu"
    build = ["aarch64-linux-gnu-g++", "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden"]
    build += ["-ffp-contract=off", "-Wno-psabi", f"-I{sources}", "-o", simulator]
    build += [*sources.glob("common/*.cpp"), *sources.glob("adreno/**/*.cpp")]
    subprocess.run([*build, f"-L{libraries}", "-lfmt"], check=True)
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={simulator}"]
    for name, value in (without_compilers(tmp_path) | {"LD_LIBRARY_PATH": libraries}).items():
        emulator += ["-E", f"{name}={value}"]
    listing = tmp_path / "listing.txt"
    monkeypatch.setenv("FRIT_SIMULATOR_LISTING", str(listing))
    subprocess.run([*emulator, program, *map(str, command)], check=True, timeout=3600)
    assert "isam" in listing.read_text()
