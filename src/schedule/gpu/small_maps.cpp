#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

/// Whether the bounds of their indices show that two stores to one buffer never meet.
bool are_apart(const ir::Store& a, const ir::Store& b) {
  for (int d = 0; d < count(a.indices); ++d) {
    if (a.indices[d]->high < b.indices[d]->low || b.indices[d]->high < a.indices[d]->low)
      return true;
  }
  return false;
}

/// Whether a map only copies into a part of a buffer, and takes about as long as a launch does.
bool copies_parts(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  constexpr int64_t most_elements = 1 << 19;
  if (kernel.pattern != ir::Pattern::map || size_of(kernel.outer)->typical > most_elements)
    return false;
  const ir::Buffer& whole = buffers[kernel.stores.at(0).buffer];
  return !whole.constant && !whole.aliased && whole.image_width == 0 &&
         std::ranges::all_of(kernel.stores,
                             [&](const ir::Store& store) {
                               return store.buffer == kernel.stores[0].buffer &&
                                      store.value->op == ir::Op::load;
                             }) &&
         std::ranges::count(kernel.reads(), kernel.stores[0].buffer) == 0;
}

}  // namespace

void join_small_maps(ir::Program& program) {
  constexpr int most_stores = 16;
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernels.empty() || !copies_parts(kernel, program.buffers) || kernel.stores.size() > 1)
      return kernels.push_back(std::move(kernel));
    ir::Kernel& last = kernels.back();
    const ir::Store& own = kernel.stores[0];
    const auto is_apart = [&](const ir::Store& store) {
      return store.buffer == own.buffer && are_apart(store, own);
    };
    if (last.outer != kernel.outer || count(last.stores) == most_stores ||
        !copies_parts(last, program.buffers) || !std::ranges::all_of(last.stores, is_apart))
      return kernels.push_back(std::move(kernel));
    last.stores.push_back(own);
  });
}

}  // namespace frit::schedule::gpu
