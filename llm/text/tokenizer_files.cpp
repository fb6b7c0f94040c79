#include "text/tokenizer_files.hpp"

#include <filesystem>
#include <fstream>

#include "refuse.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

std::ifstream open_tokenizer_file(const std::string& path) {
  constexpr std::uintmax_t largest_file = 128 << 20;
  constexpr std::string_view pointer = "version https://git-lfs";
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) refuse("{}", error.message());
  if (size > largest_file) refuse("it has {} bytes, and the limit is 128 MiB", size);
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("{}", std::generic_category().message(errno));
  std::string start(pointer.size(), '\0');
  file.read(start.data(), std::ssize(start));
  if (start == pointer) refuse("it is a pointer of Git LFS; run 'git lfs pull' to get the file");
  file.clear();
  file.seekg(0);
  return file;
}

/// Builds a document from the parser's events, less the items that are streamed.
class StreamingJson final : public nlohmann::json::json_sax_t {
 public:
  using Json = nlohmann::json;

  explicit StreamingJson(const std::map<std::string, JsonItems>& streamed) : streamed_(streamed) {}

  Json document;

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(number_integer_t value) override { return put(value); }
  bool number_unsigned(number_unsigned_t value) override { return put(value); }
  bool number_float(number_float_t value, const string_t&) override { return put(value); }
  bool string(string_t& value) override { return put(value); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(Json::object()); }
  bool start_array(std::size_t) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& key) override {
    open_.back().key = key;
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
    refuse("it is not JSON, or is cut short, at byte {}", position);
  }

 private:
  static constexpr std::size_t deepest = 32;
  static constexpr std::size_t most_values = 1 << 18;

  struct Container {
    Json value;
    std::string key;
    const JsonItems* take = nullptr;
    std::size_t values_before = 0;
  };

  bool open(Json value) {
    if (open_.size() == deepest) refuse("it nests values over {} deep", deepest);
    const JsonItems* take = nullptr;
    if (open_.size() <= 2) {
      std::string pointer;
      for (const Container& outer : open_) pointer.append("/").append(outer.key, 0, 64);
      if (const auto found = streamed_.find(pointer); found != streamed_.end())
        take = &found->second;
    }
    open_.push_back({std::move(value), "", take, values_});
    return true;
  }

  bool close() {
    Json value = std::move(open_.back().value);
    open_.pop_back();
    return put(std::move(value));
  }

  bool put(Json value) {
    if (++values_ > most_values) refuse("it has over {} values besides its tokens", most_values);
    if (open_.empty()) {
      document = std::move(value);
    } else if (Container& outer = open_.back(); outer.take) {
      (*outer.take)(outer.key, value);
      values_ = outer.values_before;
    } else if (outer.value.is_array()) {
      outer.value.push_back(std::move(value));
    } else {
      outer.value[outer.key] = std::move(value);
    }
    return true;
  }

  const std::map<std::string, JsonItems>& streamed_;
  std::vector<Container> open_;
  std::size_t values_ = 0;
};

}  // namespace

void naming_file(const std::string& path, const std::function<void()>& read) {
  try {
    read();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find("'" + path) != std::string_view::npos) throw;
    refuse("cannot read the tokenizer of '{}': {}", path, error.what());
  } catch (const nlohmann::json::exception& error) {
    refuse("cannot read the tokenizer of '{}': {}", path, excerpt(error.what()));
  }
}

std::string read_tokenizer_bytes(const std::string& path) {
  std::ifstream file = open_tokenizer_file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string read_tokenizer_text(const std::string& path) {
  std::string text = with_replaced(read_tokenizer_bytes(path), "\r\n", "\n");
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

nlohmann::json read_tokenizer_object(const std::string& path,
                                     const std::map<std::string, JsonItems>& streamed) {
  StreamingJson reader(streamed);
  naming_file(path, [&] {
    std::ifstream file = open_tokenizer_file(path);
    nlohmann::json::sax_parse(file, &reader);
    if (!reader.document.is_object()) refuse("it is not a JSON object");
  });
  return std::move(reader.document);
}

const nlohmann::json& json_member(const nlohmann::json& object, const std::string& key) {
  static const nlohmann::json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

bool json_flag(const nlohmann::json& object, const std::string& key, bool otherwise) {
  const nlohmann::json& value = json_member(object, key);
  if (value.is_null()) return otherwise;
  if (!value.is_boolean()) refuse("{} is neither true nor false", key);
  return value.get<bool>();
}

std::string json_text(const nlohmann::json& object, const std::string& key) {
  const nlohmann::json& value = json_member(object, key);
  if (value.is_null()) return "";
  if (!value.is_string()) refuse("{} is not text", key);
  return value.get<std::string>();
}

std::int64_t json_id(const nlohmann::json& value) {
  if (!value.is_number_integer()) refuse("{} is not a token's id", excerpt(value.dump()));
  return value.get<std::int64_t>();
}

ListedToken::ListedToken(std::int64_t id, const nlohmann::json& entry)
    : id(id), spelling(json_text(entry, "content")), is_special(json_flag(entry, "special")) {
  if (json_flag(entry, "single_word"))
    refuse("the added token '{}' has single_word, which frit lacks", excerpt(spelling));
  const bool is_normalized = json_flag(entry, "normalized", !is_special);
  settings = {is_normalized ? AddedToken::Stage::normalized : AddedToken::Stage::raw,
              json_flag(entry, "lstrip"), json_flag(entry, "rstrip")};
}

void ListedToken::add_to(Tokenizer::Tables& tables) const {
  Vocabulary& vocabulary = tables.vocabulary;
  const auto token = static_cast<Token>(id);
  if (!vocabulary.has(id) || vocabulary.kind(token) == TokenKind::unused) {
    vocabulary.set(id, spelling, TokenKind::added);
  } else if (vocabulary.spelling(token) != spelling) {
    refuse("token {} is both '{}' and '{}'", id, excerpt(vocabulary.spelling(token)),
           excerpt(spelling));
  }
  if (is_special) vocabulary.set_kind(token, TokenKind::special);
  tables.add(token, settings);
}

void add_listed_spelling(Vocabulary& vocabulary, const std::string& spelling,
                         const nlohmann::json& id) {
  const std::int64_t token = json_id(id);
  if (vocabulary.has(token) && vocabulary.kind(static_cast<Token>(token)) != TokenKind::unused)
    refuse("two tokens have the id {}", token);
  vocabulary.set(token, spelling, TokenKind::normal);
}

}  // namespace frit::llm
