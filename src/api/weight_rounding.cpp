#include "api/weight_rounding.hpp"

#include <algorithm>
#include <cmath>
#include <frit/ops.hpp>
#include <frit/quantize.hpp>

#include "api/operands.hpp"
#include "ops/quantize.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"

namespace frit::api {
namespace {

/// The axes of a weight along which its elements are summed, and so share scales.
enum class Depth : std::uint8_t { last, before_last, all_but_first };

struct WeightUse {
  Depth depth = Depth::last;
  bool is_looked_up = false;
};

int64_t integer_attribute(const onnx::Node& node, std::string_view name) {
  for (const onnx::Attribute& attribute : node.attributes) {
    if (attribute.name == name && !attribute.integers.empty()) return attribute.integers[0];
  }
  return 0;
}

class WeightRounder {
 public:
  WeightRounder(std::string encoding, std::vector<RoundedWeight>& rounded)
      : encoding_(std::move(encoding)), rounded_(rounded) {}

  /// Subgraphs come first, since they may use the weights of the graphs around them.
  void round(onnx::Graph& graph) {
    for (onnx::Node& node : graph.nodes) {
      note(node);
      for (onnx::Attribute& attribute : node.attributes) {
        if (!attribute.graph) continue;
        const auto copy = std::make_shared<onnx::Graph>(*attribute.graph);
        round(*copy);
        attribute.graph = copy;
      }
    }
    Activity quantising("quantising", count(graph.initializers));
    for (auto& [name, item] : graph.initializers) {
      if (uses_.contains(name) && item.value->primitive == ir::Primitive::constant)
        item.value = rounded(name, item.value, uses_.at(name));
      quantising.advance();
    }
  }

 private:
  /// What a value is a copy of.
  struct Origin {
    onnx::Name name;
    bool is_transposed = false;
  };

  void note(const onnx::Node& node) {
    if (node.inputs.empty() || node.outputs.empty()) return;
    const auto origin_of = [&](onnx::Name name) {
      return origins_.contains(name) ? origins_.at(name) : Origin{name};
    };
    const Origin first = origin_of(node.inputs[0]);
    if (node.op == "Identity" || node.op == "Transpose")
      origins_[node.outputs[0]] = {first.name, first.is_transposed != (node.op == "Transpose")};
    if (node.op == "Gather" && integer_attribute(node, "axis") == 0 && !first.is_transposed)
      uses_[first.name].is_looked_up = true;
    if (node.inputs.size() < 2) return;
    const Origin second = origin_of(node.inputs[1]);
    if (node.op == "Conv") uses_.emplace(second.name, WeightUse{Depth::all_but_first});
    if (node.op != "MatMul" && node.op != "Gemm") return;
    const bool is_transposed = second.is_transposed != (integer_attribute(node, "transB") != 0);
    uses_.emplace(second.name, WeightUse{is_transposed ? Depth::last : Depth::before_last});
  }

  ir::Value rounded(onnx::Name name, const ir::Value& weight, const WeightUse& use) {
    constexpr int64_t fewest_elements = 4096, group = 32;
    const ir::Array& array = weight->data;
    if (!is_float(array.dtype) || is_fp8(array.dtype) || weight->rank() < 2 ||
        array.size() < fewest_elements)
      return weight;
    const int64_t depth = use.depth == Depth::all_but_first
                              ? array.size() / array.shape[0]
                              : array.shape.end()[use.depth == Depth::last ? -1 : -2];
    if (depth < group) return weight;
    const auto swapped = [&](const ir::Value& value) {
      return use.depth == Depth::before_last ? ops::move_axis(value, -2, -1) : value;
    };
    const Tensor given = upload(array, Device("cpu"));
    array.evict();
    const ir::Value ordered = swapped(value_of(given));
    const Tensor rows = like(given, ir::reshape(ordered, {array.size() / depth, depth}));
    // A row that is looked up is used by itself, so that its errors do not average out. The taps of
    // a filter are not summed in the order in which they are stored.
    const bool has_groups = encoding_ == "int4" && !use.is_looked_up && depth % group == 0 &&
                            (use.depth != Depth::all_but_first || depth == array.shape[1]);
    const std::string encoding = has_groups ? encoding_ : "int8";
    const Quantized quantized = quantize(rows, encoding, has_groups ? group : 0);
    const ir::Array data = download(quantized.data), scales = download(quantized.scales.value());
    if (!scales.is_finite()) return weight;
    const auto squares = [](const Tensor& numbers) {
      return download(sum(astype(sum(numbers * numbers, {1}), f64))).real(0);
    };
    const Tensor exact = astype(rows, f32);
    rounded_.push_back({std::string(name), array.bytes(), data.bytes() + scales.bytes(),
                        squares(exact), squares(dequantize(quantized) - exact)});
    const ir::Value real = ops::dequantize("weights", ops::encoding_named("weights", encoding),
                                           {ir::constant(data), ir::constant(scales)});
    return swapped(ir::reshape(ops::astype(real, array.dtype), ordered->shape));
  }

  std::string encoding_;
  std::vector<RoundedWeight>& rounded_;
  std::map<onnx::Name, Origin> origins_;
  std::map<onnx::Name, WeightUse> uses_;
};

}  // namespace

std::shared_ptr<const onnx::Model> with_rounded_weights(const onnx::Model& model,
                                                        const std::string& encoding,
                                                        std::vector<RoundedWeight>& rounded) {
  if (encoding != "int8" && encoding != "int4")
    refuse("the weights can become int8 or int4, not '{}'", encoding);
  auto copy = std::make_shared<onnx::Model>(model);
  WeightRounder(encoding, rounded).round(copy->graph);
  return copy;
}

}  // namespace frit::api
