// A Hugging Face folder: one of three kinds of vocabulary, and the settings in the files around it.
#include <algorithm>
#include <charconv>
#include <filesystem>

#include "refuse.hpp"
#include "text/tokenizer_files.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

class TokenizerFolder {
 public:
  TokenizerFolder(const std::string& folder, Tokenizer::Tables& tables)
      : folder_(folder), tables_(tables) {}

  void read() {
    read_settings();
    const bool is_whole = has("tokenizer.json");
    if (is_whole) {
      with_file("tokenizer.json", read_tokenizer_json);
    } else if (has("tokenizer.model")) {
      read_pieces();
    } else if (has("vocab.json") && has("merges.txt")) {
      read_vocabulary_and_merges();
    } else {
      refuse("it has no tokenizer.json, no tokenizer.model, and no vocab.json with merges.txt");
    }
    if (!is_whole) read_older_added_tokens();
    add_listed_tokens();
    read_named_tokens();
    read_stop_tokens();
    if (!is_whole) {
      const bool is_pieces = !tables_.model.scores.empty();
      tables_.surround(json_flag(settings_, "add_bos_token", is_pieces && tables_.bos),
                       json_flag(settings_, "add_eos_token"));
    }
    read_chat_template();
    tables_.finish();
  }

 private:
  using Json = nlohmann::json;

  [[nodiscard]] std::string path(std::string_view name) const { return (folder_ / name).string(); }

  /// A broken link counts, so that it is reported.
  [[nodiscard]] bool has(std::string_view name) const {
    std::error_code ignored;
    return std::filesystem::exists(std::filesystem::symlink_status(path(name), ignored));
  }

  [[nodiscard]] Json object(std::string_view name,
                            const std::map<std::string, JsonItems>& streamed = {}) const {
    return has(name) ? read_tokenizer_object(path(name), streamed) : Json::object();
  }

  template <class Read>
  void with_file(std::string_view name, const Read& read) {
    naming_file(path(name), [&] { read(path(name), tables_); });
  }

  void list(std::int64_t id, const Json& entry) {
    if (listed_.size() == tables_.most_added_tokens)
      refuse("it has over {} added tokens", tables_.most_added_tokens);
    listed_.emplace_back(id, entry);
  }

  void read_settings() {
    const JsonItems take = [&](const std::string& key, const Json& entry) {
      std::int64_t id = -1;
      if (std::from_chars(key.data(), key.data() + key.size(), id).ptr != key.data() + key.size())
        refuse("'{}' is not a token's id", excerpt(key));
      list(id, entry);
    };
    settings_ = object("special_tokens_map.json");
    settings_.update(object("tokenizer_config.json", {{"/added_tokens_decoder", take}}));
    config_ = object("config.json");
  }

  void read_older_added_tokens() {
    if (!listed_.empty()) return;
    const JsonItems take = [&](const std::string& spelling, const Json& id) {
      list(json_id(id), {{"content", spelling}, {"normalized", false}});
    };
    (void)object("added_tokens.json", {{"", take}});
  }

  void read_pieces() {
    with_file("tokenizer.model", read_sentencepiece);
    const bool adds_space =
        json_flag(settings_, "add_prefix_space", tables_.normalizer.prepends_mark);
    tables_.normalizer.prepends_mark = tables_.decoder.strips_first_space = adds_space;
    if (adds_space && !json_flag(settings_, "legacy", true)) {
      tables_.normalizer.prepends_mark = false;
      tables_.pre_tokenizer = {.marks_spaces = true, .prefix = PreTokenizer::Prefix::first};
    }
  }

  void read_vocabulary_and_merges() {
    std::string kind = json_text(settings_, "tokenizer_class");
    if (kind.empty()) kind = json_text(config_, "model_type");
    const bool is_qwen = kind.starts_with("Qwen2Tokenizer") || kind == "qwen2" || kind == "qwen3" ||
                         kind == "qwen3_moe";
    if (!is_qwen && !kind.starts_with("GPT2Tokenizer") && kind != "gpt2" && !kind.empty())
      refuse("frit cannot tell how '{}' splits words without a tokenizer.json", excerpt(kind));
    const JsonItems take = [&](const std::string& spelling, const Json& id) {
      add_listed_spelling(tables_.vocabulary, spelling, id);
    };
    (void)object("vocab.json", {{"", take}});
    tables_.vocabulary.index();
    with_file("merges.txt", read_merge_lines);
    tables_.use_byte_level({is_qwen ? &patterns::qwen2 : &patterns::gpt2, 1},
                           json_flag(settings_, "add_prefix_space"));
    tables_.normalizer.composes = is_qwen;
    settings_.emplace("eos_token", "<|endoftext|>");
    if (!is_qwen) settings_.emplace("bos_token", "<|endoftext|>");
  }

  static void read_merge_lines(const std::string& path, Tokenizer::Tables& tables) {
    const std::string text = read_tokenizer_text(path);
    tables.model.merges = Merges(std::ranges::count(text, '\n') + 1);
    for (std::size_t at = 0; at < text.size();) {
      const auto line = std::string_view(text).substr(at, text.find('\n', at) - at);
      if (!line.empty() && !(at == 0 && line.starts_with("#version")))
        tables.model.merges.add(tables.vocabulary, line);
      at += line.size() + 1;
    }
  }

  void add_listed_tokens() {
    Vocabulary& vocabulary = tables_.vocabulary;
    const bool is_pieces = !tables_.model.scores.empty();
    for (ListedToken& token : listed_) {
      if (is_pieces && vocabulary.has(token.id)) {
        const auto id = static_cast<Token>(token.id);
        // The settings may rename a piece that was kept in reserve.
        if (vocabulary.spelling(id) != token.spelling) {
          vocabulary.set(id, token.spelling, TokenKind::added);
        } else if (vocabulary.kind(id) == TokenKind::added && !token.is_special) {
          token.settings.stage = AddedToken::Stage::piece;
        }
      }
      token.add_to(tables_);
    }
    if (!listed_.empty()) vocabulary.index();
  }

  /// Makes a token special, given as its spelling or as an object that has it.
  std::optional<Token> make_special(const Json& name) {
    if (name.is_null()) return std::nullopt;
    const Token token = tables_.vocabulary.find(name.is_object() ? json_text(name, "content")
                                                                 : name.get<std::string>());
    if (token == no_token) return std::nullopt;
    tables_.vocabulary.set_kind(token, TokenKind::special);
    if (!tables_.added.contains(token)) tables_.add(token, {});
    return token;
  }

  void read_named_tokens() {
    if (settings_.contains("bos_token")) tables_.bos = make_special(settings_["bos_token"]);
    if (settings_.contains("eos_token")) tables_.eos = make_special(settings_["eos_token"]);
    for (const char* key : {"unk_token", "pad_token"}) make_special(json_member(settings_, key));
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const Json& name : json_member(settings_, key)) make_special(name);
    }
  }

  /// One id or a list. Configurations keep defaults that lie outside a small vocabulary.
  [[nodiscard]] Tokens configured(const Json& config, const std::string& key) const {
    Tokens tokens;
    for (const Json& value : json_member(config, key)) {
      if (const std::int64_t id = json_id(value); tables_.vocabulary.has(id))
        tokens.push_back(static_cast<Token>(id));
    }
    return tokens;
  }

  void read_stop_tokens() {
    const Json generation = object("generation_config.json");
    const Json* const configs[]{&generation, &config_, &json_member(config_, "text_config")};
    for (const Json* config : configs) {
      for (const Token token : configured(*config, "eos_token_id")) {
        tables_.stop_tokens.push_back(token);
        if (!tables_.eos) tables_.eos = token;
      }
      for (const Token token : configured(*config, "bos_token_id")) {
        if (!tables_.bos && !settings_.contains("bos_token")) tables_.bos = token;
      }
    }
  }

  void read_chat_template() {
    if (has("chat_template.jinja"))
      return with_file("chat_template.jinja", [](const std::string& path, auto& tables) {
        tables.chat_template = read_tokenizer_text(path);
      });
    if (json_member(settings_, "chat_template").is_null())
      settings_["chat_template"] = json_text(object("chat_template.json"), "chat_template");
    if (!settings_["chat_template"].is_array()) {
      tables_.chat_template = json_text(settings_, "chat_template");
      return;
    }
    for (const Json& entry : settings_["chat_template"]) {
      if (json_text(entry, "name") == "default")
        tables_.chat_template = json_text(entry, "template");
    }
  }

  std::filesystem::path folder_;
  Tokenizer::Tables& tables_;
  Json settings_;  ///< tokenizer_config.json, over special_tokens_map.json
  Json config_;
  std::vector<ListedToken> listed_;
};

}  // namespace

void read_folder_tokenizer(const std::string& folder, Tokenizer::Tables& tables) {
  naming_file(folder, [&] { TokenizerFolder(folder, tables).read(); });
}

}  // namespace frit::llm
