#pragma once

#include <deque>
#include "ops/tracing.hpp"
#include "runtime/function.hpp"

namespace frit::runtime {

/// Builds named outputs from input nodes, under an ops::Tracing. It must build the same graph for
/// the same answers.
using Tracer = std::function<std::map<std::string, ir::Value>(const ir::Values&)>;

/// A part of a graph that needs no answer from the Oracle. Values pass between segments in numbered
/// registers: first the call's inputs, then the outputs of each segment in turn.
struct Segment {
  ir::Exprs assumptions;             ///< about the symbols; it applies only where they hold
  std::shared_ptr<Routine> routine;  ///< null if there is nothing to compute
  std::vector<int> reads;            ///< a register for each input of the routine
  int question = -1;  ///< the register whose value picks the next segment, or -1 in a last one
  std::vector<std::string> names;  ///< of a last segment's first outputs
  /// By answer, those that follow, with different assumptions. Its tree's mutex guards it.
  std::map<std::string, std::vector<Segment*>> next;
};

/// Records a call for the diagnostics.
struct CallLog {
  bool runs_last = true;      ///< if not, the last record has no executable and the call no outputs
  bool needs_weights = true;  ///< if not, the constants in a graph may lack their data
  std::vector<RunRecord> runs;
};

/// What one call carries from segment to segment.
struct SegmentCall {
  std::shared_ptr<Stream> stream;
  std::vector<Handle> registers;
  Arguments arguments;  ///< of the current segment, with the symbols of the call
  CallLog* log = nullptr;

  /// Runs a segment, on the targets that `arguments` has if any.
  void run(const Segment& segment);
};

/// A model for one signature. Most models are one segment, whatever their sizes, loops and
/// branches. But a rank, an axis or the length of a sequence may depend on values that the model
/// computes. Each such question ends a segment, and each answer leads to a segment of its own.
class SegmentTree : public Specialization {
 public:
  /// A tree that grows as calls take new paths. If `is_exact`, each set of sizes is a path.
  SegmentTree(std::string key, Function& function, ir::Values inputs, Tracer tracer, bool is_exact);
  /// A tree of one segment that serves every call.
  SegmentTree(Function& function, Segment only);

  /// Runs the segments that ask questions, tracing those that are new, and returns the last one.
  std::shared_ptr<const Segment> advance(SegmentCall& call);

 private:
  /// The segments of the paths that have been traced. A call that is on one keeps them all.
  struct Paths {
    std::deque<Segment> segments;
    std::vector<Segment*> roots;
    int count = 0;
  };

  std::shared_ptr<const Segment> follow(SegmentCall& call);
  std::shared_ptr<const Segment> trace(SegmentCall& call);
  /// Traces with `sizes` in the place of some symbols, which `assumptions` make sure of.
  const Segment* trace_with(SegmentCall& call, ir::Bindings sizes, ir::Exprs assumptions);

  Function& function_;
  const ir::Values inputs_;
  ir::Exprs input_symbols_;
  const Tracer tracer_;
  const bool is_exact_ = false;

  std::mutex mutex_;  ///< guards `paths_` and the links in them, and is never held for long
  std::shared_ptr<Paths> paths_ = std::make_shared<Paths>();
  std::mutex tracing_;  ///< lets one call at a time extend the tree
};

}  // namespace frit::runtime
