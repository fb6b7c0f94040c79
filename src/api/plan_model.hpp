#pragma once

#include "api/saving.hpp"
#include "runtime/routine.hpp"

namespace frit::api {

/// A plan file, loaded on a device. Calls from several threads take turns.
class PlanModel {
 public:
  /// Fills in the options that the plan fixes, and refuses those that contradict it.
  PlanModel(plan::Contents contents, const std::string& what, ModelOptions& options);

  NamedTensors call(const NamedTensors& inputs, model::Log* log);
  void run(const NamedTensors& inputs, const NamedTensors& outputs);

  [[nodiscard]] std::vector<Port> inputs() const;
  [[nodiscard]] std::vector<Port> outputs() const;
  [[nodiscard]] const plan::Contents& contents() const { return contents_; }
  [[nodiscard]] const CompileOptions& options() const { return routine_.options(); }
  /// With the state as it is now.
  Saved describe();

 private:
  void load_code(const std::string& what);
  void bind_inputs(const NamedTensors& inputs);
  void bind_outputs(const NamedTensors& outputs);
  /// The handle of a tensor that fits `node`. With `defines`, its sizes set the node's symbols.
  const Handle& fitting(const Tensor& tensor, const ir::Value& node, const std::string& name,
                        bool defines);
  void release();

  plan::Contents contents_;
  Device device_;
  runtime::Routine routine_;
  std::vector<Handle> state_;  ///< by input
  std::mutex mutex_;

  // Of the current run; members, so that it allocates nothing.
  ir::SymbolValues symbols_;
  ir::Values inputs_;
  std::vector<Handle> targets_, results_;
};

}  // namespace frit::api
