#include "compiler/generate.hpp"

#include <algorithm>
#include <set>

#include "backends/mesa/mesa_plugin.hpp"
#include "compiler/check.hpp"
#include "compiler/registry.hpp"
#include "plan/assemble.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

namespace frit {
namespace {

struct Code {
  std::vector<ir::Function> functions;  ///< one for each distinct kernel
  std::vector<plan::Call> calls;
  std::vector<std::vector<const ir::Function*>> units;
  std::vector<std::string> foreign;  ///< the binaries of users' kernels; they follow the units
};

int64_t statement_count(const std::vector<ir::Statement>& block) {
  int64_t total = count(block);
  for (const ir::Statement& statement : block)
    total += statement_count(statement.body) + statement_count(statement.otherwise);
  return total;
}

/// Deals the functions into one translation unit per core, or fewer if they are small, or more if
/// they are so large that the compiler would need much memory. Returns the unit of each.
std::vector<int> deal_units(Code& code) {
  constexpr int64_t smallest_unit = 1000;
  constexpr int64_t largest_unit = 40000;
  std::vector<int64_t> sizes;
  int64_t total = 0;
  for (const ir::Function& function : code.functions)
    total += sizes.emplace_back(1 + statement_count(function.body));
  const int64_t units =
      std::max(std::min<int64_t>(ceil_div(total, smallest_unit), available_cores()),
               ceil_div(total, largest_unit));
  std::vector<int64_t> loads(std::min<int64_t>(units, count(sizes)));
  code.units.resize(loads.size());
  std::vector<int> unit_of;
  for (int f = 0; f < count(sizes); ++f) {
    const auto unit = unit_of.emplace_back(
        static_cast<int>(std::min_element(loads.begin(), loads.end()) - loads.begin()));
    loads[unit] += sizes[f];
    code.units[unit].push_back(&code.functions[f]);
  }
  return unit_of;
}

/// The functions that `frugal` names are lowered to spare registers.
Code lower_kernels(const ir::Program& program, const Target& target,
                   const std::set<std::string>& frugal) {
  Code code;
  std::vector<ir::LocalKernel> distinct;
  std::vector<int> function_of;
  std::unordered_map<Digest, int, DigestHash> numbers;
  for (const ir::Kernel& kernel : program.kernels) {
    if (kernel.foreign) {
      code.calls.push_back({.buffers = kernel.foreign_buffers});
      function_of.push_back(-1);
      continue;
    }
    ir::LocalKernel local = ir::localize(kernel, program.buffers);
    code.calls.push_back({.buffers = local.global});
    function_of.push_back(numbers.emplace(local.digest, count(distinct)).first->second);
    if (function_of.back() == count(distinct)) distinct.push_back(std::move(local));
  }
  code.functions.resize(distinct.size());
  parallel_for(count(distinct), [&](int f) {
    const std::string name = fmt::format("{}_{}", plan::kernel_name(distinct[f].kernel), f);
    Target own = target;
    own.spares_registers = frugal.contains(name);
    code.functions[f] = backend_for(target).lower(distinct[f], own);
    code.functions[f].name = name;
  });
  const std::vector<int> unit_of = deal_units(code);
  for (int k = 0; k < count(code.calls); ++k) {
    if (const auto& call = program.kernels[k].foreign) {
      if (!can_run(target, call->target))
        refuse("the kernel '{}' was compiled for {}, which {} cannot run", call->name, call->target,
               target.name);
      const auto position =
          std::find(code.foreign.begin(), code.foreign.end(), call->binary) - code.foreign.begin();
      if (position == count(code.foreign)) code.foreign.push_back(call->binary);
      code.calls[k].module = count(code.units) + static_cast<int>(position);
      continue;
    }
    code.calls[k].function = &code.functions[function_of[k]];
    code.calls[k].module = unit_of[function_of[k]];
  }
  return code;
}

void build(plan::Plan& plan, const ir::Program& program, const plan::Weights& weights,
           const Code& code, const CompileRequest& request) {
  const Target& target = plan.target;
  const CompileOptions& options = request.options;
  const Backend& backend = backend_for(target);
  const int debug = read_environment().debug;
  for (const ir::Function& function : code.functions) check("lower", function, debug);

  plan::assemble(plan, program, code.calls, weights, request.keep_intermediates);
  for (const auto& unit : code.units) {
    if (backend.assemble != nullptr && request.build && debug < debug_source) break;
    plan.sources.push_back(backend.print(unit, target, options.fast_math));
    if (debug >= debug_source) debug_print(plan.sources.back());
  }
  if (!request.build) return;

  plan.binaries.resize(code.units.size());
  parallel_for(count(code.units), [&](int unit) {
    plan.binaries[unit] = backend.assemble != nullptr
                              ? backend.assemble(code.units[unit], target, options.fast_math)
                              : backend.build(plan.sources[unit], target, options.fast_math);
  });
  plan.binaries.insert(plan.binaries.end(), code.foreign.begin(), code.foreign.end());
}

}  // namespace

void generate(plan::Plan& plan, const ir::Program& program, const plan::Weights& weights,
              const CompileRequest& request) {
  const plan::Plan empty = plan;
  for (std::set<std::string> frugal;; plan = empty) {
    try {
      return build(plan, program, weights, lower_kernels(program, plan.target, frugal), request);
    } catch (const OutOfRegisters& error) {
      if (!frugal.insert(error.kernel).second) throw;
    }
  }
}

}  // namespace frit
