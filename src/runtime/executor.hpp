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

/// Compiles for a device, tuning on it first if the options ask for that.
plan::Plan compile_on(const std::shared_ptr<device::Device>& device, const ir::Graph& graph,
                      const Target& target, const CompileRequest& request);

/// Compiles and loads; on `reference`, wraps the interpreter.
std::shared_ptr<plan::Executable> build_executable(const ir::Graph& graph,
                                                   const std::shared_ptr<PlanMemory>& memory,
                                                   const CompileRequest& request);

}  // namespace frit::runtime
