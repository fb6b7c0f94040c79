// Attention on Hopper. The softmax of one block of keys runs while the tensor cores weigh the
// values of the block before.
#include <numbers>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/attention_walk.hpp"
#include "schedule/gpu/fragments.hpp"
#include "schedule/gpu/online_softmax.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;
using ir::Op;

/// The positive constant by which `score` multiplies `product`, if it does nothing else.
std::optional<double> scale_of(const Expr& score, const Expr& product) {
  if (score == product) return 1.0;
  if (score->op != Op::multiply && score->op != Op::divide) return {};
  const bool swapped = score->op == Op::multiply && score->args[0]->op == Op::constant;
  const Expr& factor = score->args[swapped ? 0 : 1];
  const std::optional<double> rest = scale_of(score->args[swapped ? 1 : 0], product);
  if (!rest || factor->op != Op::constant) return {};
  const double scale =
      score->op == Op::multiply ? *rest * factor->scalar.real : *rest / factor->scalar.real;
  constexpr double smallest = 1e-6;
  return scale > smallest && scale <= 1 ? std::optional(scale) : std::nullopt;
}

class Attention final : public AttentionWalk {
 public:
  Attention(const ir::LocalKernel& local, const Target& target)
      : AttentionWalk(local, target),
        score_(flat_.attention.value().score),
        scale_(scale_of(score_, attention_.product)) {}

 private:
  /// Replaces this thread's products by their scores.
  void apply_scores(const Expr& step) {
    const Expr products = block_.let(products_);
    Exprs scores;
    for (int i = 0; i < schedule_.keys / quad; ++i) {
      for (Point& point : points_of(step, i / 2, i % 2)) {
        Exprs lanes;
        while (count(lanes) < point.lanes)
          lanes.push_back(ir::extract(products, count(scores) + count(lanes)));
        point.bindings[attention_.product] = block_.let(ir::make_vector(lanes));
        const Expr score = block_.let(block_.access().value(score_, point));
        for (int e = 0; e < point.lanes; ++e) scores.push_back(ir::extract(score, e));
      }
    }
    block_.assign(scores_, ir::make_vector(scores));
  }

  /// This thread's scores, or with `scale_` its products.
  Expr masked_scores(const Expr& step) {
    scores_ = block_.variable(products_);
    if (!scale_) apply_scores(step);
    apply_mask(step, scores_, ir::identity(Op::maximum, f32));
    return block_.let(scores_);
  }

  /// Several chains, since one would wait on each instruction in turn.
  static Expr fold(Op op, Exprs parts) {
    constexpr int chains = 4;
    for (int i = chains; i < count(parts); ++i) {
      parts[i % chains] = ir::apply(op, {parts[i % chains], parts[i]});
    }
    return ir::apply(op,
                     {ir::apply(op, {parts[0], parts[1]}), ir::apply(op, {parts[2], parts[3]})});
  }

  struct Softmax {
    std::array<Expr, 2> weights;  ///< of each row
    std::array<Expr, 2> decays;   ///< of what earlier keys gave
  };

  Softmax softmax(const Expr& step) {
    const Expr all = masked_scores(step);
    const Expr factor = ir::number(f32, std::numbers::log2e * scale_.value_or(1));
    Softmax result;
    for (const int half : {0, 1}) {
      Exprs scores;
      for (int i = 0; i < schedule_.keys / quad; ++i)
        scores.push_back(ir::extract(all, Fragments::lane(i / 2, half, i % 2)));
      const Expr peak = block_.combine_in_warp(
          Op::maximum, ir::maximum(peaks_[half], fold(Op::maximum, scores)), 1, quad);
      const Expr shift = block_.let(softmax_shift(peak));
      // A mask of the lowest finite number would overflow if it were scaled before the shift.
      const auto power = [&](const Expr& score) {
        return scale_ ? ir::fma(score, factor, -(shift * factor)) : (score - shift) * factor;
      };
      result.decays.at(half) = exp2((peaks_[half] - shift) * factor);
      const Expr weights = result.weights.at(half) = exp2(power(ir::make_vector(scores)));
      Exprs parts;
      for (int lane = 0; lane < weights->lanes; ++lane) parts.push_back(ir::extract(weights, lane));
      block_.assign(totals_[half], totals_[half] * result.decays.at(half) + fold(Op::add, parts));
      block_.assign(peaks_[half], peak);
    }
    return result;
  }

  /// An accumulator's layout is also that of a left operand, 16 columns at a time.
  void keep_weights(const Softmax& softmax) {
    for (int i = 0; i < count(weights_); ++i) {
      Exprs lanes;
      for (int lane = 0; lane < chunk; ++lane) {
        lanes.push_back(
            ir::extract(softmax.weights.at(lane / 2 % 2), quad * i + lane / quad * 2 + lane % 2));
      }
      block_.assign(weights_[i], ir::cast(ir::make_vector(lanes), kernel_.operand_type));
    }
  }

  void next_step(const Expr& step) {
    start_products(step);
    start_weighing(step - 1);
    block_.intrinsic(Intrinsic::warpgroup_wait, {products_}, {}, {1});
    release_keys(step);
    const Softmax next = softmax(step);
    block_.intrinsic(Intrinsic::warpgroup_wait, joined(weights_, {sums_}), {}, {0});
    release_values(step - 1);
    Exprs decays;
    for (int lane = 0; lane < sums_->lanes; ++lane) decays.push_back(next.decays.at(lane / 2 % 2));
    block_.assign(sums_, sums_ * ir::make_vector(decays));
    keep_weights(next);
  }

  void consume() override {
    start_tile();
    peaks_ = totals_ = {};
    while (count(peaks_) < 2) {
      peaks_.push_back(block_.variable(ir::identity(Op::maximum, f32)));
      totals_.push_back(block_.variable(ir::number(f32, 0)));
    }
    if (steps_.known() == 1) preload({score_}, 0);
    queries_.wait_until_full(round_);
    start_products(0);
    block_.intrinsic(Intrinsic::warpgroup_wait, {products_}, {}, {0});
    release_keys(0);
    keep_weights(softmax(0));
    block_.loop(
        1, steps_, [&](const Expr& step) { next_step(step); }, 1, 1);
    queries_.release(round_);
    start_weighing(steps_ - 1);
    Exprs totals;
    for (const Expr& total : totals_) {
      totals.push_back(block_.combine_in_warp(Op::add, total, 1, quad));
    }
    block_.intrinsic(Intrinsic::warpgroup_wait, joined(weights_, {sums_}), {}, {0});
    release_values(steps_ - 1);

    constexpr int spare_registers = 32;
    const Epilogue epilogue(block_, local_, axes_, batch_);
    FragmentStore(block_, epilogue, {{sums_}, {warp_row()}, 0}, spare_registers)
        .store([&](const Expr& sums, int half) { return normalized(kernel_, sums, totals[half]); });
    for (const int half : {0, 1}) {
      Point query = advance(batch_, axes_.rows, row_of(half));
      query.valid = query.valid & ir::equal(block_.thread() % quad, 0);
      store_softmax(block_.access(), flat_, query,
                    peaks_[half] * ir::number(f32, scale_.value_or(1)), totals[half]);
    }
  }

  Expr score_;
  std::optional<double> scale_;
  Expr scores_;
  Exprs peaks_, totals_;  ///< for each of the thread's two rows
};

}  // namespace

ir::Function lower_warpgroup_attention(const ir::LocalKernel& local, const Target& target) {
  return Attention(local, target).build();
}

}  // namespace frit::schedule::gpu
