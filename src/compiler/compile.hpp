#pragma once

#include "ir/layout.hpp"
#include "plan/options.hpp"
#include "plan/plan.hpp"
#include "schedule/common/selector.hpp"

namespace frit {

/// One compilation: the user's options, and what the caller of the compiler adds to them.
struct CompileRequest {
  CompileOptions options;
  ir::Layouts layouts;
  /// Whether to make machine code. Without it, a plan can only be inspected.
  bool build = true;
  /// Whether to pack the weights in a form that does not depend on the sizes of the inputs, so that
  /// plans for other sizes can share them.
  bool shares_weights = false;
  /// Whether open sizes get 64-bit indices, which serve tensors of any size but are slower.
  bool wide_indices = false;
  /// Whether the graph comes from parts_of, and so has its size class already.
  bool is_part = false;
  /// Whether every intermediate gets memory of its own, which Plan::probes lists.
  bool keep_intermediates = false;

  /// The inputs that are weights, whose elements come when the plan is loaded. Each is a constant
  /// buffer of Plan::packing with that position and no data. It needs `is_one_list`.
  std::vector<int> late_weights;
  /// Tests of the sizes that the graph relies on. Tuning runs nothing that breaks one.
  ir::Exprs assumptions;
  /// The candidates to take for some kernels, as tuning found them. It needs `options.tune`.
  schedule::Choices choices;
  /// The candidate to take for all other kernels. The default is the cost formulas' favourite.
  schedule::Choice choice;
};

/// Runs every pass and generates the code. It needs no device.
plan::Plan compile(const ir::Graph& graph, const Target& target, const CompileRequest& request);

/// Whether the plan of a graph is one list of launches.
bool is_one_list(const ir::Graph& graph, const Target& target);
/// The graphs without control, and the requests for them, of which `compile` makes a plan's parts.
std::vector<std::pair<ir::Graph, CompileRequest>> parts_of(const ir::Graph& graph,
                                                           const Target& target,
                                                           const CompileRequest& request);

/// How many candidates the skeletons list for each kernel under this request, by its tuning key. It
/// runs the passes, but generates no code.
schedule::CandidateCounts count_candidates(const ir::Graph& graph, const Target& target,
                                           const CompileRequest& request);

}  // namespace frit
