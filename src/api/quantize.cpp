#include <frit/quantize.hpp>

#include "api/operands.hpp"
#include "ops/quantize.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

Tensor real_weights(std::string_view subject, const Quantized& weights, DType dtype) {
  if (!is_float(dtype) || is_fp8(dtype))
    refuse("{}: needs f16, bf16, f32 or f64, but got {}", subject, name_of(dtype));
  std::vector<Tensor> tensors{weights.data};
  const auto value_of_table = [&](const std::optional<Tensor>& table) {
    return table ? api::value_of(tensors.emplace_back(*table)) : nullptr;
  };
  const ops::Quantized values{api::value_of(weights.data), value_of_table(weights.scales),
                              value_of_table(weights.zero_points)};
  const ops::Encoding& encoding = ops::encoding_named(subject, weights.encoding);
  return api::among(tensors, ops::astype(ops::dequantize(subject, encoding, values), dtype));
}

}  // namespace

Quantized quantize(const Tensor& weights, const std::string& encoding, std::int64_t group_size) {
  const auto [data, scales, zero_points] =
      ops::quantize(ops::encoding_named("quantize", encoding), api::value_of(weights), group_size);
  const auto table = [&](const ir::Value& value) {
    return value ? std::optional(api::like(weights, value)) : std::nullopt;
  };
  return {api::like(weights, data), encoding, table(scales), table(zero_points)};
}

Tensor dequantize(const Quantized& weights, DType dtype) {
  return real_weights("dequantize", weights, dtype);
}

Tensor quantized_matmul(const Tensor& x, const Quantized& weights) {
  const Tensor real = real_weights("quantized_matmul", weights, x.dtype());
  const ir::Value left = api::value_of(x), right = api::value_of(real);
  if (left->rank() == 0 || right->rank() < 2) {
    refuse("quantized_matmul: x needs an axis and the weights two, but their shapes are {} and {}",
           ir::to_string(left->shape), ir::to_string(right->shape));
  }
  if (!ops::same_size(left->shape.back(), right->shape.back())) {
    refuse(
        "quantized_matmul: cannot multiply {} by {} weights of shape {}: the last sizes must agree",
        ops::describe(left), weights.encoding, ir::to_string(right->shape));
  }
  return api::among({x, real}, ops::matmul(left, ops::move_axis(right, -2, -1)));
}

}  // namespace frit
