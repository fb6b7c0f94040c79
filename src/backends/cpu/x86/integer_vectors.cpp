// Vectors of integers that fit one register.
#include <bit>

#include "backends/cpu/x86/operations.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

using ir::Op;

constexpr int64_t largest_u32 = 0xffffffff;

class IntegerVectors {
 public:
  IntegerVectors(Writer& writer, DType dtype, int lanes)
      : writer_(writer),
        dtype_(dtype),
        lanes_(lanes),
        bytes_(register_bytes(dtype, lanes)),
        is_long_(lane_bytes(dtype) == 8),
        is_emulated_(is_long_ && !writer.has_avx512()) {}

  Value apply(Op op, const Value& a, const Value& b) {
    if (is_comparison(op)) return compare(op, a, b);
    switch (op) {
      case Op::negate: return sized(Code::vpsubd, number(0), a);
      case Op::add: return sized(Code::vpaddd, a, b);
      case Op::subtract: return sized(Code::vpsubd, a, b);
      case Op::multiply: return a.bits ? multiply(b, a) : multiply(a, b);
      case Op::divide: return quotient(a, b);
      case Op::fmod: return sized(Code::vpsubd, a, multiply(quotient(a, b), b));
      case Op::absolute:
        if (!is_signed(dtype_)) return a;
        if (is_emulated_) return with_sign(a, sign_of(a));
        return value(
            vector_result(writer_, variant(Code::vpabsd, is_long_ ? 1 : 0), bytes_, {a.reg}));
      case Op::minimum:
      case Op::maximum: {
        const bool least = op == Op::minimum;
        if (is_emulated_)
          return select(writer_, compare(Op::less, a, b), least ? a : b, least ? b : a);
        return sized(variant(least ? Code::vpminsd : Code::vpmaxsd, is_signed(dtype_) ? 0 : 2), a,
                     b);
      }
      case Op::bit_not: return bitwise(Op::bit_xor, a, number(-1));
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor: return bitwise(op, a, b);
      case Op::shift_left: return shift(Code::vpslld, a, b);
      case Op::shift_right: return shift_right(a, b);
      default: fail("the x86 emitter has no {} of {}", name_of(op), name_of(dtype_));
    }
  }

 private:
  [[nodiscard]] Value value(Register reg) const { return in_register(dtype_, lanes_, reg); }
  Value number(int64_t bits) { return constant(writer_, dtype_, lanes_, bits); }
  Value plain(Code code, const Value& a, const Value& b) {
    return value(vector_result(writer_, code, bytes_, {a.reg, b.reg}));
  }
  /// `code` is for lanes of 32 bits, and the next one for 64.
  Value sized(Code code, const Value& a, const Value& b) {
    return plain(variant(code, is_long_ ? 1 : 0), a, b);
  }
  Value shifted(Code code, const Value& a, int64_t places) {
    return value(vector_result(writer_, code, bytes_, {a.reg}, 0, places));
  }

  Value bitwise(Op op, const Value& a, const Value& b) {
    Value result = value(combine_bits(writer_, op, false, bytes_, a.reg, b.reg));
    if (op == Op::bit_and && b.low >= 0) result.low = 0, result.high = b.high;
    return result;
  }

  Value shift(Code code, const Value& a, const Value& b) {
    if (b.bits) return shifted(variant(code, is_long_ ? 1 : 0), a, *b.bits);
    constexpr int to_variable = static_cast<int>(Code::vpsllvd) - static_cast<int>(Code::vpslld);
    return sized(variant(code, to_variable), a, b);
  }

  Value shift_right(const Value& a, const Value& b) {
    if (!is_signed(dtype_) || a.low >= 0) {
      Value result = shift(Code::vpsrld, a, b);
      if (dtype_ == u64 && b.low > 0 && b.low < 64) {
        result.low = 0;
        result.high = static_cast<int64_t>(~std::uint64_t{0} >> b.low);
      }
      return result;
    }
    if (!is_emulated_) return shift(Code::vpsrad, a, b);
    const Value sign = sign_of(a);
    return bitwise(Op::bit_xor, shift(Code::vpsrld, bitwise(Op::bit_xor, a, sign), b), sign);
  }

  /// -1 in the lanes that are negative, and else 0.
  Value sign_of(const Value& a) {
    return is_emulated_ ? plain(Code::vpcmpgtq, number(0), a)
                        : shift(Code::vpsrad, a, number(is_long_ ? 63 : 31));
  }
  Value with_sign(const Value& a, const Value& sign) {
    return sized(Code::vpsubd, bitwise(Op::bit_xor, a, sign), sign);
  }

  Value multiply(const Value& a, const Value& b) {
    if (b.bits && *b.bits > 0 && std::has_single_bit(static_cast<std::uint64_t>(*b.bits)))
      return shift(Code::vpslld, a, number(std::countr_zero(static_cast<std::uint64_t>(*b.bits))));
    if (!is_long_) return plain(Code::vpmulld, a, b);
    const bool short_a = a.within(0, largest_u32), short_b = b.within(0, largest_u32);
    if (!is_emulated_ && !(short_a && short_b)) return plain(Code::vpmullq, a, b);
    Value product = plain(Code::vpmuludq, a, b);
    const auto add_cross = [&](const Value& upper, const Value& lower) {
      const Value cross = plain(Code::vpmuludq, shifted(Code::vpsrlq, upper, 32), lower);
      product = plain(Code::vpaddq, product, shifted(Code::vpsllq, cross, 32));
    };
    if (!short_a) add_cross(a, b);
    if (!short_b) add_cross(b, a);
    return product;
  }

  /// Of 32-bit lanes up to `largest`, which is at most 2^31, by the reciprocal rounded up.
  Value natural_quotient(const Value& a, int64_t largest, int64_t divisor) {
    const int places = std::bit_width(static_cast<std::uint64_t>(divisor - 1));
    if (divisor == int64_t{1} << places) return shifted(Code::vpsrld, a, places);
    const int precision = std::bit_width(static_cast<std::uint64_t>(largest)) + places -
                          (largest == int64_t{1} << 31 ? 1 : 0);
    const Value reciprocal = number((int64_t{1} << precision) / divisor + 1);
    if (largest * *reciprocal.bits <= largest_u32)
      return shifted(Code::vpsrld, plain(Code::vpmulld, a, reciprocal), precision);
    const auto of_even_lanes = [&](const Value& lanes) {
      return shifted(Code::vpsrlq, plain(Code::vpmuludq, lanes, reciprocal), precision);
    };
    const Value even = of_even_lanes(a);
    return bitwise(Op::bit_or, even,
                   shifted(Code::vpsllq, of_even_lanes(shifted(Code::vpsrlq, a, 32)), 32));
  }

  Value quotient(const Value& a, const Value& b) {
    const auto through = [&](DType dtype) {
      const Value dividend = cast(writer_, a, dtype);
      return cast(writer_, x86::apply(writer_, Op::divide, dividend, cast(writer_, b, dtype)),
                  dtype_);
    };
    const int64_t divisor = b.bits.value_or(0);
    if (is_long_) {
      if (a.fits_i32() && b.fits_i32() && b.low > 0) return through(i32);
      Values lanes;
      for (int lane = 0; lane < lanes_; ++lane) {
        const Value dividend = extract(writer_, a, lane);
        lanes.push_back(
            integer_operation(writer_, Op::divide, dividend, extract(writer_, b, lane)));
      }
      return assemble(writer_, lanes);
    }
    // A quotient of 32-bit numbers is too far from the next integer for f64 to round it there.
    if (divisor <= 0 || !a.fits_i32() || !b.fits_i32()) return through(f64);
    if (a.low >= 0) return natural_quotient(a, a.high, divisor);
    const Value sign = sign_of(a);
    return with_sign(natural_quotient(with_sign(a, sign), std::max(-a.low, a.high), divisor), sign);
  }

  Value compare(Op op, Value a, Value b) {
    const int each = lane_bytes(dtype_);
    if (writer_.has_avx512()) {
      const int relation = op == Op::equal ? 0 : op == Op::less ? 1 : op == Op::less_equal ? 2 : 4;
      const Code code = variant(Code::vpcmpd, (is_signed(dtype_) ? 0 : 2) + each / 8);
      return as_mask(
          writer_,
          writer_.compute(on_vectors(code, bytes_, {a.reg, b.reg}, 0, relation), Bank::mask),
          lanes_, each);
    }
    if (op == Op::not_equal || op == Op::less_equal) {
      const Value opposite = compare(op == Op::not_equal ? Op::equal : Op::less, b, a);
      return mask_operation(writer_, Op::bit_not, opposite, opposite);
    }
    if (op == Op::equal) return as_mask(writer_, sized(Code::vpcmpeqd, a, b).reg, lanes_, each);
    const bool are_small = is_long_ ? a.low >= 0 && b.low >= 0 : a.fits_i32() && b.fits_i32();
    if (!is_signed(dtype_) && !are_small) {
      const Value top = number(static_cast<int64_t>(std::uint64_t{1} << (8 * each - 1)));
      a = bitwise(Op::bit_xor, a, top);
      b = bitwise(Op::bit_xor, b, top);
    }
    return as_mask(writer_, sized(Code::vpcmpgtd, b, a).reg, lanes_, each);
  }

  Writer& writer_;
  DType dtype_;
  int lanes_, bytes_;
  bool is_long_;
  bool is_emulated_;  ///< AVX2 lacks many operations on 64 bits
};

}  // namespace

Register combine_bits(Writer& writer, Op op, bool is_float, int bytes, Register a, Register b,
                      bool inverts) {
  const Code family = is_float ? Code::vandps : writer.has_avx512() ? Code::vpandd : Code::vpand;
  const int which = inverts ? 3 : static_cast<int>(op) - static_cast<int>(Op::bit_and);
  return vector_result(writer, variant(family, which), bytes, {a, b});
}

Value vector_integer_operation(Writer& writer, Op op, const Value& a, const Value& b) {
  return IntegerVectors(writer, a.dtype, a.lanes).apply(op, a, b);
}

}  // namespace frit::x86
