#pragma once

#include "schedule/cpu/context.hpp"

/// The register tile and the panels of operands that contraction and attention are built from.
namespace frit::schedule::cpu {

/// How many multiply-adds must be under way at once to hide their latency.
constexpr int sums_in_flight = 8;

/// The best tile of each width for a rows x columns result, those that take the fewest cycles
/// first.
std::vector<TileShape> rank_tiles(const ir::Expr& rows, int64_t columns, int lanes,
                                  const Target& target);

/// A matrix in scratch memory.
struct Panel {
  int memory = 0;
  int64_t pitch = 0;
  ir::Expr start = 0;

  [[nodiscard]] ir::Expr at(const ir::Expr& row, const ir::Expr& column) const {
    return start + row * pitch + column;
  }
  [[nodiscard]] Panel from(const ir::Expr& row, const ir::Expr& column) const {
    return {memory, pitch, at(row, column)};
  }
};

/// Allocates a panel. `columns` is rounded up to whole vectors, and to a pitch that spreads rows
/// over the cache's sets.
Panel allocate_panel(Context& context, DType dtype, int64_t rows, int64_t columns);

/// One register tile's sums of left * right, which multiply_tile leaves in `result`.
struct TileProduct {
  TileShape shape;
  ir::Expr begin, end;                                                  ///< of the summed positions
  std::function<ir::Expr(int row, const ir::Expr& position)> left;      ///< a scalar
  std::function<ir::Expr(const ir::Expr& position, int column)> right;  ///< a vector
  Panel result;
  ir::Expr accumulates = ir::truth(false);  ///< whether it adds to what `result` holds
  int64_t run = 0;                          ///< if not 0, positions are taken in loops of this many
  Builder::Body each_step;                  ///< optional, for prefetching
};
void multiply_tile(Context& context, const TileProduct& product);

/// Where a finished tile of a contraction lies.
struct TilePlace {
  ir::Bindings outer;              ///< for the batch axes
  ir::Expr row_axis, column_axis;  ///< the first is the constant 0 if there are no rows
  ir::Expr row, column;            ///< the tile's first; the column is a multiple of its width
  ir::Expr rows;                   ///< how many of its rows exist
};
/// Runs the stores of the context's kernel on a tile's sums.
void finish_tile(Context& context, const TileShape& shape, const TilePlace& place,
                 const Panel& sums);

/// A run of positions along an axis.
struct Span {
  ir::Expr axis, first, size;
};

/// Fills a panel with `element` over two spans, and with zeros up to the end of the last vector.
void fill_panel(Context& context, const Panel& panel, const ir::Expr& element, const Span& rows,
                const Span& columns);

}  // namespace frit::schedule::cpu
