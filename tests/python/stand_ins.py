"""The environments in which a program meets the stand-ins of tools/simulators/stand_ins/."""

from pathlib import Path

from harness import PROGRAM

FOLDER = PROGRAM.parent.parent / "simulators"


def nvidia(gpus: str, driver: str = "13_0") -> dict[str, str]:
    """With no device named, and no Vulkan or OpenCL driver that could be the default."""
    return {
        "LD_LIBRARY_PATH": str(FOLDER / f"cuda_{driver}"),
        "FRIT_SIMULATOR_GPUS": gpus,
        "FRIT_DEVICE": "",
        "OCL_ICD_VENDORS": str(FOLDER / "hide_nvrtc"),
        "VK_ICD_FILENAMES": str(FOLDER / "none.json"),
    }


def only_nvrtc(folder: Path | None) -> dict[str, str]:
    """Hides NVRTC, but for the copies under this folder."""
    shown = {"FRIT_SIMULATOR_NVRTC": str(folder)} if folder else {}
    return {"LD_AUDIT": str(FOLDER / "hide_nvrtc/audit.so"), **shown}


def poor_vulkan(traits: str) -> dict[str, str]:
    return {
        "LD_LIBRARY_PATH": str(FOLDER / "poor_vulkan"),
        "FRIT_SIMULATOR_VULKAN": traits,
        "FRIT_DEVICE": "vulkan",
    }
