// Each thread computes a few vectors that lie a block apart.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {

using ir::Expr;

ir::Function lower_map(const ir::LocalKernel& local, const Target& target) {
  constexpr int widest = 8;
  constexpr int threads_per_core = 2048;
  ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  kernel.outer = sorted_by_stride(kernel.outer, kernel.stores.at(0).indices.at(0));
  kernel = simplify_axes(kernel);

  const DType stored = local.buffers[kernel.stores[0].buffer].dtype;
  const int limit = std::min(widest, vector_bytes / static_cast<int>(size_of(stored)));
  const int lanes = lanes_along(kernel.outer, target.spares_registers ? 1 : limit);
  const Expr vectors = size_of(kernel.outer) / lanes;
  const int64_t waves = vectors->typical / (int64_t{target.cores} * threads_per_core);
  const int threads = std::min(waves > 0 ? 256 : 128, target.block_threads);
  const int repeats = waves < 2 || target.spares_registers ? 1 : lanes == limit ? 2 : 4;

  Block block(local, target, threads);
  const Expr first = block.block_index(ir::ceil_div(vectors, threads * repeats)) * repeats;
  const ir::Exprs exprs = kernel.expressions();
  std::vector<Point> points;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const Expr position = block.let((first + repeat) * threads + block.thread());
    points.push_back(advance({}, kernel.outer, position, lanes));
    block.preload(exprs, points.back(), Loads::settled);
  }
  block.await_launches();
  for (const Point& point : points) block.preload(exprs, point);
  for (const Point& point : points) {
    for (const ir::Store& store : kernel.stores) block.access().store(store, point);
  }
  return block.finish("map");
}

}  // namespace frit::schedule::gpu
