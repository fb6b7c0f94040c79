#include "backends/vulkan/spirv_bundle.hpp"

#include <array>
#include <cstring>

#include "support/error.hpp"

namespace frit::spirv_bundle {
namespace {

using Header = std::array<std::uint32_t, 5>;

}  // namespace

std::string join(const std::vector<Shader>& shaders) {
  std::string bytes;
  for (const auto& [name, addresses, subgroup, float_bytes, code] : shaders) {
    const Header header{addresses, subgroup, float_bytes, static_cast<std::uint32_t>(name.size()),
                        static_cast<std::uint32_t>(code.size())};
    bytes.append(reinterpret_cast<const char*>(header.data()), sizeof(header)).append(name);
    bytes.append(reinterpret_cast<const char*>(code.data()), code.size() * sizeof(std::uint32_t));
  }
  return bytes;
}

std::vector<Shader> split(std::string_view bytes) {
  const auto take = [&](std::size_t size) {
    if (size > bytes.size()) refuse("the compiled Vulkan kernels are cut short");
    const std::string_view part = bytes.substr(0, size);
    bytes.remove_prefix(size);
    return part;
  };
  std::vector<Shader> shaders;
  while (!bytes.empty()) {
    Header header{};
    std::memcpy(header.data(), take(sizeof(header)).data(), sizeof(header));
    const auto [addresses, subgroup, float_bytes, letters, words] = header;
    Shader& shader =
        shaders.emplace_back(Shader{std::string(take(letters)), addresses, subgroup, float_bytes});
    const std::string_view code = take(words * sizeof(std::uint32_t));
    if (code.empty()) refuse("a compiled Vulkan kernel is empty");
    shader.code.resize(words);
    std::memcpy(shader.code.data(), code.data(), code.size());
  }
  return shaders;
}

}  // namespace frit::spirv_bundle
