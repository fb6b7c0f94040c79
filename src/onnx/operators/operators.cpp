#include "onnx/operators.hpp"

#include <algorithm>

#include "onnx/operators/levels.hpp"

namespace frit::onnx {
namespace {

const std::map<std::string_view, const Operator*>& table() {
  static const auto all = [] {
    std::map<std::string_view, const Operator*> result;
    for (const Operators family : {
             elementwise_operators(),   activation_operators(),      shape_operators(),
             generator_operators(),     indexing_operators(),        reduction_operators(),
             normalization_operators(), linear_operators(),          window_operators(),
             cast_operators(),          control_operators(),         sequence_operators(),
             recurrent_operators(),     resize_operators(),          sampling_operators(),
             selection_operators(),     quantization_operators(),    attention_operators(),
             signal_operators(),        fused_attention_operators(), encoded_weight_operators(),
             preprocessing_operators(),
         }) {
      for (const Operator& op : family) result[op.name] = &op;
    }
    return result;
  }();
  return all;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, op] : table()) names.emplace_back(name);
  return names;
}

Items apply(const Operator& op, const Call& call) {
  for (const Item& input : call.inputs) {
    if (op.narrow == Narrow::refused && is_narrow(input.narrow)) {
      refuse("it takes no 8-bit float or sub-byte integer; cast or dequantise the input first");
    }
  }
  Items outputs = op.import(call).items;
  if (std::ranges::any_of(call.inputs, [](const Item& input) {
        return input.value && is_dequantized(input.value);
      })) {
    for (Item& output : outputs) {
      if (output.value) output.value = with_integer_sums(call, output.value);
    }
  }
  if (op.narrow == Narrow::moved) {
    for (Item& output : outputs) output.narrow = call.item(0).narrow;
  }
  return outputs;
}

}  // namespace frit::onnx
