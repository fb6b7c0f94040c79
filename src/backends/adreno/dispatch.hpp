#pragma once

#include "backends/adreno/packets.hpp"
#include "backends/mesa/ir3_bundle.hpp"
#include "device/device.hpp"

namespace frit::device::adreno {

/// One launch of an ir3 kernel. Its packets have the same length for any slots, so they can be
/// written over older ones.
class Dispatch {
 public:
  /// The kernel must outlive it. `code` is where the GPU sees its instructions.
  Dispatch(Launch launch, const ir3_bundle::Kernel& kernel, std::uint64_t code);

  [[nodiscard]] const Launch& launch() const { return launch_; }
  /// The room that it needs for spilled registers, which no other running dispatch may share.
  [[nodiscard]] std::int64_t private_bytes() const { return a6xx::cores * private_per_core_; }
  /// The room that the descriptors of its images need, as a multiple of their alignment.
  [[nodiscard]] std::int64_t descriptor_bytes() const;
  [[nodiscard]] bool differs(std::span<const std::int64_t> old,
                             std::span<const std::int64_t> slots) const;

  void write_descriptors(std::uint32_t* words, std::span<const std::int64_t> slots) const;
  void write_packets(Packets& packets, std::uint64_t descriptors, std::uint64_t private_memory,
                     std::span<const std::int64_t> slots) const;

 private:
  void write_program(Packets& packets, std::uint64_t private_memory) const;
  void write_constants(Packets& packets, std::span<const std::int64_t> slots) const;
  void write_images(Packets& packets, std::uint64_t descriptors) const;
  void write_grid(Packets& packets, std::int64_t groups) const;
  [[nodiscard]] std::uint32_t code_units() const;

  Launch launch_;
  const ir3_bundle::Kernel& kernel_;
  std::uint64_t code_;
  std::int64_t private_per_thread_, private_per_core_;
};

}  // namespace frit::device::adreno
