#include "api/model.hpp"
#include "compiler/registry.hpp"
#include "diagnostics/diagnostics.hpp"
#include "onnx/operators.hpp"

namespace frit::diagnostics {
namespace {

/// With every size at its typical value.
std::string packets_of(const plan::Plan& plan) {
  std::vector<int64_t> slots(plan::first_argument_slot + plan.inputs + plan.outputs +
                             plan.blocks.size());
  for (const ir::Expr& size : plan.sizes) slots.push_back(size->typical);
  return backend_for(plan.target).list_packets(plan.binaries, plan.launches, slots, plan.target);
}

}  // namespace

Inspection inspect(const Model& model, const NamedTensors& inputs, const std::string& target_name,
                   bool assembly) {
  const Target target = target_name.empty() ? api::Access::backend(model.options().device)->target()
                                            : target_named(target_name);
  if (target.interprets) {
    refuse("the reference interpreter has no kernels; name another device or a --target");
  }
  runtime::CallLog log{.runs_last = false};
  api::call(model, inputs, &log);
  Inspection result{target.name, 0};
  for (runtime::RunRecord& run : log.runs) {
    run.request.build = assembly;
    const plan::Plan whole = compile(run.graph, target, run.request);
    int64_t arena_bytes = 0;
    for (const plan::Plan& plan : plan::lists_of(whole)) {
      int64_t bytes = plan.arena_bytes;
      for (const ir::Expr& block : plan.blocks) bytes += block->typical;
      arena_bytes = std::max(arena_bytes, bytes);
      ++result.stages;
      const int first = count(result.kernels);
      for (const plan::KernelInfo& info : plan.kernels) {
        result.kernels.push_back({info.name, info.origins, info.flops, info.bytes, info.producers});
        for (int& producer : result.kernels.back().producers) producer += first;
      }
      for (const std::string& source : plan.sources) result.source += source;
      for (const std::string& binary : plan.binaries) {
        if (assembly) result.assembly += backend_for(target).disassemble(binary, target);
      }
      if (assembly) result.assembly += packets_of(plan);
    }
    result.arena_bytes += arena_bytes;
  }
  return result;
}

std::vector<std::string> supported_operators() { return onnx::operator_names(); }

}  // namespace frit::diagnostics
