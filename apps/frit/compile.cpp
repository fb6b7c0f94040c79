#include "commands.hpp"
#include "loading.hpp"
#include "text.hpp"

namespace frit::program {

int compile(const Arguments& arguments) {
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
  return success;
}

}  // namespace frit::program
