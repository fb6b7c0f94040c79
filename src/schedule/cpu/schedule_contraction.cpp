// Chooses the register tile of a contraction, and packs its right operand in panels of that width.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/encoded_operand.hpp"
#include "schedule/cpu/dots.hpp"
#include "schedule/cpu/scheduling.hpp"
#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// The vectors in a panel that serves any number of rows. The width matters most for many. A few
/// wait for memory, whatever it is.
int shared_panel_vectors(const ir::Kernel& kernel, int64_t columns, const Target& target) {
  constexpr int64_t many_rows = 3960;  // a multiple of nearly every tile's height
  return rank_tiles(many_rows, columns, lane_count(kernel, target), target)[0].vectors;
}

/// Copied rows are spread over the cache's sets, which pays if they are read often enough.
bool prefers_copied_rows(const ir::Kernel& kernel, const Exprs& columns, const ir::Buffers& buffers,
                         const Target& target) {
  constexpr int64_t many_columns = 128;
  return size_of(columns)->typical >= many_columns && !kernel.inner.empty() &&
         kernel.inner.back()->extent->typical >= 2 * lane_count(kernel, target) &&
         has_unit_stride(main_offset({kernel.left()}, buffers), kernel.inner.back());
}

/// The four best tiles, each with up to three depths of a block. With `shares_panels` there is one
/// tile, whose width, and so the packing of the right operand, does not depend on the rows.
std::vector<ContractionSchedule> contraction_candidates(const ir::Kernel& kernel, const Expr& row,
                                                        const Expr& column, bool prefers_copy,
                                                        bool shares_panels, const Target& target) {
  constexpr int most_tiles = 4;
  constexpr int64_t line_bytes = 64;
  const int lanes = lane_count(kernel, target);
  const auto vector_bytes = lanes * static_cast<int64_t>(size_of(kernel.left()->dtype));
  const int64_t depth = std::max<int64_t>(size_of(kernel.inner)->high, 1);
  std::vector<TileShape> tiles =
      rank_tiles(ir::extents_of({row})[0], column->extent->typical, lanes, target);
  if (shares_panels) {
    const int vectors = shared_panel_vectors(kernel, column->extent->typical, target);
    std::erase_if(tiles, [&](const TileShape& tile) { return tile.vectors != vectors; });
  } else {
    tiles.resize(most_tiles);
  }
  std::vector<ContractionSchedule> candidates;
  const auto add = [&](const TileShape& tile, int64_t deepest) {
    add_distinct(candidates,
                 {tile, ceil_div(depth, ceil_div(depth, deepest)), !row.known(), prefers_copy});
  };
  // A block of the right operand stays in the L2 cache, or in L1 if the tile is narrow.
  for (const TileShape& tile : tiles)
    add(tile, tile.vectors * vector_bytes <= line_bytes ? 320 : 512);
  for (const int64_t deepest : {128, 1024}) {
    for (const TileShape& tile : tiles) add(tile, deepest);
  }
  return candidates;
}

/// Gives a contraction one inner axis, and a left operand that can be read where it lies.
void store_left_operand(ir::Program& program, std::vector<ir::Kernel>& kernels,
                        ir::Kernel& kernel) {
  const Expr along = merge_axes(kernel, Exprs(kernel.inner));
  const Expr left = kernel.left();
  if (left->op == ir::Op::load && left->args[0].is_true() &&
      program.buffers[left->id].dtype == left->dtype) {
    const Expr offset =
        program.buffers[left->id].offset({left->args.begin() + 1, left->args.end()});
    const std::optional<Expr> stride = ir::stride_of(offset, along);
    if (stride && ((*stride)->uses & ir::uses_axes) == 0 && (offset->uses & ir::uses_load) == 0)
      return;
  }
  Exprs layout = kernel.outer;
  std::erase_if(layout, [&](const Expr& axis) { return !ir::depends_on(left, axis); });
  layout.push_back(along);
  const int copy = ir::materialize(program, kernels, layout, left, left->dtype);
  kernels.back().origins = kernel.origins;
  kernel.reductions[0].body = ir::load(copy, left->dtype, layout) * kernel.right();
}

}  // namespace

void schedule_encoded_contractions(ir::Program& program, const Target& target, Selector& selector,
                                   bool rounds) {
  const auto width = [&](const ir::Kernel& kernel, const ir::Buffer& source, int64_t columns) {
    // Filters that are small, or of 16 bits, gain more from the skeletons for windows.
    constexpr int64_t small_filters = 1 << 15;
    if (kernel.inner.size() > 1 &&
        (is_half(source.dtype) || columns * size_of(kernel.inner)->low <= small_filters))
      return 0;
    if (source.dtype == bf16 && kernel.operand_type == bf16 && target.has_bf16_dots) return 0;
    return shared_panel_vectors(kernel, columns, target) * lane_count(kernel, target);
  };
  const auto append = [&](PackedProduct product, std::vector<ir::Kernel>& kernels) {
    ir::Kernel& kernel = product.kernel;
    const ir::ContractionAxes& axes = product.axes;
    const bool prefers_copy = prefers_copied_rows(kernel, axes.columns, program.buffers, target);
    const Expr row = merge_axes(kernel, axes.rows);
    const Expr column = merge_axes(kernel, axes.columns);
    kernel.outer = joined(axes.batch, row.known() ? Exprs{column} : Exprs{row, column});
    ContractionSchedule chosen = selector.tiling(
        kernel, contraction_candidates(kernel, row, column, prefers_copy, true, target));
    chosen.is_encoded = true;
    chosen.code_bits = product.code_bits;
    chosen.in_pairs = rounds && product.code_bits > 0;
    chosen.rounds = chosen.in_pairs &&
                    lane_count(kernel, target) * int64_t{sizeof(float)} == target.vector_bytes &&
                    EncodedOperand(flatten_accesses(kernel.right(), program.buffers), {column},
                                   kernel.inner, program.buffers, codes_per_pairing)
                        .level_is_code;
    kernel.schedule = ir::Schedule(chosen);
    kernels.push_back(std::move(kernel));
  };
  pack_encoded_weights(program, {width, rounds ? CodeOrder::pairs : CodeOrder::plain}, append);
}

void schedule_contractions(ir::Program& program, const Target& target, Selector& selector) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.pattern == ir::Pattern::contraction && kernel.schedule.empty()) {
      if (append_narrow_contraction(program, kernels, kernel, target)) return;
      stage_window(program, kernels, kernel, target);
      append_scheduled_contraction(program, kernels, std::move(kernel), target, selector);
    } else {
      kernels.push_back(std::move(kernel));
    }
  });
}

void append_scheduled_contraction(ir::Program& program, std::vector<ir::Kernel>& kernels,
                                  ir::Kernel kernel, const Target& target, Selector& selector) {
  if (append_narrow_contraction(program, kernels, kernel, target)) return;
  if (append_dot_contraction(program, kernels, kernel, target, selector)) return;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  ir::Kernel plain = kernel;
  plain.pattern = ir::Pattern::reduce;
  // A copied row must fit in scratch memory.
  constexpr int64_t deepest = int64_t{1} << 20;
  const Expr depth = size_of(kernel.inner);
  // Packing each of many tiny matrices to the width of a vector costs more than their products do.
  constexpr int64_t few = 4;
  const auto is_few = [](const Exprs& some) { return size_of(some)->high <= few; };
  const bool is_tiny = is_few(axes.rows) && is_few(axes.columns) && is_few(kernel.inner) &&
                       kernel.operand_type == kernel.left()->dtype &&
                       !ir::is_constant(kernel.right(), program.buffers);
  if (is_tiny || axes.columns.empty() || depth.known().value_or(0) > deepest)
    return kernels.push_back(std::move(plain));
  const bool prefers_copy = prefers_copied_rows(kernel, axes.columns, program.buffers, target);
  const Expr row = merge_axes(kernel, axes.rows);
  const Expr column = merge_axes(kernel, axes.columns);
  if (kernel.pattern != ir::Pattern::contraction) return kernels.push_back(std::move(plain));
  kernel.outer = axes.batch;
  if (!row.known()) kernel.outer.push_back(row);
  kernel.outer.push_back(column);
  if (depth->high > deepest) store_left_operand(program, kernels, kernel);

  const DType dtype = kernel.left()->dtype;
  const bool shares_panels =
      selector.shares_weights() && ir::is_constant(kernel.right(), program.buffers);
  const ContractionSchedule chosen = selector.tiling(
      kernel, contraction_candidates(kernel, row, column, prefers_copy, shares_panels, target));
  const int64_t width = int64_t{chosen.tile.vectors} * lane_count(kernel, target);
  const Expr panel = ir::axis(kernel.free_axis(), ir::ceil_div(column->extent, width));
  const Expr within = ir::axis(kernel.free_axis() + 1, width);
  const Expr inside = less(panel * width + within, column->extent);
  const Expr element = select(
      inside,
      ir::guard_loads(ir::substitute(kernel.right(), {{column, panel * width + within}}), inside),
      ir::number(dtype, 0));
  Exprs layout = axes.batch;
  std::erase_if(layout, [&](const Expr& axis) { return !ir::depends_on(element, axis); });
  layout.push_back(panel);
  layout.insert(layout.end(), kernel.inner.begin(), kernel.inner.end());
  layout.push_back(within);
  const int packed = ir::materialize(program, kernels, layout, element, dtype);
  kernels.back().origins = kernel.origins;
  layout[layout.size() - kernel.inner.size() - 2] = column / width;
  layout.back() = column % width;
  kernel.reductions[0].body = kernel.left() * ir::load(packed, dtype, layout);
  kernel.schedule = ir::Schedule(chosen);
  kernels.push_back(std::move(kernel));
}

}  // namespace frit::schedule::cpu
