#pragma once

#include <algorithm>
#include <limits>

#include "backends/cpu/x86/sum.hpp"
#include "ir/op.hpp"

namespace frit::x86 {

/// A value of the Loop level, as registers hold it.
///
/// - A scalar integer, bool or 16-bit float is a Sum, extended to 64 bits as its type says.
/// - A scalar f32 or f64 is the first lane of a vector register.
/// - A vector's lanes have 64 bits if its type has, and are otherwise extended to 32. A vector that
///   one register cannot hold is wide, and has two.
/// - A vector of bools is a mask: a mask register with AVX-512, and else lanes of all ones or
/// zeros.
struct Value {
  DType dtype = i64;
  int lanes = 1;
  Register reg = none;    ///< a scalar bool may have a mask here, beside its sum
  Register upper = none;  ///< the second half of a wide vector
  int mask_bytes = 4;     ///< of each lane of a mask in a vector register
  /// The bits of every lane of a float or a vector, if they are one constant.
  std::optional<int64_t> bits;
  /// Bounds of an integer. A u64 has them only if `low` is not negative.
  int64_t low = std::numeric_limits<int64_t>::min(), high = std::numeric_limits<int64_t>::max();
  Test test;  ///< a scalar bool may have one, beside its sum
  Sum sum;

  [[nodiscard]] bool is_sum() const { return lanes == 1 && dtype < f32; }
  [[nodiscard]] bool is_wide() const { return upper != none; }
  [[nodiscard]] std::optional<int64_t> known() const { return is_sum() ? sum.known() : bits; }
  [[nodiscard]] bool within(int64_t least, int64_t most) const {
    return low >= least && high <= most && (dtype != u64 || low >= 0);
  }
  [[nodiscard]] bool fits_i32() const {
    return within(std::numeric_limits<std::int32_t>::min(),
                  std::numeric_limits<std::int32_t>::max());
  }
};
using Values = std::vector<Value>;

inline int lane_bytes(DType dtype) { return dtype == i64 || dtype == u64 || dtype == f64 ? 8 : 4; }
/// The bytes of the smallest register that holds so many.
inline int register_bytes(int bytes) { return std::max(bytes, 16); }
inline int register_bytes(DType dtype, int lanes) {
  return register_bytes(lane_bytes(dtype) * lanes);
}
inline bool is_wide(const Writer& writer, DType dtype, int lanes) {
  return lane_bytes(dtype) * lanes > writer.vector_bytes();
}

}  // namespace frit::x86
