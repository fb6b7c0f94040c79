#pragma once

#include <frit/tokenizer.hpp>

#include "text/flat_index.hpp"

namespace frit::llm {

inline constexpr Token no_token = FlatIndex::absent;

enum class TokenKind : std::uint8_t {
  unused,  ///< pads the vocabulary, and has no text
  normal,
  added,  ///< has text, but only its whole spelling gives it
  special,
};

/// The spelling of each token, and the token of each spelling.
class Vocabulary {
 public:
  static constexpr std::int64_t most_tokens = 1 << 20;
  static constexpr std::size_t longest_spelling = 1024;

  void reserve(std::int64_t tokens, std::size_t bytes);
  /// Ids may come in any order. `find` knows of the token after the next `index`.
  void set(std::int64_t id, std::string_view spelling, TokenKind kind);
  void set_kind(Token token, TokenKind kind) { pieces_[token].kind = kind; }
  void index();

  [[nodiscard]] Token size() const { return static_cast<Token>(pieces_.size()); }
  [[nodiscard]] bool has(std::int64_t id) const { return id >= 0 && id < size(); }
  [[nodiscard]] TokenKind kind(Token token) const { return pieces_[token].kind; }
  [[nodiscard]] std::string_view spelling(Token token) const {
    return {letters_.data() + pieces_[token].begin, pieces_[token].length};
  }
  /// The first token with this spelling, or `no_token`.
  [[nodiscard]] Token find(std::string_view spelling) const;

 private:
  struct Piece {
    std::uint32_t begin = 0;
    std::uint16_t length = 0;
    TokenKind kind = TokenKind::unused;
  };

  std::string letters_;
  std::vector<Piece> pieces_;
  FlatIndex index_;
};

}  // namespace frit::llm
