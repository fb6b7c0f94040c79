#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace frit::llm {

/// The regular expressions that cut text into words, as the models' files spell them. Each takes
/// linear time, which one from a file might not.
namespace patterns {
inline constexpr std::string_view gpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view llama3 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view qwen2 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view tekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view digit = R"(\p{N})";
inline constexpr std::string_view digits = R"(\p{N}+)";
inline constexpr std::string_view marked_word = R"(\x{2581}[^\x{2581}]*)";
}  // namespace patterns

class Pattern {
 public:
  explicit Pattern(std::string_view expression);

  /// Gives each match, and each stretch between matches, of valid UTF-8.
  void split(std::string_view text, const std::function<void(std::string_view)>& take) const;

 private:
  std::shared_ptr<void> code_;
  std::shared_ptr<void> limits_;
};

}  // namespace frit::llm
