"""Exports well-known networks to ONNX with seeded random weights, with no download.

For each NAME it writes NAME.onnx, NAME.inputs.npz and NAME.expected.npz, the last from ONNX
Runtime. `build` gives the same module and inputs to the benchmarks.
"""

import argparse
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

IMAGE_MODELS = {
    "resnet50": "resnet50",
    "efficientnet_b2": "efficientnet_b2",
    "mobilenet_v2": "mobilenet_v2",
    "vit_b_16": "vit_b_16",
    "googlenet": "googlenet",
    "mnasnet": "mnasnet1_0",
}
TEXT_MODELS = ("bert_base", "distilbert")
NAMES = (*IMAGE_MODELS, *TEXT_MODELS, "unet")
IMAGE_SHAPE = (3, 224, 224)
UNET_SHAPE = (3, 512, 512)
TOKENS = 128
CALIBRATION_BATCH = 8

Inputs = dict[str, torch.Tensor]


class Encoder(torch.nn.Module):
    """A Hugging Face encoder with positional inputs and one output."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class UNet(torch.nn.Module):
    """Four levels of two convolutions with group norms, and bilinear resizing on the way up."""

    def __init__(self, widths: tuple[int, ...] = (64, 128, 256, 512)) -> None:
        super().__init__()
        nn = torch.nn

        def level(inputs: int, width: int) -> torch.nn.Module:
            layers: list[torch.nn.Module] = []
            for depth in (inputs, width):
                layers += [
                    nn.Conv2d(depth, width, 3, padding=1),
                    nn.GroupNorm(32, width),
                    nn.SiLU(),
                ]
            return nn.Sequential(*layers)

        self.down = nn.ModuleList(map(level, (UNET_SHAPE[0], *widths), widths))
        self.up = nn.ModuleList(level(low + high, low) for low, high in pairwise(widths))
        self.last = nn.Conv2d(widths[0], UNET_SHAPE[0], 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        functional = torch.nn.functional
        skipped: list[torch.Tensor] = []
        for down in self.down:
            x = down(functional.max_pool2d(x, 2) if skipped else x)
            skipped.append(x)
        for up, earlier in reversed(list(zip(self.up, skipped, strict=False))):
            larger = functional.interpolate(x, scale_factor=2, mode="bilinear")
            x = up(torch.cat([earlier, larger], 1))
        return self.last(x)


def roughen(module: torch.nn.Module) -> None:
    """Perturbs parameters that start uniform. They hide errors, and exporters merge equal ones."""
    for parameter in module.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(torch.randn_like(parameter) * 0.02)


def calibrate(module: torch.nn.Module) -> None:
    """Measures batch-norm statistics, without which a deep random network's output collapses."""
    norms = [part for part in module.modules() if isinstance(part, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        module(torch.randn(CALIBRATION_BATCH, *IMAGE_SHAPE))
    module.eval()


def build_image_model(name: str, batch: int) -> tuple[torch.nn.Module, Inputs]:
    import torchvision

    if name == "unet":
        module = UNet().eval()
        roughen(module)
        return module, {"x": torch.randn(batch, *UNET_SHAPE)}
    options = {"aux_logits": False, "init_weights": True} if name == "googlenet" else {}
    known_as = IMAGE_MODELS.get(name, name)
    module = torchvision.models.get_model(known_as, weights=None, **options).eval()
    roughen(module)
    calibrate(module)
    return module, {"x": torch.randn(batch, *IMAGE_SHAPE)}


def build_text_model(name: str, batch: int) -> tuple[torch.nn.Module, Inputs]:
    import transformers

    if name == "bert_base":
        model = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)
    else:
        model = transformers.DistilBertModel(transformers.DistilBertConfig())
    module = Encoder(model).eval()
    roughen(module)
    mask = torch.ones(batch, TOKENS, dtype=torch.int64)
    mask[0, -TOKENS // 8 :] = 0
    tokens = torch.randint(model.config.vocab_size, (batch, TOKENS))
    return module, {"input_ids": tokens, "attention_mask": mask}


def build(name: str, batch: int = 1) -> tuple[torch.nn.Module, Inputs]:
    """The network in evaluation mode, and its inputs by name, in argument order."""
    torch.manual_seed(0)
    with torch.no_grad():
        return (build_text_model if name in TEXT_MODELS else build_image_model)(name, batch)


def export(
    name: str, folder: Path, batch: int = 1, dynamic: bool = False, dynamo: bool = False
) -> Path:
    """Writes the model, its inputs and its expected outputs, and returns the model's path."""
    import onnxruntime

    module, inputs = build(name, batch)
    output = "hidden" if name in TEXT_MODELS else "logits"
    axes = {0: "batch", 1: "sequence"} if name in TEXT_MODELS else {0: "batch"}
    dynamic_axes = dict.fromkeys([*inputs, output], axes) if dynamic else None
    path = folder / f"{name}.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes=dynamic_axes,
            opset_version=18,
            dynamo=dynamo,
        )
    arrays = {key: value.numpy() for key, value in inputs.items()}
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    np.savez(folder / f"{name}.inputs.npz", **arrays)
    np.savez(folder / f"{name}.expected.npz", **{output: session.run(None, arrays)[0]})
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(NAMES)}")
    parser.add_argument("--folder", type=Path, default=Path(".cache/models"))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--dynamic", action="store_true", help="symbolic batch and sequence sizes")
    parser.add_argument("--dynamo", action="store_true", help="use the torch.export exporter")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"unknown model {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or NAMES:
        print(export(name, options.folder, options.batch, options.dynamic, options.dynamo))


if __name__ == "__main__":
    main()
