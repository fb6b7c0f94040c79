#pragma once

#include <deque>
#include "ops/tracing.hpp"
#include "runtime/function.hpp"

namespace frit::runtime {

/// Builds named outputs from input nodes. It must build the same graph for the same answers.
using Tracer =
    std::function<std::map<std::string, ir::Value>(const ir::Values&, const ops::Oracle&)>;

/// A part of a graph that runs without a decision on the host. Values pass between segments in
/// numbered registers: first the call's inputs, then the outputs of each segment in turn.
struct Segment {
  ir::Exprs assumptions;             ///< about the symbols; it applies only where they hold
  std::shared_ptr<Routine> routine;  ///< null if there is nothing to compute
  std::vector<int> reads;            ///< a register for each input of the routine
  int question = -1;  ///< the register whose value picks the next segment, or -1 in a last one
  bool asks_size = false;
  std::vector<std::string> names;        ///< of a last segment's first outputs
  std::map<std::string, Segment*> next;  ///< by answer; its tree's mutex guards it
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
  ir::Exprs sizes;      ///< the symbols that stand for sizes of inputs, and then for answers
  CallLog* log = nullptr;

  /// Runs a segment, on the targets that `arguments` has if any.
  void run(const Segment& segment);
};

/// A model for one signature. Its graph may depend on values that it computes, as shapes, branches
/// and loops do. Each such question ends a segment, and each answer leads to a segment of its own.
/// Most models ask nothing and are one segment.
class SegmentTree : public Specialization {
 public:
  /// A tree that grows as calls take new paths.
  SegmentTree(std::string key, Function& function, ir::Values inputs, Tracer tracer,
              bool shares_weights);
  /// A tree of one segment that serves every call.
  SegmentTree(Function& function, Segment only);

  /// Runs the segments that ask questions, tracing those that are new, and returns the last one.
  std::shared_ptr<const Segment> advance(SegmentCall& call);

 private:
  /// The segments of the paths that have been traced. A call that is on one keeps them all.
  struct Paths {
    std::deque<Segment> segments;
    Segment* root = nullptr;
    int count = 0;
  };

  std::shared_ptr<const Segment> follow(SegmentCall& call);
  std::shared_ptr<const Segment> trace(SegmentCall& call);

  Function& function_;
  const ir::Values inputs_;
  ir::Exprs input_symbols_;
  const Tracer tracer_;
  const bool shares_weights_ = false;

  std::mutex mutex_;  ///< guards `paths_` and the links in them, and is never held for long
  std::shared_ptr<Paths> paths_ = std::make_shared<Paths>();
  std::mutex tracing_;  ///< lets one call at a time extend the tree
};

}  // namespace frit::runtime
