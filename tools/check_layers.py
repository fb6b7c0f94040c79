"""Checks that the source keeps to its layers. docs/architecture.md explains them."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# A folder of src/ may include its own files and those of earlier rows. Back ends may also use each
# other, without a circle.
LAYERS = [
    ["support"],
    ["target", "ranks"],
    ["ir"],
    ["ops", "interpret"],
    ["device"],
    ["passes"],
    ["schedule"],
    ["codegen"],
    ["plan"],
    ["backends"],
    ["compiler"],
    ["runtime"],
    ["io", "onnx"],
    ["api"],
    ["diagnostics"],
]
ROW = {folder: row for row, folders in enumerate(LAYERS) for folder in folders}
# A device knows no IR.
FORBIDDEN = {("device", "ir"), ("device", "ops"), ("device", "interpret")}
# The public headers that the layers below the API may use.
BASIC_HEADERS = {"frit/dtype.hpp", "frit/error.hpp", "frit/interrupt.hpp", "frit/progress.hpp"}
# Outside the back ends, the files that may name one: the registry, and the functions that share
# memory with a particular driver.
BACK_END_USERS = {
    "compiler/registry.cpp",
    "api/adreno.cpp",
    "api/opencl.cpp",
    "api/vulkan.cpp",
    "diagnostics/kernel_trial.cpp",
}
# A comparison of Target::backend with a name.
BACK_END_TEST = r'(\.|->)backend\s*[!=]=\s*"'
# The clients of the public interface, and the part of src/ that each may also use.
CLIENTS = {
    "nn": (),
    "sim": (),
    "llm": (),
    "python": (),
    "integrations": (),
    "examples": (),
    "bench": (),
    "apps": ("diagnostics/diagnostics.hpp", "diagnostics/kernel_trial.hpp"),
}


def sources(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in (".cpp", ".hpp"))


def includes(path: Path) -> list[str]:
    return re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE)


def objection(file: PurePosixPath, header: PurePosixPath) -> str | None:
    """Why a file of src/ may not include a header of src/, if it may not."""
    own, other = file.parts[0], header.parts[0]
    if own == other:
        return None
    if ROW.get(other, -1) >= ROW[own] or (own, other) in FORBIDDEN:
        return f"{own} may not use {other}"
    if other == "backends" and str(file) not in BACK_END_USERS:
        return "only the registry names a back end"
    return None


def library_faults(src: Path) -> Iterator[str]:
    uses: dict[str, set[str]] = {}
    for path in sources(src):
        file = PurePosixPath(path.relative_to(src))
        layer = file.parts[0]
        if layer not in ROW:
            yield f"src/{file} is in no layer"
            continue
        may_name_one = layer == "backends" or str(file) in BACK_END_USERS
        if not may_name_one and re.search(BACK_END_TEST, path.read_text()):
            yield f"src/{file} tests which back end it has; ask the Target for a feature"
        for name in includes(path):
            header = PurePosixPath(name)
            if header.parts[0] == "frit":
                if ROW[layer] < ROW["api"] and name not in BASIC_HEADERS:
                    yield f"src/{file} includes {name}: {layer} lies below the public interface"
            elif (src / header).is_file():
                if reason := objection(file, header):
                    yield f"src/{file} includes {name}: {reason}"
                if header.parent != file.parent:
                    uses.setdefault(str(file.parent), set()).add(str(header.parent))
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield "these folders include each other in a circle: " + ", ".join(error.args[1])


def client_faults(root: Path) -> Iterator[str]:
    for client, allowed in CLIENTS.items():
        for path in sources(root / client):
            for name in includes(path):
                if (root / "src" / name).is_file() and not name.startswith(allowed):
                    yield f"{path.relative_to(root)} includes {name}, which is not public"


def faults(root: Path) -> list[str]:
    return [*library_faults(root / "src"), *client_faults(root)]


if __name__ == "__main__":
    found = faults(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1])
    sys.exit("\n".join(found) or None)
