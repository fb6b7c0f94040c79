"""PyTorch's samples of each core ATen operator, forwards and backwards, through torch.compile."""

import os
import random

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is missing; run ./dev test --full")
pytest.importorskip("expecttest", reason="expecttest is missing; run ./dev test --full")

import torch_samples  # noqa: E402

DEVICE = "cuda" if os.environ.get("FRIT_DEVICE", "").startswith("cuda") else "cpu"

# The core operators whose samples have their own name.
SAME = """abs acos acosh add addmm amax amin any arange argmax argmin as_strided asin asinh atan
    atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor bmm cat ceil clamp clone
    constant_pad_nd cos cosh cumsum diagonal empty empty_strided eq erf exp expand expm1 fill flip
    floor fmod full full_like gather ge grid_sampler_2d gt index_put index_select isinf isnan le log
    log10 log1p log2 logical_and logical_not logical_or logical_xor lt masked_scatter
    max_pool2d_with_indices_backward maximum mean minimum mm mul native_layer_norm
    _native_batch_norm_legit ne neg nonzero permute pow prod randn reciprocal remainder repeat
    round rsqrt scalar_tensor scatter scatter_add select select_scatter sigmoid sign sin sinh slice
    slice_scatter sort split_with_sizes sqrt sub sum tan tanh topk trunc unsqueeze var view
    where""".split()  # noqa: SIM905
# The others, with the samples that reach them. F stands for nn.functional.
REACHED_BY = {
    "_adaptive_avg_pool2d _adaptive_avg_pool2d_backward": "F.adaptive_avg_pool2d",
    "_adaptive_avg_pool3d": "F.adaptive_avg_pool3d",
    "_cdist_forward": "cdist",
    "_embedding_bag": "F.embedding_bag",
    "_fft_c2r _fft_r2c": "fft.irfft fft.rfft",
    "_local_scalar_dense": "item",
    "_log_softmax _softmax": "log_softmax softmax",
    "_native_batch_norm_legit_no_training": "F.batch_norm",
    "_pdist_forward": "F.pdist",
    "_to_copy": "double long bool half",
    "adaptive_avg_pool1d": "F.adaptive_avg_pool1d",
    "alias": "alias_copy",
    "avg_pool1d avg_pool3d": "F.avg_pool1d F.avg_pool3d",
    "avg_pool2d avg_pool2d_backward": "F.avg_pool2d",
    "col2im": "F.unfold",
    "convolution convolution_backward": "F.conv1d F.conv2d F.conv3d F.conv_transpose1d "
    "F.conv_transpose2d F.conv_transpose3d",
    "div": "div.no_rounding_mode div.trunc_rounding div.floor_rounding",
    "elu gelu hardtanh leaky_relu relu": "F.elu F.gelu F.hardtanh F.leaky_relu F.relu",
    "embedding embedding_dense_backward": "F.embedding",
    "index": "__getitem__",
    "max min": "max.reduction_with_dim min.reduction_with_dim",
    "max_pool2d_with_indices max_pool3d_with_indices": "F.max_pool2d F.max_pool3d",
    "native_group_norm native_group_norm_backward": "F.group_norm",
    "native_layer_norm_backward": "F.layer_norm",
    "reflection_pad1d reflection_pad2d reflection_pad3d": "F.pad.reflect",
    "replication_pad2d replication_pad3d": "F.pad.replicate F.pad.replicate_negative",
    "scatter_reduce": "scatter_reduce.sum scatter_reduce.prod scatter_reduce.mean "
    "scatter_reduce.amin scatter_reduce.amax",
    "squeeze": "squeeze squeeze.multiple",
    "upsample_bilinear2d upsample_nearest2d": "F.interpolate.bilinear F.interpolate.nearest",
}
# These have no samples that can be compared, and test_torch_backend.py has them.
UNSAMPLED = """copy native_dropout rand randperm resize_ sym_is_contiguous sym_numel sym_size
    sym_storage_offset sym_stride""".split()  # noqa: SIM905
# Beyond core ATen: the operators that frit has a rule for.
FURTHER = """F.scaled_dot_product_attention F.adaptive_max_pool2d F.adaptive_max_pool3d F.silu
    F.hardswish F.hardsigmoid F.grid_sample F.cross_entropy F.instance_norm F.rms_norm
    grid_sampler_3d addmv baddbmm dot mv all as_strided_scatter bitwise_left_shift
    bitwise_right_shift clamp_max clamp_min copysign cumprod diagonal_scatter exp2 floor_divide
    hypot index_add linalg.vector_norm logaddexp logsumexp masked_fill max.reduction_no_dim new_full
    new_ones ones_like roll sgn signbit split stack t transpose tril triu unbind unfold var_mean
    zeros_like torch.ops.aten._safe_softmax.default
    fmax fmin narrow_copy permute_copy unbind_copy view_copy
    """.split()  # noqa: SIM905
NAMES = [
    name.replace("F.", "nn.functional.")
    for name in [*SAME, *" ".join(REACHED_BY.values()).split(), *FURTHER]
]
WITHOUT_VALUES = "empty", "empty_strided", "randn"
# These give the right values, but run in PyTorch: a size depends on data, or a tensor is complex.
MASKED = {"aten.index.Tensor", "aten.index_put.default"}
LEFT = {"nonzero": {"aten.nonzero.default"}, "__getitem__": MASKED, "index_put": MASKED}
if DEVICE != "cpu":  # some samples of these make a tensor on the host
    for maker in "new_full", "new_ones", "ones_like", "zeros_like", "full_like":
        LEFT[maker] = {f"aten.{maker}.default"}
COMPLEX = "fft.irfft", "fft.rfft"
ONLY_FIXED_SIZES = ["max_pool2d_with_indices_backward"]  # Dynamo cannot trace it otherwise


def check(name, most=None, **options):
    has_values = name not in WITHOUT_VALUES
    left = torch_samples.check(name, DEVICE, most, has_values=has_values, **options)
    if not options.get("trains", True):  # only then do the look-ups have samples with max_norm
        left.discard("aten.embedding_renorm.default")
    assert name in COMPLEX or left <= LEFT.get(name, set())


def test_each_core_operator_has_samples():
    listed = {*SAME, *" ".join(REACHED_BY).split(), *UNSAMPLED}
    assert torch_samples.core_operators() - listed == set()


def test_a_seeded_choice_of_operators():
    for name in random.Random(0).sample(NAMES, 40):
        check(name, 4)
        check(name, 4, trains=False)


@pytest.mark.full
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("trains", [True, False])
def test_all_samples(name, trains):
    check(name, trains=trains)


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in NAMES if name not in ONLY_FIXED_SIZES])
def test_some_samples_with_symbolic_sizes(name):
    check(name, 4, dynamic=True)
