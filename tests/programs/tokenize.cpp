// Answers each line of JSON on standard input with one, for the tests of tokenizers and of GGUF.
#include <frit/error.hpp>
#include <frit/tokenizer.hpp>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "files/gguf.hpp"

namespace {

using frit::llm::Tokenizer;
using frit::llm::Tokens;
using nlohmann::json;

json describe_gguf(const json& request) {
  const auto path = request["gguf"].get<std::string>();
  std::ifstream stream(path, std::ios::binary);
  const std::string bytes{std::istreambuf_iterator<char>(stream), {}};
  const frit::llm::Gguf file(std::string_view(bytes).substr(0, request.value("size", bytes.size())),
                             path);
  const auto or_null = [](const auto& value) { return value ? json(*value) : json(); };
  const std::string as = request.value("as", ""), key = request.value("key", "");
  if (as == "integer") return or_null(file.integer(key));
  if (as == "number") return or_null(file.number(key));
  if (as == "text") return or_null(file.text(key));
  if (as == "numbers") return file.numbers(key);
  if (as == "texts") return file.texts(key);
  if (as == "keys") return file.keys();
  json arrays = json::object();
  for (const auto& [name, array] : file.arrays())
    arrays[name] = {array.type, array.shape, array.offset, array.row_bytes};
  return arrays;
}

json describe(const Tokenizer& tokenizer) {
  return {{"size", tokenizer.size()},
          {"bos", tokenizer.bos().value_or(-1)},
          {"eos", tokenizer.eos().value_or(-1)},
          {"special", tokenizer.special_tokens()},
          {"stop", tokenizer.stop_tokens()},
          {"template", tokenizer.chat_template()}};
}

json encode(const Tokenizer& tokenizer, const json& request) {
  frit::llm::EncodeOptions options{request.value("add_special", true),
                                   request.value("parse_special", true)};
  if (request.contains("plain")) request["plain"].get_to(options.plain);
  const json& text = request["encode"];
  if (text.is_string()) return tokenizer.encode(text.get<std::string>(), options);
  const auto bytes = text.get<std::vector<unsigned char>>();
  return tokenizer.encode(std::string(bytes.begin(), bytes.end()), options);
}

json stream(const Tokenizer& tokenizer, const json& request) {
  frit::llm::TextStream text(tokenizer, request.value("before", Tokens()));
  json parts = json::array();
  for (const auto token : request["stream"].get<Tokens>()) parts.push_back(text.add(token));
  parts.push_back(text.finish());
  return parts;
}

json answer(std::optional<Tokenizer>& tokenizer, const json& request) {
  if (request.contains("gguf")) return describe_gguf(request);
  if (request.contains("load")) return describe(tokenizer.emplace(request["load"]));
  if (!tokenizer) throw frit::InputError("no tokenizer is loaded");
  if (request.contains("encode")) return encode(*tokenizer, request);
  if (request.contains("stream")) return stream(*tokenizer, request);
  if (request.contains("spell")) return tokenizer->spelling(request["spell"]);
  return tokenizer->decode(request.at("decode").get<Tokens>(),
                           request.value("keep_special", false));
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  std::optional<Tokenizer> tokenizer;
  for (std::string line; std::getline(std::cin, line);) {
    // Writing JSON fails on text that is not UTF-8, which ends the program.
    try {
      std::cout << answer(tokenizer, json::parse(line)) << '\n';
    } catch (const frit::InputError& error) {
      std::cout << json{{"error", error.what()}} << '\n';
    }
  }
}
