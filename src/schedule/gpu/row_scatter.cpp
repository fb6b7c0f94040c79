// A block holds one row of a scatter's result in shared memory, and takes an update for each thread
// at a time. A thread applies all of those that have its own place, in their order. Of the threads
// with one place, the last stores.
#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/scatter_places.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {

using ir::Expr;

ir::Function lower_row_scatter(const ir::LocalKernel& local, const Target& target) {
  constexpr int lanes = 4, unrolled = 4;
  const ir::Kernel& kernel = local.kernel;
  const ir::Store& store = kernel.stores.at(0);
  const DType dtype = store.value->dtype;
  const ScatterPlaces places(kernel, local.buffers);
  const int threads = kernel.schedule.as<RowScatterSchedule>().threads;

  Block block(local, target, threads);
  const auto shared = [&](DType type, int64_t size) {
    return block.allocate(ir::Space::shared, type, size, vector_bytes);
  };
  const int row = shared(dtype, places.total->high);
  const int keys = shared(i32, threads), updates = shared(dtype, threads);
  const Point start{advance({}, kernel.outer, block.block_index(size_of(kernel.outer))).bindings};
  const auto value = [&](const Expr& expr, const Point& point) {
    return block.let(block.access().value(flatten_accesses(expr, local.buffers), point));
  };
  const Expr place = ir::axis(kernel.free_axis(), places.total);
  const auto for_places = [&](const std::function<void(const Expr&, const Point&)>& body) {
    const auto turn = [&](const Expr& number) {
      const Expr own = number * threads + block.thread();
      body(minimum(own, places.total->high - 1), advance(start, {place}, own));
    };
    block.loop(0, ir::ceil_div(places.total, threads), turn, 1, 2 * unrolled);
  };

  block.await_launches();
  for_places([&](const Expr& slot, const Point& point) {
    block.store(row, slot, value(ir::load(store.buffer, dtype, places.indices_of(place)), point),
                point.valid);
  });
  const Expr key_or_none = select(store.valid, cast(places.key, i32), ir::number(i32, -1));
  const auto fetch = [&](const Expr& step) {
    const Point point = advance(start, kernel.inner, step * threads + block.thread());
    return std::pair(select(point.valid, value(key_or_none, point), ir::number(i32, -1)),
                     value(store.value, point));
  };
  const auto first = fetch(0);
  const Expr next_key = block.variable(first.first), next_update = block.variable(first.second);
  const auto step = [&](const Expr& number) {
    const Expr key = block.let(next_key);
    block.store(keys, block.thread(), key);
    block.store(updates, block.thread(), next_update);
    const auto [later_key, later_update] = fetch(number + 1);
    block.barrier();
    const Expr slot = block.let(minimum(maximum(cast(key, i64), 0), places.total->high - 1));
    const Expr element = block.variable(block.load(row, slot));
    const Expr last = block.variable(ir::number(i32, 0));
    const auto apply = [&](const Expr& vector) {
      const Expr others = block.let(block.load(keys, vector * lanes, lanes));
      const Expr values = block.let(block.load(updates, vector * lanes, lanes));
      for (int lane = 0; lane < lanes; ++lane) {
        const Expr joined = store.combined(element, ir::extract(values, lane));
        const Expr is_own = block.let(equal(ir::extract(others, lane), key));
        block.assign(element, select(is_own, joined, element));
        block.assign(last, select(is_own, cast(vector * lanes + lane, i32), last));
      }
    };
    block.loop(0, threads / lanes, apply, 1, unrolled);
    block.barrier();
    block.store(row, slot, element,
                less_equal(ir::number(i32, 0), key) & equal(last, cast(block.thread(), i32)));
    block.assign(next_key, later_key);
    block.assign(next_update, later_update);
  };
  block.loop(0, maximum(ir::ceil_div(size_of(kernel.inner), threads), 1), step, 1, 1);
  block.barrier();
  const Expr held = ir::value(0, dtype);
  const Expr offset = local.buffers[store.buffer].offset(places.indices_of(place));
  for_places([&](const Expr& slot, Point point) {
    point.bindings[held] = block.let(block.load(row, slot));
    block.access().store({store.buffer, {offset}, held}, point);
  });
  return block.finish("scatter");
}

}  // namespace frit::schedule::gpu
