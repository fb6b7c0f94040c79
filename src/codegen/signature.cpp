#include "codegen/signature.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "codegen/tokens.hpp"
#include "support/dtype.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::foreign {
namespace {

/// A name that has several meanings, as under #if, has none here.
using Aliases = std::map<std::string, std::optional<Tokens>>;

Aliases find_aliases(const Tokens& tokens) {
  Aliases aliases;
  std::string guarded;  // the macro of the last #ifndef, whose definition is only a default
  const auto add = [&](const std::string& name, Tokens meaning) {
    const auto [entry, added] = aliases.emplace(name, meaning);
    if (!added && entry->second != meaning && name != guarded) entry->second.reset();
  };
  for (auto token = tokens.begin(); tokens.end() - token > 3; ++token) {
    if (token[0] == "#" && token[1] == "ifndef") guarded = token[2];
    if (token[0] == "#" && token[1] == "define")
      add(token[2], {token + 3, std::find(token + 3, tokens.end(), "\n")});
    if (token[0] == "using" && token[2] == "=")
      add(token[1], {token + 3, std::find(token + 3, tokens.end(), ";")});
    if (token[0] != "typedef") continue;
    const auto end = std::find(token + 2, tokens.end(), ";");
    add(end[-1], {token + 1, end - 1});
  }
  return aliases;
}

void expand(const std::string& token, const Aliases& aliases, int depth, Tokens& out) {
  constexpr int deepest = 4;
  const auto found = aliases.find(token);
  if (found == aliases.end() || depth == deepest) return out.push_back(token);
  for (const std::string& part : found->second.value_or(Tokens{"?"}))
    expand(part, aliases, depth + 1, out);
}

std::optional<DType> type_named(const Tokens& words) {
  static const std::map<std::string, DType> named{
      {"float", f32},  {"double", f64},    {"bool", boolean}, {"_Bool", boolean},
      {"half", f16},   {"__half", f16},    {"_Float16", f16}, {"__nv_bfloat16", bf16},
      {"int8_t", i8},  {"int16_t", i16},   {"int32_t", i32},  {"int64_t", i64},
      {"uint8_t", u8}, {"uint16_t", u16},  {"uint32_t", u32}, {"uint64_t", u64},
      {"size_t", u64}, {"ptrdiff_t", i64}, {"uchar", u8},     {"ushort", u16},
      {"uint", u32},   {"ulong", u64}};
  static const std::map<std::string, std::size_t> integer_words{
      {"char", 1}, {"short", 2}, {"long", 8}, {"int", 0}, {"signed", 0}, {"unsigned", 0}};
  if (words.size() == 1 && named.contains(words[0])) return named.at(words[0]);
  std::size_t bytes = 0;
  for (const std::string& word : words) {
    if (!integer_words.contains(word)) return std::nullopt;
    bytes = std::max(bytes, integer_words.at(word));
  }
  if (words.empty()) return std::nullopt;
  return (std::ranges::count(words, "unsigned") > 0 ? unsigned_type
                                                    : signed_type)(bytes == 0 ? 4 : bytes);
}

Parameter parse_parameter(const Tokens& declared, const Aliases& aliases) {
  static const std::set<std::string> qualifiers{
      "const", "volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__",
      "std",   ":",        "__global", "global",     "__constant",   "constant"};
  const bool spells_pointer =
      std::ranges::count(declared, "*") + std::ranges::count(declared, "[") > 0;
  Parameter parameter;
  Tokens tokens;
  for (const std::string& token : declared) {
    parameter.declaration +=
        (parameter.declaration.empty() || !is_word(token[0]) ? "" : " ") + token;
    // Beside an alias of a pointer, `const` is about the pointer and not its elements.
    if (token != "const" || spells_pointer) expand(token, aliases, 0, tokens);
  }
  const auto star = std::ranges::find_if(
      tokens, [](const std::string& token) { return token == "*" || token == "["; });
  Tokens words(tokens.begin(), star);
  const auto has = [&](const std::string& word) {
    return std::ranges::count(words, word) + std::ranges::count(words, "__" + word) > 0;
  };
  if (has("image2d_t")) {
    parameter.is_pointer = true;
    parameter.read_only = !has("write_only") && !has("read_write");
    return parameter;
  }
  const bool is_const = has("const") || has("constant");
  std::erase_if(words, [](const std::string& word) { return qualifiers.contains(word); });
  const bool ends_in_name =
      (star == tokens.end() || *star == "[") && words.size() > 1 && !type_named({words.back()});
  if (ends_in_name) words.pop_back();
  const bool indirect = std::ranges::count(tokens, "*") + std::ranges::count(tokens, "[") > 1;
  if (!indirect) parameter.dtype = type_named(words);
  if (star != tokens.end() || parameter.dtype) parameter.is_pointer = star != tokens.end();
  parameter.read_only = is_const && star != tokens.end() && !indirect;
  // A plain char stands for bytes of either sign.
  parameter.any_sign = words == Tokens{"char"};
  return parameter;
}

}  // namespace

std::optional<Signature> source_signature(std::string_view source, const std::string& name) {
  const Tokens tokens = tokenize(source);
  const Aliases aliases = find_aliases(tokens);
  std::optional<Signature> signature;
  for (auto token = tokens.begin(); tokens.end() - token > 2; ++token) {
    if (token[0] != name || token[1] != "(") continue;
    const auto [items, after] = split_list(token + 1, tokens.end());
    if (after == tokens.end() || *after != "{") continue;
    if (signature || std::find(token, after, "#") != after) return std::nullopt;
    signature.emplace();
    for (const Tokens& item : items) {
      Tokens expanded;
      for (const std::string& word : item) expand(word, aliases, 0, expanded);
      if (std::ranges::count(expanded, ",") > 0) return std::nullopt;
      signature->push_back(parse_parameter(item, aliases));
    }
  }
  return signature;
}

std::string choose_entry(std::set<std::string_view> symbols, const std::string& name) {
  if (symbols.contains(name)) return name;
  const std::string prefix = fmt::format("_Z{}{}", name.size(), name);
  std::erase_if(symbols, [&](std::string_view symbol) { return !symbol.starts_with(prefix); });
  if (symbols.size() > 1)
    refuse("the code has {} kernels named '{}'; give the mangled name, such as {}", symbols.size(),
           name, *symbols.begin());
  return symbols.empty() ? name : std::string(*symbols.begin());
}

}  // namespace frit::foreign
