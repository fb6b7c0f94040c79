#pragma once

#include "ir/kernel.hpp"
#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit {

/// The stages that differ between families of processors. None of them needs the hardware.
struct Backend {
  /// Packs operands and chooses skeletons and tiles.
  void (*prepare)(ir::Program& program, const Target& target);
  ir::Function (*lower)(const ir::LocalKernel& kernel, const Target& target);
  std::string (*print)(const std::vector<const ir::Function*>& functions, const Target& target,
                       bool fast_math);
  /// From source to a module's bytes, through the cache. Called from several threads.
  std::string (*build)(const std::string& source, const Target& target, bool fast_math);
  /// In place of `build`, for a back end that writes a module's bytes itself. What it prints is
  /// then only for people.
  std::string (*assemble)(const std::vector<const ir::Function*>& functions, const Target& target,
                          bool fast_math) = nullptr;
};

const Backend& backend_for(const Target& target);

}  // namespace frit
