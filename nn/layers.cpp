#include <algorithm>
#include <cmath>
#include <frit/nn.hpp>
#include <numeric>
#include <utility>

#include "weights.hpp"

namespace frit::nn {
namespace {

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

ConvTranspose::ConvTranspose(const Parameters& parameters, std::int64_t inputs,
                             std::int64_t outputs, const Shape& kernel, ConvOptions options,
                             bool bias, Shape output_padding)
    : options_(std::move(options)), before_(2), after_(2) {
  if (options_.groups < 1 || inputs % options_.groups != 0 || outputs % options_.groups != 0)
    refuse("ConvTranspose: {} groups do not divide {} inputs and {} outputs", options_.groups,
           inputs, outputs);
  Shape padding = std::exchange(options_.padding, {});
  for (Shape* list : {&padding, &output_padding}) {
    if (list->empty()) list->resize(kernel.size());
    if (list->size() != kernel.size() ||
        std::ranges::any_of(*list, [](std::int64_t size) { return size < 0; }))
      refuse("ConvTranspose: the padding {} must have {} sizes, none negative", *list,
             kernel.size());
  }
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    before_.push_back(-padding[axis]);
    after_.push_back(output_padding[axis] - padding[axis]);
  }
  Shape shape{inputs, outputs / options_.groups};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  weight_ = uniform(parameters, "weight", shape, bound_for(shape));
  if (bias) bias_ = uniform(parameters, "bias", {outputs}, bound_for(shape));
}

Tensor ConvTranspose::operator()(const Tensor& x) const {
  const Tensor product = pad(conv_transpose(x, weight_, options_), before_, after_);
  return bias_ ? product + by_channel(*bias_, x.rank()) : product;
}

LoRA::LoRA(const Parameters& parameters, std::int64_t inputs, std::int64_t outputs,
           std::int64_t rank, std::optional<double> alpha)
    : scale_(alpha ? *alpha / static_cast<double>(rank) : 1) {
  if (rank < 1) refuse("LoRA: the rank {} must be at least 1", rank);
  down_ = uniform(parameters, "lora_A.weight", {rank, inputs}, bound_for({rank, inputs}));
  up_ = parameters.add("lora_B.weight", zeros({outputs, rank}, parameters.dtype(), host()));
}

Tensor LoRA::operator()(const Tensor& x) const {
  return matmul(matmul(x, transpose(down_)) * scale_, transpose(up_));
}

Tensor LoRA::delta() const { return matmul(up_, down_) * scale_; }

Embedding::Embedding(const Parameters& parameters, std::int64_t entries, std::int64_t size) {
  const Tensor seed = next_seed(parameters, maker_of(parameters, {entries, size}, f64));
  weight_ = parameters.add("weight", random_normal(Shape{entries, size}, seed, parameters.dtype()));
}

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

}  // namespace frit::nn
