#include "commands.hpp"
#include "loading.hpp"
#include "text.hpp"

namespace frit::program {
namespace {

/// Compares the weights, and the outputs for the given or for random inputs, with the float
/// model's.
void report_quantisation(const Arguments& arguments, const Model& model) {
  const diagnostics::WeightError error = diagnostics::weight_error(model);
  if (error.weights == 0)
    return fmt::print(
        "no weight was quantised: only the large float filters, tables and right operands are\n");
  fmt::print(
      "{} weights of {} now take {}, with a relative L2 error of {:.2e} (at most {:.2e}, in {})\n",
      error.weights, describe_bytes(error.bytes_before), describe_bytes(error.bytes_after),
      error.relative_l2, error.worst_relative_l2, printable(error.worst));
  ModelOptions options = model.options();
  options.weights.clear();
  options.tune = false;
  try {
    const NamedTensors inputs = load_inputs(arguments, model);
    const NamedTensors outputs = model(inputs);
    const NamedTensors expected = load_model(arguments, options)(inputs);
    for (const auto& [name, tensor] : outputs) {
      const diagnostics::Difference difference = diagnostics::compare(tensor, expected.at(name));
      show_progress("");
      fmt::print("{} {}\n", printable(name),
                 difference.mismatch.empty()
                     ? fmt::format("has a relative L2 error of {:.2e}", difference.relative_l2)
                     : difference.mismatch);
    }
  } catch (const InputError& refusal) {
    if (!arguments.inputs.empty()) throw;
    note(fmt::format("to compare the outputs, give inputs with -i: {}", refusal.what()));
  }
}

}  // namespace

int compile(const Arguments& arguments) {
  if (!arguments.inputs.empty() && arguments.weights.empty())
    reject("compile takes inputs only to measure the error of --weights");
  ModelOptions options = model_options(arguments);
  // A plan for any processor loads on the interpreter, and can be compiled again from there.
  std::string target = arguments.target;
  int threads = arguments.threads;
  if (diagnostics::is_plan(arguments.operands[0])) {
    if (target.empty()) std::tie(target, threads) = diagnostics::target_of(options.device);
    options.device = Device("reference");
  }
  const Model model = load_model(arguments, options);
  model.save(arguments.output,
             {.target = target, .threads = threads, .self_test = arguments.self_test});
  show_progress("");
  if (!arguments.weights.empty()) report_quantisation(arguments, model);
  return success;
}

}  // namespace frit::program
