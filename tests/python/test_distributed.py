"""frit.distributed, and what is built on it. tests/programs/ranks.py has what the ranks do."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import frit
import llm_oracle
import stand_ins
import tokenizer_families
from frit import distributed
from harness import PROGRAM, ROOT, need
from llm_files import write_folder, write_gguf
from llm_models import MODELS, random_weights, with_fused_experts
from simulation import MPIRUN
from test_llm_weights import ENCODINGS, WIDE, write_encoded

SCRIPT = (sys.executable, ROOT / "tests/programs/ranks.py")


def launch(ranks, *command, text=None, **variables):
    """With no ranks, it runs without mpirun."""
    launcher = [*MPIRUN, "-n", str(ranks)] if ranks else []
    paths = os.pathsep.join([str(ROOT / "build/python"), os.environ.get("PYTHONPATH", "")])
    env = {
        **os.environ,
        "PYTHONPATH": paths,
        "FRIT_DEVICE": "cpu",
        "FRIT_THREADS": "1",
        **variables,
    }
    return subprocess.run(
        [*launcher, *command], input=text, capture_output=True, text=True, env=env, timeout=600
    )


def printed(ranks, *command, **options):
    result = launch(ranks, *command, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_collectives_between_two_ranks(device, tmp_path):
    # On a GPU they share the same one, which NCCL does not allow.
    assert printed(2, *SCRIPT, "everything", tmp_path, FRIT_DEVICE=device) == "mpi"
    with pytest.raises(frit.InputError, match="needs mpirun -n 2"):
        frit.load(tmp_path / "step.frit", device=device)({"input0": np.ones((64, 64), "f4")})


def test_collectives_on_nccl(tmp_path):
    gpus = [one for one in frit.devices() if one.name.startswith("cuda") and one.available]
    if not gpus:
        pytest.skip("there is no NVIDIA GPU")
    assert printed(1, *SCRIPT, "everything", tmp_path, FRIT_DEVICE="cuda") == "nccl"


@pytest.mark.parametrize(("gpus", "transport"), [("90 90", "nccl"), ("90", "mpi")])
def test_ranks_use_nccl_if_each_has_a_gpu(gpus, transport, tmp_path):
    env, log = stand_ins.nvidia(gpus), tmp_path / "log"
    env["LD_LIBRARY_PATH"] += f":{stand_ins.FOLDER / 'nccl'}"
    statuses = printed(0, PROGRAM, "devices", "--json", **env)
    need(any(x["available"] for x in statuses if x["name"] == "cuda"), "NVRTC")
    assert printed(2, *SCRIPT, "own_gpu", FRIT_SIMULATOR_LOG=str(log), **env) == transport
    calls = Counter(line for line in log.read_text().splitlines() if line.startswith("nccl"))
    # Each of two ranks makes two calls. Sums count elements, and the others bytes.
    names = ["all-reduce 12", "reduce-scatter 6", "all-gather 48", "broadcast 48", "send 48"]
    expected = {f"nccl-{name}": 4 for name in [*names, "receive 48"]}
    assert calls == (expected | {"nccl-rank 0": 1, "nccl-rank 1": 1} if transport == "nccl" else {})


@pytest.mark.parametrize(("ranks", "name"), [(0, "cpu"), (3, "cpu"), (3, "reference")])
def test_collectives_alone_and_among_three(ranks, name):
    transport = printed(ranks, *SCRIPT, "everything", FRIT_DEVICE=name)
    assert transport == ("mpi" if ranks else "none")


def test_one_process_loads_no_mpi():
    code = "import frit; frit.distributed.all_reduce(1); print(open('/proc/self/maps').read())"
    maps = launch(0, sys.executable, "-c", code).stdout
    assert "_core" in maps and "libmpi" not in maps and "libnccl" not in maps


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: distributed.broadcast(x, 1), "there is no rank 1"),
        (lambda x: distributed.exchange([x], [-1]), "there is no rank -1"),
        (lambda x: distributed.exchange([x], []), "a peer for each"),
        (lambda x: distributed.all_reduce(x, "product"), "is none of"),
        (lambda x: distributed.all_reduce(x > 0), "cannot sum bools"),
        (lambda x: distributed.all_gather(x, 1), "axis"),
        (lambda x: distributed.average_gradients([x > 0]), "must be a float"),
        (lambda x: distributed.average_gradients([x], bucket_bytes=0), "0 bytes"),
        (lambda x: frit.jit(distributed.barrier)(), "barrier"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(frit.InputError, match=message):
        call(frit.ones(3, device="cpu"))


def test_training_follows_the_same_losses_on_any_number_of_ranks():
    alone = printed(0, *SCRIPT, "training", "30")
    assert alone[-1] < alone[0] / 4
    # With a thread for each core, the waiting thread moves the elements, and else one of its own.
    for ranks, threads in ((1, "1"), (2, str(len(os.sched_getaffinity(0)))), (3, "1")):
        losses = printed(ranks, *SCRIPT, "training", "30", FRIT_THREADS=threads)
        np.testing.assert_allclose(losses, alone, rtol=1e-5)


def test_a_bucket_travels_while_the_next_is_computed():
    log = launch(1, *SCRIPT, "training", "1", FRIT_DEBUG="1").stderr
    names = re.findall(r"^cpu +\d+ (\S+)", log, re.MULTILINE)
    between = names[names.index("all_reduce") + 1 : names.index("await_all_reduce")]
    assert between.count("all_reduce") >= 2
    assert sum(name.startswith("contraction") for name in between) >= 4


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("shape", "rank 2 calls all_reduce on f32[5], while rank 0 calls all_reduce on f32[4]"),
        ("collective", "rank 2 calls all_gather on f32[4], while rank 0 calls all_reduce"),
        ("bucket", "rank 2 calls all_reduce on f32[2, 2] (tensor 1 of 3), while rank 0"),
        ("exchange", "rank 2 sends f32[4] to rank 0, which sends it nothing"),
        ("return", "rank 2 has ended, while rank 0 calls all_reduce"),
        ("exception", "rank 2 ends the job with status 1"),
    ],
)
def test_a_rank_that_is_out_of_step_ends_the_job(kind, message):
    result = launch(3, *SCRIPT, "fault", kind)
    assert result.returncode == 1 and message in result.stderr, result.stderr


def test_a_rank_that_never_joins_ends_the_job():
    code = "import os, time, frit\n"
    code += "frit.distributed.rank() if os.environ['PMIX_RANK'] == '0' else time.sleep(500)"
    result = launch(2, sys.executable, "-c", code, FRIT_JOIN_TIMEOUT="1")
    assert result.returncode == 1 and "has not reached it in 1 s" in result.stderr


def test_a_rank_that_is_killed_leaves_a_whole_checkpoint(tmp_path):
    path = tmp_path / "checkpoint.safetensors"
    result = launch(2, *SCRIPT, "killed", path)
    assert result.returncode != 0
    assert re.search(r"rank 1 .* signal 9", result.stdout + result.stderr)
    arrays = frit.load_arrays(path, device="cpu")
    assert {*np.unique(arrays["first"].numpy()), *np.unique(arrays["second"].numpy())} in ({2}, {3})


def write_model(kind, name, folder):
    config, path = MODELS[name], folder / f"{kind}-{name}"
    if kind == "encoded":
        # The ranks' columns end within blocks.
        config = {**config, **WIDE, "intermediate_size": 768, "moe_intermediate_size": 256}
        write_encoded(path, config, ENCODINGS)
        return path
    weights = random_weights(config)
    if kind == "fused":
        weights = with_fused_experts(weights, config["num_experts"])
    return (write_gguf if kind == "gguf" else write_folder)(path, config, weights)


@pytest.mark.parametrize(
    ("ranks", "models"),
    [
        (2, "folder:llama-linear-biases folder:gpt2 fused:qwen3-moe encoded:llama"),
        (3, "gguf:llama3-tied"),
        pytest.param(
            2, "gguf:gemma3 gguf:gpt2 folder:qwen3 encoded:qwen3-moe", marks=pytest.mark.full
        ),
        pytest.param(
            3, "folder:qwen3-moe-with-a-dense-layer encoded:llama", marks=pytest.mark.full
        ),
    ],
)
def test_a_split_model_gives_the_same_tokens(ranks, models, device, tmp_path, request):
    if device == "lvp" and ranks == 2 and not request.config.getoption("--full"):
        pytest.skip("slow; run ./dev test --full")
    paths = [str(write_model(*model.split(":"), tmp_path)) for model in models.split()]
    whole, split = (printed(n, *SCRIPT, "language", *paths, FRIT_DEVICE=device) for n in (0, ranks))
    for path in paths:
        [total], shares = whole[path].pop("weight_bytes"), split[path].pop("weight_bytes")
        assert split[path] == whole[path] and len(whole[path]["seeded"]) == 12
        errors = llm_oracle.errors(np.load(f"{path}.{ranks}.npy"), np.load(f"{path}.1.npy"))
        assert errors.max() < 1e-5
        assert total <= sum(shares)
        assert max(shares) < 0.6 * total


def test_a_rank_has_only_its_share_of_a_model_in_memory(tmp_path):
    config = {**MODELS["llama"], "hidden_size": 1024, "intermediate_size": 2048, "vocab_size": 4096}
    config |= {"num_hidden_layers": 6, "num_attention_heads": 16}
    path = write_folder(tmp_path, config, random_weights(config))
    [whole], shares = (printed(ranks, *SCRIPT, "resident", path) for ranks in (0, 2))
    assert max(shares) < 0.6 * whole


def test_the_ranks_of_a_split_model_need_one_prompt(tmp_path):
    result = launch(2, *SCRIPT, "other_prompt", write_model("gguf", "llama", tmp_path))
    assert result.returncode == 1 and "rank 1 has another prompt" in result.stderr


def test_the_command_splits_a_model_and_prints_once(tmp_path):
    vocabulary = tokenizer_families.oracle("llama3").get_vocab_size()
    config = {**MODELS["llama"], "vocab_size": vocabulary}
    folder = tokenizer_families.write_folder("llama3", tmp_path)
    write_folder(folder, config, random_weights(config))
    command = (PROGRAM, "generate", folder, "--tokens", "12", "--seed", "1", "--json", "--prompt")
    assert (
        printed(2, *command, "-", text="Hello")["tokens"] == printed(0, *command, "Hello")["tokens"]
    )
    assert "too small for 5 ranks" in launch(5, *command, "Hello").stderr
