// A thread takes one column of a tile and marches down it, with the rows above in registers and the
// next row's loads in flight. What it needs from neighbouring columns passes through shared memory,
// so a step has one barrier per link in its longest chain of such exchanges.
#include "schedule/common/stencil.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "schedule/gpu/block.hpp"
#include "schedule/gpu/scheduling.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// A value of a stage, some steps after it was computed.
struct StageRow {
  int stage = 0;
  int value = 0;
  int64_t age = 0;
  friend auto operator<=>(const StageRow&, const StageRow&) = default;
};

/// Who needs what from whom. A thread's column of each stage is the middle of those that its
/// result needs, so that taps straight above and below stay within the thread.
struct Exchanges {
  explicit Exchanges(const StencilSteps& steps) : steps(steps), phases(steps.stages.size()) {
    for (int s = 0; s <= steps.last(); ++s) {
      for (const ir::Tap& tap : steps.taps[s]) {
        const StageRow stage_row = stage_row_of(s, tap);
        const bool crosses = distance(s, tap) != 0;
        if (crosses) published.insert(stage_row);
        phases[s] = std::max(phases[s], phase_of(stage_row) + (crosses ? 1 : 0));
      }
      barriers = std::max(barriers, phases[s]);
    }
    phases.back() = barriers;
  }

  [[nodiscard]] int64_t middle(int stage) const { return steps.stages[stage].halo[1] / 2; }
  [[nodiscard]] int64_t distance(int reader, const ir::Tap& tap) const {
    return middle(reader) + tap.shift[1] - middle(tap.stage);
  }
  [[nodiscard]] StageRow stage_row_of(int reader, const ir::Tap& tap) const {
    return {tap.stage, tap.value, steps.age(reader, tap)};
  }
  [[nodiscard]] int phase_of(const StageRow& stage_row) const {
    return stage_row.age == 0 ? phases[stage_row.stage] : 0;
  }
  [[nodiscard]] DType dtype_of(const StageRow& stage_row) const {
    return steps.stages[stage_row.stage].values[stage_row.value]->dtype;
  }
  /// With one barrier a step, a fast thread would overwrite what a slow one has yet to read.
  [[nodiscard]] int copies() const { return barriers == 1 ? 2 : 1; }

  const StencilSteps& steps;
  std::vector<int> phases;  ///< the barriers before each stage
  int barriers = 0;
  std::set<StageRow> published;
};

class StencilSkeleton {
 public:
  StencilSkeleton(const ir::LocalKernel& local, const Target& target)
      : kernel_(flatten_accesses(local.kernel, local.buffers)),
        steps_(kernel_),
        exchanges_(steps_),
        threads_(kernel_.schedule.as<StencilSchedule>().threads),
        block_(local, target, threads_) {}

  ir::Function emit() {
    const Expr number = block_.block_index(StencilTile::count_of(kernel_, steps_));
    block_.await_launches();
    const StencilTile tile(block_, block_.access(), kernel_, steps_, number);
    declare();
    fetch(tile, 0);
    // Unrolling turns most of the moves between registers into renaming.
    constexpr int unroll = 2;
    block_.loop(
        0, tile.size[0] + steps_.halo[0], [&](const Expr& time) { step(tile, time); }, 1, unroll);
    finish_reductions(tile);
    return block_.finish("stencil");
  }

 private:
  void declare() {
    const auto zero = [&](const StageRow& stage_row) {
      return block_.variable(ir::number(exchanges_.dtype_of(stage_row), 0));
    };
    for (int s = 0; s <= steps_.last(); ++s) {
      for (int v = 0; steps_.stages[s].fetches && v < count(steps_.stages[s].values); ++v)
        incoming_[{s, v}] = zero({s, v});
      for (const ir::Tap& tap : steps_.taps[s]) {
        for (StageRow stage_row = exchanges_.stage_row_of(s, tap); stage_row.age > 0;
             --stage_row.age) {
          if (!history_.contains(stage_row)) history_[stage_row] = zero(stage_row);
        }
      }
    }
    for (const StageRow& stage_row : exchanges_.published) {
      memories_[stage_row] = block_.allocate(ir::Space::shared, exchanges_.dtype_of(stage_row),
                                             int64_t{threads_} * exchanges_.copies());
    }
    for (const ir::Reduction& reduction : kernel_.reductions)
      totals_.push_back(block_.variable(ir::identity(reduction.op, reduction.body->dtype)));
  }

  /// This thread's coordinates within the tile. They may lie outside it.
  std::array<Expr, 2> place(int stage, const Expr& time) {
    return {time - (steps_.halo[0] - steps_.stages[stage].halo[0]),
            block_.thread() - steps_.halo[1] / 2 + exchanges_.middle(stage)};
  }

  /// The nearest point of a stage's plane. What is computed for points outside is never stored.
  Expr clamped(const StencilTile& tile, int stage, int d, const Expr& time) {
    return block_.let(maximum(
        minimum(tile.origin.at(d) + place(stage, time).at(d), steps_.extent(stage, d) - 1), 0));
  }

  void fetch(const StencilTile& tile, const Expr& time) {
    for (int s = 0; steps_.stages[s].fetches; ++s) {
      const ir::Stage& stage = steps_.stages[s];
      const auto read = [&](const ir::Stage& from, const Expr& row, const Expr& column) {
        for (int v = 0; v < count(from.values); ++v) {
          block_.assign(incoming_.at({s, v}),
                        block_.access().value(from.values[v], tile.at(from, row, column)));
        }
      };
      const Interior interior(stage);
      block_.branch(ir::in_range(place(s, time)[0], tile.size[0] + stage.halo[0]), [&] {
        const Expr y = clamped(tile, s, 0, time);
        const Expr x = clamped(tile, s, 1, time);
        block_.branch(
            interior.contains(0, y) & interior.contains(1, x),
            [&] { read(interior.stage, y - interior.margin[0], x - interior.margin[1]); },
            [&] { read(stage, y, x); });
      });
    }
  }

  void step(const StencilTile& tile, const Expr& time) {
    for (const auto* variables : {&incoming_, &history_}) {
      for (const auto& [stage_row, variable] : *variables)
        values_[{stage_row, 0}] = block_.let(variable);
    }
    fetch(tile, time + 1);
    const Expr copy = time % exchanges_.copies() * threads_;
    for (int phase = 0; phase <= exchanges_.barriers; ++phase) {
      for (int s = 0; s <= steps_.last(); ++s) {
        if (exchanges_.phases[s] == phase && !steps_.stages[s].fetches) compute(tile, s, time);
      }
      if (phase < exchanges_.barriers) exchange(phase, copy);
    }
    for (const auto& [stage_row, variable] : history_)
      block_.assign(variable,
                    values_.at({{stage_row.stage, stage_row.value, stage_row.age - 1}, 0}));
  }

  void exchange(int phase, const Expr& copy) {
    for (const auto& [stage_row, memory] : memories_) {
      if (exchanges_.phase_of(stage_row) == phase)
        block_.store(memory, copy + block_.thread(), values_.at({stage_row, 0}));
    }
    block_.barrier();
    for (int s = 0; s <= steps_.last(); ++s) {
      for (const ir::Tap& tap : steps_.taps[s]) {
        const std::pair key{exchanges_.stage_row_of(s, tap), exchanges_.distance(s, tap)};
        if (key.second == 0 || exchanges_.phase_of(key.first) != phase || values_.contains(key))
          continue;
        const Expr neighbour = maximum(minimum(block_.thread() + key.second, threads_ - 1), 0);
        values_[key] = block_.let(block_.load(memories_.at(key.first), copy + neighbour));
      }
    }
  }

  void compute(const StencilTile& tile, int s, const Expr& time) {
    const ir::Stage& stage = steps_.stages[s];
    const std::array<Expr, 2> within = place(s, time);
    Point point = tile.at(stage, tile.origin[0] + within[0], tile.origin[1] + within[1]);
    for (const ir::Tap& tap : steps_.taps[s]) {
      point.bindings[tap.result] =
          values_.at({exchanges_.stage_row_of(s, tap), exchanges_.distance(s, tap)});
    }
    if (s < steps_.last()) {
      for (int v = 0; v < count(stage.values); ++v)
        values_[{{s, v}, 0}] = block_.let(block_.access().value(stage.values[v], point));
      return;
    }
    Expr inside = ir::truth(true);
    for (int d = 0; d < 2; ++d) {
      inside = inside & ir::in_range(within.at(d), tile.size.at(d)) &
               less(tile.origin.at(d) + within.at(d), steps_.extent(s, d));
    }
    block_.branch(inside, [&] {
      block_.access().store(steps_.stores, point);
      for (int r = 0; r < count(totals_); ++r) {
        const ir::Reduction& reduction = kernel_.reductions[r];
        block_.assign(
            totals_[r],
            ir::apply(reduction.op, {totals_[r], block_.access().value(reduction.body, point)}));
      }
    });
  }

  void finish_reductions(const StencilTile& tile) {
    Point first = tile.at(steps_.stages.back(), tile.origin[0], tile.origin[1]);
    first.valid = equal(block_.thread(), 0);
    for (int r = 0; r < count(totals_); ++r) {
      const ir::Reduction& reduction = kernel_.reductions[r];
      const int memory = block_.allocate(ir::Space::shared, reduction.body->dtype, threads_);
      for (int half = threads_ / 2; half > 0; half /= 2) {
        block_.store(memory, block_.thread(), totals_[r],
                     ir::in_range(block_.thread() - half, half));
        block_.barrier();
        block_.branch(less(block_.thread(), half), [&] {
          const Expr other = block_.load(memory, block_.thread() + half);
          block_.assign(totals_[r], ir::apply(reduction.op, {totals_[r], other}));
        });
      }
      first.bindings[reduction.result] = block_.let(totals_[r]);
    }
    block_.access().store(steps_.tile_stores, first);
  }

  ir::Kernel kernel_;
  StencilSteps steps_;
  Exchanges exchanges_;
  int threads_;
  Block block_;
  std::map<StageRow, Expr> incoming_, history_;  ///< variables
  std::map<StageRow, int> memories_;
  std::map<std::pair<StageRow, int64_t>, Expr> values_;  ///< of this step, by distance in threads
  Exprs totals_;
};

/// Blocks of two widths and tiles of three heights; none if shared memory is too small.
std::vector<StencilSchedule> stencil_candidates(const ir::Kernel& kernel, const Target& target) {
  constexpr int64_t sector = 8;  // elements that memory moves together
  constexpr int64_t tiles_per_core = 32;
  const StencilSteps steps(kernel);
  const Exchanges exchanges(steps);
  int64_t thread_bytes = 0;
  for (const StageRow& stage_row : exchanges.published)
    thread_bytes +=
        static_cast<int64_t>(size_of(exchanges.dtype_of(stage_row))) * exchanges.copies();
  for (const ir::Reduction& reduction : kernel.reductions)
    thread_bytes += static_cast<int64_t>(size_of(reduction.body->dtype));

  const int64_t width = steps.extent(steps.last(), 1)->typical;
  const int64_t height = steps.extent(steps.last(), 0)->typical;
  const int64_t planes = ir::product(ir::extents_of(kernel.outer))->typical;
  const auto whole_row = std::bit_ceil(static_cast<std::uint64_t>(width + steps.halo[1]));
  std::vector<StencilSchedule> candidates;
  for (const int64_t stretch : {1, 2, 4}) {
    // A long scheme takes many registers, and its barriers stall a multiprocessor with few blocks.
    for (const int most_threads : {128, 256}) {
      int64_t threads = std::clamp<int64_t>(static_cast<int64_t>(whole_row), 64,
                                            std::min(most_threads, target.block_threads));
      while (threads > 64 && threads * thread_bytes > target.shared_bytes / 2) threads /= 2;
      if (threads * thread_bytes > target.shared_bytes / 2) continue;

      const int64_t room = threads - steps.halo[1];
      const int64_t columns = width <= room ? room : room / sector * sector;
      const int64_t strips = ceil_div(width, columns) * planes;
      // Tall tiles spread the cost of the halo; many tiles keep every multiprocessor busy to the
      // end.
      const int64_t tallest = 64 * stretch;
      const int64_t rows =
          std::clamp(ceil_div(height, ceil_div(tiles_per_core * target.cores, strips)) * stretch,
                     std::clamp<int64_t>(2 * steps.halo[0], 4, tallest), tallest);
      add_distinct(candidates, {{std::min(rows, height), columns}, static_cast<int>(threads)});
    }
  }
  return candidates;
}

}  // namespace

void schedule_stencils(ir::Program& program, const Target& target, Selector& selector) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.pattern != ir::Pattern::stencil) return kernels.push_back(std::move(kernel));
    const std::vector<StencilSchedule> candidates = stencil_candidates(kernel, target);
    if (candidates.empty()) return expand_stencil(program, kernels, kernel);
    const StencilSchedule chosen = selector.tiling(kernel, candidates);
    tile_stencil(program, kernels, std::move(kernel), chosen);
  });
}

ir::Function lower_stencil(const ir::LocalKernel& local, const Target& target) {
  return StencilSkeleton(local, target).emit();
}

}  // namespace frit::schedule::gpu
