#pragma once

#include "ir/layout.hpp"
#include "plan/plan.hpp"

namespace frit {

/// A choice among a kernel's tilings, by Kernel::tuning_key. Variant 0 is the formula's favourite.
using Variants = std::map<Digest, int>;

struct CompileOptions {
  /// The float type of weights and intermediates. Inputs and outputs keep their declared types.
  std::optional<DType> precision;
  bool fast_math = false;
  /// Whether to time the variants on the device, with a report of the fraction done.
  bool tune = false;
  std::function<void(double)> progress;
  ir::Layouts layouts;
  bool winograd = true;
  bool images = false;
  /// Whether to run the compiler and pack the weights. Without, a plan can only be inspected.
  bool build = true;
  /// Whether to pack the weights in ways that Plan::unpacking undoes.
  bool reversible = false;
  /// Whether every intermediate gets memory of its own, which Plan::probes lists.
  bool keep_intermediates = false;
  int variant = 0;  ///< for the kernels that `variants` lacks
  Variants variants;
};

/// Runs every stage. It needs no device.
plan::Plan compile(const ir::Graph& graph, const Target& target, const CompileOptions& options);

/// Compiles and loads; on `reference`, wraps the interpreter.
std::shared_ptr<plan::Executable> prepare(const ir::Graph& graph,
                                          const std::shared_ptr<device::Device>& device,
                                          const CompileOptions& options);

}  // namespace frit
