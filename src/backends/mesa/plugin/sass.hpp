#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// NVIDIA's machine code from Turing on.
namespace frit::mesa {

struct Sass {
  std::string code;
  std::vector<std::uint32_t> exits;  ///< the offsets of the instructions that end the kernel
};

/// Makes NAK's code fit for the GPU sm_`model`. No instruction moves, so branches stay valid.
Sass finish_sass(std::string_view code, int model);

}  // namespace frit::mesa
