#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

enum class Family : std::uint8_t { reference, cpu, cuda };

/// All that the compiler knows about a processor. Code generation is a pure function of it.
struct Target {
  Family family = Family::reference;
  std::string name;  ///< "x86-64-v4", "aarch64", "portable", "sm_90"
  int cores = 1;     ///< CPU threads, or GPU multiprocessors
  int vector_bytes = 16;
  int vector_registers = 16;
  int capability = 0;             ///< CUDA compute capability, such as 90
  std::int64_t shared_bytes = 0;  ///< shared memory that one block may use
  std::int64_t cache_bytes = 0;   ///< L2: of one core on a CPU, of the whole chip on a GPU
};

/// A typical processor of the named kind, for compiling without the device.
Target target_named(std::string_view name);

/// Whether a processor runs machine code that was compiled for the target named `compiled`.
bool can_run(const Target& processor, std::string_view compiled);

}  // namespace frit
