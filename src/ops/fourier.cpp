// A long transform is made of short ones: by Cooley and Tukey's algorithm where its length has a
// small factor, and by Bluestein's where it has none. A short one is a node or a matrix product.
#include "ops/fourier.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "ops/contractions.hpp"
#include "ops/pointwise.hpp"
#include "ops/views.hpp"

namespace frit::ops {
namespace {

using Complex = std::complex<double>;

/// Shorter transforms leave the tiles of a product half empty, and longer ones waste work.
constexpr int64_t usual_radix = 32, largest_radix = 256;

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

/// The smaller of the most equal pair of factors that a node takes, or 1.
int64_t first_node(int64_t length) {
  for (auto factor = static_cast<int64_t>(std::sqrt(length)); factor > 1; --factor) {
    if (length % factor == 0 && ir::is_short_transform(factor) &&
        ir::is_short_transform(length / factor))
      return factor;
  }
  return 1;
}

Value conjugate(const Value& x) {
  return x->shape.back().known() == 1 ? x : x * astype(1 - iota({2}) * 2, f64);
}

Value matrix(int64_t length, int64_t parts) {
  const auto element = [&](int64_t row, int64_t k) {
    return root_of_unity(row / parts * k, length) * (row % parts == 0 ? Complex(1) : Complex(0, 1));
  };
  return reshape_to(table(length * parts, length, element), {length, parts, length, 2});
}

/// Forward transforms of [..., length, parts].
class Transform {
 public:
  explicit Transform(bool makes_nodes) : makes_nodes_(makes_nodes) {}

  Value operator()(const Value& signal, int64_t kept) const {
    const int axis = signal->rank() - 2;
    const int64_t length = signal->shape[axis]->low;
    if (makes_nodes_ && ir::is_short_transform(length) && kept > 1) {
      const Value roots =
          table(1, length, [&](int64_t /*row*/, int64_t n) { return root_of_unity(n, length); });
      return ir::fourier(signal, reshape_to(roots, {length, 2}), kept);
    }
    const Shape leading = part_of(signal->shape, 0, axis);
    const Value rows = reshape_to(signal, {ir::product(leading), length, signal->shape.back()});
    return narrow(reshape_to(of_rows(rows), joined(leading, {length, 2})), axis, 0, kept);
  }

 private:
  [[nodiscard]] Value of_rows(const Value& signal) const {
    const Expr &rows = signal->shape[0], &parts = signal->shape[2];
    const int64_t length = signal->shape[1]->low, node = makes_nodes_ ? first_node(length) : 1;
    const int64_t radix = node > 1 ? node : first_radix(length), rest = length / radix;
    if (rest == 1) return einsum("rap,apkq->rkq", {signal, matrix(radix, parts->low)});
    if (radix == 1) return by_convolution(signal);
    const Value columns = reshape_to(signal, {rows, radix, rest, parts});
    const Value first = node > 1 ? (*this)(transpose(columns, {0, 2, 1, 3}), radix)
                                 : einsum("rabp,apkq->rbkq", {columns, matrix(radix, parts->low)});
    const Value twiddled = complex_product(first, table(rest, radix, [&](int64_t b, int64_t k) {
                                             return root_of_unity(b * k, length);
                                           }));
    const Value second = (*this)(transpose(twiddled, {0, 2, 1, 3}), rest);
    return reshape_to(transpose(second, {0, 2, 1, 3}), {rows, length, 2});
  }

  /// nk = (n^2 + k^2 - (k - n)^2) / 2 makes the sum a convolution, which may be padded.
  [[nodiscard]] Value by_convolution(const Value& signal) const {
    const int64_t length = signal->shape[1]->low;
    const auto padded = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(2 * length - 1));
    const auto chirp_at = [&](int64_t n) { return root_of_unity(n * n, 2 * length); };
    const Value chirp = table(1, length, [&](int64_t /*row*/, int64_t n) { return chirp_at(n); });
    const Value filter = table(1, padded, [&](int64_t /*row*/, int64_t n) {
      const int64_t lag = std::min(n, padded - n);
      return lag < length ? std::conj(chirp_at(lag)) / static_cast<double>(padded) : Complex();
    });
    const Value weighed = complex_product(pad_axis(signal, 2, 0, 2 - signal->shape[2]), chirp);
    const Value spectrum = (*this)(pad_axis(weighed, 1, 0, padded - length), padded);
    const Value filtered = complex_product(spectrum, (*this)(filter, padded));
    return complex_product(conjugate((*this)(conjugate(filtered), length)), chirp);
  }

  bool makes_nodes_;
};

}  // namespace

Complex root_of_unity(int64_t steps, int64_t of) {
  const int64_t quarters = 4 * (steps % of) / of, rest = 4 * (steps % of) - quarters * of;
  Complex root =
      std::polar(1.0, std::numbers::pi / 2 * static_cast<double>(rest) / static_cast<double>(of));
  for (int64_t turn = 0; turn < quarters; ++turn) root = {-root.imag(), root.real()};
  return std::conj(root);
}

Value fourier(const Value& signal, int64_t kept, bool inverse) {
  const Transform transform(true);
  if (!inverse) return transform(signal, kept);
  return conjugate(transform(conjugate(signal), kept)) / signal->shape[signal->rank() - 2]->low;
}

Value transform_by_products(const ir::Node& node) {
  return Transform(false)(node.inputs[0], node.shape[node.rank() - 2]->low);
}

Value through_transform(const ir::Node& node, const Value& gradient) {
  const Shape& shape = node.inputs[0]->shape;
  const int axis = node.rank() - 2;
  const Value padded = pad_axis(conjugate(gradient), axis, 0, shape[axis] - node.shape[axis]);
  return narrow(conjugate(ir::fourier(padded, node.inputs[1], shape[axis]->low)), axis + 1, 0,
                shape.back());
}

}  // namespace frit::ops
