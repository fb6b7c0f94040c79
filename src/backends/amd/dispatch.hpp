#pragma once

#include "backends/amd/bound_launch.hpp"
#include "backends/amd/packets.hpp"

namespace frit::device::amd {

/// Does for one launch what the firmware does for an AQL packet: it turns the kernel's descriptor
/// into registers, and fills in the arguments that the source does not declare.
class Dispatch : public BoundLaunch {
 public:
  /// `image` is where the code object lies. Refuses a kernel that needs ROCm's runtime.
  /// `privileged` is Node::needs_privileged_waves.
  Dispatch(Launch launch, const KernelInfo& kernel, std::uint64_t image, bool privileged = true);

  /// The bytes of its arguments, and of the AQL packet after them that a kernel may read.
  [[nodiscard]] std::int64_t argument_bytes() const;
  [[nodiscard]] std::int64_t scratch_bytes_per_wave() const;
  void write_arguments(std::byte* arguments, std::span<const std::int64_t> slots) const;
  /// Adds the launch's packets, whose length does not depend on the slots.
  void write_packets(Packets& packets, std::uint64_t arguments,
                     std::span<const std::int64_t> slots) const;

 private:
  [[nodiscard]] bool has(std::uint16_t property) const {
    return (kernel->descriptor.properties & property) != 0;
  }
  [[nodiscard]] std::int64_t packet_offset() const;
  [[nodiscard]] std::optional<std::int64_t> hidden_value(std::string_view kind,
                                                         const Groups& groups) const;

  std::uint64_t descriptor_address_;
  bool privileged_;
};

/// For each launch, whether it must wait for those before it.
std::vector<bool> find_barriers(std::span<const Dispatch> dispatches);

}  // namespace frit::device::amd
