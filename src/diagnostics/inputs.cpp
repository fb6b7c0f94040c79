#include <unistd.h>

#include "api/access.hpp"
#include "diagnostics/diagnostics.hpp"
#include "io/arrays.hpp"
#include "ops/shape.hpp"
#include "plan/contents.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace frit::diagnostics {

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
    ops::check_shape("a random input", ir::to_shape(shape));
    const ir::Array array = ir::random_array(port.dtype.value(), shape, 1, count(inputs));
    inputs[port.name] = api::upload(array, options.device);
  }
  return inputs;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return api::upload(io::convert(api::download(tensor), dtype), tensor.device());
}

bool is_plan(const std::string& path) {
  return access(path.c_str(), F_OK) == 0 && plan::is_plan(MappedFile(path).bytes());
}

std::pair<std::string, int> target_of(const Device& device) {
  const Target& target = api::Access::backend(device)->target();
  return {target.name, target.cores};
}

void save_text(const std::string& path, std::string_view text) { write_file(path, text); }

}  // namespace frit::diagnostics
