#include "passes/loop/rewriter.hpp"

namespace frit::passes {
namespace {

using ir::Expr;

/// Writes the loop for one access.
class LaneLoop {
 public:
  LaneLoop(ir::Function& function, Rewriter& rewriter, int lanes)
      : function_(function), rewriter_(rewriter), lanes_(lanes) {}

  Expr load(const Expr& access) {
    const int results = allocate(access->dtype);
    run(access->args[1], access->args[0],
        [&](const Expr& lane, const Expr& offset, const Expr& valid) {
          rewriter_.store(results, lane, ir::load(access->id, access->dtype, {offset}, valid));
        });
    return ir::load(results, access->dtype, {0}, ir::truth(true), lanes_);
  }

  void store(const ir::Statement& statement) {
    const Lanes values = lanes_of(statement.args[1]);
    run(statement.args[0], statement.args[2],
        [&](const Expr& lane, const Expr& offset, const Expr& valid) {
          rewriter_.store(statement.memories[0], offset, values(lane), valid);
        });
  }

 private:
  /// Gives the lane of a vector that a loop's counter names.
  using Lanes = std::function<Expr(const Expr& lane)>;

  int allocate(DType dtype) {
    function_.memories.push_back({.space = ir::Space::local,
                                  .dtype = dtype,
                                  .writable = true,
                                  .alignment = lanes_ * static_cast<int>(size_of(dtype)),
                                  .size = lanes_});
    return count(function_.memories) - 1;
  }

  Lanes lanes_of(const Expr& vector) {
    const int memory = allocate(vector->dtype);
    rewriter_.store(memory, 0, vector);
    return [memory, dtype = vector->dtype](const Expr& lane) {
      return ir::load(memory, dtype, {lane});
    };
  }

  void run(
      const Expr& offset, const Expr& valid,
      const std::function<void(const Expr& lane, const Expr& offset, const Expr& valid)>& body) {
    const Lanes offsets = offset->lanes > 1 ? lanes_of(offset) : nullptr;
    // A mask has lanes of 32 bits, and to store it as bools would mean packing it.
    const Lanes flags = valid->lanes > 1 ? lanes_of(cast(valid, i32)) : nullptr;
    rewriter_.loop(ir::constant(i32, {lanes_}), lanes_ - 1, 1, 0, [&](const Expr& counter) {
      const Expr lane = rewriter_.compute(cast(counter, i64));
      body(lane, offsets ? cast(offsets(lane), i64) : cast(offset, i64) + lane,
           flags ? cast(flags(lane), boolean) : valid);
    });
  }

  ir::Function& function_;
  Rewriter& rewriter_;
  int lanes_;
};

}  // namespace

LoopPass loop_over_masked_lanes(HasAccess has_mask, HasAccess has_gather) {
  const auto run = [has_mask = std::move(has_mask),
                    has_gather = std::move(has_gather)](ir::Function& function) {
    const auto needs_loop = [&](const Expr& value, const Expr& offset, const Expr& valid) {
      return offset->lanes > 1 || (valid->lanes > 1 && !has_mask(value->dtype, value->lanes));
    };
    const auto load = [&](const Expr& operation, Rewriter& rewriter) {
      if (operation->op != ir::Op::load ||
          !needs_loop(operation, operation->args[1], operation->args[0]))
        return Expr();
      if (operation->args[1]->lanes > 1 && has_gather &&
          has_gather(operation->dtype, operation->lanes))
        return Expr();
      return LaneLoop(function, rewriter, operation->lanes).load(operation);
    };
    const auto store = [&](const ir::Statement& statement, Rewriter& rewriter) {
      if (!needs_loop(statement.args[1], statement.args[0], statement.args[2])) return false;
      LaneLoop(function, rewriter, statement.args[1]->lanes).store(statement);
      return true;
    };
    return Rewriter::apply(function, load, store);
  };
  return {"loop_over_masked_lanes", run};
}

}  // namespace frit::passes
