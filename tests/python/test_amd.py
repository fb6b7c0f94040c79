"""The devices amd and hip on the simulator, and the simulator's decoder against LLVM's."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

from harness import PROGRAM, ROOT, assert_matches_peer, frit, need, noise, parse, save
from simulation import centres, dam_break_depth, read, relative_error, scenario, solve
from simulators import preload, run_tests, with_weights

HIP = Path(os.environ.get("ROCM_PATH", ROOT / ".cache/hip"))

# Together these are every test that takes a device.
GROUPS = [
    "Operators.*Arithmetic*:Operators.Bits*:Operators.Functions*:Operators.Views*",
    "Operators*-Operators.*Arithmetic*:Operators.Bits*:Operators.Functions*:Operators.Views*",
    "Amd*:Hip*:Kernels*-AmdSource*",
    "Replay*:Blobs*:Plans*:Tensors*:Allocations*",
    "KnownValues*:Random*:Solvers*:CompiledGradients*",
]

# Their operands are counts and hints, which the simulator does not read.
WITHOUT_OPERANDS = (
    *("s_waitcnt", "s_delay_alu", "s_clause", "s_nop", "s_sendmsg"),
    *("s_set_inst_prefetch_distance", "s_setprio", "s_sleep"),
)


def canonical(text: str) -> list[str | int]:
    """The words of an instruction, without what the two printers spell differently."""
    text = re.sub(r"_e32\b|_e64\b|\b(glc|slc|dlc)\b", "", text)
    if text.startswith(WITHOUT_OPERANDS):
        return [text.split()[0]]
    text = re.sub(r"swizzle\(SWAP,(\d+)\)", lambda match: str(0x1F | int(match[1]) << 10), text)
    if text.startswith("s_load"):
        # LLVM prints a lone offset in the place of the register that would add to it.
        text = re.sub(r"null offset:", "", text)
    number = re.compile(r"-?(0x[0-9a-f]+|\d+)")
    words = re.split(r"[\s,]+", text.replace("offset:", "offset ").strip())
    mask = 0xFFFF if re.match(r"s_\w+k_", text) else 0xFFFFFFFF
    return [int(word, 0) & mask if number.fullmatch(word) else word for word in words]


def disagreements(listing: str, folder: Path) -> list[str]:
    """Has llvm-objdump decode each listed instruction, and compares lengths and operands."""
    found: list[str] = []
    rows = sorted({tuple(line.split("\t")) for line in listing.splitlines()})
    for width in ("32", "64"):
        chosen = [(words, text) for lanes, words, text in rows if lanes == width]
        if not chosen:
            continue
        source = "".join(f".long 0x{word}\n" for words, _ in chosen for word in words.split())
        options = ["--mcpu=gfx1100", f"--mattr=+wavefrontsize{width}"]
        code = folder / "listing.o"
        assemble = ["llvm-mc-19", "--triple=amdgcn-amd-amdhsa", "--filetype=obj", "-o", str(code)]
        subprocess.run([*assemble, *options], input=source, text=True, check=True)
        output = subprocess.check_output(["llvm-objdump-19", "-d", *options, str(code)], text=True)
        theirs = re.findall(r"^\t(.*?)\s*// \w+: ([0-9A-F ]*[0-9A-F])", output, re.MULTILINE)
        for (words, ours), (text, their_words) in zip(chosen, theirs, strict=False):
            if words != their_words:
                return [*found, f"{words} is {ours}, and LLVM reads {their_words} as {text}"]
            if canonical(ours) != canonical(text):
                found.append(f"{words} is {ours}, and to LLVM {text}")
        assert len(chosen) == len(theirs)
    return found


def simulate(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    """Gives the programs that a test starts the environment of ./dev simulate."""
    if "FRIT_DEVICE" in os.environ:
        pytest.skip("FRIT_DEVICE names the device to test")
    need(shutil.which("clang-19"), "clang-19")
    if device == "hip":
        if os.uname().machine != "x86_64":
            pytest.skip("conda-forge's HIP is for x86-64")
        need((HIP / "lib/libamdhip64.so").exists(), "HIP")
    preload(device, monkeypatch)


@pytest.fixture(params=["amd", "hip"])
def simulated(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> Iterator[str]:
    """Runs a test on the simulator, and then checks how it decoded every kernel of that test."""
    simulate(request.param, monkeypatch)
    listing = tmp_path / "listing.txt"
    monkeypatch.setenv("FRIT_SIMULATOR_LISTING", str(listing))
    yield request.param
    assert "s_endpgm" in listing.read_text()
    assert disagreements(listing.read_text(), tmp_path) == []


@pytest.mark.parametrize("names", GROUPS, ids=lambda names: names[:24])
def test_device_tests(simulated: str, names: str) -> None:
    run_tests(names)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("f16", 4e-3)])
def test_convolutional_network(
    simulated: str, tmp_path: Path, precision: str, tolerance: float
) -> None:
    model = parse("""main (float[2,3,20,20] x) => (float[2,10] y) {
        a = Conv <pads = [1,1,1,1]> (x, first, bias)
        b = Relu (a)
        c = MaxPool <kernel_shape = [2,2], strides = [2,2]> (b)
        d = Conv <pads = [1,1,1,1]> (c, second)
        e = Add (c, d)
        f = Conv <group = 16, strides = [2,2]> (e, depthwise)
        g = GlobalAveragePool (f)
        h = Flatten (g)
        y = MatMul (h, classes) }""")
    weights = {"first": noise(16, 3, 3, 3) / 5, "second": noise(16, 16, 3, 3) / 12}
    with_weights(model, bias=noise(16), depthwise=noise(16, 1, 3, 3), classes=noise(16, 10))
    path = save(with_weights(model, **weights), tmp_path)
    inputs = {"x": noise(2, 3, 20, 20)}
    assert_matches_peer(path, inputs, tmp_path, "--precision", precision, tolerance=tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("f16", 4e-3)])
def test_transformer(simulated: str, tmp_path: Path, precision: str, tolerance: float) -> None:
    model = parse("""main (int64[19] tokens) => (float[19,32] y) {
        x = Gather (table, tokens)
        n = LayerNormalization (x, gain)
        all = MatMul (n, qkv)
        heads = Reshape (all, split)
        moved = Transpose <perm = [1,0,2]> (heads)
        q, k, v = Split <num_outputs = 3> (moved)
        keys = Transpose <perm = [0,2,1]> (k)
        scores = MatMul (q, keys)
        masked = Add (scores, mask)
        weights = Softmax (masked)
        mixed = MatMul (weights, v)
        back = Transpose <perm = [1,0,2]> (mixed)
        joined = Reshape (back, merge)
        r = Add (x, joined)
        m = LayerNormalization (r, gain)
        wide = MatMul (m, up)
        bent = Erf (wide)
        active = Mul (wide, bent)
        narrow = MatMul (active, down)
        y = Add (r, narrow) }""")
    with_weights(model, table=noise(50, 32), gain=noise(32) / 4 + 1, qkv=noise(32, 96) / 10)
    with_weights(model, split=np.array([19, 6, 16]), merge=np.array([19, 32]))
    with_weights(model, up=noise(32, 64) / 6, down=noise(64, 32) / 9)
    with_weights(model, mask=np.triu(np.full((19, 19), -1e4, np.float32), 1))
    inputs = {"tokens": np.arange(19) * 7 % 50}
    path = save(model, tmp_path)
    assert_matches_peer(path, inputs, tmp_path, "--precision", precision, tolerance=tolerance)


def test_dam_break(simulated: str, tmp_path: Path) -> None:
    x = centres(128, 10)
    start = {"h": np.tile(np.where(x < 5, 0.005, 0.001), (8, 1))}
    boundary = {"x": "outflow", "y": "periodic"}
    path = scenario(tmp_path, start, end_time=6.0, size=[10, 0.625], boundary=boundary)
    on_cpu = solve(path)["h"][-1]
    frit("sim", path, "-o", tmp_path / "gpu.nc", "--device", simulated)
    depth = read(tmp_path / "gpu.nc")["h"][-1]
    assert relative_error(depth, on_cpu) < 1e-5
    assert relative_error(depth, dam_break_depth(x, wet=True)) < 8e-3


def test_a_kernel_that_publishes_no_context_save_sizes(monkeypatch: pytest.MonkeyPatch) -> None:
    simulate("amd", monkeypatch)
    monkeypatch.setenv("FRIT_SIMULATOR_KERNEL", "6.1")
    run_tests("Replay.AQueue*:Blobs.TensorsMove*:AmdFailures.AMemoryFault*")


@pytest.mark.parametrize("file", ["properties", "properties-6.1"])
def test_the_gfx1151_needs_a_kernel_that_publishes_them(file, tmp_path, monkeypatch) -> None:
    simulate("amd", monkeypatch)
    properties = (ROOT / "tools/simulators/amd/topology/nodes/1" / file).read_text()
    (tmp_path / file).write_text(properties.replace("version 110000", "version 110501"))
    monkeypatch.setenv("FRIT_SIMULATOR_PROPERTIES", str(tmp_path / file))
    (status,) = (line for line in frit("devices").stdout.splitlines() if line.startswith("amd"))
    assert "gfx1151" in status and (" available" in status) == (file == "properties")
    if file != "properties":
        assert "update" in status and "update" in frit("run", "demo", status=2).stderr


def test_the_example_prints_its_packets(monkeypatch: pytest.MonkeyPatch) -> None:
    simulate("amd", monkeypatch)
    output = subprocess.check_output([PROGRAM.parent / "amd_dispatch"], text=True)
    assert output.endswith("[0, 1, 2] + 7 = [7, 8, 9]\n")
    assert output.count("DISPATCH_DIRECT") == output.count("INDIRECT_BUFFER") == 1
    assert "COMPUTE_PGM_LO" in output and "DMA_DATA         12 bytes" in output


def test_inspect_prints_machine_code_and_packets() -> None:
    need(shutil.which("clang-19"), "clang-19")
    options = ("demo", "--target", "gfx1100", "--precision", "f16")
    listing = frit("inspect", *options, "--asm").stdout
    launches = frit("inspect", *options, "--json").stdout.count('"flops"')
    assert "v_wmma_f32_16x16x16_f16" in listing and "CS_PARTIAL_FLUSH" in listing
    assert listing.count("DISPATCH_DIRECT") == launches > 0


def test_the_comparison_with_llvm_can_fail(tmp_path: Path) -> None:
    need(shutil.which("llvm-objdump-19"), "llvm-19")
    assert disagreements("32\t06020702\tv_add_f32 v1, v2, v3\n", tmp_path) == []
    for wrong in ("06020702\tv_add_f32 v1, v3, v2", "060206FF\tv_add_f32 v1, 0x0, v3"):
        assert disagreements(f"32\t{wrong}\n32\tBFB00000\ts_endpgm\n", tmp_path)
