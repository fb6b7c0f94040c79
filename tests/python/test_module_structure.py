"""The layout of the Python package, as read from its source."""

import ast
import graphlib
import inspect
from pathlib import Path

import pytest

import frit

PACKAGE = Path(__file__).parents[2] / "python/frit"


def imports_of(source, modules):
    """The modules of the package that a source imports anywhere, even in a function or a branch."""
    paths = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            paths += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = ".".join(filter(None, ["frit" if node.level else None, node.module]))
            paths += [f"{parent}.{alias.name}" for alias in node.names]
    inside = [[*path.split("."), ""][1] for path in paths if path.split(".")[0] == "frit"]
    return {name if name in modules else "__init__" for name in inside}


def check_for_cycles(sources):
    graph = {name: imports_of(source, sources) for name, source in sources.items()}
    graphlib.TopologicalSorter(graph).prepare()


def test_the_modules_import_each_other_in_no_cycle():
    sources = {path.stem: path.read_text() for path in PACKAGE.glob("*.py")}
    # The extension is compiled. Its stub names Tensor only as the type of arguments and results.
    sources["_core"] = ""
    assert {"_tensor", "_creation"} < imports_of(sources["__init__"], sources)
    check_for_cycles(sources)


@pytest.mark.parametrize(
    "way_back",
    [
        "from . import a",
        "import frit.a",
        "from frit.a import f",
        "from frit import f",
        "def g():\n    from .a import f",
        "if TYPE_CHECKING:\n    from .a import f",
    ],
)
def test_every_kind_of_import_counts(way_back):
    with pytest.raises(graphlib.CycleError):
        check_for_cycles({"__init__": "from .a import f", "a": "from . import b", "b": way_back})


def test_tensor_declares_exactly_the_members_that_are_added_to_it():
    module = ast.parse((PACKAGE / "_tensor.py").read_text())
    (tensor,) = (node for node in module.body if isinstance(node, ast.ClassDef))
    (block,) = (node for node in tensor.body if isinstance(node, ast.If))
    declared = {getattr(node, "name", None) or node.target.id for node in block.body}
    added = {
        name
        for name, member in vars(frit.Tensor).items()
        if inspect.isfunction(function := getattr(member, "fget", member))
        and function.__module__ != "frit._tensor"
    }
    assert declared == added


def test_the_added_members_behave_as_the_class_s_own():
    x = frit.zeros(2, device="reference")
    with pytest.raises(TypeError, match=r"^Tensor\.assign\(\) missing"):
        x.assign()
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)
    assert not hasattr(x, "__dict__")
