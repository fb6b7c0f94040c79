// An input is a GGUF file, or the files of a folder, each after a line of "\xff" and its name.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <frit/error.hpp>
#include <frit/tokenizer.hpp>
#include <fstream>
#include <numeric>

namespace {

constexpr const char* file_names[]{"tokenizer.json",
                                   "tokenizer.model",
                                   "vocab.json",
                                   "merges.txt",
                                   "added_tokens.json",
                                   "tokenizer_config.json",
                                   "special_tokens_map.json",
                                   "config.json",
                                   "generation_config.json",
                                   "chat_template.jinja",
                                   "chat_template.json"};

struct Folder {
  Folder() { std::filesystem::create_directory(path); }
  ~Folder() { std::filesystem::remove_all(path); }

  std::string write(const std::string& name, std::string_view bytes) const {
    std::ofstream(path / name, std::ios::binary) << bytes;
    return path / name;
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("frit-fuzz-" + std::to_string(getpid()));
};

std::string unpack(std::string_view input, const Folder& folder) {
  if (input.starts_with("GGUF")) return folder.write("model.gguf", input);
  for (const std::string name : file_names) {
    const std::string line = "\n\xff" + name + "\n";
    if (const std::size_t at = input.find(line); at != input.npos) {
      const std::string_view rest = input.substr(at + line.size());
      folder.write(name, rest.substr(0, rest.find("\n\xff")));
    }
  }
  return folder.path;
}

void use(const frit::llm::Tokenizer& tokenizer) {
  frit::llm::Tokens tokens(std::min<std::int64_t>(tokenizer.size(), 500));
  std::iota(tokens.begin(), tokens.end(), 0);
  frit::llm::TextStream stream(tokenizer);
  std::string streamed;
  for (const auto token : tokens) streamed += stream.add(token);
  if (streamed + stream.finish() != tokenizer.decode(tokens)) std::abort();
  const std::string text = " It's  e\u0301\u0323 123 \u4e16\n" + tokenizer.decode(tokens, true);
  for (const auto token : tokenizer.encode(text, {.plain = {{3, text.size() / 2}}}))
    (void)tokenizer.spelling(token);
  for (const auto token : tokenizer.stop_tokens()) (void)tokenizer.spelling(token);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const Folder folder;
  std::optional<frit::llm::Tokenizer> tokenizer;
  try {
    tokenizer.emplace(unpack({data, size}, folder));
  } catch (const frit::InputError&) {
    return 0;
  }
  use(*tokenizer);
  return 0;
}
