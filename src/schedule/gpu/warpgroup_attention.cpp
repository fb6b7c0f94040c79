// Attention on Hopper. Each warpgroup keeps 64 queries and walks the keys a block at a time. The
// softmax of one block runs while the tensor cores weigh the values of the block before.
#include <algorithm>
#include <numbers>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/fragments.hpp"
#include "schedule/gpu/online_softmax.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/shared_tile.hpp"
#include "schedule/gpu/skeletons.hpp"
#include "support/error.hpp"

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

class Attention {
 public:
  Attention(const ir::LocalKernel& local, const Target& target)
      : local_(local),
        kernel_(local.kernel),
        attention_(kernel_.attention.value()),
        axes_(attention_axes(kernel_)),
        schedule_(kernel_.schedule.as<WarpgroupAttentionSchedule>()),
        score_(flatten_accesses(attention_.score, local.buffers)),
        scale_(scale_of(score_, attention_.product)),
        block_(local, target,
               Roles::threads(schedule_.warpgroups, schedule_.reallocates_registers)),
        roles_(block_, schedule_.warpgroups, schedule_.reallocates_registers, schedule_.resident),
        query_(block_, operand(attention_.query, axes_.rows, attention_.depth), rows(),
               schedule_.depth),
        key_(block_, operand(attention_.key, kernel_.inner, attention_.depth), schedule_.keys,
             schedule_.depth),
        value_(block_, operand(attention_.value, axes_.columns, kernel_.inner), schedule_.width,
               schedule_.keys),
        tiles_(block_.allocate(
            ir::Space::shared, kernel_.operand_type,
            schedule_.query_slots * query_.size() + schedule_.slots * (key_.size() + value_.size()),
            swizzle_bytes)),
        queries_(block_, schedule_.query_slots, schedule_.warpgroups * warpgroup_warps),
        keys_(block_, schedule_.slots, schedule_.warpgroups * warpgroup_warps),
        values_(block_, schedule_.slots, schedule_.warpgroups * warpgroup_warps),
        steps_(ir::ceil_div(size_of(kernel_.inner), schedule_.keys)) {}

  ir::Function build() {
    const Exprs grid{size_of(axes_.batch), ir::ceil_div(size_of(axes_.rows), rows())};
    const Expr tiles = ir::product(grid);
    const Expr first = block_.block_index(ir::minimum(tiles, schedule_.walkers));
    const Expr rounds = tiles->high <= schedule_.walkers
                            ? 1
                            : block_.let(ir::ceil_div(tiles - first, schedule_.walkers));
    const auto walk = [&](void (Attention::*role)()) {
      const auto round_body = [&](const Expr& round) {
        const Exprs where = ir::unflatten(block_.let(first + round * schedule_.walkers), grid);
        round_ = round;
        batch_.bindings = advance({}, axes_.batch, block_.let(where[0])).bindings;
        first_row_ = block_.let(where[1]) * rows();
        (this->*role)();
      };
      block_.loop(0, rounds, round_body, 1, 1);
    };
    roles_.as_producer([&] {
      for (const SharedTile* tile : {&query_, &key_, &value_}) tile->prefetch_map();
      for (const Ring* ring : {&queries_, &keys_, &values_}) ring->initialize();
      block_.intrinsic(Intrinsic::signal_publish);
    });
    block_.barrier();
    block_.await_launches();
    roles_.run([&] { walk(&Attention::produce); }, [&] { walk(&Attention::consume); });
    return block_.finish(fmt::format("attention_{}x{}", rows(), schedule_.keys));
  }

 private:
  [[nodiscard]] int rows() const { return schedule_.warpgroups * warpgroup_rows; }
  [[nodiscard]] Operand operand(const Expr& load, const Exprs& rows, const Exprs& depth) const {
    return describe_matrix(load, {axes_.batch, rows, {}, depth}, kernel_.operand_type,
                           local_.buffers)
        .value();
  }
  [[nodiscard]] Expr position(const Expr& step) const { return round_ * steps_ + step; }
  [[nodiscard]] Expr query_offset() const { return queries_.slot(round_) * query_.size(); }
  [[nodiscard]] Expr key_offset(const Expr& step) const {
    return schedule_.query_slots * query_.size() +
           keys_.slot(position(step)) * (key_.size() + value_.size());
  }
  [[nodiscard]] Expr value_offset(const Expr& step) const { return key_offset(step) + key_.size(); }
  [[nodiscard]] Expr warp_row() const {
    return first_row_ + block_.thread() % (2 * rows()) / warp_size * fragment_rows;
  }

  void produce() {
    const auto copy = [&](const SharedTile& tile, const Ring& ring, const Expr& place,
                          const Expr& offset, const Expr& row, const Expr& channel) {
      ring.wait_until_free(place);
      ring.expect(place, tile.size() * static_cast<int64_t>(size_of(kernel_.operand_type)));
      tile.copy({batch_.bindings, row, channel}, tiles_, offset, ring, place);
    };
    copy(query_, queries_, round_, query_offset(), first_row_, 0);
    const auto step_body = [&](const Expr& step) {
      copy(key_, keys_, position(step), key_offset(step), step * schedule_.keys, 0);
      copy(value_, values_, position(step), value_offset(step), 0, step * schedule_.keys);
    };
    block_.loop(0, steps_, step_body, 1, 1);
  }

  void start_products(const Expr& step) {
    const Expr group = roles_.warp() / warpgroup_warps % schedule_.warpgroups;
    const Expr query = block_.let(query_offset() + query_.offset(group, 0));
    const Expr key = block_.let(key_offset(step));
    keys_.wait_until_full(position(step));
    block_.intrinsic(Intrinsic::warpgroup_fence);
    for (int k = 0; k < schedule_.depth; k += instruction_depth) {
      block_.intrinsic(
          Intrinsic::warpgroup_multiply,
          {products_, ir::truth(k > 0), query + query_.offset(0, k), key + key_.offset(0, k)},
          {tiles_},
          {query_.transposed() ? 1 : 0, key_.transposed() ? 1 : 0, int64_t{2} * key_.panel_size()});
    }
    block_.intrinsic(Intrinsic::warpgroup_commit);
  }

  void start_weighing(const Expr& step) {
    const Expr value = block_.let(value_offset(step));
    values_.wait_until_full(position(step));
    block_.intrinsic(Intrinsic::warpgroup_fence, joined(weights_, {sums_}));
    for (int i = 0; i < count(weights_); ++i) {
      block_.intrinsic(
          Intrinsic::warpgroup_multiply,
          {sums_, ir::truth(true), weights_[i], value + value_.offset(0, i * instruction_depth)},
          {tiles_}, {0, value_.transposed() ? 1 : 0, int64_t{2} * value_.panel_size()});
    }
    block_.intrinsic(Intrinsic::warpgroup_commit);
  }

  /// The row and first key of a pair of this thread's scores; a whole pair if none can straddle.
  [[nodiscard]] std::vector<Point> points_of(const Expr& step, int pair, int half) const {
    const Expr lane = block_.thread() % warp_size;
    const Expr row =
        ir::minimum(warp_row() + lane / quad + half * (fragment_rows / 2), size_of(axes_.rows) - 1);
    const Point query{advance(batch_, axes_.rows, row).bindings};
    const Expr position = step * (schedule_.keys / 2) + pair * quad + lane % quad;
    if (lanes_along(kernel_.inner, 2) == 2) return {advance(query, kernel_.inner, position, 2)};
    return {advance(query, kernel_.inner, position * 2),
            advance(query, kernel_.inner, position * 2 + 1)};
  }

  void preload_scores(const Expr& step) {
    for (int i = 0; i < schedule_.keys / quad; ++i) {
      for (const Point& point : points_of(step, i / 2, i % 2)) block_.preload({score_}, point);
    }
  }

  /// One row's scores in this thread, or with `scale_` its products. Keys past the end get -inf.
  Exprs scores_of(const Expr& products, const Expr& step, int half) {
    Exprs scores;
    for (int pair = 0; pair < schedule_.keys / (2 * quad); ++pair) {
      int lane = Fragments::lane(pair, half, 0);
      for (Point& point : points_of(step, pair, half)) {
        Exprs lanes;
        while (count(lanes) < point.lanes) lanes.push_back(ir::extract(products, lane++));
        Expr score = block_.let(ir::make_vector(lanes));
        point.bindings[attention_.product] = score;
        if (!scale_) score = block_.access().value(score_, point);
        if (size_of(kernel_.inner)->divisor % schedule_.keys != 0) {
          score = ir::select(point.valid, score, ir::identity(Op::maximum, f32));
        }
        score = block_.let(score);
        for (int e = 0; e < point.lanes; ++e) scores.push_back(ir::extract(score, e));
      }
    }
    return scores;
  }

  Expr exp2(const Expr& power) {
    return block_.intrinsic(Intrinsic::fast_exp2, {power}, {}, {}, block_.fresh(f32, power->lanes));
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
    const Expr products = block_.let(products_);
    const Expr factor = ir::number(f32, std::numbers::log2e * scale_.value_or(1));
    Softmax result;
    for (const int half : {0, 1}) {
      const Exprs scores = scores_of(products, step, half);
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
    keys_.release(position(step));
    const Softmax next = softmax(step);
    block_.intrinsic(Intrinsic::warpgroup_wait, joined(weights_, {sums_}), {}, {0});
    values_.release(position(step - 1));
    Exprs decays;
    for (int lane = 0; lane < sums_->lanes; ++lane) decays.push_back(next.decays.at(lane / 2 % 2));
    block_.assign(sums_, sums_ * ir::make_vector(decays));
    keep_weights(next);
  }

  void consume() {
    const auto zeros = [&](DType dtype, int lanes) {
      return block_.variable(ir::splat(ir::number(dtype, 0), lanes));
    };
    products_ = zeros(f32, schedule_.keys / 2);
    sums_ = zeros(f32, schedule_.width / 2);
    weights_ = peaks_ = totals_ = {};
    while (count(weights_) < schedule_.keys / instruction_depth) {
      weights_.push_back(zeros(kernel_.operand_type, chunk));
    }
    while (count(peaks_) < 2) {
      peaks_.push_back(block_.variable(ir::identity(Op::maximum, f32)));
      totals_.push_back(zeros(f32, 1));
    }
    if (steps_.known() == 1) preload_scores(0);
    queries_.wait_until_full(round_);
    start_products(0);
    block_.intrinsic(Intrinsic::warpgroup_wait, {products_}, {}, {0});
    keys_.release(position(0));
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

    values_.release(position(steps_ - 1));

    constexpr int spare_registers = 32;
    const Epilogue epilogue(block_, local_, axes_, batch_);
    FragmentStore(block_, epilogue, {{sums_}, {warp_row()}, 0}, spare_registers)
        .store(
            [&](const Expr& sums, int half) { return normalized(attention_, sums, totals[half]); });
  }

  const ir::LocalKernel& local_;
  const ir::Kernel& kernel_;
  const ir::Attention& attention_;
  ir::ContractionAxes axes_;
  WarpgroupAttentionSchedule schedule_;
  Expr score_;
  std::optional<double> scale_;
  Block block_;
  Roles roles_;
  SharedTile query_, key_, value_;
  int tiles_;
  Ring queries_, keys_, values_;
  Expr steps_;

  // The tile of queries that is being written for.
  Expr round_;
  Point batch_;
  Expr first_row_;

  // Variables of a consumer.
  Expr products_, sums_;
  Exprs weights_;         ///< the left operands for the values, one per 16 keys
  Exprs peaks_, totals_;  ///< for each of the thread's two rows
};

}  // namespace

WarpgroupAttentionSchedule warpgroup_attention_schedule(const ir::Kernel& kernel,
                                                        const Target& target) {
  const ir::ContractionAxes axes = attention_axes(kernel);
  WarpgroupAttentionSchedule chosen;
  const int64_t depth = size_of(kernel.attention.value().depth)->high;
  chosen.depth = static_cast<int>(round_up(depth, instruction_depth));
  chosen.width = static_cast<int>(round_up(size_of(axes.columns)->high, 32));
  const int64_t keys = size_of(kernel.inner)->typical;
  const int features = std::max(chosen.depth, chosen.width);
  const int64_t steps = ceil_div(keys, features > 128 ? 64 : 128);
  chosen.keys = static_cast<int>(round_up(ceil_div(keys, steps), instruction_depth));

  // Two warpgroups halve the copies, but also the number of blocks.
  const int64_t tiles = (size_of(axes.batch) * ir::ceil_div(size_of(axes.rows), 128))->typical;

  chosen.warpgroups = tiles >= target.cores && size_of(axes.rows)->typical > 64 ? 2 : 1;
  chosen.resident = chosen.warpgroups == 1 && features <= panel ? 2 : 1;
  chosen.walkers = int64_t{target.cores} * chosen.resident;
  const Expr row_tiles = ir::ceil_div(size_of(axes.rows), chosen.warpgroups * warpgroup_rows);
  const bool walks = (size_of(axes.batch) * row_tiles)->high > chosen.walkers;
  chosen.reallocates_registers = chosen.warpgroups > 1 || (walks && chosen.resident > 1);
  chosen.slots = size_of(kernel.inner)->high > chosen.keys || walks ? 2 : 1;
  chosen.query_slots = walks && features <= 2 * panel ? 2 : 1;
  return chosen;
}

ir::Function lower_warpgroup_attention(const ir::LocalKernel& local, const Target& target) {
  return Attention(local, target).build();
}

}  // namespace frit::schedule::gpu
