"""Times networks through ONNX Runtime with frit's plugin beside frit's own session, in turns."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import frit
import open_sizes
from cpu import TUNED_ON
from export_models import export


def files_of(work: str, folder: Path) -> tuple[Path, Path]:
    """The model and its inputs. A work that names sizes leaves them open."""
    (folder / "open").mkdir(parents=True, exist_ok=True)
    if " " not in work:
        return export(work, folder), folder / f"{work}.inputs.npz"
    model, _, inputs = open_sizes.write_files(work, folder / "open")
    return Path(str(model)), Path(str(inputs))


def seconds_of(call: Callable[[], Any]) -> float:
    """The least of a few calls, after the other side's threads have gone to sleep."""
    time.sleep(0.002)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--works", nargs="+", default=[*TUNED_ON, *open_sizes.WORKS])
    parser.add_argument("--folder", type=Path, default=Path(".cache/models"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    print("| Network | frit, ms | Plugin, ms | Plugin over frit |\n" + "|---" * 4 + "|")
    for work in options.works:
        model, inputs = files_of(work, options.folder)
        feed = dict(np.load(inputs))
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads
        own = frit.InferenceSession(model, settings, device=options.device)
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        frit.onnxruntime_plugin.session_options(settings, device=options.device)
        plugged = onnxruntime.InferenceSession(model, settings, enable_fallback=0)
        calls = [partial(session.run, None, feed) for session in (own, plugged)]
        for expected, actual in zip(*(call() for call in calls), strict=True):
            assert np.linalg.norm(actual - expected) <= 1e-4 * np.linalg.norm(expected), work
        rounds = [[seconds_of(call) for call in calls] for _ in range(options.rounds)]
        first, second = (1e3 * min(side) for side in zip(*rounds, strict=True))
        print(f"| {work} | {first:.2f} | {second:.2f} | {second / first:.3f} |", flush=True)


if __name__ == "__main__":
    main()
