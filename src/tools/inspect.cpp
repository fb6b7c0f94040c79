#include "api/access.hpp"
#include "model/runner.hpp"
#include "onnx/operators/operators.hpp"
#include "tools/disassemble.hpp"
#include "tools/kernels.hpp"

namespace frit::tools {

Inspection inspect(const Model& model, const NamedTensors& inputs, const std::string& target_name,
                   bool assembly) {
  const Target target = target_name.empty() ? api::Access::backend(model.options().device)->target()
                                            : target_named(target_name);
  if (target.family == Family::reference) {
    refuse("the reference interpreter has no kernels; name another device or a --target");
  }
  model::Log log{.run_last = false};
  api::call(model, inputs, &log);
  CompileOptions options = api::compile_options(model);
  options.build = assembly;
  Inspection result{target.name, count(log.steps)};
  for (const model::Step& step : log.steps) {
    const plan::Plan plan = compile(step.graph, target, options);
    result.arena_bytes += plan.arena_bytes;
    append_kernels(result.kernels, plan.kernels);
    for (const std::string& source : plan.sources) result.source += source;
    for (const std::string& binary : plan.binaries) {
      if (assembly) result.assembly += disassemble(binary, target);
    }
  }
  return result;
}

std::vector<std::string> supported_operators() { return onnx::operator_names(); }

}  // namespace frit::tools
