// Each thread computes a few vectors that lie a block apart.
#include <algorithm>
#include <bit>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Exprs;

namespace {

/// A large load whose elements are adjacent along another axis than the stores' are.
struct Crossing {
  Expr load, axis;
};

std::optional<Crossing> find_crossing(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  for (const Expr& load : ir::collect(kernel.expressions(), ir::Op::load)) {
    const Expr& offset = load->args[1];
    if (ir::collect({load}, ir::Op::load).size() > 1 || buffers[load->id].image_width > 0 ||
        used_by(offset, kernel.outer) != kernel.outer ||
        has_unit_stride(offset, kernel.outer.back()))
      continue;
    for (const Expr& axis : kernel.outer) {
      if (has_unit_stride(offset, axis)) return Crossing{load, axis};
    }
  }
  return {};
}

/// Each thread loads a patch in vectors along one axis, and stores it in vectors along the other.
/// The patches of a warp form a rectangle, so that it reads and writes whole sectors.
ir::Function transpose_patches(const ir::LocalKernel& local, const ir::Kernel& kernel,
                               const Crossing& crossing, int rows, int lanes,
                               const Target& target) {
  constexpr int threads = 128, most_across = 8;
  const Expr along = kernel.outer.back();
  Exprs rest(kernel.outer.begin(), kernel.outer.end() - 1);
  std::erase(rest, crossing.axis);
  const Expr columns = along->extent / lanes;
  const int across = static_cast<int>(
      std::bit_floor<std::uint64_t>(std::clamp<int64_t>(columns->typical, 1, most_across)));
  const Expr patches = size_of(rest) * (crossing.axis->extent / rows);
  const Exprs grid{ir::ceil_div(patches, threads / across), ir::ceil_div(columns, across)};

  Block block(local, target, threads);
  const Exprs tile = ir::unflatten(block.block_index(ir::product(grid)), grid);
  const Expr patch = block.let(tile[0] * (threads / across) + block.thread() / across);
  const Expr column = block.let(tile[1] * across + block.thread() % across);
  const Exprs lines = joined(rest, {crossing.axis});
  block.await_launches();
  Exprs vectors;
  for (int lane = 0; lane < lanes; ++lane) {
    const Point point = advance(advance({}, {along}, column * lanes + lane), lines, patch, rows);
    vectors.push_back(block.let(block.access().value(crossing.load, point)));
  }
  const Expr turned = ir::value(0, crossing.load->dtype);
  const ir::Kernel rest_of_it = kernel.transformed([&](const Expr& expr) {
    return ir::substitute(expr, {{crossing.load, turned}});
  });
  for (int row = 0; row < rows; ++row) {
    Point point = advance(advance({}, lines, patch * rows + row), {along}, column, lanes);
    Exprs elements;
    for (const Expr& vector : vectors) elements.push_back(ir::extract(vector, row));
    point.bindings[turned] = block.let(ir::make_vector(elements));
    block.access().store(rest_of_it.stores, point);
  }
  return block.finish("transpose");
}

}  // namespace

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
  if (const auto crossing =
          lanes > 1 && vectors->typical >= int64_t{target.cores} * threads_per_core / 2 &&
                  target.compiles_long_code
              ? find_crossing(kernel, local.buffers)
              : std::nullopt) {
    const auto bytes = static_cast<int>(size_of(local.buffers[crossing->load->id].dtype));
    const int rows = lanes_along({crossing->axis}, std::min(widest, vector_bytes / bytes));
    const Expr& offset = kernel.stores[0].indices[0];
    // A lone vector fills only half a sector, unless that of the next row follows it.
    const bool fills_sectors = kernel.outer.back()->extent->typical > lanes ||
                               ir::stride_of(offset, crossing->axis).value_or(0).known() == lanes;
    if (rows > 1 && fills_sectors)
      return transpose_patches(local, kernel, *crossing, rows, lanes, target);
  }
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
