import subprocess
from pathlib import Path

import pytest

from harness import ROOT


def call(*arguments: str | Path) -> str:
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.full
def test_an_installed_copy_works_after_a_move(tmp_path: Path) -> None:
    call("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
    prefix, build = (tmp_path / "first").rename(tmp_path / "moved"), tmp_path / "build"
    call(
        "cmake",
        "-GNinja",
        "-S",
        ROOT / "tests/package",
        "-B",
        build,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    call("cmake", "--build", build)
    assert call(build / "consumer") == "7 8 9 "
    assert call(prefix / "bin/frit", "--version").startswith("frit ")
