#include "schedule/gpu/attention_walk.hpp"

#include <algorithm>
#include <numeric>

#include "passes/passes.hpp"
#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/fragments.hpp"
#include "schedule/gpu/online_softmax.hpp"

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;
using ir::Op;

bool weighs_its_keys(const ir::Kernel& kernel) {
  const ir::Attention& attention = kernel.attention.value();
  const Exprs columns = attention_axes(kernel).columns;
  return attention.weight && ir::extents_of(columns) == ir::extents_of(attention.depth) &&
         ir::substitute(attention.value, ir::bind(columns, attention.depth)) == attention.key;
}

AttentionWalk::AttentionWalk(const ir::LocalKernel& local, const Target& target)
    : local_(local),
      kernel_(local.kernel),
      attention_(kernel_.attention.value()),
      axes_(attention_axes(kernel_)),
      schedule_(kernel_.schedule.as<WarpgroupAttentionSchedule>()),
      flat_(flatten_accesses(kernel_, local.buffers)),
      block_(local, target, Roles::threads(schedule_.warpgroups, schedule_.reallocates_registers)),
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
      slope_tiles_(make_slope_tiles()),
      values_are_keys_(weighs_its_keys(kernel_)),
      query_size_(query_.size() + (slope_tiles_.empty() ? 0 : slope_tiles_[0].size())),
      slot_size_(key_.size() + (slope_tiles_.empty() ? 0 : slope_tiles_[1].size()) +
                 (values_are_keys_ ? 0 : value_.size())),
      tiles_(block_.allocate(ir::Space::shared, kernel_.operand_type,
                             schedule_.query_slots * query_size_ + schedule_.slots * slot_size_,
                             swizzle_bytes)),
      queries_(block_, schedule_.query_slots, schedule_.warpgroups * warpgroup_warps),
      keys_(block_, schedule_.slots, schedule_.warpgroups * warpgroup_warps),
      values_(block_, schedule_.slots, schedule_.warpgroups * warpgroup_warps) {}

std::vector<SharedTile> AttentionWalk::make_slope_tiles() {
  std::vector<SharedTile> tiles;
  const auto& slope = attention_.slope;
  if (!slope) return tiles;
  const auto matrix = [&](const Expr& element, const Exprs& tokens) {
    return describe_matrix(element, {axes_.batch, tokens, {}, slope->depth}, kernel_.operand_type,
                           local_.buffers)
        .value();
  };
  tiles.emplace_back(block_, matrix(slope->query, axes_.rows), rows(), schedule_.slope_depth);
  tiles.emplace_back(block_, matrix(slope->key, kernel_.inner), schedule_.keys,
                     schedule_.slope_depth);
  return tiles;
}

ir::Function AttentionWalk::build() {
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
  const auto walk = [&](void (AttentionWalk::*role)()) {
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
    for (const SharedTile& tile : slope_tiles_) tile.prefetch_map();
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
  roles_.run([&] { walk(&AttentionWalk::produce); }, [&] { walk(&AttentionWalk::consume); });
  return block_.finish(fmt::format("attention{}_{}x{}", attention_.weight ? "_gradient" : "",
                                   rows(), schedule_.keys));
}

Expr AttentionWalk::row_tiles() const { return ir::ceil_div(size_of(axes_.rows), rows()); }

Expr AttentionWalk::key_offset(const Expr& step) const {
  return schedule_.query_slots * query_size_ + keys_.slot(position(step)) * slot_size_;
}

Expr AttentionWalk::value_offset(const Expr& step) const {
  return key_offset(step) + (values_are_keys_ ? 0 : slot_size_ - value_.size());
}

Expr AttentionWalk::warp_row() const {
  return first_row_ + block_.thread() % (2 * rows()) / warp_size * fragment_rows;
}

bool AttentionWalk::has_settled_range() const {
  return std::ranges::all_of(ir::collect({attention_.first, attention_.end}, Op::load),
                             [&](const Expr& load) { return local_.buffers[load->id].settled; });
}

Expr AttentionWalk::page_of(const Keys& keys, const Expr& step) const {
  const Expr& key = kernel_.inner[0];
  Point point{batch_.bindings};
  point.bindings[key] = ir::minimum(first_key(step), key->extent - 1);
  return block_.access().value(flatten_accesses(keys.lookup, local_.buffers), point);
}

void AttentionWalk::prefetch_page() {
  constexpr int level = 2;
  const Exprs loads = ir::collect({page_of(key_source_, 0)}, Op::load);
  if (loads.size() == 1)
    block_.intrinsic(Intrinsic::prefetch, {loads[0]->args[1]}, {loads[0]->id}, {level});
}

void AttentionWalk::find_tile(const Expr& tile) {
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

std::pair<ir::Bindings, Expr> AttentionWalk::place_of(const Keys& keys, const Expr& step) {
  if (!keys.page) return {batch_.bindings, first_key(step)};
  ir::Bindings batch = batch_.bindings;
  batch[keys.page] = block_.let(page_of(keys, step));
  return {batch, first_key(step) % keys.page_size};
}

void AttentionWalk::produce() {
  const auto copy = [&](const SharedTile& tile, const SharedTile* second, const Ring& ring,
                        const Expr& place, const Expr& offset, const SharedTile::Source& source) {
    ring.wait_until_free(place);
    ring.expect(place, (tile.size() + (second != nullptr ? second->size() : 0)) * half_bytes);
    tile.copy(source, tiles_, offset, ring, place);
    if (second != nullptr) second->copy(source, tiles_, offset + tile.size(), ring, place);
  };
  const auto slope = [&](int side) { return slope_tiles_.empty() ? nullptr : &slope_tiles_[side]; };
  copy(query_, slope(0), queries_, round_, query_offset(), {batch_.bindings, first_row_, 0});
  const auto step_body = [&](const Expr& step) {
    const auto [key_batch, key] = place_of(key_source_, step);
    const auto [value_batch, value] = place_of(value_source_, step);
    copy(key_, slope(1), keys_, position(step), key_offset(step), {key_batch, key, 0});
    if (!values_are_keys_)
      copy(value_, nullptr, values_, position(step), value_offset(step), {value_batch, 0, value});
  };
  block_.loop(0, steps_, step_body, 1, 1);
}

void AttentionWalk::start_tile() {
  const auto zeros = [&](DType dtype, int lanes) {
    return block_.variable(ir::splat(ir::number(dtype, 0), lanes));
  };
  products_ = zeros(f32, schedule_.keys / 2);
  if (attention_.slope) slopes_ = zeros(f32, schedule_.keys / 2);
  sums_ = zeros(f32, schedule_.width / 2);
  weights_ = {};
  while (count(weights_) < schedule_.keys / instruction_depth)
    weights_.push_back(zeros(kernel_.operand_type, chunk));
}

void AttentionWalk::start_products(const Expr& step) {
  const Expr group = roles_.warp() / warpgroup_warps % schedule_.warpgroups;
  const Expr first_query = block_.let(query_offset() + query_.offset(group, 0));
  const Expr first = block_.let(key_offset(step));
  const auto multiply = [&](const Expr& sums, const SharedTile& left, const Expr& query,
                            const SharedTile& right, const Expr& key, int depth) {
    for (int k = 0; k < depth; k += instruction_depth) {
      block_.intrinsic(
          Intrinsic::warpgroup_multiply,
          {sums, ir::truth(k > 0), query + left.offset(0, k), key + right.offset(0, k)}, {tiles_},
          {left.transposed() ? 1 : 0, right.transposed() ? 1 : 0, int64_t{2} * right.panel_size()});
    }
  };
  keys_.wait_until_full(position(step));
  block_.intrinsic(Intrinsic::warpgroup_fence);
  multiply(products_, query_, first_query, key_, first, schedule_.depth);
  if (attention_.slope) {
    multiply(slopes_, slope_tiles_[0],
             block_.let(query_offset() + query_.size() + slope_tiles_[0].offset(group, 0)),
             slope_tiles_[1], first + key_.size(), schedule_.slope_depth);
  }
  block_.intrinsic(Intrinsic::warpgroup_commit);
}

void AttentionWalk::release_keys(const Expr& step) {
  if (!values_are_keys_) keys_.release(position(step));
}

void AttentionWalk::release_values(const Expr& step) {
  (values_are_keys_ ? keys_ : values_).release(position(step));
}

void AttentionWalk::start_weighing(const Expr& step) {
  const Expr value = block_.let(value_offset(step));
  if (!values_are_keys_) values_.wait_until_full(position(step));
  block_.intrinsic(Intrinsic::warpgroup_fence, joined(weights_, {sums_}));
  for (int i = 0; i < count(weights_); ++i) {
    block_.intrinsic(
        Intrinsic::warpgroup_multiply,
        {sums_, ir::truth(true), weights_[i], value + value_.offset(0, i * instruction_depth)},
        {tiles_}, {0, value_.transposed() ? 1 : 0, int64_t{2} * value_.panel_size()});
  }
  block_.intrinsic(Intrinsic::warpgroup_commit);
}

Expr AttentionWalk::row_of(int half) const {
  return warp_row() + block_.thread() % warp_size / quad + half * (fragment_rows / 2);
}
Point AttentionWalk::query_of(int half) const {
  const Expr row = ir::minimum(row_of(half), size_of(axes_.rows) - 1);
  return {advance(batch_, axes_.rows, row).bindings};
}

std::vector<Point> AttentionWalk::points_of(const Expr& step, int pair, int half) const {
  const Expr key = first_key(step) + (pair * quad + block_.thread() % quad) * 2;
  const auto at = [&](const Expr& place, int lanes) {
    Point point = advance(query_of(half), kernel_.inner, place, lanes);
    if (attention_.filled) point.valid = ir::less_equal(0, place);
    return point;
  };
  if (lanes_along(kernel_.inner, 2) == 2 && key->divisor % 2 == 0) return {at(key / 2, 2)};
  return {at(key, 1), at(key + 1, 1)};
}

void AttentionWalk::preload(const Exprs& exprs, const Expr& step) {
  for (int i = 0; i < schedule_.keys / quad; ++i) {
    for (const Point& point : points_of(step, i / 2, i % 2)) block_.preload(exprs, point);
  }
}

void AttentionWalk::apply_mask(const Expr& step, const Expr& scores, const Expr& hidden) {
  const auto hide = [&] {
    const ir::Attention& attention = flat_.attention.value();
    const Expr given = block_.let(scores);
    const Expr own_key = first_key(step) + block_.thread() % quad * 2;
    Exprs lanes(given->lanes);
    for (const int half : {0, 1}) {
      const auto distance = [&](const Expr& bound) {
        return block_.let(block_.access().value(bound, query_of(half)) - own_key);
      };
      const Expr first = distance(attention.first), end = distance(attention.end);
      for (int i = 0; i < schedule_.keys / quad; ++i) {
        const int key = i / 2 * 2 * quad + i % 2, lane = Fragments::lane(i / 2, half, i % 2);
        lanes[lane] = ir::select(ir::less_equal(first, key) & ir::less(key, end),
                                 ir::extract(given, lane), hidden);
      }
    }
    block_.assign(scores, ir::make_vector(lanes));
  };
  block_.branch(ir::less(first_key(step), range_.common_first) |
                    ir::less(range_.common_end, first_key(step + 1)),
                hide);
}

Expr AttentionWalk::exp2(const Expr& power) {
  return block_.intrinsic(Intrinsic::fast_exp2, {power}, {}, {}, block_.fresh(f32, power->lanes));
}

WarpgroupAttentionSchedule warpgroup_attention_schedule(const ir::Kernel& kernel,
                                                        const ir::Buffers& buffers,
                                                        const Target& target) {
  const ir::ContractionAxes axes = attention_axes(kernel);
  WarpgroupAttentionSchedule chosen;
  const int64_t depth = size_of(kernel.attention.value().depth)->high;
  chosen.depth = static_cast<int>(round_up(depth, instruction_depth));
  chosen.width = static_cast<int>(round_up(size_of(axes.columns)->high, 32));
  const auto& slope = kernel.attention.value().slope;
  if (slope)
    chosen.slope_depth = static_cast<int>(round_up(size_of(slope->depth)->high, instruction_depth));
  const int features = std::max({chosen.depth, chosen.width, chosen.slope_depth});
  const int64_t most_keys = slope || features > 2 * panel ? 64 : 128;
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
  chosen.resident = chosen.warpgroups == 1 && !slope && (features <= panel || is_slim) ? 2 : 1;
  chosen.walkers = int64_t{target.cores} * chosen.resident;
  const Expr row_tiles = ir::ceil_div(size_of(axes.rows), chosen.warpgroups * warpgroup_rows);
  const bool walks = (size_of(axes.batch) * row_tiles)->high > chosen.walkers;
  chosen.reallocates_registers = chosen.warpgroups > 1 || (walks && chosen.resident > 1);
  chosen.slots = size_of(kernel.inner)->high > chosen.keys || walks ? 2 : 1;
  // Keys that also serve as values stay for two steps.
  if (chosen.slots > 1 && weighs_its_keys(kernel) && features <= 2 * panel && slope)
    chosen.slots = 4;
  chosen.query_slots = walks && !is_slim && features <= (slope ? panel : 2 * panel) ? 2 : 1;
  chosen.pairs_tiles = has_uneven_tiles(kernel.attention.value(), axes.rows) &&
                       row_tiles->typical > 1 &&
                       (size_of(axes.batch) * row_tiles)->typical > chosen.walkers;
  return chosen;
}

}  // namespace frit::schedule::gpu
