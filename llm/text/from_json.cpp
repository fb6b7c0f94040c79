// tokenizer.json, the file of Hugging Face's tokenizers.
#include <algorithm>

#include "refuse.hpp"
#include "text/tokenizer_files.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

using Step = const nlohmann::json&;

[[noreturn]] void refuse_step(std::string_view role, Step step) {
  refuse("frit lacks the {} {}, as set here: {}", role, excerpt(json_text(step, "type")),
         excerpt(step.dump()));
}

/// `list` is the key under which a Sequence has its steps.
void each_step(Step step, const std::string& list, const std::function<void(Step)>& take) {
  if (step.is_null()) return;
  if (json_text(step, "type") != "Sequence") return take(step);
  for (Step inner : step.at(list)) each_step(inner, list, take);
}

bool replaces(Step step, std::string_view from, std::string_view to) {
  return json_text(step, "type") == "Replace" &&
         json_text(json_member(step, "pattern"), "String") == from &&
         json_text(step, "content") == to;
}

void read_normalizer(Step step, Normalizer& normalizer) {
  const std::string type = json_text(step, "type");
  if (type == "NFC") {
    normalizer.composes = true;
  } else if (type == "Prepend" && json_text(step, "prepend") == space_mark &&
             !normalizer.prepends_mark) {
    normalizer.prepends_mark = true;
  } else if (replaces(step, " ", space_mark)) {
    normalizer.marks_spaces = true;
  } else {
    refuse_step("normalizer", step);
  }
}

bool read_split(Step step, Tokenizer::Tables& tables) {
  constexpr std::string_view known[]{patterns::gpt2, patterns::llama3, patterns::qwen2,
                                     patterns::tekken};
  if (json_flag(step, "invert")) return false;
  // Gemma splits at spaces, of which its normalizer has left none.
  if (json_text(step.at("pattern"), "String") == " ") return tables.normalizer.marks_spaces;
  const std::string expression = json_text(step.at("pattern"), "Regex");
  if (json_text(step, "behavior") != "Isolated" || std::ranges::count(known, expression) == 0)
    return false;
  tables.pre_tokenizer.patterns.emplace_back(expression);
  return true;
}

bool read_metaspace(Step step, PreTokenizer& words) {
  using Prefix = PreTokenizer::Prefix;
  const std::string scheme = json_text(step, "prepend_scheme");
  if (scheme == "never" || !json_flag(step, "add_prefix_space", true)) {
    words.prefix = Prefix::never;
  } else if (scheme == "first") {
    words.prefix = Prefix::first;
  } else if (scheme == "always" || scheme.empty()) {
    words.prefix = Prefix::always;
  } else {
    return false;
  }
  words.marks_spaces = true;
  if (json_flag(step, "split", true)) words.patterns.emplace_back(patterns::marked_word);
  return json_text(step, "replacement") == space_mark;
}

/// Whether frit has this step, in this place.
bool read_pre_tokenizer(Step step, Tokenizer::Tables& tables) {
  constexpr std::size_t most_patterns = 8;
  PreTokenizer& words = tables.pre_tokenizer;
  const std::string type = json_text(step, "type");
  const bool is_first = words.patterns.empty() && !words.marks_spaces;
  if (words.is_byte_level || words.patterns.size() == most_patterns) return false;
  if (type == "Split") return read_split(step, tables);
  if (type == "Metaspace") return is_first && read_metaspace(step, words);
  if (type == "Digits") {
    const bool is_each = json_flag(step, "individual_digits");
    words.patterns.emplace_back(is_each ? patterns::digit : patterns::digits);
    return true;
  }
  if (type != "ByteLevel") return false;
  words.is_byte_level = true;
  if (json_flag(step, "use_regex", true)) words.patterns.emplace_back(patterns::gpt2);
  if (!json_flag(step, "add_prefix_space")) return true;
  words.prefix = PreTokenizer::Prefix::always;
  return is_first;
}

void read_post_processor(Step step, Tokenizer::Tables& tables) {
  constexpr std::size_t most_around = 64;
  const std::string type = json_text(step, "type");
  if (type == "ByteLevel") return;  // It changes only offsets.
  if (type != "TemplateProcessing") refuse_step("post-processor", step);
  Tokens before;
  int texts = 0;
  for (Step part : step.at("single")) {
    if (part.contains("Sequence")) {
      ++texts;
      continue;
    }
    const std::string name = json_text(part.at("SpecialToken"), "id");
    for (const nlohmann::json& value : step.at("special_tokens").at(name).at("ids")) {
      const std::int64_t id = json_id(value);
      if (!tables.vocabulary.has(id)) refuse("the post-processor adds the unknown token {}", id);
      (texts == 0 ? before : tables.last_tokens).push_back(static_cast<Token>(id));
      if (before.size() + tables.first_tokens.size() + tables.last_tokens.size() > most_around)
        refuse("the post-processor adds over {} tokens", most_around);
    }
  }
  if (texts != 1) refuse_step("post-processor", step);
  tables.first_tokens.insert(tables.first_tokens.begin(), before.begin(), before.end());
}

/// ByteLevel alone, or some of Replace, ByteFallback, Fuse and Strip, in that order.
void read_decoder(Step steps, TextDecoder& decoder) {
  enum { start, replaced, bytes, fused, end } stage = start;
  each_step(steps, "decoders", [&](Step step) {
    const std::string type = json_text(step, "type");
    if (type == "ByteLevel" && stage == start) {
      decoder.is_byte_level = true;
      stage = end;
    } else if (replaces(step, space_mark, " ") && stage == start) {
      decoder.restores_spaces = true;
      stage = replaced;
    } else if (type == "ByteFallback" && stage < bytes) {
      decoder.has_byte_fallback = true;
      stage = bytes;
    } else if (type == "Fuse" && stage < fused) {
      stage = fused;
    } else if (type == "Strip" && stage == fused && json_text(step, "content") == " " &&
               step.at("start") == 1 && step.at("stop") == 0) {
      decoder.strips_first_space = true;
      stage = end;
    } else {
      refuse_step("decoder", step);
    }
  });
  if (stage == start) refuse("it has no decoder");
}

void read_bpe_settings(Step model, Tokenizer::Tables& tables) {
  const std::string type = json_text(model, "type");
  if (type != "BPE" && !(type.empty() && model.contains("merges")))
    refuse("its model is {}, and frit has only BPE", type.empty() ? "unnamed" : excerpt(type));
  for (const std::string key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const nlohmann::json& value = json_member(model, key);
    if (!value.is_null() && value != 0 && value != "")
      refuse("its model has {}, which frit lacks", key);
  }
  tables.model.takes_whole_words = json_flag(model, "ignore_merges");
  tables.model.has_byte_fallback = json_flag(model, "byte_fallback");
  tables.model.fuses_unknown = json_flag(model, "fuse_unk");
  if (const std::string unknown = json_text(model, "unk_token"); !unknown.empty()) {
    tables.model.unknown = tables.vocabulary.find(unknown);
    if (tables.model.unknown == no_token)
      refuse("its unk_token '{}' is not in the vocabulary", excerpt(unknown));
  }
}

/// Keeps the merges until the whole vocabulary is known.
class PendingMerges {
 public:
  void add(const nlohmann::json& merge) {
    if (++count_ > Merges::most_merges) refuse("it has over {} merges", Merges::most_merges);
    if (merge.is_string()) {
      letters_ += merge.get_ref<const std::string&>();
    } else if (merge.is_array() && merge.size() == 2) {
      letters_ += merge[0].get_ref<const std::string&>();
      letters_ += between;
      letters_ += merge[1].get_ref<const std::string&>();
    } else {
      refuse("the merge {} is not two tokens", excerpt(merge.dump()));
    }
    letters_ += after;
  }

  [[nodiscard]] Merges resolve(const Vocabulary& vocabulary) const {
    Merges merges(count_);
    for (std::string_view rest = letters_; !rest.empty();) {
      const std::string_view pair = rest.substr(0, rest.find(after));
      if (const std::size_t at = pair.find(between); at != pair.npos) {
        merges.add(vocabulary, pair.substr(0, at), pair.substr(at + 1));
      } else {
        merges.add(vocabulary, pair);
      }
      rest.remove_prefix(pair.size() + 1);
    }
    return merges;
  }

 private:
  // No UTF-8 has these bytes.
  static constexpr char between = '\xfe', after = '\xff';

  std::string letters_;
  std::int64_t count_ = 0;
};

}  // namespace

void read_tokenizer_json(const std::string& path, Tokenizer::Tables& tables) {
  std::vector<ListedToken> listed;
  PendingMerges merges;
  const JsonItems take_added = [&](const std::string&, const nlohmann::json& entry) {
    if (listed.size() == tables.most_added_tokens)
      refuse("it has over {} added tokens", tables.most_added_tokens);
    listed.emplace_back(json_id(entry.at("id")), entry);
  };
  const JsonItems take_token = [&](const std::string& spelling, const nlohmann::json& id) {
    // Unigram has pairs here, and is refused by its name below.
    if (!id.is_array()) add_listed_spelling(tables.vocabulary, spelling, id);
  };
  const JsonItems take_merge = [&](const std::string&, const nlohmann::json& merge) {
    merges.add(merge);
  };
  const nlohmann::json file = read_tokenizer_object(
      path,
      {{"/added_tokens", take_added}, {"/model/vocab", take_token}, {"/model/merges", take_merge}});
  for (const ListedToken& token : listed) token.add_to(tables);
  tables.vocabulary.index();
  read_bpe_settings(file.at("model"), tables);
  tables.model.merges = merges.resolve(tables.vocabulary);
  each_step(json_member(file, "normalizer"), "normalizers",
            [&](Step step) { read_normalizer(step, tables.normalizer); });
  each_step(json_member(file, "pre_tokenizer"), "pretokenizers", [&](Step step) {
    if (!read_pre_tokenizer(step, tables)) refuse_step("pre-tokenizer", step);
  });
  each_step(json_member(file, "post_processor"), "processors",
            [&](Step step) { read_post_processor(step, tables); });
  read_decoder(json_member(file, "decoder"), tables.decoder);
}

}  // namespace frit::llm
