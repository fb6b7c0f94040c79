#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/encoded_operand.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/encoded.hpp"

namespace frit::schedule::gpu {
namespace {

/// As many warps along the depth as fill the GPU, and as its limits allow.
EncodedSchedule with_depth_warps(EncodedSchedule schedule, const PackedProduct& product,
                                 const Target& target) {
  constexpr int64_t warps_per_core = 12, most_warps = 16;
  const int64_t runs = ceil_div(size_of(product.kernel.inner)->low, codes_per_run);
  while (runs % schedule.runs != 0) --schedule.runs;
  const int64_t columns = int64_t{encoded_panel} * schedule.panels;
  const int64_t warps = size_of(product.axes.batch)->typical *
                        ceil_div(size_of(product.axes.rows)->typical, schedule.rows) *
                        ceil_div(size_of(product.axes.columns)->low, columns);
  // Each warp leaves its sums in shared memory, where shuffles may need as much again.
  const int64_t bytes = (schedule.rows + (target.subgroup < warp_size ? quad : 0)) * columns * 4;
  const int64_t most = std::min({most_warps, int64_t{target.block_threads / warp_size},
                                 target.shared_bytes / bytes}) /
                       schedule.column_warps;
  while (int64_t{2} * schedule.depth_warps <= std::min(most, runs / schedule.runs) &&
         warps * schedule.depth_warps < target.cores * warps_per_core)
    schedule.depth_warps *= 2;
  return schedule;
}

std::vector<EncodedSchedule> encoded_candidates(const PackedProduct& product, bool uses_matrices,
                                                const Target& target) {
  const int64_t rows = size_of(product.axes.rows)->typical;
  const int64_t panels = ceil_div(size_of(product.axes.columns)->low, encoded_panel);
  EncodedSchedule plain{.code_bits = product.code_bits,
                        .row_axes = count(product.axes.rows),
                        .column_axes = count(product.axes.columns),
                        .uses_matrices = uses_matrices,
                        .rows = uses_matrices ? (rows > 8 ? 16 : 8)
                                              : static_cast<int>(std::clamp<int64_t>(rows, 1, 4))};
  if (target.compiles_long_code && product.code_bits > 0)
    plain.runs = product.code_bits > 4 ? 2 : 4;
  if (const char* forced = std::getenv("ENC")) {  // TUNING
    std::sscanf(forced, "%d,%d,%d,%d", &plain.panels, &plain.column_warps, &plain.depth_warps,
                &plain.runs);
    return {plain};
  }
  std::vector<EncodedSchedule> candidates;
  // Wider blocks read the rows less often, but must be enough to fill the GPU.
  for (const auto& [each, warps] : {std::pair(2, 2), {2, 1}, {1, 2}}) {
    if (!uses_matrices || panels < int64_t{each} * warps * target.cores * 7 / 8) continue;
    EncodedSchedule wide = plain;
    wide.panels = each;
    wide.column_warps = warps;
    add_distinct(candidates, with_depth_warps(wide, product, target));
  }
  add_distinct(candidates, with_depth_warps(plain, product, target));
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
      "column_warps={}, depth_warps={}, runs={})",
      code_bits, row_axes, column_axes, uses_matrices, rows, panels, column_warps, depth_warps,
      runs);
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
      kernel.schedule =
          ir::Schedule(selector.tiling(kernel, encoded_candidates(product, uses_matrices, target)));
      // The passes for contractions have nothing to add.
      kernel.pattern = ir::Pattern::reduce;
    }
    kernels.push_back(std::move(kernel));
  };
  pack_encoded_weights(program, {width, true}, append);
}

}  // namespace frit::schedule::gpu
