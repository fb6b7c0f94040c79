// tokenizer.model, which is a protocol buffer of SentencePiece's.
#include <cmath>
#include <limits>
#include <protozero/pbf_reader.hpp>

#include "refuse.hpp"
#include "text/pieces.hpp"
#include "text/tokenizer_files.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

constexpr std::uint32_t integer_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}

/// With the defaults of the format.
struct PieceSettings {
  std::int32_t algorithm = 1, bos = 1, eos = 2;
  bool has_byte_fallback = false, has_space_last = false;
  bool adds_space = true, trims_spaces = true, marks_spaces = true, has_rules = false;
  std::string normalizer;
};

void read_piece(protozero::pbf_reader piece, Tokenizer::Tables& tables) {
  std::string spelling;
  float score = 0;
  std::int32_t type = 1;
  while (piece.next()) {
    switch (piece.tag_and_type()) {
      case bytes_field(1): spelling = piece.get_string(); break;
      case protozero::tag_and_type(2, protozero::pbf_wire_type::fixed32):
        score = piece.get_float();
        break;
      case integer_field(3): type = piece.get_int32(); break;
      default: piece.skip();
    }
  }
  const Token token = tables.vocabulary.size();
  tables.vocabulary.set(token, spelling, TokenKind::normal);
  set_piece_type(tables, token, type, AddedToken::Stage::piece);
  add_piece_score(tables, score);
}

void read_trainer_spec(protozero::pbf_reader spec, PieceSettings& settings) {
  while (spec.next()) {
    switch (spec.tag_and_type()) {
      case integer_field(3): settings.algorithm = spec.get_int32(); break;
      case integer_field(24): settings.has_space_last = spec.get_int32() != 0; break;
      case integer_field(35): settings.has_byte_fallback = spec.get_int32() != 0; break;
      case integer_field(41): settings.bos = spec.get_int32(); break;
      case integer_field(42): settings.eos = spec.get_int32(); break;
      default: spec.skip();
    }
  }
}

void read_normalizer_spec(protozero::pbf_reader spec, PieceSettings& settings) {
  while (spec.next()) {
    switch (spec.tag_and_type()) {
      case bytes_field(1): settings.normalizer = spec.get_string(); break;
      case bytes_field(2): settings.has_rules = !spec.get_view().empty(); break;
      case integer_field(3): settings.adds_space = spec.get_int32() != 0; break;
      case integer_field(4): settings.trims_spaces = spec.get_int32() != 0; break;
      case integer_field(5): settings.marks_spaces = spec.get_int32() != 0; break;
      default: spec.skip();
    }
  }
}

}  // namespace

void set_piece_type(Tokenizer::Tables& tables, Token token, double type, AddedToken::Stage stage) {
  if (!(type >= 1 && type <= 6)) refuse("token {} has the unknown type {}", token, type);
  switch (static_cast<PieceType>(static_cast<int>(type))) {
    case PieceType::unknown: tables.model.unknown = token; [[fallthrough]];
    case PieceType::control:
      tables.vocabulary.set_kind(token, TokenKind::special);
      return tables.add(token, {});
    case PieceType::user_defined:
      tables.vocabulary.set_kind(token, TokenKind::added);
      return tables.add(token, {stage});
    case PieceType::unused: return tables.vocabulary.set_kind(token, TokenKind::unused);
    case PieceType::normal:
    case PieceType::byte: return;
  }
}

void add_piece_score(Tokenizer::Tables& tables, double score) {
  if (!(std::abs(score) <= std::numeric_limits<float>::max()))
    refuse("token {} has the score {}", tables.model.scores.size(), score);
  tables.model.scores.push_back(static_cast<float>(score));
}

void read_sentencepiece(const std::string& path, Tokenizer::Tables& tables) {
  const std::string bytes = read_tokenizer_bytes(path);
  PieceSettings settings, denormalizer;
  try {
    for (protozero::pbf_reader model(bytes); model.next();) {
      switch (model.tag_and_type()) {
        case bytes_field(1): read_piece(model.get_message(), tables); break;
        case bytes_field(2): read_trainer_spec(model.get_message(), settings); break;
        case bytes_field(3): read_normalizer_spec(model.get_message(), settings); break;
        case bytes_field(5): read_normalizer_spec(model.get_message(), denormalizer); break;
        default: model.skip();
      }
    }
  } catch (const protozero::exception&) {
    refuse("it is not a SentencePiece model, or is cut short");
  }
  if (tables.vocabulary.size() == 0) refuse("it is not a SentencePiece model, or has no tokens");
  if (settings.algorithm != 2)
    refuse("its model is {}, and frit has only BPE",
           settings.algorithm == 1 ? "Unigram" : "of words or characters");
  if (settings.has_rules) refuse("frit lacks the normalizer {}", excerpt(settings.normalizer));
  if (denormalizer.has_rules) refuse("it has a denormalizer, which frit lacks");
  if (settings.trims_spaces) refuse("it has remove_extra_whitespaces, which frit lacks");
  if (settings.has_space_last) refuse("it has treat_whitespace_as_suffix, which frit lacks");
  if (!settings.marks_spaces) refuse("it is without escape_whitespaces, which frit needs");
  tables.vocabulary.index();
  tables.use_sentencepiece(settings.adds_space);
  tables.model.has_byte_fallback = settings.has_byte_fallback;
  if (tables.vocabulary.has(settings.bos)) tables.bos = settings.bos;
  if (tables.vocabulary.has(settings.eos)) tables.eos = settings.eos;
}

}  // namespace frit::llm
