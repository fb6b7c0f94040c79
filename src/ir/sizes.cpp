// Evaluates expressions of symbols on the host.
#include <algorithm>

#include "ir/arithmetic.hpp"
#include "ir/traverse.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

int64_t value_of_symbol(const Expr& symbol, const SymbolValues& symbols) {
  const auto found = symbols.find(symbol->name);
  if (found == symbols.end()) refuse("the size '{}' has no value", symbol->name);
  const int64_t size = found->second;
  if (symbol->ceiling == 0 &&
      (size < symbol->low || size > symbol->high || size % symbol->divisor != 0)) {
    refuse("the size '{}' is {}, but the program was compiled for {}..{} in steps of {}",
           symbol->name, size, symbol->low, symbol->high, symbol->divisor);
  }
  return size;
}

/// `operand(i)` gives the bits of args[i].
template <class Operand>
int64_t value_of_operation(const Expr& expr, const Operand& operand) {
  const Exprs& args = expr->args;
  switch (expr->op) {
    case Op::constant: return expr->scalar.integer;
    case Op::select: return operand(operand(0) != 0 ? 1 : 2);
    case Op::bitcast: return reinterpret({operand(0)}, args[0]->dtype, expr->dtype).integer;
    case Op::cast: return convert({operand(0)}, args[0]->dtype, expr->dtype).integer;
    default: FRIT_ASSERT(is_unary(expr->op) || is_binary(expr->op));
  }
  const int64_t a = operand(0), b = args.size() > 1 ? operand(1) : 0;
  if (expr->ceiling == 0 || (expr->op != Op::add && expr->op != Op::multiply))
    return compute(expr->op, args[0]->dtype, {a}, {b}).integer;
  int64_t result = 0;
  const bool wraps = expr->op == Op::add ? __builtin_add_overflow(a, b, &result)
                                         : __builtin_mul_overflow(a, b, &result);
  if (wraps || result > wide_ceiling || result < -wide_ceiling)
    throw OutOfMemory("out of memory: the sizes of this call make a tensor too large");
  return result;
}

}  // namespace

int64_t evaluate_size(const Expr& expr, const SymbolValues& symbols) {
  if (expr->op == Op::symbol) return value_of_symbol(expr, symbols);
  return value_of_operation(expr, [&](int i) { return evaluate_size(expr->args[i], symbols); });
}

std::vector<int64_t> evaluate_shape(const Exprs& shape, const SymbolValues& symbols) {
  std::vector<int64_t> sizes;
  for (const Expr& size : shape) {
    if (sizes.emplace_back(evaluate_size(size, symbols)) < 0)
      refuse("the inputs are too small: the size {} is negative", to_string(size));
  }
  return sizes;
}

SizeTable::SizeTable(const Exprs& sizes) {
  std::unordered_map<Expr, int, ExprHash> positions;
  const auto add = [&](const Expr& expr) {
    if (!positions.emplace(expr, sizes.size() + entries_.size()).second) return;
    Entry& entry = entries_.emplace_back(Entry{expr});
    for (int i = 0; i < count(expr->args); ++i) entry.operands.at(i) = positions.at(expr->args[i]);
  };
  std::ranges::for_each(collect(sizes, Op::symbol), add);
  symbols_ = count(entries_);
  ir::visit(sizes, add);
  for (const Expr& size : sizes) roots_.push_back(positions.at(size));
}

bool SizeTable::update(const SymbolValues& symbols, std::vector<int64_t>& values) const {
  if (roots_.empty()) return false;
  // The last value says whether the others belong together.
  values.resize(roots_.size() + entries_.size() + 1);
  int64_t* notes = values.data() + roots_.size();
  for (int e = 0; e < symbols_; ++e) {
    const int64_t size = value_of_symbol(entries_[e].expr, symbols);
    if (size != notes[e]) values.back() = 0;
    notes[e] = size;
  }
  if (values.back() != 0) return false;
  for (int e = symbols_; e < count(entries_); ++e) {
    const Entry& entry = entries_[e];
    notes[e] = value_of_operation(entry.expr, [&](int i) { return values[entry.operands[i]]; });
  }
  for (int r = 0; r < count(roots_); ++r) values[r] = values[roots_[r]];
  values.back() = 1;
  return true;
}

}  // namespace frit::ir
