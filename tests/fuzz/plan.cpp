#include <algorithm>
#include <frit/error.hpp>

#include "plan/contents.hpp"
#include "support/memory.hpp"

/// Decodes without loading, since a plan's machine code is trusted.
extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  const std::shared_ptr<std::byte> aligned = frit::allocate_host(static_cast<std::int64_t>(size));
  std::copy_n(data, size, aligned.get());
  try {
    frit::plan::decode(aligned, size, "the input").complete_graph();
  } catch (const frit::InputError&) {
    return 0;
  }
  return 0;
}
