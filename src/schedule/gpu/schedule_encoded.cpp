#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/encoded_operand.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/encoded.hpp"

namespace frit::schedule::gpu {
namespace {

int64_t blocks_of(const EncodedSchedule& schedule, const PackedProduct& product) {
  return size_of(product.axes.batch)->typical *
         ceil_div(size_of(product.axes.rows)->typical, schedule.rows) *
         ceil_div(size_of(product.axes.columns)->low, int64_t{encoded_panel} * schedule.panels);
}

/// As many warps as let all blocks run at once, and as the limits of a block allow.
EncodedSchedule with_warps(EncodedSchedule schedule, const PackedProduct& product,
                           const Target& target) {
  constexpr int64_t most_in_core = 32, most_in_block = 16, run_of_row_bytes = 64;
  const int64_t runs = ceil_div(size_of(product.kernel.inner)->low, codes_per_run);
  while (runs % schedule.runs != 0) --schedule.runs;
  const int64_t columns = int64_t{encoded_panel} * schedule.panels;
  // An eighth more than the codes is for their tables.
  const int64_t run_bytes = columns * 4 * schedule.code_bits * 9 / 8 +
                            (schedule.stages_rows ? schedule.rows * run_of_row_bytes : 0);
  // Each warp leaves its sums in shared memory, where shuffles may need as much again.
  const int64_t bytes =
      std::max(run_bytes * schedule.runs * schedule.stages,
               (schedule.rows + (target.subgroup < warp_size ? quad : 0)) * columns * 4);
  const int64_t fitting = target.shared_bytes / bytes;
  const int64_t in_core = schedule.stages > 0 ? std::min(most_in_core, fitting) : most_in_core;
  const int64_t most = std::min(
      {most_in_block, fitting, int64_t{target.block_threads / warp_size}, runs / schedule.runs,
       in_core / std::max<int64_t>(ceil_div(blocks_of(schedule, product), target.cores), 1)});
  while (int64_t{2} * schedule.warps <= most) schedule.warps *= 2;
  return schedule;
}

std::vector<EncodedSchedule> encoded_candidates(const PackedProduct& product,
                                                const ir::Buffers& buffers, bool uses_matrices,
                                                const Target& target) {
  constexpr int64_t few_rows = 4;
  const int64_t rows = size_of(product.axes.rows)->typical;
  EncodedSchedule plain{.code_bits = product.code_bits,
                        .row_axes = count(product.axes.rows),
                        .column_axes = count(product.axes.columns),
                        .uses_matrices = uses_matrices,
                        .rows = uses_matrices
                                    ? (rows > 8 ? 16 : 8)
                                    : static_cast<int>(std::clamp<int64_t>(rows, 1, few_rows))};
  if (target.compiles_long_code && product.code_bits > 0)
    plain.runs = product.code_bits > 4 ? 2 : 4;
  if (target.has_warp_matrices && is_in_quads(product.code_bits)) {
    plain.stages = 2;
    plain.stages_rows = uses_matrices && rows > few_rows;
  }
  if (uses_matrices && product.axes.rows.empty() && product.code_bits > 0) {
    constexpr int64_t groups = 8;
    const ir::Kernel& kernel = product.kernel;
    const int64_t group =
        EncodedOperand(flatten_accesses(kernel.right(), buffers), product.axes.columns,
                       kernel.inner, buffers, codes_per_run / 2)
            .group;
    plain.spreads_groups =
        group > 0 && group <= codes_per_run && size_of(kernel.inner)->low % (groups * group) == 0;
    if (plain.spreads_groups) plain.runs = static_cast<int>(groups * group / codes_per_run);
  }
  std::vector<EncodedSchedule> candidates;
  // Wider blocks read the rows less often, but must be enough to fill the GPU.
  for (const int panels : {4, 2}) {
    EncodedSchedule wide = plain;
    wide.panels = panels;
    if (uses_matrices && rows > few_rows && (panels == 2 || plain.stages > 0) &&
        blocks_of(wide, product) >= target.cores * 7 / 8)
      candidates.push_back(with_warps(wide, product, target));
  }
  candidates.push_back(with_warps(plain, product, target));
  return candidates;
}

void decode_in_each_run(PackedProduct& product, ir::Program& program,
                        std::vector<ir::Kernel>& kernels) {
  ir::Kernel& kernel = product.kernel;
  const ir::Exprs axes = joined(used_by(kernel.right(), product.axes.batch),
                                joined(kernel.inner, product.axes.columns));
  const int decoded = ir::materialize(program, kernels, axes, kernel.right(),
                                      is_half(kernel.operand_type) ? kernel.operand_type : f32);
  program.buffers[decoded].constant = false;
  kernels.back().origins = kernel.origins;
  kernel.reductions[0].body = kernel.left() * ir::load(decoded, f32, axes);
}

}  // namespace

std::string EncodedSchedule::describe() const {
  return fmt::format(
      "encoded(code_bits={}, row_axes={}, column_axes={}, uses_matrices={}, rows={}, panels={}, "
      "warps={}, runs={}, stages={}, stages_rows={}, spreads_groups={})",
      code_bits, row_axes, column_axes, uses_matrices, rows, panels, warps, runs, stages,
      stages_rows, spreads_groups);
}

void schedule_encoded_contractions(ir::Program& program, const Target& target, Selector& selector) {
  // A product of narrow floats keeps such weights as they are.
  const auto width = [](const ir::Kernel& kernel, const ir::Buffer& source, int64_t) {
    const bool stays =
        is_fp8(kernel.operand_type) || (is_half(source.dtype) && is_half(kernel.operand_type));
    return stays ? 0 : encoded_panel;
  };
  const auto append = [&](PackedProduct product, std::vector<ir::Kernel>& kernels) {
    ir::Kernel& kernel = product.kernel;
    const bool uses_matrices = is_half(kernel.operand_type) && target.has_warp_matrices;
    // Each block of rows decodes the weights again. From here on, writing them out once is quicker.
    const int64_t most_rows = uses_matrices ? 128 : 16;
    if (size_of(product.axes.rows)->typical > most_rows) {
      decode_in_each_run(product, program, kernels);
    } else {
      kernel.outer = joined(joined(product.axes.batch, product.axes.rows), product.axes.columns);
      kernel.schedule = ir::Schedule(selector.tiling(
          kernel, encoded_candidates(product, program.buffers, uses_matrices, target)));
      // The passes for contractions have nothing to add.
      kernel.pattern = ir::Pattern::reduce;
    }
    kernels.push_back(std::move(kernel));
  };
  pack_encoded_weights(program, {width, CodeOrder::warps}, append);
}

}  // namespace frit::schedule::gpu
