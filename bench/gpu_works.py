"""What the GPU benchmark runs: each work as an ONNX file for frit and as a PyTorch callable."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import torch._inductor.config
from onnx import TensorProto, helper, numpy_helper

import export_models
import quantised_models
import service_jobs

MODELS = ("resnet50", "efficientnet_b2", "bert_base", "vit_b_16")
# These have depthwise or grouped convolutions, and channel shuffles.
LIGHT_MODELS = ("convnext_tiny", "resnext50_32x4d", "mobilenet_v3_large", "shufflenet_v2_x1_0")
# No kernel or cost was chosen with these in view.
HELD_OUT_MODELS = ("densenet169", "vgg16_bn", "regnet_y_3_2gf", "swin_t", "mnasnet1_3", "vit_l_32")
GEMMS = ((128, 352, 2112), (1024, 1024, 1024), (4096, 4096, 4096), (8192, 8192, 8192))
ATTENTION = (4, 32, 4096, 128)
LONG_CACHE = (1, 32, 32768, 128)
MODEL_LIMIT = 5e-4  # in f32, for networks with calibrated random weights
F64_LIMIT = 1e-14
EXACT = 1e-300
FOUR_BIT_WEIGHTS = (8192, 28672)
LSTM_STEPS = 200
STREAM = (65536, 4096)  # 1 GiB of f32


@dataclass
class Prepared:
    """A work that is ready to be checked and timed."""

    model: Path
    inputs: Path
    expected: torch.Tensor
    peer: Callable[[], torch.Tensor]
    flags: list[str] = field(default_factory=list)
    # What PyTorch computes at the same precision. frit's error may be `slack` times its error.
    rival: torch.Tensor | None = None
    slack: float = 2
    # The bytes that the peer moves for each that frit does, where they do different work.
    peer_share: float = 1.0
    # Times a peer that is not PyTorch's for some seconds, and gives the microseconds of one call.
    timer: Callable[[float], float] | None = None
    replays: bool = True  # whether the peer is captured as a CUDA graph
    limit: float | None = None  # on the error, if there is no rival
    peer_work: "Prepared | None" = None  # where the peer is frit on another model


@dataclass(frozen=True)
class Work:
    name: str
    group: str
    peer: str
    prepare: Callable[[Path], Prepared]
    device: str = "cuda"
    goal: float = 0  # the speed, relative to the peer, that it should reach
    peer_device: str = ""  # where the peer is frit itself


def write_model(
    folder: Path, nodes: list[onnx.NodeProto], inputs: dict[str, torch.Tensor], opset: int = 18
) -> tuple[Path, Path]:
    """Saves a graph whose output is "y", and its inputs."""
    arrays = {name: value.cpu().numpy() for name, value in inputs.items()}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    ]
    graph = helper.make_graph(nodes, "work", ports, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    onnx.save(model, folder / "work.onnx")
    np.savez(folder / "inputs.npz", **arrays)
    return folder / "work.onnx", folder / "inputs.npz"


def prepare_model(
    name: str, batch: int, folder: Path, compile_peer: bool = True, precision: str = "f16"
) -> Prepared:
    """With "tf32", the peer keeps PyTorch's defaults, which round the convolutions' operands."""
    dtype = torch.float16 if precision == "f16" else torch.float32
    # Without gradients PyTorch's attention takes a fused path that it cannot export.
    with torch.enable_grad():
        path = export_models.export(name, folder, batch)
    with np.load(folder / f"{name}.expected.npz") as outputs:
        expected = torch.from_numpy(outputs[outputs.files[0]]).cuda()
    module, inputs = export_models.build(name, batch)
    module = module.to(device="cuda", dtype=dtype, memory_format=torch.channels_last)
    arguments = [
        value.to("cuda", dtype).contiguous(memory_format=torch.channels_last)
        if value.is_floating_point()
        else value.cuda()
        for value in inputs.values()
    ]
    rival = module(*arguments)
    torch._inductor.config.freezing = True
    peer = torch.compile(module) if compile_peer else module
    inputs_path = folder / f"{name}.inputs.npz"
    return Prepared(
        path, inputs_path, expected, lambda: peer(*arguments), ["--precision", precision], rival
    )


def prepare_full_model(name: str, folder: Path, flags: tuple[str, ...] = ()) -> Prepared:
    """In f32, against ONNX Runtime's results and tinygrad's time on the same OpenCL driver."""
    with torch.enable_grad():
        path = export_models.export(name, folder, 1)
    with np.load(folder / f"{name}.expected.npz") as outputs:
        expected = torch.from_numpy(outputs[outputs.files[0]]).cuda()
    inputs = folder / f"{name}.inputs.npz"

    def time_tinygrad(seconds: float) -> float:
        script = Path(__file__).with_name("tinygrad_opencl.py")
        return float(subprocess.check_output([sys.executable, script, path, inputs, str(seconds)]))

    return Prepared(
        path,
        inputs,
        expected,
        lambda: expected,
        list(flags),
        timer=time_tinygrad,
        limit=MODEL_LIMIT,
    )


def prepare_full_gemm(size: int, folder: Path) -> Prepared:
    torch.backends.cuda.matmul.allow_tf32 = False
    a, b = (torch.randn(size, size, device="cuda") for _ in range(2))
    files = write_model(folder, [helper.make_node("MatMul", ["a", "b"], ["y"])], {"a": a, "b": b})
    return Prepared(*files, a.double() @ b.double(), lambda: a @ b)


def prepare_f32_gemm(size: int, folder: Path) -> Prepared:
    """Its error may be no larger than the peer's."""
    work = prepare_full_gemm(size, folder)
    return replace(work, rival=work.peer(), slack=1)


def prepare_f64_gemm(size: int, folder: Path) -> Prepared:
    a, b = (torch.randn(size, size, device="cuda").double() for _ in range(2))
    files = write_model(folder, [helper.make_node("MatMul", ["a", "b"], ["y"])], {"a": a, "b": b})
    return Prepared(*files, a @ b, lambda: a @ b, limit=F64_LIMIT)


def prepare_gemm(m: int, n: int, k: int, folder: Path) -> Prepared:
    a = torch.randn(m, k, device="cuda").half()
    b = torch.randn(k, n, device="cuda").half()
    files = write_model(folder, [helper.make_node("MatMul", ["a", "b"], ["y"])], {"a": a, "b": b})
    return Prepared(*files, a.float() @ b.float(), lambda: a @ b, rival=a @ b)


def prepare_byte_gemm(size: int, transposed: bool, folder: Path) -> Prepared:
    """With a `transposed` right operand, both have their depth adjacent, as tensor cores need."""
    a, b = (torch.randint(-128, 128, (size, size), device="cuda").char() for _ in range(2))
    nodes = [
        helper.make_node("Transpose" if transposed else "Identity", ["b"], ["right"]),
        helper.make_node("MatMulInteger", ["a", "right"], ["y"]),
    ]
    files = write_model(folder, nodes, {"a": a, "b": b})
    right = b.T if transposed else b
    return Prepared(
        *files, a.double() @ right.double(), lambda: torch._int_mm(a, right), limit=EXACT
    )


def prepare_fp8_gemm(size: int, result: torch.dtype, folder: Path) -> Prepared:
    a, b = (torch.randn(size, size, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
    scale = torch.tensor(0.3, device="cuda")
    to = TensorProto.BFLOAT16 if result is torch.bfloat16 else TensorProto.FLOAT
    nodes = [
        helper.make_node("DequantizeLinear", ["a", "scale"], ["left"]),
        helper.make_node("DequantizeLinear", ["b", "scale"], ["rows"]),
        helper.make_node("Transpose", ["rows"], ["right"]),
        helper.make_node("MatMul", ["left", "right"], ["sums"]),
        helper.make_node("Cast", ["sums"], ["y"], to=to),
    ]
    inputs = {"a": a.view(torch.uint8), "b": b.view(torch.uint8), "scale": scale}
    path, arrays = write_model(folder, nodes, inputs, opset=21)
    model = onnx.load(path)
    for port in model.graph.input[:2]:
        port.type.tensor_type.elem_type = TensorProto.FLOAT8E4M3FN
    onnx.save(model, path)
    peer = partial(torch._scaled_mm, a, b.T, scale, scale, out_dtype=result)
    return Prepared(path, arrays, a.double() @ b.double().T * scale**2, peer, rival=peer())


def prepare_4_bit_product(rows: int, block: int, folder: Path) -> Prepared:
    """MatMulNBits in f16, beside the same weights in f16."""
    depth, columns = FOUR_BIT_WEIGHTS
    x = torch.randn(rows, depth, device="cuda").half()
    codes = torch.randint(0, 16, (columns, depth // block, block), device="cuda").byte()
    scales = (0.01 * torch.randn(columns, depth // block, 1, device="cuda")).half()
    attributes: dict[str, Any] = {"K": depth, "N": columns, "bits": 4, "block_size": block}
    node = helper.make_node(
        "MatMulNBits", ["x", "codes", "scales"], ["y"], domain="com.microsoft", **attributes
    )
    path, inputs = write_model(folder, [node], {"x": x})
    model = onnx.load(path)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    stored = {"codes": codes[..., ::2] + 16 * codes[..., 1::2], "scales": scales[..., 0]}
    for name, value in stored.items():
        model.graph.initializer.append(numpy_helper.from_array(value.cpu().numpy(), name))
    onnx.save(model, path)
    exact = ((codes.float() - 8) * scales).reshape(columns, depth)
    weights = exact.half()
    return Prepared(path, inputs, x.float() @ exact.T, lambda: x @ weights.T, rival=x @ weights.T)


def prepare_quantised_model(name: str, batch: int, folder: Path) -> Prepared:
    """Beside the float model in f16. It must be nearer to ONNX Runtime's result than that is."""
    with torch.enable_grad():
        path = quantised_models.quantise(name, folder, batch)
    source, inputs = folder / f"{name}.source.onnx", folder / f"{name}.inputs.npz"
    with np.load(inputs) as arrays:
        expected, unquantised = (
            torch.from_numpy(onnxruntime.InferenceSession(model).run(None, dict(arrays))[0]).cuda()
            for model in (path, source)
        )
    half = Prepared(source, inputs, unquantised, lambda: unquantised, ["--precision", "f16"])
    limit = float((unquantised - expected).norm() / expected.norm())
    return Prepared(path, inputs, expected, lambda: expected, limit=limit, peer_work=half)


def prepare_attention(folder: Path) -> Prepared:
    q, k, v = (torch.randn(ATTENTION, device="cuda").half() for _ in range(3))
    scale = helper.make_tensor("scale", TensorProto.FLOAT16, [], [ATTENTION[-1] ** -0.5])
    nodes = [
        helper.make_node("Constant", [], ["scale"], value=scale),
        helper.make_node("Transpose", ["k"], ["transposed"], perm=[0, 1, 3, 2]),
        helper.make_node("MatMul", ["q", "transposed"], ["products"]),
        helper.make_node("Mul", ["products", "scale"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    attend = partial(
        torch.nn.functional.scaled_dot_product_attention,
        scale=float(np.float16(ATTENTION[-1] ** -0.5)),
    )
    files = write_model(folder, nodes, {"q": q, "k": k, "v": v})
    expected = attend(q.float(), k.float(), v.float())
    return Prepared(*files, expected, lambda: attend(q, k, v), rival=attend(q, k, v))


def prepare_fused_attention(
    shape: tuple[int, ...], queries: int, causal: bool, folder: Path
) -> Prepared:
    """ONNX's Attention operator, over keys and values of this shape."""
    q = torch.randn(*shape[:2], queries, shape[3], device="cuda").half()
    k, v = (torch.randn(shape, device="cuda").half() for _ in range(2))
    node = helper.make_node("Attention", ["q", "k", "v"], ["y"], is_causal=int(causal))
    attend = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=causal)
    files = write_model(folder, [node], {"q": q, "k": k, "v": v}, opset=23)
    expected = attend(q.float(), k.float(), v.float())
    return Prepared(*files, expected, lambda: attend(q, k, v), rival=attend(q, k, v))


def prepare_lstm(batch: int, folder: Path) -> Prepared:
    """The LSTM of the services, whose batch and length are open, at each side's default f32."""
    with torch.enable_grad():
        service_jobs.write_lstm(folder / "lstm.onnx")
    x = torch.randn(batch, LSTM_STEPS, service_jobs.LSTM_INPUTS)
    np.savez(folder / "inputs.npz", x=x.numpy())
    expected = service_jobs.build_lstm().double()(x.double())[0].cuda()
    module, x = service_jobs.build_lstm().cuda(), x.cuda()
    return Prepared(folder / "lstm.onnx", folder / "inputs.npz", expected, lambda: module(x)[0])


def prepare_stream(
    op: str, function: Callable[[torch.Tensor], torch.Tensor], folder: Path
) -> Prepared:
    x = torch.randn(STREAM, device="cuda")
    copy = torch.empty_like(x)
    files = write_model(folder, [helper.make_node(op, ["x"], ["y"])], {"x": x})
    expected = function(x)
    share = 2 * x.numel() / (x.numel() + expected.numel())
    # In a graph, a copy is a fifth slower.
    return Prepared(*files, expected, lambda: copy.copy_(x), peer_share=share, replays=False)


def portable_works() -> list[Work]:
    """For the OpenCL and Vulkan drivers of the same GPU."""
    full, half = partial(prepare_full_gemm, 4096), partial(prepare_gemm, 4096, 4096, 4096)
    resnet = partial(prepare_full_model, "resnet50")
    works = [
        Work("opencl: GEMM 4096^3, f32", "opencl", "cuBLAS, no TF32", full, "opencl", 0.7),
        Work("opencl: resnet50, f32", "opencl", "tinygrad on OpenCL", resnet, "opencl", 2),
        Work("vulkan: GEMM 4096^3, f16", "vulkan", "cuBLAS", half, "vulkan", 0.35),
    ]
    beside_cuda = partial(Work, peer="frit on cuda", device="vulkan", goal=0.5, peer_device="cuda")
    for name in MODELS:
        network = partial(prepare_model, name, 32, compile_peer=False)
        works.append(beside_cuda(f"vulkan: {name}, f16, batch 32", "vulkan", prepare=network))
    stream = partial(prepare_stream, "Sigmoid", torch.sigmoid)
    for device in ("opencl", "vulkan"):
        works.append(Work(f"{device}: Sigmoid, 1 GiB", device, "device copy", stream, device, 0.85))
        for name in ("resnet50", "efficientnet_b2", "bert_base"):
            check = partial(prepare_full_model, name)
            if (device, name) != ("opencl", "resnet50"):
                works.append(Work(f"{device}: {name}", device, "", check, device))
            if device == "opencl" and name != "bert_base":
                images = partial(check, flags=("--images",))
                works.append(Work(f"{device}: {name}, images", device, "", images, device))
    return works


def wide_works() -> list[Work]:
    """For f32 and f64 on tensor cores."""
    resnet = partial(prepare_model, "resnet50", 32, precision="tf32")
    return [
        Work(
            "f32 GEMM 4096^3", "wide", "cuBLAS, no TF32", partial(prepare_f32_gemm, 4096), goal=1.6
        ),
        Work("f64 GEMM 4096^3", "wide", "cuBLAS", partial(prepare_f64_gemm, 4096), goal=0.8),
        Work("resnet50 in tf32, batch 32", "wide", "torch.compile", resnet, goal=1.2),
    ]


def byte_works() -> list[Work]:
    """For operands of 8 bits or fewer."""
    work = partial(Work, group="bytes", goal=0.95)
    integers, floats = partial(prepare_byte_gemm, 4096), partial(prepare_fp8_gemm, 4096)
    resnet = partial(prepare_quantised_model, "resnet50.qdq", 32)
    return [
        work("int8 GEMM 4096^3", peer="torch._int_mm", prepare=partial(integers, True)),
        work("int8 GEMM 4096^3, row-major", peer="torch._int_mm", prepare=partial(integers, False)),
        *(
            work(f"fp8 GEMM 4096^3 to {name}", peer="torch._scaled_mm", prepare=partial(floats, to))
            for name, to in (("bf16", torch.bfloat16), ("f32", torch.float32))
        ),
        *(
            Work(
                f"4-bit weights in blocks of {block}, {rows} rows",
                "bytes",
                "cuBLAS in f16",
                partial(prepare_4_bit_product, rows, block),
                goal=3,
            )
            for block in (128, 32)
            for rows in (1, 16)
        ),
        Work("resnet50 in int8, batch 32", "bytes", "frit in f16", resnet, goal=1.35),
        *(
            Work(f"{device}: int8 GEMM 4096^3", device, "", partial(integers, True), device)
            for device in ("opencl", "vulkan")
        ),
    ]


def nak_works() -> list[Work]:
    """For code from Mesa's compiler, beside that from NVRTC."""
    full, half = partial(prepare_full_gemm, 4096), partial(prepare_gemm, 4096, 4096, 4096)
    stream = partial(prepare_stream, "Sigmoid", torch.sigmoid)
    beside_cuda = partial(Work, group="nak", peer="frit on cuda", device="nak", peer_device="cuda")
    return [
        beside_cuda("nak: GEMM 4096^3, f32", prepare=full, goal=0.5),
        Work("nak: GEMM 4096^3, f16", "nak", "cuBLAS", half, "nak"),
        Work("nak: Sigmoid, 1 GiB", "nak", "device copy", stream, "nak", 0.8),
        *(
            beside_cuda(f"nak: {name}", prepare=partial(prepare_full_model, name))
            for name in ("resnet50", "bert_base")
        ),
    ]


def all_works() -> list[Work]:
    works = [
        Work(f"{name}, batch {n}", f"batch{n}", "torch.compile", partial(prepare_model, name, n))
        for n in (1, 32)
        for name in MODELS
    ]
    works += [
        Work(f"{name}, batch 32", group, "torch.compile", partial(prepare_model, name, 32))
        for group, names in (("light", LIGHT_MODELS), ("held_out", HELD_OUT_MODELS))
        for name in names
    ]
    unet = partial(prepare_model, "unet", 1)
    works.append(Work("U-Net, 512x512", "unet", "torch.compile", unet, goal=1.3))
    works += [
        Work(f"GEMM {m}x{n}x{k}", "gemm", "cuBLAS", partial(prepare_gemm, m, n, k))
        for m, n, k in GEMMS
    ]
    shape = "x".join(map(str, ATTENTION))
    works.append(Work(f"attention {shape}", "attention", "PyTorch", prepare_attention))
    causal = partial(prepare_fused_attention, ATTENTION, ATTENTION[2], True)
    works.append(Work(f"causal attention {shape}", "attention", "PyTorch", causal, goal=1))
    cache = "x".join(map(str, LONG_CACHE))
    decoding = partial(prepare_fused_attention, LONG_CACHE, 1, False)
    works.append(Work(f"one query over {cache}", "attention", "PyTorch", decoding, goal=1))
    works += [
        Work(f"LSTM, {n}x{LSTM_STEPS} steps", "loop", "cuDNN", partial(prepare_lstm, n))
        for n in (1, 32, 256)
    ]
    streams: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "Sigmoid": torch.sigmoid,
        "Softmax": partial(torch.softmax, dim=-1),
        "ReduceMin": torch.min,
    }
    works += [
        Work(f"{op}, 1 GiB", "stream", "device copy", partial(prepare_stream, op, function))
        for op, function in streams.items()
    ]
    works += [
        Work(
            f"{name}, batch 1", "accuracy", "", partial(prepare_model, name, 1, compile_peer=False)
        )
        for name in (*MODELS, "mobilenet_v2")
    ]
    return works + wide_works() + byte_works() + portable_works() + nak_works()
