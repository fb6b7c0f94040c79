#include <algorithm>
#include <numeric>

#include "api/model.hpp"
#include "compiler/registry.hpp"
#include "diagnostics/diagnostics.hpp"
#include "diagnostics/sections.hpp"
#include "onnx/operators.hpp"
#include "runtime/executor.hpp"

namespace frit::diagnostics {
namespace {

/// With every size at its typical value.
std::string packets_of(const plan::Plan& plan) {
  std::vector<int64_t> slots(plan::first_argument_slot + plan.inputs + plan.outputs +
                             plan.blocks.size());
  for (const ir::Expr& size : plan.sizes) slots.push_back(size->typical);
  if (std::ranges::count(plan.launches, plan::collective_module, &device::Launch::module) > 0)
    refuse("the packets of a plan with collectives cannot be listed");
  return backend_for(plan.target).list_packets(plan.binaries, plan.launches, slots, plan.target);
}

Target inspected_target(const Model& model, const std::string& name) {
  Target target =
      name.empty() ? api::Access::backend(model.options().device)->target() : target_named(name);
  if (target.interprets) {
    refuse("the reference interpreter has no kernels; name another device or a --target");
  }
  return target;
}

/// The bytes of temporaries that are in use during each launch.
std::vector<int64_t> live_bytes(const plan::Plan& plan, const ir::SymbolValues& symbols) {
  const auto is_given = [&](const ir::Expr& symbol) { return symbols.contains(symbol->name); };
  std::vector<int64_t> changes(plan.kernels.size() + 1);
  for (const auto& [first, last, size] : plan.temporaries) {
    const int64_t bytes = std::ranges::all_of(ir::collect({size}, ir::Op::symbol), is_given)
                              ? ir::evaluate_size(size, symbols)
                              : size->typical;
    changes[first] += bytes;
    changes[last + 1] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

/// Adds one list of launches. `built` is the same with its machine code, or null.
void add_stage(Listing& listing, const plan::Plan& plan, const plan::Plan* built,
               const ir::SymbolValues& symbols) {
  const int first = count(listing.kernels);
  const std::vector<int64_t> live = live_bytes(plan, symbols);
  std::map<std::string, int, std::less<>> codes;
  for (int k = 0; k < count(plan.kernels); ++k) {
    const plan::KernelInfo& info = plan.kernels[k];
    const auto [entry, is_new] = codes.try_emplace(info.name, count(listing.codes));
    if (is_new) listing.codes.emplace_back();
    Kernel kernel{info.name, info.origins, info.flops, info.bytes, info.producers};
    for (int& producer : kernel.producers) producer += first;
    listing.kernels.push_back({kernel, plan.kernel_texts.at(k), entry->second, live[k]});
  }
  const auto deal = [&](std::string_view text, std::string Code::*part) {
    for (const auto& [function, lines] : split_by_function(text, codes))
      listing.codes[function].*part += lines;
  };
  for (const std::string& source : plan.sources) deal(source, &Code::source);
  if (built == nullptr) return;
  try {
    for (const std::string& binary : built->binaries)
      deal(backend_for(plan.target).disassemble(binary, plan.target), &Code::assembly);
  } catch (const InputError& error) {
    listing.assembly_refusal = error.what();
  }
}

}  // namespace

Listing list_kernels(const Model& model, const NamedTensors& inputs, const std::string& target_name,
                     Sizes sizes) {
  const Target target = inspected_target(model, target_name);
  runtime::CallLog log{.runs_last = false};
  api::call(model, inputs, &log);
  Listing listing{target.name};
  for (runtime::RunRecord& run : log.runs) {
    if (target_name.empty()) {
      run.request = runtime::tuned_on(api::Access::backend(model.options().device), run.graph,
                                      target, run.request);
    }
    std::optional<plan::Plan> built;
    try {
      built = compile(run.graph, target, run.request);
    } catch (const InputError& error) {
      listing.assembly_refusal = error.what();
    }
    run.request.build = false;
    const plan::Plan whole = compile(run.graph, target, run.request);
    const std::span<const plan::Plan> lists = plan::lists_of(whole);
    for (int part = 0; part < count(lists); ++part) {
      add_stage(listing, lists[part], built ? &plan::lists_of(*built)[part] : nullptr,
                sizes == Sizes::of_inputs ? run.symbols : ir::SymbolValues());
    }
  }
  return listing;
}

Inspection inspect(const Model& model, const NamedTensors& inputs, const std::string& target_name,
                   bool assembly) {
  const Target target = inspected_target(model, target_name);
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
