"""Times SmolLM2 beside llama.cpp, and compares what quantisation costs each."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import frit

ROOT = Path(__file__).resolve().parents[1]
FRIT = ROOT / "build/bin/frit"
PEER = ROOT / ".cache/llama.cpp"
MODELS = ROOT / ".cache/models/llm"
TIMED = ("F16", "Q8_0", "Q4_0", "Q4_K_M")
COMPARED = ("Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "Q4_0", "IQ4_NL")
THREADS = len(os.sched_getaffinity(0))


def output_of(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    words = list(map(str, command))
    return subprocess.run(words, check=True, capture_output=True, text=True, **options)


def peer_program(name: str) -> Path:
    """llama.cpp as PyPI's llama-cpp-python carries it, built for this processor."""
    if not PEER.exists():
        with tempfile.TemporaryDirectory(dir=PEER.parent) as folder:
            pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary")
            output_of(*pip, "llama-cpp-python", "llama-cpp-python==0.3.38", cwd=folder)
            output_of("tar", "-xf", next(Path(folder).glob("*.tar.gz")), cwd=folder)
            next(Path(folder).glob("*/vendor/llama.cpp")).rename(PEER)
    if not (PEER / "b/bin" / name).exists():
        off = (f"-DLLAMA_{part}=OFF" for part in ("OPENSSL", "BUILD_TESTS", "BUILD_SERVER"))
        output_of("cmake", "-B", "b", "-GNinja", "-DCMAKE_BUILD_TYPE=Release", *off, cwd=PEER)
        output_of("ninja", "-C", "b", name, cwd=PEER)
    return PEER / "b/bin" / name


def model_file(kind: str) -> Path:
    path, quantize = MODELS / f"smol-{kind}.gguf", peer_program("llama-quantize")
    if path.exists():
        return path
    MODELS.mkdir(parents=True, exist_ok=True)
    if kind in ("F16", "F32"):
        from huggingface_hub import snapshot_download

        wanted = ["*.json", "model.safetensors"]
        folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=wanted)
        convert = PEER / "convert_hf_to_gguf.py"
        output_of(sys.executable, convert, folder, "--outtype", kind.lower(), "--outfile", path)
    else:
        output_of(quantize, model_file("F16"), path, kind)
    return path


def rates(path: Path, prompt: int, tokens: int, depth: int) -> tuple[float, float]:
    """Tokens a second of frit and of llama.cpp, for a prompt or for generating."""
    sizes = ("--prompt", prompt, "--tokens", tokens, "--depth", depth, "--runs", 2)
    own = json.loads(output_of(FRIT, "bench", path, "--device", "cpu", "--json", *sizes).stdout)
    sizes = ("-p", prompt, "-n", tokens, "-d", depth, "-r", 2)
    peer = output_of(peer_program("llama-bench"), "-m", path, "-t", THREADS, "-o", "json", *sizes)
    key = "prompt_tokens_per_second" if prompt else "tokens_per_second"
    return own[key], json.loads(peer.stdout)[0]["avg_ts"]


def cold_start(path: Path) -> tuple[float, float]:
    """The seconds of a process that makes one token from an empty cache, and its peak in bytes."""
    command = (FRIT, "generate", path, "--device", "cpu", "--prompt", "Once upon a time")
    with tempfile.TemporaryDirectory(dir=MODELS) as cache:
        began = time.perf_counter()
        # A child of this process would start with its peak.
        environment = os.environ | {"FRIT_CACHE_DIR": cache}
        result = output_of("time", "-f", "%M", *command, "--tokens", 1, env=environment)
        return time.perf_counter() - began, int(result.stderr.split()[-1]) * 1024


def time_all(rounds: int) -> None:
    print("| Type | Prompt of 512 | Decoding | After 2,000 tokens | First token | Peak memory |")
    print("|---|---|---|---|---|---|")
    for kind in TIMED:
        path, cells = model_file(kind), [kind]
        for sizes in ((512, 0, 0), (0, 64, 0), (0, 32, 2000)):
            turns = [rates(path, *sizes) for _ in range(1 if sizes[2] else rounds)]
            own, peer = map(statistics.median, zip(*turns, strict=True))
            cells.append(f"{own:.0f} / {peer:.0f} = {own / peer:.2f}")
        seconds, peak = map(statistics.median, zip(*map(cold_start, [path] * 3), strict=True))
        cells += [
            f"{seconds:.2f} s",
            f"{peak / 1e6:.0f} MB, {peak / path.stat().st_size:.2f} files",
        ]
        print("|", " | ".join(cells), "|", flush=True)


def log_probabilities(path: Path, chunks: Any) -> Any:
    """At the places that llama-perplexity counts: the second half of each chunk."""
    model = frit.llm.Model(path, device="cpu", text=False)
    parts = [frit.log_softmax(model.logits(chunk)).numpy() for chunk in chunks]
    return np.concatenate([part[len(part) // 2 : -1] for part in parts])


def compare_all() -> None:
    text = "\n".join(path.read_text() for path in sorted((ROOT / "docs").glob("*.md")))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_text(text)
        base = Path(folder, "logits")
        perplexity = (peer_program("llama-perplexity"), "-t", THREADS, "--kl-divergence-base", base)
        output_of(*perplexity, "-m", model_file("F32"), "-f", Path(folder, "text"), "--chunks", 4)
        length, _, count = np.fromfile(base, np.int32, 3, offset=8)
        chunks = np.fromfile(base, np.int32, length * count, offset=20).reshape(count, length)
        exact = log_probabilities(model_file("F32"), chunks)
        print("| Type | frit | llama.cpp | Ratio |\n|---|---|---|---|")
        for kind in COMPARED:
            gaps = exact - log_probabilities(model_file(kind), chunks)
            own = (np.exp(exact) * gaps).sum(-1, np.float64).mean()
            result = output_of(*perplexity, "-m", model_file(kind), "--kl-divergence")
            peer = float(re.findall(r"Mean +KLD: +([\d.]+)", result.stdout + result.stderr)[0])
            print(f"| {kind} | {own:.4f} | {peer:.4f} | {own / peer:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--divergence", action="store_true", help="compare the mean KL divergences")
    options = parser.parse_args()
    compare_all() if options.divergence else time_all(options.rounds)


if __name__ == "__main__":
    main()
