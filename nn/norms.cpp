#include <algorithm>
#include <frit/grad.hpp>

#include "weights.hpp"

namespace frit::nn {
namespace {

Tensor unbiased(const Tensor& variance, const Size& samples) {
  if (samples.is_open()) {
    const Tensor count = samples.to_tensor(variance.dtype(), variance.device());
    return variance * (count / (count - 1));
  }
  const auto count = static_cast<double>(samples.value());
  return variance * (count / (count - 1));
}

struct Moments {
  Tensor centre, variance;
};

/// One pass over a large batch gives both, as sums about a guess. With the mean of a sixteenth of
/// the batch for that, the difference of the two cancels four bits at most.
Moments batch_moments(const Tensor& x, const Axes& others) {
  constexpr std::int64_t fraction = 16, large = 1 << 18;
  const Sizes shape = sizes_of(x);
  if (std::ranges::any_of(shape, &Size::is_open) || x.size() < large)
    return {mean(x, others), var(x, others)};
  const Tensor guess =
      stop_gradient(mean(slice(x, 0, 0, (x.shape()[0] - 1) / fraction + 1), others));
  const Tensor apart = x - by_channel(guess, x.rank());
  const Tensor shift = mean(apart, others);
  return {guess + shift, maximum(mean(apart * apart, others) - shift * shift, 0)};
}

}  // namespace

RMSNorm::RMSNorm(const Parameters& parameters, std::int64_t size, double epsilon)
    : weight_(filled(parameters, "weight", size, 1)), epsilon_(epsilon) {}

Tensor RMSNorm::operator()(const Tensor& x) const {
  if (x.rank() == 0 || sizes_of(x).back() != weight_.size())
    refuse("RMSNorm: the last axis of {} must have the size {}", describe(x), weight_.size());
  const Tensor values = wide(x);
  return astype(values * rsqrt(mean(values * values, {-1}, true) + epsilon_),
                float_type(x.dtype())) *
         weight_;
}

GroupNorm::GroupNorm(const Parameters& parameters, std::int64_t groups, std::int64_t channels,
                     double epsilon)
    : groups_(groups), epsilon_(epsilon) {
  if (groups < 1 || channels % groups != 0)
    refuse("GroupNorm: {} groups do not divide {} channels", groups, channels);
  weight_ = filled(parameters, "weight", channels, 1);
  bias_ = filled(parameters, "bias", channels, 0);
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  const Sizes shape = sizes_of(x);
  if (x.rank() < 2 || shape[1] != weight_.size())
    refuse("GroupNorm: {} must have {} channels", describe(x), weight_.size());
  Size members = weight_.size() / groups_;
  for (int axis = 2; axis < x.rank(); ++axis) members = members * shape[axis];
  const Tensor normal = layer_norm(reshape(x, Sizes{shape[0], groups_, members}), epsilon_);
  return reshape(normal, shape) * by_channel(weight_, x.rank()) + by_channel(bias_, x.rank());
}

LayerNorm::LayerNorm(const Parameters& parameters, std::int64_t size, double epsilon)
    : weight_(filled(parameters, "weight", size, 1)),
      bias_(filled(parameters, "bias", size, 0)),
      epsilon_(epsilon) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  if (x.rank() == 0 || sizes_of(x).back() != weight_.size())
    refuse("LayerNorm: the last axis of {} must have the size {}", describe(x), weight_.size());
  return layer_norm(x, epsilon_) * weight_ + bias_;
}

BatchNorm::BatchNorm(const Parameters& parameters, std::int64_t channels, double epsilon,
                     double momentum)
    : weight_(filled(parameters, "weight", channels, 1)),
      bias_(filled(parameters, "bias", channels, 0)),
      mean_(filled(parameters, "running_mean", channels, 0, false)),
      variance_(filled(parameters, "running_var", channels, 1, false)),
      epsilon_(epsilon),
      momentum_(momentum) {
  if (!(momentum >= 0 && momentum <= 1))
    refuse("BatchNorm: the momentum {} is not in [0, 1]", momentum);
}

Tensor BatchNorm::operator()(const Tensor& x, bool training) const {
  const int rank = x.rank();
  const Sizes shape = sizes_of(x);
  Size samples = 1;  // in each channel
  for (int axis = 0; axis < rank; ++axis) samples = samples * (axis == 1 ? 1 : shape[axis]);
  if (rank < 2 || shape[1] != weight_.size() || (training && samples <= 1)) {
    refuse("BatchNorm: {} must have {} channels and, for training, several values in each",
           describe(x), weight_.size());
  }
  Axes others(rank);
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + 1);
  const auto [centre, variance] =
      training ? batch_moments(wide(x), others) : Moments{mean_, variance_};
  if (training) {
    for (const auto& [running, now] :
         {std::pair{mean_, centre}, {variance_, unbiased(variance, samples)}})
      running.assign(
          astype(running * (1 - momentum_) + stop_gradient(now) * momentum_, running.dtype()));
  }
  const Tensor scale = by_channel(weight_ / sqrt(variance + epsilon_), rank);
  return astype((x - by_channel(centre, rank)) * scale + by_channel(bias_, rank),
                float_type(x.dtype()));
}

}  // namespace frit::nn
