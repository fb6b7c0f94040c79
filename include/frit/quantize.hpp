#pragma once

#include <frit/tensor.hpp>
#include <optional>
#include <string>

/// Weights in a few bits each. docs/weights.md lists the encodings.
namespace frit {

struct Quantized {
  /// Bytes. The last axis holds the blocks of one row, as a GGUF file or MatMulNBits has them.
  Tensor data;
  std::string encoding;  ///< such as "int4", "f8_e4m3" or "q4_k"
  /// For the encodings whose blocks have no scales: a weight is (level - zero point) * scale. Each
  /// has one element, or else the rank of the weights and sizes that divide theirs.
  std::optional<Tensor> scales, zero_points;
};

/// Rounds to the nearest level. Unless its blocks have their own, the encoding gets a scale for
/// each `group_size` elements of the last axis, or for each row if that is 0.
Quantized quantize(const Tensor& weights, const std::string& encoding, std::int64_t group_size = 0);

/// The weights. An operation that uses them decodes only what it reads, as `take` does its rows.
Tensor dequantize(const Quantized& weights, DType dtype = f32);

/// x times the transpose of weights [..., outputs, inputs], in the type of x.
Tensor quantized_matmul(const Tensor& x, const Quantized& weights);

}  // namespace frit
