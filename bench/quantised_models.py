"""Quantises well-known networks with onnxruntime.quantization, as their users would.

A name is NETWORK.FORM. The form is `qdq` or `operators`, which are calibrated on random inputs
and have a scale per channel, `dynamic`, or `float` for the network as it is.
For each it writes NAME.onnx and NAME.inputs.npz.
"""

import argparse
import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np

CALIBRATION_RUNS = 4
TOKENS = 128
SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"

Arrays = dict[str, Any]


def export_sentence_model(path: Path, batch: int) -> Arrays:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(SENTENCE_MODEL, "onnx/model.onnx"), path)
    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, TOKENS))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def export_network(network: str, path: Path, batch: int) -> Arrays:
    """Writes the float model and returns its inputs. Any image model of torchvision will do."""
    if network == "minilm":
        return export_sentence_model(path, batch)
    import torch

    import export_models

    module, inputs = export_models.build(network, batch)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            opset_version=18,
            dynamo=False,
        )
    return {name: value.numpy() for name, value in inputs.items()}


def quantise(name: str, folder: Path, batch: int = 1) -> Path:
    """The model's path. One that is there already is kept."""
    from onnxruntime import quantization

    network, form = name.split(".")
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    source = path if form == "float" else folder / f"{name}.source.onnx"
    inputs = export_network(network, source, batch)
    np.savez(folder / f"{name}.inputs.npz", **inputs)
    if form == "float":
        return path
    logging.disable(logging.WARNING)
    if form == "dynamic":
        quantization.quantize_dynamic(source, path)
        return path
    random = np.random.default_rng(1)
    samples = [
        {key: random.permuted(value, axis=-1) for key, value in inputs.items()}
        for _ in range(CALIBRATION_RUNS)
    ]

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Arrays | None:
            return samples.pop() if samples else None

    # Unsigned activations are what ONNX Runtime is quickest with on x86.
    formats = {"qdq": quantization.QuantFormat.QDQ, "operators": quantization.QuantFormat.QOperator}
    quantization.quantize_static(
        source,
        path,
        Reader(),
        formats[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME", help="such as resnet50.qdq")
    parser.add_argument("--folder", type=Path, default=Path(".cache/models/quantised"))
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        print(quantise(name, options.folder, options.batch))


if __name__ == "__main__":
    main()
