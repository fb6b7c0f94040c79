// The loads and stores of SimtDialect, as wide as their alignment is known to allow.
#include <algorithm>
#include <numeric>

#include "codegen/simt_dialect.hpp"
#include "support/error.hpp"

namespace frit::codegen {

/// Divides one load or store among instructions.
class SimtDialect::Pieces {
 public:
  Pieces(SimtDialect& dialect, int id, ir::Expr offset, ir::Expr valid, int total_lanes)
      : dialect_(dialect), id_(id), offset_(std::move(offset)), valid_(std::move(valid)) {
    constexpr int64_t widest_bytes = 16;
    const ir::Memory& place = dialect.function().memories.at(id);
    element_bytes_ = static_cast<int64_t>(size_of(place.dtype));
    if (offset_->lanes > 1 || valid_->lanes > 1) return;
    const int64_t elements = std::gcd(offset_.known().value_or(offset_->divisor), total_lanes);
    const int64_t bytes =
        std::gcd(std::gcd(elements * element_bytes_, place.alignment), widest_bytes);
    if (bytes >= word_bytes)
      lanes_ = static_cast<int>(std::max<int64_t>(bytes / element_bytes_, 1));
  }

  /// How many lanes each instruction moves.
  [[nodiscard]] int lanes() const { return lanes_; }

  /// The piece that starts at this lane.
  [[nodiscard]] Piece at(int lane) const {
    Piece piece{
        .address = pointer(id_, dialect_.lane(offset_, lane)),
        .guard = valid_.is_true() ? "" : dialect_.lane(valid_, lane),
        .register_bytes = lanes_ == 1 ? element_bytes_ : std::max(element_bytes_, word_bytes)};
    if (offset_->lanes == 1 && lane > 0) piece.address += fmt::format(" + {}", lane);
    piece.registers = static_cast<int>(lanes_ * element_bytes_ / piece.register_bytes);
    piece.type = piece.registers == 1
                     ? fmt::format("u{}", 8 * piece.register_bytes)
                     : fmt::format("{}{}", element_bytes_ > word_bytes ? "ulonglong" : "uint",
                                   piece.registers);
    return piece;
  }

 private:
  static constexpr int64_t word_bytes = 4;

  SimtDialect& dialect_;
  int id_;
  ir::Expr offset_, valid_;
  int64_t element_bytes_ = 0;
  int lanes_ = 1;
};

Texts SimtDialect::load_piece(const ir::Memory& /*from*/, const Piece& piece) {
  const std::string name = temporary();
  const std::string read = fmt::format("*(const {}*)({})", piece.type, piece.address);
  if (piece.guard.empty()) {
    line(fmt::format("{} {} = {};", piece.type, name, read));
  } else {
    line(fmt::format("{0} {1} = {{}}; if ({2}) {1} = {3};", piece.type, name, piece.guard, read));
  }
  if (piece.registers == 1) return {name};
  Texts fields;
  for (const char field : std::string_view("xyzw").substr(0, piece.registers))
    fields.push_back(fmt::format("{}.{}", name, field));
  return fields;
}

void SimtDialect::load(const ir::Expr& result, const ir::Expr& access) {
  const Pieces pieces(*this, access->id, access->args.at(1), access->args[0], access->lanes);
  Texts parts;
  for (int first = 0; first < access->lanes; first += pieces.lanes()) {
    for (std::string& part : load_piece(function().memories[access->id], pieces.at(first)))
      parts.push_back(pieces.lanes() == 1 ? simt::from_bits(part, access->dtype) : std::move(part));
  }
  if (pieces.lanes() == 1) return alias(result, std::move(parts));
  alias_words(result, std::move(parts));
}

void SimtDialect::store(const ir::Statement& statement) {
  const ir::Expr& value = statement.args.at(1);
  const Pieces pieces(*this, statement.memories.at(0), statement.args[0], statement.args.at(2),
                      value->lanes);
  const Texts all_words = pieces.lanes() > 1 ? words(value) : Texts();
  for (int first = 0; first < value->lanes; first += pieces.lanes()) {
    const Piece piece = pieces.at(first);
    std::string stored = simt::to_bits(lane(value, first), value->dtype);
    if (pieces.lanes() > 1) {
      const auto start = all_words.begin() + int64_t{first} / pieces.lanes() * piece.registers;
      stored = join({start, start + piece.registers});
      if (piece.registers > 1) stored = fmt::format("{}{{{}}}", piece.type, stored);
    }
    const std::string guard = piece.guard.empty() ? "" : fmt::format("if ({}) ", piece.guard);
    line(fmt::format("{}*({}*)({}) = {};", guard, piece.type, piece.address, stored));
  }
}

}  // namespace frit::codegen
