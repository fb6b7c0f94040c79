#include "api/saving.hpp"

#include <algorithm>
#include <set>

#include "compiler/host_maps.hpp"
#include "compiler/registry.hpp"
#include "compiler/trial.hpp"
#include "interpret/reference.hpp"
#include "ir/collective.hpp"
#include "passes/passes.hpp"
#include "runtime/executor.hpp"
#include "support/error.hpp"

namespace frit::api {
namespace {

/// `names` are in the order of the function's arguments, or of the model's ports.
void rename(std::vector<std::string*> names, const std::vector<std::string>& wanted,
            std::string_view kind) {
  if (wanted.empty()) return;
  if (wanted.size() != names.size())
    refuse("the plan has {} {}s, but {} names were given", names.size(), kind, wanted.size());
  if (std::set(wanted.begin(), wanted.end()).size() != wanted.size())
    refuse("two {}s were given the same name", kind);
  for (std::size_t i = 0; i < names.size(); ++i) *names[i] = wanted[i];
}

void rename(plan::Contents& contents, const PlanOptions& options) {
  std::vector<std::string*> inputs;
  for (plan::Contents::Input& input : contents.inputs) {
    if (!input.state) inputs.push_back(&input.name);
  }
  // Scalars go among the tensors by their generated names, which end in their positions.
  for (plan::Scalars& scalars : contents.scalars) inputs.push_back(&scalars.name);
  if (!contents.scalars.empty())
    std::ranges::sort(inputs, {},
                      [](const std::string* name) { return std::pair(name->size(), *name); });
  rename(inputs, options.input_names, "input");
  std::vector<std::string*> outputs;
  for (std::string& name : contents.outputs) outputs.push_back(&name);
  rename(outputs, options.output_names, "output");
}

/// Tuning and users' kernels take the device as it is.
bool may_use_dots(const plan::Contents& contents) {
  bool found = contents.options.tune || contents.options.precision == bf16;
  ir::visit_nodes(contents.graph, [&](const ir::Node& node) {
    const bool sums =
        node.primitive == ir::Primitive::contract || node.primitive == ir::Primitive::reduce;
    found = found || node.foreign || (sums && node.dtype == bf16) ||
            (node.primitive == ir::Primitive::contract && is_integer(node.dtype));
  });
  return found;
}

}  // namespace

plan::Encoded encode(Saved saved, const PlanOptions& options) {
  plan::Contents& contents = saved.contents;
  rename(contents, options);
  if (options.self_test && ir::communicates(contents.graph))
    refuse("a plan with collectives can have no self-test");
  const std::shared_ptr<device::Device>& device = saved.device;
  Target target = device->target();
  if (!options.target.empty() && options.target != target.name) {
    if (contents.options.tune)
      refuse("tuning needs the device itself, and {} is not {}", device->name(), options.target);
    target = target_named(options.target);
  }
  if (options.target.empty() && !may_use_dots(contents))
    target = backend_for(target).without_dots(target);
  if (options.threads < 0)
    refuse("the number of threads must not be negative, but is {}", options.threads);
  if (options.threads > 0 && target.is_cpu) target.cores = options.threads;
  contents.layouts.resize(contents.graph.inputs.size() + contents.graph.outputs.size());
  for (ir::Layout& layout : contents.layouts) layout.image = false;
  contents.code = runtime::compile_on(device, contents.graph, target,
                                      {.options = contents.options,
                                       .layouts = contents.layouts,
                                       .shares_weights = saved.shares_weights});
  contents.target = target.name;
  contents.test.reset();
  if (options.self_test) {
    plan::SelfTest& test =
        contents.test.emplace(plan::SelfTest{trial::typical_symbols(contents.graph, false)});
    for (const auto& [name, size] : saved.test_sizes) test.symbols[name] = size;
    test.inputs = trial::typical_inputs(contents.graph, test.symbols);
    // Seeded indices may be out of range, which a self-test lets pass.
    ir::Graph unchecked = contents.graph;
    if (!ir::has_control(unchecked)) passes::lower_checks(unchecked);
    unchecked.outputs.resize(contents.graph.outputs.size());
    test.outputs = interpret::evaluate(unchecked, test.inputs, test.symbols);
  }
  return plan::encode(std::move(contents), host_map_runner());
}

}  // namespace frit::api
