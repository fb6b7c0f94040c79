#include "schedule/gpu/reduce_shape.hpp"

#include <algorithm>
#include <bit>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/schedules.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

constexpr int smallest_block = 128;
constexpr int64_t busy_threads_per_core = 256;
constexpr int largest_window = 49;
constexpr int largest_cluster = 8;

/// Where warps have no shuffles, each thread's sums also need room in shared memory.
int largest_block_on(const Target& target) {
  constexpr int64_t bytes_per_thread = 128;
  const auto room = static_cast<unsigned>(target.shared_bytes / bytes_per_thread);
  return std::min({512, target.block_threads,
                   target.subgroup < warp_size ? static_cast<int>(std::bit_floor(room)) : 512});
}

int power_of_two_from(int64_t number, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(number, limit))));
}

/// Elements of the narrowest buffer that the reductions read in one access.
int widest_vector(const Exprs& bodies, const ir::Buffers& buffers) {
  constexpr int widest = 8;
  std::size_t bytes = size_of(f64);
  for (const Expr& load : ir::collect(bodies, ir::Op::load)) {
    bytes = std::min(bytes, size_of(buffers[load->id].dtype));
  }
  return std::min(widest, vector_bytes / static_cast<int>(bytes));
}

void shape_along_rows(ReduceShape& shape, int widest, const Target& target) {
  constexpr int vectors_per_thread = 4;
  constexpr int most_held = 8;
  constexpr int smallest_team = 8;  // reads whole cache lines
  const int largest_block = largest_block_on(target);
  shape.lanes = lanes_along(shape.kernel.inner, widest);
  const int64_t vectors = size_of(shape.kernel.inner)->typical / shape.lanes;
  const int64_t rows = size_of(shape.kernel.outer)->typical;
  shape.team = std::max(power_of_two_from(ceil_div(vectors, vectors_per_thread), largest_block),
                        power_of_two_from(vectors, smallest_team));
  const auto is_busy = [&] { return rows >= target.cores * busy_threads_per_core / shape.team; };
  while (!is_busy() && shape.team < std::min<int64_t>(vectors, largest_block)) shape.team *= 2;
  // The threads would be idle otherwise, and an open length may turn out long.
  if (size_of(shape.kernel.inner)->is_open_above() &&
      size_of(shape.kernel.outer)->high <= target.cores)
    shape.team = largest_block;
  shape.teams = std::max(
      1, std::min(shape.streams_weights ? 2 * smallest_block : smallest_block, largest_block) /
             shape.team);
  shape.unrolled =
      ceil_div(size_of(shape.kernel.inner)->high / shape.lanes, shape.team) <= most_held;
  shape.fills_gpu = rows >= 4 * target.cores * busy_threads_per_core / shape.team;
}

/// Gives each thread several windows if they share most of their loads.
void share_windows(ReduceShape& shape, const Expr& offset) {
  constexpr int most_neighbours = 7;
  constexpr int most_sums = 32;
  const Exprs& outer = shape.kernel.outer;
  if (outer.size() < 2 || shape.kernel.inner.empty()) return;
  const Expr& axis = outer[outer.size() - 2];
  const auto step_of = [&](const Expr& along) {
    return ir::stride_of(offset, along).value_or(0).known().value_or(0);
  };
  const auto overlaps = [&, stride = step_of(axis)](const Expr& tap) {
    const int64_t step = step_of(tap);
    return stride > 0 && step > 0 && stride % step == 0 && stride / step < tap->extent->typical;
  };
  if (std::ranges::none_of(shape.kernel.inner, overlaps)) return;
  shape.neighbours = most_neighbours;
  while (axis->extent->divisor % shape.neighbours != 0) --shape.neighbours;
  if (shape.neighbours > 4 && axis->extent->divisor % 4 == 0) shape.neighbours = 4;
  while (shape.neighbours * shape.lanes > most_sums) shape.lanes /= 2;
}

bool can_use_cluster(const ReduceShape& shape, const Target& target) {
  const ir::Kernel& kernel = shape.kernel;
  return target.has_clusters && shape.lanes > 1 && kernel.reductions.size() == 1 &&
         kernel.reductions[0].result->dtype == f32 &&
         (ir::axis_mask(expressions_of(kernel.stores)) & ir::axis_mask(kernel.inner)) == 0;
}

void shape_across_rows(ReduceShape& shape, int widest, const Expr& body_offset,
                       const Target& target) {
  constexpr int serial_window = 25;
  constexpr int held_bytes = 640;
  constexpr int line_threads = 8;    // with 16 bytes each, a cache line
  constexpr int sector_threads = 2;  // and the least that memory delivers
  constexpr int64_t streamed_vectors = 65536;
  const int largest_block = largest_block_on(target);
  const Expr inner = size_of(shape.kernel.inner);
  const int64_t busy = target.cores * busy_threads_per_core;
  const int64_t rows = size_of(shape.kernel.outer)->typical;
  shape.lanes = lanes_along(shape.kernel.outer, widest);
  if (inner->typical <= serial_window && shape.lanes > 4 && rows / shape.lanes < busy)
    shape.lanes = 4;
  // Unless the GPU is full, a thread holds a whole window and its weights at once.
  const bool is_window = shape.kernel.schedule.is<GroupWindowSchedule>() ||
                         (shape.kernel.inner.size() > 1 && inner->high <= largest_window);
  while (is_window && !shape.is_heavy && shape.lanes > 1 && rows / shape.lanes < 4 * busy &&
         2 * inner->typical * shape.lanes * (vector_bytes / widest) > held_bytes) {
    shape.lanes /= 2;
  }
  const int64_t vectors = rows / shape.lanes;
  const int64_t loads = std::min(vectors, 4 * busy) * std::min(inner->typical, 4 * busy);
  const int loads_per_thread = loads <= 2 * busy ? 2 : 4;
  // A large matrix is read faster by whole lines, if a cluster can make up for the fewer blocks.
  const int fewest_teams =
      can_use_cluster(shape, target) && loads >= streamed_vectors &&
              vectors * largest_cluster >= int64_t{line_threads} * target.cores / 2
          ? line_threads
          : sector_threads;
  if (inner->typical > serial_window && !is_window) {
    const int64_t wanted = inner->typical > largest_window ? 4 * busy : busy;
    while (vectors < wanted / shape.team &&
           inner->typical > int64_t{shape.team} * loads_per_thread &&
           shape.team * fewest_teams < largest_block) {
      shape.team *= 2;
    }
  }
  shape.teams = std::clamp(line_threads, smallest_block / shape.team, largest_block / shape.team);
  while (shape.teams > fewest_teams && shape.teams * shape.team > smallest_block &&
         vectors / shape.teams < target.cores / 2) {
    shape.teams /= 2;
  }
  while (shape.team > 1 && can_use_cluster(shape, target) && shape.parts < largest_cluster &&
         ceil_div(vectors, shape.teams) * shape.parts < target.cores &&
         inner->typical > int64_t{2} * loads_per_thread * shape.team * shape.parts) {
    shape.parts *= 2;
  }
  shape.unrolled = is_window || ceil_div(inner->high, int64_t{shape.team} * shape.parts) <=
                                    (shape.team == 1 ? largest_window : 8);
  shape.fills_gpu = vectors >= 4 * busy / shape.team;
  if (shape.team == 1 && shape.unrolled && !shape.is_heavy && shape.fills_gpu)
    share_windows(shape, body_offset);
}

Exprs bodies_of(const ir::Kernel& kernel) {
  Exprs bodies;
  for (const ir::Reduction& reduction : kernel.reductions) bodies.push_back(reduction.body);
  return bodies.empty() ? kernel.expressions() : bodies;
}

/// CUDA's compiler copes with any amount of unrolled code. Those in other drivers take minutes.
bool is_heavy(const ir::Kernel& kernel, const Target& target) {
  constexpr int most_operations = 80;
  constexpr int function_operations = 10;
  int operations = 0;
  ir::visit(kernel.expressions(), [&](const Expr& expr) {
    if (!is_leaf(expr->op) && expr->dtype != i64 && expr->dtype != boolean)
      operations += is_transcendental(expr->op) ? function_operations : 1;
  });
  return target.spares_registers || (!target.compiles_long_code && operations > most_operations);
}

}  // namespace

ReduceShape choose_reduce_shape(const ir::Kernel& kernel, const ir::Buffers& buffers,
                                const Target& target) {
  ReduceShape shape{flatten_accesses(kernel, buffers)};
  ir::Kernel& flat = shape.kernel;
  flat.pattern = ir::Pattern::reduce;
  const auto leading_offset = [&] {
    return kernel.schedule.is<GroupWindowSchedule>() ? flat.stores[0].indices[0]
                                                     : main_offset(bodies_of(flat), buffers);
  };
  Expr offset = leading_offset();
  flat.outer = sorted_by_stride(flat.outer, offset);
  flat.inner = sorted_by_stride(flat.inner, offset);
  flat = simplify_axes(flat);

  offset = leading_offset();
  shape.is_heavy = is_heavy(flat, target);
  constexpr int64_t many_bytes = 1 << 22;
  shape.streams_weights =
      target.overlaps_launches &&
      std::ranges::any_of(ir::collect(bodies_of(flat), ir::Op::load), [&](const Expr& load) {
        return buffers[load->id].constant && buffers[load->id].typical_bytes() >= many_bytes;
      });
  const int widest = shape.is_heavy ? 2 : widest_vector(bodies_of(flat), buffers);
  shape.across_rows = !flat.outer.empty() && has_unit_stride(offset, flat.outer.back());
  if (shape.across_rows) {
    shape_across_rows(shape, widest, main_offset(bodies_of(flat), buffers), target);
  } else {
    const bool dense = !flat.inner.empty() && has_unit_stride(offset, flat.inner.back());
    shape_along_rows(shape, dense ? widest : 1, target);
  }
  if (shape.is_heavy) shape.unrolled = false;
  return shape;
}

}  // namespace frit::schedule::gpu
