#include "files/gguf.hpp"

#include <cstdlib>
#include <frit/error.hpp>

namespace {

using frit::llm::Gguf;

template <class Read>
void read_or_refuse(const Gguf& file, Read read, std::string_view key) {
  try {
    (void)(file.*read)(key);
  } catch (const frit::InputError&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    const Gguf file({data, size}, "input");
    for (const std::string_view key : file.keys()) {
      read_or_refuse(file, &Gguf::integer, key);
      read_or_refuse(file, &Gguf::number, key);
      read_or_refuse(file, &Gguf::text, key);
      read_or_refuse(file, &Gguf::numbers, key);
      read_or_refuse(file, &Gguf::texts, key);
    }
    for (const auto& [name, array] : file.arrays()) {
      std::int64_t bytes = array.row_bytes;
      for (std::size_t axis = 0; axis + 1 < array.shape.size(); ++axis) bytes *= array.shape[axis];
      if (array.offset < 0 || bytes < 0 || std::size_t(array.offset + bytes) > size) std::abort();
    }
  } catch (const frit::InputError&) {
    return 0;
  }
  return 0;
}
