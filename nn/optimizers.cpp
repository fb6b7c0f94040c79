#include <cmath>
#include <frit/nn.hpp>

#include "weights.hpp"

namespace frit::nn {
namespace {

void require_amount(std::string_view what, double amount) {
  if (!(amount >= 0) || std::isinf(amount))
    refuse("the {} {} must be finite and not negative", what, amount);
}

}  // namespace

Optimizer::Optimizer(std::vector<Tensor> parameters, double learning_rate, int moments)
    : parameters_(std::move(parameters)),
      state_(parameters_.empty() ? Device("reference") : common_device(parameters_)) {
  if (parameters_.empty()) refuse("an optimiser needs at least one parameter");
  require_amount("learning rate", learning_rate);
  const DType dtype = compute_type(parameters_[0].dtype());
  rate_ = state_.add("learning_rate", full({}, learning_rate, dtype, host()), false);
  steps_ = state_.add("steps", zeros({}, i64, host()), false);
  for (const Tensor& parameter : parameters_) {
    if (!is_float(parameter.dtype()))
      refuse("an optimiser's parameter must be a float, not {}", describe(parameter));
    const Parameters own = state_[std::to_string(moments_.size())];
    moments_.emplace_back();
    // What a 16-bit parameter cannot hold of a step is kept as one more moment, or it would be
    // lost.
    for (int moment = 0; moment < moments + (is_half(parameter.dtype()) ? 1 : 0); ++moment) {
      moments_.back().push_back(blank(own, fmt::format("moment{}", moment + 1), parameter.shape(),
                                      compute_type(parameter.dtype())));
    }
  }
}

void Optimizer::step(const std::vector<Tensor>& gradients,
                     const std::optional<Tensor>& applies) const {
  if (applies && (applies->dtype() != boolean || applies->rank() != 0))
    refuse("step: whether it applies must be a bool scalar, not {}", describe(*applies));
  if (gradients.size() != parameters_.size())
    refuse("step: {} gradients do not fit {} parameters", gradients.size(), parameters_.size());
  std::vector<Tensor> targets{steps_}, values{steps_ + 1};
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& parameter = parameters_[i];
    if (gradients[i].shape() != parameter.shape()) {
      refuse("step: the gradient {} does not fit the parameter {}", describe(gradients[i]),
             describe(parameter));
    }
    const auto widened = [&](const Tensor& tensor) {
      return astype(tensor, compute_type(parameter.dtype()));
    };
    const bool has_rest = is_half(parameter.dtype());
    const Tensor exact = has_rest ? widened(parameter) + moments_[i].back() : parameter;
    std::vector next = update(exact, widened(gradients[i]),
                              {moments_[i].begin(), moments_[i].end() - (has_rest ? 1 : 0)},
                              widened(rate_), widened(values[0]));
    const Tensor rounded = astype(next[0], parameter.dtype());
    if (has_rest) next.push_back(next[0] - widened(rounded));
    next[0] = rounded;
    values.insert(values.end(), next.begin(), next.end());
    targets.push_back(parameter);
    targets.insert(targets.end(), moments_[i].begin(), moments_[i].end());
  }
  for (std::size_t i = 0; applies && i < targets.size(); ++i)
    values[i] = where(*applies, values[i], targets[i]);
  eval(values);
  for (std::size_t i = 0; i < targets.size(); ++i) targets[i].assign(values[i]);
}

SGD::SGD(std::vector<Tensor> parameters, const SGDOptions& options)
    : Optimizer(std::move(parameters), options.learning_rate, options.momentum == 0 ? 0 : 1),
      options_(options) {
  require_amount("momentum", options.momentum);
  require_amount("weight decay", options.weight_decay);
}

std::vector<Tensor> SGD::update(const Tensor& parameter, const Tensor& gradient,
                                const std::vector<Tensor>& moments, const Tensor& rate,
                                const Tensor& /*steps*/) const {
  const Tensor slope =
      options_.weight_decay == 0 ? gradient : gradient + options_.weight_decay * parameter;
  if (moments.empty()) return {parameter - rate * slope};
  const Tensor velocity = options_.momentum * moments[0] + slope;
  return {parameter - rate * velocity, velocity};
}

AdamW::AdamW(std::vector<Tensor> parameters, const AdamWOptions& options)
    : Optimizer(std::move(parameters), options.learning_rate, 2), options_(options) {
  require_amount("epsilon", options.epsilon);
  require_amount("weight decay", options.weight_decay);
  for (const double beta : {options.beta1, options.beta2}) {
    if (!(beta >= 0 && beta < 1)) refuse("AdamW: the beta {} is not in [0, 1)", beta);
  }
}

std::vector<Tensor> AdamW::update(const Tensor& parameter, const Tensor& gradient,
                                  const std::vector<Tensor>& moments, const Tensor& rate,
                                  const Tensor& steps) const {
  // 1 - beta^steps, with all its digits while it is small.
  const auto filled = [&](double beta) { return -expm1(steps * std::log(beta)); };
  const Tensor mean = options_.beta1 * moments[0] + (1 - options_.beta1) * gradient;
  const Tensor square = options_.beta2 * moments[1] + (1 - options_.beta2) * gradient * gradient;
  const Tensor size = sqrt(square) * (1 / sqrt(filled(options_.beta2))) + options_.epsilon;
  return {
      parameter * (1 - rate * options_.weight_decay) - rate / filled(options_.beta1) * mean / size,
      mean, square};
}

}  // namespace frit::nn
