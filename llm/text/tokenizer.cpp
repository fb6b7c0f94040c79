#include <filesystem>
#include <frit/tokenizer.hpp>

#include "refuse.hpp"
#include "text/tables.hpp"
#include "text/unicode.hpp"

namespace frit::llm {

Tokenizer::Tokenizer(const std::string& path) {
  auto tables = std::make_shared<Tables>();
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    read_folder_tokenizer(path, *tables);
  } else {
    read_gguf_tokenizer(path, *tables);
  }
  tables_ = std::move(tables);
}

std::int64_t Tokenizer::size() const { return tables_->vocabulary.size(); }

std::string Tokenizer::spelling(Token token) const {
  if (!tables_->vocabulary.has(token))
    throw IndexError(fmt::format("there is no token {} in a vocabulary of {}", token, size()));
  return repaired_utf8(tables_->vocabulary.spelling(token));
}

Tokens Tokenizer::special_tokens() const {
  Tokens tokens;
  for (Token token = 0; token < size(); ++token) {
    if (tables_->vocabulary.kind(token) == TokenKind::special) tokens.push_back(token);
  }
  return tokens;
}

std::optional<Token> Tokenizer::bos() const { return tables_->bos; }

std::optional<Token> Tokenizer::eos() const { return tables_->eos; }

Tokens Tokenizer::stop_tokens() const { return tables_->stop_tokens; }

std::string Tokenizer::chat_template() const { return tables_->chat_template; }

}  // namespace frit::llm
