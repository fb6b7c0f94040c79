#pragma once

#include "text/vocabulary.hpp"

namespace frit::llm {

/// The ranked pairs of tokens that BPE joins.
class Merges {
 public:
  static constexpr std::int64_t most_merges = 1 << 22;

  explicit Merges(std::int64_t capacity = 0);

  /// Takes the two spellings with a space between them. Earlier pairs are joined first.
  void add(const Vocabulary& vocabulary, std::string_view pair);
  void add(const Vocabulary& vocabulary, std::string_view left, std::string_view right);

  /// Negative for a pair that stays apart.
  [[nodiscard]] std::int32_t rank(Token left, Token right) const;
  [[nodiscard]] Token result(std::int32_t rank) const;

 private:
  std::vector<std::uint64_t> entries_;  ///< left, right and result, of 20 bits each
  FlatIndex index_;
  std::string joined_;
};

/// How a word becomes tokens.
struct BpeModel {
  Merges merges;
  /// SentencePiece has these in place of merges: it joins whatever spells the best token.
  std::vector<float> scores;
  bool takes_whole_words = false;  ///< a word that is a token needs no merges
  bool has_byte_fallback = false;  ///< an unknown character becomes tokens such as <0x0A>
  bool fuses_unknown = false;
  Token unknown = no_token;  ///< without it, an unknown character is dropped
};

/// Holds the working memory of one call, from word to word.
class WordEncoder {
 public:
  WordEncoder(const Vocabulary& vocabulary, const BpeModel& model)
      : vocabulary_(vocabulary), model_(model) {}

  void encode(std::string_view word, Tokens& tokens);

 private:
  struct Symbol {
    Token token;
    std::uint32_t begin, end;  ///< in the word. `end` is zero once it has joined the one before
    std::int32_t previous, next;
  };
  struct Candidate {
    float cost;
    std::int32_t left;
    std::uint32_t end;  ///< of the right symbol, which shows whether the pair still exists
    Token token;

    bool operator<(const Candidate& other) const {
      return cost != other.cost ? cost > other.cost : left > other.left;
    }
  };

  [[nodiscard]] Token normal_token(std::string_view spelling) const;
  void append_unknown(std::string_view character, bool follows_unknown, Tokens& tokens) const;
  void split_characters();
  void propose(std::int32_t left);
  void join_all();

  const Vocabulary& vocabulary_;
  const BpeModel& model_;
  std::string_view word_;
  std::vector<Symbol> symbols_;
  std::vector<Candidate> heap_;
};

}  // namespace frit::llm
