#pragma once

#include <frit/size.hpp>
#include <frit/tensor.hpp>
#include <optional>

/// The operations of neural networks. Images are [batch, channels, spatial...].
namespace frit {

Tensor relu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor gelu(const Tensor& x);
Tensor silu(const Operand& x);  ///< x * sigmoid(x)
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
/// Zero mean and unit variance along the last axis. A scale and shift that follow are fused.
Tensor layer_norm(const Tensor& x, double epsilon = 1e-5);
/// A new last axis with a 1 at each label. One outside 0 to classes - 1 is an IndexError.
Tensor one_hot(const Tensor& labels, const Size& classes, DType dtype = f32);

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
/// Resizes the spatial axes as PyTorch does, with no antialiasing. `align_corners` makes the
/// centres of the corner pixels meet, and not their outer edges; `nearest` does not take it.
Tensor interpolate(const Tensor& x, const Sizes& sizes, Interpolation mode = Interpolation::nearest,
                   bool align_corners = false);

/// Each list has one entry per spatial axis, or none for the default.
struct ConvOptions {
  Shape strides;    ///< default 1
  Shape padding;    ///< on both sides; default 0
  Shape dilations;  ///< default 1
  std::int64_t groups = 1;
};

/// The weights are [outputs, channels / groups, kernel...].
Tensor conv(const Tensor& x, const Tensor& weights, const ConvOptions& options = {});
/// The weights are [channels, outputs / groups, kernel...].
Tensor conv_transpose(const Tensor& x, const Tensor& weights, const ConvOptions& options = {});

struct PoolOptions {
  Shape strides;           ///< default: the kernel's sizes
  Shape padding;           ///< on both sides; an average does not count it
  bool ceil_mode = false;  ///< keeps a last window that overhangs
};

Tensor max_pool(const Tensor& x, const Shape& kernel, const PoolOptions& options = {});
Tensor avg_pool(const Tensor& x, const Shape& kernel, const PoolOptions& options = {});

struct AttentionOptions {
  std::optional<Tensor> mask;   ///< bools that say which keys take part, or numbers to add
  bool causal = false;          ///< query i sees keys 0 to i
  std::optional<double> scale;  ///< default: 1 / sqrt(depth)
};

/// softmax(query * transposed key * scale) * value over the last two axes. A query whose keys are
/// all masked gives zeros. The axis before those holds the heads. Keys and values may have fewer
/// than the queries, and each of theirs then serves a group of adjacent heads (grouped-query
/// attention).
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

}  // namespace frit
