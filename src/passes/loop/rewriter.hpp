#pragma once

#include "passes/loop/passes.hpp"

namespace frit::passes {

/// Replaces single operations of a Loop function, and writes the statements that the replacements
/// need.
class Rewriter {
 public:
  /// Is given an operation whose operands are leaves. Returns an expression of any depth with the
  /// same value, or nothing to keep the operation. The operations of that expression are offered to
  /// the rule in turn.
  using Rule = std::function<ir::Expr(const ir::Expr& operation, Rewriter& rewriter)>;

  /// Is given a store. Writes what replaces it and returns true, or returns false to keep it.
  using StoreRule = std::function<bool(const ir::Statement& store, Rewriter& rewriter)>;

  /// Offers every operation of the function to `rule`, and every store to `store_rule` if there is
  /// one. Returns whether they replaced any.
  static bool apply(ir::Function& function, const Rule& rule,
                    const StoreRule& store_rule = nullptr);

  /// The pass that applies `rule`.
  static LoopPass pass(std::string_view name, Rule rule) {
    return {name,
            [rule = std::move(rule)](ir::Function& function) { return apply(function, rule); }};
  }

  // A rule may use these to write statements, which come before the one that it replaces.

  /// Computes an expression of any depth, offering its operations to the rule, and returns a leaf.
  ir::Expr compute(const ir::Expr& root);
  /// The same for several expressions, whose common parts are computed once.
  ir::Exprs compute_all(ir::Exprs roots);
  /// Computes one operation on leaves as it is, without the rule, and returns its value.
  ir::Expr let(const ir::Expr& operation);
  /// A new variable that starts as `initial` and may take any value of its type.
  ir::Expr declare(const ir::Expr& initial);
  void assign(const ir::Expr& variable, const ir::Expr& value);
  /// The store is written as it is, without the rule for stores.
  void store(int memory, const ir::Expr& offset, const ir::Expr& value,
             const ir::Expr& valid = ir::truth(true));
  /// A loop whose i32 counter goes from 0 up to `end`, which is at most `most`. An `unroll` of 0
  /// leaves the compiler free, and 1 forbids unrolling.
  void loop(const ir::Expr& end, int most, int step, int unroll,
            const std::function<void(const ir::Expr& counter)>& body);
  /// Writes statements that run only if `condition` holds in at least one of its lanes.
  void branch(const ir::Expr& condition, const std::function<void()>& body);

 private:
  using Statements = std::vector<ir::Statement>;

  Rewriter(const Rule& rule, const StoreRule& store_rule) : rule_(rule), store_rule_(store_rule) {}
  void rewrite(Statements& block);
  /// Whether a rule replaces the statement, by what is then in `written_`.
  bool replace(const ir::Statement& statement);
  /// A new name with the type and the bounds of `like`.
  ir::Expr fresh(const ir::Expr& like, ir::Op op = ir::Op::value);

  const Rule& rule_;
  const StoreRule& store_rule_;
  Statements written_;  ///< for the statement that is being replaced
  int next_id_ = 0;
  bool changed_ = false;
};

}  // namespace frit::passes
