"""The plugin for Mesa's compilers, and the code that it makes for GPUs that are not here."""

import os
import re
import shutil
import struct
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from harness import PROGRAM, frit, parse, refusal, save

DATA = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
MESA = Path(os.environ.get("FRIT_MESA_DIR") or Path(DATA) / "frit/mesa")
PLUGIN = PROGRAM.with_name("frit-mesa")

pytestmark = pytest.mark.skipif(
    not (MESA / "llvm").exists() and "CI" not in os.environ,
    reason="Mesa is not installed; run ./dev setup --all",
)


@pytest.fixture
def model(tmp_path):
    return save(parse("g (float[3, 40] x) => (float[3, 40] y) { y = Softmax(x) }"), tmp_path)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [("lvp", "vfmadd"), ("nak-sm_75", "SHFL"), ("nak-sm_120", "SHFL"), ("a630", "ldg")],
)
def test_inspect_shows_the_nir_and_the_machine_code(model, target, instruction):
    assert "@store_global" in frit("inspect", model, "--target", target, "--source").stdout
    assert instruction in frit("inspect", model, "--target", target, "--asm").stdout


def hopper_code(graph, folder):
    """The text of each instruction of a model with one kernel, and the cycles until the next."""
    model = save(parse(graph), folder)
    listing = frit("inspect", model, "--target", "nak-sm_90", "--asm").stdout
    frit("compile", model, "--target", "nak-sm_90", "-o", folder / "plan.frit")
    plan = (folder / "plan.frit").read_bytes()
    cubin = plan[plan.index(b"\x7fELF") :]
    (table,), (sections,) = struct.unpack_from("Q", cubin, 40), struct.unpack_from("H", cubin, 60)
    headers = struct.iter_unpack("8xQ8xQ32x", cubin[table : table + 64 * sections])
    (start,) = (offset for flags, offset in headers if flags & 4)  # the executable one
    return [
        (text, cubin[start + int(offset, 16) + 13] >> 1 & 15)
        for offset, text in re.findall(r"/\*([0-9a-f]{4,})\*/ +([A-Z@].*?) *;", listing)
    ]


PRODUCT = "g ({0}[{1}, 256] a, {0}[256, {1}] b) => ({0}[{1}, {1}] y) {{ y = MatMul(a, b) }}"


@pytest.mark.parametrize(
    ("graph", "writer", "cycles"),
    [
        (PRODUCT.format("float16", 32), "HMMA", 24),
        ("g (double[4, 40] x) => (double[4, 40] y) { y = Softmax(x) }", "DFMA|DADD|DMUL", 10),
    ],
    ids=["tensor cores", "f64"],
)
def test_hopper_reads_no_result_before_ptxas_would(graph, writer, cycles, tmp_path):
    code = hopper_code(graph, tmp_path)
    distances = []
    for position, (text, distance) in enumerate(code):
        if written := re.match(rf"(?:{writer})\S* (R\d+)", text):
            for later, stall in code[position + 1 :]:
                if re.search(rf", [-|]*{written[1]}\b", later):
                    distances.append(distance)
                    break
                distance += stall
    assert min(distances) >= cycles


def test_a_product_from_nak_wastes_little(tmp_path):
    code = [text for text, _ in hopper_code(PRODUCT.format("float", 2048), tmp_path)]
    assert any("BAR.SYNC" in text for text in code) and not any("MEMBAR" in text for text in code)
    assert all("+0x" in text for text in code if text.startswith("LDS"))
    cached = [(text, after) for text, after in pairwise(code) if ".reuse" in text]
    assert 2 * len(cached) > sum("FFMA" in text for text in code)
    for text, after in cached:
        result, *operands = re.findall(r"R\d+(?:\.reuse)?", text)
        for operand, again in zip(operands, re.findall(r"R\d+", after)[1:], strict=True):
            assert operand.removesuffix(".reuse") == again != result or ".reuse" not in operand


def test_naks_serial_code_for_debugging_is_valid(tmp_path):
    env = {"NAK_DEBUG": "serial", "FRIT_CACHE_DIR": str(tmp_path / "cache")}
    wide = save(parse("g (float[3, 4096] x) => (float[3, 4096] y) { y = Softmax(x) }"), tmp_path)
    assert "BAR.SYNC" in frit("inspect", wide, "--target", "nak-sm_90", "--asm", env=env).stdout


def test_a_plan_runs_without_mesa_and_the_rest_says_how_to_get_it(model, tmp_path):
    frit("compile", model, "-o", tmp_path / "plan.frit", "--target", "lvp")
    frit("run", model, "--device", "reference", "-o", tmp_path / "expected.npz")
    bare = {"FRIT_MESA_DIR": str(tmp_path), "FRIT_CACHE_DIR": str(tmp_path / "cache"), "PATH": ""}
    frit(
        "run",
        tmp_path / "plan.frit",
        "--device",
        "lvp",
        "--expect",
        tmp_path / "expected.npz",
        env=bare,
    )
    assert "./dev setup --all" in refusal("run", model, "--device", "lvp", env=bare)
    assert re.search(r"lvp +unavailable +Mesa is not installed", frit("devices", env=bare).stdout)


def test_an_adreno_refuses_f64(model):
    assert "a630 has no f64" in refusal("inspect", model, "--target", "a630", "--precision", "f64")


def test_another_version_of_mesa_is_refused_by_name(model, tmp_path):
    (tmp_path / "tinymesa").symlink_to(MESA / "tinymesa")
    (tmp_path / "tinymesa-26.0.1.dist-info").mkdir()
    message = refusal("inspect", model, "--target", "a630", env={"FRIT_MESA_DIR": str(tmp_path)})
    assert "tinymesa-26.0.1" in message and "needs tinymesa-25.2.7.2" in message


@pytest.mark.full
def test_a_thousand_kernels_leave_memory_flat(tmp_path):
    """In the plugin, which the kernels reach in batches. A child's peak counts for its parent."""

    def peak(kernels):
        nodes = " ".join(f"y{i} = LeakyRelu <alpha = {i + 2}.0> (x)" for i in range(kernels))
        outputs = ", ".join(f"float[64] y{i}" for i in range(kernels))
        path = save(parse(f"g (float[64] x) => ({outputs}) {{ {nodes} }}"), tmp_path)
        command = [PROGRAM, "run", path, "--device", "lvp"]
        env = {**os.environ, "FRIT_CACHE_DIR": str(tmp_path / str(kernels))}
        process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0
        return usage.ru_maxrss

    peaks = np.array([peak(100), peak(1000)])
    print(peaks)
    assert peaks[1] < 1.25 * peaks[0]


GENERATED = {
    "nir_opcodes.h": ["compiler/nir/nir_opcodes_h.py"],
    "nir_builder_opcodes.h": ["compiler/nir/nir_builder_opcodes_h.py"],
    "nir_intrinsics.h": ["compiler/nir/nir_intrinsics_h.py", "--outdir", "{0.parent}"],
    "nir_intrinsics_indices.h": [
        "compiler/nir/nir_intrinsics_indices_h.py",
        "--outdir",
        "{0.parent}",
    ],
    "builtin_types.h": ["compiler/builtin_types_h.py", "{}"],
    "util/format/u_format_gen.h": [
        "util/format/u_format_table.py",
        "util/format/u_format.yaml",
        "--enums",
    ],
}
HEADERS = """nir_builder.h gallivm/lp_bld_tgsi.h gallivm/lp_bld_init.h gallivm/lp_bld_flow.h
gallivm/lp_bld_jit_types.h nak_private.h nv_device_info.h ir3/ir3_compiler.h ir3/ir3_shader.h
compiler/isaspec/isaspec.h"""
FOLDERS = """../include . compiler compiler/nir gallium/include gallium/auxiliary nouveau/compiler
nouveau/headers freedreno freedreno/common freedreno/ir3 freedreno/registers/adreno util/format"""
DEFINES = "FUNC_ATTRIBUTE_PACKED ENDIAN_H STRUCT_TIMESPEC PTHREAD SECURE_GETENV"


@pytest.mark.skipif(
    "FRIT_MESA_SOURCE" not in os.environ, reason="FRIT_MESA_SOURCE names no Mesa source"
)
def test_the_layouts_are_those_of_mesas_headers(tmp_path):
    """Needs Mako, PyYAML and llvm-config, as Mesa's own build does."""
    source = Path(os.environ["FRIT_MESA_SOURCE"]) / "src"
    registers = ["freedreno/registers/gen_header.py", "--rnn", "freedreno/registers", "--xml"]
    commands = GENERATED | {
        f"{name}.xml.h": [*registers, f"freedreno/registers/adreno/{name}.xml", "c-defines"]
        for name in ("adreno_common", "adreno_pm4")
    }
    for name, command in commands.items():
        header = tmp_path / name
        header.parent.mkdir(parents=True, exist_ok=True)
        words = [word.format(header) for word in command]
        text = subprocess.check_output([sys.executable, *words], cwd=source)
        if not header.exists():
            header.write_bytes(text)
    facts = [
        line.split(" ", 1)
        for line in subprocess.check_output([PLUGIN, "facts"], text=True).splitlines()
    ]
    program = "".join(f'#include "{name}"\n' for name in HEADERS.split()) + "int main() {\n"
    program += "".join(f'printf("%d\\n", (int)({expression}));\n' for _, expression in facts) + "}"
    (tmp_path / "facts.c").write_text(program)
    config = next(
        filter(shutil.which, ["llvm-config", *(f"llvm-config-{n}" for n in range(20, 13, -1))])
    )
    llvm = subprocess.check_output([config, "--includedir"], text=True).strip()
    flags = [f"-I{source / folder}" for folder in FOLDERS.split()] + [f"-I{tmp_path}", f"-I{llvm}"]
    flags += [f"-DHAVE_{name}" for name in DEFINES.split()] + ["-D_GNU_SOURCE", "-w", "-O"]
    subprocess.run(["gcc", *flags, tmp_path / "facts.c", "-o", tmp_path / "facts"], check=True)
    real = subprocess.check_output([tmp_path / "facts"], text=True).split()
    assert [
        (name, true) for (own, name), true in zip(facts, real, strict=True) if own != true
    ] == []
