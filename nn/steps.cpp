// What lies between the gradients and the optimiser.
#include <numbers>

#include "weights.hpp"

namespace frit::nn {
namespace {

Parameters state_for(std::string_view name, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) refuse("{}: there must be at least one tensor", name);
  return Parameters(common_device(tensors));
}

/// `fall` takes the share of the decay that has passed, to the share of the rate that is left.
Tensor scheduled(const Tensor& steps, const Schedule& schedule,
                 const std::function<Tensor(const Tensor&)>& fall) {
  if (schedule.warmup < 0 || schedule.total <= schedule.warmup)
    refuse("a schedule's total of {} steps must exceed its warm-up of {}", schedule.total,
           schedule.warmup);
  const Tensor now = astype(steps, f32);
  const Tensor passed = clip((now - schedule.warmup) / (schedule.total - schedule.warmup), 0, 1);
  return where(now < schedule.warmup,
               schedule.peak * now / std::max<std::int64_t>(schedule.warmup, 1),
               schedule.last + (schedule.peak - schedule.last) * fall(passed));
}

}  // namespace

Clipped clip_grad_norm(const std::vector<Tensor>& gradients, double most) {
  if (gradients.empty() || !(most > 0))
    refuse("clip_grad_norm: it takes at least one gradient, and a positive norm, not {}", most);
  // As in PyTorch.
  constexpr double epsilon = 1e-6;
  Tensor squares = sum(square(wide(gradients[0])));
  for (std::size_t i = 1; i < gradients.size(); ++i)
    squares = squares + sum(square(wide(gradients[i])));
  Clipped clipped{{}, sqrt(squares)};
  const Tensor factor = minimum(most / (clipped.norm + epsilon), 1);
  for (const Tensor& gradient : gradients)
    clipped.gradients.push_back(astype(wide(gradient) * factor, gradient.dtype()));
  return clipped;
}

Accumulator::Accumulator(const std::vector<Tensor>& parameters)
    : state_(state_for("Accumulator", parameters)),
      count_(state_.add("count", zeros({}, i64, host()), false)) {
  for (const Tensor& parameter : parameters) {
    const DType dtype = compute_type(float_type(parameter.dtype()));
    sums_.push_back(blank(state_, fmt::format("{}.sum", sums_.size()), parameter.shape(), dtype));
  }
}

void Accumulator::add(const std::vector<Tensor>& gradients) const {
  if (gradients.size() != sums_.size())
    refuse("Accumulator: {} gradients do not fit {} parameters", gradients.size(), sums_.size());
  std::vector<Tensor> next;
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    if (gradients[i].shape() != sums_[i].shape())
      refuse("Accumulator: the gradient {} does not fit {}", describe(gradients[i]),
             describe(sums_[i]));
    next.push_back(sums_[i] + astype(gradients[i], sums_[i].dtype()));
  }
  eval(next);
  for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i].assign(next[i]);
  count_.assign(count_ + 1);
}

std::vector<Tensor> Accumulator::take() const {
  std::vector<Tensor> means;
  means.reserve(sums_.size());
  for (const Tensor& total : sums_)
    means.push_back(total / astype(maximum(count_, 1), total.dtype()));
  eval(means);
  for (const Tensor& total : sums_) total.assign(zeros_like(total));
  count_.assign(zeros_like(count_));
  return means;
}

Tensor cosine_schedule(const Tensor& steps, const Schedule& schedule) {
  return scheduled(steps, schedule,
                   [](const Tensor& passed) { return (1 + cos(passed * std::numbers::pi)) / 2; });
}

Tensor linear_schedule(const Tensor& steps, const Schedule& schedule) {
  return scheduled(steps, schedule, [](const Tensor& passed) { return 1 - passed; });
}

LossScaler::LossScaler(const Device& device, double scale, std::int64_t patience)
    : state_(device), patience_(patience) {
  if (!(scale > 0) || std::isinf(scale) || patience < 1)
    refuse("LossScaler: the scale {} and the patience {} must be positive and finite", scale,
           patience);
  scale_ = state_.add("scale", full({}, scale, f32, host()), false);
  calm_steps_ = state_.add("calm_steps", zeros({}, i64, host()), false);
}

Tensor LossScaler::scaled(const Tensor& loss) const { return wide(loss) * scale_; }

LossScaler::Unscaled LossScaler::unscale(const std::vector<Tensor>& gradients) const {
  Unscaled result{{}, ones({}, boolean, state_.device())};
  for (const Tensor& gradient : gradients) {
    result.gradients.push_back(wide(gradient) / scale_);
    result.finite = result.finite & all(isfinite(gradient));
  }
  const Tensor calm = where(result.finite, calm_steps_ + 1, 0);
  const Tensor grows = (calm >= patience_) & isfinite(scale_ * 2);
  const Tensor scale = where(grows, scale_ * 2, where(result.finite, scale_, scale_ / 2));
  calm_steps_.assign(where(grows, 0, calm));
  scale_.assign(scale);
  return result;
}

}  // namespace frit::nn
