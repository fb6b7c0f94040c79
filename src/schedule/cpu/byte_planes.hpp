#pragma once

#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {

/// Makes two planes of a block of bytes, for a processor that has no exact dot product of them.
///
/// Widened, the first plane has the even bytes as i16, and the second the odd ones. But x86 adds
/// the products of pairs of u8 and i8 a third faster, and only saturates if a pair of the u8 adds
/// up to more than 256, which after a ReLU is rare. So a block may be split instead: the first byte
/// of such a pair moves to the second plane, and each tile lists the words in which one did.
class BytePlanes {
 public:
  /// `block` has rows of `words` words, in tiles of `height`. The second plane starts in the middle
  /// of each row's pitch.
  BytePlanes(Context& context, const Panel& block, int64_t words, int height, int64_t tiles,
             bool may_split);

  /// Writes the planes of the first rows, and returns whether they are split.
  ir::Expr prepare(const ir::Expr& rows);
  /// Runs the body on each word that is listed for the tile at `row`.
  void for_listed(const ir::Expr& row, const Builder::Body& body);

 private:
  [[nodiscard]] ir::Expr place(const ir::Expr& row, const ir::Expr& word, int plane) const;
  ir::Expr read(const ir::Expr& row, const ir::Expr& word, std::vector<int64_t> widening = {});
  void write(const ir::Expr& row, const ir::Expr& word, int plane, const ir::Expr& words);
  void widen(const ir::Expr& rows);
  /// Lists a tile's words, splits them if `moves`, and returns their number.
  ir::Expr split(const ir::Expr& row, bool moves);

  Context& context_;
  Builder& builder_;
  Panel block_;
  int64_t words_;
  int height_;
  bool may_split_;
  int marks_ = 0;
  Panel lists_;  ///< for each tile, the number of words and then their positions
};

}  // namespace frit::schedule::cpu
