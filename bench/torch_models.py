"""Twenty models of torchvision, timm and transformers, with random weights."""

from typing import Any

import torch

TORCHVISION = [
    "resnet50", "mobilenet_v3_large", "efficientnet_b0", "squeezenet1_1", "shufflenet_v2_x1_0",
    "googlenet", "vit_b_32",
]  # fmt: skip
TIMM = [
    "convnext_tiny", "deit_small_patch16_224", "swin_tiny_patch4_window7_224", "regnety_016",
    "mixer_s16_224", "mobilevit_xs",
]  # fmt: skip
_DECODER = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 8,
    "vocab_size": 32000,
}
# By the name of the architecture: its class in transformers, and what differs from its defaults.
TRANSFORMERS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert": ("AutoModel", {}),
    "distilbert": ("AutoModelForSequenceClassification", {}),
    "electra": ("AutoModel", {}),
    "gpt2": ("AutoModelForCausalLM", {}),
    "llama": ("AutoModelForCausalLM", _DECODER),
    "qwen3": ("AutoModelForCausalLM", _DECODER | {"head_dim": 64}),
    "t5": ("AutoModelForTextEncoding", {}),
}
NAMES = [*TORCHVISION, *TIMM, *TRANSFORMERS]


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, mask: Any) -> Any:
        return self.model(input_ids=tokens, attention_mask=mask)[0]


def _architecture(name: str) -> Any:
    if name in TORCHVISION:
        import torchvision

        settings = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
        return torchvision.models.get_model(name, **settings)
    if name in TIMM:
        import timm

        return timm.create_model(name)
    import transformers

    kind, changes = TRANSFORMERS[name]
    config = transformers.AutoConfig.for_model(name, use_cache=False, **changes)
    return FirstOutput(getattr(transformers, kind).from_config(config))


def inputs_for(name: str, batch: int, tokens: int = 128) -> tuple[Any, ...]:
    if name not in TRANSFORMERS:
        return (torch.randn(batch, 3, 224, 224),)
    mask = torch.ones(batch, tokens, dtype=torch.int64)
    mask[-1, -tokens // 8 :] = 0
    return torch.randint(1, 30000, (batch, tokens)), mask


@torch.no_grad()
def build(name: str, device: str = "cpu") -> Any:
    """In evaluation mode. Weights near zero and idle batch norms would hide errors."""
    torch.manual_seed(0)
    model = _architecture(name).to(device)
    for weights in model.parameters():
        if weights.abs().max() < 1e-4:
            weights.normal_(std=0.05)
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    if norms:
        for norm in norms:
            norm.momentum = 1.0
        model.train()(*(each.to(device) for each in inputs_for(name, 4)))
        for norm in norms:
            norm.momentum = 0.1
    return model.eval()


def relative_error(actual: Any, expected: Any) -> float:
    return float((actual.double() - expected.double()).norm() / expected.double().norm())
