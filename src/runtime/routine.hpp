#pragma once

#include "api/access.hpp"
#include "compiler/compile.hpp"

namespace frit::runtime {

using api::Handle;

/// Runs one graph on tensors, whatever their strides, alignment and overlap: it keeps an executable
/// for each such layout. Eager evaluation, jit and loaded plans all run through it. One thread uses
/// it at a time.
class Routine {
 public:
  /// `graph` has no bindings. If its constants lack their data, `complete` gives them for
  /// compiling. With `recycles`, results reuse the memory and the handles of released ones.
  Routine(ir::Graph graph, CompileOptions options, bool recycles,
          std::function<ir::Graph()> complete = {});

  ~Routine();
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;

  void adopt(ir::Layouts layouts, std::shared_ptr<plan::Executable> executable);

  /// Queues one run. `inputs` are bound input nodes, or null where reads() is false. Each output is
  /// assigned to its target or, where that is null, becomes a new tensor in `results`.
  void run(const Device& device, std::span<const ir::Value> inputs, std::span<const Handle> targets,
           const ir::SymbolValues& symbols, std::span<Handle> results);

  [[nodiscard]] bool reads(int input) const { return reads_[input]; }
  /// The input that an output changes in place when it is assigned to the same tensor, or null.
  [[nodiscard]] ir::Value updates(int output) const {
    return updates_[output] < 0 ? nullptr : graph_.inputs[updates_[output]];
  }
  [[nodiscard]] const ir::Graph& graph() const { return graph_; }
  [[nodiscard]] ir::Graph complete_graph() const { return complete_ ? complete_() : graph_; }
  [[nodiscard]] const CompileOptions& options() const { return options_; }
  /// Those of the last run.
  [[nodiscard]] const ir::Layouts& layouts() const { return layouts_; }
  [[nodiscard]] const std::shared_ptr<plan::Executable>& executable() const {
    return variants_.front().second;
  }

 private:
  struct Recycled {
    ir::Value node;
    Handle handle;
  };

  void bind(int position, const Storage* storage, bool is_host);
  void note_overlaps(std::span<const ir::Value> inputs, int output);
  /// Changes frit's own memory where it is, as a cache needs, or a copy if anything else sees it.
  void update_in_place(device::Device& device, std::span<const ir::Value> inputs, int output);
  void choose_variant(const std::shared_ptr<device::Device>& device);
  Recycled take_output(device::Device& device, int output, const ir::SymbolValues& symbols);
  Handle hand_out(const Device& device, int output);

  ir::Graph graph_;
  CompileOptions options_;
  bool recycles_;
  std::function<ir::Graph()> complete_;
  std::vector<bool> reads_;
  std::vector<int> updates_;  ///< by output: the input that it changes in part, or -1
  std::vector<std::pair<ir::Layouts, std::shared_ptr<plan::Executable>>>
      variants_;                              ///< last used first
  std::vector<std::vector<Recycled>> pools_;  ///< by output

  // Of the current run; members, so that it allocates nothing.
  ir::Layouts layouts_;
  std::vector<std::byte*> addresses_;
  std::vector<Recycled> outputs_;
  Shape shape_;
};

}  // namespace frit::runtime
