"""Runs ONNX's node tests. As a program, rewrites the generated part of docs/onnx.md."""

import json
import re
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ONNX_TESTS, ROOT, frit

PAGE = ROOT / "docs/onnx.md"
MARK = "<!-- Generated from here on by tests/python/onnx_report.py. -->\n"
PROCESSES = 4

RANDOM = "It expects the draws of NumPy's random generator."
NOISE = "It expects 1.9e-07, its own rounding error, where the exact result is 0."
DISAGREEMENTS = {
    "test_bernoulli": RANDOM,
    "test_bernoulli_double": RANDOM,
    "test_bernoulli_double_expanded": RANDOM,
    "test_bernoulli_expanded": RANDOM,
    "test_bernoulli_seed": RANDOM,
    "test_bernoulli_seed_expanded": RANDOM,
    "test_dft_inverse": NOISE,
    "test_dft_inverse_opset19": NOISE,
    "test_training_dropout": RANDOM,
    "test_training_dropout_default": RANDOM,
    "test_training_dropout_default_mask": RANDOM,
    "test_training_dropout_mask": RANDOM,
}

Result = dict[str, str]


def run_suite(suite: str | Path, device: str) -> list[Result]:
    folders = sorted((ONNX_TESTS / suite).iterdir())

    def run_share(share: int) -> list[Result]:
        result = frit(
            "check", *folders[share::PROCESSES], "--device", device, "--json", status=None
        )
        assert result.returncode in (0, 1, 2), f"frit crashed: {result.stderr}"
        return json.loads(result.stdout)

    with ThreadPoolExecutor(PROCESSES) as pool:
        return [result for share in pool.map(run_share, range(PROCESSES)) for result in share]


def generate(results: list[Result]) -> str:
    verdicts = Counter(result["verdict"] for result in results)
    causes = Counter(
        re.sub(
            r"^.*?: (?:(?:input|tensor) '.*?': )?| for the fractional .*|;.*", "", result["reason"]
        )
        for result in results
        if result["verdict"] == "refused"
    )
    lines = [
        "",
        "## ONNX's node tests",
        "",
        f"Of the {len(results):,} node tests in onnx 1.22.0, {verdicts['passed']:,} pass on `cpu`"
        " at the suite's tolerances,",
        f"{verdicts['refused']} are refused and {verdicts['failed']} disagree.",
        "",
        "| Disagreement | Why |",
        "|---|---|",
        *(f"| {name} | {why} |" for name, why in DISAGREEMENTS.items()),
        "",
        "| Refused | The message says |",
        "|---|---|",
        *(f"| {total} | {cause} |" for cause, total in sorted(causes.items())),
        "",
        "## Operators",
    ]
    domains: dict[str, list[str]] = {}
    for name in frit("operators").stdout.split():
        domain, _, op = name.rpartition(".")
        domains.setdefault(domain or "ai.onnx", []).append(op)
    for domain, ops in domains.items():
        lines += ["", textwrap.fill(f"**{domain}**: {', '.join(ops)}.", 100)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    written = PAGE.read_text().partition(MARK)[0]
    PAGE.write_text(written + MARK + generate(run_suite("node", "cpu")))
