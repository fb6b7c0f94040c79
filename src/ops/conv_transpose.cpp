// Outputs that are a whole number of strides apart meet the same taps. Each such phase is an
// ordinary convolution, and the phases are interleaved afterwards. Only phases with equally many
// taps share a convolution: a zero in place of a missing tap would turn an infinity into a NaN.
#include <map>
#include <numeric>

#include "ir/traverse.hpp"
#include "ops/pointwise.hpp"
#include "ops/views.hpp"
#include "ops/windows.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

/// Neighbouring phases along one axis. Output `place * stride + phase` is the sum over j < taps of
/// input[place - lag - j * input_step] * weights[first_tap + (its number in the run) + j *
/// tap_step].
struct PhaseRun {
  int64_t phases = 1;
  int64_t taps = 0;
  int64_t first_tap = 0, tap_step = 1;
  int64_t lag = 0, input_step = 1;
};

/// All the phases of an axis, in order.
std::vector<PhaseRun> phase_runs(int64_t taps, int64_t stride, int64_t dilation) {
  const int64_t common = std::gcd(stride, dilation), period = stride / common;
  std::map<int64_t, int64_t> first_taps;  // by phase
  for (int64_t tap = 0; tap < std::min(taps, period); ++tap)
    first_taps[tap * dilation % stride] = tap;
  std::vector<PhaseRun> runs;
  int64_t next = 0;
  for (const auto& [phase, tap] : first_taps) {
    if (phase > next) runs.push_back({phase - next});
    next = phase + 1;
    const PhaseRun run{1,      ceil_div(taps - tap, period), tap,
                       period, tap * dilation / stride,      dilation / common};
    PhaseRun* last = runs.empty() ? nullptr : &runs.back();
    if (last != nullptr && last->taps == run.taps && last->lag == run.lag &&
        last->first_tap + last->phases == tap) {
      ++last->phases;
    } else {
      runs.push_back(run);
    }
  }
  if (next < stride) runs.push_back({stride - next});
  return runs;
}

class PhasedConvolution {
 public:
  PhasedConvolution(const Value& source, const Value& weights, const Window& window, int64_t groups)
      : source_(source), weights_(weights), groups_(groups), rank_(count(window.kernel)) {
    for (int axis = 0; axis < rank_; ++axis) {
      const int64_t taps = fixed_size("conv_transpose", window.kernel[axis]);
      runs_.push_back(phase_runs(taps, window.strides[axis], window.dilations[axis]));
      overhangs_.push_back((taps - 1) * window.dilations[axis] / window.strides[axis]);
      places_.push_back(source->shape[2 + axis] + overhangs_.back());
    }
  }

  [[nodiscard]] const Shape& places() const { return places_; }

  /// [batch, group, phases..., channel, places...], for all phases of the axes past `chosen`.
  [[nodiscard]] Value phases(std::vector<PhaseRun> chosen = {}) const {
    const int axis = count(chosen);
    if (axis == rank_) return convolve(chosen);
    Values parts;
    chosen.emplace_back();
    for (const PhaseRun& run : runs_[axis]) {
      chosen.back() = run;
      parts.push_back(phases(chosen));
    }
    return concatenate(parts, 2 + axis);
  }

 private:
  [[nodiscard]] Value convolve(const std::vector<PhaseRun>& runs) const {
    const Expr depth = weights_->shape[0] / groups_;
    const Expr& channels = weights_->shape[1];
    Shape phases;
    Window window;
    for (int axis = 0; axis < rank_; ++axis) {
      const PhaseRun& run = runs[axis];
      phases.emplace_back(run.phases);
      window.kernel.emplace_back(run.taps);
      window.dilations.push_back(run.input_step);
      window.before.emplace_back(run.lag + (run.taps - 1) * run.input_step);
      window.after.emplace_back(overhangs_[axis] - run.lag);
    }
    const Shape result =
        joined(joined({source_->shape[0], groups_}, phases), joined({channels}, places_));
    check_shape("conv_transpose", result);
    if (ir::product(window.kernel).known() == 0) {
      const DType dtype = promote("conv_transpose", source_->dtype, weights_->dtype);
      return full(result, is_fp8(dtype) ? f32 : dtype, 0);
    }
    // Within a group the channels come last, so that they stay together in memory.
    const Shape shape = joined(joined({groups_}, phases), joined({channels, depth}, window.kernel));
    check_shape("conv_transpose", shape);
    const Exprs axes = ir::axes_of(shape);
    ir::ViewMap map{.indices = {axes[0] * depth + axes[2 + rank_], axes[1 + rank_]}};
    for (int axis = 0; axis < rank_; ++axis) {
      const PhaseRun& run = runs[axis];
      map.indices.push_back(axes[1 + axis] + run.first_tap +
                            (run.taps - 1 - axes[3 + rank_ + axis]) * run.tap_step);
    }
    const Value taps =
        reshape_to(ir::view(weights_, shape, map),
                   joined({channels * groups_ * ir::product(phases), depth}, window.kernel));
    return reshape_to(conv(source_, taps, window, groups_), result);
  }

  const Value& source_;
  const Value& weights_;
  int64_t groups_;
  int rank_;
  std::vector<std::vector<PhaseRun>> runs_;  ///< by axis
  Integers overhangs_;                       ///< the places of a phase past the input's last
  Shape places_;
};

}  // namespace

Value conv_transpose(const Value& source, const Value& weights, Window window, int64_t groups) {
  check_groups("conv_transpose", source, weights, groups, true);
  window.kernel = part_of(weights->shape, 2, weights->rank());
  window = complete("conv_transpose", source, window);
  const int rank = count(window.kernel);
  const PhasedConvolution phased(source, weights, window, groups);
  Axes order{0, 1, 2 + rank};
  Shape merged{source->shape[0], weights->shape[1] * groups};
  Exprs before{0, 0}, after{0, 0};
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    order.insert(order.end(), {3 + rank + axis, 2 + axis});
    merged.push_back(phased.places()[axis] * stride);
    const Expr whole = (source->shape[2 + axis] - 1) * stride + span_of(window, axis);
    before.push_back(-window.before[axis]);
    after.push_back(whole - merged.back() - window.after[axis]);
  }
  return pad(reshape_to(transpose(phased.phases(), order), merged), before, after);
}

}  // namespace frit::ops
