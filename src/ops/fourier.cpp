// An FFT whose butterflies are small matrix products: Cooley and Tukey's algorithm where the length
// has a small factor, and Bluestein's where it has none.
#include "ops/fourier.hpp"

#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "ops/contractions.hpp"
#include "ops/pointwise.hpp"
#include "ops/views.hpp"

namespace frit::ops {
namespace {

using Complex = std::complex<double>;

/// Shorter transforms leave the tiles of a product half empty, and longer ones waste work.
constexpr int64_t usual_radix = 32, largest_radix = 256;

/// It is exact on the axes.
Complex root_of_unity(int64_t steps, int64_t of) {
  const int64_t quarters = 4 * (steps % of) / of, rest = 4 * (steps % of) - quarters * of;
  Complex root =
      std::polar(1.0, std::numbers::pi / 2 * static_cast<double>(rest) / static_cast<double>(of));
  for (int64_t turn = 0; turn < quarters; ++turn) root = {-root.imag(), root.real()};
  return root;
}

/// [rows, columns, 2]
Value table(int64_t rows, int64_t columns,
            const std::function<Complex(int64_t, int64_t)>& element) {
  std::vector<Complex> elements;
  for (int64_t i = 0; i < rows * columns; ++i)
    elements.push_back(element(i / columns, i % columns));
  return ir::constant(ir::Array::copy_of(f64, {rows, columns, 2}, elements.data()));
}

Value complex_product(const Value& a, const Value& b) {
  const int last = a->rank() - 1;
  const Value turned = flip(a, last) * astype(iota({2}) * 2 - 1, f64);
  return a * narrow(b, b->rank() - 1, 0, 1) + turned * narrow(b, b->rank() - 1, 1, 1);
}

/// The factor that leaves stages of the most equal lengths, or 1.
int64_t first_radix(int64_t length) {
  if (length <= 2 * usual_radix) return length;
  const double bits = std::log2(length), stages = std::ceil(bits / std::log2(usual_radix));
  const auto distance = [&](int64_t radix) { return std::abs(std::log2(radix) - bits / stages); };
  int64_t best = 1;
  for (int64_t radix = 2; radix <= largest_radix; ++radix) {
    if (length % radix == 0 && (best == 1 || distance(radix) < distance(best))) best = radix;
  }
  return best;
}

/// Of [rows, length, parts], with no division.
class Transform {
 public:
  explicit Transform(bool inverse) : inverse_(inverse) {}

  Value operator()(const Value& signal) const {
    const Expr &rows = signal->shape[0], &parts = signal->shape[2];
    const int64_t length = signal->shape[1]->low, radix = first_radix(length),
                  rest = length / radix;
    if (rest == 1) return einsum("rap,apkq->rkq", {signal, matrix(radix, parts->low)});
    if (radix == 1) return by_convolution(signal);
    const Value first = einsum("rabp,apkq->rbkq", {reshape_to(signal, {rows, radix, rest, parts}),
                                                   matrix(radix, parts->low)});
    const Value twiddled = complex_product(
        first, table(rest, radix, [&](int64_t b, int64_t k) { return root(b * k, length); }));
    const Value second =
        (*this)(reshape_to(transpose(twiddled, {0, 2, 1, 3}), {rows * radix, rest, 2}));
    return reshape_to(transpose(reshape_to(second, {rows, radix, rest, 2}), {0, 2, 1, 3}),
                      {rows, length, 2});
  }

 private:
  [[nodiscard]] Complex root(int64_t steps, int64_t of) const {
    return inverse_ ? root_of_unity(steps, of) : std::conj(root_of_unity(steps, of));
  }

  [[nodiscard]] Value matrix(int64_t length, int64_t parts) const {
    const auto element = [&](int64_t row, int64_t k) {
      return root(row / parts * k, length) * (row % parts == 0 ? Complex(1) : Complex(0, 1));
    };
    return reshape_to(table(length * parts, length, element), {length, parts, length, 2});
  }

  /// nk = (n^2 + k^2 - (k - n)^2) / 2 makes the sum a convolution, which may be padded.
  [[nodiscard]] Value by_convolution(const Value& signal) const {
    const int64_t length = signal->shape[1]->low;
    const auto padded = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(2 * length - 1));
    const auto chirp_at = [&](int64_t n) { return root(n * n, 2 * length); };
    const Value chirp = table(1, length, [&](int64_t /*row*/, int64_t n) { return chirp_at(n); });
    const Value filter = table(1, padded, [&](int64_t /*row*/, int64_t n) {
      const int64_t lag = std::min(n, padded - n);
      return lag < length ? std::conj(chirp_at(lag)) / static_cast<double>(padded) : Complex();
    });
    const Value weighed = complex_product(pad_axis(signal, 2, 0, 2 - signal->shape[2]), chirp);
    const Transform forward(false), backward(true);
    const Value spectrum = forward(pad_axis(weighed, 1, 0, padded - length));
    return complex_product(
        narrow(backward(complex_product(spectrum, forward(filter))), 1, 0, length), chirp);
  }

  bool inverse_;
};

}  // namespace

Value fourier(const Value& signal, bool inverse) {
  const int axis = signal->rank() - 2;
  const Shape leading = part_of(signal->shape, 0, axis);
  const Expr& length = signal->shape[axis];
  const Value result =
      Transform(inverse)(reshape_to(signal, {ir::product(leading), length, signal->shape.back()}));
  return reshape_to(inverse ? result / length->low : result, joined(leading, {length, 2}));
}

}  // namespace frit::ops
