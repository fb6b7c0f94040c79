#include "passes/loop/rewriter.hpp"

#include <algorithm>
#include <utility>

#include "ir/construct.hpp"
#include "ir/traverse.hpp"

namespace frit::passes {

using ir::Action;
using ir::Expr;

namespace {

int first_free_id(const std::vector<ir::Statement>& block) {
  int id = 0;
  for (const ir::Statement& statement : block) {
    id = std::max({id, statement.result ? statement.result->id + 1 : 0,
                   first_free_id(statement.body), first_free_id(statement.otherwise)});
  }
  return id;
}

}  // namespace

bool Rewriter::apply(ir::Function& function, const Rule& rule, const StoreRule& store_rule) {
  Rewriter rewriter(rule, store_rule);
  rewriter.next_id_ = first_free_id(function.body);
  rewriter.rewrite(function.body);
  return rewriter.changed_;
}

void Rewriter::rewrite(Statements& block) {
  Statements result;
  auto kept = block.begin();  // the first statement that has not moved to `result`
  for (auto statement = block.begin(); statement != block.end(); ++statement) {
    rewrite(statement->body);
    rewrite(statement->otherwise);
    if (!replace(*statement)) continue;
    std::move(kept, statement, std::back_inserter(result));
    std::ranges::move(std::exchange(written_, {}), std::back_inserter(result));
    kept = statement + 1;
    changed_ = true;
  }
  if (kept == block.begin()) return;
  std::move(kept, block.end(), std::back_inserter(result));
  block = std::move(result);
}

bool Rewriter::replace(const ir::Statement& statement) {
  if (statement.action == Action::store) return store_rule_ && store_rule_(statement, *this);
  if (statement.action != Action::let || is_leaf(statement.args[0]->op)) return false;
  const Expr replacement = rule_(statement.args[0], *this);
  if (!replacement) return false;
  // The result keeps its name, so that its users need not change.
  const Expr leaf = compute(replacement);
  if (!written_.empty() && written_.back().action == Action::let &&
      written_.back().result == leaf) {
    written_.back().result = statement.result;
  } else {
    written_.push_back({Action::let, statement.result, {leaf}});
  }
  return true;
}

Expr Rewriter::fresh(const Expr& like, ir::Op op) {
  return ir::make_node({.op = op,
                        .dtype = like->dtype,
                        .lanes = like->lanes,
                        .id = next_id_++,
                        .low = like->low,
                        .high = like->high,
                        .divisor = like->divisor});
}

Expr Rewriter::let(const Expr& operation) {
  return written_.emplace_back(ir::Statement{Action::let, fresh(operation), {operation}}).result;
}

Expr Rewriter::compute(const Expr& root) { return compute_all({root})[0]; }

ir::Exprs Rewriter::compute_all(ir::Exprs roots) {
  ir::Bindings leaves;
  ir::visit(roots, [&](const Expr& expr) {
    if (is_leaf(expr->op)) {
      leaves[expr] = expr;
      return;
    }
    // Not simplified again, so that the rule's own choice of operations stands.
    ir::ExprNode node = *expr;
    for (Expr& arg : node.args) arg = leaves.at(arg);
    const Expr operation = ir::make_node(std::move(node));
    const Expr replacement = rule_(operation, *this);
    leaves[expr] = replacement ? compute(replacement) : let(operation);
  });
  for (Expr& root : roots) root = leaves.at(root);
  return roots;
}

Expr Rewriter::declare(const Expr& initial) {
  const Expr start = compute(initial);
  const Expr variable = fresh(ir::value(0, start->dtype, start->lanes), ir::Op::variable);
  return written_.emplace_back(ir::Statement{Action::declare, variable, {start}}).result;
}

void Rewriter::assign(const Expr& variable, const Expr& value) {
  const Expr leaf = compute(value);
  written_.push_back({Action::assign, variable, {leaf}});
}

void Rewriter::store(int memory, const Expr& offset, const Expr& value, const Expr& valid) {
  ir::Exprs leaves{compute(offset), compute(value), compute(valid)};
  written_.push_back({Action::store, {}, std::move(leaves), {memory}});
}

void Rewriter::loop(const Expr& end, int most, int step, int unroll,
                    const std::function<void(const Expr&)>& body) {
  ir::Statement statement{.action = Action::loop,
                          .result = fresh(cast(ir::index_value(0, 0, most), i32)),
                          .args = {ir::constant(i32, {0}), compute(end), ir::constant(i32, {step})},
                          .attributes = {unroll}};
  Statements before = std::exchange(written_, {});
  body(statement.result);
  statement.body = std::exchange(written_, std::move(before));
  written_.push_back(std::move(statement));
}

void Rewriter::branch(const Expr& condition, const std::function<void()>& body) {
  // A mask would be widened to integers for each shuffle.
  Expr any = condition->lanes > 1 ? cast(condition, i32) : condition;
  for (int distance = 1; distance < any->lanes; distance *= 2) {
    std::vector<int> partners(any->lanes);
    for (int lane = 0; lane < any->lanes; ++lane)
      partners[lane] = std::min(lane ^ distance, any->lanes - 1);
    any = any | ir::shuffle(any, any, partners);
  }
  ir::Statement statement{.action = Action::branch,
                          .args = {compute(cast(extract(any, 0), boolean))}};
  Statements before = std::exchange(written_, {});
  body();
  statement.body = std::exchange(written_, std::move(before));
  written_.push_back(std::move(statement));
}

}  // namespace frit::passes
