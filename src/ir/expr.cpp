#include "ir/expr.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "ir/arithmetic.hpp"
#include "ir/construct.hpp"
#include "support/error.hpp"

namespace frit::ir {

namespace {

Expr new_constant(DType dtype, Scalar scalar) {
  ExprNode node{.op = Op::constant, .dtype = dtype, .scalar = normalize(scalar, dtype)};
  if (!is_float(dtype)) node.low = node.high = node.scalar.integer;
  if (dtype == i64 && node.low != lowest(i64)) node.divisor = std::abs(node.low);
  return make_node(std::move(node));
}

/// Small numbers are made once and never freed, so their copies need no count of references.
template <DType Type, int64_t Least, int64_t End>
Expr shared_constant(int64_t number) {
  static const Exprs& small = *[] {
    auto* numbers = new Exprs();
    for (int64_t each = Least; each < End; ++each) numbers->push_back(new_constant(Type, {each}));
    return numbers;
  }();
  if (number < Least || number >= End) return new_constant(Type, {number});
  return Expr({std::shared_ptr<void>(), &*small[number - Least]});
}

}  // namespace

Expr Expr::from_index(int64_t number) { return shared_constant<i64, -32, 1056>(number); }

bool operator==(const Expr& a, const Expr& b) {
  return a.node_ == b.node_ || (a && b && a->digest == b->digest);
}

std::optional<int64_t> Expr::known() const {
  if (node_->op != Op::constant || is_float(node_->dtype)) return std::nullopt;
  return node_->scalar.integer;
}

Expr constant(DType dtype, Scalar scalar) {
  if (dtype == i64) return scalar.integer;
  return dtype == boolean ? shared_constant<boolean, 0, 2>(scalar.integer)
                          : new_constant(dtype, scalar);
}

Expr number(DType dtype, double number) {
  return constant(dtype, convert({.real = number}, f64, dtype));
}

Expr truth(bool value) { return constant(boolean, {value ? 1 : 0}); }

Expr symbol(const std::string& name, int64_t low, int64_t high, int64_t divisor) {
  FRIT_ASSERT(low <= high && divisor >= 1);
  if (low == high) return low;
  return make_node({.op = Op::symbol, .name = name, .low = low, .high = high, .divisor = divisor});
}

Expr open_symbol(const std::string& name, int64_t low, int64_t typical, int64_t ceiling) {
  return make_node({.op = Op::symbol,
                    .name = name,
                    .low = low < 0 ? -ceiling : low,
                    .high = ceiling,
                    .ceiling = ceiling,
                    .typical = typical});
}

Expr axis(int id, const Expr& extent) {
  if (id >= max_axes) refuse("an operation has more than {} dimensions", max_axes);
  if (extent.known() == 1) return 0;
  // Bounds of [0, 0] would fold the axis away, and with it a loop that may have no trips.
  const bool is_open = extent->is_open_above();
  return make_node({.op = Op::axis,
                    .id = id,
                    .extent = extent,
                    .high = is_open ? extent->high : std::max<int64_t>(extent->high - 1, 1),
                    .ceiling = is_open ? extent->ceiling : 0,
                    .typical = std::max<int64_t>(extent->typical - 1, 1)});
}

Expr lane(int lanes) {
  return lanes == 1 ? Expr(0) : make_node({.op = Op::lane, .high = lanes - 1});
}

Expr value(int id, DType dtype, int lanes) {
  ExprNode node{.op = Op::value, .dtype = dtype, .lanes = lanes, .id = id};
  if (!is_float(dtype)) {
    node.low = lowest(dtype);
    node.high = highest(dtype);
  }
  return make_node(std::move(node));
}

Expr index_value(int id, int64_t low, int64_t high, int64_t divisor) {
  return make_node({.op = Op::value, .id = id, .low = low, .high = high, .divisor = divisor});
}

Expr index_between(int id, const Expr& first, const Expr& last, int64_t divisor) {
  const int64_t ceiling = std::max(first->is_open_below() ? first->ceiling : 0,
                                   last->is_open_above() ? last->ceiling : 0);
  return make_node({.op = Op::value,
                    .id = id,
                    .low = first->is_open_below() ? -ceiling : first->low,
                    .high = last->is_open_above() ? ceiling : last->high,
                    .divisor = divisor,
                    .ceiling = ceiling,
                    .typical = last->typical});
}

Expr identity(Op op, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (op) {
    case Op::add:
    case Op::bit_or:
    case Op::bit_xor: return number(dtype, 0);
    case Op::multiply: return number(dtype, 1);
    case Op::minimum: return number(dtype, infinity);
    case Op::maximum: return number(dtype, dtype == boolean ? 0 : -infinity);
    case Op::bit_and: return constant(dtype, {-1});
    default: fail("internal error: {} does not reduce", name_of(op));
  }
}

Expr load(int buffer, DType dtype, const Exprs& indices, const Expr& valid, int lanes) {
  if (valid.is_false()) return splat(number(dtype, 0), lanes);
  Exprs args{valid};
  args.insert(args.end(), indices.begin(), indices.end());
  return make_node(
      {.op = Op::load, .dtype = dtype, .lanes = lanes, .id = buffer, .args = std::move(args)});
}

Expr splat(const Expr& scalar, int lanes) {
  if (scalar->lanes == lanes) return scalar;
  FRIT_ASSERT(scalar->lanes == 1);
  return make_node({.op = Op::splat, .dtype = scalar->dtype, .lanes = lanes, .args = {scalar}});
}

Expr ramp(int lanes) { return lanes == 1 ? Expr(0) : make_node({.op = Op::ramp, .lanes = lanes}); }

Expr extract(const Expr& vector, int lane) {
  if (vector->lanes == 1) return vector;
  if (vector->op == Op::splat) return vector->args[0];
  if (vector->op == Op::vector) return vector->args.at(lane);
  if (vector->op == Op::ramp) return constant(vector->dtype, {lane});
  return make_node({.op = Op::extract, .dtype = vector->dtype, .id = lane, .args = {vector}});
}

Expr make_vector(Exprs scalars) {
  const int lanes = count(scalars);
  if (std::count(scalars.begin(), scalars.end(), scalars.at(0)) == lanes)
    return splat(scalars[0], lanes);
  const DType dtype = scalars[0]->dtype;
  return make_node({.op = Op::vector, .dtype = dtype, .lanes = lanes, .args = std::move(scalars)});
}

Expr shuffle(const Expr& a, const Expr& b, const std::vector<int>& positions) {
  Exprs args{a, b};
  for (const int position : positions) args.push_back(constant(i32, {position}));
  return make_node(
      {.op = Op::shuffle, .dtype = a->dtype, .lanes = count(positions), .args = std::move(args)});
}

Expr rebuild(const Expr& expr, Exprs args) {
  if (args == expr->args) return expr;
  switch (expr->op) {
    case Op::cast: return cast(args[0], expr->dtype);
    case Op::bitcast: return bitcast(args[0], expr->dtype);
    case Op::load:
      return load(expr->id, expr->dtype, {args.begin() + 1, args.end()}, args[0], expr->lanes);
    case Op::splat: return splat(args[0], expr->lanes);
    case Op::extract: return extract(args[0], expr->id);
    case Op::vector: return make_vector(std::move(args));
    case Op::shuffle:
      return make_node(
          {.op = Op::shuffle, .dtype = expr->dtype, .lanes = expr->lanes, .args = std::move(args)});
    default: return apply(expr->op, std::move(args));
  }
}

Expr operator+(const Expr& a, const Expr& b) { return apply(Op::add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return apply(Op::subtract, {a, b}); }
Expr operator-(const Expr& a) { return apply(Op::negate, {a}); }
Expr operator*(const Expr& a, const Expr& b) { return apply(Op::multiply, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) {
  return apply(is_float(a->dtype) ? Op::divide : Op::floor_divide, {a, b});
}
Expr operator%(const Expr& a, const Expr& b) { return apply(Op::remainder, {a, b}); }
Expr operator&(const Expr& a, const Expr& b) { return apply(Op::bit_and, {a, b}); }
Expr operator|(const Expr& a, const Expr& b) { return apply(Op::bit_or, {a, b}); }
Expr operator~(const Expr& a) { return apply(Op::bit_not, {a}); }
Expr less(const Expr& a, const Expr& b) { return apply(Op::less, {a, b}); }
Expr less_equal(const Expr& a, const Expr& b) { return apply(Op::less_equal, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return apply(Op::equal, {a, b}); }
Expr minimum(const Expr& a, const Expr& b) { return apply(Op::minimum, {a, b}); }
Expr maximum(const Expr& a, const Expr& b) { return apply(Op::maximum, {a, b}); }
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return apply(Op::select, {condition, if_true, if_false});
}
Expr fma(const Expr& a, const Expr& b, const Expr& c) { return apply(Op::fma, {a, b, c}); }
Expr ceil_div(const Expr& a, const Expr& b) { return (a + b - 1) / b; }
Expr in_range(const Expr& index, const Expr& extent) {
  return less_equal(0, index) & less(index, extent);
}

Expr product(const Exprs& factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

}  // namespace frit::ir
