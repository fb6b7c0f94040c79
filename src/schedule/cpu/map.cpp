// Each lane takes one point of the outer axes and runs the inner ones by itself. A reduction keeps
// several vectors of results in registers: neighbours along the axis that a window slides on, which
// share their loads, or else neighbouring vectors.
#include <algorithm>
#include <set>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/cross_stores.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr int64_t longest_unrolled_axis = 7;

/// The comparisons that guard the loads in `exprs`.
Exprs guards_of(const Exprs& exprs) {
  Exprs guards;
  for (const Expr& load : ir::collect(exprs, Op::load)) {
    for (const Expr& test : ir::conjuncts(load->args[0])) {
      if ((test->uses & ~(ir::uses_axes | ir::uses_symbol)) == 0 &&
          std::find(guards.begin(), guards.end(), test) == guards.end())
        guards.push_back(test);
    }
  }
  return guards;
}

class MapSkeleton {
 public:
  explicit MapSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        rest_(kernel_.outer) {
    choose_vector_axis();
    choose_register_tile();
  }

  void emit() {
    const int64_t step = int64_t{context_.lanes} * vectors_;
    const Expr length = ir::extents_of({along_})[0];
    const Expr rows = ir::product(ir::extents_of(rest_));
    if (kernel_.rare_case) return emit_rare_case(rows, length);
    constexpr int64_t plenty = int64_t{1} << 20;
    const int64_t cycles =
        std::min(plenty,
                 cycle_estimate(kernel_.expressions()) *
                     std::min(plenty, ir::product(ir::extents_of(kernel_.inner))->typical)) *
        (slide_ ? slide_->extent->typical : vectors_);
    // Few rows leave cores idle, so long ones are cut. The last piece takes what remains.
    constexpr int64_t piece_cycles = 2048;
    const int64_t piece = step * ceil_div(piece_cycles, cycles);
    const Expr pieces = std::max(rows->low, rows->divisor) >= int64_t{4} * context_.cores
                            ? 1
                            : maximum(length / piece, 1);
    const int64_t vectors =
        pieces.known() == 1 ? std::min(plenty, ceil_div(length->typical, step)) : piece / step;
    context_.for_share(rows * pieces, cycles * vectors, [&](const Expr& item) {
      const Expr number = item % pieces;
      const Bindings bindings = context_.bind_position(rest_, item / pieces);
      const Expr end = select(less(number, pieces - 1), (number + 1) * piece, length);
      if (!slide_) return along_vectors({bindings}, number * piece, end);
      slide(bindings,
            [&](const std::vector<Bindings>& tile) { along_vectors(tile, number * piece, end); });
    });
  }

 private:
  void emit_rare_case(const Expr& rows, const Expr& length) {
    // A row that is skipped costs less, but a few tasks must share the work when many are not.
    constexpr int64_t cycles = 500;
    context_.for_share(rows, cycles, [&](const Expr& row) {
      const Bindings bindings = context_.bind_position(rest_, row);
      builder_.branch(context_.access.value(kernel_.rare_case, {bindings}),
                      [&] { along_vectors({bindings}, 0, length); });
    });
  }

  void choose_vector_axis() {
    if (rest_.empty()) {
      context_.lanes = 1;
      return;
    }
    auto best = rest_.end() - 1;
    for (auto axis = kernel_.schedule.is<WindowSchedule>() ? rest_.begin() : rest_.end();
         axis != rest_.begin() && 4 * (*best)->extent->typical <= context_.lanes;) {
      if ((*--axis)->extent->typical > (*best)->extent->typical) best = axis;
    }
    along_ = *best;
    rest_.erase(best);
  }

  void choose_register_tile() {
    if (kernel_.pattern == ir::Pattern::map && !kernel_.outer.empty() && overwrites() &&
        has_long_chains(kernel_.stores) &&
        along_->extent->low >= 8 * chains_at_once * context_.lanes)
      vectors_ = chains_at_once;
    if (kernel_.pattern != ir::Pattern::reduce || kernel_.reductions.size() != 1 ||
        kernel_.inner.empty() || rest_.size() == kernel_.outer.size())
      return;
    const bool short_window = kernel_.inner.back()->extent.known().value_or(
                                  longest_unrolled_axis + 1) <= longest_unrolled_axis ||
                              kernel_.schedule.is<WindowSchedule>();
    if (short_window && !rest_.empty() && (rest_.back()->extent.known() || can_slide_open())) {
      const int64_t most = context_.target.vector_registers >= 32 ? 8 : 7;
      slide_ = rest_.back();
      rest_.pop_back();
      const int64_t extent = slide_->extent.known().value_or(7);
      width_ = ceil_div(extent, ceil_div(extent, most));
      put_sliding_tap_last();
      return;
    }
    constexpr int most_vectors = 4;
    vectors_ = static_cast<int>(
        std::clamp<int64_t>(along_->extent->low / context_.lanes, 1, most_vectors));
  }

  /// In a planar image the last tap moves with the vectors. It is the one before that shares its
  /// loads among the rows of a tile.
  void put_sliding_tap_last() {
    Exprs& taps = context_.kernel.inner;
    const Expr offset = main_offset({kernel_.reductions[0].body}, context_.buffers);
    if (taps.size() > 1 && has_unit_stride(offset, along_) &&
        has_unit_stride(offset, taps.back()) &&
        taps.end()[-2]->extent.known().value_or(longest_unrolled_axis + 1) <=
            longest_unrolled_axis &&
        ir::depends_on(offset, slide_) &&
        ir::stride_of(offset, taps.end()[-2]) == ir::stride_of(offset, slide_))
      std::swap(taps.end()[-2], taps.back());
  }

  [[nodiscard]] bool overwrites() const {
    return std::ranges::all_of(
        kernel_.stores, [](const ir::Store& store) { return store.combine == Op::constant; });
  }

  /// Whether a window moves with the last row axis, and a point may be computed twice.
  [[nodiscard]] bool can_slide_open() const {
    return overwrites() && kernel_.inner.size() > 1 &&
           ir::depends_on(kernel_.reductions[0].body, rest_.back());
  }

  /// The last tile steps back. A tile whose taps all lie inside runs without tests.
  void slide_open(const std::function<void(const Expr&, int64_t)>& emit_tile) {
    const Expr& extent = slide_->extent;
    const Expr& tap = kernel_.inner.back();
    Expr& body = context_.kernel.reductions[0].body;
    const auto tile = [&](const Expr& start) {
      const Expr first = builder_.let(maximum(minimum(start, extent - width_), 0));
      Expr inside = ir::truth(true);
      Bindings passed;
      for (const Expr& guard : guards_of({body})) {
        const bool is_plain = guard->op == Op::less && ir::depends_on(guard, slide_) &&
                              (guard->uses & ir::uses_axes & ~ir::axis_mask({slide_, tap})) == 0;
        const auto slope = [&](const Expr& axis) {
          return ir::stride_of(guard->args[0] - guard->args[1], axis).value_or(axis).known();
        };
        if (!is_plain || !slope(slide_) || !slope(tap)) continue;
        inside = inside &
                 ir::substitute(guard, {{slide_, *slope(slide_) > 0 ? first + width_ - 1 : first},
                                        {tap, *slope(tap) > 0 ? tap->extent - 1 : 0}});
        passed[guard] = ir::truth(true);
      }
      const Expr guarded = body;
      builder_.branch(
          inside,
          [&] {
            body = ir::substitute(guarded, passed);
            emit_tile(first, width_);
            body = guarded;
          },
          [&] { emit_tile(first, width_); });
    };
    builder_.branch(
        less_equal(width_, extent), [&] { builder_.loop(0, extent, tile, width_, 1); },
        [&] {
          builder_.loop(
              0, extent, [&](const Expr& place) { emit_tile(place, 1); }, 1, 1);
        });
  }

  /// Tiles the sliding axis. Tiles at the border get their own code, so that no tile tests for it.
  void slide(const Bindings& bindings,
             const std::function<void(const std::vector<Bindings>&)>& body) {
    const int64_t extent = slide_->extent->low;
    const auto emit_tile = [&](const Expr& first, int64_t size) {
      std::vector<Bindings> tile(size, bindings);
      for (int i = 0; i < size; ++i) tile[i][slide_] = first + i;
      body(tile);
    };
    if (!slide_->extent.known()) return slide_open(emit_tile);
    const Exprs guards = guards_of({kernel_.reductions[0].body});
    const auto at_border = [&](int64_t tile) {
      const Bindings inside{{slide_, tile * width_ + ir::index_value(0, 0, width_ - 1)}};
      return std::any_of(guards.begin(), guards.end(), [&](const Expr& guard) {
        return ir::depends_on(guard, slide_) && !ir::substitute(guard, inside).is_true();
      });
    };
    const int64_t whole = extent / width_;
    const int64_t first = at_border(0) ? 1 : 0;
    const int64_t last =
        extent % width_ == 0 && whole > first && at_border(whole - 1) ? whole - 1 : whole;
    if (first == 1) emit_tile(0, width_);
    builder_.loop(
        first, last, [&](const Expr& tile) { emit_tile(tile * width_, width_); }, 1, 1);
    if (last * width_ < extent) emit_tile(last * width_, extent - last * width_);
  }

  /// Whether a short map needs much less work away from the ends of its rows, as padding does.
  [[nodiscard]] bool has_borders() const {
    constexpr int most_operations = 64;
    const int64_t length = along_->extent.known().value_or(0), lanes = context_.lanes;
    if (kernel_.pattern != ir::Pattern::map || !overwrites() || vectors_ > 1 || length < 4 * lanes)
      return false;
    const Expr inside = ir::axis(kernel_.free_axis(), length - 2 * lanes) + lanes;
    const auto operations = [](const Exprs& exprs) {
      int found = 0;
      ir::visit(exprs, [&](const Expr& expr) {
        found += expr->args.empty() || expr->op == Op::add ? 0 : 1;
      });
      return found;
    };
    const Exprs whole = kernel_.expressions();
    return operations(whole) <= most_operations &&
           operations(ir::substitute(whole, {{along_, inside}})) < operations(whole);
  }

  void along_vectors(const std::vector<Bindings>& tile, const Expr& begin, const Expr& end) {
    const int lanes = context_.lanes;
    const int64_t step = int64_t{lanes} * vectors_;
    const auto at = [&](const Expr& first, const Expr& valid) {
      std::vector<Point> points;
      for (const Bindings& bindings : tile) {
        for (int v = 0; v < vectors_; ++v) {
          points.push_back({bindings, lanes, valid});
          if (!along_.known()) points.back().bindings[along_] = first + v * lanes + context_.lane();
        }
      }
      compute(points);
    };
    if (along_.known()) return at(0, ir::truth(true));
    const Expr& length = along_->extent;
    if (has_borders() && begin == Expr(0) && end == length) {
      const int64_t last = length->low - step;
      at(0, ir::truth(true));
      builder_.loop(
          step, last / step * step, [&](const Expr& first) { at(first, ir::truth(true)); }, step,
          1);
      if (last % step != 0) at(last / step * step, ir::truth(true));
      at(last, ir::truth(true));
    } else if (length->divisor % step == 0) {
      builder_.loop(
          begin, end, [&](const Expr& first) { at(first, ir::truth(true)); }, step, 1);
    } else if (length->low >= step && (overwrites() || vectors_ > 1)) {
      // The last vector steps back and computes some points again, which needs no masks.
      builder_.loop(
          begin, end,
          [&](const Expr& first) { at(minimum(first, length - step), ir::truth(true)); }, step, 1);
    } else {
      context_.for_vectors(begin, end, at);
    }
  }

  /// Whether a term leaves a reduction as it is. Weights are taken to be finite.
  [[nodiscard]] bool is_neutral(Op op, const Expr& term) const {
    const Expr neutral = ir::identity(op, term->dtype);
    if (term == neutral) return true;
    return op == Op::add && term->op == Op::multiply && term->args[0] == neutral &&
           term->args[1]->op == Op::load && context_.buffers[term->args[1]->id].constant;
  }

  /// The points and taps of a row of a window by the place that they read, so that each element
  /// needs its register only briefly.
  [[nodiscard]] std::set<std::tuple<int64_t, int, int64_t>> sweep(const Expr& body, const Expr& tap,
                                                                  int points) const {
    int64_t by_point = 0, by_tap = 1;
    for (const Expr& load : slide_ ? ir::collect({body}, Op::load) : Exprs()) {
      const auto step = [&](const Expr& axis) {
        return ir::stride_of(load->args[1], axis).value_or(0).known().value_or(0);
      };
      if (step(slide_) > 0 && step(tap) > 0)
        std::tie(by_point, by_tap) = std::pair(step(slide_), step(tap));
    }
    std::set<std::tuple<int64_t, int, int64_t>> order;
    for (int p = 0; p < points; ++p) {
      for (int64_t k = 0; k < ir::extents_of({tap})[0]->low; ++k)
        order.emplace(p * by_point + k * by_tap, p, k);
    }
    return order;
  }

  void reduce(const ir::Reduction& reduction, std::vector<Point>& points) {
    Exprs totals;
    for (const Point& point : points)
      totals.push_back(builder_.variable(
          ir::splat(ir::identity(reduction.op, reduction.body->dtype), point.lanes)));
    Exprs looped = kernel_.inner;
    const Expr unrolled = slide_ ? looped.back() : 0;
    if (slide_) looped.pop_back();
    // A row of a window that lies in the padding is skipped as a whole.
    Expr body = reduction.body;
    Expr needed = ir::truth(true);
    for (const Expr& guard : guards_of({body})) {
      if ((guard->uses & ir::axis_mask({along_, unrolled, slide_ ? slide_ : 0})) != 0) continue;
      if (!is_neutral(reduction.op, ir::substitute(body, {{guard, ir::truth(false)}}))) continue;
      body = ir::substitute(body, {{guard, ir::truth(true)}});
      needed = needed & guard;
    }
    context_.reducing_loops(
        looped, {}, float_sums(reduction.op, totals), [&](const Bindings& inner) {
          builder_.branch(ir::substitute(ir::substitute(needed, inner), points[0].bindings), [&] {
            Exprs terms;
            for (int64_t k = 0; k < ir::extents_of({unrolled})[0]->low; ++k)
              terms.push_back(
                  ir::substitute(ir::substitute(body, ir::bind({unrolled}, {k})), inner));
            for (const auto& [place, p, k] : sweep(body, unrolled, count(points))) {
              if (slide_ &&
                  is_neutral(reduction.op,
                             ir::substitute(terms[k], {{slide_, points[p].bindings.at(slide_)}})))
                continue;
              builder_.assign(totals[p], accumulate(reduction.op, totals[p],
                                                    context_.access.value(terms[k], points[p])));
            }
          });
        });
    for (int p = 0; p < count(points); ++p)
      points[p].bindings[reduction.result] = builder_.let(totals[p]);
  }

  /// Several reductions that do not wait for each other, in one loop that shares their loads.
  void reduce_together(Point& point) {
    Exprs totals;
    for (const ir::Reduction& reduction : kernel_.reductions)
      totals.push_back(builder_.variable(
          ir::splat(ir::identity(reduction.op, reduction.body->dtype), point.lanes)));
    Exprs sums;
    for (int r = 0; r < count(totals); ++r)
      sums = joined(sums, float_sums(kernel_.reductions[r].op, {totals[r]}));
    context_.reducing_loops(kernel_.inner, point.bindings, sums, [&](const Bindings& bindings) {
      for (int r = 0; r < count(totals); ++r) {
        const ir::Reduction& reduction = kernel_.reductions[r];
        const Expr term =
            context_.access.value(reduction.body, {bindings, point.lanes, point.valid});
        builder_.assign(totals[r], accumulate(reduction.op, totals[r], term));
      }
    });
    for (int r = 0; r < count(totals); ++r)
      point.bindings[kernel_.reductions[r].result] = builder_.let(totals[r]);
  }

  void store(const std::vector<Point>& points, const Bindings& inner,
             std::optional<bool> in_inner_loop) {
    for (Point point : points) {
      point.bindings.insert(inner.begin(), inner.end());
      std::vector<ir::Store> stores = kernel_.stores;
      std::erase_if(stores, [&](const ir::Store& store) {
        return in_inner_loop && kernel_.spans_inner(store) != *in_inner_loop;
      });
      context_.access.store(stores, point);
    }
  }

  void run_in_order(Point point) {
    Exprs totals;
    for (const ir::Reduction& reduction : kernel_.reductions)
      totals.push_back(builder_.variable(
          ir::splat(ir::identity(reduction.op, reduction.body->dtype), point.lanes)));
    builder_.loops(kernel_.inner, point.bindings, [&](const Bindings& bindings) {
      point.bindings = bindings;
      for (int r = 0; r < count(totals); ++r) {
        const ir::Reduction& reduction = kernel_.reductions[r];
        builder_.assign(totals[r], accumulate(reduction.op, totals[r],
                                              context_.access.value(reduction.body, point)));
        point.bindings[reduction.result] = builder_.let(totals[r]);
      }
      store({point}, {}, std::nullopt);
    });
  }

  void compute(std::vector<Point>& points) {
    if (kernel_.pattern == ir::Pattern::ordered) return run_in_order(points.at(0));
    constexpr int most_totals = 8;
    const int reductions = count(kernel_.reductions);
    if (reductions > 1 && reductions <= most_totals && !kernel_.revisits_row()) {
      for (Point& point : points) reduce_together(point);
    } else {
      for (const ir::Reduction& reduction : kernel_.reductions) reduce(reduction, points);
    }
    if (points.size() > 1 && slide_ && stores_across(context_, along_, slide_) &&
        are_adjacent(context_, points).is_true())
      return store_across(context_, points);
    if (points.size() > 1 && has_long_chains(kernel_.stores) &&
        std::none_of(kernel_.stores.begin(), kernel_.stores.end(),
                     [&](const ir::Store& store) { return kernel_.spans_inner(store); })) {
      for (int first = 0; first < count(points); first += chains_at_once) {
        context_.access.store_in_step(
            kernel_.stores, {points.begin() + first,
                             points.begin() + std::min(count(points), first + chains_at_once)});
      }
      return;
    }
    store(points, {}, false);
    if (std::none_of(kernel_.stores.begin(), kernel_.stores.end(),
                     [&](const ir::Store& store) { return kernel_.spans_inner(store); }))
      return;
    builder_.loops(kernel_.inner, {}, [&](const Bindings& inner) { store(points, inner, true); });
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  Exprs rest_;      ///< the outer axes that number the rows
  Expr along_ = 0;  ///< the vector axis
  Expr slide_;
  int64_t width_ = 1;  ///< of a tile along slide_
  int vectors_ = 1;    ///< of a tile along along_
};

}  // namespace

void map_skeleton(Context& context) { MapSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
