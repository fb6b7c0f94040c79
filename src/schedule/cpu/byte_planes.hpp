#pragma once

#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {

/// Makes two planes of a block of bytes, for a processor that has no exact dot product of them.
///
/// Widened, the first plane has the even bytes as i16, and the second the odd ones. But x86 adds
/// the products of pairs of u8 and i8 a third faster, and saturates only for some pairs. Most
/// activations lie near their zero point, and then one of three forms makes such pairs rare:
///
///   low      a * w                   exact if two adjacent a add up to less than 256
///   high     (255 - a) * w           if they add up to 255 or more
///   middle   (a - 128) * (w + 128)   if they add up to between 128 and 383
///
/// A block in such a form is split: the first byte of any other pair moves to the second plane, and
/// each tile lists the words in which one did.
class BytePlanes {
 public:
  enum class Form : std::uint8_t { low, high, middle, widened };

  /// `block` has rows of `words` words, in tiles of this shape. The second plane starts in the
  /// middle of each row's pitch.
  BytePlanes(Context& context, const Panel& block, int64_t words, const TileShape& tile,
             int64_t tiles, bool may_split);

  /// Chooses a form for the first rows, and writes their planes.
  void prepare(const ir::Expr& rows);
  [[nodiscard]] ir::Expr is(Form form) const { return equal(form_, static_cast<int>(form)); }
  /// Runs the body on each word that is listed for the tile at `row`.
  void for_listed(const ir::Expr& row, const Builder::Body& body);

  /// Called before the tiles of a panel, with how to load a vector of one of its words.
  void start_panel(const std::function<ir::Expr(const ir::Expr& word, int vector)>& weights);
  /// Turns the sums of the tile at `row` from those of the form into those of a * w.
  void restore(const Panel& sums, const ir::Expr& row);

 private:
  [[nodiscard]] ir::Expr place(const ir::Expr& row, const ir::Expr& word, int plane) const;
  ir::Expr read(const ir::Expr& row, const ir::Expr& word, std::vector<int64_t> widening = {});
  void write(const ir::Expr& row, const ir::Expr& word, int plane, const ir::Expr& words);
  /// `sum` plus the bytes of each word.
  ir::Expr add_bytes(const ir::Expr& sum, const ir::Expr& words, DType dtype);
  void widen(const ir::Expr& rows);
  /// Lists a tile's words, splits them if `moves`, and returns their number.
  ir::Expr split(const ir::Expr& row, const ir::Expr& form, bool moves);
  ir::Expr choose_form(const ir::Expr& rows);
  void sum_row(const ir::Expr& row);

  Context& context_;
  Builder& builder_;
  Panel block_;
  int64_t words_;
  TileShape tile_;
  bool may_split_;
  ir::Expr form_ = static_cast<int>(Form::widened);
  int marks_ = 0;
  Panel lists_;  ///< for each tile, the number of words and then their positions
  int row_terms_ = 0, column_terms_ = 0;  ///< what `restore` adds
};

}  // namespace frit::schedule::cpu
