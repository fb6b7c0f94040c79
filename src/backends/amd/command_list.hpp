#pragma once

#include "backends/amd/dispatch.hpp"

namespace frit::device::amd {

/// The memory in which the waves of a plan keep what does not fit their registers. All its kernels
/// use one stride, since those that overlap share it.
struct Scratch {
  std::uint64_t address = 0;
  std::int64_t bytes_per_wave = 0;
  int waves_per_engine = 0;

  /// The stride between waves that suits all the dispatches. Refuses one that the register cannot
  /// hold.
  static std::int64_t stride_for(std::span<const Dispatch> dispatches);
};

/// The packets of a plan's indirect buffer. It needs no GPU.
struct CommandList {
  /// Adds packets by which an error can tell that the GPU had come to the named kernels.
  using Marker = std::function<void(Packets&, const std::string&)>;

  /// Where one launch's packets and arguments lie.
  struct Entry {
    std::size_t begin = 0, end = 0;
    std::int64_t argument_offset = 0;
  };

  CommandList(std::span<const Dispatch> dispatches, const Scratch& scratch, const Marker& mark,
              std::uint64_t arguments, std::span<const std::int64_t> slots);

  Packets packets;
  std::size_t setup_words = 0;  ///< at the start; every launch needs them
  std::vector<Entry> entries;
  std::int64_t argument_bytes = 0;
};

/// The decoded packets of a plan for an RDNA3 target, with made-up addresses. `slots` may be short.
std::string list_packets(const std::vector<std::string>& binaries, std::vector<Launch> launches,
                         std::vector<std::int64_t> slots, const Target& target);

}  // namespace frit::device::amd
