#include "onnx/operators/levels.hpp"

#include <algorithm>
#include <cmath>

#include "interpret/reference.hpp"
#include "ir/arithmetic.hpp"
#include "ops/bytes.hpp"
#include "ops/patterns.hpp"
#include "ops/repeats.hpp"

namespace frit::onnx {
namespace {

using ir::Primitive;

/// No rule looks further than this many nodes back.
constexpr int farthest_match = 16;
constexpr int64_t largest_level = 255;

using ops::is_pointwise;

/// An f32 value as i32 or fp8 levels times a scale, which is compacted.
struct Scaled {
  Value levels, scale;

  [[nodiscard]] Value real() const { return affine(widen(levels), scale, nullptr); }
};

std::optional<Scaled> as_scaled(const Value& x, int reach = farthest_match) {
  if (x->dtype != f32 || reach == 0) return std::nullopt;
  if (is_pointwise(x, Op::multiply) && is_pointwise(x->inputs[0], Op::cast) &&
      (x->inputs[0]->inputs[0]->dtype == i32 || is_fp8(x->inputs[0]->inputs[0]->dtype)))
    return Scaled{x->inputs[0]->inputs[0], compacted(x->inputs[1])};
  if (x->primitive != Primitive::view) return std::nullopt;
  const std::optional<Scaled> source = as_scaled(x->inputs[0], reach - 1);
  if (!source) return std::nullopt;
  const bool is_single = ir::product(source->scale->shape).known() == 1;
  if (!x->view.valid.is_true() && (!is_single || x->view.fill != ir::number(f32, 0)))
    return std::nullopt;
  return Scaled{viewed_like(source->levels, *x),
                is_single
                    ? ir::reshape(source->scale, Shape(x->rank(), 1))
                    : compacted(viewed_like(broadcast_to(source->scale, x->inputs[0]->shape), *x))};
}

/// The elements, if the model fixes them and all are finite.
std::optional<ir::Array> finite_constant(const Call& call, const Value& x) {
  if (!call.importer.constant_folder().is_constant(x)) return std::nullopt;
  const ir::Array array = interpret::evaluate(x);
  return array.is_finite() ? std::optional(array) : std::nullopt;
}

/// The most that a sum over these axes reaches if no term is above `term`, up to about 2^31 terms.
int64_t largest_sum(const ir::Node& sum, int64_t term) {
  Expr terms = 1;
  for (const int axis : sum.axes) terms = terms * sum.inputs[0]->shape[axis];
  return std::min(terms->high, ir::highest(i32)) * term;
}

/// A contraction or a sum of dequantised bytes, if no i32 can overflow in it. Otherwise null.
Value integer_sum(const ir::Node& node) {
  Values levels;
  Value scale;
  int64_t term = 1;
  for (const Value& input : node.inputs) {
    const std::optional<Scaled> operand = as_scaled(input);
    if (!operand || !as_centred(operand->levels) ||
        !is_flat_along(operand->scale->shape, node.axes))
      return nullptr;
    levels.push_back(operand->levels);
    const Value own = squeeze(operand->scale, node.axes);
    scale = scale ? scale * own : own;
    term *= largest_level;
  }
  if (largest_sum(node, term) >= ir::highest(i32)) return nullptr;
  return Scaled{count(levels) == 2 ? ir::contract(levels[0], levels[1], node.axes)
                                   : ir::reduce(Op::add, levels[0], node.axes),
                scale}
      .real();
}

/// A contraction of dequantised 8-bit floats, with the scales behind it. Otherwise null.
Value fp8_product(const ir::Node& node) {
  Values levels, scales;
  for (const Value& input : node.inputs) {
    const std::optional<Scaled> operand = as_scaled(input);
    if (!operand || !is_fp8(operand->levels->dtype) ||
        !is_flat_along(operand->scale->shape, node.axes))
      return nullptr;
    levels.push_back(operand->levels);
    scales.push_back(squeeze(operand->scale, node.axes));
  }
  const Value sums = ir::contract(widen(levels[0]), widen(levels[1]), node.axes);
  return affine(affine(sums, scales[0], nullptr), scales[1], nullptr);
}

/// An integer product plus a constant that is a whole number of its steps. Otherwise null.
Value integer_bias(const Call& call, const Value& product, const Value& bias) {
  const std::optional<Scaled> scaled = as_scaled(product);
  if (!scaled) return nullptr;
  const ir::Node* sum = scaled->levels.get();
  while (sum->primitive == Primitive::view) sum = sum->inputs[0].get();
  if (sum->primitive != Primitive::contract || !as_centred(sum->inputs[0]) ||
      !as_centred(sum->inputs[1]))
    return nullptr;
  const Value given = compacted(bias), steps = round(given / scaled->scale);
  const auto room =
      static_cast<double>(ir::highest(i32) - largest_sum(*sum, largest_level * largest_level)) / 2;
  const Value fits = equal(steps * scaled->scale, given) & less(abs(steps), room);
  const std::optional<ir::Array> all_fit =
      finite_constant(call, reduction(Op::bit_and, fits, axis_range(0, fits->rank())));
  if (!all_fit || all_fit->integer(0) == 0) return nullptr;
  return Scaled{affine(scaled->levels, nullptr, astype(steps, i32)), scaled->scale}.real();
}

/// The nodes of earlier operators have an origin.
Value rewritten(const Call& call, const Value& x, int& budget) {
  if (x->origin || x->inputs.empty() || x->primitive > Primitive::contract || --budget < 0)
    return x;
  Values inputs;
  for (const Value& input : x->inputs) inputs.push_back(rewritten(call, input, budget));
  const Value node = ir::with_inputs(x, inputs);
  Value better;
  if (node->primitive >= Primitive::reduce && node->op == Op::add) better = integer_sum(*node);
  if (!better && node->primitive == Primitive::contract) better = fp8_product(*node);
  for (int side = 0; is_pointwise(node, Op::add) && !better && side < 2; ++side)
    better = integer_bias(call, inputs[side], inputs[1 - side]);
  return better ? better : node;
}

/// Quantises to bytes by one known scale and zero point.
class Quantizer {
 public:
  Quantizer(const Call& call, const Expr& scale, Expr zero)
      : call_(call), scale_(ir::formula({}, scale)), zero_(std::move(zero)) {}

  Value operator()(const Value& x) {
    if (Value bytes = moved(x)) return bytes;
    const Value quotient = joined_scales(x, farthest_match);
    return rounded(quotient ? quotient : x / scale_);
  }

 private:
  [[nodiscard]] Value rounded(const Value& quotient) const {
    return to_integer(quotient, zero_.known() == 0 ? nullptr : ir::formula({}, zero_),
                      element_of(zero_->dtype));
  }

  /// Quantising keeps the order of numbers, so what only moves or picks dequantised bytes can work
  /// on bytes. Null for anything else.
  Value moved(const Value& x) {
    constexpr int most_nodes = 4096;
    if (++nodes_ > most_nodes) return nullptr;
    if (x->primitive == Primitive::pointwise) {
      const std::optional<Scaled> scaled = as_scaled(x);
      const std::optional<Centred> bytes = scaled ? as_centred(scaled->levels) : std::nullopt;
      if (!bytes) return nullptr;
      const bool is_same = bytes->views.empty() &&
                           uniform_element(scaled->scale) == scale_->formula &&
                           uniform_element(bytes->zero) == zero_;
      return is_same ? bytes->source : rounded(x / scale_);
    }
    const bool picks =
        x->primitive == Primitive::reduce && (x->op == Op::maximum || x->op == Op::minimum);
    if (!picks && x->primitive != Primitive::view && x->primitive != Primitive::concat)
      return nullptr;
    Values parts;
    for (const Value& input : x->inputs) {
      if (!parts.emplace_back(moved(input))) return nullptr;
    }
    if (picks) return ir::reduce(x->op, parts[0], x->axes);
    if (x->primitive == Primitive::concat) return ir::concat(parts, x->axes[0]);
    if (x->view.fill->op != Op::constant) return nullptr;
    const ir::Array fill = interpret::evaluate(rounded(ir::formula({}, x->view.fill) / scale_));
    return viewed_like(parts[0], *x, ir::constant(fill.dtype, fill.get(0)));
  }

  /// A constant over the scale, or null.
  [[nodiscard]] Value constant_quotient(const Value& x) const {
    const Value quotient = compacted(x) / scale_;
    return finite_constant(call_, quotient) ? quotient : nullptr;
  }

  /// x / scale with no division at run time, if x is made of integers by sums and clamps. Or null.
  Value joined_scales(const Value& x, int reach) {
    if (const std::optional<Scaled> scaled = as_scaled(x)) {
      const Value ratio = constant_quotient(scaled->scale);
      return ratio ? Scaled{scaled->levels, ratio}.real() : nullptr;
    }
    if (reach == 0 ||
        !(is_pointwise(x, Op::add) || is_pointwise(x, Op::maximum) || is_pointwise(x, Op::minimum)))
      return nullptr;
    Values terms{joined_scales(x->inputs[0], reach - 1), joined_scales(x->inputs[1], reach / 4)};
    if (!terms[0] && !terms[1]) return nullptr;
    for (int side = 0; side < 2; ++side) {
      if (!terms[side]) terms[side] = constant_quotient(x->inputs[side]);
      if (!terms[side]) return nullptr;
    }
    return binary(x->op, terms[0], terms[1]);
  }

  const Call& call_;
  Value scale_;
  Expr zero_;
  int nodes_ = 0;
};

}  // namespace

Value dequantized(const Value& x, const Value& scale, const Value& zero) {
  const Value level =
      is_float(x->dtype) ? affine(x, nullptr, zero ? -zero : nullptr) : centred(x, zero);
  return affine(widen(level), scale, nullptr);
}

bool is_dequantized(const Value& x) { return as_scaled(x).has_value(); }

Value with_integer_sums(const Call& call, const Value& result) {
  int budget = 4 * farthest_match;
  return rewritten(call, result, budget);
}

Value to_integer(const Value& x, const Value& zero, Element element) {
  const DType dtype = storage_type(element);
  if (!is_integer(dtype)) refuse("cannot quantise to {}", name_of(dtype));
  const Value shifted = affine(round(x), nullptr, zero);
  if (!is_narrow(element)) return astype(shifted, dtype);
  const int top = 1 << (bits_of(element) - (is_signed(dtype) ? 1 : 0));
  return astype(clip(shifted, is_signed(dtype) ? -top : 0, top - 1), dtype);
}

Value quantized(const Call& call, const Value& x, const Value& scale, const Value& zero,
                Element element) {
  const DType dtype = storage_type(element);
  const std::optional<Expr> step = uniform_element(scale);
  const std::optional<Expr> origin = zero ? uniform_element(zero) : ir::number(dtype, 0);
  // Within these, a level times the scale neither overflows nor loses bits.
  constexpr double smallest = 1e-30, largest = 1e30;
  if (is_narrow(element) || !is_byte(dtype) || !origin || !step ||
      !((*step)->scalar.real > smallest && (*step)->scalar.real < largest))
    return to_integer(x / broadcast_to(scale, x->shape), zero, element);
  // After a ReLU, unsigned bytes have the zero point 0, which needs no arithmetic. `centred` looks
  // through the flip.
  if (dtype == i8 && origin->known() != 0)
    return flipped(Quantizer(call, *step, flipped(ir::formula({}, *origin))->formula)(x));
  return Quantizer(call, *step, *origin)(x);
}

}  // namespace frit::onnx
