#include "schedule/gpu/thread_tiling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/byte_operand.hpp"
#include "schedule/gpu/scheduling.hpp"
#include "support/error.hpp"

namespace frit::schedule::gpu {
namespace {

// The cost formula counts the multiply-adds that one multiprocessor could do in the same time. Its
// constants come from typical latencies and have not been fitted to measurements.
constexpr double step_latency = 9e4;   // of a load from memory
constexpr double launch_cost = 6e5;    // of the kernel that adds the parts of a split
constexpr double partial_cost = 50;    // of writing and reading one partial sum
constexpr double epilogue_cost = 24;   // per result
constexpr int resident_threads = 768;  // that a multiprocessor's registers hold
constexpr int most_parts = 32;
constexpr int shortest_part = 128;

std::vector<ThreadTiling> tilings_for(Engine engine, DType dtype, const Target& target) {
  std::vector<ThreadTiling> tilings;
  if (engine == Engine::subgroups) {
    const int side = target.matrix_side;
    // One side leaves shared memory for a second block, which hides more than a second side would.
    // Deep steps have fewer barriers, but take more of that memory and pad a short sum more.
    const int threads = 4 * target.subgroup;
    for (const auto& [depth, gain] : {std::pair(4 * side, 1.15), {2 * side, 1.0}}) {
      for (const auto& [patch, speed] : {std::pair(4 * side, 5.0), {2 * side, 3.0}})
        tilings.push_back({2 * patch, 2 * patch, depth, threads, patch, patch, speed * gain, 1});
    }
  } else {
    tilings = {{128, 128, 16, 256, 8, 8, 0.82}, {128, 128, 8, 256, 8, 8, 0.8},
               {128, 64, 16, 256, 8, 4, 0.65},  {64, 64, 16, 256, 4, 4, 0.5},
               {64, 32, 16, 128, 4, 4, 0.45},   {32, 64, 16, 128, 4, 4, 0.45},
               {32, 32, 8, 64, 4, 4, 0.4}};
  }
  std::erase_if(tilings, [&](const ThreadTiling& tiling) {
    const auto [left, right] = operand_shapes(tiling, engine, dtype);
    const int64_t results = engine != Engine::subgroups
                                ? 0
                                : int64_t{matrices_together(target)} * tiling.threads /
                                      target.subgroup * target.matrix_side * target.matrix_side *
                                      int64_t{sizeof(float)};
    return tiling.threads > target.block_threads ||
           (engine == Engine::threads && has_large_patch(tiling) &&
            (size_of(dtype) > sizeof(float) || target.spares_registers)) ||
           left.most_bytes() + right.most_bytes() + results > target.shared_bytes;
  });
  FRIT_ASSERT(!tilings.empty());
  return tilings;
}

/// The sizes of a contraction, with every symbol at its upper bound.
struct ProductSizes {
  int64_t batch, rows, columns, depth, results;
};

ProductSizes product_sizes(const ir::Kernel& kernel, const Target& target) {
  const int together = suits_dots(kernel, target) ? dot_bytes : 1;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  return {size_of(axes.batch)->typical, size_of(axes.rows)->typical, size_of(axes.columns)->typical,
          ceil_div(size_of(kernel.inner)->typical, together), size_of(kernel.outer)->typical};
}

double estimate(const ProductSizes& sizes, const ThreadTiling& tiling, int64_t parts,
                const Target& target) {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const double blocks = real(parts) * real(sizes.batch) * real(ceil_div(sizes.rows, tiling.rows)) *
                        real(ceil_div(sizes.columns, tiling.columns));
  const double turns = std::ceil(blocks / target.cores);
  const double steps = real(ceil_div(sizes.depth, parts * tiling.depth));
  const double work =
      turns * tiling.rows * tiling.columns * (steps * tiling.depth / tiling.speed + epilogue_cost);
  const double waiting =
      std::ceil(turns * tiling.threads / resident_threads) * (steps + 2) * step_latency;
  // Beside products of matrices, partial sums measured twice as costly.
  const double per_partial = (tiling.speed > 1 ? 2 : 1) * partial_cost;
  const double split = launch_cost + per_partial * real(parts) * real(sizes.results) / target.cores;
  return std::hypot(work, waiting) + (parts > 1 ? split : 0);
}

/// A cluster shares a tile's depth among a few blocks. A weight's gradient may have so few tiles
/// that it takes more. The parts are equal, so that the copy engine needs no guard.
int64_t warpgroup_parts(const ir::Kernel& kernel, const Target& target) {
  constexpr int64_t rows = 128, columns = 192, step = 64, shortest = 512, deep = 8192, few = 4;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const int64_t depth = size_of(kernel.inner).known().value_or(0);
  if (depth < deep || !axes.batch.empty()) return 1;
  const int64_t tiles = ceil_div(size_of(axes.rows)->typical, rows) *
                        ceil_div(size_of(axes.columns)->typical, columns);
  const int64_t first = kernel.inner[0]->extent->low;
  const int64_t units = kernel.inner.size() > 1 ? first : first % step == 0 ? first / step : 1;
  int64_t parts = std::min({units, target.cores / std::max<int64_t>(tiles, 1), depth / shortest});
  if (parts <= few) return 1;
  while (units % parts != 0) --parts;
  return parts;
}

/// The numbers of parts that pad the depth little or not at all. A part takes whole axes from the
/// outermost on, and a piece of the next.
std::vector<int64_t> even_parts(const ir::Exprs& inner) {
  constexpr int64_t last_multiple = 64;  // to which a piece of the last axis is rounded up
  const int64_t most = std::min<int64_t>(most_parts, size_of(inner)->typical / shortest_part);
  std::vector<int64_t> numbers{1};
  int64_t whole = 1;
  for (int i = 0; i < count(inner) && whole < most; whole *= inner[i++]->extent->typical) {
    const int64_t extent = inner[i]->extent->typical;
    const int64_t unit = i + 1 == count(inner) ? last_multiple : 1;
    for (int64_t pieces = 2; whole * pieces <= most; ++pieces) {
      const int64_t piece = round_up(ceil_div(extent, pieces), unit);
      if (ceil_div(extent, piece) == pieces && piece * pieces <= extent + extent / 6)
        numbers.push_back(whole * pieces);
    }
  }
  return numbers;
}

}  // namespace

std::array<SharedOperand::Shape, 2> operand_shapes(const ThreadTiling& tiling, Engine engine,
                                                   DType dtype) {
  const bool matrices = engine == Engine::subgroups;
  const DType stored = matrices && !is_half(dtype) ? f16 : dtype;
  return {{{tiling.rows, tiling.depth, stored, matrices, tiling.sides},
           {tiling.columns, tiling.depth, stored, matrices, tiling.sides}}};
}

std::vector<ThreadTiling> rank_thread_tilings(const ir::Kernel& kernel, Engine engine,
                                              const Target& target) {
  const ProductSizes sizes = product_sizes(kernel, target);
  std::vector<std::pair<double, ThreadTiling>> ranked;
  for (const ThreadTiling& tiling : tilings_for(engine, kernel.left()->dtype, target))
    ranked.emplace_back(estimate(sizes, tiling, 1, target), tiling);
  std::ranges::stable_sort(ranked, {}, &std::pair<double, ThreadTiling>::first);
  std::vector<ThreadTiling> tilings;
  tilings.reserve(ranked.size());
  for (const auto& entry : ranked) tilings.push_back(entry.second);
  return tilings;
}

int64_t depth_parts(const ir::Kernel& kernel, const ir::Buffers& buffers, const Target& target) {
  Engine engine = contraction_engine(kernel, buffers, target);
  if (engine == Engine::textures) engine = Engine::threads;
  const int64_t depth = size_of(kernel.inner)->typical;
  if (engine == Engine::warpgroups && !has_thin_sides(kernel))
    return warpgroup_parts(kernel, target);
  if ((engine != Engine::threads && engine != Engine::subgroups) || has_thin_sides(kernel))
    return 1;
  const ProductSizes sizes = product_sizes(kernel, target);
  std::pair best{std::numeric_limits<double>::infinity(), int64_t{1}};
  for (const ThreadTiling& tiling : tilings_for(engine, kernel.left()->dtype, target)) {
    for (const int64_t parts : even_parts(kernel.inner))
      best = std::min(best, {estimate(sizes, tiling, parts, target), parts});
  }
  return std::max(best.second, target.loop_trips > 0 ? ceil_div(depth, target.loop_trips / 4) : 1);
}

}  // namespace frit::schedule::gpu
