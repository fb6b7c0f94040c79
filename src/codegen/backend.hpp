#pragma once

#include "device/device.hpp"
#include "ir/kernel.hpp"
#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit {

/// The stages that differ between families of processors. None of them needs the hardware.
struct Backend {
  /// Packs operands and chooses skeletons and tiles.
  void (*schedule)(ir::Program& program, const Target& target);
  ir::Function (*lower)(const ir::LocalKernel& kernel, const Target& target);
  std::string (*print)(const std::vector<const ir::Function*>& functions, const Target& target,
                       bool fast_math);
  /// From source to a module's bytes, through the cache. Called from several threads.
  std::string (*build)(const std::string& source, const Target& target, bool fast_math);
  /// In place of `build`, for a back end that writes a module's bytes itself. What it prints is
  /// then only for people.
  std::string (*assemble)(const std::vector<const ir::Function*>& functions, const Target& target,
                          bool fast_math) = nullptr;

  /// The packets that frit itself would write for these launches, decoded. Empty if it writes none.
  [[nodiscard]] std::string list_packets(const std::vector<std::string>& binaries,
                                         const std::vector<device::Launch>& launches,
                                         const std::vector<std::int64_t>& slots,
                                         const Target& target) const {
    return packets == nullptr ? "" : packets(binaries, launches, slots, target);
  }
  std::string (*packets)(const std::vector<std::string>&, const std::vector<device::Launch>&,
                         const std::vector<std::int64_t>&, const Target&) = nullptr;
};

}  // namespace frit
