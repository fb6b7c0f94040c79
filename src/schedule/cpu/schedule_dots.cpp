// Chooses the instructions and the tile for a contraction of bytes or bf16, and packs its right
// operand in words.
#include <algorithm>
#include <array>

#include "ir/arithmetic.hpp"
#include "schedule/common/axis_lists.hpp"
#include "schedule/common/padded_load.hpp"
#include "schedule/cpu/dots.hpp"
#include "schedule/cpu/tile.hpp"
#include "support/error.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// The type in which an operand goes into words, if there is one.
std::optional<DType> word_element(const Expr& operand, const ir::Kernel& kernel,
                                  const Target& target) {
  if (operand->dtype == f32 && kernel.operand_type == bf16 && target.has_bf16_dots) return bf16;
  for (const DType dtype : {u8, i8}) {
    if (operand->dtype == i32 && operand->low >= ir::lowest(dtype) &&
        operand->high <= ir::highest(dtype))
      return dtype;
  }
  return std::nullopt;
}

std::vector<DotSchedule> dot_candidates(DotSchedule base, const Expr& rows, int64_t columns,
                                        int lanes, bool shares_panels, Target target) {
  std::vector<DotSchedule> candidates;
  constexpr int64_t few_rows = 4;
  if (base.left == bf16 ? target.has_bf16_matrices : target.has_byte_matrices) {
    if (shares_panels || rows->high > few_rows) {
      DotSchedule& matrices = candidates.emplace_back(base);
      matrices.unit = DotSchedule::Unit::matrices;
      matrices.tile = {2 * matrix_words, (columns > matrix_words ? 2 : 1) * matrix_words / lanes};
      if (shares_panels) return candidates;
    }
  }
  const ByteDots dots = target.byte_dots;
  if (base.left != bf16 && dots != ByteDots::any &&
      dots != (base.left == base.right ? ByteDots::alike : ByteDots::mixed)) {
    base.unit = DotSchedule::Unit::halves;
    --target.vector_registers;  // for a product on its way to a sum
  }
  // The width must not depend on the rows where plans for other sizes share the panels.
  constexpr int64_t many_rows = 3960;
  constexpr std::size_t most_candidates = 4;
  const int shared_width = rank_tiles(many_rows, columns, lanes, target)[0].vectors;
  for (const TileShape& tile : rank_tiles(rows, columns, lanes, target)) {
    base.tile = tile;
    if ((!shares_panels || tile.vectors == shared_width) && candidates.size() < most_candidates)
      candidates.push_back(base);
  }
  return candidates;
}

/// Rows are copied in runs of adjacent bytes. If a convolution's input has none of some length,
/// this appends a map that copies it with its channels last and with its padding.
void read_channels_last(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel& kernel,
                        const Exprs& rows) {
  constexpr int64_t long_run = 16;
  if (kernel.left()->op != Op::cast) return;
  const PaddedLoad input(kernel.left()->args[0]);
  if (input.load->op != Op::load || kernel.inner.size() < 2) return;
  const ir::Buffer source = program.buffers[input.load->id];
  Exprs indices = indices_of(input.load);
  const auto is_channel = [&](const Expr& index) {
    return !used_by(index, kernel.inner).empty() && used_by(index, rows).empty();
  };
  const auto spans = input.spans(source.shape);
  if (!is_byte(source.dtype) || !spans || std::ranges::count_if(indices, is_channel) != 1) return;
  const auto channel = std::ranges::find_if(indices, is_channel) - indices.begin();
  const Expr& last = kernel.inner.back();
  if (has_unit_stride(source.offset(indices), last) && !ir::depends_on(input.load->args[0], last) &&
      (last->extent->low >= long_run || ir::depends_on(indices[channel], last)))
    return;
  Exprs axes, from;
  Expr inside = ir::truth(true);
  for (int d = 0; d < count(indices); ++d) {
    const auto& [first, size] = (*spans)[d];
    from.push_back(axes.emplace_back(ir::axis(d, size)) + first);
    inside = inside & ir::in_range(from.back(), source.shape[d]);
    indices[d] = indices[d] - first;
  }
  for (Exprs* list : {&axes, &indices})
    std::rotate(list->begin() + channel, list->begin() + channel + 1, list->end());
  const int copy = ir::materialize(program, kernels, axes, input.at(from, inside), source.dtype);
  kernels.back().origins = kernel.origins;
  // Scattering bytes costs less than gathering them under a mask.
  kernels.back().outer = sorted_by_stride(kernels.back().outer, source.offset(from));
  kernel.reductions[0].body = cast(ir::load(copy, source.dtype, indices), i32) * kernel.right();
  kernel.inner = sorted_by_stride(kernel.inner, program.buffers[copy].offset(indices));
}

/// Appends the map that packs the right operand, and returns how to read that back.
Expr pack_in_words(ir::Program& program, std::vector<ir::Kernel>& kernels, const ir::Kernel& kernel,
                   Exprs batch, const DotSchedule& chosen, int64_t width) {
  const Expr& column = kernel.outer.back();
  const Expr depth = size_of(kernel.inner);
  const int64_t terms = chosen.terms_in_word(), bits = 32 / terms;
  const Expr panel = ir::axis(kernel.free_axis(), ir::ceil_div(column->extent, width));
  const Expr word = ir::axis(kernel.free_axis() + 1, chosen.words_for(depth->high));
  const Expr within = ir::axis(kernel.free_axis() + 2, width);
  const DType raw = unsigned_type(size_of(chosen.right));
  Exprs elements;
  Expr packed = ir::number(i32, 0);
  for (int64_t field = 0; field < terms; ++field) {
    const Expr term = word * terms + field;
    const Expr own = panel * width + within;
    const Expr inside = less(term, depth) & less(own, column->extent);
    ir::Bindings at = ir::bind(
        kernel.inner, ir::unflatten(minimum(term, depth - 1), ir::extents_of(kernel.inner)));
    at[column] = own;
    const Expr element = cast(ir::substitute(kernel.right(), at), chosen.right);
    elements.push_back(
        select(inside, ir::guard_loads(element, inside), ir::number(chosen.right, 0)));
    packed = packed | ir::apply(Op::shift_left, {cast(bitcast(elements.back(), raw), i32),
                                                 ir::constant(i32, {field * bits})});
  }
  std::erase_if(batch, [&](const Expr& axis) { return !ir::depends_on(packed, axis); });
  const Exprs layout = joined(batch, {panel, word, within});
  const int buffer = ir::materialize(program, kernels, layout, packed, i32);
  const auto field_of = [&](const Exprs& place, const Expr& field) {
    const Expr moved =
        ir::apply(Op::shift_right, {ir::load(buffer, i32, place), cast(field * bits, i32)});
    return bitcast(cast(moved, raw), chosen.right);
  };
  kernels.back().origins = kernel.origins;
  for (int64_t field = 0; program.buffers[buffer].constant && field < terms; ++field)
    kernels.back().inverse.emplace_back(elements[field], field_of(layout, field));
  const Expr term = position_of(kernel.inner);
  return cast(field_of(joined(batch, {column / width, term / terms, column % width}), term % terms),
              kernel.right()->dtype);
}

}  // namespace

int64_t DotSchedule::words_for(int64_t depth) const {
  return round_up(ceil_div(depth, terms_in_word()), unit == Unit::matrices ? matrix_words : 1);
}

std::string DotSchedule::describe() const {
  static constexpr std::array names{"dot_tile", "paired_tile", "matrix_tile"};
  return fmt::format("{}(rows={}, vectors={}, has_rows={}, left={}, right={})",
                     names.at(static_cast<int>(unit)), tile.rows, tile.vectors, has_rows,
                     name_of(left), name_of(right));
}

bool append_dot_contraction(ir::Program& program, std::vector<ir::Kernel>& kernels,
                            ir::Kernel kernel, const Target& target, Selector& selector) {
  const std::optional<DType> left = word_element(kernel.left(), kernel, target);
  const std::optional<DType> right = word_element(kernel.right(), kernel, target);
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const int lanes = lane_count(kernel, target);
  // Some rows of the left operand must fit in scratch memory.
  constexpr int64_t deepest = 1 << 18, shortest_run = 8;
  const int64_t depth = size_of(kernel.inner).known().value_or(0);
  if (!target.has_words || !left || !right || axes.columns.empty() || kernel.inner.empty() ||
      depth == 0 || depth > deepest || lanes < 4)
    return false;
  if (left == bf16 && kernel.inner.back()->extent->low < shortest_run) return false;
  if (left != bf16) read_channels_last(program, kernels, kernel, axes.rows);
  const Expr row = merge_axes(kernel, axes.rows);
  const Expr column = merge_axes(kernel, axes.columns);
  if (kernel.pattern != ir::Pattern::contraction) return false;
  kernel.outer = axes.batch;
  if (!row.known()) kernel.outer.push_back(row);
  kernel.outer.push_back(column);

  const bool shares_panels =
      selector.shares_weights() && ir::is_constant(kernel.right(), program.buffers);
  const DotSchedule chosen = selector.tiling(
      kernel, dot_candidates({{}, !row.known(), *left, *right}, ir::extents_of({row})[0],
                             column->extent->typical, lanes, shares_panels, target));
  const Expr unpacked = pack_in_words(program, kernels, kernel, axes.batch, chosen,
                                      int64_t{chosen.tile.vectors} * lanes);
  kernel.reductions[0].body = kernel.left() * unpacked;
  kernel.schedule = ir::Schedule(chosen);
  kernels.push_back(std::move(kernel));
  return true;
}

}  // namespace frit::schedule::cpu
