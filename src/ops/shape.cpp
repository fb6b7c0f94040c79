#include "ops/shape.hpp"

#include <algorithm>

#include "ir/traverse.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

/// How many assignments of symbols same_size tries where the simplifier proves nothing.
constexpr double max_trials = 1 << 16;

bool always_zero(const Expr& difference) {
  const Exprs symbols = ir::collect({difference}, Op::symbol);
  double trials = 1;
  ir::SymbolValues values;
  for (const Expr& symbol : symbols) {
    trials *= static_cast<double>(symbol->high - symbol->low) + 1;
    values[symbol->name] = symbol->low;
  }
  if (trials > max_trials) return false;
  while (ir::evaluate_size(difference, values) == 0) {
    const auto advanced = std::ranges::find_if(symbols, [&](const Expr& symbol) {
      int64_t& value = values[symbol->name];
      value = value + symbol->divisor > symbol->high ? symbol->low : value + symbol->divisor;
      return value != symbol->low;
    });
    if (advanced == symbols.end()) return true;
  }
  return false;
}

}  // namespace

std::string describe(const Value& value) {
  return fmt::format("{}{}", name_of(value->dtype), ir::to_string(value->shape));
}

void check_shape(std::string_view name, const Shape& shape) {
  if (count(shape) > max_rank) {
    refuse("{}: rank {} is past the limit of {}", name, shape.size(), max_rank);
  }
  double elements = 1;
  for (const Expr& size : shape) {
    if (size->low < 0 && !Tracing::expect(ir::less_equal(0, size)))
      refuse("{}: the shape {} has a negative size", name, ir::to_string(shape));
    // A call checks the open sizes.
    elements *= static_cast<double>(
        std::max<int64_t>(size->typical == size->high ? size->high : size->low, 1));
  }
  if (elements > static_cast<double>(max_elements)) {
    refuse("{}: the shape {} is past the limit of 2^48 elements", name, ir::to_string(shape));
  }
}

void check_rank(std::string_view name, const Value& value, int low, int high) {
  if (value->rank() >= low && value->rank() <= high) return;
  if (low == high) refuse("{}: needs rank {}, but got {}", name, low, describe(value));
  refuse("{}: needs rank {} to {}, but got {}", name, low, high, describe(value));
}

int64_t fixed_size(std::string_view name, const Expr& size) {
  if (const auto known = Tracing::pin(size)) return *known;
  refuse("{}: needs a fixed size, but got {}", name, ir::to_string(size));
}

int resolve_axis(std::string_view name, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    refuse("{}: axis {} is out of range for rank {}", name, axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes resolve_axes(std::string_view name, const Integers& axes, int rank) {
  Axes result;
  for (const int64_t axis : axes) {
    const int resolved = resolve_axis(name, axis, rank);
    if (std::ranges::count(result, resolved) != 0) refuse("{}: axis {} is repeated", name, axis);
    result.push_back(resolved);
  }
  return result;
}

Axes axis_range(int first, int last) {
  Axes result;
  for (int axis = first; axis < last; ++axis) result.push_back(axis);
  return result;
}

bool same_size(const Expr& a, const Expr& b) {
  if (a == b) return true;
  if (a.known() && b.known()) return false;
  return always_zero(a - b) || (Tracing::is_active() && Tracing::expect(ir::equal(a, b)));
}

bool same_shape(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, same_size); }

Shape broadcast_shapes(std::string_view name, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int back = 1; back <= count(shorter); ++back) {
    Expr& size = result[result.size() - back];
    const Expr& other = shorter[shorter.size() - back];
    if (size.known() == 1 || other.known() == 1 || size == other) {
      if (size.known() == 1) size = other;
    } else if (Tracing::is_measured(size - other)) {
      // Either may turn out to be 1. broadcast_to requires that one is, unless they are equal.
      if (!size.known()) size = other.known() ? other : ir::select(ir::equal(size, 1), other, size);
    } else if (!same_size(size, other) && !same_size(other, 1)) {
      if (!same_size(size, 1)) {
        refuse("{}: cannot broadcast {} with {}", name, ir::to_string(a), ir::to_string(b));
      }
      size = other;
    } else if (other.known() && Tracing::is_active() && same_size(size, other)) {
      size = other;
    }
  }
  return result;
}

Shape part_of(const Shape& shape, int first, int last) {
  FRIT_ASSERT(first >= 0 && first <= last && last <= count(shape));
  return {shape.begin() + first, shape.begin() + last};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace frit::ops
