#pragma once

#include <frit/dtype.hpp>
#include <functional>
#include <optional>

namespace frit {

/// What a user chooses about compiling. ModelOptions, JitOptions and plan files all fill in this.
struct CompileOptions {
  /// The float type of weights and intermediates. Inputs and outputs keep their declared types.
  std::optional<DType> precision;
  bool fast_math = false;
  bool winograd = true;
  bool images = false;
  bool round_activations = false;
  bool tf32 = false;
  bool tune = false;
  std::function<void(double)> progress;  ///< told the fraction of the tuning that is done
};

}  // namespace frit
