#include <charconv>
#include <utility>

#include "refuse.hpp"
#include "text/tables.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

std::string token_bytes(const TextDecoder& decoder, std::string_view spelling) {
  if (decoder.is_byte_level) return bytes_of_visible(spelling);
  if (decoder.has_byte_fallback && spelling.size() == 6 && spelling.starts_with("<0x") &&
      spelling.ends_with('>')) {
    unsigned char byte = 0;
    if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5])
      return std::string(1, static_cast<char>(byte));
  }
  return decoder.restores_spaces ? with_replaced(spelling, space_mark, " ") : std::string(spelling);
}

}  // namespace

TextStream::TextStream(Tokenizer tokenizer, std::span<const Token> before)
    : tokenizer_(std::move(tokenizer)) {
  for (const Token token : before) add(token);
}

void TextStream::append(Token token, bool keep_special, std::string& text) {
  const Tokenizer::Tables& tables = *tokenizer_.tables_;
  if (token < 0) throw IndexError(fmt::format("the token {} is negative", token));
  if (!tables.vocabulary.has(token)) return;
  const TokenKind kind = tables.vocabulary.kind(token);
  if (kind == TokenKind::unused || (kind == TokenKind::special && !keep_special)) return;
  pending_ += token_bytes(tables.decoder, tables.vocabulary.spelling(token));
  if (is_at_start_ && !pending_.empty()) {
    if (tables.decoder.strips_first_space && pending_[0] == ' ') pending_.erase(0, 1);
    is_at_start_ = false;
  }
  pending_.erase(0, append_characters(pending_, text));
}

std::string TextStream::add(Token token) {
  std::string text;
  append(token, false, text);
  return text;
}

std::string TextStream::finish() { return repaired_utf8(std::exchange(pending_, {})); }

std::string Tokenizer::decode(std::span<const Token> tokens, bool keep_special) const {
  TextStream stream(*this);
  std::string text;
  for (const Token token : tokens) stream.append(token, keep_special, text);
  return text + stream.finish();
}

}  // namespace frit::llm
