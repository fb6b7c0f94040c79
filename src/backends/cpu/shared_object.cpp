#include "backends/cpu/shared_object.hpp"

#include <atomic>

#include "backends/cpu/memory_file.hpp"

namespace frit::device::cpu {
namespace {

/// The loader knows libraries by path, and descriptor numbers recur. Spelling a serial number in
/// redundant separators gives each library its own path with no descriptor kept open. The counter's
/// address comes first, since a process may have two copies of frit.
std::string unique_path(int descriptor) {
  static std::atomic<std::uint64_t> loaded{0};
  std::string path = "/proc/self/fd/";
  for (const std::uint64_t number :
       {std::uint64_t{reinterpret_cast<std::uintptr_t>(&loaded)}, ++loaded}) {
    for (int bit = 0; bit < 64; ++bit) path += (number >> bit) % 2 != 0 ? "./" : "/";
  }
  return path + std::to_string(descriptor);
}

}  // namespace

SharedObject::SharedObject(std::string_view binary) {
  const MemoryFile file(binary);
  library_ =
      std::make_unique<Library>(std::vector{unique_path(file.descriptor())}, "compiled kernels");
}

Entry* SharedObject::entry(const std::string& name) const {
  Entry* result = nullptr;
  library_->bind(result, name.c_str());
  return result;
}

}  // namespace frit::device::cpu
