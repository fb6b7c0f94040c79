"""Times torch.compile with frit beside Inductor, in turns, and how long each takes to compile.

Both start from empty caches. Inductor has frozen weights, and CUDA graphs on a GPU, unless --plain.
"""

import argparse
import copy
import math
import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

import torch_models
from workers import Worker

SIDES = "frit", "inductor"


def processor_seconds() -> float:
    """Of this process, and of the compilers that it has run."""
    return sum(os.times()[:4])


def compiled(model: Any, side: str, options: argparse.Namespace) -> Any:
    settings = {}
    if side == "inductor" and not options.plain:
        settings = {"freezing": True, "triton.cudagraphs": options.device == "cuda"}
    return torch.compile(model, backend=side, dynamic=options.dynamic, options=settings or None)


def step(model: Any, inputs: tuple[Any, ...], trains: bool) -> Any:
    """The output or, of a step of training, the gradients."""
    if not trains:
        with torch.no_grad():
            return model(*inputs)
    model.zero_grad()
    output = model(*inputs).float()
    (output * torch.linspace(-1, 2, output.shape[-1], device=output.device)).mean().backward()
    return [each.grad for each in model.parameters() if each.grad is not None]


def joined(result: Any) -> Any:
    return torch.cat(
        [each.flatten() for each in (result if isinstance(result, list) else [result])]
    )


def seconds_of(call: Callable[[], Any], repeats: int, options: argparse.Namespace) -> float:
    wait = torch.cuda.synchronize if options.device == "cuda" else lambda: None
    clock = time.process_time if options.processor_time else time.perf_counter
    time.sleep(0.01)  # the other side's threads go to sleep
    call()
    wait()
    start = clock()
    for _ in range(repeats):
        call()
    wait()
    return (clock() - start) / repeats


def measure(name: str, options: argparse.Namespace, folder: Path) -> Iterator[dict[str, Any]]:
    """Its steps are to prepare, to compile for each side, and to time."""
    for variable in "FRIT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR":
        os.environ[variable] = str(folder / variable)
    os.environ["TORCHINDUCTOR_FREEZING"] = str(int(not options.plain))
    if options.jobs > 1:
        share = max(len(os.sched_getaffinity(0)) // options.jobs, 1)
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(share)
    from frit.torch_backend import FallbackWarning

    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False
    dtype = getattr(torch, options.dtype)
    model = torch_models.build(name, options.device)
    inputs = tuple(x.to(options.device) for x in torch_models.inputs_for(name, options.batch))
    expected = joined(step(model, inputs, options.train))
    model.to(dtype)
    inputs = tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)
    eager = joined(step(model, inputs, options.train))
    row: dict[str, Any] = {"eager error": torch_models.relative_error(eager, expected)}
    # The first trace of a model reads its source and imports, which would burden the first side.
    step(torch.compile(copy.deepcopy(model), backend="eager"), inputs, options.train)
    torch.compiler.reset()
    calls = {}
    for side in options.sides:
        # What a process pays once, such as imports, is left out.
        small = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()).to(options.device)
        step(compiled(small, side, options), (torch.ones(2, 8, device=options.device),), False)
        own = compiled(copy.deepcopy(model), side, options)
        calls[side] = partial(step, own, inputs, options.train)
    yield row
    for side, call in calls.items():
        with warnings.catch_warnings():
            warnings.simplefilter("error", FallbackWarning)
            start, used = time.perf_counter(), processor_seconds()
            result = joined(call())
        row[f"{side} compile"] = time.perf_counter() - start
        row[f"{side} work"] = processor_seconds() - used
        row[f"{side} error"] = torch_models.relative_error(result, expected)
        yield row
    once = max(seconds_of(call, 2, options) for call in calls.values())
    repeats = math.ceil(0.03 / once)
    rounds = [
        {side: seconds_of(call, repeats, options) for side, call in calls.items()}
        for _ in range(options.rounds)
    ]
    yield row | {side: min(times[side] for times in rounds) for side in calls}


def rows_of(options: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    """The models keep in step, so that no set-up or other side runs while one is measured."""
    for first in range(0, len(options.models), options.jobs):
        with ExitStack() as stack:
            workers = {
                name: stack.enter_context(Worker(name, partial(measure, name, options)))
                for name in options.models[first : first + options.jobs]
            }
            ready = dict.fromkeys(workers, True)
            for turn in range(1 + len(options.sides)):
                deadline = time.monotonic() + options.limit
                alive = {name: worker for name, worker in workers.items() if ready[name]}
                for worker in alive.values() if turn else ():
                    worker.resume()
                ready |= {name: worker.receive(deadline) for name, worker in alive.items()}
            for name, worker in workers.items():
                if ready[name]:
                    worker.resume()
                yield name, ready[name] and worker.receive(time.monotonic() + options.limit)


def report(options: argparse.Namespace) -> None:
    print(
        "| Model | frit, ms | Inductor, ms | Speed | frit compiles, s | Inductor, s "
        "| frit's error | Inductor's | Eager's |\n" + "|---" * 9 + "|"
    )
    rows = []
    for name, found in rows_of(options):
        if not found:
            print(f"| {name} | failed |", flush=True)
            continue
        row = {f"{side}{key}": math.nan for side in SIDES for key in ("", " compile", " error")}
        rows.append(row := row | found)
        cells = [f"{row[side] * 1e3:.3f}" for side in SIDES]
        cells.append(f"{row['inductor'] / row['frit']:.2f}")
        cells += [f"{row[f'{side} compile']:.1f}" for side in SIDES]
        cells += [f"{row[f'{side} error']:.1e}" for side in (*SIDES, "eager")]
        print("|", " | ".join([name, *cells]), "|", flush=True)
    if rows and len(options.sides) == 2:
        speed, wall, work = (
            statistics.geometric_mean(row[f"frit{key}"] / row[f"inductor{key}"] for row in rows)
            for key in ("", " compile", " work")
        )
        print(f"\nOver {len(rows)} models, frit has {1 / speed:.2f} times Inductor's speed.")
        print(f"It compiles in {wall:.2f} of the time, and {work:.2f} of the processor time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = torch_models.NAMES
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], default="float32")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--jobs", type=int, default=1, help="models that compile side by side")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--limit", type=float, default=900, help="seconds for each step")
    parser.add_argument("--train", action="store_true", help="time the backward pass too")
    parser.add_argument("--dynamic", action="store_true", help="with symbolic sizes")
    parser.add_argument("--plain", action="store_true", help="Inductor with its defaults")
    parser.add_argument(
        "--processor-time", action="store_true", help="for one thread on a busy machine"
    )
    report(parser.parse_args())


if __name__ == "__main__":
    main()
