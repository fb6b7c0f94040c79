// Thread t computes lane t of every vector, and all threads compute every scalar.
#include <algorithm>
#include <utility>

#include "ir/construct.hpp"
#include "passes/loop/passes.hpp"

namespace frit::passes {
namespace {

using ir::Action;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using Statements = std::vector<ir::Statement>;

int widest(const Statements& block) {
  int lanes = 4;
  for (const ir::Statement& statement : block) {
    lanes = std::max({lanes, statement.result ? statement.result->lanes : 1, widest(statement.body),
                      widest(statement.otherwise)});
  }
  return lanes;
}

/// A leaf without its lanes.
Expr single(const Expr& leaf) {
  if (!leaf || leaf->lanes == 1) return leaf;
  ir::ExprNode node = *leaf;
  node.lanes = 1;
  return ir::make_node(std::move(node));
}

class Spreader {
 public:
  explicit Spreader(int threads)
      : threads_(threads), thread_(ir::index_value(next_id_--, 0, threads - 1)) {}

  Statements body(const Statements& statements) {
    Statements result = block(statements);
    result.insert(result.begin(),
                  {Action::intrinsic, thread_, {}, {}, ir::Intrinsic::thread_index});
    return result;
  }

 private:
  Statements block(const Statements& statements) {
    Statements outer = std::exchange(current_, {});
    for (const ir::Statement& statement : statements) {
      ir::Statement copy{statement.action,   single(statement.result), {},
                         statement.memories, statement.intrinsic,      statement.attributes};
      for (const Expr& arg : statement.args)
        copy.args.push_back(statement.action == Action::let ? spread(arg) : single(arg));
      if (statement.action == Action::store) {
        copy.args[0] = offset_of(statement.args[0], statement.args[1]->lanes);
        copy.args[2] = guard_of(statement.args[2], statement.args[1]->lanes);
      }
      copy.body = block(statement.body);
      copy.otherwise = block(statement.otherwise);
      current_.push_back(std::move(copy));
    }
    return std::exchange(current_, std::move(outer));
  }

  Expr let(Op op, DType dtype, Exprs args) {
    current_.push_back({Action::let,
                        ir::value(next_id_--, dtype),
                        {ir::make_operation(op, dtype, std::move(args))}});
    return current_.back().result;
  }

  Expr offset_of(const Expr& offset, int lanes) {
    if (lanes == 1 || offset->lanes > 1) return single(offset);
    return let(Op::add, i64,
               {offset->dtype == i64 ? offset : let(Op::cast, i64, {offset}), thread_});
  }

  /// The threads beyond a short vector touch no memory.
  Expr guard_of(const Expr& valid, int lanes) {
    if (lanes == 1 || lanes == threads_) return single(valid);
    return let(Op::bit_and, boolean, {single(valid), let(Op::less, boolean, {thread_, lanes})});
  }

  Expr lane_of(const Expr& vector, int64_t lane) {
    current_.push_back({Action::intrinsic,
                        ir::value(next_id_--, vector->dtype),
                        {single(vector)},
                        {},
                        ir::Intrinsic::read_lane,
                        {lane}});
    return current_.back().result;
  }

  Expr gathered(const Exprs& scalars) {
    Expr result = scalars[0];
    for (int lane = 1; lane < count(scalars); ++lane)
      result = let(Op::select, result->dtype,
                   {let(Op::equal, boolean, {thread_, lane}), scalars[lane], result});
    return result;
  }

  Expr spread(const Expr& operation) {
    const Exprs& args = operation->args;
    switch (operation->op) {
      case Op::splat: return args[0];
      case Op::ramp:
        return operation->dtype == i64 ? thread_ : let(Op::cast, operation->dtype, {thread_});
      case Op::extract: return lane_of(args[0], operation->id);
      case Op::vector: return gathered(args);
      case Op::shuffle: {
        Exprs picked;
        for (auto from = args.begin() + 2; from != args.end(); ++from)
          picked.push_back(
              lane_of(args[(*from)->low / args[0]->lanes], (*from)->low % args[0]->lanes));
        return gathered(picked);
      }
      default: break;
    }
    if (is_leaf(operation->op)) return single(operation);
    ir::ExprNode node = *operation;
    node.lanes = 1;
    for (Expr& arg : node.args) arg = single(arg);
    if (node.op == Op::load)
      node.args = {guard_of(args[0], operation->lanes), offset_of(args[1], operation->lanes)};
    return ir::make_node(std::move(node));
  }

  int next_id_ = -1;  ///< the function's own ids are positive
  int threads_;
  Expr thread_;
  Statements current_;
};

}  // namespace

LoopPass spread_lanes() {
  const auto run = [](ir::Function& function) {
    function.block = {widest(function.body), 1, 1};
    function.body = Spreader(function.block[0]).body(function.body);
    return true;
  };
  return {"spread_lanes", run};
}

}  // namespace frit::passes
