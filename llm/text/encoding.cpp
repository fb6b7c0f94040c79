// Added tokens, the normalizer, more added tokens, words, and then BPE within each word.
#include <algorithm>

#include "refuse.hpp"
#include "text/tables.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

bool any_plain(const std::vector<bool>& is_plain, std::size_t begin, std::size_t length) {
  if (is_plain.empty()) return false;
  const auto first = is_plain.begin() + static_cast<std::ptrdiff_t>(begin);
  const auto last = first + static_cast<std::ptrdiff_t>(length);
  return std::find(first, last, true) != last;
}

/// Converters disagree on whether these are special.
bool looks_special(std::string_view spelling) {
  return (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
         (spelling.starts_with("<\uff5c") && spelling.ends_with("\uff5c>")) ||
         spelling == "<start_of_turn>" || spelling == "<end_of_turn>";
}

class TextEncoder {
 public:
  TextEncoder(const Tokenizer::Tables& tables, bool parse_special, Tokens& tokens)
      : tables_(tables),
        parse_special_(parse_special),
        tokens_(tokens),
        words_(tables.vocabulary, tables.model) {}

  void encode(std::string_view text, const std::vector<bool>& is_plain) {
    around_added(tables_.raw_finder, text, is_plain, [&](std::size_t begin, std::size_t end) {
      const MarkedText normal =
          tables_.normalizer.apply(text.substr(begin, end - begin), is_plain, begin);
      const std::string_view bytes = normal.bytes;
      around_added(tables_.normalized_finder, bytes, normal.is_plain,
                   [&](std::size_t from, std::size_t to) {
                     encode_stretch(bytes.substr(from, to - from), begin == 0 && from == 0);
                   });
    });
  }

 private:
  /// Appends the added tokens, and gives `take` the bounds of the text between them.
  template <class Take>
  void around_added(const AddedTokenFinder& finder, std::string_view text,
                    const std::vector<bool>& is_plain, const Take& take) {
    std::size_t done = 0;
    for (std::size_t at = 0; const auto* entry = finder.next(text, at);) {
      std::size_t begin = at;
      at += entry->text.size();
      const bool is_special = tables_.vocabulary.kind(entry->token) == TokenKind::special;
      if (is_special && !parse_special_) continue;
      if ((is_special || looks_special(tables_.vocabulary.spelling(entry->token))) &&
          any_plain(is_plain, begin, at - begin))
        continue;
      if (entry->settings.strips_left)
        begin -= trailing_whitespace(text.substr(done, begin - done));
      if (entry->settings.strips_right) at += leading_whitespace(text.substr(at));
      if (done < begin) take(done, begin);
      tokens_.push_back(entry->token);
      done = at;
    }
    if (done < text.size()) take(done, text.size());
  }

  void encode_stretch(std::string_view text, bool is_first) {
    using Prefix = PreTokenizer::Prefix;
    const PreTokenizer& settings = tables_.pre_tokenizer;
    const std::string_view space = settings.marks_spaces ? space_mark : " ";
    std::string spaced = with_replaced(text, " ", space);
    if ((settings.prefix == Prefix::always || (settings.prefix == Prefix::first && is_first)) &&
        !spaced.starts_with(space))
      spaced.insert(0, space);
    encode_words(spaced, settings.patterns);
  }

  void encode_words(std::string_view text, std::span<const Pattern> cuts) {
    if (!cuts.empty())
      return cuts[0].split(text,
                           [&](std::string_view part) { encode_words(part, cuts.subspan(1)); });
    if (!tables_.pre_tokenizer.is_byte_level) return words_.encode(text, tokens_);
    visible_.clear();
    append_visible(text, visible_);
    words_.encode(visible_, tokens_);
  }

  const Tokenizer::Tables& tables_;
  bool parse_special_;
  Tokens& tokens_;
  WordEncoder words_;
  std::string visible_;
};

}  // namespace

MarkedText Normalizer::apply(std::string_view text, const std::vector<bool>& is_plain,
                             std::size_t offset) const {
  MarkedText result;
  if (prepends_mark) result.bytes = space_mark;
  if (!is_plain.empty()) result.is_plain.resize(result.bytes.size());
  for (std::size_t at = 0; at < text.size();) {
    std::size_t length = 1;
    if (marks_spaces && text[at] == ' ') {
      result.bytes += space_mark;
    } else if (composes) {
      length = nfc_segment(text.substr(at));
      append_nfc(text.substr(at, length), result.bytes);
    } else {
      result.bytes += text[at];
    }
    if (!is_plain.empty())
      result.is_plain.resize(result.bytes.size(), any_plain(is_plain, offset + at, length));
    at += length;
  }
  return result;
}

Tokens Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  constexpr std::size_t longest_text = 256 << 20;
  if (text.size() > longest_text)
    refuse("the text has {} bytes, and the tokenizer takes at most 256 MiB", text.size());
  if (const std::size_t valid = utf8_prefix(text); valid < text.size())
    refuse("the text is not UTF-8, at byte {}", valid);
  std::vector<bool> is_plain(options.plain.empty() ? 0 : text.size());
  for (const auto& [begin, end] : options.plain) {
    if (begin > end || end > text.size())
      refuse("the plain range from {} to {} is not within a text of {} bytes", begin, end,
             text.size());
    std::fill_n(is_plain.begin() + static_cast<std::ptrdiff_t>(begin), end - begin, true);
  }
  Tokens tokens = options.add_special ? tables_->first_tokens : Tokens();
  TextEncoder(*tables_, options.parse_special, tokens).encode(text, is_plain);
  if (options.add_special)
    tokens.insert(tokens.end(), tables_->last_tokens.begin(), tables_->last_tokens.end());
  return tokens;
}

}  // namespace frit::llm
