#include <random>

#include "api/access.hpp"
#include "io/arrays.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "tensor/shape.hpp"
#include "tools/random_array.hpp"
#include "tools/tools.hpp"

namespace frit::tools {

ir::Array random_array(DType dtype, const Shape& shape, double scale, std::uint32_t seed) {
  ops::check_shape("a random input", ir::to_shape(shape));
  const ir::Array array = ir::Array::allocate(dtype, shape);
  std::mt19937 engine(seed);
  const int64_t size = array.size();
  for (int64_t position = 0; position < size; ++position) {
    const auto bits = static_cast<std::int32_t>(engine());
    array.set(position, is_float(dtype) ? ir::Scalar{.real = bits * 0x1p-31 * scale}
                                        : ir::Scalar{.integer = bits & 1});
  }
  return array;
}

NamedTensors random_inputs(const Model& model) {
  const ModelOptions& options = model.options();
  NamedTensors inputs;
  for (const Port& port : model.inputs()) {
    if (port.optional) continue;
    if (!port.shape || port.sequence) {
      refuse("the model gives no shape for the input '{}'; pass it with -i", port.name);
    }
    Shape shape;
    for (const Dimension& dimension : *port.shape) {
      const auto ranged = options.dims.find(dimension.name);
      shape.push_back(dimension.size >= 0            ? dimension.size
                      : ranged != options.dims.end() ? ranged->second.high
                                                     : 1);
    }
    const ir::Array array = random_array(port.dtype.value(), shape, 1, count(inputs));
    inputs[port.name] = api::upload(array, options.device);
  }
  return inputs;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return api::upload(io::convert(api::download(tensor), dtype), tensor.device());
}

void save_text(const std::string& path, std::string_view text) { write_file(path, text); }

}  // namespace frit::tools
