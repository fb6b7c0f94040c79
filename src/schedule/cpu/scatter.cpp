// A scatter whose updates may meet. Vectors compute the places and values of a block of updates,
// which then go to memory one by one, in their order.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {

using ir::Bindings;
using ir::Expr;

bool suits_scatters(const Context& context) {
  const ir::Kernel& kernel = context.kernel;
  return kernel.pattern == ir::Pattern::ordered && kernel.reductions.empty() &&
         kernel.stores.size() == 1 && !kernel.inner.empty() &&
         kernel.inner.back()->extent->typical >= context.lanes &&
         size_of(kernel.stores[0].value->dtype) >= 4 &&
         std::ranges::count(kernel.reads(), kernel.stores[0].buffer) == 0;
}

void scatter_skeleton(Context& context) {
  constexpr int64_t block = 128;
  const ir::Kernel& kernel = context.kernel;
  const ir::Store& store = kernel.stores[0];
  Builder& builder = context.builder;
  const Expr &along = kernel.inner.back(), &offset = store.indices[0];
  // An update that is dropped has the place -1.
  const DType place_type =
      context.buffers[store.buffer].bytes()->high < ir::narrow_ceiling ? i32 : i64;
  const Expr place = select(store.valid, cast(offset, place_type), ir::number(place_type, -1));
  const int places = builder.allocate(ir::Space::shared, place_type, block);
  const int values = builder.allocate(ir::Space::shared, store.value->dtype, block);

  const auto update_block = [&](const Bindings& row, const Expr& start) {
    const Expr updates = along->extent->divisor % block == 0
                             ? block
                             : builder.let(minimum(along->extent - start, block));
    context.for_vectors(0, updates, [&](const Expr& first, const Expr& valid) {
      Point point{row, context.lanes, valid};
      point.bindings[along] = start + first + context.lane();
      builder.store(places, first, context.access.value(place, point));
      builder.store(values, first, context.access.value(store.value, point));
    });
    const auto update = [&](const Expr& i) {
      const Expr at = builder.let(cast(builder.load(places, i), i64));
      builder.branch(less_equal(0, at), [&] {
        const Expr value = builder.let(builder.load(values, i));
        context.access.store({store.buffer, {at}, value, ir::truth(true), store.combine}, {});
      });
    };
    builder.loop(0, updates, update, 1, 4);
  };
  const int64_t cycles = 3 * std::min<int64_t>(size_of(kernel.inner)->typical, 1 << 20);
  context.for_share(size_of(kernel.outer), cycles, [&](const Expr& item) {
    builder.loops({kernel.inner.begin(), kernel.inner.end() - 1},
                  context.bind_position(kernel.outer, item), [&](const Bindings& row) {
                    builder.loop(
                        0, along->extent, [&](const Expr& start) { update_block(row, start); },
                        block, 1);
                  });
  });
}

}  // namespace frit::schedule::cpu
