#pragma once

#include <string>
#include <vector>

#include "backends/mesa/plugin/sass.hpp"

/// NVIDIA's ELF files, as ptxas 13 lays them out.
namespace frit::mesa {

struct CubinKernel {
  std::string name;
  Sass sass;
  int arguments = 0;  ///< of 64 bits each
  int registers = 0;
  int barriers = 0;
  bool uses_shared = false;
};

/// Where the arguments start in the first constant bank.
constexpr int first_argument_byte(int model) {
  return model >= 100 ? 0x380 : model >= 90 ? 0x210 : 0x160;
}
/// The start of shared memory that the driver keeps for itself.
constexpr int reserved_shared_bytes(int model) { return model >= 90 ? 0x400 : 0; }

std::string write_cubin(int model, const std::vector<CubinKernel>& kernels);

}  // namespace frit::mesa
