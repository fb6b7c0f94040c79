// Each stage is a loop of vectors along a row of the tile. What it leaves for later stages goes to
// a ring of line buffers in the thread's scratch memory.
#include "schedule/common/stencil.hpp"

#include <algorithm>

#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// The lines that each value of each stage keeps.
std::vector<std::vector<int64_t>> ring_sizes(const StencilSteps& steps) {
  std::vector<std::vector<int64_t>> rings;
  for (int s = 0; s <= steps.last(); ++s) {
    rings.emplace_back(s < steps.last() ? steps.stages[s].values.size() : 0, 1);
    for (const ir::Tap& tap : steps.taps[s]) {
      int64_t& ring = rings[tap.stage][tap.value];
      ring = std::max(ring, steps.age(s, tap) + 1);
    }
  }
  return rings;
}

/// A choice between two elements of one memory, as one load. At an edge, where a value may come
/// from many places, that spares a branch around each.
Expr choose_places(const Expr& expr) {
  if (expr->op != ir::Op::select) return expr;
  const Expr &test = expr->args[0], &a = expr->args[1], &b = expr->args[2];
  if (a->op != ir::Op::load || b->op != ir::Op::load || a->id != b->id) return expr;
  return ir::load(a->id, a->dtype, {select(test, a->args[1], b->args[1])},
                  select(test, a->args[0], b->args[0]));
}

class StencilSkeleton {
 public:
  explicit StencilSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        tile_size_(kernel_.schedule.as<StencilSchedule>().tile),
        steps_(kernel_),
        rings_(ring_sizes(steps_)),
        lanes_(context.lanes) {
    // A row's last vector may run past its end, and computes what nobody stores.
    constexpr int64_t line_multiple = 16;
    pitch_ = round_up(tile_size_[1] + steps_.halo[1] + lanes_, line_multiple);
    for (int s = 0; s < steps_.last(); ++s) {
      std::vector<int>& own = memories_.emplace_back();
      for (int v = 0; v < count(rings_[s]); ++v) {
        own.push_back(builder_.allocate(ir::Space::shared, steps_.stages[s].values[v]->dtype,
                                        rings_[s][v] * pitch_));
        builder_.share_loads(own.back());
      }
    }
  }

  void emit() {
    const int64_t vectors = tile_size_[0] * ceil_div(tile_size_[1], lanes_);
    context_.for_share(StencilTile::count_of(kernel_, steps_),
                       vectors * cycle_estimate(kernel_.expressions()), [&](const Expr& number) {
                         march(StencilTile(builder_, context_.access, kernel_, steps_, number));
                       });
  }

 private:
  void march(const StencilTile& tile) {
    const auto length = [&](int d) {
      return builder_.let(maximum(
          minimum(steps_.extent(steps_.last(), d) - tile.origin.at(d), tile.size.at(d)), 1));
    };
    const Expr rows = length(0);
    const Expr columns = length(1);
    for (const ir::Reduction& reduction : kernel_.reductions) {
      totals_.push_back(
          builder_.variable(ir::splat(ir::identity(reduction.op, reduction.body->dtype), lanes_)));
    }
    const auto step = [&](const Expr& time) {
      for (int s = 0; s <= steps_.last(); ++s) {
        const ir::Stage& stage = steps_.stages[s];
        const Expr row = time - (steps_.halo[0] - stage.halo[0]);
        builder_.branch(less_equal(0, row), [&] {
          const Row line{tile, s, builder_.let(maximum(row, 0)), columns + stage.halo[1]};
          s == steps_.last() ? finish(line) : stage.fetches ? fetch(line) : compute(line);
        });
      }
    };
    builder_.loop(0, rows + steps_.halo[0], step, 1, 1);
    Point first = tile.at(steps_.stages.back(), tile.origin[0], tile.origin[1]);
    for (int r = 0; r < count(totals_); ++r) {
      first.bindings[kernel_.reductions[r].result] =
          context_.across_lanes(kernel_.reductions[r].op, totals_[r]);
    }
    context_.access.store(steps_.tile_stores, first);
  }

  /// A stage's row of a tile.
  struct Row {
    const StencilTile& tile;
    int stage;
    Expr number, length;
  };

  Expr place(int stage, int value, const Expr& row, const Expr& column) {
    return row % rings_[stage][value] * pitch_ + column;
  }

  Point point_at(const Row& row, const Expr& column, int lanes) {
    Point point = row.tile.at(steps_.stages[row.stage], row.tile.origin[0] + row.number,
                              row.tile.origin[1] + column, lanes);
    for (const ir::Tap& tap : steps_.taps[row.stage]) {
      point.bindings[tap.result] = builder_.load(
          memories_[tap.stage][tap.value],
          place(tap.stage, tap.value, row.number + tap.shift[0], column + tap.shift[1]), lanes);
    }
    return point;
  }

  void keep(const Row& row, const Exprs& values, const Point& point, const Expr& column) {
    for (int v = 0; v < count(values); ++v) {
      builder_.store(memories_[row.stage][v], place(row.stage, v, row.number, column),
                     context_.access.value(values[v], point));
    }
  }

  void compute(const Row& row) {
    const auto vector = [&](const Expr& column) {
      keep(row, steps_.stages[row.stage].values, point_at(row, column, lanes_), column);
    };
    builder_.loop(0, row.length, vector, lanes_, 1);
  }

  /// Vectors in the interior, and one element at a time at the edges.
  void fetch(const Row& row) {
    const ir::Stage& stage = steps_.stages[row.stage];
    const Interior interior(stage);
    const Expr y = row.tile.origin[0] + row.number;
    const Expr x = row.tile.origin[1] - interior.margin[1];
    const Expr begin = builder_.let(minimum(maximum(-x, 0), row.length));
    const Expr inside = minimum(interior.stage.axes[1]->extent - x, row.length) - begin;
    const Expr covered = builder_.let(
        select(interior.contains(0, y) & less_equal(lanes_, inside), maximum(inside, 0), 0));
    const auto vector = [&](const Expr& first) {
      const Expr column = builder_.let(begin + minimum(first, covered - lanes_));
      keep(row, interior.stage.values,
           row.tile.at(interior.stage, y - interior.margin[0], x + column, lanes_), column);
    };
    builder_.loop(0, covered, vector, lanes_, 1);
    const auto element = [&](const Expr& number) {
      const Expr column = builder_.let(select(less(number, begin), number, number + covered));
      Exprs values;
      for (const Expr& value : stage.values) values.push_back(ir::rewrite(value, choose_places));
      keep(row, values, point_at(row, column, 1), column);
    };
    builder_.loop(0, row.length - covered, element, 1, 1);
  }

  void finish(const Row& row) {
    const auto vector = [&](const Expr& column, const Expr& valid) {
      Point point = point_at(row, column, lanes_);
      point.valid = valid;
      context_.access.store(steps_.stores, point);
      for (int r = 0; r < count(totals_); ++r) {
        const ir::Reduction& reduction = kernel_.reductions[r];
        const Expr term = select(context_.access.vectorize(valid, lanes_),
                                 context_.access.value(reduction.body, point),
                                 ir::identity(reduction.op, reduction.body->dtype));
        builder_.assign(totals_[r], ir::apply(reduction.op, {totals_[r], term}));
      }
    };
    if (steps_.extent(steps_.last(), 1)->divisor % lanes_ != 0)
      return context_.for_vectors(0, row.length, vector);
    builder_.loop(
        0, row.length, [&](const Expr& column) { vector(column, ir::truth(true)); }, lanes_, 1);
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  ir::Offset tile_size_;
  StencilSteps steps_;
  std::vector<std::vector<int64_t>> rings_;
  std::vector<std::vector<int>> memories_;
  int lanes_;
  int64_t pitch_ = 0;
  Exprs totals_;
};

/// The widest tiles whose line buffers stay in the cache, and then narrower ones.
std::vector<StencilSchedule> stencil_candidates(const ir::Kernel& kernel, const Target& target) {
  constexpr int64_t widest_vector = 16;
  constexpr int64_t tiles_per_core = 4;
  constexpr int64_t tallest = 256;  // also bounds the rounding error of a sum
  const StencilSteps steps(kernel);
  const std::vector<std::vector<int64_t>> rings = ring_sizes(steps);
  int64_t column_bytes = 1;
  for (int s = 0; s < steps.last(); ++s) {
    for (int v = 0; v < count(rings[s]); ++v)
      column_bytes += rings[s][v] * static_cast<int64_t>(size_of(steps.stages[s].values[v]->dtype));
  }
  // Long rows suit the prefetchers, as long as the line buffers stay in the second cache.
  const int64_t widest = std::clamp<int64_t>(target.cache_bytes / 4 / column_bytes, 64, 2048);
  const int64_t width = steps.extent(steps.last(), 1)->typical;
  const int64_t height = steps.extent(steps.last(), 0)->typical;
  const int64_t shortest = std::max<int64_t>(4 * steps.halo[0], 1);
  std::vector<StencilSchedule> candidates;
  for (const int narrowing : {1, 2, 4, 8}) {
    const int64_t strips = ceil_div(width, widest / narrowing);
    const int64_t others = strips * ir::product(ir::extents_of(kernel.outer))->typical;
    const int64_t wanted = target.cores == 1 ? 1 : ceil_div(tiles_per_core * target.cores, others);
    const int64_t bands = std::max(ceil_div(height, tallest), std::min(wanted, height / shortest));
    add_distinct(candidates, {.tile = {ceil_div(height, bands),
                                       round_up(ceil_div(width, strips), widest_vector)}});
  }
  return candidates;
}

}  // namespace

void schedule_stencils(ir::Program& program, const Target& target, Selector& selector) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.pattern != ir::Pattern::stencil) return kernels.push_back(std::move(kernel));
    const StencilSchedule chosen = selector.tiling(kernel, stencil_candidates(kernel, target));
    tile_stencil(program, kernels, std::move(kernel), chosen);
  });
}

void stencil_skeleton(Context& context) { StencilSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
