// With zero points p and q, and in arithmetic that wraps,
//
//   sum (a - p)(b - q) = sum ab - p sum b - q sum (a - p)
//
// if padding holds the zero point. The first sum is a contraction of bytes, and the second is a
// constant where b is a weight. A product with little reuse gains nothing from dot products, and
// widens its operands as it reads them.
#include "passes/tensor/narrow_products.hpp"

#include <algorithm>

#include "interpret/reference.hpp"
#include "ir/arithmetic.hpp"
#include "ir/traverse.hpp"
#include "ops/bytes.hpp"
#include "ops/pointwise.hpp"
#include "ops/repeats.hpp"
#include "ops/views.hpp"

namespace frit::passes {
namespace {

using ir::Op;
using ir::Primitive;
using ir::Value;
using ops::Axes;

/// Whether a value follows from constants in a few steps.
bool is_plain_constant(const Value& value) {
  constexpr int most_nodes = 64;
  ir::Values pending{value};
  for (int seen = 0; !pending.empty(); ++seen) {
    const Value node = pending.back();
    pending.pop_back();
    const auto has_symbol = [](const ir::Expr& expr) {
      return (expr->uses & ir::uses_symbol) != 0;
    };
    if (seen == most_nodes || node->primitive == Primitive::input ||
        node->primitive > Primitive::concat ||
        std::ranges::any_of(ir::expressions_of(*node), has_symbol))
      return false;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return true;
}

/// An operand whose zero point is the same for all terms of a sum.
struct ByteOperand : ops::Centred {
  std::optional<int64_t> offset;  ///< the zero point, if it is one known number

  static std::optional<ByteOperand> of(const Value& value, const Axes& summed) {
    const std::optional<Centred> found = ops::as_centred(value);
    if (!found) return std::nullopt;
    ByteOperand operand{*found};
    const Value zeros = ops::compacted(found->zero);
    if (is_plain_constant(zeros)) {
      const ir::Array array = interpret::evaluate(zeros);
      operand.offset = array.integer(0);
      for (int64_t i = 1; operand.offset && i < array.size(); ++i) {
        if (array.integer(i) != *operand.offset) operand.offset.reset();
      }
    }
    if (operand.offset) operand.zero = ir::formula(found->zero->shape, operand.fill());
    const bool is_single = operand.offset || ir::product(zeros->shape).known() == 1;
    if (is_single || (!operand.is_padded() && ops::is_flat_along(operand.zeros()->shape, summed)))
      return operand;
    return std::nullopt;
  }

  [[nodiscard]] ir::Expr fill() const { return ir::constant(source->dtype, {offset.value_or(0)}); }
  [[nodiscard]] const ir::Shape& joint() const {
    return (views.empty() ? source : views.back())->shape;
  }

  /// Compacted, with the joint rank.
  [[nodiscard]] Value zeros() const {
    if (!is_padded()) return ops::compacted(seen(zero));
    return ir::reshape(ops::compacted(zero), ir::Shape(joint().size(), 1));
  }

  /// With the zero point as padding.
  [[nodiscard]] Value bytes() const {
    if (offset || !is_padded()) return seen(source, fill());
    return ops::where(seen(ir::formula(source->shape, ir::truth(true))), seen(source), zeros());
  }

  /// Less the zero point. The arithmetic follows the views, so that only bytes are stored.
  [[nodiscard]] Value widened_late(DType dtype) const {
    return ir::cast(offset == 0 ? bytes() : ops::centred(bytes(), zeros()), dtype);
  }
  [[nodiscard]] Value widened_early(DType dtype) const {
    return seen(ir::cast(ops::centred(source, zero), dtype));
  }

  [[nodiscard]] int64_t largest() const {
    const int64_t low = ir::lowest(source->dtype), high = ir::highest(source->dtype);
    return offset ? std::max(*offset - low, high - *offset) : high - low;
  }

  [[nodiscard]] std::optional<int64_t> flipped_offset() const {
    constexpr int shift = 128;
    return offset ? std::optional(*offset + (source->dtype == i8 ? shift : -shift)) : offset;
  }
  void flip() {
    offset = flipped_offset();
    source = ops::flipped(source);
    zero = ops::flipped(zero);
  }
};

/// The i32 sums of a value of the joint shape, once for each that differs.
Value distinct_sums(const Value& terms, const Axes& summed) {
  const Value core = ops::compacted(terms);
  ir::Shape shape = core->shape;
  for (const int axis : summed) shape[axis] = terms->shape[axis];
  return ir::reduce(Op::add, ir::broadcast(ir::cast(core, i32), shape), summed);
}

Value dot_products(ByteOperand left, ByteOperand right, const ir::Node& node, ByteDots dots) {
  // A weight's zero point costs a sum at run time, and the other's only a constant.
  if (right.flipped_offset() == 0) right.flip();
  const bool are_alike = left.source->dtype == right.source->dtype;
  if (dots == (are_alike ? ByteDots::mixed : ByteDots::alike))
    (right.offset == 0 || left.flipped_offset() == 0 ? left : right).flip();
  using ops::operator*, ops::operator+, ops::operator-;
  const auto scaled = [&](const ByteOperand& by, const Value& terms) {
    return ir::cast(ops::squeeze(by.zeros(), node.axes), i32) * distinct_sums(terms, node.axes);
  };
  ir::Values corrections;
  if (left.offset != 0) corrections.push_back(scaled(left, right.bytes()));
  if (right.offset != 0) corrections.push_back(scaled(right, left.widened_late(i32)));
  Value total = ir::contract(left.bytes(), right.bytes(), node.axes, i32);
  // As the first operand, a correction is computed before the kernel that it then joins.
  for (const Value& correction : corrections) total = -correction + total;
  return total;
}

/// An f32 that holds an integer of at most this size, as an i32.
Value exact_integer(const Value& whole, int64_t largest) {
  using ops::operator+, ops::operator-;
  // From 2^23 on, the last bits of a float count units.
  constexpr double shift = 0x1.8p23;
  constexpr int shift_bits = 0x4b400000, most = 1 << 22;
  return largest < most ? ir::bitcast(whole + shift, i32) - shift_bits : ir::cast(whole, i32);
}

/// How a contraction uses its operands again.
struct Reuse {
  int64_t columns = 1;  ///< the results that share an element of the left one
  int64_t longest = 1;  ///< of the summed axes
  int summed = 0;       ///< those that have several terms

  Reuse(const Value& left, const Value& right, const ir::Node& node) {
    constexpr int64_t many = 1 << 20;
    const ir::Shape lefts = ops::compacted(left)->shape, rights = ops::compacted(right)->shape;
    for (int d = 0; d < left->rank(); ++d) {
      const int64_t size = std::min(many, left->shape[d]->typical);
      if (std::ranges::count(node.axes, d) > 0) {
        longest = std::max(longest, size);
        summed += size > 1 ? 1 : 0;
      } else if (lefts[d].known() == 1 && rights[d].known() != 1) {
        columns = std::min(many, columns * size);
      }
    }
  }
};

Value narrowed_contraction(const ir::Node& node, const Target& target) {
  std::optional<ByteOperand> left = ByteOperand::of(node.inputs[0], node.axes);
  std::optional<ByteOperand> right = ByteOperand::of(node.inputs[1], node.axes);
  if (!left || !right) return nullptr;
  if (is_plain_constant(left->source) && !is_plain_constant(right->source)) std::swap(left, right);
  const Reuse reuse(left->seen(left->source), right->seen(right->source), node);

  // A CPU multiplies floats faster than integers of the same size, and small sums are exact.
  constexpr int64_t exact_in_f32 = 1 << 24, fewest_columns = 8, shortest_run = 16, deep = 64;
  ir::Expr depth = 1;
  for (const int axis : node.axes) depth = depth * left->joint()[axis];
  const int64_t largest = std::min(depth->high, exact_in_f32) * left->largest() * right->largest();
  const bool takes_floats = target.is_cpu && largest < exact_in_f32;
  const DType dtype = takes_floats ? f32 : i32;
  const auto plain = [&](const Value& a, const Value& b) {
    const Value total = ir::contract(a, b, node.axes);
    return takes_floats ? exact_integer(total, largest) : total;
  };
  const bool is_window = reuse.summed > 1;
  if (reuse.columns == 1) {
    const bool is_filter = is_window && is_plain_constant(right->source);
    return plain(left->widened_late(dtype),
                 is_filter ? right->widened_early(dtype) : right->widened_late(dtype));
  }
  const bool is_shallow = reuse.longest < shortest_run && depth->high < deep;
  if (takes_floats && is_window && (is_shallow || reuse.columns < fewest_columns))
    return plain(left->widened_early(dtype), right->widened_early(dtype));
  return dot_products(*left, *right, node, target.byte_dots);
}

Value narrowed(const ir::Node& node, const Target& target) {
  if (node.primitive == Primitive::contract && (node.dtype == i32 || is_byte(node.dtype))) {
    const Value total = narrowed_contraction(node, target);
    return total ? ir::cast(total, node.dtype) : nullptr;
  }
  if (node.primitive != Primitive::reduce || node.op != Op::add || node.dtype != i32)
    return nullptr;
  const std::optional<ByteOperand> pooled = ByteOperand::of(node.inputs[0], node.axes);
  return pooled && !pooled->views.empty()
             ? ir::reduce(Op::add, pooled->widened_late(i32), node.axes)
             : nullptr;
}

}  // namespace

ir::Graph narrow_products(const ir::Graph& graph, const Target& target) {
  std::unordered_map<const ir::Node*, Value> copies;
  return ir::replaced(graph, [&](const Value& original) {
    ir::Values inputs;
    for (const Value& input : original->inputs) inputs.push_back(copies.at(input.get()));
    Value node = ir::with_inputs(original, std::move(inputs));
    if (const Value better = narrowed(*node, target)) {
      if (node->origin) ir::label({better}, *node->origin);
      node = better;
    }
    return copies[original.get()] = node;
  });
}

}  // namespace frit::passes
