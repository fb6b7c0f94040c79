"""What each rank does in test_distributed.py: `mpirun -n N python ranks.py SCENARIO [ARG]...`.

It needs only NumPy, and runs on the default device. A scenario checks itself, or has rank 0 print.
"""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import frit
from frit import Tensor, distributed, llm, nn

RANK, SIZE = distributed.rank(), distributed.size()


def of_all(*shape: int, dtype: Any = np.float32, seed: int = 0) -> Any:
    """An array for each rank, which all can compute. Their sums are exact."""
    return np.random.default_rng(seed).integers(0, 20, (SIZE, *shape)).astype(dtype)


def own(arrays: Any) -> Tensor:
    return frit.tensor(arrays[RANK])


def report(value: Any) -> None:
    if RANK == 0:
        print(json.dumps(value))


def five_collectives(x: Tensor) -> list[Tensor]:
    return [
        distributed.all_reduce(x),
        distributed.all_gather(x, 1),
        distributed.reduce_scatter(x, -1),
        distributed.broadcast(x, SIZE - 1),
        distributed.exchange([x], [SIZE - 1 - RANK])[0],
    ]


def check_five(results: Any, arrays: Any) -> None:
    total = arrays.sum(0, dtype=arrays.dtype)
    parts = np.split(total, SIZE, -1)
    expected = [total, np.concatenate(arrays, 1), parts[RANK], arrays[-1], arrays[-1 - RANK]]
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result.numpy(), wanted, strict=True)


def values() -> None:
    for dtype in (np.float32, np.float64, np.float16, np.int64, np.uint32, np.int8):
        arrays = of_all(3, 2 * SIZE, dtype=dtype)
        check_five(frit.jit(five_collectives)(own(arrays)), arrays)
    arrays = of_all(3, 2 * SIZE)
    check_five(five_collectives(own(arrays)), arrays)
    check_five(five_collectives(frit.tensor(arrays[RANK].T.copy()).T), arrays)
    assert_allclose(distributed.all_reduce(own(arrays), "mean").numpy(), arrays.mean(0), rtol=1e-6)
    arrays[-1, 0, 0] = arrays[0, 1, 1] = np.nan
    assert_array_equal(distributed.all_reduce(own(arrays), "max").numpy(), arrays.max(0))
    assert_array_equal(distributed.all_reduce(own(arrays), "min").numpy(), arrays.min(0))
    assert distributed.all_gather(RANK).tolist() == list(range(SIZE))
    assert distributed.all_reduce(RANK == 0, "min").item() == (SIZE == 1)
    # The sum is past the range of f16.
    large = frit.full((2,), 60000, frit.f16)
    assert distributed.average_gradients([large])[0].tolist() == [60000, 60000]

    # One compilation serves these, which are empty, small, and several messages long.
    any_length = frit.jit(five_collectives, open_axes={"x": 0})
    for length in (5, 0, 1, 700_001):
        arrays = of_all(length, 2 * SIZE, seed=length)
        check_five(any_length(own(arrays)), arrays)

    # Both neighbours may be one rank, for which the first tensors pair up, and then the second.
    peers = [(RANK + 1) % SIZE, (RANK - 1) % SIZE]
    answers = distributed.exchange([10 * RANK, 10 * RANK + 1], peers)
    theirs = [0, 1] if SIZE < 3 else [1, 0]
    assert [x.item() for x in answers] == [10 * p + n for p, n in zip(peers, theirs, strict=True)]

    shapes = [(3,), (200, 100), (), (0, 4), (7, 5), (40_000,)]
    kinds = [np.float32, np.float32, np.float64, np.float32, np.float16, np.float32]
    tree = {str(s): of_all(*s, dtype=kind) for s, kind in zip(shapes, kinds, strict=True)}
    for bucket in (1, 100_000, 1 << 30):
        given = {name: frit.tensor(np.asarray(arrays[RANK])) for name, arrays in tree.items()}
        for name, mean in distributed.average_gradients(given, bucket_bytes=bucket).items():
            assert mean.numpy().dtype == tree[name].dtype
            assert_allclose(mean.numpy(), tree[name].mean(0), rtol=1e-6)
    distributed.barrier()


def order() -> None:
    """The ranks' graphs differ in what they use, and in what waits for what."""
    arrays = of_all(4)

    @frit.jit
    def uneven(x: Tensor) -> Tensor:
        first = distributed.all_reduce(x)
        if RANK == 0:
            first = frit.cond(first.sum() >= 0, lambda y: y, lambda y: -y, first)
        second = distributed.all_reduce(first if RANK == 0 else frit.zeros(4))
        third = distributed.all_reduce(100 * x)
        return third + second if RANK == 0 else third

    total = arrays.sum(0)
    assert_array_equal(uneven(own(arrays)).numpy(), (101 if RANK == 0 else 100) * total)

    @frit.jit
    def loop(x: Tensor) -> Tensor:
        last, _ = frit.scan(lambda y, _: (distributed.all_reduce(y) + x, None), x, None, length=3)
        return last if RANK == 0 else x

    expected = arrays[0] + (SIZE * (SIZE + 1) + 1) * total
    assert_array_equal(loop(own(arrays)).numpy(), arrays[RANK] if RANK else expected)

    state = frit.tensor(np.zeros(4, np.float32))

    @frit.jit
    def accumulate(x: Tensor) -> None:
        state.assign(distributed.all_reduce(state + x))

    for _ in range(2):
        accumulate(own(arrays))
    assert_array_equal(state.numpy(), (SIZE + 1) * total)

    @frit.jit
    def only_sends(x: Tensor) -> None:
        distributed.all_reduce(x)

    if RANK == 0:
        only_sends(own(arrays))
    else:
        assert_array_equal(distributed.all_reduce(own(arrays)).numpy(), total)

    @frit.jit(open_axes={"x": 0})
    def sized_by_data(x: Tensor) -> Tensor:
        summed = distributed.all_reduce(x)
        return distributed.all_gather(summed[summed > 7 * SIZE] + RANK)

    expected = np.concatenate([total[total > 7 * SIZE] + rank for rank in range(SIZE)])
    assert_array_equal(sized_by_data(own(arrays)).numpy(), expected)


def gradients() -> None:
    """Each rank weighs its results in its own way. The gradient is that of the sum over ranks."""
    arrays = of_all(2, 2 * SIZE) + np.arange(SIZE, dtype=np.float32).reshape(-1, 1, 1) / 4
    x = own(arrays)

    def check(function: Callable[[Tensor], Tensor], expected: Callable[[Any], Any]) -> None:
        weights = of_all(*function(x).shape, seed=1)
        mine = own(weights)
        gradient = frit.grad(lambda: (function(x) * mine).sum(), x)
        assert_allclose(gradient.numpy(), expected(weights), rtol=1e-6)

    check(distributed.all_reduce, lambda w: w.sum(0))
    check(lambda y: distributed.all_reduce(y, "mean"), lambda w: w.mean(0))
    check(
        lambda y: distributed.all_reduce(y, "max"), lambda w: w.sum(0) * (arrays.argmax(0) == RANK)
    )
    check(lambda y: distributed.all_gather(y, 1), lambda w: np.split(w.sum(0), SIZE, 1)[RANK])
    check(lambda y: distributed.reduce_scatter(y, 1), lambda w: np.concatenate(w, 1))
    check(lambda y: distributed.broadcast(y, SIZE - 1), lambda w: w.sum(0) * (RANK == SIZE - 1))
    check(lambda y: distributed.exchange([y], [SIZE - 1 - RANK])[0], lambda w: w[-1 - RANK])

    def twice(y: Tensor) -> Any:
        return frit.scan(lambda z, _: (distributed.all_reduce(z), None), y, None, length=2)[0]

    check(twice, lambda w: SIZE * w.sum(0))


def plan(folder: str) -> None:
    """One rank's plan serves them all."""
    path, arrays = Path(folder) / "step.frit", of_all(64, 64)

    @frit.jit
    def step(x: Tensor) -> tuple[Tensor, Tensor]:
        gradient = frit.grad(lambda: distributed.broadcast(x).sum(), x)
        return distributed.all_reduce(x @ x) + 1, gradient

    step(own(arrays))
    if RANK == 0:
        step.save(path)
    distributed.barrier()
    model = frit.load(path)
    for seed in range(3):
        arrays = of_all(64, 64, seed=seed)
        total, gradient = model({"input0": own(arrays)}).values()
        assert_array_equal(total.numpy(), (arrays @ arrays).sum(0) + 1)
        assert_array_equal(gradient.numpy(), np.full((64, 64), 0 if RANK else SIZE))


def everything(folder: str = "") -> None:
    values()
    order()
    gradients()
    if folder:
        plan(folder)
    report(distributed.transport())


def own_gpu() -> None:
    """For stand-ins, which compute nothing."""
    device = distributed.local_device()
    assert device.name == f"cuda:{RANK % sum(x.name.startswith('cuda') for x in frit.devices())}"
    step = frit.jit(five_collectives)
    for _ in range(2):
        step(frit.tensor(np.ones((3, 4), np.float32), device=device))
    report(distributed.transport(device))


def trainer() -> tuple[nn.Parameters, Callable[[int], float]]:
    """A network, and its step on this rank's share of a batch of 24."""
    parameters = nn.Parameters(seed=3)
    embedding = nn.Embedding(parameters["embedding"], 11, 32)
    attention = nn.Attention(parameters["attention"], 32, 2)
    norm = nn.LayerNorm(parameters["norm"], 32)
    up, down = nn.Linear(parameters["up"], 32, 600), nn.Linear(parameters["down"], 600, 11)
    trained = parameters.trainable()
    optimizer = nn.SGD(trained, 0.003, momentum=0.9)

    @frit.jit
    def step(tokens: Tensor) -> Tensor:
        def loss() -> Tensor:
            x = embedding(tokens)
            logits = down(frit.tanh(up(norm(x + attention(x, causal=True)))))
            return nn.cross_entropy(logits, (tokens + 1) % 11)

        value, slopes = frit.value_and_grad(loss, trained)
        optimizer.step(distributed.average_gradients(slopes, bucket_bytes=20_000))
        return distributed.all_reduce(value, "mean")

    def train(number: int) -> float:
        batch = np.random.default_rng(number).integers(0, 11, (24, 8))
        return float(step(frit.tensor(batch[RANK::SIZE])).item())

    return parameters, train


def training(steps: str) -> None:
    parameters, train = trainer()
    losses = [train(number) for number in range(int(steps))]
    for tensor in parameters.trainable():
        assert_array_equal(distributed.broadcast(tensor).numpy(), tensor.numpy())
    report(losses)


def language(*paths: str) -> None:
    """Saves the logits beside each model, and prints what else each rank has to show."""
    prompt, results = [(7 * n) % 101 for n in range(70)], {}
    for path in paths:
        model = llm.Model(path, text=False, split=True, precision="f32")
        if RANK == SIZE - 1:
            np.save(f"{path}.{SIZE}.npy", model.logits(prompt).numpy())
        else:
            model.logits(prompt)
        batch = [model.start(prompt[:n], tokens=12, temperature=0) for n in (70, 3, 9)]
        while model.step():
            pass
        unseeded = model.generate(prompt, tokens=12, temperature=5).tokens
        assert distributed.broadcast(unseeded).tolist() == unseeded
        results[path] = {
            "tokens": [sequence.take().tokens for sequence in batch],
            "seeded": model.generate(prompt, tokens=12, seed=1).tokens,
            "parameters": model.info.parameters,
            "weight_bytes": distributed.all_gather(model.info.weight_bytes).tolist(),
        }
    report(results)


def resident(path: str) -> None:
    """The pages of memory that a model adds to each rank."""

    def pages() -> int:
        return int(Path("/proc/self/statm").read_text().split()[1])

    before = pages()
    model = llm.Model(path, text=False, split=True)
    model.generate([1, 2, 3], tokens=2)
    report(distributed.all_gather(pages() - before).tolist())


def other_prompt(path: str) -> None:
    llm.Model(path, text=False, split=True).generate([1, 2, 3 + RANK], tokens=2)


def fault(kind: str) -> None:
    """The last rank is the one at fault."""
    x, is_odd = frit.ones(4), RANK == SIZE - 1
    distributed.all_reduce(x)
    if kind == "bucket":
        distributed.average_gradients([x, frit.ones((2, 2) if is_odd else 4), x])
    elif kind == "exchange":
        distributed.exchange([x], [0 if is_odd else RANK])
    elif not is_odd:
        distributed.all_reduce(x)
    elif kind == "shape":
        distributed.all_reduce(frit.ones(5))
    elif kind == "collective":
        distributed.all_gather(x)
    elif kind == "exception":
        raise ValueError("a mistake")


def killed(path: str) -> None:
    """Rank 0 writes checkpoints with no pause, and the last rank dies in the middle of one."""
    for step in range(1000):
        count = distributed.all_reduce(frit.full((1 << 22,), step), "mean")
        if RANK == 0:
            frit.save_arrays(path, {"first": count, "second": count})
        if step == 3 and RANK == SIZE - 1:
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGKILL)).start()
            time.sleep(60)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
