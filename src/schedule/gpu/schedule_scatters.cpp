#include <utility>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// Numbers the places of a scatter along the dimensions in which updates can meet. Gives the number
/// of an update's place, and how many there are.
std::pair<Expr, Expr> number_places(const ir::Kernel& scatter, const ir::Buffers& buffers) {
  const ir::Store& store = scatter.stores[0];
  Exprs indices, sizes;
  for (int d = 0; d < count(store.indices); ++d) {
    if ((store.indices[d]->uses & ir::axis_mask(scatter.inner)) == 0) continue;
    indices.push_back(store.indices[d]);
    sizes.push_back(buffers[store.buffer].shape[d]);
  }
  return {ir::flatten(indices, sizes), ir::product(sizes)};
}

bool suits_atomics(const ir::Store& store, const ir::Buffers& buffers) {
  using enum ir::Op;
  const DType dtype = buffers[store.buffer].dtype;
  return is_integer(dtype) && size_of(dtype) >= size_of(i32) && store.value->dtype == dtype &&
         (store.combine == add || store.combine == maximum || store.combine == minimum);
}

/// Finds the last update of each place, which alone is made.
void append_last_updates(ir::Program& program, std::vector<ir::Kernel>& kernels,
                         ir::Kernel scatter) {
  const auto [key, places] = number_places(scatter, program.buffers);
  const Expr valid = scatter.stores[0].valid;
  Exprs batch = scatter.outer;
  std::erase_if(batch, [&, key = key](const Expr& axis) {
    return !ir::depends_on(key, axis) && !ir::depends_on(valid, axis);
  });
  const Exprs place = joined(batch, {key});
  const Expr number = cast(position_of(scatter.inner), i32);
  const int last = program.add_buffer(i32, joined(ir::extents_of(batch), {places}));
  // Threads that meet at a place store the same value there.
  kernels.push_back({.outer = joined(batch, scatter.inner),
                     .stores = {{last, place, ir::number(i32, 0), valid}},
                     .origins = scatter.origins});
  kernels.push_back({.pattern = ir::Pattern::ordered,
                     .outer = batch,
                     .inner = scatter.inner,
                     .stores = {{last, place, number, valid, ir::Op::maximum}},
                     .schedule = ir::Schedule(AtomicSchedule()),
                     .origins = scatter.origins});
  scatter.stores[0].valid = valid & equal(ir::load(last, i32, place, valid), number);
  scatter.pattern = ir::Pattern::map;
  scatter.outer = joined(std::exchange(scatter.inner, {}), scatter.outer);
  kernels.push_back(std::move(scatter));
}

/// The sort is stable, so each place still gets its updates in their order, and the same bits.
void append_sorted_scatter(ir::Program& program, std::vector<ir::Kernel>& kernels,
                           const ir::Kernel& scatter) {
  const ir::Store& store = scatter.stores[0];
  const auto [key, places] = number_places(scatter, program.buffers);
  const Expr length = size_of(scatter.inner);
  const DType type = places->high <= ir::longest_sort ? i32 : i64;
  const Exprs batch = used_by(key, scatter.outer);
  const Expr slot = ir::axis(scatter.free_axis(), length), step = ir::axis(slot->id + 1, length);
  const auto update = [&](const Expr& number) {
    return ir::bind(scatter.inner, ir::unflatten(number, ir::extents_of(scatter.inner)));
  };
  const auto within = [](const Expr& number, const Expr& size) {
    return maximum(minimum(cast(number, i64), size - 1), 0);
  };

  const Exprs slots = joined(batch, {slot});
  const int keys = program.add_buffer(type, ir::extents_of(slots));
  const int order = program.add_buffer(u32, ir::extents_of(slots));
  const ir::Sort sort{step, cast(ir::substitute(key, update(step)), type)};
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
  ir::Kernel runs =
      scatter.transformed([&](const Expr& expr) { return ir::substitute(expr, update(number)); });
  // Where whole rows are added, as in an embedding's gradient, adjacent threads take one row.
  const bool adds_rows = !runs.outer.empty() && store.indices.back() == runs.outer.back() &&
                         !ir::depends_on(key, runs.outer.back());
  runs.outer.insert(runs.outer.end() - (adds_rows ? 1 : 0), slot);
  runs.inner = {step};
  runs.steps = select(is_held & differs_from(slot - 1),
                      within(cast(ir::load(ends, i32, place, is_held), i64) - slot, length + 1), 0);
  kernels.push_back(std::move(runs));
}

}  // namespace

void schedule_scatters(ir::Program& program, const Target& target) {
  constexpr int64_t fewest_updates = 256;  // a thread takes about as long over them as a sort
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    const Expr length = size_of(kernel.inner);
    if (kernel.pattern != ir::Pattern::ordered || !kernel.reductions.empty() ||
        kernel.stores.size() != 1 || length->typical < fewest_updates ||
        length->high > ir::longest_sort)
      return kernels.push_back(std::move(kernel));
    if (target.has_atomics && suits_atomics(kernel.stores[0], program.buffers)) {
      kernel.schedule = ir::Schedule(AtomicSchedule());
      kernels.push_back(std::move(kernel));
    } else if (target.has_atomics && kernel.stores[0].combine == ir::Op::constant) {
      append_last_updates(program, kernels, std::move(kernel));
    } else {
      append_sorted_scatter(program, kernels, kernel);
    }
  });
}

}  // namespace frit::schedule::gpu
