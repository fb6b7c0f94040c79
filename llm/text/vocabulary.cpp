#include "text/vocabulary.hpp"

#include "refuse.hpp"

namespace frit::llm {

void Vocabulary::reserve(std::int64_t tokens, std::size_t bytes) {
  if (tokens > most_tokens) refuse("it has {} tokens, and the limit is {}", tokens, most_tokens);
  pieces_.reserve(tokens);
  letters_.reserve(bytes);
}

void Vocabulary::set(std::int64_t id, std::string_view spelling, TokenKind kind) {
  if (id < 0 || id >= most_tokens)
    refuse("a token has the id {}, and ids are from 0 to {}", id, most_tokens - 1);
  if (spelling.size() > longest_spelling)
    refuse("token {} has {} bytes, and the limit is {}", id, spelling.size(), longest_spelling);
  if (id >= size()) pieces_.resize(id + 1);
  pieces_[id] = {static_cast<std::uint32_t>(letters_.size()),
                 static_cast<std::uint16_t>(spelling.size()), kind};
  letters_ += spelling;
}

void Vocabulary::index() {
  index_ = FlatIndex();  // so that two are never held
  index_ = FlatIndex(pieces_.size());
  for (Token token = 0; token < size(); ++token) {
    const std::string_view text = spelling(token);
    if (text.empty() || kind(token) == TokenKind::unused) continue;
    Token& slot = index_.slot(std::hash<std::string_view>()(text),
                              [&](Token other) { return spelling(other) == text; });
    if (slot == no_token) slot = token;
  }
}

Token Vocabulary::find(std::string_view text) const {
  return index_.find(std::hash<std::string_view>()(text),
                     [&](Token token) { return spelling(token) == text; });
}

}  // namespace frit::llm
