#include <frit/error.hpp>

#include "io/npy.hpp"

namespace {

void read_npy(const frit::io::Bytes& bytes) {
  const frit::ir::Array array = frit::io::parse_npy(bytes);
  // Touches the last element, which shows an array that overruns its file.
  if (array.size() > 0) (void)array.get(array.size() - 1);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const frit::io::Bytes bytes{nullptr, {data, size}};
  try {
    if (!frit::io::is_zip(bytes.view)) read_npy(bytes);
    for (const auto& member : frit::io::parse_zip(bytes.view)) read_npy(member.second);
  } catch (const frit::InputError&) {
    return 0;
  }
  return 0;
}
