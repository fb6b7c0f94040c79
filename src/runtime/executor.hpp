#pragma once

#include "compiler/compile.hpp"
#include "runtime/arena_pool.hpp"
#include "runtime/weight_store.hpp"

namespace frit::runtime {

/// The memory that the plans of one function share on one stream.
struct PlanMemory {
  explicit PlanMemory(std::shared_ptr<device::Device> home) : device(std::move(home)) {}

  const std::shared_ptr<device::Device> device;
  WeightStore weights{*device};
  ArenaPool arenas{*device};
};

/// Loads a plan's code and weights.
std::shared_ptr<plan::Executable> instantiate(const plan::Plan& plan,
                                              std::shared_ptr<PlanMemory> memory);
/// Loads a plan that shares its weights and arenas with no other.
std::shared_ptr<plan::Executable> instantiate(const plan::Plan& plan,
                                              std::shared_ptr<device::Device> device);

/// The code of a plan on a device, by its binaries.
using Modules = std::map<std::string_view, std::shared_ptr<device::Module>>;
Modules load_modules(const plan::Plan& plan, device::Device& device);
/// Loads one list of launches, whose code and weights are on the device.
std::shared_ptr<plan::Executable> instantiate(const plan::Plan& list,
                                              std::shared_ptr<PlanMemory> memory,
                                              const WeightStore::Places& weights,
                                              const Modules& modules);

/// The request with the choices that are fastest on a device, if its options ask for tuning.
CompileRequest tuned_on(const std::shared_ptr<device::Device>& device, const ir::Graph& graph,
                        const Target& target, const CompileRequest& request);
/// Compiles for a device, tuning on it first if the options ask for that.
plan::Plan compile_on(const std::shared_ptr<device::Device>& device, const ir::Graph& graph,
                      const Target& target, const CompileRequest& request);

/// Compiles and loads; on `reference`, wraps the interpreter.
std::shared_ptr<plan::Executable> build_executable(const ir::Graph& graph,
                                                   const std::shared_ptr<PlanMemory>& memory,
                                                   const CompileRequest& request);

}  // namespace frit::runtime
