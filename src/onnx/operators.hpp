#pragma once

#include <span>

#include "onnx/call.hpp"

namespace frit::onnx {

constexpr int64_t newest_opset = 27;

/// What an operator does with the types that have no DType.
enum class Narrow : std::uint8_t {
  refused,
  moved,    ///< the outputs have the first input's type
  handled,  ///< the operator reads and sets Item::narrow itself
};

struct Operator {
  const char* name;  ///< as in Node::op
  Results (*import)(const Call&);
  Narrow narrow = Narrow::refused;
};
using Operators = std::span<const Operator>;

const Operator* find_operator(std::string_view name);
std::vector<std::string> operator_names();
Items apply(const Operator& op, const Call& call);

// Each family has its own file.
Operators elementwise_operators();
Operators activation_operators();
Operators shape_operators();
Operators generator_operators();
Operators indexing_operators();
Operators reduction_operators();
Operators normalization_operators();
Operators linear_operators();
Operators window_operators();
Operators cast_operators();
Operators control_operators();
Operators sequence_operators();
Operators recurrent_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators quantization_operators();
Operators encoded_weight_operators();
Operators attention_operators();
Operators signal_operators();
Operators fused_attention_operators();
Operators preprocessing_operators();

}  // namespace frit::onnx
