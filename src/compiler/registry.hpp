#pragma once

#include "codegen/backend.hpp"

/// The list of back ends, and the lookups by name that need all of them.
namespace frit {

/// The back end that compiles for a target.
const Backend& backend_for(const Target& target);

/// A typical processor of the named kind, for compiling without the device. Refuses an unknown
/// name.
Target target_named(std::string_view name);

/// Whether a processor runs machine code that was compiled for the target named `compiled`.
bool can_run(const Target& processor, std::string_view compiled);

namespace device {

/// One line of `frit devices`.
struct Status {
  std::string name;
  bool available = false;
  std::string reason;  ///< the hardware, or why it is not available
};

/// Every device of every back end, and the reason for each back end that has none.
std::vector<Status> list_devices();

/// Opens "NAME" or "NAME:INDEX", or with an empty name FRIT_DEVICE or else the first device that
/// can compile and run programs. Equal requests share one device. `threads` is for the CPU; 0 means
/// FRIT_THREADS or all that are allowed.
std::shared_ptr<Device> open(std::string_view name, int threads = 0);

/// The name of a device that runs the code of this target, and that would be the default if it had
/// a compiler. Empty if there is none.
std::string passed_over_for(std::string_view compiled);

}  // namespace device

}  // namespace frit
