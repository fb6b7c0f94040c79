#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// What the compiler gives a Vulkan device: one SPIR-V module per kernel, with what it needs.
///
/// A kernel's only push constant is the address of its table. That has `zero_words` 64-bit zeros,
/// then the arguments, then the three sizes of the grid. The blocks of a dispatch are numbered row
/// by row, and those beyond the grid do nothing.
namespace frit::spirv_bundle {

constexpr int zero_words = 2;
/// The blocks that every device allows in one row of a dispatch.
constexpr std::int64_t widest_dispatch = 65535;

struct Shader {
  std::string name;
  std::uint32_t addresses = 0;    ///< how many of the arguments are addresses
  std::uint32_t subgroup = 0;     ///< the size of the whole subgroups that it relies on, or 0
  std::uint32_t float_bytes = 0;  ///< a mask of the sizes of its floats
  std::vector<std::uint32_t> code;
};

std::string join(const std::vector<Shader>& shaders);
/// The shaders of a module. Refuses bytes that `join` did not write.
std::vector<Shader> split(std::string_view bytes);

}  // namespace frit::spirv_bundle
