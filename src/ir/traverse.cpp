#include "ir/traverse.hpp"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <unordered_set>

#include "ir/polynomial.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

class Substitution {
 public:
  explicit Substitution(const Bindings& bindings) : bindings_(bindings) {
    for (const auto& binding : bindings) {
      const std::uint64_t uses = binding.first->uses;
      touched_ |= uses;
      everywhere_ = everywhere_ || uses == 0;
    }
  }

  Expr operator()(const Expr& expr) {
    if (!everywhere_ && (expr->uses & touched_) == 0) return expr;
    if (const auto bound = bindings_.find(expr); bound != bindings_.end()) return bound->second;
    if (expr->args.empty()) return expr;
    if (const auto seen = done_.find(expr); seen != done_.end()) return seen->second;
    Exprs args;
    args.reserve(expr->args.size());
    for (const Expr& arg : expr->args) args.push_back((*this)(arg));
    return done_[expr] = rebuild(expr, std::move(args));
  }

 private:
  const Bindings& bindings_;
  Bindings done_;
  std::uint64_t touched_ = 0;
  bool everywhere_ = false;
};

class Rewriting {
 public:
  explicit Rewriting(const Rule& rule) : rule_(rule) {}

  Expr operator()(const Expr& expr) {
    if (const auto seen = done_.find(expr); seen != done_.end()) return seen->second;
    Exprs args;
    args.reserve(expr->args.size());
    for (const Expr& arg : expr->args) args.push_back((*this)(arg));
    Expr result = rebuild(expr, std::move(args));
    // Rebuilding may fold to an operand, which must not be rewritten a second time.
    if (&*result == &*expr || !results_.contains(&*result)) result = rule_(result);
    results_.insert(&*result);
    return done_[expr] = result;
  }

 private:
  const Rule& rule_;
  Bindings done_;
  std::unordered_set<const ExprNode*> results_;
};

/// Visits each distinct expression once, after its operands.
class Walk {
 public:
  /// Unless `wanted` is 0, it leaves out the expressions that use none of its bits.
  Walk(const std::function<void(const Expr&)>& visitor, std::uint64_t wanted)
      : visitor_(visitor), wanted_(wanted) {}

  void operator()(const Expr& expr) {
    if ((wanted_ != 0 && (expr->uses & wanted_) == 0) || !seen_.insert(expr->digest).second) return;
    for (const Expr& arg : expr->args) (*this)(arg);
    visitor_(expr);
  }

 private:
  const std::function<void(const Expr&)>& visitor_;
  std::uint64_t wanted_;
  // Most walks are short, and then allocate nothing.
  std::array<std::byte, 2048> first_memory_;
  std::pmr::monotonic_buffer_resource memory_{first_memory_.data(), first_memory_.size()};
  std::pmr::unordered_set<Digest, DigestHash> seen_{&memory_};
};

}  // namespace

Expr substitute(const Expr& expr, const Bindings& bindings) { return Substitution(bindings)(expr); }

Exprs substitute(const Exprs& exprs, const Bindings& bindings) {
  Substitution substitution(bindings);
  Exprs result;
  result.reserve(exprs.size());
  for (const Expr& expr : exprs) result.push_back(substitution(expr));
  return result;
}

Bindings bind(const Exprs& from, const Exprs& to) {
  FRIT_ASSERT(from.size() == to.size());
  Bindings bindings;
  for (int i = 0; i < count(from); ++i) {
    if (from[i]->op != Op::constant) bindings[from[i]] = to[i];
  }
  return bindings;
}

Expr rewrite(const Expr& expr, const Rule& rule) { return Rewriting(rule)(expr); }

Expr SymbolChange::operator()(const Expr& expr) {
  if (!expr || (expr->uses & (uses_symbol | uses_axes)) == 0) return expr;
  if (const auto seen = done_.find(expr); seen != done_.end()) return seen->second;
  Exprs args;
  for (const Expr& arg : expr->args) args.push_back((*this)(arg));
  Expr result = expr->op == Op::symbol ? for_symbol_(expr)
                : expr->op == Op::axis ? axis(expr->id, (*this)(expr->extent))
                                       : rebuild(expr, std::move(args));
  return done_[expr] = result;
}

void visit(const Exprs& roots, const std::function<void(const Expr&)>& visitor) {
  Walk walk(visitor, 0);
  for (const Expr& root : roots) walk(root);
}

Exprs collect(const Exprs& roots, Op op) {
  Exprs found;
  const std::function<void(const Expr&)> note = [&](const Expr& expr) {
    if (expr->op == op) found.push_back(expr);
  };
  Walk walk(note, op == Op::load     ? uses_load
                  : op == Op::axis   ? uses_axes
                  : op == Op::symbol ? uses_symbol
                  : op == Op::value  ? uses_value
                                     : 0);
  for (const Expr& root : roots) walk(root);
  return found;
}

bool depends_on(const Expr& expr, const Expr& leaf) {
  if ((expr->uses & leaf->uses) == 0) return false;
  if (leaf->op == Op::axis || leaf->op == Op::lane) return true;
  const Exprs leaves = collect({expr}, leaf->op);
  return std::find(leaves.begin(), leaves.end(), leaf) != leaves.end();
}

std::uint64_t axis_mask(const Exprs& axes) {
  std::uint64_t mask = 0;
  for (const Expr& axis : axes) mask |= axis->uses & uses_axes;
  return mask;
}

Expr guard_loads(const Expr& expr, const Expr& valid) {
  if (valid.is_true() || (expr->uses & uses_load) == 0) return expr;
  return rewrite(expr, [&](const Expr& node) {
    if (node->op != Op::load) return node;
    Exprs args = node->args;
    args[0] = args[0] & valid;
    return rebuild(node, std::move(args));
  });
}

Exprs conjuncts(const Expr& condition) {
  if (condition.is_true()) return {};
  if (condition->op != Op::bit_and) return {condition};
  Exprs result = conjuncts(condition->args[0]);
  for (const Expr& test : conjuncts(condition->args[1])) result.push_back(test);
  return result;
}

std::optional<Expr> stride_of(const Expr& index, const Expr& leaf) {
  if (!depends_on(index, leaf)) return 0;
  Polynomial stride;
  for (const auto& [monomial, coefficient] : Polynomial(index).terms) {
    if (!depends_on(monomial, leaf)) continue;
    Exprs factors = factors_of(monomial);
    const auto place = std::find(factors.begin(), factors.end(), leaf);
    if (place == factors.end()) return std::nullopt;
    factors.erase(place);
    const Expr rest = product(factors);
    if (depends_on(rest, leaf)) return std::nullopt;
    stride.add(rest, coefficient);
  }
  return stride.expr();
}

Exprs axes_of(const Exprs& shape, int first_id) {
  Exprs axes;
  axes.reserve(shape.size());
  for (const Expr& extent : shape) axes.push_back(axis(first_id++, extent));
  return axes;
}

Exprs extents_of(const Exprs& axes) {
  Exprs extents;
  extents.reserve(axes.size());
  for (const Expr& axis : axes) extents.push_back(axis->op == Op::axis ? axis->extent : 1);
  return extents;
}

Exprs unflatten(const Expr& position, const Exprs& shape) {
  Exprs indices(shape.size(), 0);
  int first = 0;
  while (first < count(shape) && shape[first].known() == 1) ++first;
  Expr rest = position;
  for (int d = count(shape) - 1; d >= first; --d) {
    indices[d] = d == first ? rest : rest % shape[d];
    if (d > first) rest = rest / shape[d];
  }
  return indices;
}

Expr flatten(const Exprs& indices, const Exprs& shape) {
  Expr position = 0;
  for (int d = 0; d < count(shape); ++d) position = position * shape[d] + indices[d];
  return position;
}

}  // namespace frit::ir
