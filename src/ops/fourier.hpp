#pragma once

#include "ops/shape.hpp"

namespace frit::ops {

constexpr int64_t longest_transform = int64_t{1} << 24;

/// The discrete Fourier transform of f64[..., length, parts], where a real signal has one part and
/// a complex one two. The result has two. The length is known, and an inverse is divided by it.
Value fourier(const Value& signal, bool inverse);

}  // namespace frit::ops
