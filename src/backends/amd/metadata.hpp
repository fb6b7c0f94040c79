#pragma once

#include "backends/amd/code_object.hpp"

namespace frit::device::amd {

/// What the compiler says about a code object, in one of its ELF notes.
struct Metadata {
  std::string processor;            ///< such as "gfx90a"
  std::vector<KernelInfo> kernels;  ///< without their descriptors, which lie in the image
};

/// Decodes the note, which is MessagePack. Refuses a damaged one.
Metadata read_metadata(std::string_view note);

}  // namespace frit::device::amd
