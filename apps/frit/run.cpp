#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "commands.hpp"
#include "json.hpp"
#include "judging.hpp"
#include "loading.hpp"
#include "text.hpp"

// The commands that compute results and judge them: run and check.
namespace frit::program {
namespace {

constexpr std::size_t values_shown = 8;
constexpr std::size_t classes_shown = 5;

template <class T>
std::string first_values(const std::vector<T>& values, fmt::format_string<const T&> format) {
  std::string text = " ";
  for (std::size_t index = 0; index < std::min(values.size(), values_shown); ++index) {
    text += fmt::format(format, values[index]);
  }
  return text + (values.size() > values_shown ? " ..." : "");
}

/// The highest scores of what looks like a classifier's output, or else the first values.
std::string preview(const Tensor& tensor) {
  if (tensor.dtype() == u64) return first_values(tensor.to_vector<std::uint64_t>(), " {}");
  if (tensor.dtype() < f16) return first_values(tensor.to_vector<std::int64_t>(), " {}");
  const bool has_scores = tensor.rank() == 2 && tensor.shape()[0] == 1;
  if (!has_scores && tensor.dtype() != f64)
    return first_values(tensor.to_vector<float>(), " {:.6g}");
  const std::vector<double> values = tensor.to_vector<double>();
  if (!has_scores || values.size() <= values_shown ||
      std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
    return first_values(values, " {:.6g}");
  }
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + classes_shown, std::greater(),
                            [&](std::size_t index) { return values[index]; });
  order.resize(classes_shown);
  std::string text = "  highest:";
  for (const std::size_t index : order) text += fmt::format("  [{}] {:.4g}", index, values[index]);
  return text;
}

double tolerance_of(const Arguments& arguments, const Model& model) {
  std::vector<std::optional<DType>> types{model.options().precision};
  if (model.options().tf32) types.emplace_back(f16);  // which has as many digits
  for (const Port& port : model.outputs()) types.push_back(port.dtype);
  return tolerance_for(arguments, types);
}

std::vector<diagnostics::Difference> compare_with(const NamedTensors& outputs,
                                                  const NamedTensors& expected) {
  std::vector<diagnostics::Difference> differences;
  for (const auto& [name, wanted] : expected) {
    const auto output = name.empty() && outputs.size() == 1 ? outputs.begin() : outputs.find(name);
    if (output == outputs.end()) reject("--expect has '{}', which is not an output", name);
    differences.push_back(diagnostics::compare(output->second, wanted));
    differences.back().name = output->first;
  }
  if (differences.empty()) reject("--expect has no arrays");
  return differences;
}

int check_folders(const Arguments& arguments) {
  std::vector<std::string> folders;
  for (const std::string& operand : arguments.operands) {
    const std::vector<std::string> found = diagnostics::find_onnx_tests(operand);
    if (found.empty()) reject("'{}' is not an ONNX test folder or a folder of them", operand);
    folders.insert(folders.end(), found.begin(), found.end());
  }
  const ModelOptions options = model_options(arguments);
  std::vector<diagnostics::TestResult> results;
  std::array<int, 3> counts{};
  for (const std::string& folder : folders) {
    show_progress(fmt::format("{} of {}", results.size() + 1, folders.size()));
    const diagnostics::TestResult& result =
        results.emplace_back(diagnostics::run_onnx_test(folder, options));
    show_progress("");
    ++counts.at(static_cast<int>(result.verdict));
    if (arguments.json || result.verdict == diagnostics::Verdict::passed) continue;
    fmt::print("{} {}: {}\n",
               result.verdict == diagnostics::Verdict::failed ? "FAILED " : "refused",
               printable(result.name), printable(result.reason));
  }
  const auto [passed, failed, refused] = counts;
  fmt::print("{}", arguments.json ? to_json(results)
                                  : fmt::format("{} passed, {} failed, {} refused\n", passed,
                                                failed, refused));
  return failed > 0 ? failure : refused > 0 ? bad_input : success;
}

}  // namespace

int run(const Arguments& arguments) {
  if (arguments.output.ends_with(".npy")) reject("-o saves a .npz archive, not a .npy file");
  const Model model = load_model(arguments, model_options(arguments));
  const NamedTensors inputs = load_inputs(arguments, model);
  const bool compares = !arguments.expected.empty();
  const NamedTensors expected =
      compares ? load_arrays(arguments.expected, model.options().device) : NamedTensors();
  const NamedTensors outputs = model(inputs);
  model.options().device.wait();
  show_progress("");
  if (!arguments.output.empty()) save_arrays(arguments.output, outputs);
  const auto differences =
      compares ? compare_with(outputs, expected) : std::vector<diagnostics::Difference>();
  if (arguments.json) {
    fmt::print("{}", to_json(outputs, differences));
  } else {
    for (const auto& [name, tensor] : outputs) {
      fmt::print("{} {}{}\n", printable(name), describe(tensor), preview(tensor));
    }
  }
  return judge(arguments, tolerance_of(arguments, model), differences) ? success : failure;
}

int check(const Arguments& arguments) {
  if (!diagnostics::find_onnx_tests(arguments.operands[0]).empty()) return check_folders(arguments);
  const Model model = load_model(arguments, model_options(arguments));
  const NamedTensors inputs = load_inputs(arguments, model);
  show_progress("compiling, and running the reference");
  const diagnostics::Check result =
      diagnostics::check_model(model, inputs, tolerance_of(arguments, model));
  show_progress("");
  const bool passed =
      judge(arguments, tolerance_of(arguments, model), result.outputs) && result.warnings.empty();
  if (arguments.json) {
    fmt::print("{}", to_json(result, passed));
  } else {
    for (const std::string& warning : result.warnings)
      fmt::print("FAILED {}\n", printable(warning));
  }
  return passed ? success : failure;
}

}  // namespace frit::program
