// A gradient of attention on Hopper. The weights of one block of keys are computed while the tensor
// cores weigh the values of the block before. A block of threads owns its rows of the result, so
// nothing is added atomically, and the bits are the same in every run.
#include <numbers>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/attention_walk.hpp"
#include "schedule/gpu/fragments.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;

/// `factor` times a score, with the factor taken into its constants and what it subtracts.
Expr times(const Expr& score, double factor) {
  const auto is_constant = [&](int side) { return score->args[side]->op == ir::Op::constant; };
  if (score->op == ir::Op::multiply && is_constant(1))
    return times(score->args[0], factor * score->args[1]->scalar.real);
  // A mask of the lowest finite number would overflow, so only a scaled product is taken apart.
  if (score->op == ir::Op::subtract && (score->args[0]->uses & ir::uses_load) == 0 &&
      score->args[0]->op == ir::Op::multiply)
    return times(score->args[0], factor) + times(score->args[1], -factor);
  return score * ir::number(f32, factor);
}

class AttentionGradient final : public AttentionWalk {
 public:
  AttentionGradient(const ir::LocalKernel& local, const Target& target)
      : AttentionWalk(local, target),
        power_(times(flat_.attention.value().score, std::numbers::log2e)),
        weight_(flat_.attention.value().weight) {}

 private:
  [[nodiscard]] Exprs products() const {
    return attention_.slope ? Exprs{products_, slopes_} : Exprs{products_};
  }

  /// This thread's weights, in the order of its products.
  Expr find_weights(const Expr& step) {
    const Exprs symbols{attention_.product, attention_.slope_product()};
    Exprs sums, all;
    for (const Expr& variable : products()) sums.push_back(block_.let(variable));
    for (int i = 0; i < schedule_.keys / quad; ++i) {
      for (Point& point : points_of(step, i / 2, i % 2)) {
        for (int product = 0; product < count(sums); ++product) {
          Exprs lanes;
          while (count(lanes) < point.lanes)
            lanes.push_back(ir::extract(sums[product], count(all) + count(lanes)));
          point.bindings[symbols[product]] = block_.let(ir::make_vector(lanes));
        }
        point.bindings[attention_.exponential()] = exp2(block_.access().value(power_, point));
        const Expr weights = block_.let(block_.access().value(weight_, point));
        for (int e = 0; e < point.lanes; ++e) all.push_back(ir::extract(weights, e));
      }
    }
    const Expr weights = block_.variable(ir::make_vector(all));
    apply_mask(step, weights, ir::number(f32, 0));
    return block_.let(weights);
  }

  /// An accumulator's layout is also that of a left operand, 16 columns at a time.
  void keep_weights(const Expr& weights) {
    for (int i = 0; i < count(weights_); ++i) {
      Exprs lanes;
      for (int lane = 0; lane < chunk; ++lane)
        lanes.push_back(ir::extract(weights, i * chunk + lane));
      block_.assign(weights_[i], ir::cast(ir::make_vector(lanes), kernel_.operand_type));
    }
  }

  /// Starts the loads of the numbers that were saved for each query.
  void preload_rows(const Expr& step) {
    Exprs loads = ir::collect({power_, weight_}, ir::Op::load);
    std::erase_if(loads, [&](const Expr& load) {
      return ir::depends_on(load, kernel_.inner[0]) && !used_by(load, axes_.rows).empty();
    });
    preload(loads, step);
  }

  void consume() override {
    start_tile();
    preload_rows(0);
    queries_.wait_until_full(round_);
    start_products(0);
    block_.intrinsic(Intrinsic::warpgroup_wait, products(), {}, {0});
    release_keys(0);
    keep_weights(find_weights(0));
    const auto next_step = [&](const Expr& step) {
      start_products(step);
      start_weighing(step - 1);
      preload_rows(step);
      block_.intrinsic(Intrinsic::warpgroup_wait, products(), {}, {1});
      release_keys(step);
      const Expr next = find_weights(step);
      block_.intrinsic(Intrinsic::warpgroup_wait, joined(weights_, {sums_}), {}, {0});
      release_values(step - 1);
      keep_weights(next);
    };
    block_.loop(1, steps_, next_step, 1, 1);
    queries_.release(round_);
    start_weighing(steps_ - 1);
    block_.intrinsic(Intrinsic::warpgroup_wait, joined(weights_, {sums_}), {}, {0});
    release_values(steps_ - 1);
    constexpr int spare_registers = 32;
    const Epilogue epilogue(block_, local_, axes_, batch_);
    FragmentStore(block_, epilogue, {{sums_}, {warp_row()}, 0}, spare_registers).store();
  }

  Expr power_;  ///< of 2, that gives the exponential
  Expr weight_;
};

}  // namespace

ir::Function lower_warpgroup_attention_gradient(const ir::LocalKernel& local,
                                                const Target& target) {
  return AttentionGradient(local, target).build();
}

}  // namespace frit::schedule::gpu
