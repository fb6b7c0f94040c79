// The keys of a GGUF file that start with "tokenizer.".
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "files/gguf.hpp"
#include "refuse.hpp"
#include "text/pieces.hpp"
#include "text/tokenizer_files.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

/// A mapped file, of which little is resident at a time.
class PassingMap {
 public:
  explicit PassingMap(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) refuse("{}", std::generic_category().message(errno));
    struct stat status {};
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode)) size_ = status.st_size;
    if (size_ > 0) start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
    const int error = errno;
    close(file);
    if (start_ == MAP_FAILED) refuse("{}", std::generic_category().message(error));
  }
  PassingMap(const PassingMap&) = delete;
  PassingMap& operator=(const PassingMap&) = delete;
  ~PassingMap() {
    if (size_ > 0) munmap(start_, size_);
  }

  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

  /// Counts an item as read, and now and then gives back the pages.
  void pass() {
    if (items_++ % 8192 == 0) release();
  }
  void release() { madvise(start_, size_, MADV_DONTNEED); }

 private:
  void* start_ = nullptr;
  std::size_t size_ = 0;
  std::size_t items_ = 0;
};

/// What tokenizer.ggml.pre stands for.
struct WordFamily {
  std::string_view name, pattern;
  bool splits_digits = false, composes = false;
  bool is_tiktoken = false;  ///< whole words need no merges, and a text starts with BOS
};

constexpr WordFamily word_families[]{
    {"gpt-2", patterns::gpt2},
    {.name = "smollm", .pattern = patterns::gpt2, .splits_digits = true},
    {.name = "llama-bpe", .pattern = patterns::llama3, .is_tiktoken = true},
    {.name = "llama3", .pattern = patterns::llama3, .is_tiktoken = true},
    {.name = "llama-v3", .pattern = patterns::llama3, .is_tiktoken = true},
    {.name = "tekken", .pattern = patterns::tekken, .is_tiktoken = true},
    {.name = "pixtral", .pattern = patterns::tekken, .is_tiktoken = true},
    {.name = "qwen2", .pattern = patterns::qwen2, .composes = true},
    {.name = "deepseek-r1-qwen", .pattern = patterns::qwen2, .composes = true}};

const WordFamily& word_family(const Gguf& file) {
  std::optional<std::string_view> name = file.text("tokenizer.ggml.pre");
  if (!name && file.text("general.architecture") == "gpt2") name = "gpt-2";
  if (!name) refuse("it does not name its pre-tokenizer in tokenizer.ggml.pre; convert it again");
  const auto* family = std::ranges::find(word_families, *name, &WordFamily::name);
  if (family == std::end(word_families))
    refuse("frit lacks the pre-tokenizer '{}'", excerpt(*name));
  return *family;
}

/// NAME-00001-of-00003.gguf for any part of that model, since only it has the metadata.
std::string part_with_metadata(std::string path) {
  constexpr std::string_view form = "-#####-of-#####.gguf";
  if (path.size() < form.size()) return path;
  const std::size_t start = path.size() - form.size();
  const auto fits = [](char wanted, char letter) {
    return wanted == '#' ? letter >= '0' && letter <= '9' : letter == wanted;
  };
  if (std::equal(form.begin(), form.end(), &path[start], fits)) path.replace(start + 1, 5, "00001");
  return path;
}

void read_gguf_vocabulary(const Gguf& file, PassingMap& map, AddedToken::Stage stage,
                          Tokenizer::Tables& tables) {
  constexpr std::string_view tokens = "tokenizer.ggml.tokens", types = "tokenizer.ggml.token_type";
  Vocabulary& vocabulary = tables.vocabulary;
  std::size_t bytes = 0;
  file.each_text(tokens, [&](std::string_view spelling) {
    bytes += spelling.size();
    map.pass();
  });
  vocabulary.reserve(file.count(tokens), bytes);
  file.each_text(tokens, [&](std::string_view spelling) {
    vocabulary.set(vocabulary.size(), spelling, TokenKind::normal);
    map.pass();
  });
  if (file.count(types) != 0 && file.count(types) != vocabulary.size())
    refuse("it has {} tokens, but {} types", vocabulary.size(), file.count(types));
  Token token = 0;
  file.each_number(types, [&](double type) { set_piece_type(tables, token++, type, stage); });
  map.release();
  vocabulary.index();
}

void read_gguf_scores(const Gguf& file, Tokenizer::Tables& tables) {
  constexpr std::string_view key = "tokenizer.ggml.scores";
  std::vector<float>& scores = tables.model.scores;
  if (file.count(key) != tables.vocabulary.size())
    refuse("it has {} tokens, but {} scores", tables.vocabulary.size(), file.count(key));
  scores.reserve(file.count(key));
  file.each_number(key, [&](double score) { add_piece_score(tables, score); });
  // A file made from tokenizer.json has one score for all, but its ids are in the order of merging.
  if (std::adjacent_find(scores.begin(), scores.end(), std::not_equal_to()) != scores.end()) return;
  for (std::size_t id = 0; id < scores.size(); ++id) scores[id] = -static_cast<float>(id);
}

void read_gguf_merges(const Gguf& file, PassingMap& map, Tokenizer::Tables& tables) {
  constexpr std::string_view key = "tokenizer.ggml.merges";
  if (file.count(key) == 0 && tables.vocabulary.size() > std::ssize(tables.added) + 256)
    refuse("it lacks {}", key);
  tables.model.merges = Merges(file.count(key));
  file.each_text(key, [&](std::string_view pair) {
    tables.model.merges.add(tables.vocabulary, pair);
    map.pass();
  });
}

void read_gguf_ends(const Gguf& file, bool starts_with_bos, Tokenizer::Tables& tables) {
  const auto named = [&](std::string_view name) -> std::optional<Token> {
    const auto id = file.integer(fmt::format("tokenizer.ggml.{}_token_id", name));
    if (!id) return std::nullopt;
    if (!tables.vocabulary.has(*id))
      refuse("its {} token is {}, in a vocabulary of {}", name, *id, tables.vocabulary.size());
    return static_cast<Token>(*id);
  };
  if (const auto bos = named("bos")) tables.bos = bos;
  if (const auto eos = named("eos")) tables.eos = eos;
  for (const std::string_view name : {"eot", "eom"}) {
    if (const auto token = named(name)) tables.stop_tokens.push_back(*token);
  }
  tables.surround(
      file.integer("tokenizer.ggml.add_bos_token").value_or(starts_with_bos && tables.bos) != 0,
      file.integer("tokenizer.ggml.add_eos_token").value_or(0) != 0);
}

void read_gguf_keys(const Gguf& file, PassingMap& map, Tokenizer::Tables& tables) {
  const std::optional<std::string_view> model = file.text("tokenizer.ggml.model");
  if (!model || model == "none" || model == "no_vocab") refuse("the file has none");
  if (model != "llama" && model != "gpt2")
    refuse("it is of the kind '{}', and frit has 'gpt2' and 'llama'", excerpt(*model));
  if (file.integer("tokenizer.ggml.remove_extra_whitespaces").value_or(0) != 0)
    refuse("it has remove_extra_whitespaces, which frit lacks");
  if (file.count("tokenizer.ggml.precompiled_charsmap") != 0)
    refuse("it has precompiled_charsmap, which frit lacks");
  const bool is_pieces = model == "llama";
  const bool adds_space = file.integer("tokenizer.ggml.add_space_prefix").value_or(is_pieces) != 0;
  if (is_pieces) {
    // Where spaces are added, the text after a user-defined token gets one too.
    read_gguf_vocabulary(file, map, adds_space ? AddedToken::Stage::raw : AddedToken::Stage::piece,
                         tables);
    read_gguf_scores(file, tables);
    tables.use_sentencepiece(adds_space);
    if (const Token bos = tables.vocabulary.find("<s>"); bos == 1) tables.bos = bos;
    if (const Token eos = tables.vocabulary.find("</s>"); eos == 2) tables.eos = eos;
    read_gguf_ends(file, true, tables);
  } else {
    const WordFamily& family = word_family(file);
    read_gguf_vocabulary(file, map, AddedToken::Stage::raw, tables);
    read_gguf_merges(file, map, tables);
    const std::string_view expressions[]{patterns::digit, family.pattern};
    tables.use_byte_level(std::span(expressions).subspan(family.splits_digits ? 0 : 1), adds_space);
    tables.normalizer.composes = family.composes;
    tables.model.takes_whole_words = family.is_tiktoken;
    read_gguf_ends(file, family.is_tiktoken, tables);
  }
  tables.chat_template = file.text("tokenizer.chat_template").value_or("");
  tables.finish();
}

}  // namespace

void read_gguf_tokenizer(const std::string& path, Tokenizer::Tables& tables) {
  const std::string first = part_with_metadata(path);
  naming_file(first, [&] {
    PassingMap map(first);
    if (!Gguf::has_magic(map.bytes())) refuse("it is neither a GGUF file nor a folder");
    read_gguf_keys(Gguf(map.bytes(), first), map, tables);
  });
}

}  // namespace frit::llm
