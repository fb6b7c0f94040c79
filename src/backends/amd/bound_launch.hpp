#pragma once

#include "backends/amd/code_object.hpp"
#include "device/device.hpp"

namespace frit::device::amd {

using Groups = std::array<std::uint32_t, 3>;

/// A launch and its kernel, checked against each other. Both `amd` and `hip` use it.
struct BoundLaunch {
  BoundLaunch(Launch launch, const KernelInfo& kernel);

  /// Refuses a grid that is too large. One without work has a zero.
  [[nodiscard]] Groups groups(std::span<const std::int64_t> slots) const;
  /// Whether two sets of slots make it differ.
  [[nodiscard]] bool differs(std::span<const std::int64_t> a,
                             std::span<const std::int64_t> b) const;

  Launch launch;
  const KernelInfo* kernel;
};

/// The number of slots that the launches read.
std::size_t count_slots(std::span<const Launch> launches);

}  // namespace frit::device::amd
