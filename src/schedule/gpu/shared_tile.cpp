#include "schedule/gpu/shared_tile.hpp"

#include <algorithm>

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;

constexpr int producer_registers = 40;
constexpr int fewest_producer_registers = 24;

}  // namespace

Ring::Ring(Block& block, int slots, int releases)
    : block_(block),
      slots_(slots),
      releases_(releases),
      signals_(block.allocate(ir::Space::shared, u64, int64_t{2} * slots, sizeof(int64_t))) {}

void Ring::initialize() const {
  for (int i = 0; i < 2 * slots_; ++i) {
    block_.intrinsic(Intrinsic::signal_init, {i}, {signals_}, {i < slots_ ? 1 : releases_});
  }
}

void Ring::wait_until_free(const Expr& position) const {
  // On the first lap this asks for the phase before the first, which counts as complete.
  const Expr parity = (position / slots_ + 1) % 2;
  block_.intrinsic(Intrinsic::signal_wait, {slots_ + slot(position), parity}, {signals_});
}

void Ring::expect(const Expr& position, int64_t bytes) const {
  block_.intrinsic(Intrinsic::signal_expect, {slot(position)}, {signals_}, {bytes});
}

void Ring::wait_until_full(const Expr& position) const {
  block_.intrinsic(Intrinsic::signal_wait, {slot(position), position / slots_ % 2}, {signals_});
}

void Ring::release(const Expr& position, int blocks) const {
  const Expr lane = block_.thread() % warp_size;
  Exprs args{slots_ + slot(position)};
  if (blocks > 1) args.push_back(lane);
  block_.branch(ir::less(lane, blocks),
                [&] { block_.intrinsic(Intrinsic::signal_arrive, args, {signals_}); });
}

bool can_make_runs(const Operand& operand, int runs) {
  return !operand.transposed && operand.map.sizes.size() == 2 &&
         operand.map.sizes[1]->divisor % (int64_t{quad} * runs) == 0;
}

SharedTile::SharedTile(Block& block, Operand operand, int rows, int depth, int runs, int width)
    : block_(block),
      operand_(std::move(operand)),
      rows_(rows),
      depth_(depth),
      runs_(runs),
      width_(width),
      map_(count(block.function().tensor_maps)) {
  TensorMap<Expr> map = operand_.map;
  map.box = {width, transposed() ? depth : rows};
  if (map.windows.empty()) map.box.resize(map.sizes.size(), 1);
  if (runs > 2) {
    const Expr row = map.strides[0];
    map.sizes = {map.sizes[0], 2, quad, runs / 2, map.sizes[1] / (quad * runs)};
    map.strides = {row, row * runs, row * 2, row * (quad * runs)};
    map.box = {width, 2, quad, runs / 2, rows / (quad * runs)};
  }
  block.function().tensor_maps.push_back(std::move(map));
}

int SharedTile::panels() const {
  return static_cast<int>(ceil_div(transposed() ? rows_ : depth_, width_));
}

Exprs SharedTile::coordinates(const Source& source, int panel_index) const {
  const auto& windows = operand_.map.windows;
  Exprs result{(transposed() ? source.row : source.channel) + panel_index * width_};
  if (operand_.map.rounds_to_tf32) result[0] = result[0] / 2;
  if (runs_ > 2) return {result[0], 0, 0, 0, source.row / (quad * runs_)};
  ir::Bindings bindings = source.bindings;
  Expr first = source.row;
  if (!windows.empty() && transposed()) {
    const Expr& channels = operand_.map.sizes[0];
    const Expr tap = ir::minimum(result[0] / channels, size_of(operand_.tap_axes) - 1);
    bindings = advance({bindings}, operand_.tap_axes, tap).bindings;
    result[0] = result[0] % channels;
    first = ir::substitute(operand_.first_position, bindings) + source.channel;
  }
  if (windows.empty()) {
    result.push_back(transposed() ? source.channel : source.row);
  } else {
    // A box may run past the last window, but one that starts past it is an illegal instruction.
    const Expr row = ir::minimum(first, ir::product(operand_.positions) - 1);
    const Exprs position = ir::unflatten(row, operand_.positions);
    for (int d = 0; d < count(windows); ++d) {
      result.push_back(position[count(windows) - d] * windows[d].stride + windows[d].first);
    }
    result.push_back(operand_.batch.empty() ? position[0]
                                            : ir::substitute(operand_.batch[0], source.bindings));
  }
  for (const Expr& rest : windows.empty() ? operand_.batch : operand_.taps) {
    result.push_back(ir::substitute(rest, bindings));
  }
  return result;
}

void SharedTile::copy(const Source& source, int memory, const Expr& offset, const Ring& ring,
                      const Expr& position, int receivers) const {
  for (int i = 0; i < panels(); ++i) {
    Exprs args = coordinates(source, i);
    args.insert(args.begin(), {offset + i * panel_size(), ring.slot(position)});
    block_.intrinsic(Intrinsic::tensor_copy, args, {memory, ring.signals()}, {map_, receivers});
  }
}

void SharedTile::prefetch_map() const {
  block_.intrinsic(Intrinsic::tensor_map_prefetch, {}, {}, {map_});
}

Expr SharedTile::offset(const Expr& group, int depth) const {
  if (transposed()) return group * panel_size() + depth * width_;
  return group * (warpgroup_rows * width_) + depth / width_ * panel_size() + depth % width_;
}

int Roles::threads(int consumers, bool reallocates) {
  return consumers * warpgroup_size + (reallocates ? warpgroup_size : warp_size);
}

// Each quarter of a multiprocessor has 512 registers per lane, given out in eights.
int Roles::launch_registers(int consumers, bool reallocates, int resident_blocks) {
  constexpr int per_lane = 512;
  constexpr int most = 248;
  const int64_t warps = ceil_div(
      int64_t{threads(consumers, reallocates)} / warp_size * resident_blocks, warpgroup_warps);
  return std::min(static_cast<int>(per_lane / warps / 8 * 8), most);
}

int Roles::registers(int consumers, bool reallocates, int resident_blocks) {
  const int launched = launch_registers(consumers, reallocates, resident_blocks);
  if (!reallocates) return launched;
  const int total = launched * (consumers + 1);
  constexpr int plenty = 200;
  const int generous = (total - producer_registers) / consumers / 8 * 8;
  return generous >= plenty ? generous : (total - fewest_producer_registers) / consumers / 8 * 8;
}

Roles::Roles(Block& block, int consumers, bool reallocates, int resident_blocks)
    : block_(block), consumers_(consumers), reallocates_(reallocates) {
  block.function().resident_blocks = resident_blocks;
  const Expr warp = block.fresh_index(0, threads(consumers, reallocates) / warp_size - 1);
  warp_ = block.intrinsic(Intrinsic::warp_index, {}, {}, {}, warp);
}

void Roles::as_producer(const std::function<void()>& body) const {
  block_.branch(ir::equal(warp_, consumers_ * warpgroup_warps), [&] {
    block_.branch(block_.intrinsic(Intrinsic::elect, {}, {}, {}, block_.fresh(boolean)), body);
  });
}

void Roles::run(const std::function<void()>& producer,
                const std::function<void()>& consumer) const {
  const int resident = block_.function().resident_blocks;
  const int taken = registers(consumers_, reallocates_, resident);
  const int launched = launch_registers(consumers_, reallocates_, resident);
  const int left = launched * (consumers_ + 1) - taken * consumers_;
  block_.branch(
      ir::less(warp_, consumers_ * warpgroup_warps),
      [&] {
        if (reallocates_) block_.intrinsic(Intrinsic::set_registers, {}, {}, {taken, 1});
        consumer();
      },
      [&] {
        if (reallocates_) block_.intrinsic(Intrinsic::set_registers, {}, {}, {left, 0});
        as_producer(producer);
      });
}

}  // namespace frit::schedule::gpu
