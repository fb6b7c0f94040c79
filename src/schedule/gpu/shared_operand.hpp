#pragma once

#include "schedule/gpu/block.hpp"

/// What the contractions of ordinary threads share: tiles of operands that pass through registers
/// to shared memory.
namespace frit::schedule::gpu {

/// The tile of results that a block computes.
struct TilePlace {
  TilePlace(Block& block, const ir::ContractionAxes& axes, int rows, int columns);

  Point batch;
  ir::Expr row, column;  ///< counted in tiles
};

/// Whether an operand is best read in vectors along the last of `rows`, and not along its depth.
bool lies_along(const ir::Expr& operand, const ir::Exprs& rows, const ir::Buffers& buffers);

/// One operand's tiles in shared memory. With two, one is multiplied while the next is written.
class SharedOperand {
 public:
  struct Shape {
    int rows, depth;
    DType dtype;  ///< in shared memory
    /// Whether a line of the tile runs as the operand does in memory. If not, it runs along rows.
    bool keeps_order = false;
    int sides = 2;  ///< how many tiles there are
    int group = 1;  ///< the bytes of depth that an element packs for Intrinsic::dot, if not 1

    [[nodiscard]] int64_t most_bytes() const;
  };

  /// `rows` are the operand's own axes, the columns for a right one, and `tile` counts along them.
  SharedOperand(Block& block, const ir::LocalKernel& local, const ir::Expr& operand, ir::Exprs rows,
                Shape shape, Point batch, ir::Expr tile);

  /// Issues the loads of one step along the depth.
  void fetch(const ir::Expr& step);
  /// Computes what was fetched and writes it to the tile `side`, which is 0 or 1.
  void publish(const ir::Expr& side);

  [[nodiscard]] int memory() const { return memory_; }
  [[nodiscard]] int sides() const { return shape_.sides; }
  [[nodiscard]] bool holds_matrices() const { return shape_.keeps_order; }
  [[nodiscard]] int pitch() const { return pitch_; }
  [[nodiscard]] bool has_lines_of_rows() const { return along_rows_ || !shape_.keeps_order; }
  [[nodiscard]] ir::Expr offset(const ir::Expr& side, const ir::Expr& row,
                                const ir::Expr& depth) const;

 private:
  /// Row and depth of this thread's i-th vector, counted in vectors along the contiguous one.
  [[nodiscard]] std::pair<ir::Expr, ir::Expr> place(int i) const;

  /// The elements that the tile gets of this thread's i-th vector.
  ir::Expr vector_at(int i);

  Block& block_;
  ir::Expr operand_;
  ir::Exprs rows_, inner_;
  Shape shape_;
  Point batch_;
  ir::Expr tile_;
  bool along_rows_;
  int lanes_, pitch_, size_, memory_;
  std::vector<std::vector<Point>> fetched_;  ///< for each vector, in the order of their depth
};

/// Walks the depth with a barrier per step, or two if there is one side. `multiply` gets the side
/// that is ready.
void walk_depth(Block& block, const ir::Kernel& kernel, int depth, SharedOperand& left,
                SharedOperand& right, const Builder::Body& multiply);

}  // namespace frit::schedule::gpu
