#include "loading.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "conversion.hpp"
#include "picture.hpp"
#include "raster.hpp"
#include "text.hpp"

namespace frit::program {
namespace {

std::optional<DType> parse_precision(const std::string& name) {
  for (const DType dtype : {f64, f32, f16, bf16}) {
    if (name == name_of(dtype)) return dtype;
  }
  if (!name.empty() && name != "tf32")
    reject("--precision must be f64, f32, tf32, f16 or bf16, not '{}'", name);
  return std::nullopt;
}

diagnostics::Convolution parse_convolution(const std::vector<std::string>& operands) {
  diagnostics::Convolution sizes;
  if (operands.size() > 2)
    sizes = {parse_numbers(operands[1], "x"), parse_numbers(operands[2], "x")};
  if (sizes.input.size() != 4 || sizes.filters.size() != 3)
    reject(
        "conv needs its input as NxHxWxC and its filters as FxKHxKW, such as 1x56x56x64 128x3x3");
  for (auto word = operands.begin() + 3; word != operands.end(); ++word) {
    const std::string name = word->substr(0, word->find('='));
    const Shape number = parse_numbers(word->substr(std::min(name.size() + 1, word->size())), "x");
    if ((name != "stride" && name != "groups") || number.size() != 1)
      reject("conv takes stride=S and groups=G, not '{}'", *word);
    (name == "stride" ? sizes.stride : sizes.groups) = number[0];
  }
  return sizes;
}

const Port* find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find_if(ports, [&](const Port& port) {
    return port.sequence ? name.starts_with(port.name + "[") : name == port.name;
  });
  return found == ports.end() ? nullptr : &*found;
}

/// Converts among float types, and among integer types.
Tensor fit_type(const std::string& name, const Tensor& given, const Port* port) {
  if (port == nullptr || !port->dtype || *port->dtype == given.dtype()) return given;
  const DType wanted = *port->dtype;
  if ((wanted >= f16) != (given.dtype() >= f16)) return given;
  Tensor result = converted_input(name, given, wanted);
  note(fmt::format("converting the input '{}' from {} to {}", name, name_of(given.dtype()),
                   name_of(wanted)));
  return result;
}

/// The tensors that one -i gives. Sets `pictured` if it is a picture.
NamedTensors load_input(const Arguments& arguments, const std::string& given, const Model& model,
                        bool& pictured) {
  const std::vector<Port> ports = model.inputs();
  // Both a name and a path may contain '='.
  std::size_t split = given.find('=');
  while (split != given.npos && find_port(ports, given.substr(0, split)) == nullptr) {
    split = given.find('=', split + 1);
  }
  if (split == given.npos && access(given.c_str(), F_OK) != 0) split = given.find('=');
  const bool named = split != given.npos;
  const std::string path = named ? given.substr(split + 1) : given;
  const auto sole_name = [&] {
    if (named) return given.substr(0, split);
    if (ports.size() != 1) {
      reject("the model has {} inputs; say which one with -i NAME={}", ports.size(), path);
    }
    return ports[0].name;
  };
  const Device& device = model.options().device;
  if (is_picture(path)) {
    pictured = true;
    const Port* port = find_port(ports, sole_name());
    if (port == nullptr) reject("the model has no input '{}'", sole_name());
    return {{port->name, load_picture(path, *port, arguments.mean, arguments.deviation, device)}};
  }
  NamedTensors arrays = load_arrays(path, device);
  if (named && arrays.contains(sole_name())) return {{sole_name(), arrays.at(sole_name())}};
  if (named && arrays.size() != 1) {
    reject("'{}' has {} arrays and none is named '{}'", path, arrays.size(), sole_name());
  }
  if (named || arrays.contains("")) return {{sole_name(), arrays.begin()->second}};
  return arrays;
}

}  // namespace

Shape parse_numbers(std::string_view text, std::string_view separator) {
  Shape numbers;
  for (;;) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), numbers.emplace_back());
    if (error != std::errc() || numbers.back() < 0) return {};
    text.remove_prefix(end - text.begin());
    if (text.empty()) return numbers;
    if (!text.starts_with(separator)) return {};
    text.remove_prefix(separator.size());
  }
}

ModelOptions model_options(const Arguments& arguments) {
  std::map<std::string, Range> dims;
  for (const std::string& dim : arguments.dims) {
    const std::size_t split = dim.rfind('=');
    const Shape bounds = split == dim.npos ? Shape() : parse_numbers(dim.substr(split + 1), "..");
    if (bounds.empty() || bounds.size() > 2) {
      reject("--dim must be NAME=N or NAME=LO..HI, not '{}'", dim);
    }
    dims[dim.substr(0, split)] = {bounds.front(), bounds.back()};
  }
  const std::optional<DType> precision = parse_precision(arguments.precision);
  const auto progress = [](double fraction) {
    constexpr int width = 30;
    show_progress(fmt::format("tuning [{:<{}}]",
                              std::string(static_cast<int>(fraction * width), '#'), width));
  };
  return {Device(arguments.device, arguments.threads),
          precision,
          arguments.fast_math,
          dims,
          arguments.tune,
          progress,
          !arguments.direct,
          arguments.images,
          arguments.mapped,
          arguments.weights,
          arguments.precision == "tf32"};
}

Model load_model(const Arguments& arguments, const ModelOptions& options) {
  const std::vector<std::string>& operands = arguments.operands;
  if (operands[0] == "gemm") {
    const Shape sizes = operands.size() == 2 ? parse_numbers(operands[1], "x") : Shape();
    if (sizes.size() != 3) reject("gemm needs its sizes as MxNxK, such as 1024x1024x1024");
    return diagnostics::gemm_model(sizes[0], sizes[1], sizes[2], options.precision.value_or(f32),
                                   options);
  }
  if (operands[0] == "conv") return diagnostics::conv_model(parse_convolution(operands), options);
  if (operands.size() > 1) reject("'{}' is one operand too many; give inputs with -i", operands[1]);
  if (operands[0] == "demo") return diagnostics::demo_model(options);
  // Only a plan may be replaced, by compiling it again.
  if (std::error_code ignored;
      std::filesystem::equivalent(operands[0], arguments.output, ignored) &&
      !(arguments.command == "compile" && diagnostics::is_plan(operands[0]))) {
    reject("-o would overwrite the model '{}'", operands[0]);
  }
  return load(operands[0], options);
}

NamedTensors load_inputs(const Arguments& arguments, const Model& model, bool quiet) {
  std::vector<Port> ports = model.inputs();
  for (const Port& port : model.inputs_with_defaults()) ports.push_back(port);
  NamedTensors inputs;
  bool pictured = false;
  for (const std::string& given : arguments.inputs) {
    for (const auto& [name, tensor] : load_input(arguments, given, model, pictured)) {
      if (!inputs.emplace(name, fit_type(name, tensor, find_port(ports, name))).second) {
        reject("the input '{}' is given twice", name);
      }
    }
  }
  if (!pictured && !(arguments.mean.empty() && arguments.deviation.empty())) {
    reject("--mean and --std apply to PNG and JPEG inputs, and there is none");
  }
  if (arguments.inputs.empty()) {
    inputs = diagnostics::random_inputs(model);
    if (!quiet && !inputs.empty()) note("no -i was given, so the inputs are seeded random values");
  }
  return inputs;
}

}  // namespace frit::program
