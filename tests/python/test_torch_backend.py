"""torch.compile(backend="frit") beside eager mode: weights, aliases, sizes, draws and fallbacks."""

import copy
import os
import threading

import pytest

import frit

torch = pytest.importorskip("torch", reason="PyTorch is missing; run ./dev test --full")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from frit.torch_backend import FallbackWarning  # noqa: E402

DEVICE = "cuda" if os.environ.get("FRIT_DEVICE", "").startswith("cuda") else "cpu"
NEAR = {"rtol": 1e-4, "atol": 1e-4}

pytestmark = pytest.mark.filterwarnings("error::frit.torch_backend.FallbackWarning")


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def traces(monkeypatch):
    """Has an entry for each time that frit traces a graph."""
    seen, jit = [], frit.jit

    def counting(function, **options):
        def counted(*args, **kwargs):
            seen.append(len(args))
            return function(*args, **kwargs)

        return jit(counted, **options)

    monkeypatch.setattr(frit, "jit", counting)
    return seen


def compiled(function, **options):
    return torch.compile(function, backend="frit", **{"fullgraph": True} | options)


def randn(*shape, **options):
    return torch.randn(*shape, device=DEVICE, **options)


def network():
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 8)
    return nn.Sequential(*layers, *head).to(DEVICE)


def test_training_follows_eager_mode():
    ours, x = network(), randn(4, 3, 9, 9)
    theirs, labels = copy.deepcopy(ours), torch.arange(4, device=DEVICE)
    for model, call in (ours, compiled(ours)), (theirs, theirs):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            functional.cross_entropy(call(x), labels).backward()
            optimizer.step()
    assert_close(ours.state_dict(), theirs.state_dict(), **NEAR)


def step_of_fused_adam(model):
    model[-1].weight.grad = torch.ones_like(model[-1].weight)
    torch.optim.Adam([model[-1].weight], lr=0.5, fused=True).step()


CHANGES = {
    "in place": lambda model: model[0].weight.mul_(2),
    "through data": lambda model: model[0].weight.data[0, 0, 0].add_(1),
    "other data": lambda model: setattr(model[-1].weight, "data", randn(8, 8)),
    "another weight": lambda model: setattr(model[-1].bias, "data", model[0].bias.data),
    "new parameter": lambda model: setattr(model[-1], "weight", nn.Parameter(randn(8, 8))),
    "checkpoint": lambda model: model.load_state_dict(network().state_dict()),
    "statistics": lambda model: (model.train()(randn(4, 3, 9, 9) * 9), model.eval()),
    "fused optimiser": step_of_fused_adam,
    "lists of data": lambda model: torch._foreach_mul_([model[-1].weight.data], 2),
    "DLPack": lambda model: torch.from_dlpack(model[-1].bias.detach()).add_(1),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@torch.no_grad()
def test_a_changed_weight_is_never_stale(change, traces):
    model, x = network().eval(), randn(2, 3, 9, 9)
    fast = compiled(model)
    before = fast(x)
    assert traces == [2]  # the input and the output, as all weights are constants
    for _ in range(3):
        change(model)
        assert_close(fast(x), model(x), **NEAR)
    assert not torch.allclose(before, fast(x), **NEAR) and len(traces) == 2


@torch.no_grad()
def test_weights_that_inductors_freezing_makes_attributes(traces):
    model, x = network().eval(), randn(2, 3, 9, 9)
    counts = torch._dynamo.utils.counters["aot_autograd"]
    before, fast = counts["total"], compiled(lambda x: model(x))
    with torch._inductor.config.patch(freezing=True):
        assert_close(fast(x), model(x), **NEAR)
        assert traces == [2] and counts["total"] == before
        model[0].weight.data.mul_(2)
        assert_close(fast(x), model(x), **NEAR)


def test_operators_on_lists_give_up_the_marks_of_what_they_write(monkeypatch):
    """On a CPU they would do that by themselves, so the test watches the calls."""
    from frit.torch_backend import _list_operators

    _list_operators.watch_list_operators()
    seen, unmark = [], _list_operators._unmark
    monkeypatch.setattr(_list_operators, "_unmark", lambda x: (seen.extend(x), unmark(x)))
    written, read = torch.ones(2, device=DEVICE), torch.ones(2, device=DEVICE)
    torch._foreach_add_([written], [read], alpha=2)
    assert written.tolist() == [3, 3] and len(seen) == 1 and seen[0] is written
    model = network()
    step_of_fused_adam(model)
    assert any(tensor is model[-1].weight for tensor in seen)
    torch._lazy_clone(read)
    assert torch._C._is_cow_tensor(read)
    unmark([read])
    assert not torch._C._is_cow_tensor(read)


@torch.no_grad()
def test_a_change_is_seen_by_each_graph_that_has_the_weight():
    layer, x = nn.Linear(4, 4).to(DEVICE), randn(2, 4)
    first, second = compiled(lambda x: layer(x) + 1), compiled(lambda x: layer(x) * 2)
    first(x), first(x)
    layer.weight.data.add_(1)
    assert_close(second(x), layer(x) * 2)
    assert_close(first(x), layer(x) + 1)


@torch.no_grad()
def test_reading_weights_compiles_nothing(traces):
    model, x = network().eval(), randn(2, 3, 9, 9)
    fast = compiled(model)
    before = fast(x)
    assert_close(model(x), copy.deepcopy(model)(x))
    assert torch.equal(fast(x), before) and len(traces) == 1


@torch.no_grad()
def test_a_pointer_that_is_kept_and_written_later():
    layer, x = nn.Linear(4, 4).to(DEVICE), randn(2, 4)
    first, second = compiled(layer), compiled(lambda x: layer(x) * 2)
    first(x)
    alias = torch.from_dlpack(layer.weight.detach())
    first(x), second(x)
    alias += 1
    assert_close((first(x), second(x)), (layer(x), layer(x) * 2))


@torch.no_grad()
def test_new_weights_at_the_address_of_freed_ones():
    apply, other = compiled(lambda layer, x: layer(x)), compiled(lambda layer, x: layer(x) + 1)
    layer, x = nn.Linear(4, 4, bias=False).to(DEVICE), randn(2, 4)
    apply(layer, x)
    for _ in range(5):
        layer.weight.data = x
        layer.weight.data = randn(4, 4)
        other(layer, x)
        assert_close(apply(layer, x), layer(x))


@torch.no_grad()
def test_weights_that_other_code_can_write_are_not_constants():
    x = torch.randn(2, 4)
    for share, options in (torch.Tensor.numpy, {}), (torch.from_dlpack, {"freeze": False}):
        layer = nn.Linear(4, 4)
        alias, fast = share(layer.weight.detach()), compiled(layer, options=options)
        fast(x)
        alias += 1
        assert_close(fast(x), layer(x))


def test_modules_of_one_class_share_a_graph_and_keep_their_weights():
    layers, x = [nn.Linear(4, 4).to(DEVICE) for _ in range(3)], randn(2, 4)
    apply = compiled(lambda layer, x: layer(x))
    with torch.inference_mode():
        for layer in layers * 2:
            assert_close(apply(layer, x), layer(x))


def test_inputs_are_changed_in_place_and_aliases_are_kept():
    def function(x, y):
        x[1:].mul_(2)
        made = x + y
        return x[0], made, made.t(), made[:, ::2], made.clone(), y.expand(2, 3, 4)

    def aliases(tensors):
        return [
            (
                each.stride(),
                each.storage_offset(),
                [each.data_ptr() == x.data_ptr() for x in tensors],
            )
            for each in tensors
        ]

    base, results = randn(2, 3, 4), []
    for call in compiled(function), function:
        x, y = base.clone()
        results.append((x, y, *call(x, y)))
    assert_close(*results)
    assert aliases(results[0]) == aliases(results[1])


def changes_a_temporary(x):
    made = functional.linear(x, x[0], x[0, 0]).relu_()
    made += x
    return made.masked_fill_(x > 1, 0).transpose(0, 1), made * torch.tensor(2.0), x[1]


def reads_an_alias_of_what_it_changes(x):
    made = x + 1
    row = made[0]
    return made.mul_(2), row + 1


def changes_a_view(x):
    made = x + 1
    made[0] += 1
    return (made,)


def changes_in_another_type(x):
    return ((x + 1).mul_(x.double()),)


def changes_strides(x):
    made = x + 1
    return made.sum(0), made[1], made.as_strided_((4, 4, 3), (1, 4, 16)).unsqueeze_(0) * 2


def changes_its_input_under_autocast(x):
    with torch.autocast(DEVICE, torch.bfloat16), torch.no_grad():
        x.mul_(2)
        product = x.round() @ x.sign()
    return product, x @ x


def switches_modes(x):
    with torch.autocast(DEVICE, torch.bfloat16), torch.no_grad():
        product = x.round() @ x.sign()
    return product, x @ x


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("function", "is_recorded"),
    [
        (changes_a_temporary, True),
        (switches_modes, True),
        (reads_an_alias_of_what_it_changes, False),
        (changes_a_view, False),
        (changes_in_another_type, False),
        (changes_strides, True),
        (changes_its_input_under_autocast, False),
    ],
)
def test_inference_needs_aot_autograd_only_for_what_is_hard(function, is_recorded, mode):
    counts = torch._dynamo.utils.counters["aot_autograd"]
    before, x = counts["total"], randn(3, 4, 4)
    with mode():
        ours, theirs = x.clone(), x.clone()
        assert_close(
            (*compiled(function)(ours), ours), (*function(theirs), theirs), check_stride=True
        )
        assert torch.is_grad_enabled() == (mode is torch.enable_grad)
    assert not torch.is_autocast_enabled(DEVICE) and (counts["total"] == before) == is_recorded


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.float16, 2e-3)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_with_a_bias_and_a_row_that_sees_nothing(dtype, error, dynamic):
    def function(x, table, places, seen):
        bias = torch.where(seen, table[places].permute(2, 0, 1)[None], -torch.inf)
        heads = (part.unflatten(-1, (3, 16)).transpose(1, 2) for part in x.chunk(3, -1))
        return functional.scaled_dot_product_attention(*heads, bias.contiguous())

    x, table, seen = randn(2, 40, 144).to(dtype), randn(9, 3).to(dtype), randn(2, 1, 40, 40) > 0
    seen[0, 0, 5] = False
    places = torch.randint(9, (40, 40), device=DEVICE)
    actual = compiled(function, dynamic=dynamic)(x, table, places, seen)
    expected = function(x.double(), table.double(), places, seen)
    assert_close(actual.double(), expected, rtol=error, atol=error)


def test_cudas_attention_with_a_learnt_mask():
    """frit computes both passes, so a CPU needs no kernel of PyTorch's for them."""
    fused = torch.ops.aten._scaled_dot_product_efficient_attention
    operands = [randn(2, 3, rows, 16, requires_grad=True) for rows in (5, 16, 16)]
    operands.append(randn(5, 16, requires_grad=True))
    actual = compiled(lambda *x: fused(*x[:3], x[3].expand(2, 3, 5, 16), True)[0])(*operands)
    slope, expected = randn(2, 3, 5, 16), functional.scaled_dot_product_attention(*operands)
    assert_close(
        *((y, *torch.autograd.grad(y, operands, slope)) for y in (actual, expected)), **NEAR
    )


def test_cudnns_grid_sample_is_taken_apart():
    from frit.torch_backend._decompositions import decompositions

    x, grid = randn(2, 3, 4, 5, requires_grad=True), randn(2, 6, 7, 2, requires_grad=True)
    expected, slope = functional.grid_sample(x, grid, align_corners=True), randn(2, 3, 6, 7)
    aten, table = torch.ops.aten, decompositions()
    assert_close(table[aten.cudnn_grid_sampler.default](x, grid), expected, **NEAR)
    gradients = table[aten.cudnn_grid_sampler_backward.default](x, grid, slope)
    assert_close(gradients, torch.autograd.grad(expected, (x, grid), slope), **NEAR)


def test_a_gradient_that_starts_inside_the_graph():
    def function(x, weight):
        with torch.enable_grad():
            return x * weight, weight[1:]

    x, weight = randn(3), randn(3, requires_grad=True)
    with torch.no_grad():
        product, _ = compiled(function)(x, weight)
    assert_close(torch.autograd.grad(product.sum(), weight)[0], x)


def test_arguments_that_overlap():
    def function(x, y):
        x.add_(1)
        return x * y

    ours = randn(6)
    theirs = ours.clone()
    assert_close(compiled(function)(ours[:4], ours[2:]), function(theirs[:4], theirs[2:]))
    assert_close(ours, theirs)


@pytest.mark.parametrize("dynamic", [False, True])
def test_inputs_of_any_strides_give_the_strides_of_eager_mode(dynamic):
    def function(x):
        return x.sin(), x.sum(1), x.as_strided((2, 2), (1, 2)) + 1

    x, fast = randn(3, 4, 5, 6), compiled(function, dynamic=dynamic)
    last = x.contiguous(memory_format=torch.channels_last)
    for each in last, x.transpose(0, 3), x[:, 1:, ::2], x[1:], x[:2], x[:1].expand(7, 4, 5, 6):
        assert_close(fast(each), function(each), check_stride=True)


def test_as_strided_of_a_tensor_with_gaps():
    def function(x):
        spaced = torch.empty_strided((3, 2), (4, 1), device=x.device).copy_(x)
        shifted = torch.slice_scatter(x[1:], x[:1] * 2, 0, 0, 1)
        return spaced.as_strided((3,), (4,), 1) + 1, shifted.as_strided((2,), (1,), 1) + 1

    x = randn(3, 2)
    with pytest.warns(FallbackWarning, match="as_strided may read between its elements"):
        assert_close(compiled(function)(x), function(x))


def test_a_result_outlasts_later_calls():
    fast, x = compiled(lambda x: x * 2), randn(100)
    results = [fast(x + number) for number in range(20)]
    assert_close(results, [(x + number) * 2 for number in range(20)])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "bfloat16", "float64"])
def test_dtypes_promote_as_in_eager_mode(dtype):
    def function(x, y, scalar):
        return (
            x + y,
            x * 0.1,
            x * scalar,
            x / 3,
            x > 0.5,
            x + 200,
            x.sum(),
            x.exp(),
            x.to(torch.int8),
        )

    x = (randn(5, 7).abs() * 3).to(getattr(torch, dtype))
    arguments = x, torch.arange(7, dtype=torch.int16, device=DEVICE), torch.tensor(1.5).double()
    assert_close(compiled(function)(*arguments), function(*arguments))


def test_autocast():
    model, x = network(), randn(4, 3, 9, 9)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert_close(compiled(model)(x), model(x), rtol=2e-2, atol=2e-2)


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mix, self.norm = nn.Embedding(50, 32), nn.Linear(32, 96), nn.LayerNorm(32)

    def forward(self, tokens):
        batch, length = tokens.shape
        x = self.table(tokens) + torch.arange(length, device=tokens.device)[:, None] / length
        q, k, v = self.mix(x).view(batch, length, 3, 2, 16).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.norm(x + mixed.transpose(1, 2).flatten(2))[:, 1:].flatten(0, 1)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("kind", ["text", "pictures"])
def test_symbolic_sizes_are_traced_once(kind, trains, traces):
    model = Attending().to(DEVICE) if kind == "text" else network().eval()
    fast = compiled(model, dynamic=True)
    # PyTorch traces a pool again for sizes of the other parity.
    for batch, length in (5, 11), (2, 7), (4, 41), (9, 9):
        x = randn(batch, 3, length, length + 6)
        x = torch.randint(50, (batch, length), device=DEVICE) if kind == "text" else x
        with torch.set_grad_enabled(trains):
            results = [call(x) for call in (fast, model)]
        assert_close(*results, **NEAR)
        if trains:
            seed, weights = torch.randn_like(results[0]), list(model.parameters())
            assert_close(*(torch.autograd.grad(y, weights, seed) for y in results), **NEAR)
    assert len(traces) == 1 + trains


def test_numbers_that_change_between_calls():
    def function(x, count, gain):
        y = x.t().contiguous()
        return x * gain + count, y.stride(0) + x.numel(), x / x.shape[0] ** 0.5

    fast = compiled(function, dynamic=True)
    for size, count, gain in (3, 5, 0.5), (4, -7, 1.5), (9, 2**40, -2.0), (5, 6, 0.25):
        x = randn(size, 8)
        assert_close(fast(x, count, gain), function(x, count, gain))


def test_draws_follow_the_seed_and_differ_from_each_other():
    def draw(x):
        order = torch.randperm(x.shape[0], device=x.device)
        return torch.rand_like(x), torch.rand(x.shape, device=x.device), torch.randn_like(x), order

    fast, x = compiled(draw), randn(20000)
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    torch.manual_seed(1)
    assert_close(fast(x), first, rtol=0, atol=0)
    draws = torch.stack([*first, *second]).float()
    assert_close(torch.corrcoef(draws), torch.eye(8, device=DEVICE), rtol=0, atol=0.04)
    assert draws[0].min() >= 0 and draws[0].max() < 1 and abs(draws[0].mean() - 0.5) < 0.01
    assert abs(draws[2].mean()) < 0.03 and abs(draws[2].std() - 1) < 0.03
    assert torch.equal(first[3].sort().values, torch.arange(20000, device=DEVICE))


@pytest.mark.parametrize("recomputes", [False, True])
def test_dropout_has_one_mask_in_both_passes(recomputes):
    def drop(x):
        return functional.dropout(x, 0.25) * x

    def function(x):
        return torch.utils.checkpoint.checkpoint(drop, x, use_reentrant=False)

    x = torch.ones(20000, device=DEVICE, requires_grad=True)
    with pytest.warns(FallbackWarning) if recomputes else torch.enable_grad():
        y = compiled(function if recomputes else drop)(x)
        y.sum().backward()
    assert_close(x.grad, 2 * y.detach())
    assert abs((y == 0).float().mean() - 0.25) < 0.02 and abs(y.mean() - 1) < 0.03


def test_an_operator_that_frit_lacks_is_named_and_runs_in_pytorch(traces):
    def function(x):
        return torch.lgamma((x * x + 1).t()).sum(0) + x.sum(1)

    x = randn(3, 4)
    with pytest.warns(FallbackWarning, match="aten.lgamma.default runs in PyTorch: frit lacks it"):
        assert_close(compiled(function)(x), function(x))
    assert len(traces) == 2


def test_sizes_that_depend_on_data_and_branches():
    def function(x):
        picked = x[x > 0]
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)) + (picked * 2).sum()

    with pytest.warns(FallbackWarning) as caught:
        fast = compiled(function)
        for x in randn(9), -randn(9).abs(), randn(9).abs():
            assert_close(fast(x), function(x))
    assert any("cond" in str(each.message) for each in caught)


@torch.library.custom_op("frit_tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_a_users_operator_that_writes():
    def function(x):
        y = x + 1
        before = y * 3
        double_(y[1:])
        return before, y - 1

    x = randn(5)
    with pytest.warns(FallbackWarning):
        assert_close(compiled(function)(x), function(x))


def test_resize_runs_between_two_graphs():
    fast = compiled(lambda x: (x + 1).resize_(2, 2) * 2, fullgraph=False)
    assert fast(torch.arange(6.0, device=DEVICE)).tolist() == [[2, 4], [6, 8]]


@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range_is_an_error(index):
    fast, table = compiled(functional.embedding), torch.randn(5, 3)
    with pytest.raises(IndexError, match="aten.embedding.default: an index is out of range"):
        fast(torch.tensor([0, index]), table)
    assert_close(fast(torch.tensor([0, 4]), table), table[[0, 4]])


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_fused_layers_of_pytorch(norm_first):
    layer = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True, norm_first=norm_first)
    layer, x = layer.to(DEVICE).eval(), randn(2, 6, 32)
    padding = torch.arange(6, device=DEVICE) >= torch.tensor([[6], [4]], device=DEVICE)

    def function(x):
        attended = layer.self_attn(x, x, x, key_padding_mask=padding)
        return layer(x), layer(x, src_key_padding_mask=padding), attended

    assert_close(compiled(function)(x), function(x), **NEAR)


@torch.no_grad()
def test_threads_share_a_compiled_function():
    model, inputs, results = network().eval(), randn(4, 2, 3, 9, 9), {}
    fast = compiled(model)
    fast(inputs[0])

    @torch.no_grad()
    def work(number):
        results[number] = [fast(inputs[number]) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert_close(results, {number: [model(x)] * 20 for number, x in enumerate(inputs)}, **NEAR)


@pytest.mark.skipif(DEVICE != "cuda", reason="FRIT_DEVICE is not cuda")
def test_work_is_ordered_on_the_current_stream():
    fast, large = compiled(lambda x: x * 2 + 1), randn(4096, 4096)
    for stream in torch.cuda.current_stream(), torch.cuda.Stream():
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for number in range(5):
                x = (large @ large)[0] + number
                assert_close(fast(x), x * 2 + 1)


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="frit has no option 'epilogue_fusion'; choose from freeze"):
        compiled(torch.sin, options={"epilogue_fusion": True})(randn(2))


def test_a_buffer_whose_data_is_replaced():
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.ones(5))

        def forward(self, x):
            self.count.data = self.count + 1
            return x * self.count

    compiled = torch.compile(Counter(), backend="frit")
    with torch.no_grad(), pytest.warns(FallbackWarning, match="set_"):
        assert [compiled(torch.ones(5))[0].item() for _ in range(2)] == [2, 3]
