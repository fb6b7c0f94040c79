#include "backends/cuda/symbols.hpp"

#include <algorithm>

#include "codegen/tokens.hpp"
#include "support/elf.hpp"

namespace frit::foreign {
namespace {

/// Each kernel has a section of its own.
std::set<std::string_view> kernels_of_cubin(std::string_view cubin) {
  constexpr std::string_view prefix = ".text.";
  const ElfFile file(cubin, "the cubin is damaged");
  std::set<std::string_view> symbols;
  for (const Elf64_Shdr& section : file.sections()) {
    const std::string_view name = file.name_of(section);
    if (name.starts_with(prefix)) symbols.insert(name.substr(prefix.size()));
  }
  return symbols;
}

std::set<std::string_view> kernels_of_ptx(std::string_view ptx) {
  constexpr std::string_view marker = ".entry ";
  std::set<std::string_view> symbols;
  for (std::size_t place = ptx.find(marker); place != std::string_view::npos;
       place = ptx.find(marker, place + 1)) {
    const std::string_view rest = ptx.substr(place + marker.size());
    symbols.insert(rest.substr(0, std::ranges::find_if_not(rest, is_word) - rest.begin()));
  }
  return symbols;
}

}  // namespace

std::string find_entry(std::string_view binary, const std::string& name) {
  return choose_entry(ElfFile::is_one(binary) ? kernels_of_cubin(binary) : kernels_of_ptx(binary),
                      name);
}

std::optional<Signature> ptx_signature(std::string_view ptx, const std::string& entry) {
  const Tokens tokens = tokenize(ptx);
  const Tokens start{"entry", entry, "("};
  const auto found = std::search(tokens.begin(), tokens.end(), start.begin(), start.end());
  if (found == tokens.end()) return std::nullopt;
  Signature signature;
  for (const Tokens& item : split_list(found + 2, tokens.end()).first) {
    Parameter& parameter = signature.emplace_back(
        Parameter{.declaration = item.empty() ? "" : item.back(), .any_sign = true});
    if (std::ranges::count(item, "[") > 0) continue;
    for (const DType dtype : {f32, f64, u8, u16, u32}) {
      const std::string type(name_of(dtype));
      if (std::ranges::count(item, type) +
              (is_float(dtype) ? 0 : std::ranges::count(item, "s" + type.substr(1))) ==
          0)
        continue;
      parameter.dtype = dtype;
      parameter.is_pointer = false;
    }
  }
  return signature;
}

}  // namespace frit::foreign
