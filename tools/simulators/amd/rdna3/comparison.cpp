// The low bits of a comparison's opcode say which of less, equal, greater and unordered satisfy it.
#include <limits>

#include "amd/rdna3/lanewise.hpp"

namespace simulator::amd {
namespace {

constexpr int writes_exec = 128;

template <class T>
void add_comparisons(const VectorTable& v, const char* type, int first) {
  constexpr std::array names{"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                             "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "t"};
  const auto compare = [](T a, T b, u32 code) {
    const u32 order = u32{a < b} | u32{a == b} << 1 | u32{a > b} << 2;
    return (code & (order == 0 ? 8 : order)) != 0;
  };
  constexpr bool is_integer = std::is_integral_v<T>;
  for (int condition = is_integer ? 1 : 0; condition < (is_integer ? 7 : 16); ++condition) {
    const char* name = is_integer && condition == 5 ? "ne" : names[condition];
    v(first + condition, fmt::format("cmp_{}_{}", name, type), compare, Opcode::compares);
    v(first + condition + writes_exec, fmt::format("cmpx_{}_{}", name, type), compare,
      Opcode::compares);
  }
}

/// The bits are, from 0: signalling and quiet NaN; negative infinite, normal, subnormal and zero;
/// and the positive ones in the opposite order.
template <class T, class Real = T>
void add_class(const VectorTable& v, const std::string& type, int code) {
  const auto test = [](T number, u32 classes) {
    constexpr bool is_half = std::is_same_v<T, Half>;
    constexpr Real smallest = is_half ? 0x1p-14 : std::numeric_limits<Real>::min();
    const Real size = std::abs(Real{number});
    if (std::isnan(size))
      return bit(classes, bit(to_bits(size), std::numeric_limits<Real>::digits - 2));
    const int rank = size == 0 ? 0 : size < smallest ? 1 : std::isfinite(size) ? 2 : 3;
    return bit(classes, std::signbit(Real{number}) ? 5 - rank : 6 + rank);
  };
  v(code, "cmp_class_" + type, test);
  v(code + writes_exec, "cmpx_class_" + type, test);
}

}  // namespace

void add_comparison_opcodes(Opcodes& opcodes) {
  const VectorTable v(opcodes);
  add_comparisons<Half>(v, "f16", 0);
  add_comparisons<float>(v, "f32", 16);
  add_comparisons<double>(v, "f64", 32);
  add_comparisons<i16>(v, "i16", 48);
  add_comparisons<u16>(v, "u16", 56);
  add_comparisons<i32>(v, "i32", 64);
  add_comparisons<u32>(v, "u32", 72);
  add_comparisons<i64>(v, "i64", 80);
  add_comparisons<u64>(v, "u64", 88);
  add_class<Half, double>(v, "f16", 125);
  add_class<float>(v, "f32", 126);
  add_class<double>(v, "f64", 127);
}

}  // namespace simulator::amd
