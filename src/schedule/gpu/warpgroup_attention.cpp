// Attention on Hopper. Each warpgroup keeps 64 queries and walks the keys a block at a time. The
// softmax of one block runs while the tensor cores weigh the values of the block before.
#include <algorithm>
#include <numbers>
#include <numeric>

#include "passes/passes.hpp"
#include "schedule/common/axis_lists.hpp"
#include "schedule/common/key_range.hpp"
#include "schedule/gpu/fragments.hpp"
#include "schedule/gpu/keys.hpp"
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
        flat_(flatten_accesses(kernel_, local.buffers)),
        score_(flat_.attention.value().score),
        scale_(scale_of(score_, attention_.product)),
        block_(local, target,
               Roles::threads(schedule_.warpgroups, schedule_.reallocates_registers)),
        roles_(block_, schedule_.warpgroups, schedule_.reallocates_registers, schedule_.resident),
        key_source_(describe_keys(kernel_, local.buffers).value()),
        value_source_(describe_values(kernel_, local.buffers).value()),
        query_(block_,
               describe_matrix(attention_.query, {axes_.batch, axes_.rows, {}, attention_.depth},
                               kernel_.operand_type, local.buffers)
                   .value(),
               rows(), schedule_.depth),
        key_(block_, key_source_.operand, schedule_.keys, schedule_.depth),
        value_(block_, value_source_.operand, schedule_.width, schedule_.keys),
        tiles_(block_.allocate(
            ir::Space::shared, kernel_.operand_type,
            schedule_.query_slots * query_.size() + schedule_.slots * (key_.size() + value_.size()),
            swizzle_bytes)),
        queries_(block_, schedule_.query_slots, schedule_.warpgroups * warpgroup_warps),
        keys_(block_, schedule_.slots, schedule_.warpgroups * warpgroup_warps),
        values_(block_, schedule_.slots, schedule_.warpgroups * warpgroup_warps) {}

  ir::Function build() {
    const Expr tiles = size_of(axes_.batch) * row_tiles();
    const int turn = schedule_.pairs_tiles ? 2 : 1;
    const Expr turns = ir::ceil_div(tiles, turn);
    const Expr first = block_.block_index(ir::minimum(turns, schedule_.walkers));
    const auto tile_of = [&](const Expr& round) {
      return (first + round / turn * schedule_.walkers) * turn + round % turn;
    };
    Expr rounds = turn;
    if (turns->high > schedule_.walkers)
      rounds = block_.let(ir::ceil_div(turns - first, schedule_.walkers)) * turn;
    if (tiles->divisor % turn != 0)
      rounds = block_.let(ir::select(ir::less(tile_of(rounds - 1), tiles), rounds, rounds - 1));
    const bool finds_early = rounds.known() == 1 && has_settled_range();
    const auto walk = [&](void (Attention::*role)()) {
      // The rings repeat after two laps, so the count of earlier steps need not grow.
      const Expr earlier = block_.variable(ir::constant(i32, {0}));
      const int period = 2 * schedule_.slots;
      const auto round_body = [&](const Expr& round) {
        round_ = round;
        if (!finds_early) find_tile(block_.let(tile_of(round)));
        const bool counts = (steps_->uses & ir::uses_value) != 0 && rounds.known() != 1;
        earlier_steps_ = counts ? block_.let(ir::cast(earlier, i64) % period) : round * steps_;
        if (counts) block_.assign(earlier, ir::cast((earlier_steps_ + steps_) % period, i32));
        (this->*role)();
      };
      block_.loop(0, rounds, round_body, 1, 1);
    };
    roles_.as_producer([&] {
      for (const SharedTile* tile : {&query_, &key_, &value_}) tile->prefetch_map();
      for (const Ring* ring : {&queries_, &keys_, &values_}) ring->initialize();
      block_.intrinsic(Intrinsic::signal_publish);
    });
    // The range and the first page are two loads in a row, which need not wait for other launches.
    if (finds_early) {
      find_tile(block_.let(tile_of(0)));
      if (key_source_.page) prefetch_page();
    }
    block_.barrier();
    block_.await_launches();
    roles_.run([&] { walk(&Attention::produce); }, [&] { walk(&Attention::consume); });
    return block_.finish(fmt::format("attention_{}x{}", rows(), schedule_.keys));
  }

 private:
  [[nodiscard]] int rows() const { return schedule_.warpgroups * warpgroup_rows; }
  [[nodiscard]] Expr position(const Expr& step) const { return earlier_steps_ + step; }
  [[nodiscard]] Expr first_key(const Expr& step) const { return origin_ + step * schedule_.keys; }
  [[nodiscard]] Expr row_tiles() const { return ir::ceil_div(size_of(axes_.rows), rows()); }
  [[nodiscard]] Expr query_offset() const { return queries_.slot(round_) * query_.size(); }
  [[nodiscard]] Expr key_offset(const Expr& step) const {
    return schedule_.query_slots * query_.size() +
           keys_.slot(position(step)) * (key_.size() + value_.size());
  }
  [[nodiscard]] Expr value_offset(const Expr& step) const { return key_offset(step) + key_.size(); }
  [[nodiscard]] Expr warp_row() const {
    return first_row_ + block_.thread() % (2 * rows()) / warp_size * fragment_rows;
  }

  [[nodiscard]] bool has_settled_range() const {
    return std::ranges::all_of(ir::collect({attention_.first, attention_.end}, Op::load),
                               [&](const Expr& load) { return local_.buffers[load->id].settled; });
  }

  [[nodiscard]] Expr page_of(const Keys& keys, const Expr& step) const {
    const Expr& key = kernel_.inner[0];
    Point point{batch_.bindings};
    point.bindings[key] = ir::minimum(first_key(step), key->extent - 1);
    return block_.access().value(flatten_accesses(keys.lookup, local_.buffers), point);
  }

  void prefetch_page() {
    constexpr int level = 2;
    const Exprs loads = ir::collect({page_of(key_source_, 0)}, Op::load);
    if (loads.size() == 1)
      block_.intrinsic(Intrinsic::prefetch, {loads[0]->args[1]}, {loads[0]->id}, {level});
  }

  void find_tile(const Expr& tile) {
    const Exprs where = ir::unflatten(tile, {size_of(axes_.batch), row_tiles()});
    batch_.bindings = advance({}, axes_.batch, block_.let(where[0])).bindings;
    Expr place = block_.let(where[1]);
    // Under a causal mask, any two tiles from opposite ends see as many keys as any other two.
    if (schedule_.pairs_tiles) {
      const Expr from_end = ir::maximum(row_tiles() - 1 - place / 2, 0);
      place = block_.let(ir::select(ir::equal(place % 2, 0), from_end, place / 2));
    }
    first_row_ = place * rows();
    range_ = keys_of_tile(block_, block_.access(), flat_.attention.value(), batch_.bindings,
                          axes_.rows, first_row_, rows());
    // The copy engine reads whole blocks. So that it stays in the filled part of a cache, the last
    // block then ends with the range, and the first may start before key 0, where it reads zeros.
    // In pages no block may straddle two.
    const int unit = key_source_.page || value_source_.page ? schedule_.keys : chunk;
    const Expr start = attention_.filled ? range_.first : range_.first / unit * unit;
    steps_ = ir::maximum(ir::ceil_div(range_.end - start, schedule_.keys), 1);
    if ((steps_->uses & ir::uses_value) != 0) steps_ = block_.let(steps_);
    origin_ = attention_.filled ? block_.let(range_.end - steps_ * schedule_.keys) : start;
  }

  /// The batch of a step's keys or values, and the first of them within that.
  std::pair<ir::Bindings, Expr> place_of(const Keys& keys, const Expr& step) {
    if (!keys.page) return {batch_.bindings, first_key(step)};
    ir::Bindings batch = batch_.bindings;
    batch[keys.page] = block_.let(page_of(keys, step));
    return {batch, first_key(step) % keys.page_size};
  }

  void produce() {
    const auto copy = [&](const SharedTile& tile, const Ring& ring, const Expr& place,
                          const Expr& offset, const SharedTile::Source& source) {
      ring.wait_until_free(place);
      ring.expect(place, tile.size() * static_cast<int64_t>(size_of(kernel_.operand_type)));
      tile.copy(source, tiles_, offset, ring, place);
    };
    copy(query_, queries_, round_, query_offset(), {batch_.bindings, first_row_, 0});
    const auto step_body = [&](const Expr& step) {
      const auto [key_batch, key] = place_of(key_source_, step);
      const auto [value_batch, value] = place_of(value_source_, step);
      copy(key_, keys_, position(step), key_offset(step), {key_batch, key, 0});
      copy(value_, values_, position(step), value_offset(step), {value_batch, 0, value});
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

  /// One of this thread's two rows, which may lie past the end.
  [[nodiscard]] Expr row_of(int half) const {
    return warp_row() + block_.thread() % warp_size / quad + half * (fragment_rows / 2);
  }
  [[nodiscard]] Point query_of(int half) const {
    const Expr row = ir::minimum(row_of(half), size_of(axes_.rows) - 1);
    return {advance(batch_, axes_.rows, row).bindings};
  }

  /// The row and first key of a pair of this thread's scores; a whole pair if none can straddle.
  [[nodiscard]] std::vector<Point> points_of(const Expr& step, int pair, int half) const {
    const Expr key = first_key(step) + (pair * quad + block_.thread() % quad) * 2;
    const auto at = [&](const Expr& place, int lanes) {
      Point point = advance(query_of(half), kernel_.inner, place, lanes);
      if (attention_.filled) point.valid = ir::less_equal(0, place);
      return point;
    };
    if (lanes_along(kernel_.inner, 2) == 2 && key->divisor % 2 == 0) return {at(key / 2, 2)};
    return {at(key, 1), at(key + 1, 1)};
  }

  void preload_scores(const Expr& step) {
    for (int i = 0; i < schedule_.keys / quad; ++i) {
      for (const Point& point : points_of(step, i / 2, i % 2)) block_.preload({score_}, point);
    }
  }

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

  /// Hides the scores of the keys that lie outside each row's range.
  void apply_mask(const Expr& step) {
    const ir::Attention& attention = flat_.attention.value();
    const Expr given = block_.let(scores_);
    const Expr own_key = first_key(step) + block_.thread() % quad * 2;
    Exprs scores(given->lanes);
    for (const int half : {0, 1}) {
      const auto distance = [&](const Expr& bound) {
        return block_.let(block_.access().value(bound, query_of(half)) - own_key);
      };
      const Expr first = distance(attention.first), end = distance(attention.end);
      for (int i = 0; i < schedule_.keys / quad; ++i) {
        const int key = i / 2 * 2 * quad + i % 2, lane = Fragments::lane(i / 2, half, i % 2);
        scores[lane] = ir::select(ir::less_equal(first, key) & ir::less(key, end),
                                  ir::extract(given, lane), ir::identity(Op::maximum, f32));
      }
    }
    block_.assign(scores_, ir::make_vector(scores));
  }

  /// This thread's scores, or with `scale_` its products.
  Expr masked_scores(const Expr& step) {
    scores_ = block_.variable(products_);
    if (!scale_) apply_scores(step);
    block_.branch(ir::less(first_key(step), range_.common_first) |
                      ir::less(range_.common_end, first_key(step + 1)),
                  [&] { apply_mask(step); });
    return block_.let(scores_);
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
        .store([&](const Expr& sums, int half) { return normalized(kernel_, sums, totals[half]); });
    for (const int half : {0, 1}) {
      Point query = advance(batch_, axes_.rows, row_of(half));
      query.valid = query.valid & ir::equal(block_.thread() % quad, 0);
      store_softmax(block_.access(), flat_, query,
                    peaks_[half] * ir::number(f32, scale_.value_or(1)), totals[half]);
    }
  }

  const ir::LocalKernel& local_;
  const ir::Kernel& kernel_;
  const ir::Attention& attention_;
  ir::ContractionAxes axes_;
  WarpgroupAttentionSchedule schedule_;
  ir::Kernel flat_;
  Expr score_;
  std::optional<double> scale_;
  Block block_;
  Roles roles_;
  Keys key_source_, value_source_;
  SharedTile query_, key_, value_;
  int tiles_;
  Ring queries_, keys_, values_;

  // The tile of queries that is being written for.
  Expr round_;
  Point batch_;
  Expr first_row_;
  TileKeys range_;
  Expr origin_;  ///< the first key of the first step
  Expr steps_, earlier_steps_;

  // Variables of a consumer.
  Expr products_, scores_, sums_;
  Exprs weights_;         ///< the left operands for the values, one per 16 keys
  Exprs peaks_, totals_;  ///< for each of the thread's two rows
};

}  // namespace

WarpgroupAttentionSchedule warpgroup_attention_schedule(const ir::Kernel& kernel,
                                                        const ir::Buffers& buffers,
                                                        const Target& target) {
  const ir::ContractionAxes axes = attention_axes(kernel);
  WarpgroupAttentionSchedule chosen;
  const int64_t depth = size_of(kernel.attention.value().depth)->high;
  chosen.depth = static_cast<int>(round_up(depth, instruction_depth));
  chosen.width = static_cast<int>(round_up(size_of(axes.columns)->high, 32));
  const int features = std::max(chosen.depth, chosen.width);
  const int64_t most_keys = features > 128 ? 64 : 128;
  // Nothing says how long a cache of open size is, so it gets whole blocks.
  const bool is_cache =
      !size_of(kernel.inner).known() && passes::has_keys_of_its_own(kernel, size_of(axes.rows));
  const int64_t keys =
      is_cache ? std::min(most_keys, size_of(kernel.inner)->high) : size_of(kernel.inner)->typical;
  const int64_t steps = ceil_div(keys, most_keys);
  chosen.keys = static_cast<int>(round_up(ceil_div(keys, steps), instruction_depth));
  const int64_t page = std::gcd(describe_keys(kernel, buffers).value().page_size,
                                describe_values(kernel, buffers).value().page_size);
  // For a few queries, two small blocks leave room for the next launch where one large one does
  // not.
  const bool is_slim =
      page > 0 && features == 2 * panel && size_of(axes.rows)->high <= fragment_rows;
  if (page > 0) chosen.keys = static_cast<int>(std::gcd(page, is_slim ? most_keys / 2 : most_keys));

  // Two warpgroups halve the copies, but also the number of blocks.
  const int64_t tiles = (size_of(axes.batch) * ir::ceil_div(size_of(axes.rows), 128))->typical;

  chosen.warpgroups = tiles >= target.cores && size_of(axes.rows)->typical > 64 ? 2 : 1;
  chosen.resident = chosen.warpgroups == 1 && (features <= panel || is_slim) ? 2 : 1;
  chosen.walkers = int64_t{target.cores} * chosen.resident;
  const Expr row_tiles = ir::ceil_div(size_of(axes.rows), chosen.warpgroups * warpgroup_rows);
  const bool walks = (size_of(axes.batch) * row_tiles)->high > chosen.walkers;
  chosen.reallocates_registers = chosen.warpgroups > 1 || (walks && chosen.resident > 1);
  chosen.slots = size_of(kernel.inner)->high > chosen.keys || walks ? 2 : 1;
  chosen.query_slots = walks && !is_slim && features <= 2 * panel ? 2 : 1;
  chosen.pairs_tiles = has_uneven_tiles(kernel.attention.value(), axes.rows) &&
                       row_tiles->typical > 1 &&
                       (size_of(axes.batch) * row_tiles)->typical > chosen.walkers;
  return chosen;
}

ir::Function lower_warpgroup_attention(const ir::LocalKernel& local, const Target& target) {
  return Attention(local, target).build();
}

}  // namespace frit::schedule::gpu
