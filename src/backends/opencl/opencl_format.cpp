#include "backends/opencl/opencl_format.hpp"

#include <algorithm>
#include <array>
#include <sstream>

#include "support/error.hpp"

namespace frit::opencl_format {
namespace {

constexpr std::array<std::string_view, 6> kind_names{"number", "span",  "buffer",
                                                     "image",  "local", "tensor"};
constexpr std::string_view users_mark = "options ";

Parameter parse_parameter(std::string word) {
  std::ranges::replace(word, '/', ' ');
  std::istringstream fields(word);
  std::string kind, dtype, constant;
  fields >> kind;
  const auto* const found = std::ranges::find(kind_names, kind);
  if (found == kind_names.end()) refuse("a kernel has a parameter of the unknown kind '{}'", kind);
  Parameter parameter{static_cast<Kind>(found - kind_names.begin())};
  if (parameter.kind == Kind::number) fields >> parameter.bytes;
  fields >> parameter.shape.width >> parameter.shape.height >> dtype >> constant;
  parameter.shape.dtype = dtype == name_of(f16) ? f16 : f32;
  parameter.constant = !constant.empty();
  return parameter;
}

}  // namespace

std::string to_string(const Entry& entry) {
  std::string text = entry.name;
  for (const auto& [kind, bytes, shape, constant] : entry.parameters) {
    text += fmt::format(" {}", kind_names.at(static_cast<std::size_t>(kind)));
    if (kind == Kind::number) text += fmt::format("/{}", bytes);
    if (shape.width > 0) {
      text += fmt::format("/{}/{}/{}{}", shape.width, shape.height, name_of(shape.dtype),
                          constant ? "/constant" : "");
    }
  }
  return text;
}

Entry parse_entry(std::string_view text) {
  std::istringstream words{std::string(text)};
  Entry entry;
  words >> entry.name;
  for (std::string word; words >> word;) entry.parameters.push_back(parse_parameter(word));
  return entry;
}

bool is_binary(std::string_view code) {
  return code.substr(0, code.find_last_not_of('\0') + 1).find('\0') != std::string_view::npos ||
         (code.find("\n.version ") != std::string_view::npos &&
          code.find(".entry ") != std::string_view::npos);
}

std::string users_module(std::string_view code, std::string_view options) {
  return std::string(users_mark).append(options).append(1, '\0').append(code);
}

std::optional<std::pair<std::string_view, std::string_view>> split_users_module(
    std::string_view module) {
  const std::size_t end = module.find('\0');
  if (!module.starts_with(users_mark) || end == std::string_view::npos) return std::nullopt;
  return std::pair(module.substr(end + 1),
                   module.substr(users_mark.size(), end - users_mark.size()));
}

}  // namespace frit::opencl_format
