"""frit's packets for an Adreno, as Mesa's cffdump reads them and beside those of Mesa's Vulkan
driver, Turnip; and its view of the kernel's interface beside the kernel's header."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from adreno import MESA, depthwise_network, simulate
from harness import ROOT, frit, parse, save

TURNIP = ROOT / ".cache/turnip"
SOURCE = TURNIP / "source/src/freedreno"

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not TURNIP.exists(), reason="Turnip is missing; run ./dev test --full"),
]

EMPTY_SHADER = """OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 64 1 1
%void = OpTypeVoid
%function = OpTypeFunction %void
%main = OpFunction %void None %function
%start = OpLabel
OpReturn
OpFunctionEnd
"""

ALL = 2**64 - 1
# The bits that depend on the kernel or on where its memory lies. All others must be the same.
OF_THE_KERNEL = {
    "SP_CS_CNTL_0": 0xFDFFE,  # the numbers of registers, and the depth of branches
    "SP_CS_BASE": ALL,
    "SP_CS_CONFIG": 0x1FFFFE00,  # the numbers of images
    "SP_CS_INSTR_SIZE": ALL,
    "SP_CS_CONST_CONFIG": 0xFF,  # the number of constants
    "SP_CS_CONST_CONFIG_0": 0xFF0000FF,  # the registers for the ids
    "TPL1_CS_BORDER_COLOR_BASE": ALL,
}
# Turnip binds images through its bindless tables. frit binds them by number, as Mesa's OpenGL
# driver does.
ONLY_FRIT = r"SP_CS_(TSIZE|USIZE|SAMPLER_BASE|TEXMEMOBJ_BASE|UAV_BASE)"
ONLY_TURNIP = [
    # Turnip starts each command buffer by setting up the graphics stages too.
    r"(GRAS|RB|VPC|PC|VFD)_\w+|SP_GFX_USIZE|TPL1_GFX_\w+|SP_VS_CONST_CONFIG|SP_REG_PROG_ID_3",
    # Their meaning is not known, and Mesa's own runner of compute shaders leaves them alone.
    r"UCHE_UNKNOWN_0E12|SP_UNKNOWN_(A9A8|B182|B183)|TPL1_UNKNOWN_B605|HLSQ_UNKNOWN_BE0[01]",
]
# Of a descriptor: the pitch of smaller levels, the distance between layers, and the address.
UNUSED_OR_PLACE = {2: 0xF, 3: ALL, 4: ALL, 5: 0x1FFFF}


@pytest.fixture(scope="module")
def cffdump(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Mesa's disassembler comes from the library that frit compiles with, to save building it."""
    folder = tmp_path_factory.mktemp("cffdump")
    for name in ("adreno_pm4", "adreno_common", "a2xx"):
        command = ["registers/gen_header.py", "--rnn", "registers"]
        command += ["--xml", f"registers/adreno/{name}.xml", "c-defines"]
        header = subprocess.check_output([sys.executable, *command], cwd=SOURCE)
        (folder / f"{name}.xml.h").write_bytes(header)
    sources = [
        f"decode/{n}.c"
        for n in ["cffdump", "script", "buffers", "cffdec", "pager", "rnnutil", "io"]
    ]
    sources += [f"rnn/{name}.c" for name in ("colors", "path", "rnn", "rnndec")]
    features = "SECURE_GETENV ENDIAN_H PTHREAD STRUCT_TIMESPEC FUNC_ATTRIBUTE_PACKED"
    flags = ["-w", "-D_GNU_SOURCE", f'-DRNN_DEF_PATH="{SOURCE}/registers"']
    flags += [f"-DHAVE_{name}" for name in features.split()]
    flags += [f"-I{place}" for place in (folder, "..", "../../include", ".", "common", "rnn")]
    packages = ["pkgconf", "--cflags", "--libs", "libxml-2.0", "libarchive", "lua5.4"]
    flags += subprocess.check_output(packages, text=True).split()
    flags += ["-lm", str(MESA), f"-Wl,-rpath,{MESA.parent}", "-o", str(folder / "cffdump")]
    command = ["gcc", *sources, "ir2/disasm-a2xx.c", "../util/rb_tree.c", *flags]
    subprocess.run(command, cwd=SOURCE, check=True)
    return folder / "cffdump"


def decode(cffdump: Path, capture: Path) -> str:
    command = [cffdump, "--no-color", "--no-pager", capture]
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)


def capture_of(*arguments: object, folder: Path) -> Path:
    with pytest.MonkeyPatch.context() as monkeypatch:
        simulate(monkeypatch)
        frit(*arguments, env={"FRIT_SIMULATOR_CAPTURE": str(folder / "frit.rd")})
    return folder / "frit.rd"


def unknowns(text: str) -> list[str]:
    """Lines with a packet, register, value or instruction that has no name, or bits left over."""
    marks = r"unknown|\bunk\d|bad type|no match|warning|error|<[0-9a-f]+>|\| 0x[0-9a-f]+ }|\(null\)"
    marks += r"|could not find|write 0x|opcode: (?!CP_)|EVENT = (?!CACHE_|LABEL)"
    return [line for line in text.splitlines() if re.search(marks, line, re.IGNORECASE)]


def registers_at_dispatch(text: str) -> dict[str, int]:
    summary = text.split("register values\n")[1].split("opcode:")[0]
    return {
        name: int(value, 16)
        for value, name in re.findall(r"^[! ]\+\s+([0-9a-f]+)\s+(\w+):", summary, re.MULTILINE)
    }


def test_cffdump_knows_every_packet_and_register(cffdump: Path, tmp_path: Path) -> None:
    model = depthwise_network(tmp_path)
    capture = capture_of("run", model, "--precision", "f16", folder=tmp_path)
    text = decode(cffdump, capture)
    assert text.count("opcode: CP_EXEC_CS") > 5 and "FMT6_16_16_16_16_FLOAT" in text
    assert unknowns(text) == []

    # The same with SP_MODE_CNTL moved to a number that no register has, at the same parity.
    known, moved = (header.to_bytes(4, "little") for header in (0x40AB0001, 0x40AB3001))
    capture.write_bytes(capture.read_bytes().replace(known, moved))
    assert unknowns(decode(cffdump, capture))


def test_a_dispatch_differs_from_turnips_only_as_explained(cffdump: Path, tmp_path: Path) -> None:
    program, shader = tmp_path / "dispatch", tmp_path / "empty.spv"
    source = ROOT / "tests/programs/vulkan_dispatch.cpp"
    subprocess.run(["g++", "-std=c++20", source, "-lvulkan", "-o", program], check=True)
    assemble = ["spirv-as", "--target-env", "vulkan1.1", "-o", shader, "-"]
    subprocess.run(assemble, input=EMPTY_SHADER, text=True, check=True)
    libraries = TURNIP / "usr/lib/x86_64-linux-gnu"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    loader += ["--preload", libraries / "libfreedreno_noop_drm_shim.so"]
    recording = {"FD_GPU_ID": "630", "FD_RD_DUMP": "enable,full", "FD_RD_DUMP_PATH": str(tmp_path)}
    recording["VK_ICD_FILENAMES"] = str(TURNIP / "usr/share/vulkan/icd.d/freedreno_icd.json")
    descriptors = subprocess.check_output([*loader, program, shader], env=os.environ | recording)
    theirs = registers_at_dispatch(decode(cffdump, next(tmp_path.glob("tu_*.rd"))))

    # Four groups of 64 threads, on two images of 1024x2.
    model = parse("""g (float16[64,128] a, float16[128,64] b) => (float16[64,64] y) {
        y = MatMul (a, b) }""")
    capture = capture_of("run", save(model, tmp_path), folder=tmp_path)
    text = decode(cffdump, capture)
    ours = registers_at_dispatch(text)

    shared = ours.keys() & theirs.keys()
    print(f"{len(shared)} registers in both, {len(ours)} in frit's, {len(theirs)} in Turnip's")
    assert len(shared) > 25
    assert {n for n in shared if (ours[n] ^ theirs[n]) & ~OF_THE_KERNEL.get(n, 0)} == set()
    assert {n for n in ours.keys() - shared if not re.fullmatch(ONLY_FRIT, n)} == set()
    assert {
        n for n in theirs.keys() - shared if not re.fullmatch("|".join(ONLY_TURNIP), n)
    } == set()

    tables = ("SP_CS_TEXMEMOBJ_BASE", "SP_CS_UAV_BASE")
    for table, line in zip(tables, descriptors.splitlines(), strict=True):
        pairs = zip(words_at(capture, ours[table], 16), line.split(), strict=True)
        for index, (own, other) in enumerate(pairs):
            assert (own ^ int(other, 16)) & ~UNUSED_OR_PLACE.get(index, 0) == 0, (table, index)


def words_at(capture: Path, address: int, count: int) -> list[int]:
    """From the sections of a capture, in which a buffer's place comes before its contents."""
    words, place = memoryview(capture.read_bytes()).cast("I"), 0
    while True:
        kind, length = words[0], words[1] // 4
        body, words = words[2 : 2 + length], words[2 + length :]
        if kind == 3:
            place = body[0] | body[2] << 32
        if kind == 12 and 0 <= address - place < 4 * length:
            return list(body[(address - place) // 4 :][:count])


REQUESTS = """get_property DEVICE_GETPROPERTY  wait DEVICE_WAITTIMESTAMP_CTXTID
create_context DRAWCTXT_CREATE  destroy_context DRAWCTXT_DESTROY  map_host_memory MAP_USER_MEM
read_timestamp CMDSTREAM_READTIMESTAMP_CTXTID  free_by_address SHAREDMEM_FREE  free GPUOBJ_FREE
set_property SETPROPERTY  find_object GPUMEM_GET_INFO  allocate GPUOBJ_ALLOC  submit GPU_COMMAND
object_info GPUOBJ_INFO  import GPUOBJ_IMPORT"""
NUMBERS = """property_device PROP_DEVICE_INFO  property_power_constraint PROP_PWR_CONSTRAINT
constraint_power_level CONSTRAINT_PWRLEVEL  highest_power CONSTRAINT_PWR_MAX
context_no_tile_memory CONTEXT_NO_GMEM_ALLOC  context_sets_own_state CONTEXT_PREAMBLE
context_no_fault_tolerance CONTEXT_NO_FAULT_TOLERANCE  timestamp_retired TIMESTAMP_RETIRED
context_power_constraint CONTEXT_PWR_CONSTRAINT  memory_read_only MEMFLAGS_GPUREADONLY
memory_coherent MEMFLAGS_IOCOHERENT  cache_mode_shift CACHEMODE_SHIFT  command_list CMDLIST_IB
cache_mode_write_back CACHEMODE_WRITEBACK  source_address USER_MEM_TYPE_ADDR
source_dma_buf USER_MEM_TYPE_DMABUF  source_shift MEMFLAGS_USERMEM_SHIFT
sync_timestamp CMD_SYNCPOINT_TYPE_TIMESTAMP"""
# The last member that frit uses of each structure.
MEMBERS = """DeviceInfo,chip devinfo,chip_id  Constraint,bytes device_constraint,size
Allocate,object gpuobj_alloc,id  Free,object gpuobj_free,id  ObjectInfo,object gpuobj_info,id
FindObject,host_address gpumem_get_info,useraddr  Import,object gpuobj_import,id
MapHostMemory,flags map_user_mem,flags  Commands,flags command_object,flags
SyncPoint,type command_syncpoint,type  Submit,timestamp gpu_command,timestamp"""


def test_the_kernels_interface_is_that_of_its_header() -> None:
    def pairs(table: str) -> list[tuple[str, str]]:
        return list(zip(table.split()[::2], table.split()[1::2], strict=True))

    facts = [f"own::{own} == IOCTL_KGSL_{real}" for own, real in pairs(REQUESTS)]
    facts += [f"own::{own} == KGSL_{real}" for own, real in pairs(NUMBERS)]
    for own, real in pairs(MEMBERS):
        facts.append(f"offsetof(own::{own}) == offsetof(kgsl_{real})")
        facts.append(f"sizeof(own::{own.split(',')[0]}) == sizeof(kgsl_{real.split(',')[0]})")
    program = f"""#include <cstddef>
        #include "{ROOT}/src/backends/adreno/kgsl_abi.hpp"
        #define __user
        #include "{SOURCE}/vulkan/msm_kgsl.h"
        namespace own = frit::device::adreno::abi;
        {"".join(f"static_assert({fact});" for fact in facts)}"""
    check = ["g++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    subprocess.run(check, input=program, text=True, check=True)
