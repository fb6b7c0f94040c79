#include <algorithm>
#include <utility>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/byte_operand.hpp"
#include "schedule/gpu/convolution_input.hpp"
#include "schedule/gpu/joined_groups.hpp"
#include "schedule/gpu/operand.hpp"
#include "schedule/gpu/reduce_shape.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/scheduling.hpp"
#include "schedule/gpu/split_operand.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// Schedules one contraction. The maps that copy its operands are appended to `before`.
class ContractionScheduler {
 public:
  ContractionScheduler(ir::Kernel& kernel, ir::Program& program, std::vector<ir::Kernel>& before,
                       Splitter& splitter, const Target& target)
      : kernel_(kernel),
        program_(program),
        before_(before),
        splitter_(splitter),
        target_(target),
        axes_(ir::contraction_axes(kernel)),
        left_(kernel.left()),
        right_(kernel.right()),
        engine_(contraction_engine(kernel, program.buffers, target)),
        splits_(engine_ == Engine::warpgroups && kernel.operand_type == f32 &&
                !target.rounds_to_tf32) {}

  void run(Selector& selector) {
    // Operands of 8 bits are laid out and copied as they are, and widened again afterwards.
    std::optional<ByteOperand> left, right;
    if (size_of(kernel_.operand_type) == 1) {
      left_ = (left = as_bytes(left_, program_.buffers)).value().element;
      right_ = (right = as_bytes(right_, program_.buffers)).value().element;
    }
    sort_axes();
    if (engine_ == Engine::warpgroups && is_half(kernel_.operand_type)) try_joined_groups();
    if (is_thin()) {
      arrange_for_reduction();
    } else if (!needs_descriptions()) {
      arrange_for_threads();
    } else if (splits_) {
      arrange_parts();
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
  [[nodiscard]] int chunk_elements() const { return elements_in(chunk, kernel_.operand_type); }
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

  /// Joins narrow groups, if tensor cores can then read the windows where they lie.
  void try_joined_groups() {
    const auto adopt = [&] {
      axes_ = ir::contraction_axes(kernel_);
      left_ = kernel_.left();
      right_ = kernel_.right();
      sort_axes();
    };
    const ir::Kernel original = kernel_;
    groups_ = join_groups(kernel_, program_.buffers);
    if (groups_ == 1) return;
    adopt();
    if (find_taps() == count(kernel_.inner) - 1) return;
    kernel_ = original;
    groups_ = 1;
    adopt();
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

  /// Whether tiles are the quicker way to read its windows, however few its columns are.
  [[nodiscard]] bool is_deep_convolution() const {
    constexpr int64_t fewest_for_threads = 4;
    if (!is_weight(right_) || !axes_.batch.empty() ||
        size_of(kernel_.inner)->low < int64_t{2} * panel ||
        size_of(axes_.rows)->typical < int64_t{panel} * target_.cores)
      return false;
    if (engine_ == Engine::warpgroups) return find_taps() > 0;
    return (engine_ == Engine::threads || engine_ == Engine::subgroups) &&
           kernel_.inner.size() > 1 && size_of(axes_.columns)->low >= fewest_for_threads;
  }

  /// Whether tiles would be mostly padding, or cost a launch for a copy that outweighs the work.
  [[nodiscard]] bool is_thin() const {
    constexpr double least_worth_a_copy = 4e6;
    const int64_t depth = size_of(kernel_.inner)->typical;
    if (groups_ > 1) return false;
    if ((has_thin_sides(kernel_) && !is_deep_convolution()) || has_small_groups()) return true;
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
      const Sum given{left_, right_, kernel_.inner};
      std::optional<Sum> sum = copy_channels_last(given, storage_type(left_), program_, before_);
      if (!sum && engine_ == Engine::subgroups) {
        sum = copy_window_lines(given, axes_.rows, storage_type(left_), kernel_.free_axis(),
                                program_, before_);
      }
      if (sum) std::tie(left_, right_, kernel_.inner) = std::tie(sum->left, sum->right, sum->inner);
    }
    if (!is_weight(right_)) return;
    // Threads keep a tile with its columns adjacent, so weights in that order need no transposing.
    if (!wants_depth)
      return lay_out_weights(joined(joined(axes_.batch, kernel_.inner), axes_.columns));
    right_ = pack(program_, before_, right_, right_axes(0), storage_type(right_));
  }

  /// Arranges the first parts as any other operands of bf16, and gives the rest the same forms.
  void arrange_parts() {
    kernel_.operand_type = bf16;
    const auto mirrored = [&](const Expr& operand, const Exprs& rows) {
      return splitter_.mirrored(
          operand,
          size_of(used_by(operand, joined(joined(axes_.batch, rows), kernel_.inner)))->typical);
    };
    const Expr left = std::exchange(left_, mirrored(left_, axes_.rows));
    if (!find_taps()) left_ = left;
    arrange_left();
    const Expr right = std::exchange(right_, mirrored(right_, axes_.columns));
    if (needs_packing()) right_ = right;
    arrange_right();
    left_ = splitter_.split(left_);
    right_ = splitter_.split(right_);
  }

  void arrange_for_tensor_cores() {
    if (size_of(kernel_.operand_type) < size_of(f32)) move_scales();
    arrange_left();
    arrange_right();
  }

  void arrange_left() {
    const Sum sum{left_, right_, kernel_.inner};
    const auto try_runs = [&](const auto& copy) {
      if (find_taps() || engine_ != Engine::warpgroups) return;
      try_copy(copy(sum, axes_.rows, kernel_.operand_type, kernel_.free_axis(), program_, before_));
    };
    // With fewer channels, a whole window in one run is quicker still.
    const auto is_long = [](const Expr& axis) { return axis->extent->high >= instruction_depth; };
    if (std::ranges::any_of(kernel_.inner, is_long)) try_runs(copy_window_lines);
    if (!find_taps()) try_copy(copy_channels_last(sum, kernel_.operand_type, program_, before_));
    try_runs(copy_window_rows);
    if (!find_taps()) left_ = pack(program_, before_, left_, left_axes(0), kernel_.operand_type);
    taps_ = find_taps().value_or(0);
  }

  [[nodiscard]] bool needs_packing() const {
    if (engine_ == Engine::warpgroups && !splits_ && taps_ == 0 && !is_weight(right_) &&
        describe_transposed_windows(right_, right_axes(0), kernel_.operand_type, program_.buffers))
      return false;
    return is_weight(right_) || taps_ > 0 ||
           !describe_matrix(right_, right_axes(0), kernel_.operand_type, program_.buffers) ||
           !is_usable(right_, right_axes(0));
  }

  void arrange_right() {
    packed_ = needs_packing();
    if (!packed_) return;
    const DType dtype = kernel_.operand_type;
    const Exprs channels = right_axes(taps_).channels;
    const int run_rows = quad * chunk * per_cell(dtype);  // see can_make_runs
    const bool fills_panels = taps_ > 0 || cells_of(channels, dtype)->typical > panel;
    const int width =
        engine_ == Engine::warps && dtype == f64 ? chunk : tile_width(channels, dtype);
    right_ = pack(program_, before_, right_, right_axes(taps_), dtype,
                  {run_rows, fills_panels ? width : instruction_depth});
  }

  [[nodiscard]] ir::Schedule choose_schedule(Selector& selector) const {
    if (engine_ == Engine::warps) return ir::Schedule(warp_schedule(kernel_, taps_, target_));
    if (engine_ == Engine::textures)
      return ir::Schedule(selector.tiling(kernel_, texture_candidates(kernel_, target_)));
    if (engine_ == Engine::warpgroups)
      return warpgroup_schedule(kernel_, {taps_, packed_, {}, groups_}, program_.buffers, target_,
                                selector);
    const ThreadTiling tiling =
        selector.tiling(kernel_, rank_thread_tilings(kernel_, engine_, target_));
    return engine_ == Engine::subgroups ? ir::Schedule(SubgroupSchedule{tiling})
                                        : ir::Schedule(ThreadSchedule{tiling});
  }

  ir::Kernel& kernel_;
  ir::Program& program_;
  std::vector<ir::Kernel>& before_;
  Splitter& splitter_;
  const Target& target_;
  ir::ContractionAxes axes_;
  Expr left_, right_;
  Engine engine_;
  bool splits_;
  int taps_ = 0;  ///< for tensor cores: as in WarpgroupSchedule
  bool packed_ = false;
  int groups_ = 1;
};

/// Makes `kernel` a part of the last launch, if warpgroups can run the two as a pair.
void join_gate(ir::Kernel& kernel, std::vector<ir::Kernel>& kernels, const ir::Buffers& buffers,
               const Target& target, Selector& selector) {
  const auto last = std::find_if(kernels.rbegin(), kernels.rend(), [&](const ir::Kernel& one) {
    return !buffers[one.stores.at(0).buffer].constant;
  });
  const auto suits = [&](const ir::Kernel& one) {
    if (!one.schedule.is<WarpgroupSchedule>() || one.reductions.size() > 1) return false;
    const auto chosen = one.schedule.as<WarpgroupSchedule>();
    const auto is_aliased = [&](const ir::Store& store) { return buffers[store.buffer].aliased; };
    return chosen.packed && chosen.groups == 1 && chosen.tiling.split == 1 &&
           size_of(one.operand_type) > 1 && ir::is_constant(one.right(), buffers) &&
           std::ranges::none_of(one.stores, is_aliased);
  };
  if (last == kernels.rend() || !suits(*last) || !suits(kernel) ||
      last->operand_type != kernel.operand_type ||
      ir::axis_mask({last->right()}) != ir::axis_mask({kernel.right()}) ||
      std::ranges::count(kernel.reads(), last->stores[0].buffer) == 0)
    return;
  const std::optional<ir::Kernel> both = paired(*last, kernel);
  if (!both) return;
  kernel = *both;
  kernel.schedule = warpgroup_schedule(kernel, kernel.schedule.as<WarpgroupSchedule>(), buffers,
                                       target, selector);
  kernels.erase(std::next(last).base());
}

}  // namespace

bool has_thin_sides(const ir::Kernel& kernel) {
  constexpr int64_t fewest_rows = 4;
  constexpr int64_t fewest_columns = 8;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  return size_of(axes.rows)->typical < fewest_rows ||
         size_of(axes.columns)->typical < fewest_columns || size_of(kernel.inner)->typical < 2;
}

void detach_updates(ir::Program& program) {
  constexpr int many_stores = 3;
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    const ir::Store& store = kernel.stores.at(0);
    const Expr offset =
        kernel.foreign ? Expr(0) : program.buffers[store.buffer].offset(store.indices);
    if (kernel.pattern != ir::Pattern::contraction || count(kernel.stores) < many_stores ||
        kernel.outer.empty() || program.buffers[store.buffer].role != ir::Role::output ||
        ir::contraction_axes(kernel).columns.size() < 2 || !store.valid.is_true())
      return kernels.push_back(std::move(kernel));
    const ir::ContractionAxes axes = ir::contraction_axes(kernel);
    kernel.outer =
        joined(joined(axes.batch, axes.rows),
               sorted_by_stride(axes.columns, main_offset({kernel.right()}, program.buffers)));
    if (has_unit_stride(offset, kernel.outer.back())) return kernels.push_back(std::move(kernel));
    ir::Kernel map = passes::detach_epilogue(program, kernel);
    map.outer = sorted_by_stride(map.outer, offset);
    kernels.push_back(std::move(kernel));
    kernels.push_back(std::move(map));
  });
}

void schedule_contractions(ir::Program& program, const Target& target, Selector& selector) {
  std::vector<ir::Kernel> kernels;
  Splitter splitter(program, kernels);
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.pattern == ir::Pattern::contraction) {
      const std::size_t first = kernels.size();
      ContractionScheduler(kernel, program, kernels, splitter, target).run(selector);
      for (std::size_t i = first; i < kernels.size(); ++i) kernels[i].origins = kernel.origins;
      join_gate(kernel, kernels, program.buffers, target, selector);
    }
    splitter.note(kernel);
    kernels.push_back(std::move(kernel));
  }
  program.kernels = std::move(kernels);
}

}  // namespace frit::schedule::gpu
