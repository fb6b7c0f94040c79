#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/byte_operand.hpp"
#include "schedule/gpu/convolution_input.hpp"
#include "schedule/gpu/operand.hpp"
#include "schedule/gpu/reduce_shape.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// Roughly the instructions that one result's stores take.
int count_operations(const Exprs& exprs) {
  constexpr int transcendental_cost = 10;
  constexpr int division_cost = 6;
  int operations = 0;
  ir::visit(exprs, [&](const Expr& expr) {
    if (!is_float(expr->dtype) || is_leaf(expr->op)) return;
    operations += is_transcendental(expr->op) ? transcendental_cost
                  : expr->op == Op::divide    ? division_cost
                                              : 1;
  });
  return operations;
}

/// Schedules one contraction. The maps that copy its operands are appended to `before`.
class ContractionScheduler {
 public:
  ContractionScheduler(ir::Kernel& kernel, ir::Program& program, std::vector<ir::Kernel>& before,
                       const Target& target)
      : kernel_(kernel),
        program_(program),
        before_(before),
        target_(target),
        axes_(ir::contraction_axes(kernel)),
        left_(kernel.left()),
        right_(kernel.right()),
        engine_(size_of(kernel.inner)->low > 0 &&
                        fits_coordinates({axes_.batch, axes_.rows, axes_.columns, kernel.inner})
                    ? best_engine(kernel.operand_type, target)
                    : Engine::threads) {
    if (target.prefers_images && left_->dtype == f32) engine_ = Engine::textures;
  }

  void run(Selector& selector) {
    // Operands of 8 bits are laid out and copied as they are, and widened again afterwards.
    std::optional<ByteOperand> left, right;
    if (size_of(kernel_.operand_type) == 1) {
      left_ = (left = as_bytes(left_, program_.buffers)).value().element;
      right_ = (right = as_bytes(right_, program_.buffers)).value().element;
    }
    sort_axes();
    if (is_thin()) {
      arrange_for_reduction();
    } else if (!needs_descriptions()) {
      arrange_for_threads();
    } else {
      arrange_for_tensor_cores();
    }
    kernel_.outer = joined(joined(axes_.batch, axes_.rows), axes_.columns);
    kernel_.reductions[0].body =
        left && right ? left->widened(left_) * right->widened(right_) : left_ * right_;
    if (kernel_.pattern == ir::Pattern::contraction) kernel_.schedule = choose_schedule(selector);
  }

 private:
  [[nodiscard]] Expr offset_of(const Expr& operand) const {
    return main_offset({operand}, program_.buffers);
  }
  [[nodiscard]] Expr stored_offset() const {
    const ir::Store& store = kernel_.stores.at(0);
    return program_.buffers[store.buffer].offset(store.indices);
  }
  [[nodiscard]] bool is_weight(const Expr& operand) const {
    return (operand->uses & ir::uses_load) != 0 && ir::is_constant(operand, program_.buffers) &&
           size_of(kernel_.inner).known() && size_of(kernel_.inner)->low > 0;
  }
  /// Of a copy that passes through registers.
  [[nodiscard]] DType storage_type(const Expr& operand) const {
    if (const auto bytes = as_bytes(operand, program_.buffers)) return bytes->type;
    return operand->dtype == f32 && is_half(kernel_.operand_type) ? kernel_.operand_type
                                                                  : operand->dtype;
  }
  [[nodiscard]] int chunk_elements() const { return chunk * per_cell(kernel_.operand_type); }
  [[nodiscard]] MatrixAxes left_axes(int taps) const {
    const auto split = kernel_.inner.begin() + taps;
    return {axes_.batch, axes_.rows, {kernel_.inner.begin(), split}, {split, kernel_.inner.end()}};
  }
  [[nodiscard]] MatrixAxes right_axes(int taps) const {
    MatrixAxes axes = left_axes(taps);
    axes.rows = axes_.columns;
    return axes;
  }

  /// Whether the engine copies its operands without passing them through registers.
  [[nodiscard]] bool needs_descriptions() const {
    return engine_ == Engine::warps || engine_ == Engine::warpgroups;
  }

  void sort_axes() {
    const Expr stored = stored_offset();
    kernel_.inner = sorted_by_stride(kernel_.inner, offset_of(left_));
    axes_.batch = sorted_by_stride(axes_.batch, stored);
    axes_.rows = sorted_by_stride(axes_.rows, offset_of(left_));
    axes_.columns = sorted_by_stride(axes_.columns, is_weight(right_) ? stored : offset_of(right_));
  }

  /// Whether it is a convolution in groups of so few channels that a thread can take a window.
  [[nodiscard]] bool has_small_groups() const {
    return is_weight(right_) && !axes_.batch.empty() && !axes_.columns.empty() &&
           size_of(axes_.columns)->high <= chunk && !kernel_.inner.empty() &&
           kernel_.inner.back()->extent->high <= chunk &&
           size_of(kernel_.inner)->high <= largest_group_window &&
           has_unit_stride(offset_of(left_), kernel_.inner.back()) &&
           has_unit_stride(stored_offset(), axes_.columns.back());
  }

  /// Whether tiles would be mostly padding, or cost a launch for a copy that outweighs the work.
  [[nodiscard]] bool is_thin() const {
    constexpr double least_worth_a_copy = 4e6;
    const int64_t depth = size_of(kernel_.inner)->typical;
    if (has_thin_sides(kernel_) || has_small_groups()) return true;
    const double work =
        static_cast<double>(size_of(kernel_.outer)->typical) * static_cast<double>(depth);
    return needs_descriptions() && depth < panel * 2 && depth % chunk_elements() != 0 &&
           work < least_worth_a_copy && kernel_.inner.size() == 1;
  }

  void lay_out_weights(const Exprs& order) {
    const Exprs axes = used_by(right_, order);
    right_ = ir::load(ir::materialize(program_, before_, axes, right_, storage_type(right_)),
                      right_->dtype, axes);
  }

  /// Lays the weights out along the axis on which the reduce skeleton will read the other operand.
  /// In a convolution with small groups that one is too short, and the results' axis serves.
  void arrange_for_reduction() {
    kernel_.pattern = ir::Pattern::reduce;
    if (!is_weight(right_)) return;
    const Expr offset = offset_of(left_);
    if (has_small_groups()) {
      kernel_.schedule = ir::Schedule(GroupWindowSchedule());
      return lay_out_weights(joined(kernel_.inner, joined(axes_.batch, axes_.columns)));
    }
    Exprs axes = joined(kernel_.outer, kernel_.inner);
    std::stable_partition(axes.begin(), axes.end(),
                          [&](const Expr& axis) { return !has_unit_stride(offset, axis); });
    lay_out_weights(axes);
  }

  [[nodiscard]] bool is_usable(const Expr& element, const MatrixAxes& axes) const {
    const auto operand = describe(element, axes, kernel_.operand_type, program_.buffers);
    if (!operand || engine_ == Engine::warpgroups) return operand.has_value();
    return !operand->transposed && lanes_along(axes.channels, chunk_elements()) == chunk_elements();
  }

  /// How many inner axes are taps, if tensor cores can read the left operand where it is.
  [[nodiscard]] std::optional<int> find_taps() const {
    for (int taps = 0; taps < count(kernel_.inner); ++taps) {
      if (is_usable(left_, left_axes(taps))) return taps;
    }
    return std::nullopt;
  }

  /// Takes a sum over a copy of the input, if that makes the left operand usable.
  void try_copy(const std::optional<Sum>& sum) {
    if (!sum) return;
    const Sum original{left_, right_, kernel_.inner};
    const auto adopt = [&](const Sum& chosen) {
      left_ = chosen.left;
      right_ = chosen.right;
      kernel_.inner = chosen.inner;
    };
    adopt(*sum);
    if (find_taps()) return;
    before_.pop_back();
    adopt(original);
  }

  /// Keeps a constant factor from overflowing an operand that is rounded to 16 bits.
  void move_scales() {
    const Expr result = kernel_.reductions[0].result;
    const Expr scaled = move_scale(left_, is_weight(right_) ? result : move_scale(right_, result));
    for (ir::Store& store : kernel_.stores) {
      for (Expr* expr : {&store.value, &store.valid})
        *expr = ir::substitute(*expr, {{result, scaled}});
      store.indices = ir::substitute(store.indices, {{result, scaled}});
    }
  }

  void arrange_for_threads() {
    if (engine_ == Engine::subgroups) move_scales();
    const bool reads_vectors = !kernel_.inner.empty() &&
                               has_unit_stride(offset_of(left_), kernel_.inner.back()) &&
                               lanes_along(kernel_.inner, ir::pixel_lanes) > 1;
    const bool wants_depth = engine_ != Engine::threads || suits_dots(kernel_, target_);
    if (wants_depth && !reads_vectors) {
      if (const auto sum = copy_channels_last({left_, right_, kernel_.inner}, storage_type(left_),
                                              program_, before_))
        std::tie(left_, right_, kernel_.inner) = std::tie(sum->left, sum->right, sum->inner);
    }
    if (!is_weight(right_)) return;
    // Threads keep a tile with its columns adjacent, so weights in that order need no transposing.
    if (!wants_depth)
      return lay_out_weights(joined(joined(axes_.batch, kernel_.inner), axes_.columns));
    right_ = pack(program_, before_, right_, right_axes(0), storage_type(right_));
  }

  void arrange_for_tensor_cores() {
    move_scales();
    const Sum sum{left_, right_, kernel_.inner};
    if (!find_taps()) try_copy(copy_channels_last(sum, kernel_.operand_type, program_, before_));
    if (!find_taps() && engine_ == Engine::warpgroups) {
      try_copy(copy_window_rows(sum, axes_.rows, kernel_.operand_type, kernel_.free_axis(),
                                program_, before_));
    }
    if (!find_taps()) left_ = pack(program_, before_, left_, left_axes(0), kernel_.operand_type);
    const int taps = find_taps().value_or(0);
    const bool packs =
        is_weight(right_) || taps > 0 ||
        !describe_matrix(right_, right_axes(0), kernel_.operand_type, program_.buffers) ||
        !is_usable(right_, right_axes(0));
    if (packs) {
      const DType dtype = kernel_.operand_type;
      const Exprs channels = right_axes(taps).channels;
      const int run_rows = quad * chunk_elements();  // see can_make_runs
      const bool fills_panels = taps > 0 || cells_of(channels, dtype)->typical > panel;
      right_ = pack(program_, before_, right_, right_axes(taps), dtype,
                    {run_rows, fills_panels ? tile_width(channels, dtype) : instruction_depth});
    }
    taps_ = taps;
    packed_ = packs;
  }

  [[nodiscard]] ir::Schedule choose_schedule(Selector& selector) const {
    if (engine_ == Engine::warps) return ir::Schedule(warp_schedule(kernel_, taps_, target_));
    if (engine_ == Engine::textures)
      return ir::Schedule(selector.tiling(kernel_, texture_candidates(kernel_, target_)));
    if (engine_ == Engine::warpgroups) {
      const Tiling tiling =
          selector.tiling(kernel_, rank_tilings(problem(taps_, packed_), target_));
      return ir::Schedule(WarpgroupSchedule{taps_, packed_, tiling});
    }
    const ThreadTiling tiling =
        selector.tiling(kernel_, rank_thread_tilings(kernel_, engine_, target_));
    return engine_ == Engine::subgroups ? ir::Schedule(SubgroupSchedule{tiling})
                                        : ir::Schedule(ThreadSchedule{tiling});
  }

  [[nodiscard]] Problem problem(int taps, bool packed) const {
    const MatrixAxes axes = right_axes(taps);
    const Expr cells = cells_of(axes.channels, kernel_.operand_type);
    const int width = tile_width(axes.channels, kernel_.operand_type);
    const Expr steps = size_of(axes.taps) * ir::ceil_div(cells, width);
    Problem problem{size_of(axes_.batch)->typical,   size_of(axes_.rows)->typical,
                    size_of(axes_.columns)->typical, steps->typical,
                    steps.known().has_value(),       cells->typical};
    problem.width = width;
    problem.promotes = is_fp8(kernel_.operand_type) && steps->high > 1;
    problem.right_transposed =
        !packed &&
        describe(right_, axes, kernel_.operand_type, program_.buffers).value().transposed;
    const auto bytes_of = [&](int buffer) {
      return static_cast<int>(size_of(program_.buffers[buffer].dtype));
    };
    Exprs values;
    for (const ir::Store& store : kernel_.stores) {
      values.push_back(store.value);
      // The guarded stores of merged contractions take turns.
      if (store.valid.is_true() || values.size() == 1)
        problem.epilogue_bytes += bytes_of(store.buffer);
    }
    for (const Expr& load : ir::collect(values, Op::load)) {
      if (!used_by(load, axes_.rows).empty()) problem.loaded_bytes += bytes_of(load->id);
    }
    problem.epilogue_bytes += problem.loaded_bytes;
    problem.epilogue_operations = count_operations(values);
    return problem;
  }

  ir::Kernel& kernel_;
  ir::Program& program_;
  std::vector<ir::Kernel>& before_;
  const Target& target_;
  ir::ContractionAxes axes_;
  Expr left_, right_;
  Engine engine_;
  int taps_ = 0;  ///< for tensor cores: as in WarpgroupSchedule
  bool packed_ = false;
};

}  // namespace

bool has_thin_sides(const ir::Kernel& kernel) {
  constexpr int64_t fewest_rows = 4;
  constexpr int64_t fewest_columns = 8;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  return size_of(axes.rows)->typical < fewest_rows ||
         size_of(axes.columns)->typical < fewest_columns || size_of(kernel.inner)->typical < 2;
}

void schedule_contractions(ir::Program& program, const Target& target, Selector& selector) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.pattern == ir::Pattern::contraction) {
      const std::size_t first = kernels.size();
      ContractionScheduler(kernel, program, kernels, target).run(selector);
      for (std::size_t i = first; i < kernels.size(); ++i) kernels[i].origins = kernel.origins;
    }
    kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::schedule::gpu
