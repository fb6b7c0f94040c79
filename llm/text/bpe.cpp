#include "text/bpe.hpp"

#include <algorithm>

#include "refuse.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

constexpr int token_bits = 20;
static_assert(Vocabulary::most_tokens == 1 << token_bits);

std::uint64_t pair_key(Token left, Token right) {
  return std::uint64_t(left) << token_bits | std::uint64_t(right);
}

}  // namespace

Merges::Merges(std::int64_t capacity) {
  if (capacity > most_merges)
    refuse("it has {} merges, and the limit is {}", capacity, most_merges);
  entries_.reserve(capacity);
  index_ = FlatIndex(capacity);
}

void Merges::add(const Vocabulary& vocabulary, std::string_view pair) {
  const std::size_t space = pair.find(' ', 1);
  if (space == pair.npos) refuse("the merge '{}' is not two tokens", excerpt(pair));
  add(vocabulary, pair.substr(0, space), pair.substr(space + 1));
}

void Merges::add(const Vocabulary& vocabulary, std::string_view left, std::string_view right) {
  const Token first = vocabulary.find(left);
  const Token second = vocabulary.find(right);
  const Token joined = vocabulary.find(joined_.assign(left).append(right));
  if (std::min({first, second, joined}) == no_token)
    refuse("the merge '{} {}' needs a token that the vocabulary lacks", excerpt(left),
           excerpt(right));
  const std::uint64_t key = pair_key(first, second);
  index_.slot(key, [&](std::int32_t rank) { return entries_[rank] >> token_bits == key; }) =
      static_cast<std::int32_t>(entries_.size());
  entries_.push_back(key << token_bits | joined);
}

std::int32_t Merges::rank(Token left, Token right) const {
  const std::uint64_t key = pair_key(left, right);
  return index_.find(key, [&](std::int32_t rank) { return entries_[rank] >> token_bits == key; });
}

Token Merges::result(std::int32_t rank) const {
  return static_cast<Token>(entries_[rank] % Vocabulary::most_tokens);
}

Token WordEncoder::normal_token(std::string_view spelling) const {
  const Token token = vocabulary_.find(spelling);
  return token != no_token && vocabulary_.kind(token) == TokenKind::normal ? token : no_token;
}

void WordEncoder::append_unknown(std::string_view character, bool follows_unknown,
                                 Tokens& tokens) const {
  if (model_.has_byte_fallback) {
    const std::size_t before = tokens.size();
    for (const unsigned char byte : character)
      tokens.push_back(normal_token(fmt::format("<0x{:02X}>", byte)));
    if (std::find(tokens.begin() + before, tokens.end(), no_token) == tokens.end()) return;
    tokens.resize(before);
  }
  if (model_.unknown != no_token && !(follows_unknown && model_.fuses_unknown))
    tokens.push_back(model_.unknown);
}

void WordEncoder::split_characters() {
  symbols_.clear();
  const auto add = [&](Token token, std::uint32_t begin, std::uint32_t end) {
    const auto index = static_cast<std::int32_t>(symbols_.size());
    symbols_.push_back({token, begin, end, index - 1, index + 1});
  };
  Tokens stand_ins;
  for (std::uint32_t begin = 0, end = 0; begin < word_.size(); begin = end) {
    end = begin + character_bytes(word_[begin]);
    const std::string_view character = word_.substr(begin, end - begin);
    const Token token = normal_token(character);
    // With scores, an unknown character may yet become part of a token.
    if (token != no_token || !model_.scores.empty()) {
      add(token, begin, end);
      continue;
    }
    stand_ins.clear();
    append_unknown(character, !symbols_.empty() && symbols_.back().token == model_.unknown,
                   stand_ins);
    for (std::uint32_t at = begin; const Token stand_in : stand_ins) add(stand_in, begin, ++at);
  }
  if (!symbols_.empty()) symbols_.back().next = -1;
}

void WordEncoder::propose(std::int32_t left) {
  if (left < 0 || symbols_[left].next < 0) return;
  const Symbol& first = symbols_[left];
  const Symbol& second = symbols_[first.next];
  if (model_.scores.empty()) {
    const std::int32_t rank = model_.merges.rank(first.token, second.token);
    if (rank < 0) return;
    const Token token = model_.merges.result(rank);
    // Text that was to stay text must not reach a special token by this way.
    if (vocabulary_.kind(token) == TokenKind::special) return;
    heap_.push_back({static_cast<float>(rank), left, second.end, token});
  } else {
    const Token token = normal_token(word_.substr(first.begin, second.end - first.begin));
    if (token == no_token) return;
    heap_.push_back({-model_.scores[token], left, second.end, token});
  }
  std::push_heap(heap_.begin(), heap_.end());
}

void WordEncoder::join_all() {
  for (std::int32_t left = 0; left < std::ssize(symbols_); ++left) propose(left);
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end());
    const Candidate best = heap_.back();
    heap_.pop_back();
    Symbol& first = symbols_[best.left];
    if (first.end == 0 || first.next < 0 || symbols_[first.next].end != best.end) continue;
    Symbol& second = symbols_[first.next];
    first = {best.token, first.begin, best.end, first.previous, second.next};
    second.end = 0;
    if (first.next >= 0) symbols_[first.next].previous = best.left;
    propose(first.previous);
    propose(best.left);
  }
}

void WordEncoder::encode(std::string_view word, Tokens& tokens) {
  if (model_.takes_whole_words) {
    if (const Token token = normal_token(word); token != no_token) return tokens.push_back(token);
  }
  word_ = word;
  split_characters();
  join_all();
  bool follows_unknown = false;
  for (const Symbol& symbol : symbols_) {
    if (symbol.end == 0) continue;
    if (symbol.token != no_token) {
      tokens.push_back(symbol.token);
    } else {
      append_unknown(word.substr(symbol.begin, symbol.end - symbol.begin), follows_unknown, tokens);
    }
    follows_unknown = symbol.token == no_token;
  }
}

}  // namespace frit::llm
