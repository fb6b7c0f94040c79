#pragma once

#include "ir/kernel.hpp"
#include "target/tensor_map.hpp"

/// Operands of tensor cores: matrices that a tensor map can describe. Maps, tiles and the sizes
/// below count cells of 16 bits, each of which holds one 16-bit float, two adjacent 8-bit numbers
/// or a piece of a wider float.
namespace frit::schedule::gpu {

/// Cells in 128 bytes. Tiles in shared memory are made of panels this wide.
constexpr int panel = 64;
constexpr int instruction_depth = 16;
constexpr int chunk = 8;  ///< cells in 16 bytes, the unit of addresses and strides

/// The fewest elements of `dtype` that fill whole cells.
inline int per_cell(DType dtype) { return size_of(dtype) == 1 ? 2 : 1; }
inline int elements_in(int cells, DType dtype) {
  return cells * 2 / static_cast<int>(size_of(dtype));
}
/// The cells that these axes of a matrix of `dtype` span.
ir::Expr cells_of(const ir::Exprs& channels, DType dtype);
/// The cells in a row of a warpgroup's tile. Few channels take half a panel, unless they are
/// 16-bit floats, whose tiles may be transposed.
int tile_width(const ir::Exprs& channels, DType dtype);
/// The type of a copy of `element` that was asked to have `dtype`. Bytes keep their own.
inline DType stored_type(const ir::Expr& element, DType dtype) {
  return size_of(element->dtype) == 1 ? element->dtype : dtype;
}

/// A kernel's axes as one operand sees them. Its depth is `taps`, then `channels`.
struct MatrixAxes {
  ir::Exprs batch, rows, taps, channels;
};

struct Operand {
  TensorMap<ir::Expr> map;  ///< without a box
  bool transposed = false;  ///< the rows, not the channels, are contiguous
  ir::Exprs batch;          ///< the coordinates after the first two, over the batch axes
  ir::Shape positions;      ///< with windows: the rows as [images, spatial dimensions...]
  ir::Exprs taps;           ///< with windows: the offset in each, over the tap axes

  /// Transposed windows, as in the gradient by a convolution's weights, have the positions as their
  /// depth. Their rows are these taps, each with all the channels.
  ir::Exprs tap_axes;
  ir::Expr first_position;  ///< over the batch axes
};

/// The operand that `element` is, if it is a plain load of `dtype` with suitable strides. With
/// windows it is the input of a convolution.
std::optional<Operand> describe_matrix(const ir::Expr& element, const MatrixAxes& axes, DType dtype,
                                       const ir::Buffers& buffers);
std::optional<Operand> describe_windows(const ir::Expr& element, const MatrixAxes& axes,
                                        DType dtype, const ir::Buffers& buffers);
std::optional<Operand> describe_transposed_windows(const ir::Expr& element, const MatrixAxes& axes,
                                                   DType dtype, const ir::Buffers& buffers);
std::optional<Operand> describe(const ir::Expr& element, const MatrixAxes& axes, DType dtype,
                                const ir::Buffers& buffers);

/// Whether each list of axes, taken as one, is short enough for a tensor map.
bool fits_coordinates(std::initializer_list<ir::Exprs> dimensions);

struct Padding {
  int rows = 1;
  int channels = instruction_depth;  ///< in cells
};

/// Appends a map that copies `element` to a buffer [batch, rows, taps..., channels], padded with
/// zeros to multiples of `padding`, and returns the load that replaces it.
ir::Expr pack(ir::Program& program, std::vector<ir::Kernel>& kernels, const ir::Expr& element,
              const MatrixAxes& axes, DType dtype, Padding padding = {});
/// A load from `pack` as a matrix that includes the padding, with taps and channels as its depth.
Operand describe_packed(const ir::Expr& load, const ir::Buffers& buffers);

/// The axes of each operand of a contraction whose first `taps` inner axes move a window.
MatrixAxes left_axes(const ir::Kernel& kernel, int taps);
MatrixAxes right_axes(const ir::Kernel& kernel, int taps);

/// Removes the constant factors of `operand`, and returns `result` with them applied instead.
ir::Expr move_scale(ir::Expr& operand, ir::Expr result);

}  // namespace frit::schedule::gpu
