#include "runtime/executor.hpp"

#include <algorithm>

#include "compiler/host_maps.hpp"
#include "compiler/trial.hpp"
#include "compiler/tune.hpp"
#include "ir/reach.hpp"
#include "runtime/collective_recording.hpp"
#include "runtime/interpreter.hpp"
#include "runtime/step_runner.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"
#include "support/progress.hpp"

namespace frit::runtime {
namespace {

int64_t as_word(const std::byte* address) { return reinterpret_cast<std::intptr_t>(address); }

/// A plan on a device. Each call in progress has a recording and an arena to itself.
class LoadedPlan final : public plan::Executable {
 public:
  LoadedPlan(const plan::Plan& plan, std::shared_ptr<PlanMemory> memory,
             const WeightStore::Places& weights, const Modules& modules)
      : Executable(plan.checks),
        memory_(std::move(memory)),
        device_(*memory_->device),
        arena_(memory_->arenas, plan.arena_bytes),
        blocks_(count(plan.blocks)),
        guards_(plan.is_narrow ? count(plan.reach) : 0),
        kernels_(plan.kernels),
        launches_(plan.launches),
        arguments_(plan.inputs + plan.outputs),
        report_(read_environment().debug >= debug_kernels) {
    ir::Exprs all = plan.blocks;
    all.insert(all.end(), plan.sizes.begin(), plan.sizes.end());
    if (device_.has_watchdog()) estimate_work(all);
    sizes_ = count(all) - blocks_;
    slots_.resize(plan::first_argument_slot + arguments_ + count(all));
    all.insert(all.end(), plan.reach.begin(), plan.reach.end());
    if (!plan.trips.known()) trips_ = plan.trips;
    table_ = ir::SizeTable(all);
    // What can fail does so now, and not in the first call.
    if (plan.arena_bytes == 0 && blocks_ == 0) spare_ = device_.allocate(0);
    std::ignore = borrow_arena();
    if (checks()) dropped_status_ = device_.allocate(sizeof(int64_t));
    relocate(weights);
    for (const std::string& binary : plan.binaries) modules_.push_back(modules.at(binary));
    borrow_submitter();
  }

  void run(std::span<std::byte* const> addresses, const ir::SymbolValues& symbols) override {
    if (report_) return report(profile(addresses, symbols));
    const auto submitter = borrow_submitter();
    const auto arena = borrow_arena();
    bind(*submitter, arena.get(), addresses, symbols);
    submitter->recording->submit(submitter->slots);
  }

  plan::Profile profile(std::span<std::byte* const> addresses,
                        const ir::SymbolValues& symbols) override {
    const auto submitter = borrow_submitter();
    const auto arena = borrow_arena();
    bind(*submitter, arena.get(), addresses, symbols);
    plan::Profile runs;
    for (const double seconds : submitter->recording->profile(submitter->slots)) {
      const plan::KernelInfo& info = kernels_.at(runs.size());
      const auto now = [&](const ir::Expr& size) {
        return static_cast<double>(ir::evaluate_size(size, symbols));
      };
      double growth = 1;
      for (const ir::Expr& extent : info.extents)
        growth *= now(extent) / static_cast<double>(std::max<int64_t>(extent->typical, 1));
      runs.push_back(
          {1, seconds, static_cast<double>(info.flops) * growth,
           static_cast<double>(info.bytes - info.open_bytes->typical) + now(info.open_bytes)});
    }
    return runs;
  }

  [[nodiscard]] const std::vector<plan::KernelInfo>& kernels() const override { return kernels_; }

 private:
  struct Submitter {
    std::unique_ptr<device::Recording> recording;
    std::vector<int64_t> slots;
    std::vector<int64_t> sizes;  ///< of `table_`
    bool is_in_reach = true;
  };

  /// Gives each launch its work. `sizes` are those with a slot, and get the extents that they lack.
  void estimate_work(ir::Exprs& sizes) {
    constexpr double operations_per_byte = 16;  // as an integrated GPU has them
    for (int k = 0; k < count(launches_); ++k) {
      const plan::KernelInfo& info = kernels_.at(k);
      device::Work& work = launches_[k].work;
      work.fixed = operations_per_byte * static_cast<double>(info.bytes - info.open_bytes->typical);
      work.each = static_cast<double>(info.flops) +
                  operations_per_byte * static_cast<double>(info.open_bytes->typical);
      for (const ir::Expr& extent : info.extents) {
        const auto position =
            std::find(sizes.begin() + blocks_, sizes.end(), extent) - sizes.begin();
        if (position == count(sizes)) sizes.push_back(extent);
        work.extents.push_back(
            {plan::first_argument_slot + arguments_ + static_cast<int>(position)});
        work.each /= static_cast<double>(std::max<int64_t>(extent->typical, 1));
      }
    }
  }

  /// A plan names its weights by their offsets in one block. This points the launches at where the
  /// store has them, with a further slot for each allocation.
  void relocate(const WeightStore::Places& places) {
    const int first_slot = count(slots_);
    for (device::Launch& launch : launches_) {
      for (device::Word& word : launch.arguments) {
        if (word.slot != plan::weights_slot) continue;
        const auto found = places.find(word.offset);
        // Only a weight with no elements has no place, and any address serves for it.
        word = {plan::arena_slot, 0};
        if (found == places.end()) continue;
        const auto& [allocation, offset] = found->second;
        const auto number = std::ranges::find(weights_, allocation) - weights_.begin();
        if (number == count(weights_)) {
          weights_.push_back(allocation);
          slots_.push_back(as_word(allocation.get()));
        }
        word = {first_slot + static_cast<int>(number), offset};
      }
    }
  }

  Pool<Submitter>::Loan borrow_submitter() {
    Pool<Submitter>::Loan submitter = submitters_.borrow();
    if (!submitter->recording) *submitter = {record_launches(device_, modules_, launches_), slots_};
    return submitter;
  }

  /// Null for a plan that has no temporaries.
  [[nodiscard]] Pool<ArenaPool::Arena>::Loan borrow_arena() const {
    return spare_ ? nullptr : arena_.borrow();
  }

  void bind(Submitter& submitter, ArenaPool::Arena* arena, std::span<std::byte* const> addresses,
            const ir::SymbolValues& symbols) const {
    std::vector<int64_t>& slots = submitter.slots;
    const std::vector<int64_t>& sizes = submitter.sizes;
    if (table_.update(symbols, submitter.sizes)) {
      submitter.is_in_reach =
          std::ranges::all_of(std::span(sizes).subspan(blocks_ + sizes_, guards_),
                              [](int64_t reach) { return reach <= ir::narrow_reach; });
    }
    if (!submitter.is_in_reach) throw plan::NeedsWideIndices();
    if (const int limit = trips_ ? device_.target().loop_trips : 0;
        limit > 0 && ir::evaluate_size(trips_, symbols) >= limit)
      plan::refuse_long_loops(limit);
    const bool drops_status = checks() && count(addresses) < arguments_;
    FRIT_ASSERT(count(addresses) + (drops_status ? 1 : 0) == arguments_);
    slots[plan::arena_slot] = as_word((arena != nullptr ? arena->memory : spare_).get());
    auto slot = slots.begin() + plan::first_argument_slot;
    for (const std::byte* address : addresses) *slot++ = as_word(address);
    if (drops_status) *slot++ = as_word(dropped_status_.get());
    if (blocks_ > 0 && count(arena->blocks) < blocks_) arena->blocks.resize(blocks_);
    for (int b = 0; b < blocks_; ++b)
      *slot++ = as_word(arena->blocks[b].reserve(device_, sizes[b]));
    std::copy_n(sizes.begin() + blocks_, sizes_, slot);
  }

  void report(const plan::Profile& runs) const {
    for (int k = 0; k < count(kernels_); ++k) {
      const double nanoseconds = runs[k].seconds * 1e9;
      debug_print(fmt::format("{} {:4} {:<40} {:10.1f} us {:9.1f} GFLOP/s {:8.1f} GB/s\n",
                              device_.name(), k, kernels_[k].name, nanoseconds / 1e3,
                              runs[k].flops / nanoseconds, runs[k].bytes / nanoseconds));
    }
  }

  std::shared_ptr<PlanMemory> memory_;
  device::Device& device_;
  ArenaPool::Demand arena_;
  device::Memory spare_;  ///< stands for the arena of a plan that needs none
  device::Memory dropped_status_;
  int blocks_, sizes_ = 0, guards_;
  ir::Expr trips_;       ///< null if no loop can be too long
  ir::SizeTable table_;  ///< the plan's blocks, sizes and reach
  std::vector<plan::KernelInfo> kernels_;
  std::vector<device::Launch> launches_;
  std::vector<std::shared_ptr<device::Module>> modules_;
  std::vector<device::Memory> weights_;
  int arguments_;
  std::vector<int64_t> slots_;  ///< with only the weights filled in
  bool report_;
  Pool<Submitter> submitters_;
};

}  // namespace

Modules load_modules(const plan::Plan& plan, device::Device& device) {
  Modules modules;
  std::vector<Modules::iterator> entries;
  for (const plan::Plan& list : plan::lists_of(plan)) {
    for (const std::string& binary : list.binaries) {
      if (const auto [entry, is_new] = modules.try_emplace(binary); is_new)
        entries.push_back(entry);
    }
  }
  const auto load = [&](int e) { entries[e]->second = device.load(entries[e]->first); };
  if (device.compiles_on_load()) {
    parallel_for(count(entries), load);
  } else {
    for (int e = 0; e < count(entries); ++e) load(e);
  }
  return modules;
}

std::shared_ptr<plan::Executable> instantiate(const plan::Plan& list,
                                              std::shared_ptr<PlanMemory> memory,
                                              const WeightStore::Places& weights,
                                              const Modules& modules) {
  return std::make_shared<LoadedPlan>(list, std::move(memory), weights, modules);
}

std::shared_ptr<plan::Executable> instantiate(const plan::Plan& plan,
                                              std::shared_ptr<PlanMemory> memory) {
  const Activity loading("preparing code and weights");
  // The lists of a plan from a file share one block of weights.
  const bool is_packed = plan.weights.data != nullptr;
  const WeightStore::Places adopted =
      is_packed ? memory->weights.adopt(plan) : WeightStore::Places();
  const Modules modules = load_modules(plan, *memory->device);
  std::vector<std::shared_ptr<plan::Executable>> lists;
  for (const plan::Plan& list : plan::lists_of(plan)) {
    lists.push_back(instantiate(
        list, memory, is_packed ? adopted : memory->weights.pack(list.packing, host_map_runner()),
        modules));
  }
  return plan.parts.empty() ? lists[0] : make_step_runner(plan, std::move(lists), memory->device);
}

std::shared_ptr<plan::Executable> instantiate(const plan::Plan& plan,
                                              std::shared_ptr<device::Device> device) {
  return instantiate(plan, std::make_shared<PlanMemory>(std::move(device)));
}

CompileRequest tuned_on(const std::shared_ptr<device::Device>& device, const ir::Graph& graph,
                        const Target& target, const CompileRequest& request) {
  if (!request.options.tune) return request;
  const auto memory = std::make_shared<PlanMemory>(device);
  const auto load = [&](const plan::Plan& plan) {
    return instantiate(without_collectives(plan), memory);
  };
  CompileRequest chosen = request;
  for (const auto& [part, asked] : parts_of(graph, target, request)) {
    if (trial::serves_typical_sizes(part, graph, request.assumptions))
      chosen.choices.merge(tuned(part, device, asked, load).choices);
  }
  return chosen;
}

plan::Plan compile_on(const std::shared_ptr<device::Device>& device, const ir::Graph& graph,
                      const Target& target, const CompileRequest& request) {
  return compile(graph, target, tuned_on(device, graph, target, request));
}

std::shared_ptr<plan::Executable> build_executable(const ir::Graph& graph,
                                                   const std::shared_ptr<PlanMemory>& memory,
                                                   const CompileRequest& request) {
  const Target& target = memory->device->target();
  if (target.interprets) return make_interpreter(graph, request.layouts);
  plan::Plan plan = compile_on(memory->device, graph, target, request);
  for (plan::Plan& list : plan::lists_of(plan)) list.sources = {};
  // The compiler's memory should not add to that of the weights, nor stay with the process. A
  // small expression leaves next to none, and the search for it walks the whole heap.
  constexpr int few_kernels = 4;
  if (plan.parts.empty() && plan.packing.pieces.empty() && count(plan.kernels) <= few_kernels)
    return instantiate(plan, memory);
  release_free_memory();
  std::shared_ptr<plan::Executable> executable = instantiate(plan, memory);
  for (plan::Plan& list : plan::lists_of(plan)) list.packing = plan::Weights();
  release_free_memory();
  return executable;
}

}  // namespace frit::runtime
