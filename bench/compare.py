"""Times two builds of the frit command in turns, on the benchmarks' networks.

It also has the old build save each network as a plan, and checks that the new build gets the same
bits from that plan.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

NETWORKS = ("resnet50", "efficientnet_b2", "mobilenet_v2", "vit_b_16", "bert_base")


def call(program: Path, *arguments: object) -> str:
    command = [str(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(command)}: {result.stderr}")
    return result.stdout


def model_arguments(name: str, folder: Path) -> list[object]:
    """A network is exported if need be. Any other name is the command's own, such as a gemm."""
    if " " in name:
        return list(name.split())
    if not (folder / f"{name}.expected.npz").exists():
        exporter = Path(__file__).with_name("export_models.py")
        call(Path(sys.executable), exporter, name, "--folder", folder)
    return [folder / f"{name}.onnx"]


def plan_keeps_its_bits(old: Path, new: Path, model: list[object], flags: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as name:
        plan, results = Path(name, "old.frit"), []
        call(old, "compile", *model, *flags, "-o", plan)
        for program in old, new:
            call(program, "run", plan, *flags, "-o", Path(name, "out.npz"))
            with np.load(Path(name, "out.npz")) as arrays:
                results.append({key: value.tobytes() for key, value in arrays.items()})
        return results[0] == results[1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, such as --device, go to both programs."
    )
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--models", nargs="+", default=NETWORKS, metavar="MODEL")
    parser.add_argument("--folder", type=Path, default=Path(".cache/models"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", default="0.3", help="of timing, in each round")
    parser.add_argument("--jobs", type=int, default=1, help="models to prepare at once")
    options, flags = parser.parse_known_args()

    def prepare(name: str) -> tuple[list[object], bool]:
        model = model_arguments(name, options.folder)
        for program in options.old, options.new:
            call(program, "run", *model, *flags)
        return model, plan_keeps_its_bits(options.old, options.new, model, flags)

    with ThreadPoolExecutor(options.jobs) as pool:
        prepared = list(pool.map(prepare, options.models))
    print("| Model | Old, us | New, us | New over old | Old plan |\n" + "|---" * 5 + "|")
    ratios = []
    for name, (model, same_bits) in zip(options.models, prepared, strict=True):
        times: list[list[float]] = [[], []]
        for turn in range(2 * options.rounds):
            side = (turn + turn // 2) % 2  # old, new, new, old, and so on
            timing = ["--json", "--seconds", options.seconds]
            report = call((options.old, options.new)[side], "bench", *model, *flags, *timing)
            times[side].append(json.loads(report)["median_us"])
        old, new = map(statistics.median, times)
        # The two times of a round are taken together, and so meet the same state of the machine.
        ratios.append(statistics.median(b / a for a, b in zip(*times, strict=True)))
        verdict = "same bits" if same_bits else "DIFFERS"
        print(f"| {name} | {old:.1f} | {new:.1f} | {ratios[-1]:.3f} | {verdict} |", flush=True)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.3f}")
    sys.exit(0 if all(same_bits for _, same_bits in prepared) else 1)


if __name__ == "__main__":
    main()
