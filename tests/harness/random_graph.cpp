#include "tests/harness/random_graph.hpp"

#include <array>
#include <cmath>
#include <random>

#include "ops/ops.hpp"
#include "support/error.hpp"

namespace frit::test {
namespace {

using namespace ops;

constexpr int steps = 14;
constexpr int64_t most_elements = 60000;
constexpr int highest_rank = 5;

class Generator {
 public:
  Generator(unsigned seed, bool symbolic) : engine_(seed), symbolic_(symbolic) {}

  ir::Graph run() {
    Shape first;
    do {
      first.clear();
      for (int axis = between(2, 4); axis > 0; --axis) first.push_back(size());
      if (symbolic_) first[below(count(first))] = ir::symbol(graph_symbol, 1, largest_graph_symbol);
    } while (ir::product(first)->high > most_elements / 4);
    pool_.push_back(input(first));
    while (count(pool_) <= steps) {
      // Mostly chains, which fuse, with some branches, which must not be computed wrongly twice.
      const Value source = below(4) == 0 ? pool_[below(count(pool_))] : pool_.back();
      try {
        const Value next = step(source);
        const int64_t elements = ir::product(next->shape)->high;
        if (next != source && next->rank() >= 1 && next->rank() <= highest_rank && elements > 1 &&
            elements <= most_elements) {
          pool_.push_back(next);
        }
      } catch (const InputError&) {
        continue;  // The operation does not fit this shape.
      }
    }
    graph_.outputs = {pool_.back(), pool_[between(steps / 2, steps)], pool_[between(0, steps)]};
    return graph_;
  }

 private:
  int below(int limit) { return static_cast<int>(engine_() % limit); }
  int between(int low, int high) { return low + below(high - low + 1); }
  int size() {
    constexpr std::array sizes{1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 32, 33, 64, 70};
    return sizes[below(sizes.size())];
  }

  Value input(const Shape& shape) { return graph_.inputs.emplace_back(ir::input(f32, shape)); }

  /// An input or a constant, scaled so that a sum of `terms` products stays near 1.
  Value operand(const Shape& shape, const Expr& terms = 1) {
    if (ir::product(shape)->high > most_elements) refuse("too large");
    const double scale = 1 / std::sqrt(terms->high);
    const auto known = ir::known_shape(shape);
    if (!known || below(3) == 0) return terms->high == 1 ? input(shape) : input(shape) * scale;
    return ir::constant(ir::random_array(f32, *known, scale, engine_()));
  }

  Value partner(const Value& x) {
    for (const Value& earlier : pool_) {
      if (earlier != x && earlier->shape == x->shape && below(2) == 0) return earlier;
    }
    Shape shape = x->shape;
    for (Expr& extent : shape) extent = below(2) == 0 ? extent : 1;
    return operand(shape);
  }

  Value pointwise(const Value& x) {
    switch (below(8)) {
      case 0: return relu(x);
      case 1: return tanh(x);
      case 2: return x * sigmoid(x);
      case 3: return gelu(x);
      case 4: return maximum(x, partner(x));
      case 5: return x * tanh(partner(x));
      case 6: return where(less(iota(x->shape, below(x->rank())), 3), x, partner(x));
      default: return x + partner(x);
    }
  }

  Value rearranged(const Value& x, int axis) {
    Shape shape = x->shape;
    switch (below(9)) {
      case 0: return slice(x, axis, below(2), shape[axis]->high - below(2), between(1, 3));
      case 1: return flip(x, axis);
      case 2: return pad_axis(x, axis, below(3), below(3), ir::number(f32, below(2)));
      case 3: return concatenate({x, pointwise(x)}, axis);
      case 4: return repeat(x, axis, 2);
      case 5:
        shape[axis] = -1;
        shape.insert(shape.begin() + axis + below(2), between(1, 4));
        return reshape_to(x, shape);
      case 6:
        shape.erase(shape.begin() + axis);
        if (shape.empty()) return x;
        shape[below(count(shape))] = -1;
        return reshape_to(x, shape);
      default: return move_axis(x, axis, below(x->rank()));
    }
  }

  Value reduced(const Value& x, int axis) {
    if (x->shape[axis]->low < 1) return x;
    const Axes axes =
        below(3) == 0 && ir::product(x->shape)->low > 0 ? axis_range(axis, x->rank()) : Axes{axis};
    switch (below(6)) {
      case 0: return mean(x, axes, below(2) == 0);
      case 1: return reduction(Op::maximum, x, axes, below(2) == 0);
      case 2: return x - mean(x, axes, true);
      case 3: return softmax(x, {axis});
      case 4: return layer_norm(x, axes, partner(x), nullptr, 0.1);
      default: return cumulative(Op::add, x, axis) * (1 / std::sqrt(x->shape[axis]->high));
    }
  }

  Value multiplied(const Value& x) {
    const Expr& depth = x->shape.back();
    if (x->rank() < 2 || depth->low < 1 || below(2) == 0)
      return matmul(x, operand({depth, size()}, depth));
    const Shape batch = part_of(x->shape, 0, x->rank() - 2);
    if (below(2) == 0) return matmul(x, operand(joined(batch, {depth, size()}), depth));
    const Expr keys = size();
    const Value scores = attention_scores(x, operand(joined(batch, {keys, depth})), nullptr);
    const Value masked = below(2) == 0 ? scores : mask_scores(scores, causal_mask(scores, 0));
    return matmul(attention_weights(masked, false), operand(joined(batch, {keys, size()})));
  }

  Value windowed(const Value& x) {
    if (x->rank() < 3 || !x->shape[1].known() || ir::product(x->shape)->low < 1) return x;
    Window window;
    const bool usual = below(2) == 0;
    for (int axis = 2; axis < x->rank(); ++axis) {
      const int kernel = usual ? 3 : between(1, 4);
      window.kernel.emplace_back(kernel);
      window.strides.push_back(usual ? 1 : between(1, 2));
      window.before.emplace_back(kernel / 2);
      window.after.emplace_back((kernel - 1) / 2);
    }
    const Expr& channels = x->shape[1];
    const Expr taps = ir::product(window.kernel);
    switch (below(6)) {
      case 0: return max_pool(x, window);
      case 1: return average_pool(x, window, below(2) == 0);
      case 2:
        return conv(x, operand(joined({channels, 1}, window.kernel), taps), window, channels->high);
      default:
        return conv(x, operand(joined({size(), channels}, window.kernel), channels * taps), window);
    }
  }

  Value step(const Value& x) {
    const int axis = below(x->rank());
    const int kind = below(20);
    if (kind < 5) return pointwise(x);
    if (kind < 10) return rearranged(x, axis);
    if (kind < 13) return reduced(x, axis);
    if (kind < 16) return multiplied(x);
    if (kind < 19) return windowed(x);
    return take(x, remainder(iota({size()}) * 7 + 3, from_size(x->shape[axis])), axis);
  }

  std::mt19937 engine_;
  bool symbolic_;
  ir::Graph graph_;
  Values pool_;
};

}  // namespace

ir::Graph random_graph(unsigned seed, bool symbolic) { return Generator(seed, symbolic).run(); }

}  // namespace frit::test
