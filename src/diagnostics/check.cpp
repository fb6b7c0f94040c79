#include <algorithm>
#include <cmath>
#include <filesystem>

#include "api/model.hpp"
#include "diagnostics/diagnostics.hpp"
#include "diagnostics/fault.hpp"
#include "interpret/reference.hpp"
#include "onnx/tensor_reader.hpp"
#include "support/error.hpp"

namespace frit::diagnostics {
namespace {

namespace fs = std::filesystem;

// The tolerances of ONNX's own test runner.
constexpr double suite_relative = 1e-3;
constexpr double suite_relative_bf16 = 0x1p-6;
constexpr double suite_absolute = 1e-7;

std::string describe(const ir::Array& array) {
  return fmt::format("{}{}", name_of(array.dtype), ir::to_string(ir::to_shape(array.shape)));
}

Difference compare_arrays(const ir::Array& actual, const ir::Array& expected, double relative,
                          double absolute) {
  Difference result;
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) {
    result.mismatch = fmt::format("is {}, but should be {}", describe(actual), describe(expected));
    return result;
  }
  long double error = 0, norm = 0;  // Wide enough for the squares of f64 values.
  const int64_t size = actual.size();
  for (int64_t position = 0; position < size; ++position) {
    const double got = actual.real(position);
    const double wanted = expected.real(position);
    if (std::isfinite(wanted)) norm += static_cast<long double>(wanted) * wanted;
    const bool real = is_float(actual.dtype);
    if (real ? got == wanted || (std::isnan(got) && std::isnan(wanted))
             : actual.integer(position) == expected.integer(position)) {
      continue;
    }
    const bool finite = std::isfinite(got) && std::isfinite(wanted);
    const double distance = finite ? std::abs(got - wanted) : INFINITY;
    error += static_cast<long double>(distance) * distance;
    if (real && finite && distance <= absolute + relative * std::abs(wanted)) continue;
    if (result.beyond++ == 0) {
      result.first_beyond =
          fmt::format("element {} is {}, but should be {}", position, got, wanted);
    }
  }
  result.relative_l2 = error == 0 ? 0 : static_cast<double>(std::sqrt(error / norm));
  return result;
}

/// The values in a test's input_N.pb or output_N.pb files, named as the model's calls name them.
std::map<std::string, ir::Array> read_values(const fs::path& folder, std::string_view stem,
                                             const std::vector<onnx::Port>& ports) {
  std::map<std::string, ir::Array> arrays;
  for (int index = 0; index < count(ports); ++index) {
    const onnx::Port& port = ports[index];
    const auto values = onnx::read_value(folder / fmt::format("{}_{}.pb", stem, index), port);
    for (int member = 0; values && member < count(*values); ++member) {
      arrays[port.sequence ? runtime::member_name(port.name, member) : std::string(port.name)] =
          (*values)[member];
    }
  }
  return arrays;
}

/// What is wrong with the results for one data set; nothing if they are right.
std::string run_data_set(const Model& model, const fs::path& folder) {
  const std::shared_ptr<const onnx::Model>& source = api::Access::state(model).onnx;
  if (!source) refuse("this needs an ONNX model, not a plan");
  const onnx::Graph& graph = source->graph;
  NamedTensors inputs;
  for (const auto& [name, array] : read_values(folder, "input", graph.inputs)) {
    inputs[name] = api::upload(array, model.options().device);
  }
  const NamedTensors outputs = model(inputs);
  const auto expected = read_values(folder, "output", graph.outputs);
  if (outputs.size() != expected.size()) {
    return fmt::format("there are {} outputs, but should be {}", outputs.size(), expected.size());
  }
  for (const auto& [name, wanted] : expected) {
    if (!outputs.contains(name)) return fmt::format("the output '{}' is missing", name);
    const Difference difference =
        compare_arrays(api::download(outputs.at(name)), wanted,
                       wanted.dtype == bf16 ? suite_relative_bf16 : suite_relative, suite_absolute);
    if (!difference.mismatch.empty()) return fmt::format("'{}' {}", name, difference.mismatch);
    if (difference.beyond > 0) {
      return fmt::format("'{}' differs in {} of {} elements: {}", name, difference.beyond,
                         wanted.size(), difference.first_beyond);
    }
  }
  return {};
}

/// The folders in `parent` that hold a file of this name.
std::vector<std::string> folders_with(const fs::path& parent, std::string_view file) {
  std::vector<std::string> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (fs::exists(entry.path() / file, ignored)) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace

Difference compare(const Tensor& actual, const Tensor& expected, double relative, double absolute) {
  return compare_arrays(api::download(actual), api::download(expected), relative, absolute);
}

Check check_model(const Model& model, const NamedTensors& inputs, double tolerance) {
  runtime::CallLog log;
  api::call(model, inputs, &log);
  device::Device& device = *api::Access::backend(model.options().device);
  Check check;
  // Each segment is checked on the inputs that it really had, since a rounding may change the next.
  for (const runtime::RunRecord& step : log.runs) {
    std::vector<ir::Array> arrays;
    for (const runtime::Share& argument : step.arguments) {
      if (argument) {
        arrays.push_back(runtime::download(device, *argument));
        continue;
      }
      // Any elements will do for an input that nothing reads.
      const ir::Node& unread = *step.graph.inputs.at(arrays.size());
      arrays.push_back(
          ir::random_array(unread.dtype, ir::evaluate_shape(unread.shape, step.symbols), 1, 0));
    }
    const auto first_output = arrays.begin() + count(step.graph.inputs);
    const std::vector<ir::Array> expected =
        interpret::evaluate(step.graph, {arrays.begin(), first_output}, step.symbols);
    for (int index = 0; index < count(expected); ++index) {
      check.outputs.push_back(compare_arrays(first_output[index], expected[index], 0, 0));
      check.outputs.back().name =
          index < count(step.names)
              ? step.names[index]
              : fmt::format("stage {} value {}", &step - log.runs.data(), index);
    }
    const bool departs =
        std::any_of(check.outputs.end() - count(expected), check.outputs.end(),
                    [&](const Difference& output) { return output.relative_l2 > tolerance; });
    if (!departs && model.options().precision != f16) continue;
    arrays.resize(step.graph.inputs.size());
    if (auto fault = find_fault(model, step, arrays, departs ? tolerance : INFINITY))
      check.warnings.push_back(std::move(*fault));
  }
  return check;
}

std::vector<std::string> find_onnx_tests(const std::string& path) {
  std::error_code ignored;
  if (fs::exists(fs::path(path) / "model.onnx", ignored)) return {path};
  return folders_with(path, "model.onnx");
}

TestResult run_onnx_test(const std::string& folder, const ModelOptions& options) {
  TestResult result{(fs::path(folder) / "").parent_path().filename()};
  try {
    const Model model = load(fs::path(folder) / "model.onnx", options);
    const std::vector<std::string> data_sets = folders_with(folder, "output_0.pb");
    if (data_sets.empty()) refuse("'{}' has no test_data_set folder with an output_0.pb", folder);
    for (const std::string& data_set : data_sets) {
      if (result.reason.empty()) result.reason = run_data_set(model, data_set);
    }
    if (!result.reason.empty()) result.verdict = Verdict::failed;
  } catch (const InputError& error) {
    result = {result.name, Verdict::refused, error.what()};
  } catch (const std::exception& error) {
    result = {result.name, Verdict::failed, error.what()};
  }
  return result;
}

}  // namespace frit::diagnostics
