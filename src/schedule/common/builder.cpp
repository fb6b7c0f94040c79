#include "schedule/common/builder.hpp"

#include <algorithm>
#include <bit>

#include "ir/arithmetic.hpp"
#include "ir/construct.hpp"
#include "support/error.hpp"

namespace frit::schedule {

using ir::Action;
using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

/// Ids below this name the results of a kernel's reductions.
constexpr int first_id = 1000;

bool fits_i32(const Expr& expr) {
  return expr->low >= ir::lowest(i32) && expr->high <= ir::highest(i32);
}

Expr literal(const Expr& like, int64_t number) {
  return ir::splat(ir::constant(like->dtype, {number}), like->lanes);
}

/// The same operation with no simplification: one that later rules must not turn back.
Expr raw(Op op, const Expr& a, const Expr& b) { return ir::make_operation(op, a->dtype, {a, b}); }

Expr floor_from_truncated(Op op, const Expr& a, const Expr& b) {
  const bool quotient = op == Op::divide || op == Op::floor_divide;
  const Expr truncated = raw(quotient ? Op::divide : Op::fmod, a, b);
  if (op == Op::divide || op == Op::fmod || !is_signed(a->dtype) || (a->low >= 0 && b->low >= 0))
    return truncated;
  const Expr zero = literal(a, 0);
  const Expr rest = raw(Op::fmod, a, b);
  const Expr rounded_up = ir::apply(Op::not_equal, {rest, zero}) &
                          ir::apply(Op::bit_xor, {less(rest, zero), less(b, zero)});
  return select(rounded_up, raw(Op::add, truncated, quotient ? literal(a, -1) : b), truncated);
}

/// Leaves the emitters only what C defines: no rounding down, no divisor of 0, no overflow.
Expr legal_division(Op op, const Expr& a, const Expr& b, int64_t known) {
  const bool quotient = op == Op::divide || op == Op::floor_divide;
  if (known > 0 && std::has_single_bit(static_cast<std::uint64_t>(known)) &&
      (op == Op::floor_divide || op == Op::remainder)) {
    return quotient ? raw(Op::shift_right, a,
                          literal(a, std::countr_zero(static_cast<std::uint64_t>(known))))
                    : raw(Op::bit_and, a, literal(a, known - 1));
  }
  if (b->low > 0) return floor_from_truncated(op, a, b);
  const Expr by_zero = equal(b, literal(a, 0));
  const Expr by_minus_one =
      is_signed(a->dtype) && b->low < 0 ? equal(b, literal(a, -1)) : ir::truth(false);
  const Expr result = floor_from_truncated(op, a, select(by_zero | by_minus_one, literal(a, 1), b));
  if (!quotient) return result;
  return select(by_zero, literal(a, 0),
                select(by_minus_one, raw(Op::subtract, literal(a, 0), a), result));
}

Expr legal_shift(Op op, const Expr& a, const Expr& b) {
  const auto bits = static_cast<int64_t>(8 * size_of(a->dtype));
  if (b->low >= 0 && b->high < bits) return raw(op, a, b);
  const Expr last = literal(a, bits - 1);
  const Expr inside = equal(raw(Op::bit_and, b, last), b);
  if (op == Op::shift_right && is_signed(a->dtype)) return raw(op, a, select(inside, b, last));
  return select(inside, raw(op, a, raw(Op::bit_and, b, last)), literal(a, 0));
}

}  // namespace

Builder::Builder(const ir::Buffers& buffers, const std::vector<int>& written, bool narrow_scalars)
    : scopes_(1), narrow_scalars_(narrow_scalars), next_id_(first_id) {
  for (const ir::Buffer& buffer : buffers) {
    const int64_t row_bytes = buffer.image_width * ir::pixel_bytes(buffer.dtype);
    function_.memories.push_back(
        {.dtype = buffer.dtype,
         .alignment = buffer.alignment,
         .image_width = buffer.image_width,
         .image_height = row_bytes == 0 ? 0 : ceil_div(buffer.typical_bytes(), row_bytes),
         .constant = buffer.constant});
  }
  for (const int buffer : written) function_.memories.at(buffer).writable = true;
}

DType Builder::index_type(const Expr& expr) const {
  return expr->dtype == i64 && fits_i32(expr) && (narrow_scalars_ || expr->lanes > 1) ? i32
                                                                                      : expr->dtype;
}

Expr Builder::define(const Expr& operation, const Expr& bounds) {
  const auto is_variable = [](const Expr& expr) { return expr->op == Op::variable; };
  const bool changes =
      is_variable(operation) ||
      std::any_of(operation->args.begin(), operation->args.end(), is_variable) ||
      (operation->op == Op::load && function_.memories.at(operation->id).writable &&
       std::ranges::count(shared_loads_, operation->id) == 0);
  for (auto scope = scopes_.rbegin(); !changes && scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->computed.find(operation); found != scope->computed.end())
      return found->second;
  }
  const Expr& known = bounds ? bounds : operation;
  Expr result = ir::make_node({.op = Op::value,
                               .dtype = operation->dtype,
                               .lanes = operation->lanes,
                               .id = next_id_++,
                               .low = known->low,
                               .high = known->high,
                               .divisor = known->divisor,
                               .ceiling = known->ceiling,
                               .typical = known->typical});
  scopes_.back().statements.push_back({Action::let, result, {operation}});
  if (!changes) scopes_.back().computed[operation] = result;
  return result;
}

Expr Builder::define_all(const Expr& expr) {
  if (is_leaf(expr->op)) return expr;
  ir::ExprNode node = *expr;
  for (Expr& arg : node.args) arg = define_all(arg);
  return define(ir::make_node(std::move(node)));
}

Expr Builder::convert(const Expr& leaf, DType dtype) {
  if (leaf->dtype == dtype) return leaf;
  if (leaf->op == Op::constant) return cast(leaf, dtype);
  const Expr converted = ir::make_operation(Op::cast, dtype, {leaf});
  const bool same_number = is_integer(dtype) && is_integer(leaf->dtype) &&
                           converted->low == leaf->low && converted->high == leaf->high;
  return define(converted, same_number ? leaf : converted);
}

Expr Builder::operation(const Expr& expr, ir::Bindings& seen) {
  ir::ExprNode node = *expr;
  bool narrow = (narrow_scalars_ || expr->lanes > 1) && expr->op != Op::bitcast &&
                (expr->dtype != i64 || fits_i32(expr));
  for (Expr& arg : node.args) {
    narrow = narrow && (arg->dtype != i64 || fits_i32(arg));
    arg = operand(arg, seen);
  }
  if (expr->op == Op::load) return define(ir::make_node(std::move(node)));
  if (expr->op == Op::cast) {
    const Expr& source = node.args[0];
    return is_float(source->dtype) ? define(ir::make_operation(Op::cast, expr->dtype, {source}))
                                   : convert(source, index_type(expr));
  }
  for (int i = 0; i < count(node.args); ++i) {
    if (expr->args[i]->dtype == i64) node.args[i] = convert(node.args[i], narrow ? i32 : i64);
  }
  if (node.dtype == i64 && narrow) node.dtype = i32;
  Expr result;
  if (is_integer(node.dtype) && node.op >= Op::divide && node.op <= Op::fmod) {
    const Expr& divisor = expr->args[1];
    result = legal_division(node.op, node.args[0], node.args[1],
                            divisor->low == divisor->high ? divisor->low : 0);
  } else if (node.op == Op::shift_left || node.op == Op::shift_right) {
    result = legal_shift(node.op, node.args[0], node.args[1]);
  } else {
    return define(ir::make_node(std::move(node)), expr);
  }
  if (is_leaf(result->op)) return result;
  node = *result;
  for (Expr& arg : node.args) arg = define_all(arg);
  return define(ir::make_node(std::move(node)), expr);
}

Expr Builder::operand(const Expr& expr, ir::Bindings& seen) {
  if (expr->op == Op::constant || expr->op == Op::variable) return expr;
  if (expr->op == Op::value) {
    const auto found = narrowed_.find(expr);
    return found == narrowed_.end() ? expr : found->second;
  }
  if (expr->op == Op::symbol) {
    Exprs& symbols = function_.symbols;
    if (std::find(symbols.begin(), symbols.end(), expr) == symbols.end()) symbols.push_back(expr);
    return convert(expr, index_type(expr));
  }
  FRIT_ASSERT(!is_leaf(expr->op));
  if (const auto found = seen.find(expr); found != seen.end()) return found->second;
  Expr result = operation(expr, seen);
  return seen[expr] = result;
}

Expr Builder::operand(const Expr& expr) {
  ir::Bindings seen;
  return operand(expr, seen);
}

Expr Builder::let(const Expr& expr) {
  if (expr->op == Op::variable) return define(expr);
  if (is_leaf(expr->op)) return expr;
  Expr leaf = operand(expr);
  if (leaf->op == Op::variable) leaf = define(leaf);
  if (leaf->dtype == expr->dtype || leaf->op == Op::constant) return cast(leaf, expr->dtype);
  Expr wide = ir::make_node({.op = Op::value,
                             .lanes = leaf->lanes,
                             .id = leaf->id,
                             .low = expr->low,
                             .high = expr->high,
                             .divisor = expr->divisor,
                             .ceiling = expr->ceiling,
                             .typical = expr->typical});
  narrowed_[wide] = leaf;
  return wide;
}

void Builder::compute_in_step(const Exprs& exprs) {
  Exprs order;
  std::unordered_map<Expr, int, ir::ExprHash> steps_left;
  ir::visit(exprs, [&](const Expr& expr) { order.push_back(expr); });
  for (auto expr = order.rbegin(); expr != order.rend(); ++expr) {
    const int steps = steps_left[*expr] + 1;
    for (const Expr& arg : (*expr)->args) steps_left[arg] = std::max(steps_left[arg], steps);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [&](const Expr& expr) { return steps_left.at(expr); });
  ir::Bindings seen;
  for (const Expr& expr : order) {
    if (!is_leaf(expr->op)) operand(expr, seen);
  }
}

Expr Builder::variable(const Expr& initial) {
  const Expr start = convert(operand(initial), initial->dtype);
  ir::ExprNode node = *fresh(initial->dtype, initial->lanes);
  node.op = Op::variable;
  Expr result = ir::make_node(std::move(node));
  scopes_.back().statements.push_back({Action::declare, result, {start}});
  return result;
}

void Builder::assign(const Expr& variable, const Expr& value) {
  const Expr leaf = convert(operand(ir::splat(value, variable->lanes)), variable->dtype);
  scopes_.back().statements.push_back({Action::assign, variable, {leaf}});
}

int Builder::allocate(ir::Space space, DType dtype, int64_t size, int alignment, int64_t offset) {
  if (space != ir::Space::shared) {
    offset = 0;
  } else {
    if (offset < 0) offset = round_up(function_.shared_bytes, alignment);
    function_.shared_bytes =
        std::max(function_.shared_bytes, offset + size * static_cast<int64_t>(size_of(dtype)));
  }
  function_.memories.push_back({space, dtype, true, alignment, size, offset});
  return count(function_.memories) - 1;
}

Expr Builder::load(int memory, const Expr& offset, int lanes, const Expr& valid) const {
  return ir::load(memory, function_.memories.at(memory).dtype, {offset}, valid, lanes);
}

void Builder::store(int memory, const Expr& offset, const Expr& value, const Expr& valid) {
  if (valid.is_false()) return;
  ir::Bindings seen;
  const Expr stored = convert(operand(value, seen), value->dtype);
  Exprs args{operand(offset, seen), stored, operand(valid, seen)};
  scopes_.back().statements.push_back({Action::store, {}, std::move(args), {memory}});
}

std::vector<ir::Statement> Builder::nested(const std::function<void()>& body) {
  scopes_.emplace_back();
  if (body) body();
  std::vector<ir::Statement> statements = std::move(scopes_.back().statements);
  scopes_.pop_back();
  return statements;
}

void Builder::loop(const Expr& begin, const Expr& end, const Body& body, const Expr& step,
                   int unroll) {
  const Expr inside = less(begin, end);
  if (inside.is_false()) return;
  if (less(begin + step, end).is_false()) return branch(inside, [&] { body(begin); });
  const int64_t divisor = (begin + step * ir::index_value(0, 0, 1))->divisor;
  const Expr last = end->is_open_above()
                        ? end
                        : std::max(floor_div(end->high - 1, divisor) * divisor, begin->low + 1);
  const Expr counter = fresh_index(begin, last, divisor);
  const DType dtype = index_type(end + step) == i32 ? index_type(counter) : i64;
  if (dtype == i64) narrowed_.erase(counter);
  ir::Statement statement{Action::loop, concrete(counter), {}, {}, {}, {unroll}};
  for (const Expr& bound : {begin, end, step}) {
    statement.args.push_back(
        convert(operand(bound->op == Op::variable ? let(bound) : bound), dtype));
  }
  statement.body = nested([&] { body(counter); });
  scopes_.back().statements.push_back(std::move(statement));
}

void Builder::loops(const Exprs& axes, const ir::Bindings& bindings,
                    const std::function<void(const ir::Bindings&)>& body) {
  if (axes.empty()) return body(bindings);
  loop(0, axes[0]->extent, [&](const Expr& counter) {
    ir::Bindings inner = bindings;
    inner[axes[0]] = counter;
    loops({axes.begin() + 1, axes.end()}, inner, body);
  });
}

void Builder::branch(const Expr& condition, const std::function<void()>& body,
                     const std::function<void()>& otherwise) {
  if (condition.known()) {
    if (const auto& taken = condition.is_true() ? body : otherwise) taken();
    return;
  }
  ir::Statement statement{Action::branch, {}, {operand(condition)}};
  statement.body = nested(body);
  statement.otherwise = nested(otherwise);
  scopes_.back().statements.push_back(std::move(statement));
}

Expr Builder::concrete(const Expr& result) { return result ? operand(result) : result; }

Expr Builder::intrinsic(ir::Intrinsic which, const Exprs& args, std::vector<int> memories,
                        std::vector<int64_t> attributes, const Expr& result) {
  ir::Statement statement{Action::intrinsic,    concrete(result), {}, std::move(memories), which,
                          std::move(attributes)};
  ir::Bindings seen;
  for (const Expr& arg : args) statement.args.push_back(operand(arg, seen));
  scopes_.back().statements.push_back(std::move(statement));
  return result;
}

Expr Builder::fresh(DType dtype, int lanes) { return ir::value(next_id_++, dtype, lanes); }

Expr Builder::fresh_index(const Expr& first, const Expr& last, int64_t divisor) {
  Expr wide = ir::index_between(next_id_++, first, last, divisor);
  if (index_type(wide) == i32) {
    ir::ExprNode node = *wide;
    node.dtype = i32;
    narrowed_[wide] = ir::make_node(std::move(node));
  }
  return wide;
}

Expr Builder::block_index(const Expr& extent, int dimension) {
  function_.grid.at(dimension) = extent;
  if (extent->high <= 1) return 0;
  return intrinsic(ir::Intrinsic::block_index, {}, {}, {dimension}, fresh_index(0, extent - 1));
}

ir::Function Builder::finish(std::string name) {
  function_.name = std::move(name);
  function_.body = std::move(scopes_.at(0).statements);
  return std::move(function_);
}

}  // namespace frit::schedule
