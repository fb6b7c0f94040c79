#include <frit/error.hpp>

#include "onnx/importer.hpp"
#include "ops/shape.hpp"

namespace frit {
namespace {

/// Reads a model and builds its graph, as far as that needs no inputs.
void import(std::string bytes) {
  const auto model = onnx::parse_model(std::move(bytes));
  onnx::Items inputs;
  for (const onnx::Port& port : model->graph.inputs) {
    ir::Shape shape;
    for (const onnx::Dimension& dimension : port.shape.value_or(std::vector<onnx::Dimension>())) {
      shape.emplace_back(dimension.size < 0 ? 2 : dimension.size);
    }
    ops::check_shape("an input", shape);
    const onnx::Element element = onnx::element_numbered(port.element);
    const onnx::Item item(ir::input(onnx::storage_type(element), shape), element);
    inputs.push_back(port.sequence ? onnx::Item::sequence({item}) : item);
  }
  const ops::Tracing tracing({}, ops::Oracle::refusing("there are no inputs"));
  onnx::Importer(*model, ir::input(u64, {})).run(inputs);
}

}  // namespace
}  // namespace frit

/// Any other exception, such as a broken invariant, escapes and is a finding.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    frit::import({data, size});
  } catch (const frit::InputError&) {
    return 0;
  }
  return 0;
}
