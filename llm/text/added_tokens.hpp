#pragma once

#include <frit/tokenizer.hpp>

namespace frit::llm {

/// A token that is found by its spelling, before the text is cut into words.
struct AddedToken {
  enum class Stage : std::uint8_t {
    raw,
    normalized,  ///< both the text and the spelling pass through the normalizer
    piece,       ///< the text does, and the spelling is one of SentencePiece's
  };

  Stage stage = Stage::raw;
  bool strips_left = false;  ///< it swallows the whitespace before it
  bool strips_right = false;
};

class AddedTokenFinder {
 public:
  struct Entry {
    std::string text;
    Token token;
    AddedToken settings;
  };

  AddedTokenFinder() = default;
  /// No text may be empty.
  explicit AddedTokenFinder(std::vector<Entry> entries);

  /// The longest entry at the first place from `at` on that has one, to which it moves `at`.
  const Entry* next(std::string_view text, std::size_t& at) const;

 private:
  [[nodiscard]] const Entry* longest_prefix(std::string_view text) const;

  std::vector<Entry> entries_;  ///< in the order of their texts
  std::vector<bool> is_first_byte_ = std::vector<bool>(256);
};

}  // namespace frit::llm
