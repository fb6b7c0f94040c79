#include "compiler/generate.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/check.hpp"
#include "compiler/registry.hpp"
#include "ir/collective.hpp"
#include "ir/trips.hpp"
#include "passes/loop/expand_fp8.hpp"
#include "plan/assemble.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"
#include "support/progress.hpp"

namespace frit {
namespace {

int64_t statement_count(const std::vector<ir::Statement>& block) {
  int64_t total = count(block);
  for (const ir::Statement& statement : block)
    total += statement_count(statement.body) + statement_count(statement.otherwise);
  return total;
}

/// The statements that a round of compiling gives each core, at the least.
constexpr int64_t round_per_core = 10000;

/// Deals the functions into one translation unit per core, or fewer if they are small, or more if
/// they are so large that the compiler would need much memory. Returns the numbers of the functions
/// in each unit.
std::vector<std::vector<int>> deal_units(const std::vector<int64_t>& sizes) {
  constexpr int64_t smallest_unit = 1000;
  constexpr int64_t largest_unit = 40000;
  const int64_t total = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  const int64_t wanted =
      std::max(std::min<int64_t>(ceil_div(total, smallest_unit), available_cores()),
               ceil_div(total, largest_unit));
  std::vector<int64_t> loads(std::min<int64_t>(wanted, count(sizes)));
  std::vector<std::vector<int>> units(loads.size());
  for (int f = 0; f < count(sizes); ++f) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += sizes[f];
    units[lightest - loads.begin()].push_back(f);
  }
  return units;
}

/// Makes a Loop function of each distinct kernel, and source and machine code of the functions.
class Generator {
 public:
  Generator(const Target& target, const CompileRequest& request)
      : target_(target), request_(request) {
    legalization_.insert(legalization_.begin(), passes::expand_fp8());
  }

  /// The number of a kernel's function. Equal kernels share one.
  int add(ir::LocalKernel kernel) {
    const int f = numbers_.emplace(kernel.digest, count(kernels_)).first->second;
    if (f == count(kernels_)) kernels_.push_back(std::move(kernel));
    return f;
  }

  /// Adds the source and the binary of each unit to `plan`, as far as the request needs them.
  void run(plan::Plan& plan) {
    functions_.resize(kernels_.size());
    unit_of_.resize(kernels_.size());
    trips_.resize(kernels_.size());
    Activity compiling("compiling", count(kernels_));
    // In rounds, so that the statements of a large program are never all in memory.
    constexpr int kernels_per_core = 4;
    const int cores = available_cores();
    for (int next = 0; next < count(kernels_);) {
      const int first = next;
      std::vector<int64_t> sizes;
      while (next < count(kernels_) &&
             std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) < round_per_core * cores) {
        const int start =
            std::exchange(next, std::min(count(kernels_), next + kernels_per_core * cores));
        sizes.resize(next - first);
        for_each(next - start, [&](int f) { sizes[start - first + f] = prepare(start + f); });
      }
      build(plan, first, sizes);
      compiling.advance(next - first);
    }
  }

  [[nodiscard]] const ir::Function& function(int f) const { return functions_[f]; }
  [[nodiscard]] int unit_of(int f) const { return unit_of_[f]; }
  /// Null, unless the driver has a limit on trips that some sizes would pass.
  [[nodiscard]] const ir::Expr& trips(int f) const { return trips_[f]; }
  [[nodiscard]] int units() const { return units_; }

 private:
  /// In parallel, unless that would shuffle the log.
  void for_each(int total, const std::function<void(int)>& body) const {
    if (debug_ < debug_source) return parallel_for(total, body);
    for (int i = 0; i < total; ++i) body(i);
  }

  /// Lowers and legalises a function, and returns its size.
  int64_t prepare(int f) {
    lower(f, target_);
    const int64_t size = 1 + statement_count(functions_[f].body);
    legalize(functions_[f]);
    if (target_.loop_trips > 0) count_trips(f);
    return size;
  }

  void count_trips(int f) {
    const ir::Expr trips = ir::most_trips(functions_[f]);
    if (trips->high < target_.loop_trips) return;
    if (trips->low >= target_.loop_trips) plan::refuse_long_loops(target_.loop_trips);
    trips_[f] = trips;
  }

  /// Compiles the functions from `first` on that have these sizes, and drops their bodies.
  void build(plan::Plan& plan, int first, const std::vector<int64_t>& sizes) {
    std::vector<std::vector<int>> members = deal_units(sizes);
    std::vector<Unit> units(members.size(), {.fast_math = request_.options.fast_math});
    const int earlier = std::exchange(units_, units_ + count(units));
    plan.binaries.resize(request_.build ? units_ : 0);
    for_each(count(units), [&](int u) {
      for (int& f : members[u]) {
        f += first;
        units[u].functions.push_back(&functions_[f]);
        unit_of_[f] = earlier + u;
      }
      print(units[u]);
      if (request_.build) plan.binaries[earlier + u] = compile(units[u], members[u]);
      for (const int f : members[u]) functions_[f].body = std::vector<ir::Statement>();
    });
    for (Unit& unit : units) {
      if (needs_source()) plan.sources.push_back(std::move(unit.source));
    }
  }

  void lower(int f, const Target& target) {
    functions_[f] = backend_.lower(kernels_[f], target);
    functions_[f].name = fmt::format("{}_{}", plan::kernel_name(kernels_[f].kernel), f);
    check("lower", functions_[f], debug_);
  }

  void legalize(ir::Function& function) const {
    for (const passes::LoopPass& pass : legalization_) {
      if (pass.run(function)) {
        check(pass.name, function, debug_);
      } else if (debug_ >= debug_passes) {
        debug_print(fmt::format("=== {} leaves {} as it is ===\n", pass.name, function.name));
      }
    }
  }

  [[nodiscard]] bool needs_source() const {
    return backend_.compiles_source() || !request_.build || debug_ >= debug_source;
  }

  void print(Unit& unit) const {
    if (needs_source()) unit.source = backend_.print(unit, target_);
    if (debug_ >= debug_source) debug_print(unit.source);
  }

  /// A function that runs out of registers is lowered once more, to need fewer.
  std::string compile(Unit& unit, const std::vector<int>& members) {
    MachineCode code = backend_.compile(unit, target_);
    if (code.spilled.empty()) return std::move(code.bytes);
    Target sparing = target_;
    sparing.spares_registers = true;
    for (const int f : members) {
      if (std::ranges::count(code.spilled, functions_[f].name) == 0) continue;
      lower(f, sparing);
      legalize(functions_[f]);
    }
    print(unit);
    code = backend_.compile(unit, target_);
    if (!code.spilled.empty()) {
      refuse(
          "the kernel {} needs more registers than there are, and the compiler for {} cannot "
          "spill; use another device for this GPU",
          code.spilled[0], target_.name);
    }
    return std::move(code.bytes);
  }

  const Target& target_;
  const CompileRequest& request_;
  const Backend& backend_ = backend_for(target_);
  passes::LoopPasses legalization_ = backend_.legalization(target_, request_.options.fast_math);
  int debug_ = read_environment().debug;
  std::unordered_map<Digest, int, DigestHash> numbers_;  ///< of the functions, by their kernels

  // By the number of a function.
  std::vector<ir::LocalKernel> kernels_;
  std::vector<ir::Function> functions_;
  std::vector<int> unit_of_;
  ir::Exprs trips_;

  int units_ = 0;
};

}  // namespace

void generate(plan::Plan& plan, const ir::Program& program, const plan::Weights& weights,
              const CompileRequest& request) {
  Generator generator(plan.target, request);
  std::vector<plan::Call> calls;
  std::vector<int> function_of;  // by kernel; -1 for a user's
  for (const ir::Kernel& kernel : program.kernels) {
    if (const auto& call = kernel.foreign) {
      if (!ir::is_collective(call) && !can_run(plan.target, call->target))
        refuse("the kernel '{}' was compiled for {}, which {} cannot run", call->name, call->target,
               plan.target.name);
      calls.push_back({.buffers = kernel.foreign_buffers});
      function_of.push_back(-1);
      continue;
    }
    ir::LocalKernel local = ir::localize(kernel, program.buffers);
    calls.push_back({.buffers = local.global, .symbols = local.symbols});
    function_of.push_back(generator.add(std::move(local)));
  }
  generator.run(plan);

  std::vector<std::string> foreign;  // the binaries of users' kernels, which follow the units
  for (int k = 0; k < count(calls); ++k) {
    if (ir::is_collective(program.kernels[k].foreign)) {
      calls[k].module = plan::collective_module;
    } else if (const auto& call = program.kernels[k].foreign) {
      const auto position = std::ranges::find(foreign, call->binary) - foreign.begin();
      if (position == count(foreign)) foreign.push_back(call->binary);
      calls[k].module = generator.units() + static_cast<int>(position);
    } else {
      calls[k].function = &generator.function(function_of[k]);
      calls[k].module = generator.unit_of(function_of[k]);
      if (const ir::Expr& trips = generator.trips(function_of[k]))
        plan.trips = ir::maximum(plan.trips, ir::substitute(trips, calls[k].symbols));
    }
  }
  if (request.build) plan.binaries.insert(plan.binaries.end(), foreign.begin(), foreign.end());
  plan::assemble(plan, program, calls, weights, request.keep_intermediates);
}

}  // namespace frit
