#include "text/tables.hpp"

#include <algorithm>
#include <utility>

#include "refuse.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

/// Files often name only one of these as their end. Gemma's "</s>" is HTML, so it is not here.
constexpr std::string_view ends_of_turns[]{
    "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>",    "<|eom_id|>",
    "<|im_end|>",    "<|end|>",         "<end_of_turn>", "<eos>"};

}  // namespace

void Tokenizer::Tables::add(Token token, const AddedToken& settings) {
  added[token] = settings;
  if (added.size() > most_added_tokens) refuse("it has over {} added tokens", most_added_tokens);
}

void Tokenizer::Tables::use_byte_level(std::span<const std::string_view> expressions,
                                       bool adds_space) {
  for (const std::string_view expression : expressions)
    pre_tokenizer.patterns.emplace_back(expression);
  if (adds_space) pre_tokenizer.prefix = PreTokenizer::Prefix::always;
  pre_tokenizer.is_byte_level = decoder.is_byte_level = true;
}

void Tokenizer::Tables::use_sentencepiece(bool adds_space) {
  normalizer = {.prepends_mark = adds_space, .marks_spaces = true};
  model.has_byte_fallback = model.fuses_unknown = true;
  decoder = {.restores_spaces = true, .has_byte_fallback = true, .strips_first_space = adds_space};
}

void Tokenizer::Tables::surround(bool with_bos, bool with_eos) {
  if ((with_bos && !bos) || (with_eos && !eos))
    refuse("it adds a first or last token to each text, but names none");
  if (with_bos) first_tokens = {*bos};
  if (with_eos) last_tokens = {*eos};
}

void Tokenizer::Tables::finish() {
  if (vocabulary.size() == 0) refuse("it has no tokens");
  if (utf8_prefix(chat_template) < chat_template.size()) refuse("its chat template is not UTF-8");
  if (!model.scores.empty()) model.scores.resize(vocabulary.size());
  if (eos) stop_tokens.push_back(*eos);
  std::vector<AddedTokenFinder::Entry> raw, normalized;
  for (const auto& [token, settings] : std::exchange(added, {})) {
    const std::string_view spelling = vocabulary.spelling(token);
    if (spelling.empty()) continue;
    if (utf8_prefix(spelling) < spelling.size()) refuse("the added token {} is not UTF-8", token);
    if (std::ranges::count(ends_of_turns, spelling) > 0) stop_tokens.push_back(token);
    if (settings.stage == AddedToken::Stage::raw) {
      raw.push_back({std::string(spelling), token, settings});
    } else if (settings.stage == AddedToken::Stage::normalized) {
      normalized.push_back({normalizer.apply(spelling).bytes, token, settings});
    } else {
      normalized.push_back({with_replaced(spelling, " ", space_mark), token, settings});
    }
  }
  raw_finder = AddedTokenFinder(std::move(raw));
  normalized_finder = AddedTokenFinder(std::move(normalized));
  std::ranges::sort(stop_tokens);
  stop_tokens.erase(std::unique(stop_tokens.begin(), stop_tokens.end()), stop_tokens.end());
}

}  // namespace frit::llm
