#pragma once

#include "text/tables.hpp"

namespace frit::llm {

/// SentencePiece's types of token, which GGUF shares.
enum class PieceType { normal = 1, unknown, control, user_defined, unused, byte };

/// Gives a token of the vocabulary its type. `stage` is where user-defined ones are found.
void set_piece_type(Tokenizer::Tables& tables, Token token, double type, AddedToken::Stage stage);
void add_piece_score(Tokenizer::Tables& tables, double score);

}  // namespace frit::llm
