// Scans and scatters. One thread walks a row in order, or a warp scans it 32 elements at a time.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;

/// Whether the rows are long and few, and the order of their stores cannot matter.
bool suits_warps(const ir::Kernel& kernel, const Target& target) {
  constexpr int threads_per_core = 256;
  if (kernel.inner.size() != 1 || kernel.inner[0]->extent->typical < warp_size) return false;
  const auto is_distinct = [&](const ir::Store& store) {
    const Expr stride = ir::stride_of(store.indices[0], kernel.inner[0]).value_or(0);
    return (store.indices[0]->uses & (ir::uses_load | ir::uses_value)) == 0 &&
           (stride->low > 0 || stride->high < 0);
  };
  return std::ranges::all_of(kernel.stores, is_distinct) &&
         (has_unit_stride(kernel.stores[0].indices[0], kernel.inner[0]) ||
          size_of(kernel.outer)->typical < int64_t{target.cores} * threads_per_core);
}

/// The steps of a scan whose loads are made together, so that it waits once for all of them.
int steps_in_flight(const ir::Kernel& kernel, int team, const Target& target) {
  constexpr int64_t most = 8;
  const std::vector<int> reads = kernel.reads(), writes = kernel.writes();
  if (!target.compiles_long_code || kernel.reductions.empty() ||
      std::ranges::find_first_of(reads, writes) != reads.end())
    return 1;
  return static_cast<int>(std::clamp<int64_t>(size_of(kernel.inner)->typical / team, 1, most));
}

/// Adds one element per thread of a team to `running`, and returns this thread's running result.
Expr scan_step(Block& block, ir::Op op, const Expr& running, const Expr& element, int team) {
  Expr prefix = block.let(element);
  Expr total = prefix;
  for (int mask = 1; mask < team; mask *= 2) {
    const Expr other = block.shuffle_xor(total, mask);
    const Expr is_later = ir::equal(block.thread() / mask % 2, 1);
    prefix = block.let(ir::select(is_later, ir::apply(op, {other, prefix}), prefix));
    total = block.let(ir::apply(op, {other, total}));
  }
  Expr result = block.let(ir::apply(op, {running, prefix}));
  block.assign(running, team == 1 ? result : ir::apply(op, {running, total}));
  return result;
}

/// The adjacent elements that one thread updates. Only whole rows share their steps.
int element_lanes(const ir::Kernel& kernel, const ir::Exprs& outer, const Target& target) {
  if (!kernel.steps || outer.empty() || target.spares_registers) return 1;
  const ir::Store& store = kernel.stores[0];
  if (ir::depends_on(kernel.steps, outer.back()) || ir::depends_on(store.valid, outer.back()) ||
      !has_unit_stride(store.indices[0], outer.back()))
    return 1;
  return lanes_along(outer, 4);
}

/// Makes Kernel::steps steps, with the element in a register.
void update_one_element(Block& block, const ir::Kernel& kernel, const Point& first, Point point) {
  const ir::Store& store = kernel.stores[0];
  const Expr steps = block.let(block.access().value(kernel.steps, first));
  block.branch(less(0, steps), [&] {
    point.bindings[kernel.inner[0]] = 0;
    const DType dtype = store.value->dtype;
    const Expr element =
        block.variable(block.access().value(ir::load(store.buffer, dtype, store.indices), point));
    block.loop(0, steps, [&](const Expr& step) {
      Point later = point;
      later.bindings[kernel.inner[0]] = step;
      const Expr joined = store.combined(element, block.access().value(store.value, later));
      block.assign(element, select(block.access().value(store.valid, later), joined, element));
    });
    const Expr result = ir::value(0, dtype);
    point.bindings[result] = block.let(element);
    block.access().store({store.buffer, store.indices, result}, point);
  });
}

ir::Function update_atomically(const ir::LocalKernel& local, const Target& target) {
  constexpr int threads = 256;
  const ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  const ir::Store& store = kernel.stores.at(0);
  const ir::Exprs axes =
      sorted_by_stride(joined(kernel.outer, kernel.inner),
                       main_offset({store.indices[0], store.value}, local.buffers));
  Block block(local, target, threads);
  const Expr first = block.block_index(ir::ceil_div(size_of(axes), threads)) * threads;
  const Point point = advance({}, axes, block.let(first + block.thread()));
  const auto value = [&](const Expr& expr) { return block.access().value(expr, point); };
  block.await_launches();
  block.branch(point.valid & value(store.valid), [&] {
    block.intrinsic(ir::Intrinsic::atomic_update, {value(store.indices[0]), value(store.value)},
                    {store.buffer}, {static_cast<int>(store.combine)});
  });
  return block.finish("atomic");
}

}  // namespace

ir::Function lower_ordered(const ir::LocalKernel& local, const Target& target) {
  if (local.kernel.schedule.is<AtomicSchedule>()) return update_atomically(local, target);
  const ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  const int team = !kernel.steps && suits_warps(kernel, target) ? warp_size : 1;
  // A team that meets at barriers has a block to itself, since rows past the end are skipped.
  const int threads =
      team > target.subgroup ? team : std::max(kernel.steps ? 128 : 64, target.subgroup);
  const int rows = threads / team, batch = steps_in_flight(kernel, team, target);
  const ir::Exprs outer = sorted_by_stride(kernel.outer, kernel.stores.at(0).indices.at(0));

  Block block(local, target, threads);
  const int lanes = element_lanes(kernel, outer, target);
  const Expr first = block.block_index(ir::ceil_div(size_of(outer) / lanes, rows)) * rows;
  const Expr position = block.let(first + block.thread() / team);
  const Point row = advance({}, outer, position * lanes);
  block.await_launches();
  block.branch(row.valid, [&] {
    if (kernel.steps) {
      return update_one_element(block, kernel, {row.bindings},
                                {advance({}, outer, position, lanes).bindings, lanes});
    }
    ir::Exprs running;
    for (const ir::Reduction& reduction : kernel.reductions) {
      running.push_back(block.variable(ir::identity(reduction.op, reduction.result->dtype)));
    }
    block.loop(0, ir::ceil_div(size_of(kernel.inner), team * batch), [&](const Expr& trip) {
      std::vector<Point> points;
      for (int step = 0; step < batch; ++step) {
        points.push_back(advance({row.bindings}, kernel.inner,
                                 (trip * batch + step) * team + block.thread() % team));
        if (batch > 1) block.preload(kernel.expressions(), points.back());
      }
      for (Point& point : points) {
        for (int i = 0; i < count(running); ++i) {
          const ir::Reduction& reduction = kernel.reductions[i];
          const Expr element = block.access().value(reduction.body, point);
          point.bindings[reduction.result] =
              scan_step(block, reduction.op, running[i], element, team);
        }
        for (const ir::Store& store : kernel.stores) block.access().store(store, point);
      }
    });
  });
  return block.finish("ordered");
}

}  // namespace frit::schedule::gpu
