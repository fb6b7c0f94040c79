#pragma once

#include "api/saving.hpp"
#include "runtime/function.hpp"

namespace frit::api {

/// A jit function as it was traced for one signature.
struct JitTrace : runtime::Specialization {
  /// An input of the routine: an argument, a tensor that the function captured, or both.
  struct Slot {
    int argument;  ///< or -1
    bool captured;
    std::weak_ptr<runtime::TensorState> capture;
    std::uint32_t rebindings;  ///< of the captured tensor, when it was traced
    bool assigned;
    bool has_two_roles;  ///< it is an argument, and also another one or captured

    /// The captured tensor, unless the variable that held it has been rebound or is gone.
    [[nodiscard]] runtime::Handle current_capture() const {
      runtime::Handle tensor = capture.lock();
      return tensor && tensor->rebindings == rebindings ? tensor : nullptr;
    }
  };

  /// The routine for one set of constants. It goes once any of them has.
  struct Binding {
    std::vector<std::weak_ptr<runtime::TensorState>> weights;
    std::shared_ptr<runtime::Routine> routine;
  };

  using Specialization::Specialization;

  /// The routine for these inputs, which is `routine` unless some are weights.
  std::shared_ptr<runtime::Routine> routine_for(runtime::Function& function,
                                                const std::vector<runtime::Handle>& inputs);

  std::shared_ptr<runtime::Stream> stream;  ///< null, as the routine is, if it touches no tensor
  /// Its outputs are the results, and then the new values of the slots that are assigned to.
  std::shared_ptr<runtime::Routine> routine;
  ir::Exprs assumptions;   ///< tests of the open sizes, which a call must pass
  ir::SymbolValues sizes;  ///< the open ones of the call that was traced
  std::vector<Slot> slots;
  int results = 0;
  int demands = 0;  ///< the last of the results, which are computed only for their checks
  std::shared_ptr<const void> structure;  ///< the function's result without its tensors
  /// The pairs of slots of which the first is read after the second was assigned to.
  std::vector<std::pair<int, int>> reads_after_writes;
  std::vector<std::pair<int, plan::Scalars>> scalars;  ///< by argument

  std::vector<int> weight_slots;  ///< those of JitOptions::weights
  std::shared_ptr<runtime::SharedCode> code;
  std::mutex mutex;  ///< guards the rest
  /// By the first of the weights.
  std::unordered_multimap<const runtime::TensorState*, Binding> bindings;
  std::weak_ptr<runtime::Routine> latest;
};

/// The trace as a plan. Captured tensors become weights, or state if the function changes them. An
/// argument that it only writes becomes an output.
Saved describe_plan(JitTrace& trace);

}  // namespace frit::api
