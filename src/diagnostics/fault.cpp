#include "diagnostics/fault.hpp"

#include <cmath>

#include "api/access.hpp"
#include "compiler/trial.hpp"
#include "interpret/reference.hpp"
#include "runtime/executor.hpp"
#include "support/error.hpp"

namespace frit::diagnostics {
namespace {

/// The largest reference value that became infinite on the device, or 0.
double overflow(const ir::Array& actual, const ir::Array& expected) {
  double largest = 0;
  for (int64_t position = 0, size = actual.size(); actual.dtype == f16 && position < size;
       ++position) {
    const double wanted = std::abs(expected.real(position));
    if (std::isinf(actual.real(position)) && std::isfinite(wanted))
      largest = std::max(largest, wanted);
  }
  return largest;
}

}  // namespace

std::optional<std::string> find_fault(const Model& model, const runtime::RunRecord& step,
                                      const std::vector<ir::Array>& inputs, double tolerance) {
  const std::shared_ptr<device::Device>& device = api::Access::backend(model.options().device);
  if (device->target().interprets || ir::has_control(step.graph)) return std::nullopt;
  CompileRequest options{.options = step.request.options,
                         .shares_weights = step.request.shares_weights};
  options.keep_intermediates = true;
  options.wide_indices = step.request.wide_indices;
  const plan::Plan plan = compile(step.graph, device->target(), options);
  const auto memory = std::make_shared<runtime::PlanMemory>(device);
  const std::shared_ptr<plan::Executable> executable = runtime::instantiate(plan, memory);
  trial::Trial trial(step.graph, {}, device, step.symbols, inputs);
  trial.run(*executable);
  const std::vector<ir::Array> outputs = trial.outputs();
  // The pool has one arena, which is as the run left it.
  const runtime::ArenaPool::Arena arena =
      *runtime::ArenaPool::Demand(memory->arenas, plan.arena_bytes).borrow();

  ir::Graph probed{step.graph.inputs, {}};
  for (const plan::Probe& probe : plan.probes) probed.outputs.push_back(probe.buffer.node);
  const std::vector<ir::Array> expected = interpret::evaluate(probed, inputs, step.symbols);
  for (int p = 0; p < count(expected); ++p) {
    const auto& [launch, buffer, offset, block] = plan.probes[p];
    const ir::Array actual =
        buffer.role == ir::Role::output
            ? outputs.at(buffer.position)
            : trial::download_strided(
                  *device,
                  (block >= 0 ? arena.blocks.at(block).address() : arena.memory.get()) + offset,
                  buffer.dtype, expected[p].shape,
                  ir::evaluate_shape(buffer.strides, step.symbols));
    const double largest = overflow(actual, expected[p]);
    const double error = trial::relative_error(actual, expected[p]);
    if (largest == 0 && error <= tolerance) continue;
    std::string nodes;
    for (const std::string& origin : plan.kernels[launch].origins)
      nodes += (nodes.empty() ? "" : ", ") + origin;
    return fmt::format(
        "kernel {} ({}, from {}) is the first that {}", launch, plan.kernels[launch].name,
        nodes.empty() ? "no named node" : nodes,
        largest > 0
            ? fmt::format("overflows f16, with {:g}; use --precision bf16 or f32", largest)
            : fmt::format("departs from the reference, with a relative L2 error of {:.2e}", error));
  }
  return std::nullopt;
}

}  // namespace frit::diagnostics
