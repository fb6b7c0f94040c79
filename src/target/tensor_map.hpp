#pragma once

#include <cstdint>
#include <vector>

namespace frit {

/// The positions that a sliding window takes along one dimension.
struct WindowRange {
  int stride = 1;
  int first = 0;
  int last = 0;  ///< counted from the last element
};

/// Describes an array of 16-bit elements to Hopper's copy engine (TMA), which moves boxes of it to
/// shared memory in 128-byte swizzled rows and fills what lies outside with zeros. Dimensions run
/// from the innermost. `Number` is an expression in the compiler and a Word on a device.
template <class Number>
struct TensorMap {
  int argument = 0;             ///< the kernel argument that holds the address
  Number offset;                ///< bytes from the address in `argument`
  std::vector<Number> sizes;    ///< in elements
  std::vector<Number> strides;  ///< in bytes, for all but the first dimension
  std::vector<int> box;         ///< with a window: channels, then pixels

  /// One per spatial dimension of a convolution's input, whose dimensions are channels, space and
  /// images. A box then walks the positions of the window, across rows and images.
  std::vector<WindowRange> windows;
  /// Whether each two elements are an f32, which is rounded to 11 bits as it is copied. A copy's
  /// first coordinate then counts those.
  bool rounds_to_tf32 = false;
};

}  // namespace frit
