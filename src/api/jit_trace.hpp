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

  using Specialization::Specialization;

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
};

/// The trace as a plan. Captured tensors become weights, or state if the function changes them. An
/// argument that it only writes becomes an output.
Saved describe_plan(const JitTrace& trace);

}  // namespace frit::api
