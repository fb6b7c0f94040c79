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

void set_bounds(ExprNode& node) {
  node.divisor = 1;
  node.low = node.high = 0;
  if (is_float(node.dtype)) return;
  node.low = lowest(node.dtype);
  node.high = highest(node.dtype);
  const std::optional<Interval> bounds = infer_bounds(node);
  // A result that may wrap can be anything.
  if (!bounds || bounds->low < node.low || bounds->high > node.high) return;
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
  if (node.op == Op::symbol) digest.add(node.name).add(node.divisor);
  return digest;
}

}  // namespace

Expr make_node(ExprNode node) {
  if (!is_leaf(node.op)) set_bounds(node);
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
