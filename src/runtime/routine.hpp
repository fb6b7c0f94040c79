#pragma once

#include "runtime/result_pool.hpp"
#include "runtime/shared_code.hpp"

namespace frit::runtime {

class Function;

/// The tensors of one run of a graph.
struct Arguments {
  std::vector<Handle> inputs;
  /// By output: the tensor that it is assigned to, or null to get a new one in `results`.
  std::vector<Handle> targets;
  std::vector<Handle> results;
  ir::SymbolValues symbols;

  /// Lets go of the tensors. The containers keep their memory for the next run.
  void release() {
    inputs.clear();
    targets.clear();
    results.clear();
  }
};

/// One run as it took place, for the diagnostics.
struct RunRecord {
  ir::Graph graph;
  CompileRequest request;
  std::shared_ptr<plan::Executable> executable;
  std::vector<Share> arguments;  ///< the inputs, or nothing for those not read; then the outputs
  ir::SymbolValues symbols;
  std::vector<std::string> names;  ///< of the first outputs, if they are the call's results
};

/// One graph of a function, on one stream. It runs on tensors of any strides, alignment and
/// overlap, with a plan for each such layout. Calls from several threads run side by side.
class Routine {
 public:
  struct Traits {
    /// Whether the function is likely to have routines for other sizes, with the same weights.
    bool shares_weights = false;
    /// If the graph's constants lack their data, this gives the graph with them, for compiling.
    std::function<ir::Graph()> complete_graph;
    ir::Exprs assumptions;  ///< see CompileRequest
    /// Inputs that no run reads, since their elements are these. Routines for other elements have
    /// the same `code`.
    LateWeights weights;
    std::shared_ptr<SharedCode> code;
  };

  /// What the routines of one function share on one stream.
  struct Workspace {
    Workspace(std::shared_ptr<device::Device> device, bool keeps)
        : memory(std::make_shared<PlanMemory>(std::move(device))), keeps_results(keeps) {}

    /// The scratch memory of one run, which is kept so that the next allocates nothing.
    struct Frame {
      std::vector<Share> elements;  ///< of the inputs, then of the outputs, as the next two are
      ir::Layouts layouts;
      std::vector<std::byte*> addresses;
      Shape shape;
      device::Memory status;  ///< for a call that waits for its checks
      ResultPool results;
    };

    const std::shared_ptr<PlanMemory> memory;
    const bool keeps_results;
    Pool<Frame> frames;
  };

  Routine(Function& function, std::shared_ptr<Workspace> workspace, ir::Graph graph, Traits traits);

  /// Queues one run, evaluating lazy inputs and compiling first if need be.
  void run(const std::shared_ptr<Stream>& stream, Arguments& arguments,
           RunRecord* record = nullptr);

  /// The code for these layouts. It is `plan` if that is given, and is otherwise compiled.
  std::shared_ptr<plan::Executable> load(const ir::Layouts& layouts,
                                         const plan::Plan* plan = nullptr, bool wide = false);

  [[nodiscard]] bool reads(int input) const { return reads_[input]; }
  /// Whether only the run tells an output's shape. Such an output can have no target.
  [[nodiscard]] bool is_late(int output) const { return late_[output]; }
  /// The input that an output changes in place when it is assigned to the same tensor, or -1.
  [[nodiscard]] int updates(int output) const { return updates_[output]; }
  [[nodiscard]] const ir::Graph& graph() const { return graph_; }
  [[nodiscard]] ir::Graph complete_graph() const {
    return traits_.complete_graph ? traits_.complete_graph()
                                  : with_weights(graph_, traits_.weights);
  }
  /// What the compiler is asked for these layouts.
  [[nodiscard]] CompileRequest request(ir::Layouts layouts) const;
  /// The layouts that the code of the latest run was compiled for; the defaults before any.
  ir::Layouts latest_layouts();

 private:
  using Frame = Workspace::Frame;

  struct Compiled {
    ir::Layouts layouts;
    std::shared_ptr<plan::Executable> executable;
    bool wide = false;  ///< as CompileRequest::wide_indices
  };

  void bind(Frame& frame, const Arguments& arguments) const;
  void bind(Frame& frame, int position, Share elements) const;
  /// The input whose memory an output takes in this call, or -1.
  [[nodiscard]] int replaced_input(const Arguments& arguments, int output, bool may_advance) const;
  Share allocate_output(Frame& frame, int output, const ir::SymbolValues& symbols) const;
  void note_overlaps(Frame& frame, int output) const;
  /// Queues the run, and either waits for its checks or leaves the outputs in doubt.
  void launch(plan::Executable& executable, Frame& frame, Stream& stream,
              Arguments& arguments) const;
  void launch_and_check(plan::Executable& executable, Frame& frame,
                        ir::SymbolValues& symbols) const;
  void submit(plan::Executable& executable, Frame& frame, ir::SymbolValues& symbols) const;
  /// False if there is no code yet.
  bool try_run(Frame& frame, const std::shared_ptr<Stream>& stream, Arguments& arguments,
               RunRecord* record, bool wide);
  void deliver(Frame& frame, const std::shared_ptr<Stream>& stream, Arguments& arguments) const;
  std::shared_ptr<Compiled> find(const ir::Layouts& layouts, bool wide);

  Function& function_;
  const std::shared_ptr<Workspace> workspace_;
  device::Device& device_;
  const bool is_host_;
  const ir::Graph graph_;
  const Traits traits_;
  std::vector<bool> reads_;
  std::vector<int> updates_;
  std::vector<std::vector<int>> advances_;  ///< as ir::advanced_inputs, if the routine uses them
  std::vector<bool> late_;
  std::mutex compiling_;
  LruCache<Compiled> plans_;
};

}  // namespace frit::runtime
