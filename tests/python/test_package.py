"""Each way of installing runs an ONNX model in an empty folder, once its checkout is gone."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, parse, save
from plugin_suite import ONNXRUNTIME, build_c_example
from snippets import snippets
from stand_ins import nvidia, only_nvrtc

MODEL = parse("""main (float[2] x) => (float[2] y) <float[2, 2] w = {1, 2, 3, 4}> {
                   y = MatMul(x, w)
                 }""")
# With paths relative to the build folder, the copies of the checkout share their objects.
BUILDING = {
    "CCACHE_BASEDIR": "/",
    "CCACHE_NOHASHDIR": "1",
    "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    "CMAKE_GENERATOR": "Ninja",
    "CMAKE_PREFIX_PATH": str(ONNXRUNTIME),
    "CXX": os.environ.get("CXX", "c++"),  # pip would call it g++, which to ccache is another
    "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0))),
}
# With AVX2, what is installed must find no compiler.
ALONE = {"PATH": ""} if "avx2" in Path("/proc/cpuinfo").read_text() else {}


def call(*arguments, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= BUILDING | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@contextlib.contextmanager
def checkout():
    """A git repository of the working tree's files, which is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
            if (ROOT / name).is_file():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, Path(folder, name))
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in ["init", "-b", "main"], ["add", "."], [*author, "commit", "-m", "Copy"]:
            call("git", *command, cwd=folder)
        yield Path(folder)


@pytest.fixture
def empty(tmp_path, monkeypatch):
    """A folder with only a model and its input. No kernel is cached."""
    folder = tmp_path / "empty"
    folder.mkdir()
    save(MODEL, folder)
    np.save(folder / "x.npy", np.array([1, 2], np.float32))
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("FRIT_DEVICE", "cpu")
    return folder


def check_command(program, empty):
    call(program, "run", "model.onnx", "-i", "x=x.npy", "-o", "out.npz", cwd=empty, **ALONE)
    assert np.load(empty / "out.npz")["y"].tolist() == [7, 10]
    call(program, "inspect", "model.onnx", "--html", "page.html", cwd=empty, **ALONE)
    assert '"nodes":["y"]' in (empty / "page.html").read_text()


def check_plugin(library, empty):
    example = build_c_example(empty.parent)
    assert call(example, library, "cpu", "model.onnx", "1", "2", cwd=empty, **ALONE) == "7\n10\n"


def check_consumer(program, empty):
    assert call(program, "model.onnx", cwd=empty) == "7 10 refused"


def build_consumer(tmp_path, keyword, *options, **variables):
    """With the snippet of the docs that has the keyword."""
    (snippet,) = {each.code for each in snippets("cmake") if keyword in each.code}
    project = shutil.copytree(ROOT / "tests/package", tmp_path / "project")
    (project / "use.cmake").write_text(snippet)
    call("cmake", "-B", "build", f"-DUSE={project}/use.cmake", *options, cwd=project, **variables)
    call("cmake", "--build", "build", "--target", "app", cwd=project, **variables)
    return project / "build/app"


def check_library(library, headers):
    assert library.stat().st_size < 10_000_000
    listing = call(
        "nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library
    )
    declared = set(
        re.findall(r"\w+", " ".join(re.sub("//.*", "", each.read_text()) for each in headers))
    )
    for symbol in listing.splitlines():
        assert re.match(r"(\w+ (name )?for )?frit(::|_)", symbol), symbol
        for name in re.findall(r"\bfrit\w*(?:::~?\w+)*", symbol):
            assert set(re.findall(r"\w+", name)) <= declared, symbol
    return set(listing.splitlines())


def test_the_shared_libraries_export_the_public_interface_and_nothing_else(tmp_path):
    headers = list((ROOT / "include/frit").iterdir())
    exported = set()
    for name in "libfrit.so", "libfrit_sim.so":
        call("strip", "-o", tmp_path / name, ROOT / "build/lib" / name)
        exported |= check_library(tmp_path / name, headers)
    batches = ROOT / "build/CMakeFiles/frit.dir/Unity"
    objects = [*batches.glob("unity_src_api_*.o"), *batches.glob("unity_nn_*.o")]
    defined = set(re.findall(r" T (.*)", call("nm", "--demangle", *objects)))
    assert len(defined) > 200
    assert {name for name in defined - exported if not name.startswith("frit::api::")} == set()


def test_missing_libraries_are_named_in_one_message(tmp_path):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", "-DXXHASH_INCLUDE_DIR=OFF"]
    result = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True
    )
    assert result.returncode == 1 and "sudo apt install libfmt-dev libxxhash-dev\n" in result.stderr


@pytest.mark.full
def test_the_deb_the_tarball_find_package_and_pkg_config(tmp_path, empty):
    with checkout() as source:
        call("./dev", "package", cwd=source)
        (deb,) = (shutil.copy(each, tmp_path) for each in source.glob("build/*.deb"))
        (tarball,) = (shutil.copy(each, tmp_path) for each in source.glob("build/*.tar.gz"))
        call("cmake", "--install", "build", "--prefix", tmp_path / "first", cwd=source)
        call("cmake", "-B", "build", "-DFRIT_INSTALL_STATIC=ON", cwd=source)
        call("cmake", "--build", "build", cwd=source)
        call("cmake", "--install", "build", "--prefix", tmp_path / "static", cwd=source)

    # Unpacked and not installed, so that the test leaves the system alone.
    assert "Inst frit " in call("apt-get", "install", "--simulate", "--reinstall", deb)
    depends = call("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ("libfmt", "libzip", "libpng", "libjpeg", "libexif"))
    call("dpkg-deb", "--extract", deb, tmp_path / "deb")
    shutil.unpack_archive(tarball, tmp_path / "tar")
    (unpacked,) = (tmp_path / "tar").iterdir()
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    for number, prefix in enumerate([tmp_path / "deb/usr", unpacked, moved, tmp_path / "static"]):
        check_command(prefix / "bin/frit", empty)
        check_plugin(*prefix.glob("lib*/**/libfrit_onnxruntime.so"), empty)
        folder = tmp_path / f"user{number}"
        check_consumer(
            build_consumer(folder, "find_package", f"-DCMAKE_PREFIX_PATH={prefix}"), empty
        )
        (files,) = prefix.glob("lib*/**/pkgconfig")
        flags = call("pkg-config", "--cflags", "--libs", "frit-sim", PKG_CONFIG_PATH=files).split()
        (compiled,) = folder.glob("project/build/**/consumer.cpp.o")
        call("g++", compiled, *flags, f"-Wl,-rpath,{files.parent}", "-o", folder / "app")
        call("gcc", "-E", "-include", "frit/frit.h", "-xc", os.devnull, flags[0])
        check_consumer(folder / "app", empty)


@pytest.mark.full
def test_fetch_content(tmp_path, empty):
    with checkout() as origin, tempfile.TemporaryDirectory() as fetched:
        launcher = tmp_path / "project/cached-compiler"
        program = build_consumer(
            tmp_path,
            "FetchContent",
            f"-DFRIT_URL=file://{origin}",
            f"-DFETCHED={fetched}",
            CMAKE_CXX_COMPILER_LAUNCHER=launcher,
            FRIT_SOURCE=fetched,
        )
    check_consumer(program, empty)


def new_environment(folder, python=sys.executable):
    call(python, "-m", "venv", folder)
    return folder / "bin"


def check_python(programs, empty):
    script = """import frit, numpy
print(frit.InferenceSession("model.onnx").run(None, {"x": numpy.load("x.npy")})[0].tolist())
print(frit.__file__)
for name in "libfmt", "libzip":
    print(*{line.split()[-1] for line in open("/proc/self/maps") if name in line})"""
    printed = call(programs / "python", "-c", script, cwd=empty, **ALONE)
    result, module, fmt, libzip = printed.splitlines()
    package = Path(module).parent
    assert result == "[7.0, 10.0]" and package.is_relative_to(programs.parent)
    assert Path(fmt).is_relative_to(package) and Path(libzip).is_relative_to(package)
    carried = call("ldd", package / "bin/frit").splitlines()
    assert not any(line.strip().startswith("libcrypto") for line in carried)
    for name in "libpng", "libjpeg", "libexif":
        assert any(name in line and str(package) in line for line in carried)
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    (extension,) = package.glob("_core*.so")
    assert (
        call("nm", "-D", "--defined-only", "--format=just-symbols", extension) == "PyInit__core\n"
    )
    check_command(programs / "frit", empty)
    call(programs / "pip", "install", "onnxruntime")
    script = """import frit, numpy, onnxruntime
options = frit.onnxruntime_plugin.session_options()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("model.onnx", options, enable_fallback=0)
print(session.run(None, {"x": numpy.load("x.npy")})[0].tolist())"""
    assert call(programs / "python", "-c", script, cwd=empty, **ALONE) == "[7.0, 10.0]\n"
    script = """import frit, numpy
x = frit.asarray(numpy.load("x.npy"))
xp = x.__array_namespace__()
print(xp.matmul(x, xp.asarray([[1, 2], [3, 4]], dtype=x.dtype)).tolist())"""
    assert call(programs / "python", "-c", script, cwd=empty, **ALONE) == "[7.0, 10.0]\n"


def check_torch_compile(programs, empty):
    """The entry point finds the backend. PyTorch is borrowed from the tests' own environment."""
    (packages,) = programs.parent.glob("lib/python*/site-packages")
    borrowed = sysconfig.get_path("purelib")
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({borrowed!r})")
    script = """import sys, torch, warnings
warnings.filterwarnings("error", ".* runs in PyTorch")
layer = torch.nn.Linear(2, 2, bias=False)
layer.weight.data = torch.tensor([[1.0, 3], [2, 4]])
y = torch.compile(layer, backend="frit")(torch.tensor([[1.0, 2]]))
y.sum().backward()
is_installed = sys.modules["frit"].__file__.startswith(sys.prefix)
print(y.tolist(), layer.weight.grad.tolist(), is_installed)"""
    printed = call(programs / "python", "-c", script, cwd=empty, **ALONE)
    assert printed == "[[7.0, 10.0]] [[1.0, 2.0], [1.0, 2.0]] True\n"


@pytest.mark.full
def test_the_wheel(tmp_path, empty):
    programs = new_environment(tmp_path / "environment")
    with checkout() as source:
        call(programs / "pip", "wheel", "--no-deps", "-w", tmp_path / "dist", ".", cwd=source)
    call(programs / "pip", "install", *(tmp_path / "dist").glob("frit-*.whl"))
    check_python(programs, empty)
    check_torch_compile(programs, empty)


def check_pips_nvrtc(programs, empty):
    """On a stand-in for the oldest kind of driver, with every other NVRTC hidden."""
    env = nvidia("86", "12_2") | only_nvrtc(programs.parent)
    script = "import frit; print(frit.load('model.onnx')(x=[1, 2])['y'].device)"
    assert call(programs / "python", "-c", script, cwd=empty, **env) == "cuda:0\n"
    script = "import frit; frit.onnxruntime_plugin.session_options(device='cuda')"
    call(programs / "python", "-c", script, cwd=empty, **env)
    env["FRIT_CACHE_DIR"] = empty / "cache"
    call(programs / "frit", "run", "model.onnx", "--device", "cuda", cwd=empty, **env)


@pytest.mark.full
def test_one_wheel_serves_later_pythons_and_brings_nvrtc(tmp_path, empty):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is missing, which installs Python 3.12 and 3.13")
    for version in "3.12", "3.13":
        prefix = ROOT / f".cache/python{version}"
        if not prefix.exists():
            call(
                "micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", f"python={version}"
            )
        programs = new_environment(tmp_path / version, prefix / "bin/python")
        if version == "3.12":
            with checkout() as source:
                call(programs / "pip", "wheel", "--no-deps", "-w", tmp_path, ".", cwd=source)
        (wheel,) = tmp_path.glob("frit-*-cp312-abi3-*.whl")
        call(programs / "pip", "install", f"{wheel}[cuda]")
        check_python(programs, empty)
        check_pips_nvrtc(programs, empty)


@pytest.mark.full
def test_pip_install_from_git(tmp_path, empty):
    programs = new_environment(tmp_path / "environment")
    with checkout() as origin:
        call(programs / "pip", "install", f"git+file://{origin}")
    check_python(programs, empty)
    check_torch_compile(programs, empty)
