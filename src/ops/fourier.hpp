#pragma once

#include <complex>

#include "ops/shape.hpp"

namespace frit::ops {

constexpr int64_t longest_transform = int64_t{1} << 24;

/// The first `kept` frequencies of the discrete Fourier transform of f64[..., length, parts], where
/// a real signal has one part and a complex one two. The result has two. The length is known, and
/// an inverse is divided by it.
Value fourier(const Value& signal, int64_t kept, bool inverse);

/// What a node of ir::fourier computes, as matrix products.
Value transform_by_products(const ir::Node& node);
/// The gradient by the signal of such a node.
Value through_transform(const ir::Node& node, const Value& gradient);

/// exp(-2 pi i steps / of), which is exact on the axes.
std::complex<double> root_of_unity(int64_t steps, int64_t of);

}  // namespace frit::ops
