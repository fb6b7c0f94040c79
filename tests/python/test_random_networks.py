"""Seeded convolutional networks that branch, join and resize, against ONNX Runtime."""

import os
import random

import numpy as np
import onnx
import pytest

import frit
from harness import assert_matches_peer, parse, save

FIRST, LAST = map(int, os.environ.get("FRIT_TEST_SEEDS", "1..6").split(".."))


class Network:
    """Each value is a name and its channels. All have the same height and width."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.size = [self.random.choice([5, 12, 23, 40]) for _ in range(2)]
        shape = [self.random.choice([1, 1, 2]), self.random.choice([1, 3, 8]), *self.size]
        self.inputs = {"x": self.numbers.standard_normal(shape, np.float32)}
        self.model = parse(f"main (float{shape} x) => () {{}}")
        self.values = [("x", shape[1])]

    def constant(self, array):
        name = f"c{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(array), name))
        return name

    def node(self, op, *inputs, **attributes):
        name = f"v{len(self.model.graph.node)}"
        self.model.graph.node.append(onnx.helper.make_node(op, inputs, [name], **attributes))
        return name

    def pick(self):
        return self.random.choice(self.values[-4:])

    def convolution(self):
        (x, channels), choose = self.pick(), self.random.choice
        groups = choose([1, 1, *(channels // n for n in (1, 2, 4, 8) if channels % n == 0)])
        outputs = groups * choose([1, 2, 4, 8]) if groups > 1 else choose([3, 8, 16, 20, 32, 72])
        side, dilation = choose([1, 1, 3, 3, 5]), choose([1, 1, 1, 2, 13])
        weights = self.numbers.standard_normal((outputs, channels // groups, side, side))
        weights = self.constant(np.float32(weights / weights[0].size ** 0.5))
        window = {"pads": [side // 2 * dilation] * 4, "dilations": [dilation] * 2}
        y = self.node("Conv", x, weights, group=groups, **window)
        return self.node(choose(["Identity", "Relu", "Tanh"]), y), outputs

    def join(self):
        parts = [self.pick() for _ in range(self.random.randint(2, 4))]
        return self.node("Concat", *(x for x, _ in parts), axis=1), sum(n for _, n in parts)

    def part(self):
        x, channels = self.pick()
        begin, end = self.random.choice([(0, (channels + 1) // 2), (channels // 2, channels)])
        return self.node("Slice", x, *(self.constant([n]) for n in (begin, end, 1))), end - begin

    def pool(self):
        x, channels = self.pick()
        return self.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), channels

    def resized(self):
        (x, channels), mode = self.pick(), self.random.choice(["nearest", "linear"])
        x = self.node("AveragePool", x, kernel_shape=[2, 3], strides=[2, 3])
        sizes = self.constant([len(self.inputs["x"]), channels, *self.size])
        rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", x, "", "", sizes, mode=mode, **rule), channels

    def widened(self):
        """A 3x3 convolution with enough channels for Winograd's algorithm."""
        (x, channels), outputs = self.pick(), self.random.choice([16, 24, 40])
        weights = self.numbers.standard_normal((outputs, channels, 3, 3)) / (9 * channels) ** 0.5
        return self.node("Conv", x, self.constant(np.float32(weights)), pads=[1] * 4), outputs

    def transposed(self):
        (x, channels), side, stride = self.pick(), *self.random.choice([(3, 2), (1, 2), (4, 3)])
        weights = self.numbers.standard_normal((channels, 8, side, side)) / channels**0.5
        y = self.node("ConvTranspose", x, self.constant(np.float32(weights)), strides=[stride] * 2)
        return self.node("Slice", y, *map(self.constant, ([0, 0], self.size, [2, 3]))), 8

    def grow(self, layers=None, depth=14):
        usual = [self.convolution] * 5 + [self.join] * 3 + [self.part, self.pool, self.resized]
        layers = layers or usual
        for _ in range(depth):
            value = self.random.choice(layers)()
            if value[1] <= 200:
                self.values.append(value)
        results = {x for x, _ in [*self.values[-2:], self.convolution()]}
        self.model.graph.output.extend(onnx.ValueInfoProto(name=x) for x in sorted(results))
        return self.model


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_a_random_network(seed, device, tmp_path):
    network = Network(seed)
    model = save(network.grow(), tmp_path)
    assert_matches_peer(model, network.inputs, tmp_path, "--device", device, tolerance=5e-5)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_an_outlier_changes_only_the_results_that_depend_on_it(seed, device):
    network = Network(seed)
    network.values.append(network.widened())
    layers = [network.widened] * 4 + [network.convolution, network.transposed, network.join]
    source = network.grow([*layers, network.pool], depth=4)
    source.graph.output.extend(onnx.ValueInfoProto(name=x) for x, _ in network.values[1:-2])
    model, oracle = (frit.load(source.SerializeToString(), d) for d in (device, "reference"))
    x = network.inputs["x"].copy()
    before = {name: y.numpy() for name, y in model(x).items()}
    place = tuple(network.random.randrange(size) for size in x.shape)
    # The interpreter computes by the definitions, so a NaN marks what depends on the element.
    x[place] = np.nan
    is_free = {name: ~np.isnan(y.numpy()) for name, y in oracle(x).items()}
    assert any(free.any() and not free.all() for free in is_free.values())
    for outlier in np.nan, np.inf, 1e12:
        x[place] = outlier
        for name, y in model(x).items():
            free, scale = is_free[name], np.abs(before[name]).max()
            np.testing.assert_allclose(y.numpy()[free], before[name][free], 0, 1e-4 * scale)
            assert not np.isnan(outlier) or np.isnan(y.numpy()[~free]).all()
