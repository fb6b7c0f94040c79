#pragma once

#include "adreno/ir3/instruction.hpp"
#include "adreno/state.hpp"

namespace simulator::adreno::ir3 {

struct Image {
  u64 address;
  u32 width, height, pitch, element_bytes;
};

/// A dispatch as its code sees it.
struct Shader {
  Bus& bus;
  Constants& constants;
  std::array<u32, 3> groups, threads{};
  const Program* program = nullptr;
  u32 group_register = 0, thread_register = 0;
  u32 constant_words = 0, branch_stack = 0, shared_bytes = 0, private_bytes = 0, samplers = 0;
  std::vector<Image> textures, uavs;
  bool has_run_preamble = false, has_stored_pixels = false;
};

/// Runs the groups, last first. A wave of 128 threads runs as two of 64.
void run(Shader& shader);

}  // namespace simulator::adreno::ir3
