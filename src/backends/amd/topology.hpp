#pragma once

#include <vector>

#include "target/target.hpp"

namespace frit::device::amd {

/// A GPU as the kernel describes it in sysfs.
struct Node {
  std::uint32_t gpu = 0;  ///< the number by which ioctls name the GPU
  int version = 0;        ///< 110000 for gfx1100
  int render_minor = 0;
  int compute_units = 0;
  int engines = 0;  ///< shader engines
  int scratch_waves_per_engine = 0;
  /// Whether the GPU can preempt only privileged waves.
  bool needs_privileged_waves = false;
  std::int64_t control_stack_bytes = 0;
  std::int64_t context_save_bytes = 0;  ///< includes the control stack
  std::int64_t debugger_bytes = 0;      ///< follows the context-save area
  /// Whether the kernel saves too few of a preempted wave's registers.
  bool loses_registers = false;

  [[nodiscard]] Target target() const;
  [[nodiscard]] std::string description() const;
  [[nodiscard]] std::string render_node() const;
};

/// The GPUs that this process may see. Refuses if there is none. It opens no device.
std::vector<Node> read_topology();

/// Refuses a GPU on which this kernel would give wrong results.
void require_sound_kernel(const Node& node);

}  // namespace frit::device::amd
