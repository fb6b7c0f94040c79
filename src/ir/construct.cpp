#include "ir/construct.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "ir/arithmetic.hpp"

namespace frit::ir {
namespace {

__extension__ using Wide = __int128;

struct Interval {
  Wide low, high;
};

Interval bounds_of(const Expr& expr) { return {expr->low, expr->high}; }
Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
Interval corners(const std::array<Wide, 4>& values) {
  return {*std::min_element(values.begin(), values.end()),
          *std::max_element(values.begin(), values.end())};
}

std::optional<Interval> binary_bounds(Op op, const ExprNode& a, const ExprNode& b) {
  const Wide al = a.low;
  const Wide ah = a.high;
  switch (op) {
    case Op::add: return Interval{al + b.low, ah + b.high};
    case Op::subtract: return Interval{al - b.high, ah - b.low};
    case Op::multiply: return corners({al * b.low, al * b.high, ah * b.low, ah * b.high});
    case Op::minimum: return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::maximum: return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::floor_divide: {
      if (b.low < 0 || b.high < 1) return std::nullopt;
      const int64_t least = std::max<int64_t>(b.low, 1);
      const Interval result = corners({floor_div(a.low, least), floor_div(a.low, b.high),
                                       floor_div(a.high, least), floor_div(a.high, b.high)});
      return b.low == 0 ? hull(result, {0, 0}) : result;
    }
    case Op::remainder:
      if (b.low < 0 || b.high < 1) return std::nullopt;
      return Interval{0, a.low >= 0 ? std::min(a.high, b.high - 1) : b.high - 1};
    case Op::bit_and:
      if (a.low >= 0 && b.low >= 0) return Interval{0, std::min(a.high, b.high)};
      if (a.low >= 0 || b.low >= 0) return Interval{0, a.low >= 0 ? a.high : b.high};
      return std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Interval> infer_bounds(const ExprNode& node) {
  const Exprs& args = node.args;
  if (node.op == Op::splat) return bounds_of(args[0]);
  if (node.dtype == u64 || node.dtype == boolean) return std::nullopt;
  if (is_binary(node.op)) return binary_bounds(node.op, *args[0], *args[1]);
  switch (node.op) {
    case Op::cast:
      if (is_float(args[0]->dtype) || args[0]->dtype == u64) return std::nullopt;
      return bounds_of(args[0]);
    case Op::select: return hull(bounds_of(args[1]), bounds_of(args[2]));
    case Op::extract: return bounds_of(args[0]);
    case Op::ramp: return Interval{0, node.lanes - 1};
    default: return std::nullopt;
  }
}

int64_t infer_divisor(const ExprNode& node) {
  const Exprs& args = node.args;
  switch (node.op) {
    case Op::add:
    case Op::minimum:
    case Op::maximum:
    case Op::remainder: return std::gcd(args[0]->divisor, args[1]->divisor);
    case Op::select: return std::gcd(args[1]->divisor, args[2]->divisor);
    case Op::multiply: {
      int64_t result = 1;
      return __builtin_mul_overflow(args[0]->divisor, args[1]->divisor, &result) ? 1 : result;
    }
    case Op::floor_divide: {
      const int64_t by = args[1].known().value_or(0);
      return by > 0 && args[0]->divisor % by == 0 ? args[0]->divisor / by : 1;
    }
    default: return 1;
  }
}

/// Which ends of an operation's interval are open.
struct OpenEnds {
  bool below = false, above = false;
};

OpenEnds open_ends_of_product(const ExprNode& a, const ExprNode& b) {
  return {(a.is_open_above() && b.low < 0) || (a.is_open_below() && b.high > 0),
          (a.is_open_above() && b.high > 0) || (a.is_open_below() && b.low < 0)};
}

OpenEnds open_ends(const ExprNode& node, const Interval& bounds, int64_t ceiling) {
  const ExprNode &a = *node.args[0], &b = *node.args.back();
  switch (node.op) {
    case Op::add:
      return {a.is_open_below() || b.is_open_below(), a.is_open_above() || b.is_open_above()};
    case Op::subtract:
      return {a.is_open_below() || b.is_open_above(), a.is_open_above() || b.is_open_below()};
    case Op::multiply: {
      const OpenEnds one = open_ends_of_product(a, b), other = open_ends_of_product(b, a);
      return {one.below || other.below, one.above || other.above};
    }
    case Op::floor_divide: return {a.is_open_below(), a.is_open_above()};
    case Op::remainder: return {false, b.is_open_above() && bounds.high >= ceiling - 1};
    default: return {bounds.low == -ceiling, bounds.high == ceiling};
  }
}

/// The ceiling of an operation on open operands, or 0. Arithmetic with a large number needs the
/// wide one, and with a huge number it may wrap.
int64_t ceiling_for(const ExprNode& node) {
  int64_t ceiling = 0;
  Wide largest = 0;
  for (const Expr& arg : node.args) {
    ceiling = std::max(ceiling, arg->ceiling);
    if (!arg->is_open_below()) largest = std::max(largest, -Wide{arg->low});
    if (!arg->is_open_above()) largest = std::max(largest, Wide{arg->high});
  }
  const bool grows = node.op == Op::add || node.op == Op::subtract || node.op == Op::multiply;
  if (ceiling == 0 || !grows || largest <= ceiling / 4) return ceiling;
  return largest <= wide_ceiling / 4 ? wide_ceiling : 0;
}

/// `high` unless an operand depends on an open size.
int64_t typical_of(const ExprNode& node) {
  constexpr int64_t most = int64_t{1} << 40;  // so that cost formulas can multiply it
  const Exprs& args = node.args;
  if (std::ranges::all_of(args, [](const Expr& arg) { return arg->typical == arg->high; }))
    return node.high;
  const Wide a = args[0]->typical, b = args.back()->typical;
  Wide value = node.high;
  switch (node.op) {
    case Op::add: value = a + b; break;
    case Op::subtract: value = a - b; break;
    case Op::multiply: value = a * b; break;
    case Op::floor_divide: value = a / std::max<Wide>(b, 1); break;
    case Op::remainder: value = b - 1; break;
    case Op::minimum: value = std::min(a, b); break;
    case Op::maximum: value = std::max(a, b); break;
    case Op::select: value = std::max<Wide>(args[1]->typical, b); break;
    case Op::cast:
    case Op::splat: value = a; break;
    default: break;
  }
  // A size that is not always 0 counts as at least 1.
  const int64_t least = node.low >= 0 ? std::max<int64_t>(node.low, 1) : std::max(node.low, -most);
  return std::min(node.high,
                  static_cast<int64_t>(std::max<Wide>(std::min<Wide>(value, most), least)));
}

void set_bounds(ExprNode& node) {
  node.divisor = 1;
  node.low = node.high = node.ceiling = 0;
  if (is_float(node.dtype)) return;
  node.low = lowest(node.dtype);
  node.high = highest(node.dtype);
  std::optional<Interval> bounds = infer_bounds(node);
  int64_t ceiling = bounds && node.dtype == i64 ? ceiling_for(node) : 0;
  OpenEnds open = ceiling != 0 ? open_ends(node, *bounds, ceiling) : OpenEnds();
  // A clamp of a wide number may keep only the open end of a narrow one.
  const auto is_narrow = [](const Expr& arg) { return arg->ceiling == narrow_ceiling; };
  if (ceiling == wide_ceiling && !open.below && !open.above &&
      std::ranges::any_of(node.args, is_narrow))
    open = open_ends(node, *bounds, ceiling = narrow_ceiling);
  if (bounds) bounds = {open.below ? -ceiling : bounds->low, open.above ? ceiling : bounds->high};
  // A result that may wrap can be anything.
  if (!bounds || bounds->low < node.low || bounds->high > node.high || bounds->low > bounds->high)
    return;
  if (open.below || open.above) node.ceiling = ceiling;
  node.low = static_cast<int64_t>(bounds->low);
  node.high = static_cast<int64_t>(bounds->high);
  if (node.dtype == i64) node.divisor = infer_divisor(node);
}

std::uint64_t own_uses(const ExprNode& node) {
  switch (node.op) {
    case Op::symbol: return uses_symbol;
    case Op::axis: return std::uint64_t{1} << node.id;
    case Op::lane: return uses_lane;
    case Op::value:
    case Op::variable: return uses_value;
    case Op::load: return uses_load;
    default: return 0;
  }
}

int own_order(const ExprNode& node) {
  constexpr int last = 1 << 30;
  if (node.op == Op::axis) return 1 + node.id;
  if (node.op == Op::value || node.op == Op::variable) return 1 + max_axes + node.id;
  return node.op == Op::lane || node.op == Op::ramp ? last : 0;
}

Digest digest_of(const ExprNode& node) {
  constexpr std::size_t inline_args = 3;
  std::array<std::uint64_t, 4 + 2 * inline_args> words{
      static_cast<std::uint64_t>(node.op) | static_cast<std::uint64_t>(node.dtype) << 8 |
          static_cast<std::uint64_t>(node.lanes) << 16 | static_cast<std::uint64_t>(node.id) << 32,
      std::bit_cast<std::uint64_t>(node.scalar), static_cast<std::uint64_t>(node.low),
      static_cast<std::uint64_t>(node.high)};
  const std::size_t packed = std::min(inline_args, node.args.size());
  for (std::size_t i = 0; i < packed; ++i) {
    words[4 + 2 * i] = node.args[i]->digest.low;
    words[5 + 2 * i] = node.args[i]->digest.high;
  }
  Digest digest = frit::digest_of(words.data(), sizeof(std::uint64_t) * (4 + 2 * packed));
  for (std::size_t i = packed; i < node.args.size(); ++i) digest.add(node.args[i]->digest);
  if (node.extent) digest.add(node.extent->digest);
  if (node.op == Op::symbol) digest.add(node.name).add(node.divisor).add(node.typical);
  return digest;
}

}  // namespace

Expr make_node(ExprNode node) {
  if (!is_leaf(node.op)) {
    set_bounds(node);
    node.typical = typical_of(node);
  } else if (node.ceiling == 0 && node.op != Op::axis &&
             (node.op != Op::symbol || node.typical == 0)) {
    node.typical = node.high;
  }
  node.uses = own_uses(node);
  node.order = own_order(node);
  for (const Expr& arg : node.args) {
    node.uses |= arg->uses;
    node.order = std::max(node.order, arg->order);
  }
  node.digest = digest_of(node);
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr make_operation(Op op, DType dtype, Exprs args) {
  const int lanes = args.back()->lanes;
  return make_node({.op = op, .dtype = dtype, .lanes = lanes, .args = std::move(args)});
}

bool is_bounded(const Expr& expr) {
  constexpr int64_t limit = int64_t{1} << 61;
  return expr->dtype == i64 && expr->lanes == 1 && expr->low >= -limit && expr->high <= limit;
}

}  // namespace frit::ir
