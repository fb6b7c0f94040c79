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

  /// Offers every operation of the function to `rule`. Returns whether it replaced any.
  static bool apply(ir::Function& function, const Rule& rule);

  /// The pass that applies `rule`.
  static LoopPass pass(std::string_view name, Rule rule) {
    return {name,
            [rule = std::move(rule)](ir::Function& function) { return apply(function, rule); }};
  }

  // A rule may use these to write statements, which come before the one that it replaces.

  /// Computes an expression of any depth, offering its operations to the rule, and returns a leaf.
  ir::Expr compute(const ir::Expr& root);
  /// Computes one operation on leaves as it is, without the rule, and returns its value.
  ir::Expr let(const ir::Expr& operation);
  /// A new variable that starts as `initial` and may take any value of its type.
  ir::Expr declare(const ir::Expr& initial);
  void assign(const ir::Expr& variable, const ir::Expr& value);
  /// A rolled loop whose i32 counter goes from 0 up to `end`, which is at most `most`.
  void loop(const ir::Expr& end, int most, int step,
            const std::function<void(const ir::Expr& counter)>& body);

 private:
  using Statements = std::vector<ir::Statement>;

  explicit Rewriter(const Rule& rule) : rule_(rule) {}
  void rewrite(Statements& block);
  /// A new name with the type and the bounds of `like`.
  ir::Expr fresh(const ir::Expr& like, ir::Op op = ir::Op::value);

  const Rule& rule_;
  Statements written_;  ///< for the statement that is being replaced
  int next_id_ = 0;
  bool changed_ = false;
};

}  // namespace frit::passes
