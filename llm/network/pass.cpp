#include "network/pass.hpp"

#include <frit/distributed.hpp>
#include <frit/nn_ops.hpp>
#include <frit/quantize.hpp>

#include "refuse.hpp"

namespace frit::llm {
namespace {

std::int64_t features_of(const Tensor& x) { return sizes_of(x).back().value(); }

}  // namespace

Tensor Pass::weight(const std::string& name, const Shape& shape, DType dtype) {
  const auto found = weights_.find(name);
  if (found == weights_.end()) refuse("it lacks the weight that GGUF calls {}{}", prefix_, name);
  const Weight& stored = found->second;
  if (stored.shape != shape) {
    refuse("the weight {:?} has the shape [{}], where the model's sizes call for [{}]", stored.name,
           fmt::join(stored.shape, ", "), fmt::join(shape, ", "));
  }
  used_.insert(name);
  const Tensor real = stored.encoding.empty() ? astype(stored.data, dtype)
                                              : dequantize({stored.data, stored.encoding}, dtype);
  if (stored.interleaved > 0) {
    const Shape pairs{shape[0] / stored.interleaved, stored.interleaved / 2, 2, -1};
    return reshape(transpose(reshape(real, pairs), {0, 2, 1, 3}), shape);
  }
  return stored.is_transposed ? transpose(real) : stored.lacks_one ? real + 1 : real;
}

void Pass::require_all_weights_used() const {
  for (const auto& [name, weight] : weights_) {
    if (!used_.contains(name))
      refuse("it has the weight {:?}, which is no part of {}", weight.name, config().architecture);
  }
}

Tensor Pass::look_up(const std::string& name, std::int64_t rows, const Tensor& indices) {
  const Tensor table = weight(name + ".weight", {rows, config().width}, operands_);
  return astype(take(table, indices, 0, IndexMode::fill), f32);
}

Tensor Pass::product(const std::string& name, const Tensor& x, std::int64_t outputs) {
  const Tensor matrix = weight(name + ".weight", {outputs, features_of(x)}, operands_);
  return astype(matmul(astype(x, operands_), transpose(matrix)), f32);
}

Tensor Pass::with_bias(const std::string& name, const Tensor& y) {
  const bool has_bias = weights_.contains(name + ".bias");
  return has_bias ? y + weight(name + ".bias", {features_of(y)}, f32) : y;
}

Tensor Pass::linear(const std::string& name, const Tensor& x, std::int64_t outputs) {
  return with_bias(name, product(name, x, outputs));
}

Tensor Pass::joining_linear(const std::string& name, const Tensor& x) {
  return with_bias(name, joined(product(name, with_margins(name, x), config_.width)));
}

Tensor Pass::with_margins(const std::string& name, const Tensor& x) const {
  if (!has(name)) return x;
  const auto [before, after] = weights_.at(name + ".weight").margins;
  return before + after == 0 ? x : padded_features(x, before, after);
}

Tensor Pass::joined(const Tensor& x) const {
  return config_.share ? distributed::all_reduce(x) : x;
}

Tensor Pass::rms_norm(const std::string& name, const Tensor& x) {
  const Tensor scale = 1 / sqrt(mean(x * x, {-1}, true) + config().epsilon);
  return x * scale * weight(name + ".weight", {features_of(x)}, f32);
}

Tensor Pass::layer_norm(const std::string& name, const Tensor& x) {
  const Shape shape{features_of(x)};
  return frit::layer_norm(x, config().epsilon) * weight(name + ".weight", shape, f32) +
         weight(name + ".bias", shape, f32);
}

Tensor padded_features(const Tensor& x, std::int64_t before, std::int64_t after) {
  Shape front(x.rank()), back(x.rank());
  front.back() = before;
  back.back() = after;
  return pad(x, front, back);
}

Tensor silu(const Tensor& x) { return x * sigmoid(x); }

}  // namespace frit::llm
