"""Whole models against ONNX Runtime: exports with random weights, and published ones."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from harness import ROOT, assert_matches_peer, noise, parse, peer, relative_error, run, save

pytestmark = pytest.mark.full
EXPORTS = ROOT / ".cache/models"


def download(repository: str, file: str) -> Path:
    import huggingface_hub

    return Path(huggingface_hub.hf_hub_download(repository, file))


def tokens(batch: int, length: int, limit: int = 30000) -> Any:
    return np.random.default_rng(length).integers(1, limit, (batch, length))


@pytest.mark.parametrize(
    "name", ["resnet50", "efficientnet_b2", "mobilenet_v2", "vit_b_16", "bert_base"]
)
def test_calibrated_random_weights(name: str, device: str, tmp_path: Path) -> None:
    import export_models

    model = EXPORTS / f"{name}.onnx"
    if not model.with_suffix(".expected.npz").exists():
        EXPORTS.mkdir(parents=True, exist_ok=True)
        export_models.export(name, EXPORTS)
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    assert_matches_peer(model, inputs, tmp_path, "--device", device, tolerance=5e-4)


def sentences(batch: int, length: int) -> dict[str, Any]:
    mask = np.ones((batch, length), np.int64)
    mask[-1, -length // 4 :] = 0
    return {"input_ids": tokens(batch, length), "attention_mask": mask, "token_type_ids": mask * 0}


SENTENCES = [(1, 8), (3, 37), (2, 128)]
RANGES = ("--dim", "batch_size=1..4", "--dim", "sequence_length=1..128")


@pytest.mark.parametrize("ranges", [(), RANGES], ids=["exact", "ranged"])
def test_minilm(ranges: tuple[str, ...], device: str, tmp_path: Path) -> None:
    model = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    for size in SENTENCES:
        options = ("--device", device, *ranges)
        assert_matches_peer(model, sentences(*size), tmp_path, *options, tolerance=1e-4)


def test_minilm_after_the_transformer_optimiser(device: str, tmp_path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    source, model = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tmp_path / "fused.onnx"
    optimize_model(str(source), "bert", 12, 384, opt_level=0).save_model_to_file(str(model))
    assert "Attention" in {node.op_type for node in onnx.load(model).graph.node}
    inputs = sentences(3, 37)
    assert_matches_peer(model, inputs, tmp_path, "--device", device, tolerance=1e-4)


def test_minilm_quantised(device: str, tmp_path: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    source, model = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tmp_path / "int8.onnx"
    # Unsigned weights, since ONNX Runtime's products with signed ones saturate on AVX2.
    quantize_dynamic(source, model, ["MatMul"], weight_type=QuantType.QUInt8)
    for size in SENTENCES:
        inputs = sentences(*size)
        (exact,), (expected,) = peer(source, inputs).values(), peer(model, inputs).values()
        (actual,) = run(model, inputs, tmp_path, "--device", device).values()
        # A last-bit difference can move an activation a whole step, and later layers spread that.
        # So the yardstick is the noise of quantisation itself.
        error, step_noise = relative_error(actual, expected), relative_error(expected, exact)
        print(f"int8: relative L2 error {error:.1e}; quantisation alone {step_noise:.1e}")
        assert error < step_noise / 2


def test_piper_voice(device: str, tmp_path: Path) -> None:
    model = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    for length in (7, 25, 60):
        inputs = {
            "input": tokens(1, length, 120),
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], np.float32),
        }
        assert_matches_peer(model, inputs, tmp_path, "--device", device, tolerance=1e-4)


def pretrained(name: str) -> tuple[Any, dict[str, Any]]:
    """A module with positional inputs, and those inputs."""
    import torch
    import transformers

    picture = {"pixel_values": noise(1, 3, 224, 224)}
    call: Any
    if name == "resnet50":
        model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
        inputs, call = picture, lambda x: model(x).logits
    elif name == "vit":
        model = transformers.ViTForImageClassification.from_pretrained(
            "google/vit-base-patch16-224"
        )
        inputs, call = picture, lambda x: model(x).logits
    elif name == "detr":
        model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
        inputs, call = {"pixel_values": noise(1, 3, 300, 410)}, lambda x: model(x)[:2]
    elif name == "whisper":
        model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
        inputs, call = {"features": noise(1, 80, 3000) / 2}, lambda x: model(x).last_hidden_state
    else:
        model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
        inputs = {"input_ids": tokens(1, 3), "past": noise(12, 2, 1, 12, 9, 64)}

        def decode(input_ids: Any, past: Any) -> Any:
            cache = transformers.DynamicCache()
            for layer in range(12):
                cache.update(past[layer, 0], past[layer, 1], layer)
            logits = model(input_ids, past_key_values=cache, use_cache=True).logits
            return logits, torch.stack([torch.stack([at.keys, at.values]) for at in cache.layers])

        call = decode

    class Wrapper(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *arguments: Any) -> Any:
            return call(*arguments)

    return Wrapper().eval(), inputs


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["resnet50", "vit", "detr", "whisper", "gpt2"])
def test_pretrained(name: str, exporter: str, device: str, tmp_path: Path) -> None:
    import torch

    module, inputs = pretrained(name)
    model = tmp_path / f"{name}-{exporter}.onnx"
    arguments = tuple(map(torch.from_numpy, inputs.values()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"input_names": list(inputs), "dynamo": exporter == "dynamo"}
        torch.onnx.export(module, arguments, str(model), opset_version=18, **options)
    assert_matches_peer(model, inputs, tmp_path, "--device", device, tolerance=1e-4)
    for file in tmp_path.iterdir():
        file.unlink()


def test_weights_past_two_gibibytes(tmp_path: Path) -> None:
    rows, width = 2**19 + 1, 1024
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * width * 4)
        file.write(noise(width).tobytes())
    model = parse("main (int64[2] i) => (y) { y = Gather(table, i) }")
    table = model.graph.initializer.add(name="table", dims=[rows, width])
    table.data_type, table.data_location = onnx.TensorProto.FLOAT, onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    actual = run(save(model, tmp_path), {"i": np.array([rows - 1, 0])}, tmp_path)["y"]
    np.testing.assert_array_equal(actual, [noise(width), np.zeros(width)])
