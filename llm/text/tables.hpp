#pragma once

#include <map>

#include "text/added_tokens.hpp"
#include "text/bpe.hpp"
#include "text/pattern.hpp"

namespace frit::llm {

/// Bytes of text, and for each whether it is one of a user's words.
struct MarkedText {
  std::string bytes;
  std::vector<bool> is_plain;
};

/// Acts on each stretch of text between added tokens.
struct Normalizer {
  bool composes = false;  ///< NFC
  bool prepends_mark = false;
  bool marks_spaces = false;

  /// `text` starts at `offset` of `is_plain`, unless that is empty.
  [[nodiscard]] MarkedText apply(std::string_view text, const std::vector<bool>& is_plain = {},
                                 std::size_t offset = 0) const;
};

/// Cuts normalized text into the words that BPE takes.
struct PreTokenizer {
  enum class Prefix { never, first, always };

  bool marks_spaces = false;
  Prefix prefix = Prefix::never;  ///< which stretches get a space, if they start with none
  std::vector<Pattern> patterns;
  bool is_byte_level = false;
};

struct TextDecoder {
  bool is_byte_level = false;
  bool restores_spaces = false;
  bool has_byte_fallback = false;
  bool strips_first_space = false;
};

/// A tokenizer, whichever files it came from.
struct Tokenizer::Tables {
  static constexpr std::size_t most_added_tokens = 1 << 16;

  Vocabulary vocabulary;
  std::map<Token, AddedToken> added;  ///< until `finish` moves them to the finders
  AddedTokenFinder raw_finder, normalized_finder;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  BpeModel model;
  Tokens first_tokens, last_tokens;  ///< around each text
  TextDecoder decoder;
  std::optional<Token> bos, eos;
  Tokens stop_tokens;
  std::string chat_template;

  void add(Token token, const AddedToken& settings);
  void use_byte_level(std::span<const std::string_view> expressions, bool adds_space);
  void use_sentencepiece(bool adds_space);
  /// Puts `bos` and `eos` around each text.
  void surround(bool with_bos, bool with_eos);
  /// The last step of every reader.
  void finish();
};

void read_gguf_tokenizer(const std::string& path, Tokenizer::Tables& tables);
void read_folder_tokenizer(const std::string& folder, Tokenizer::Tables& tables);
void read_tokenizer_json(const std::string& path, Tokenizer::Tables& tables);
void read_sentencepiece(const std::string& path, Tokenizer::Tables& tables);

}  // namespace frit::llm
