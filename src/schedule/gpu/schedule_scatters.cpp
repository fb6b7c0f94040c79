#include <algorithm>
#include <utility>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/scatter_places.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// A scatter with fewer updates than one for so many places must not touch them all.
constexpr int64_t sparsest = 16;

bool suits_atomics(const ir::Store& store, const ir::Buffers& buffers) {
  using enum ir::Op;
  const DType dtype = buffers[store.buffer].dtype;
  return is_integer(dtype) && size_of(dtype) >= size_of(i32) && store.value->dtype == dtype &&
         (store.combine == add || store.combine == maximum || store.combine == minimum);
}

Exprs axes_among(Exprs axes) {
  std::erase_if(axes, [](const Expr& axis) { return axis->op != ir::Op::axis; });
  return axes;
}

Expr within(const Expr& number, const Expr& size) {
  return maximum(minimum(cast(number, i64), size - 1), 0);
}

/// The inner axes at one of a scatter's updates.
ir::Bindings update_at(const ir::Kernel& scatter, const Expr& number) {
  return ir::bind(scatter.inner, ir::unflatten(number, ir::extents_of(scatter.inner)));
}

bool is_dense(const ir::Kernel& scatter, const ScatterPlaces& places) {
  return places.has_own_rows && places.total->low > 0 &&
         places.total->typical <= sparsest * size_of(scatter.inner)->typical;
}

/// The threads of the row scatter skeleton, or 0 if it cannot hold a row. Each compares its update
/// with those of all others, so they are as few as keep the GPU busy.
int row_threads(const ir::Kernel& scatter, const ScatterPlaces& places, const Target& target) {
  constexpr int fewest = 64, most = 256, threads_per_core = 512;
  const auto bytes = static_cast<int64_t>(size_of(scatter.stores[0].value->dtype));
  if (!is_dense(scatter, places) || bytes < int64_t{sizeof(float)} ||
      places.total->high > target.shared_bytes / (2 * bytes) - 2 * most)
    return 0;
  int threads = fewest;
  while (threads <
             std::min<int64_t>({most, target.block_threads, size_of(scatter.inner)->typical}) &&
         size_of(scatter.outer)->typical * threads < int64_t{target.cores} * threads_per_core)
    threads *= 2;
  return threads;
}

/// Each part of a long row of updates gets places of its own, and a reduction joins those.
void append_parts(ir::Program& program, std::vector<ir::Kernel>& kernels, const ir::Kernel& scatter,
                  const Target& target) {
  constexpr int64_t shortest_part = 1024;
  const ir::Store& store = scatter.stores[0];
  const ScatterPlaces places(scatter, program.buffers);
  const Expr length = size_of(scatter.inner);
  const int64_t size = std::max(shortest_part, places.total->typical);
  const Expr part = ir::axis(scatter.free_axis(), ir::ceil_div(length, size));
  const Expr step = ir::axis(scatter.free_axis() + 1, size);
  const Expr place = ir::axis(scatter.free_axis() + 2, places.total);
  const Exprs rows = joined(scatter.outer, {part}), all = joined(rows, {place});
  const DType dtype = store.value->dtype;
  const int totals = program.add_buffer(dtype, ir::extents_of(all));
  kernels.push_back({.outer = axes_among(all),
                     .stores = {{totals, all, ir::identity(store.combine, dtype)}},
                     .origins = scatter.origins});

  const Expr number = part * size + step;
  const ir::Bindings update = update_at(scatter, within(number, length));
  ir::Kernel parts = scatter;
  parts.outer = axes_among(rows);
  parts.inner = {step};
  parts.stores = {{totals, joined(rows, {ir::substitute(places.key, update)}),
                   ir::substitute(store.value, update),
                   less(number, length) & ir::substitute(store.valid, update), store.combine}};
  parts.schedule = ir::Schedule(
      RowScatterSchedule{row_threads(parts, ScatterPlaces(parts, program.buffers), target)});
  kernels.push_back(std::move(parts));

  const Expr total = ir::value(0, dtype);
  const Exprs indices = places.indices_of(place);
  kernels.push_back({.pattern = ir::Pattern::reduce,
                     .outer = axes_among(joined(scatter.outer, {place})),
                     .inner = axes_among({part}),
                     .reductions = {{store.combine, ir::load(totals, dtype, all), total}},
                     .stores = {{store.buffer, indices,
                                 store.combined(ir::load(store.buffer, dtype, indices), total)}},
                     .origins = scatter.origins});
}

/// Finds the last update of each place, which alone is made.
void append_last_updates(ir::Program& program, std::vector<ir::Kernel>& kernels,
                         ir::Kernel scatter) {
  const ScatterPlaces places(scatter, program.buffers);
  ir::Store& store = scatter.stores[0];
  Exprs batch = scatter.outer;
  std::erase_if(batch, [&](const Expr& axis) {
    return !ir::depends_on(places.key, axis) && !ir::depends_on(store.valid, axis);
  });
  const Exprs own = joined(batch, {places.key});
  const Expr number = cast(position_of(scatter.inner), i32), none = ir::number(i32, -1);
  const Expr place = ir::axis(scatter.free_axis(), places.total);
  const Exprs all = joined(batch, {place});
  const int last = program.add_buffer(i32, joined(ir::extents_of(batch), {places.total}));
  // Whole sectors of memory are much cheaper to write than parts of them.
  const bool walks_places = is_dense(scatter, places) && place->op == ir::Op::axis;
  kernels.push_back({.outer = walks_places ? all : joined(batch, scatter.inner),
                     .stores = {walks_places ? ir::Store{last, all, none}
                                             : ir::Store{last, own, none, store.valid}},
                     .origins = scatter.origins});
  kernels.push_back({.pattern = ir::Pattern::ordered,
                     .outer = batch,
                     .inner = scatter.inner,
                     .stores = {{last, own, number, store.valid, ir::Op::maximum}},
                     .schedule = ir::Schedule(AtomicSchedule()),
                     .origins = scatter.origins});
  if (walks_places) {
    const Expr found = ir::load(last, i32, all), is_updated = less(none, found);
    const Expr update = ir::guard_loads(
        ir::substitute(store.value, update_at(scatter, within(found, size_of(scatter.inner)))),
        is_updated);
    const Exprs indices = places.indices_of(place);
    store = {store.buffer, indices,
             select(is_updated, update, ir::load(store.buffer, update->dtype, indices))};
    scatter.outer = all;
  } else {
    store.valid = store.valid & equal(ir::load(last, i32, own, store.valid), number);
    scatter.outer = joined(scatter.inner, scatter.outer);
  }
  scatter.pattern = ir::Pattern::map;
  scatter.inner.clear();
  kernels.push_back(std::move(scatter));
}

/// The sort is stable, so each place still gets its updates in their order, and the same bits.
void append_sorted_scatter(ir::Program& program, std::vector<ir::Kernel>& kernels,
                           const ir::Kernel& scatter) {
  const ir::Store& store = scatter.stores[0];
  const ScatterPlaces numbered(scatter, program.buffers);
  const Expr &key = numbered.key, &places = numbered.total;
  const Expr length = size_of(scatter.inner);
  const DType type = places->high <= ir::longest_sort ? i32 : i64;
  const Exprs batch = used_by(key, scatter.outer);
  const Expr slot = ir::axis(scatter.free_axis(), length), step = ir::axis(slot->id + 1, length);

  const Exprs slots = joined(batch, {slot});
  const int keys = program.add_buffer(type, ir::extents_of(slots));
  const int order = program.add_buffer(u32, ir::extents_of(slots));
  const ir::Sort sort{step, cast(ir::substitute(key, update_at(scatter, step)), type)};
  kernels.push_back(
      {.pattern = ir::Pattern::sort,
       .outer = batch,
       .inner = {slot},
       .sort = sort,
       .stores = {{keys, slots, sort.sorted_key()}, {order, slots, ir::Sort::position()}},
       .origins = scatter.origins});

  const Expr own = ir::load(keys, type, slots);
  const auto differs_from = [&](const Expr& other) {
    const Expr exists = ir::in_range(other, length);
    return ~exists | ~equal(own, ir::load(keys, type, joined(batch, {other}), exists));
  };
  const Expr is_held = less(0, ir::product(program.buffers[store.buffer].shape));
  const Exprs place = joined(batch, {within(own, places)});
  const int ends = program.add_buffer(i32, joined(ir::extents_of(batch), {places}));
  kernels.push_back(
      {.outer = slots,
       .stores = {{ends, place, cast(slot + 1, i32), is_held & differs_from(slot + 1)}},
       .origins = scatter.origins});

  // The first slot of each place takes all of its updates.
  const Expr number =
      within(ir::load(order, u32, joined(batch, {minimum(slot + step, length - 1)})), length);
  ir::Kernel runs = scatter.transformed(
      [&](const Expr& expr) { return ir::substitute(expr, update_at(scatter, number)); });
  // Where whole rows are added, as in an embedding's gradient, adjacent threads take one row.
  const bool adds_rows = !runs.outer.empty() && store.indices.back() == runs.outer.back() &&
                         !ir::depends_on(key, runs.outer.back());
  runs.outer.insert(runs.outer.end() - (adds_rows ? 1 : 0), slot);
  runs.inner = {step};
  runs.steps = select(is_held & differs_from(slot - 1),
                      within(cast(ir::load(ends, i32, place, is_held), i64) - slot, length + 1), 0);
  kernels.push_back(std::move(runs));
}

void append_scatter(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel scatter,
                    const Target& target) {
  // Beyond these, a thread or a block that takes a whole row is slower than a sort.
  constexpr int64_t longest_for_thread = 255, longest_for_block = 4096;
  constexpr int64_t shortest_for_block = 32;
  const ir::Store& store = scatter.stores[0];
  const ScatterPlaces places(scatter, program.buffers);
  const int64_t length = size_of(scatter.inner)->typical;
  const bool overwrites = store.combine == ir::Op::constant;
  const int threads = length >= shortest_for_block ? row_threads(scatter, places, target) : 0;
  if (length > longest_for_thread && target.has_atomics && suits_atomics(store, program.buffers)) {
    scatter.schedule = ir::Schedule(AtomicSchedule());
  } else if (threads > 0 &&
             (length <= longest_for_block || size_of(scatter.outer)->typical >= target.cores)) {
    scatter.schedule = ir::Schedule(RowScatterSchedule{threads});
  } else if (threads > 0 && !overwrites && places.total.known() && length > places.total->low) {
    return append_parts(program, kernels, scatter, target);
  } else if (length > longest_for_thread) {
    if (target.has_atomics && overwrites)
      return append_last_updates(program, kernels, std::move(scatter));
    return append_sorted_scatter(program, kernels, scatter);
  }
  kernels.push_back(std::move(scatter));
}

}  // namespace

void schedule_scatters(ir::Program& program, const Target& target) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.pattern != ir::Pattern::ordered || !kernel.reductions.empty() ||
        kernel.stores.size() != 1 || size_of(kernel.inner)->high > ir::longest_sort)
      return kernels.push_back(std::move(kernel));
    append_scatter(program, kernels, std::move(kernel), target);
  });
}

}  // namespace frit::schedule::gpu
