#pragma once

#include "ir/layout.hpp"
#include "plan/options.hpp"
#include "plan/plan.hpp"

namespace frit {

/// A choice among a kernel's tilings, by Kernel::tuning_key. Variant 0 is the formula's favourite.
using Variants = std::map<Digest, int>;

/// One compilation: the user's options, and what the caller of the compiler adds to them.
struct CompileRequest {
  CompileOptions options;
  ir::Layouts layouts;
  /// Whether to make machine code. Without it, a plan can only be inspected.
  bool build = true;
  /// Whether to pack the weights in ways that Plan::unpacking undoes.
  bool reversible = false;
  /// Whether every intermediate gets memory of its own, which Plan::probes lists.
  bool keep_intermediates = false;

  int variant = 0;  ///< for the kernels that `variants` lacks
  Variants variants;
};

/// Runs every stage. It needs no device.
plan::Plan compile(const ir::Graph& graph, const Target& target, const CompileRequest& request);

}  // namespace frit
