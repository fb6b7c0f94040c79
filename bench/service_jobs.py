"""The jobs of services.py: their models, their requests, and how their results are compared.

The processes that are measured import this module, so all but NumPy is imported where it is used.
"""

import json
import logging
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 40
LSTM_INPUTS, LSTM_FEATURES = 128, 256
PHOTOS, PHOTO_SIDE = 20, 320
SCORE_THRESHOLD = 0.25
LOGIT_SPREAD = 1.5
CANDIDATES = 100  # the boxes of a median photo that pass the threshold, before suppression


def download(repository: str, name: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, name), path)


def export(module: Any, example: Any, path: Path, **options: Any) -> None:
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (example,), str(path), opset_version=18, dynamo=False, **options)


def write_decoder(path: Path) -> None:
    """SmolLM2's weights in f32, in a graph of ONNX Runtime's fused operators for decoders."""
    import onnx
    from huggingface_hub import hf_hub_download
    from onnx import TensorProto, helper, numpy_helper
    from safetensors.torch import load_file

    config = json.loads(Path(hf_hub_download(DECODER, "config.json")).read_text())
    weights = load_file(hf_hub_download(DECODER, "model.safetensors"))
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    width, epsilon = config["hidden_size"] // heads, config["rms_norm_eps"]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([], "decoder", [], [])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    graph = model.graph

    def constant(name: str, array: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weight(name: str) -> str:
        return constant(name, weights[f"model.{name}.weight"].float().numpy().T)

    def node(kind: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        names = outputs or [f"{kind}_{len(graph.node)}"]
        graph.node.append(helper.make_node(kind, inputs, names, names[0], **attributes))
        return names[0]

    def linear(x: str, name: str) -> str:
        return node("MatMul", [x, weight(name)])

    def add_and_norm(residual: str, x: str, name: str) -> tuple[str, str]:
        inputs, outputs = [residual, x, weight(name)], [f"{name}.out", "", "", f"{name}.sum"]
        kind = "SkipSimplifiedLayerNormalization"
        return node(kind, inputs, *outputs, domain="com.microsoft", epsilon=epsilon), outputs[3]

    def declare(ports: Any, name: str, dtype: int, *shape: int | str) -> str:
        ports.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    batch, new = "batch_size", "sequence_length"
    old, total = "past_sequence_length", "total_sequence_length"
    tokens = declare(graph.input, "input_ids", TensorProto.INT64, batch, new)
    mask = declare(graph.input, "attention_mask", TensorProto.INT64, batch, total)
    logits = declare(graph.output, "logits", TensorProto.FLOAT, batch, new, config["vocab_size"])

    one, ones = constant("one", np.array(1, np.int64)), constant("ones", np.ones(1, np.int64))
    last = node("Sub", [node("ReduceSum", [mask, ones], keepdims=0), ones])
    length = node("Gather", [node("Shape", [mask]), one])
    lengths = [node("Cast", [x], to=TensorProto.INT32) for x in (last, length)]
    rates = config["rope_theta"] ** (-np.arange(0, width, 2) / width)
    angles = np.outer(np.arange(config["max_position_embeddings"]), rates)
    turns = [
        constant(f"{f.__name__}_cache", f(angles).astype(np.float32)) for f in (np.cos, np.sin)
    ]

    table = constant("embed_tokens", weights["model.embed_tokens.weight"].float().numpy())
    residual = node("Gather", [table, tokens])
    scale = weight("layers.0.input_layernorm")
    x = node("SimplifiedLayerNormalization", [residual, scale], axis=-1, epsilon=epsilon)
    layers = config["num_hidden_layers"]
    for index in range(layers):
        layer = f"layers.{index}"
        past, present = (
            [
                declare(ports, f"{name}.{index}.{part}", TensorProto.FLOAT, batch, groups, n, width)
                for part in ("key", "value")
            ]
            for ports, name, n in (
                (graph.input, "past_key_values", old),
                (graph.output, "present", total),
            )
        )
        projected = [linear(x, f"{layer}.self_attn.{part}_proj") for part in "qkv"]
        x = node(
            "GroupQueryAttention",
            [*projected, *past, *lengths, *turns],
            f"{layer}.attention",
            *present,
            domain="com.microsoft",
            num_heads=heads,
            kv_num_heads=groups,
            scale=width**-0.5,
            do_rotary=1,
        )
        x = linear(x, f"{layer}.self_attn.o_proj")
        x, residual = add_and_norm(residual, x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(x, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        x = node("Mul", [node("Mul", [gate, node("Sigmoid", [gate])]), up])
        x = linear(x, f"{layer}.mlp.down_proj")
        norm = f"layers.{index + 1}.input_layernorm" if index + 1 < layers else "norm"
        x, residual = add_and_norm(residual, x, norm)
    node("MatMul", [x, node("Transpose", [table], perm=[1, 0])], logits)
    onnx.save(model, path, format="protobuf")


def build_lstm() -> Any:
    import torch

    torch.manual_seed(0)
    module = torch.nn.LSTM(LSTM_INPUTS, LSTM_FEATURES, 2, bidirectional=True, batch_first=True)
    return module.eval()


def write_decoder_in_4_bits(path: Path) -> None:
    """The same as ONNX Runtime's quantiser writes it: MatMulNBits, in blocks of 32."""
    import onnx
    from onnx import numpy_helper
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.WARNING)
    write_decoder(path)
    model = onnx.load(path, format="protobuf")
    # The quantiser takes only weights that a product reads directly.
    table = next(weight for weight in model.graph.initializer if weight.name == "embed_tokens")
    model.graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(table).T, "head"))
    model.graph.node[-1].input[1] = "head"
    del model.graph.node[-2]
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    onnx.save(quantizer.model.model, path, format="protobuf")


def write_lstm(path: Path) -> None:
    import torch

    sequence, state = {0: "batch", 1: "length"}, {1: "batch"}
    export(
        build_lstm(),
        torch.zeros(1, 10, LSTM_INPUTS),
        path,
        input_names=["x"],
        output_names=["y", "hidden", "cell"],
        dynamic_axes={"x": sequence, "y": sequence, "hidden": state, "cell": state},
    )


def photos() -> Any:
    """Crops of the three photos that scikit-learn and Matplotlib ship, with values of 0 to 1."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image
    from sklearn.datasets import load_sample_images

    sources = [Image.fromarray(array) for array in load_sample_images().images]
    sources.append(Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False))))
    generator = np.random.default_rng(0)
    crops = []
    for index in range(PHOTOS):
        source = sources[index % len(sources)]
        side = min(source.size) * generator.uniform(0.5, 1)
        left, top = (generator.uniform(0, extent - side) for extent in source.size)
        box = (left, top, left + side, top + side)
        crops.append(np.asarray(source.resize((PHOTO_SIDE, PHOTO_SIDE), box=box)))
    return np.ascontiguousarray(np.transpose(crops, (0, 3, 1, 2)), np.float32) / 255


def write_detector(path: Path) -> None:
    """torchvision's SSDlite, with random weights that find some tens of boxes in a photo."""
    import torch
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    from export_models import roughen

    torch.manual_seed(0)
    module = ssdlite320_mobilenet_v3_large(weights_backbone=None, score_thresh=SCORE_THRESHOLD)
    images = torch.from_numpy(photos())
    with torch.no_grad():
        roughen(module.eval())
        for part in module.modules():
            if isinstance(part, torch.nn.BatchNorm2d):
                part.momentum = 1.0
                part.train()
        features = module.backbone(module.transform(images)[0].tensors)
        logits = module.head(list(features.values()))["cls_logits"]
        gain = LOGIT_SPREAD / logits.std()
        logits *= gain
        # Raise the background, which is class 0, until few enough scores pass.
        low, high = -20.0, 20.0
        for _ in range(12):
            shift = (low + high) / 2
            shifted = torch.cat([logits[..., :1] + shift, logits[..., 1:]], -1)
            passing = (shifted.softmax(-1)[..., 1:] > SCORE_THRESHOLD).sum((1, 2))
            low, high = (shift, high) if passing.median() > CANDIDATES else (low, shift)
        for level in module.head.classification_head.module_list:
            level[-1].weight *= gain
            level[-1].bias *= gain
            level[-1].bias[:: logits.shape[-1]] += shift
    outputs = ["boxes", "scores", "labels"]
    export(
        module.eval(),
        images[:1],
        path,
        input_names=["images"],
        output_names=outputs,
        dynamic_axes=dict.fromkeys(outputs, {0: "detections"}),
    )


def sentences(count: int) -> Iterator[Arrays]:
    """Batches of 1 to 8 sentences of 6 to 128 tokens, each padded to its longest."""
    generator = np.random.default_rng(0)
    for _ in range(count):
        lengths = generator.integers(6, generator.integers(12, 129) + 1, generator.integers(1, 9))
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        tokens = generator.integers(1000, 30000, mask.shape) * mask
        tokens[:, 0], tokens[np.arange(len(lengths)), lengths - 1] = 101, 102  # [CLS] and [SEP]
        yield {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def phonemes(model: Path) -> Iterator[Arrays]:
    """Sentences of 20 to 80 phonemes, without noise, so that two runtimes give the same sound."""
    pad, start, end, space = range(4)
    vowels, consonants = [14, 18, 21, 27, 33], [15, 17, 19, 23, 24, 25, 26, 28, 31, 32, 34, 38]
    generator = np.random.default_rng(0)
    for length in generator.choice(np.arange(20, 81), 12, replace=False):
        spoken = [int(generator.choice(vowels if i % 2 else consonants)) for i in range(length)]
        spoken[5::6] = [space] * len(spoken[5::6])
        ids = [*(item for phoneme in (start, *spoken) for item in (phoneme, pad)), end]
        yield {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0, 1, 0], np.float32),
        }


def cache_of(outputs: Arrays) -> Arrays:
    """The inputs that a decoder's next call takes from this one. Other models have none."""
    return {
        name.replace("present.", "past_key_values."): array
        for name, array in outputs.items()
        if name.startswith("present.")
    }


def decoding(prompt: int, model: Path) -> Iterator[Arrays]:
    """A prompt with an empty cache, then the tokens that ONNX Runtime picks greedily."""
    import onnxruntime

    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    cache = {
        port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past_key_values.")
    }
    tokens = np.random.default_rng(0).integers(100, 10000, (1, prompt))
    for step in range(1 + NEW_TOKENS):
        request = {"input_ids": tokens, "attention_mask": np.ones((1, prompt + step), np.int64)}
        yield request if step else request | cache
        outputs = dict(zip(names, session.run(None, request | cache), strict=True))
        tokens, cache = outputs["logits"][:, -1:].argmax(-1), cache_of(outputs)


def sequences(model: Path) -> Iterator[Arrays]:
    generator = np.random.default_rng(0)
    for length in generator.permutation(np.linspace(10, 200, 30).astype(int)):
        yield {"x": generator.standard_normal((1, length, LSTM_INPUTS), np.float32)}


def write_resnet(path: Path) -> None:
    from export_models import export

    with tempfile.TemporaryDirectory() as folder:
        shutil.move(export("resnet50", Path(folder)), path)


def noisy_images(model: Path) -> Iterator[Arrays]:
    generator = np.random.default_rng(0)
    for _ in range(5):
        yield {"x": generator.standard_normal((1, 3, 224, 224), np.float32)}


def last_position(outputs: Arrays) -> list[Any]:
    """A decoder's logits and cache for the newest token, which depend on all the earlier ones."""
    return [array[..., -1, :] for array in outputs.values()]


def relative_error(actual: list[Any], expected: list[Any]) -> float:
    """The largest among the outputs, in the Euclidean norm."""
    if [(a.shape, a.dtype) for a in actual] != [(e.shape, e.dtype) for e in expected]:
        return np.inf
    errors = [
        np.linalg.norm(a.astype(np.float64) - e) / max(float(np.linalg.norm(e)), 1e-30)
        for a, e in zip(actual, expected, strict=True)
    ]
    return float(np.max(errors))


def detection_error(actual: list[Any], expected: list[Any]) -> float:
    """How far a detection is from the other side's nearest, as a share of the photo or in score.

    Rounding may swap two close scores, or move one across the threshold. Neither is an error.
    """
    ours, theirs = (
        np.column_stack([scores, boxes / PHOTO_SIDE, labels])
        for boxes, scores, labels in (actual, expected)
    )
    distances = np.abs(ours[:, None] - theirs).max(-1)
    errors = [
        np.minimum(distances.min(axis, initial=np.inf), np.abs(rows[:, 0] - SCORE_THRESHOLD))
        for axis, rows in ((1, ours), (0, theirs))
    ]
    common = min(len(ours), len(theirs))
    ranked = np.abs(ours[:common, 0] - theirs[:common, 0])
    return float(np.concatenate([*errors, ranked]).max(initial=0))


@dataclass(frozen=True)
class Job:
    model: str
    write_model: Callable[[Path], None]
    requests: Callable[[Path], Iterator[Arrays]]  # given the model's path
    compared: Callable[[Arrays], list[Any]] = lambda outputs: list(outputs.values())
    error: Callable[[list[Any], list[Any]], float] = relative_error
    tolerance: float = 1e-3


VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
write_minilm = partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
JOBS = {
    "minilm": Job("minilm", write_minilm, lambda _: sentences(40)),
    "piper": Job("piper", partial(download, "rhasspy/piper-voices", VOICE), phonemes),
    "decoder": Job("decoder", write_decoder, partial(decoding, 20), last_position),
    "decoder-long": Job("decoder", write_decoder, partial(decoding, 2000), last_position),
    "decoder-4bit": Job(
        "decoder-4bit", write_decoder_in_4_bits, partial(decoding, 20), last_position
    ),
    "lstm": Job("lstm", write_lstm, sequences),
    "detector": Job(
        "detector",
        write_detector,
        lambda _: ({"images": photo[None]} for photo in photos()),
        error=detection_error,
    ),
    "resnet50": Job("resnet50", write_resnet, noisy_images),
}
MEMORY_JOB = "minilm-sizes"
ALL_JOBS = {**JOBS, MEMORY_JOB: Job("minilm", write_minilm, lambda _: sentences(1000))}


def paths(name: str, folder: Path) -> tuple[Path, Path]:
    """Where a job's model and its requests are. The latter's arrays are named CALL/INPUT."""
    return folder / f"{ALL_JOBS[name].model}.onnx", folder / f"{name}.requests.npz"


def prepare(name: str, folder: Path) -> None:
    """Writes whichever of a job's two files is missing."""
    job, (model, requests) = ALL_JOBS[name], paths(name, folder)
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / f"{name}.unfinished"
    if not model.exists():
        job.write_model(unfinished)
        unfinished.rename(model)
    if not requests.exists():
        arrays = {
            f"{call}/{key}": array
            for call, request in enumerate(job.requests(model))
            for key, array in request.items()
        }
        with unfinished.open("wb") as file:
            np.savez(file, **arrays)
        unfinished.rename(requests)
