"""Old GPUs, old drivers, missing compilers and small limits, on stand-ins for the drivers.

The stand-in for NVIDIA's driver runs no kernel, so its tests check what frit asks of it. That for
Vulkan runs them on the real device.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import (
    PROGRAM,
    assert_calls_match_peer,
    assert_matches_peer,
    frit,
    need,
    noise,
    parse,
    refusal,
    save,
)
from simulators import with_weights
from stand_ins import nvidia, only_nvrtc, poor_vulkan

CHAIN = """main (float[64, 64] x) => (float[64, 64] y) {
             a = MatMul(x, x)
             y = MatMul(a, a)
           }"""


@pytest.fixture
def events(tmp_path, monkeypatch):
    """Gives the numbers that a stand-in has logged with an event."""
    log = tmp_path / "log"
    log.touch()
    monkeypatch.setenv("FRIT_SIMULATOR_LOG", str(log))
    return lambda event: [
        int(line.split()[1]) for line in log.read_text().splitlines() if line.split()[0] == event
    ]


@pytest.fixture
def use(monkeypatch):
    return lambda env: [monkeypatch.setenv(*variable) for variable in env.items()]


def status(name):
    (found,) = (
        each for each in json.loads(frit("devices", "--json").stdout) if each["name"] == name
    )
    return found["available"], found["reason"]


def python(script):
    env = {**os.environ, "PYTHONPATH": str(PROGRAM.parent.parent / "python")}
    command = [sys.executable, "-c", f"import frit, numpy\n{script}"]
    return subprocess.check_output(command, env=env, text=True).strip()


def default_device():
    return python("print(frit.Device().name)")


@pytest.fixture
def chain(tmp_path):
    """A model of two launches, with an NVRTC to compile it."""
    model = save(parse(CHAIN), tmp_path)
    result = frit("compile", model, "--target", "sm_75", "-o", tmp_path / "any.frit", status=None)
    need("cannot load NVRTC" not in result.stderr, "NVRTC")
    return model


def plan_for(target, model, *options):
    plan = model.with_name(f"{target}.frit")
    frit("compile", model, "--target", target, "-o", plan, *options)
    return plan


def test_an_old_gpu_is_not_the_default(use):
    use(nvidia("61"))
    available, reason = status("cuda")
    assert not available and "is sm_61, and frit needs sm_75" in reason
    assert python("print(frit.Device().name, (frit.tensor([1, 2]) * 3).tolist())") == "cpu [3, 6]"
    assert reason in refusal("run", "demo", "--device", "cuda")


def test_the_default_is_the_first_gpu_that_can_run(use, chain):
    use(nvidia("61 86,busy 89"))
    assert default_device() == "cuda:2"
    available, reason = status("cuda:1")
    assert not available and "busy" in reason
    assert status("cuda:2") == (True, "Stand-in 89")
    assert "busy" in frit("run", chain, "--device", "cuda:1", status=None).stderr


def test_without_nvrtc_a_gpu_runs_only_plans(use, chain, events):
    plan = plan_for("sm_86", chain)
    use(nvidia("86") | only_nvrtc(None))
    available, reason = status("cuda")
    assert not available and "NVRTC" in reason and "pip install 'frit[cuda]'" in reason
    assert default_device() == "cpu"
    assert reason in refusal("run", chain, "--device", "cuda")
    frit("run", chain)
    assert not events("launch")
    frit("run", plan)
    assert events("launch")
    assert python(f"print(frit.load('{plan}').device.name)") == "cuda:0"
    assert "is for sm_86" in refusal("run", plan, "--device", "cpu")
    assert "is for sm_86" in refusal("run", plan, env={"FRIT_DEVICE": "cpu"})


def test_nvrtc_finds_its_builtins_off_the_library_path(use, tmp_path):
    toolkit = Path("/usr/local/cuda/lib64")
    if not list(toolkit.glob("libnvrtc.so.1*")):
        pytest.skip("there is no CUDA toolkit")
    use(only_nvrtc(toolkit) | {"FRIT_CACHE_DIR": str(tmp_path / "cache")})
    assert plan_for("sm_75", save(parse(CHAIN), tmp_path)).exists()


def test_a_gpu_without_memory_pools(use, chain, events):
    use(nvidia("86,no-pools"))
    script = """for i in range(20):
    x = frit.tensor(numpy.full(100000, i))
    assert x.device == "cuda" and (x.numpy() == i).all()"""
    python(script)
    assert 1 <= len(events("allocate-plain")) <= 3
    frit("run", chain)
    assert events("launch") and not events("allocate-pooled")


def test_a_small_gpu_keeps_little_freed_memory(use, events):
    use(nvidia("87"))
    python("frit.Device('cuda')")
    assert events("retain") == [1 << 30]


@pytest.mark.parametrize(("driver", "edge"), [("12_2", "plain-edge"), ("13_0", "early-edge")])
def test_kernels_start_early_where_the_driver_lets_them(driver, edge, use, chain, events):
    plan = plan_for("sm_90", chain)
    use(nvidia("90,any-cubin", driver))
    frit("run", plan, "--device", "cuda")
    assert events("launch")
    assert [each for each in ("plain-edge", "early-edge") if events(each)] == [edge]


def test_driver_12_cannot_load_the_code_of_nvrtc_13(use):
    folders = [
        *Path(sys.prefix).glob("lib/*/site-packages/nvidia/cu13/lib"),
        Path("/usr/local/cuda/lib64"),
    ]
    folder = next((each for each in folders if (each / "libnvrtc.so.13").exists()), None)
    if folder is None:
        pytest.skip("there is no NVRTC 13")
    env = nvidia("86", "12_2") | only_nvrtc(folder)
    use(env | {"LD_LIBRARY_PATH": f"{env['LD_LIBRARY_PATH']}:{folder}"})
    available, reason = status("cuda")
    assert not available and "CUDA 12, which cannot load the code of NVRTC 13" in reason
    assert default_device() == "cpu"
    assert "compile with NVRTC 12" in refusal("run", "gemm", "8x8x8", "--device", "cuda")


@pytest.mark.parametrize(
    ("target", "gpu", "loaded"), [(86, 89, 86), (80, 86, 80), (86, 87, 87), (87, 89, 89)]
)
def test_a_tegra_shares_code_with_no_other_gpu(target, gpu, loaded, use, chain, events):
    plan = plan_for(f"sm_{target}", chain)
    use(nvidia(str(gpu)))
    frit("run", plan)
    assert set(events("load-sm")) == {loaded}


def test_a_plan_that_needs_more_shared_memory_is_compiled_again(use, chain, events, tmp_path):
    graph = """main (float[1, 2, 256, 256] q) => (float[1, 2, 256, 256] y) {
                 y = Attention(q, q, q)
               }"""
    plan = plan_for("sm_80", save(parse(graph, opset=23), tmp_path))
    use(nvidia("86"))
    frit("run", plan)
    assert set(events("load-sm")) == {86}


def test_the_advice_for_a_foreign_plan_can_be_followed(use, chain):
    plan = plan_for("sm_75", chain)
    use(nvidia("121"))
    assert "--target sm_121`" in refusal("run", plan, "--device", "cuda")
    use(nvidia("88"))
    assert "--device cuda:0`" in refusal("run", plan, "--device", "cuda")


@pytest.fixture
def vulkan(use):
    if os.environ.get("FRIT_DEVICE", "vulkan") != "vulkan":
        pytest.skip("FRIT_DEVICE names another device")
    need(status("vulkan")[0], "vulkan")
    return lambda traits: use(poor_vulkan(traits))


def many_temporaries(rows):
    """Six temporaries with 1024 floats in a row, which are all alive at once."""
    steps = "".join(f"t{i + 1} = Softmax<axis = {i % 2}>(t{i}) " for i in range(6))
    flips = "".join(f"r{i} = Slice(t{i}, last, before, zero, last) " for i in range(1, 7))
    return parse(f"""main (float[{rows}, 1024] t0) => (float[{rows}, 1024] y)
        <int64[1] last = {{-1}}, int64[1] before = {{-1000000}}, int64[1] zero = {{0}}> {{
          {steps} {flips} y = Sum(r1, r2, r3, r4, r5, r6)
        }}""")


CAP = 16 << 20


def test_an_arena_that_is_larger_than_a_buffer(vulkan, events, tmp_path):
    vulkan(f"cap={CAP}")
    model = save(many_temporaries(1500), tmp_path)
    assert json.loads(frit("inspect", model, "--json").stdout)["arena_bytes"] > CAP
    assert_matches_peer(model, {"t0": noise(1500, 1024)}, tmp_path)
    assert max(events("allocate")) <= CAP


@pytest.mark.full
def test_an_arena_that_is_larger_than_an_opencl_buffer(use, tmp_path):
    use({"POCL_MEMORY_LIMIT": "1"})  # a quarter of that many GiB in a buffer
    if "Portable Computing Language" not in status("opencl")[1]:
        pytest.skip("the OpenCL driver is not PoCL")
    model = save(many_temporaries(16000), tmp_path)
    report = json.loads(frit("inspect", model, "--json", "--device", "opencl").stdout)
    assert report["arena_bytes"] > 256 << 20
    assert_matches_peer(model, {"t0": noise(16000, 1024)}, tmp_path, "--device", "opencl")


def test_weights_that_are_larger_than_a_buffer(vulkan, events, tmp_path):
    vulkan(f"cap={CAP}")
    steps = "".join(f"t{i + 1} = MatMul(t{i}, w{i}) " for i in range(5))
    model = parse(f"main (float[1, 1024] t0) => (float[1, 1024] t5) {{ {steps} }}")
    weights = {f"w{i}": np.roll(noise(1024, 1024), i) / 32 for i in range(5)}
    path = save(with_weights(model, **weights), tmp_path)
    inputs = {"t0": noise(1, 1024)}
    assert_matches_peer(path, inputs, tmp_path)
    expected = np.load(tmp_path / "out.npz")["t5"]
    frit("compile", path, "-o", tmp_path / "plan.frit")
    frit("run", tmp_path / "plan.frit", "-i", tmp_path / "in.npz", "-o", tmp_path / "again.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "again.npz")["t5"], expected)
    assert max(events("allocate")) <= CAP


def test_an_open_size_may_fill_a_buffer_and_no_more(vulkan, tmp_path):
    vulkan(f"cap={CAP}")
    model = parse("""main (float[n, 1024] x) => (float[n, 1024] y) {
                       t = Softmax<axis = 1>(x)
                       y = Softmax<axis = 0>(t)
                     }""")
    assert_calls_match_peer(model, [{"x": noise(rows, 1024)} for rows in (8, 4096)], tmp_path)
    np.save(tmp_path / "x.npy", np.zeros((4097, 1024), np.float32))
    result = frit("run", tmp_path / "model.onnx", "-i", f"x={tmp_path / 'x.npy'}", status=None)
    assert result.returncode != 0 and f"its largest buffer has {CAP}" in result.stderr


def test_without_8_bit_storage_only_programs_that_need_it_are_refused(vulkan, tmp_path):
    vulkan("no-8-bit")
    available, description = status("vulkan")
    assert available and "no 8-bit storage" in description
    assert_matches_peer(save(parse(CHAIN), tmp_path), {"x": noise(64, 64)}, tmp_path)
    mask = parse("main (float[7] x, float[7] z) => (bool[7] y) { y = Less(x, z) }")
    assert "needs 8-bit storage" in refusal("run", save(mask, tmp_path))


def test_a_device_with_a_defect_is_listed_with_it(vulkan):
    vulkan("no-64-bit")
    available, reason = status("vulkan")
    assert not available and "lacks shaderInt64" in reason
    assert reason in refusal("run", "demo")


@pytest.mark.parametrize(("offered", "asked"), [(14, 14), (6, 4), (10, 10)])
def test_subnormals_are_kept_where_f16_and_f64_share_a_mode(offered, asked, vulkan, tmp_path):
    if ", no f" in status("vulkan")[1]:
        pytest.skip("the device lacks f16 or f64")
    vulkan(f"subnormals={offered}")
    report = json.loads(frit("inspect", save(parse(CHAIN), tmp_path), "--json").stdout)
    assert f"-d{asked}-" in report["target"]


def test_a_queue_without_graphics_is_preferred(vulkan, events, tmp_path):
    vulkan("compute-family")
    assert_matches_peer(save(parse(CHAIN), tmp_path), {"x": noise(64, 64)}, tmp_path)
    assert set(events("family")) == {1}


def test_an_old_gcc_is_passed_over(tmp_path):
    old = tmp_path / "gcc"
    old.write_text('#!/bin/sh\n[ "$1" = -dumpversion ] && echo 11\n')
    old.chmod(0o755)
    (tmp_path / "kernel.c").write_text("void fill(float* x) { x[0] = 7; }")
    script = f"""x = frit.zeros(1, device="cpu")
try:
    frit.load_kernel("{tmp_path}/kernel.c", "fill", device="cpu")((1, 1), x)
    print(x.tolist())
except frit.InputError as error:
    print(error)"""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("FRIT_CC", raising=False)
        need(shutil.which("clang"), "clang")
        patch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        assert python(script) == "[7.0]"
        patch.setenv("PATH", str(tmp_path))
        assert f"{old}, which is too old" in python(script)
