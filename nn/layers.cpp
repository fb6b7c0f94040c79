#include <cmath>
#include <frit/grad.hpp>
#include <frit/nn.hpp>
#include <numeric>
#include <utility>

#include "common.hpp"

namespace frit::nn {
namespace {

/// First values come from the interpreter, so that no kernel is compiled for them.
const Device& host() {
  static const auto& device = *new Device("reference");
  return device;
}

Tensor uniform(const Parameters& parameters, const std::string& name, const Shape& shape,
               double bound) {
  const Tensor values =
      (random_uniform(shape, parameters.next_seed(), f64, host()) * 2 - 1) * bound;
  return parameters.add(name, astype(values, parameters.dtype()));
}

Tensor filled(const Parameters& parameters, const std::string& name, std::int64_t size,
              double value, bool is_trainable = true) {
  const DType dtype = is_trainable ? parameters.dtype() : compute_type(parameters.dtype());
  return parameters.add(name, full({size}, value, dtype, host()), is_trainable);
}

/// One over the root of the inputs that each output has.
double bound_for(const Shape& weights) {
  const double inputs = std::accumulate(weights.begin() + 1, weights.end(), 1.0, std::multiplies());
  return inputs == 0 ? 0 : 1 / std::sqrt(inputs);
}

/// Squares overflow f16 early.
Tensor wide(const Tensor& x) { return astype(x, compute_type(x.dtype())); }

/// A value per channel, shaped to go with an image of this rank.
Tensor by_channel(const Tensor& values, int rank) {
  Shape shape(std::max(rank - 1, 1), 1);
  shape[0] = values.size();
  return reshape(values, shape);
}

Tensor unbiased(const Tensor& variance, const Size& samples) {
  if (samples.is_open()) {
    const Tensor count = samples.to_tensor(variance.dtype(), variance.device());
    return variance * (count / (count - 1));
  }
  const auto count = static_cast<double>(samples.value());
  return variance * (count / (count - 1));
}

/// Tokens [..., tokens, size] with zeros for those that see no key and that no query sees. The
/// gradient by a projection's weights would multiply them by 0, and padding may hold NaN.
Tensor without_idle_tokens(const Tensor& x, const AttentionOptions& options) {
  if (!options.mask || is_integer(options.mask->dtype())) return x;
  const Tensor& mask = *options.mask;
  Sizes shape = sizes_of(x);
  const Size tokens = shape.end()[-2];
  // The mask may have one entry for all heads.
  shape.end()[-2] = mask.rank() > 2 ? sizes_of(mask).end()[-3] : 1;
  shape.back() = tokens;
  shape.push_back(tokens);
  Tensor seen = broadcast_to(mask.dtype() == boolean ? mask : mask != -INFINITY, shape);
  const Tensor places = arange(tokens, i32, x.device());
  if (options.causal) seen = seen & (places <= expand_dims(places, 1));
  return where(expand_dims(any(seen, {-3, -2}) | any(seen, {-3, -1}), -1), x, false);
}

}  // namespace

Linear::Linear(const Parameters& parameters, std::int64_t inputs, std::int64_t outputs, bool bias)
    : weight_(uniform(parameters, "weight", {outputs, inputs}, bound_for({outputs, inputs}))) {
  if (bias) bias_ = uniform(parameters, "bias", {outputs}, bound_for(weight_.shape()));
}

Tensor Linear::operator()(const Tensor& x) const {
  const Tensor product = matmul(x, transpose(weight_));
  return bias_ ? product + *bias_ : product;
}

Conv::Conv(const Parameters& parameters, std::int64_t inputs, std::int64_t outputs,
           const Shape& kernel, ConvOptions options, bool bias)
    : options_(std::move(options)) {
  if (options_.groups < 1 || inputs % options_.groups != 0 || outputs % options_.groups != 0)
    refuse("Conv: {} groups do not divide {} inputs and {} outputs", options_.groups, inputs,
           outputs);
  Shape shape{outputs, inputs / options_.groups};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  weight_ = uniform(parameters, "weight", shape, bound_for(shape));
  if (bias) bias_ = uniform(parameters, "bias", {outputs}, bound_for(shape));
}

Tensor Conv::operator()(const Tensor& x) const {
  const Tensor product = conv(x, weight_, options_);
  return bias_ ? product + by_channel(*bias_, x.rank()) : product;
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
  const Tensor centre = training ? mean(wide(x), others) : mean_,
               variance = training ? var(wide(x), others) : variance_;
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

Embedding::Embedding(const Parameters& parameters, std::int64_t entries, std::int64_t size)
    : weight_(parameters.add("weight", random_normal({entries, size}, parameters.next_seed(),
                                                     parameters.dtype(), host()))) {}

Tensor Embedding::operator()(const Tensor& indices) const {
  return take(weight_, checked_positions(indices, weight_, 0, "Embedding: index"), 0,
              IndexMode::fill);
}

Attention::Attention(const Parameters& parameters, std::int64_t size, std::int64_t heads)
    : heads_(heads),
      weight_(uniform(parameters, "in_proj_weight", {3 * size, size},
                      std::sqrt(1.5 / static_cast<double>(size)))),
      bias_(filled(parameters, "in_proj_bias", 3 * size, 0)),
      out_(parameters["out_proj"], size, size) {
  if (heads < 1 || size % heads != 0)
    refuse("Attention: {} heads do not divide the size {}", heads, size);
  parameters["out_proj"].all().at("bias").assign(
      zeros({size}, parameters.dtype(), parameters.device()));
}

Tensor Attention::operator()(const Tensor& x, const AttentionOptions& options) const {
  if (x.rank() < 2) refuse("Attention: {} has no axis of tokens", describe(x));
  const Tensor all = matmul(without_idle_tokens(x, options), transpose(weight_)) + bias_;
  Sizes split = sizes_of(x);
  const std::int64_t size = std::exchange(split.back(), heads_).value();
  split.push_back(size / heads_);
  Axes order(split.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-2], order.end()[-3]);
  const auto heads = [&](int part) {
    return transpose(reshape(slice(all, -1, part * size, (part + 1) * size), split), order);
  };
  return out_(
      reshape(transpose(attention(heads(0), heads(1), heads(2), options), order), sizes_of(x)));
}

Dropout::Dropout(const Parameters& parameters, double probability)
    : seed_(parameters.add("seed", full({}, parameters.next_seed(), u64, host()), false)),
      probability_(probability) {
  if (!(probability >= 0 && probability < 1))
    refuse("Dropout: the probability {} is not in [0, 1)", probability);
}

Tensor Dropout::operator()(const Tensor& x, bool training) const {
  if (!training || probability_ == 0) return x;
  common_device({x, seed_});  // refuses an x on another device before the seed moves on
  const Tensor draws = random_uniform(sizes_of(x), seed_, f32);
  seed_.assign(seed_ + 1);
  return where(draws < probability_, 0, x * (1 / (1 - probability_)));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, std::int64_t ignore_index) {
  const Sizes shape = sizes_of(logits);
  if (shape.empty() || Sizes(shape.begin(), shape.end() - 1) != sizes_of(labels) ||
      !is_integer(labels.dtype())) {
    refuse("cross_entropy: the labels {} must be integers, one per row of {}", describe(labels),
           describe(logits));
  }
  const Tensor counts = labels.dtype() == u64 && ignore_index < 0
                            ? broadcast_to(ones({}, boolean, labels.device()), sizes_of(labels))
                            : astype(labels, i64) != ignore_index;
  const Tensor classes =
      checked_positions(where(counts, labels, 0), logits, -1, "cross_entropy: label");
  // A row that is ignored may hold anything, and must not reach the gradient either.
  const Tensor rows = where(expand_dims(counts, -1), wide(logits), 0);
  const Tensor is_label =
      arange(shape.back(), i64, logits.device()) == expand_dims(astype(classes, i64), -1);
  const Tensor losses = where(counts, -sum(where(is_label, log_softmax(rows), 0), {-1}), 0);
  return astype(sum(losses) / sum(astype(counts, losses.dtype())), float_type(logits.dtype()));
}

Tensor mse_loss(const Tensor& x, const Tensor& target) {
  if (sizes_of(x) != sizes_of(target))
    refuse("mse_loss: {} and {} differ in shape", describe(x), describe(target));
  return astype(mean(pow(wide(x) - wide(target), 2)), float_type((x - target).dtype()));
}

}  // namespace frit::nn
