#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "api/model.hpp"
#include "diagnostics/diagnostics.hpp"
#include "onnx/model.hpp"
#include "support/error.hpp"

namespace frit::diagnostics {
namespace {

using onnx::Name;

/// Writes an ONNX model in memory.
class Builder {
 public:
  Name input(Name name, DType dtype, const Shape& shape) {
    onnx::Port port{name, static_cast<int>(onnx::element_of(dtype))};
    port.shape.emplace();
    for (const int64_t size : shape) port.shape->push_back({size});
    model_.graph.inputs.push_back(port);
    return name;
  }

  Name weights(const Shape& shape, double scale, DType dtype = f32) {
    const Name name = fresh_name("weights");
    model_.graph.initializers[name] =
        ir::constant(ir::random_array(dtype, shape, scale, count(*names_)));
    return name;
  }

  Name node(const std::string& op, onnx::Names inputs,
            std::vector<onnx::Attribute> attributes = {}) {
    const Name name = fresh_name(op);
    model_.graph.nodes.push_back({name, op, {}, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }

  /// Gives the last node's output a name and makes it the model's.
  Model finish(Name output, const ModelOptions& options) {
    model_.graph.nodes.back().outputs = {output};
    model_.graph.outputs.push_back({output});
    return api::open_onnx(std::make_shared<const onnx::Model>(model_), options);
  }

 private:
  Name fresh_name(std::string_view stem) {
    return names_->emplace_back(fmt::format("{}_{}", stem, names_->size()));
  }

  std::shared_ptr<std::deque<std::string>> names_ = std::make_shared<std::deque<std::string>>();
  onnx::Model model_{.bytes = names_, .opsets = {{"", 18}}};
};

Name convolution(Builder& builder, Name x, int64_t from, int64_t to, int64_t stride) {
  const double scale = std::sqrt(4.0 / static_cast<double>(from * 9));
  return builder.node("Conv",
                      {x, builder.weights({to, from, 3, 3}, scale), builder.weights({to}, 0.1)},
                      {{.name = "strides", .integers = {stride, stride}},
                       {.name = "pads", .integers = {1, 1, 1, 1}}});
}

}  // namespace

Model gemm_model(int64_t m, int64_t n, int64_t k, DType dtype, const ModelOptions& options) {
  Builder builder;
  builder.node("MatMul", {builder.input("a", dtype, {m, k}), builder.input("b", dtype, {k, n})});
  return builder.finish("c", options);
}

Model conv_model(const Convolution& sizes, const ModelOptions& options) {
  constexpr int64_t most_weights = int64_t{1} << 28;
  const auto& [input, filters, stride, groups] = sizes;
  if (std::min({std::ranges::min(input), std::ranges::min(filters), stride, groups}) < 1)
    refuse("conv: every size must be at least 1");
  if (input[3] % groups != 0 || filters[0] % groups != 0)
    refuse("conv: {} groups do not divide {} channels and {} filters", groups, input[3],
           filters[0]);
  const Shape shape{filters[0], input[3] / groups, filters[1], filters[2]};
  const double weights =
      std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
  if (weights > most_weights) refuse("conv: the filters may have 2^28 weights, not {}", weights);
  const DType dtype = options.precision.value_or(f32);
  Builder builder;
  const Name x = builder.node("Transpose", {builder.input("x", dtype, input)},
                              {{.name = "perm", .integers = {0, 3, 1, 2}}});
  const Name y = builder.node(
      "Conv",
      {x, builder.weights(shape, std::sqrt(static_cast<double>(filters[0]) / weights), dtype),
       builder.weights({filters[0]}, 0.1, dtype)},
      {{.name = "strides", .integers = {stride, stride}},
       {.name = "group", .integers = {groups}},
       {.name = "pads",
        .integers = {filters[1] / 2, filters[2] / 2, filters[1] / 2, filters[2] / 2}}});
  builder.node("Transpose", {y}, {{.name = "perm", .integers = {0, 2, 3, 1}}});
  return builder.finish("y", options);
}

Model demo_model(const ModelOptions& options) {
  constexpr int64_t classes = 10;
  Builder builder;
  int64_t channels = 3;
  Name x = builder.input("image", f32, {1, channels, 96, 96});
  for (const int64_t wider : {32, 64, 128}) {
    x = builder.node("Relu", {convolution(builder, x, channels, wider, 2)});
    const Name inner = builder.node("Relu", {convolution(builder, x, wider, wider, 1)});
    x = builder.node("Relu",
                     {builder.node("Add", {x, convolution(builder, inner, wider, wider, 1)})});
    channels = wider;
  }
  x = builder.node("Flatten", {builder.node("GlobalAveragePool", {x})});
  builder.node("Softmax", {builder.node("Gemm", {x, builder.weights({channels, classes}, 0.5)})});
  return builder.finish("probabilities", options);
}

}  // namespace frit::diagnostics
