#include "compiler/user_code.hpp"

#include <algorithm>
#include <cctype>

#include "codegen/tokens.hpp"
#include "compiler/registry.hpp"
#include "support/error.hpp"

namespace frit::foreign {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

bool is_identifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_word);
}

}  // namespace

Code::Code(std::string_view code, std::string name,
           const std::map<std::string, std::string>& defines, const Target& target)
    : kernel_{std::move(name)} {
  if (!is_identifier(kernel_.name)) refuse("'{}' is not the name of a function", kernel_.name);
  toolchain_ = backend_for(target).toolchain(target, kernel_.name);
  if (code.starts_with(byte_order_mark)) code.remove_prefix(byte_order_mark.size());
  kernel_.is_source = !toolchain_->is_binary(code, kernel_.name);
  if (!kernel_.is_source) {
    if (!defines.empty())
      refuse("the kernel '{}' is already compiled, so it takes no defines", kernel_.name);
    kernel_.code = code;
    signature_ = toolchain_->binary_signature(kernel_);
    return;
  }
  for (const auto& [macro, meaning] : defines) {
    if (!is_identifier(macro) || meaning.find('\n') != std::string::npos)
      refuse("'{}' is not a name with a definition of one line", macro);
    kernel_.code += fmt::format("#define {} {}\n", macro, meaning);
  }
  kernel_.code += fmt::format("#line 1 \"{}\"\n{}\n", kernel_.name, code);
  signature_ = source_signature(kernel_.code, kernel_.name);
}

Binary Code::build(const std::optional<ArgumentTypes>& types) const {
  try {
    return toolchain_->build(kernel_, types);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    refuse("cannot build the kernel '{}': {}", kernel_.name, error.what());
  }
}

}  // namespace frit::foreign
