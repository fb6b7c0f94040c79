#pragma once

#include "plan/plan.hpp"

namespace frit {

struct CompileOptions {
  /// The float type of weights and intermediates. Inputs and outputs keep their declared types.
  std::optional<DType> precision;
  bool fast_math = false;
  /// Bytes that every input and output address is a multiple of, beyond its element size.
  int argument_alignment = 64;
  /// Whether to run the compiler and pack the weights. Without, a plan can only be inspected.
  bool build = true;
  /// Which of a contraction's candidate tilings to take, counted from the best by the formula.
  int variant = 0;
};

/// Runs every stage. It needs no device.
plan::Plan compile(const ir::Graph& graph, const Target& target, const CompileOptions& options);

/// Compiles and loads; on `reference`, wraps the interpreter.
std::shared_ptr<plan::Executable> prepare(const ir::Graph& graph,
                                          const std::shared_ptr<device::Device>& device,
                                          const CompileOptions& options);

}  // namespace frit
