"""Times examples/gpt2 beside the device's memory bandwidth, in turns."""

import argparse
import json
import math
import os
import re
import statistics
import struct
import subprocess
from pathlib import Path

PROMPT = "Alan Turing thought that"


def elements_read(path: Path) -> int:
    """Each token needs all the weights but the stored masks and the other positions."""
    with path.open("rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    return sum(
        math.prod(entry["shape"])
        for name, entry in header.items()
        if not name.endswith(("__metadata__", ".attn.bias", "wpe.weight"))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: download GPT-2")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=("f32", "f16"), default="f32")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--programs", type=Path, default=Path("build/bin"))
    options = parser.parse_args()
    folder: Path = options.folder
    if options.folder is None:
        from huggingface_hub import hf_hub_download

        for name in ("merges.txt", "model.safetensors"):
            folder = Path(hf_hub_download("openai-community/gpt2", name)).parent

    def figure(pattern: str, program: str, *arguments: object) -> float:
        printed = subprocess.check_output(
            [options.programs / program, *map(str, arguments)],
            env={**os.environ, "FRIT_DEVICE": options.device},
            stderr=subprocess.STDOUT,
            text=True,
        )
        return float(re.findall(pattern, printed)[-1])

    turns = [
        (
            figure(r"(\d+) us a token", "gpt2", folder, PROMPT, 50, options.precision),
            figure(r"([\d.]+) GB/s", "memory_peak"),
        )
        for _ in range(options.rounds)
    ]
    time, peak = map(statistics.median, zip(*turns, strict=True))
    size = elements_read(folder / "model.safetensors") * int(options.precision[1:]) / 8
    rate = size / time / 1e3
    print(f"{time:.0f} us a token: {rate:.1f} of {peak:.1f} GB/s, {rate / peak:.0%}")


if __name__ == "__main__":
    main()
