"""The code in the README and the docs. tests/package/snippet_context.hpp has its free names."""

import contextlib
import re
import subprocess
import tomllib

import numpy as np
import onnx
import pytest

import frit
from harness import ROOT, parse, save
from snippets import snippets


def test_every_snippet_has_a_test():
    # test_package.py builds the CMake ones.
    assert {snippet.language for snippet in snippets()} == {"c", "cmake", "cpp", "python", "toml"}


def compile_source(source, *command):
    options = ["-fsyntax-only", "-Wall", "-Wno-unused", "-Werror", f"-I{ROOT / 'include'}", "-"]
    result = subprocess.run([*command, *options], input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_the_cpp_snippets_compile():
    includes, functions = ['#include "snippet_context.hpp"'], []
    for number, (page, line, _, code) in enumerate(snippets("cpp")):
        includes += re.findall(r"^#include.*", code, re.MULTILINE)
        body = re.sub(r"^#include.*", "", code, flags=re.MULTILINE)
        scope = re.sub(r"\W", "_", page.stem) + "_page"
        functions.append(
            f'namespace {scope} {{ void f{number}() {{\n#line {line} "{page}"\n{body}}} }}'
        )
    source = "\n".join(includes + functions)
    compile_source(source, "g++", "-xc++", "-std=c++20", f"-I{ROOT / 'tests/package'}")


def test_the_c_snippets_compile():
    source = "#include <frit/frit.h>\nextern float image[], logits[];\n"
    for number, (page, line, _, code) in enumerate(snippets("c")):
        source += f'void f{number}(void) {{\n#line {line} "{page}"\n{code}}}\n'
    compile_source(source, "gcc", "-xc", "-std=c99")


def test_the_toml_snippets_parse():
    for snippet in snippets("toml"):
        assert tomllib.loads(snippet.code)


def classifier():
    """Stands for an image model, with the input and output of the docs' one."""
    model = parse("""main (float[batch, 3, 224, 224] x) => (float[batch, 1000] logits) {
                       pooled = GlobalAveragePool(x)
                       flat = Flatten(pooled)
                       logits = MatMul(flat, w)
                     }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((3, 1000), "f4"), "w"))
    return model


def python_cases():
    for page, line, _, code in snippets("python"):
        marks = [pytest.mark.full] if "import torch" in code else []
        yield pytest.param(page, line, code, id=f"{page.name}:{line}", marks=marks)


@pytest.mark.parametrize(("page", "line", "code"), list(python_cases()))
def test_a_python_snippet_runs_and_prints_what_it_says(
    page, line, code, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("FRIT_DEVICE", "cpu")
    save(classifier(), tmp_path, "resnet50.onnx")
    with contextlib.chdir(tmp_path):
        exec(compile("\n" * (line - 1) + code, page, "exec"), {"frit": frit, "np": np})
    promised = re.findall(r"^print\(.*\)  +# (.*)", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == promised
