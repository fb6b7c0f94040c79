#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// Text and the tokens of language models.
namespace frit::llm {

using Token = std::int32_t;
using Tokens = std::vector<Token>;

struct EncodeOptions {
  /// Adds what the model expects around a text, such as its first token.
  bool add_special = true;
  /// Whether the spelling of a special token, such as "<|im_end|>", gives that token.
  bool parse_special = true;
  /// Ranges of bytes, as begin and end, that hold a user's words. No special token overlaps one,
  /// nor does an added token that is spelled like one, as "<|fim_prefix|>" is.
  std::vector<std::pair<std::size_t, std::size_t>> plain;
};

/// Byte-level BPE or SentencePiece. Copies share their tables, and any thread may use one.
class Tokenizer {
 public:
  /// Reads the tokenizer of a GGUF file or a Hugging Face folder.
  explicit Tokenizer(const std::string& path);

  /// Text that is not UTF-8 is an InputError.
  [[nodiscard]] Tokens encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Gives UTF-8, with U+FFFD for bytes that are not. Special tokens are left out unless asked for.
  [[nodiscard]] std::string decode(std::span<const Token> tokens, bool keep_special = false) const;

  [[nodiscard]] std::int64_t size() const;
  /// A token as the vocabulary spells it.
  [[nodiscard]] std::string spelling(Token token) const;
  [[nodiscard]] Tokens special_tokens() const;
  [[nodiscard]] std::optional<Token> bos() const;
  [[nodiscard]] std::optional<Token> eos() const;
  /// The tokens with which the model ends a text or its turn in a chat.
  [[nodiscard]] Tokens stop_tokens() const;
  /// The model's Jinja template for chats, or nothing.
  [[nodiscard]] std::string chat_template() const;

  struct Tables;

 private:
  friend class TextStream;

  std::shared_ptr<const Tables> tables_;
};

/// Decodes a token at a time, and never cuts a character. It leaves out special tokens.
class TextStream {
 public:
  /// The text continues that of `before`, so it keeps a leading space that `decode` would drop.
  explicit TextStream(Tokenizer tokenizer, std::span<const Token> before = {});

  /// The characters that this token completes. An id past the tokenizer's has no text, since models
  /// pad their vocabularies.
  std::string add(Token token);
  /// U+FFFD for a character that was left unfinished.
  std::string finish();

 private:
  friend class Tokenizer;

  void append(Token token, bool keep_special, std::string& text);

  Tokenizer tokenizer_;
  std::string pending_;
  bool is_at_start_ = true;
};

}  // namespace frit::llm
