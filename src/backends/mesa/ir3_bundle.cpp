#include "backends/mesa/ir3_bundle.hpp"

#include <cstring>

#include "support/error.hpp"

namespace frit::ir3_bundle {
namespace {

constexpr std::string_view magic = "frit ir3 2\n";

/// The parts of a kernel in the order of the format. Each is stored with its length in bytes.
template <class Action>
void each_part(Kernel& kernel, const Action& action) {
  std::vector resources{kernel.resources};
  action(kernel.name);
  action(resources);
  action(kernel.code);
  action(kernel.immediates);
  action(kernel.images);
  action(kernel.textures);
  if (resources.size() != 1) refuse("the ir3 module is damaged");
  kernel.resources = resources[0];
}

}  // namespace

std::string join(std::vector<Kernel> kernels) {
  std::string bytes(magic);
  for (Kernel& kernel : kernels) {
    each_part(kernel, [&](const auto& list) {
      const std::uint64_t length = list.size() * sizeof(list[0]);
      bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
      if (length > 0) bytes.append(reinterpret_cast<const char*>(list.data()), length);
    });
  }
  return bytes;
}

std::vector<Kernel> split(std::string_view bytes) {
  const auto take = [&](std::size_t length) {
    if (length > bytes.size()) refuse("the ir3 module is damaged");
    bytes.remove_prefix(length);
    return bytes.data() - length;
  };
  if (!bytes.starts_with(magic)) refuse("this is no module of ir3 code");
  take(magic.size());
  std::vector<Kernel> kernels;
  while (!bytes.empty()) {
    each_part(kernels.emplace_back(), [&](auto& list) {
      std::uint64_t length = 0;
      std::memcpy(&length, take(sizeof(length)), sizeof(length));
      const char* contents = take(length);
      list.resize(length / sizeof(list[0]));
      if (!list.empty()) std::memcpy(list.data(), contents, list.size() * sizeof(list[0]));
    });
  }
  return kernels;
}

}  // namespace frit::ir3_bundle
