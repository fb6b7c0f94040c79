"""Times code that serves every size beside code for the one size of the call, in turns."""

import argparse
import json
import statistics
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from compare import call

# A network, and the sizes that its export leaves open.
WORKS = (
    "bert_base batch=1 sequence=16",
    "bert_base batch=1 sequence=128",
    "bert_base batch=8 sequence=128",
    "resnet50 batch=1",
    "mobilenet_v2 batch=1",
    "resnet50 batch=1 height=224 width=224",
    "mobilenet_v2 batch=1 height=224 width=224",
)
AXES = {"batch": 0, "sequence": 1, "height": 2, "width": 3}


def parse(work: str, folder: Path) -> tuple[str, dict[str, int], Path]:
    name, *pairs = work.split()
    sizes = {key: int(value) for key, _, value in (pair.partition("=") for pair in pairs)}
    return name, sizes, folder / f"{'_'.join([name, *sizes])}.onnx"


def write_files(work: str, folder: Path) -> list[object]:
    """Exports the network if need be, and returns the command's arguments for it and its inputs."""
    name, sizes, model = parse(work, folder)
    inputs = folder / f"{work.replace(' ', '_')}.npz"
    if not model.exists():
        import torch

        from export_models import build

        module, examples = build(name)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                module,
                tuple(examples.values()),
                str(model),
                input_names=list(examples),
                dynamic_axes={key: {AXES[size]: size for size in sizes} for key in examples},
                opset_version=18,
                dynamo=False,
            )
    generator = np.random.default_rng(0)
    if "sequence" in sizes:
        tokens = generator.integers(1000, 30000, (sizes["batch"], sizes["sequence"]))
        np.savez(inputs, input_ids=tokens, attention_mask=np.ones_like(tokens))
    else:
        shape = (sizes["batch"], 3, sizes.get("height", 224), sizes.get("width", 224))
        np.savez(inputs, x=generator.standard_normal(shape, np.float32))
    return [model, "-i", inputs]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, such as --device, go to frit."
    )
    parser.add_argument("--works", nargs="+", default=WORKS, metavar="'NETWORK SIZE=N...'")
    parser.add_argument("--frit", type=Path, default=Path("build/bin/frit"))
    parser.add_argument("--folder", type=Path, default=Path(".cache/models/open"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", default="0.3", help="of timing, in each round")
    parser.add_argument("--jobs", type=int, default=1, help="works to compile at once")
    options, flags = parser.parse_known_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    def time(arguments: list[object], seconds: str) -> float:
        report = call(options.frit, "bench", *arguments, *flags, "--json", "--seconds", seconds)
        return float(json.loads(report)["median_us"])

    pairs = []
    for work in options.works:
        opened = write_files(work, options.folder)
        pairs.append(([*opened, *(f"--dim={pair}" for pair in work.split()[1:])], opened))
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda side: time(side, "0"), [side for pair in pairs for side in pair]))
    print("| Network and sizes | Exact, us | Open, us | Open over exact |\n" + "|---" * 4 + "|")
    for work, pair in zip(options.works, pairs, strict=True):
        rounds = [[time(side, options.seconds) for side in pair] for _ in range(options.rounds)]
        exact, opened = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {work} | {exact:,.0f} | {opened:,.0f} | {opened / exact:.2f} |", flush=True)


if __name__ == "__main__":
    main()
