#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "ir/expr.hpp"

namespace frit::ir {

using Bindings = std::unordered_map<Expr, Expr, ExprHash>;

/// Replaces the keys of `bindings` wherever they occur, all at once, and simplifies.
Expr substitute(const Expr& expr, const Bindings& bindings);
Exprs substitute(const Exprs& exprs, const Bindings& bindings);
/// Binds each of `from` that is not a constant to its counterpart in `to`.
Bindings bind(const Exprs& from, const Exprs& to);

/// Rebuilds bottom-up. `rule` sees each distinct node after its operands were rewritten.
using Rule = std::function<Expr(const Expr&)>;
Expr rewrite(const Expr& expr, const Rule& rule);

/// Replaces symbols by others, also in the extents of axes. One object serves many expressions.
class SymbolChange {
 public:
  explicit SymbolChange(Rule for_symbol) : for_symbol_(std::move(for_symbol)) {}
  Expr operator()(const Expr& expr);

 private:
  Rule for_symbol_;
  Bindings done_;
};

/// Calls `visitor` once on each distinct node, operands first.
void visit(const Exprs& roots, const std::function<void(const Expr&)>& visitor);
/// The distinct nodes with this operation, operands first.
Exprs collect(const Exprs& roots, Op op);

/// Whether `expr` mentions `leaf`.
bool depends_on(const Expr& expr, const Expr& leaf);
/// The bits of ExprNode::uses for these axes.
std::uint64_t axis_mask(const Exprs& axes);
/// Makes every load in `expr` touch memory only where `valid` holds.
Expr guard_loads(const Expr& expr, const Expr& valid);
/// The operands of a chain of bit_and; nothing for the constant true.
Exprs conjuncts(const Expr& condition);
/// `stride` if index = stride * leaf + rest, where neither stride nor rest depends on `leaf`.
std::optional<Expr> stride_of(const Expr& index, const Expr& leaf);

using SymbolValues = std::map<std::string, int64_t>;
/// The value of an expression that depends on symbols alone. Throws OutOfMemory if an open size
/// passes the wide ceiling.
int64_t evaluate_size(const Expr& expr, const SymbolValues& symbols);

/// Many such expressions, for the calls that evaluate them again and again.
class SizeTable {
 public:
  SizeTable() = default;
  explicit SizeTable(const Exprs& sizes);

  /// Sets the first entries of `values` to the sizes, and keeps its notes in the rest. Returns
  /// false, at little cost, if they are there already.
  bool update(const SymbolValues& symbols, std::vector<int64_t>& values) const;

 private:
  struct Entry {
    Expr expr;
    std::array<int, 3> operands{};  ///< positions in the values
  };
  std::vector<int> roots_;
  std::vector<Entry> entries_;  ///< the symbols first
  int symbols_ = 0;
};

/// Refuses a size that is negative.
std::vector<int64_t> evaluate_shape(const Exprs& shape, const SymbolValues& symbols);

/// The axes 0, 1, ... of a shape, and the extents of axes (1 for a constant).
Exprs axes_of(const Exprs& shape, int first_id = 0);
Exprs extents_of(const Exprs& axes);
/// Row-major position of `indices` in `shape`, and its inverse for positions inside the shape.
Exprs unflatten(const Expr& position, const Exprs& shape);
Expr flatten(const Exprs& indices, const Exprs& shape);

}  // namespace frit::ir
