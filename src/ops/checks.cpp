#include "ops/checks.hpp"

#include <algorithm>
#include <limits>

#include "ir/element.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

/// The least and the greatest of some integers.
std::pair<int64_t, int64_t> extremes_of(const ir::Array& array) {
  constexpr int64_t largest = std::numeric_limits<int64_t>::max();
  std::pair extremes{largest, -largest - 1};
  for (int64_t position = 0, size = array.size(); position < size; ++position) {
    int64_t number = array.get(position).integer;
    if (array.dtype == u64 && number < 0) number = largest;
    extremes = {std::min(extremes.first, number), std::max(extremes.second, number)};
  }
  return extremes;
}

/// Writes an element of a node as an expression, for the sake of its bounds. What is read from
/// memory, or lies too deep, is an unknown.
class BoundsProver {
 public:
  Expr element(const Value& node, const Exprs& at) {
    constexpr int64_t largest_table = 1 << 22;
    if (--steps_ < 0 || is_float(node->dtype)) return ir::value(unknowns_++, node->dtype);
    switch (node->primitive) {
      case ir::Primitive::check: return element(node->inputs[0], at);
      case ir::Primitive::constant: {
        if (node->dtype == u64 || node->data.size() == 0 || node->data.size() > largest_table)
          break;
        const auto [low, high] = extremes_of(node->data);
        return ir::cast(ir::index_value(unknowns_++, low, high), node->dtype);
      }
      case ir::Primitive::formula:
      case ir::Primitive::pointwise:
      case ir::Primitive::view: {
        const Expr whole = ir::element_of(*node, node->dtype, [&](int input, const Exprs& indices) {
          return element(node->inputs[input], indices);
        });
        return ir::substitute(whole, ir::bind(ir::axes_of(node->shape), at));
      }
      default: break;
    }
    return ir::value(unknowns_++, node->dtype);
  }

 private:
  int steps_ = 64;
  int unknowns_ = 0;
};

}  // namespace

Value checked(std::string_view subject, const Value& numbers, const Value& source, int axis,
              Counting kind) {
  if (!is_integer(numbers->dtype))
    refuse("{} must be an integer, but got {}", subject, describe(numbers));
  if (ir::product(numbers->shape).known() == 0) return numbers;
  ir::Check check{std::string(subject), kind, axis, source->shape.at(axis)};
  Exprs known;
  if (numbers->primitive == ir::Primitive::constant) {
    const auto [low, high] = extremes_of(numbers->data);
    known = {low, high};
  } else {
    known = {ir::widened_index(BoundsProver().element(numbers, ir::axes_of(numbers->shape)))};
  }
  if (std::ranges::all_of(
          known, [&](const Expr& number) { return Tracing::decide(check.admits(number)) == true; }))
    return numbers;
  for (const Expr& number : known) {
    if (number.known() && check.size.known() && check.admits(number).is_false() &&
        ir::product(numbers->shape)->low > 0)
      throw IndexError(check.complaint(std::to_string(number->low), {}));
  }
  if (check.size.known() == 0 && kind != Counting::length && ir::product(numbers->shape)->low > 0)
    throw IndexError(check.complaint("of any value", {}));
  return ir::checked(numbers, std::move(check));
}

}  // namespace frit::ops
