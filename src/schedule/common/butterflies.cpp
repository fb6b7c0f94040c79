#include "schedule/common/butterflies.hpp"

#include <algorithm>

#include "ops/fourier.hpp"

namespace frit::schedule {
namespace {

int least_factor(int number) {
  int factor = 2;
  while (number % factor != 0) ++factor;
  return factor;
}

}  // namespace

Complex operator+(const Complex& a, const Complex& b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}
Complex operator-(const Complex& a, const Complex& b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}
Complex operator*(const Complex& a, const Complex& b) {
  return {ir::fma(a.real, b.real, -(a.imaginary * b.imaginary)),
          ir::fma(a.real, b.imaginary, a.imaginary * b.real)};
}

Complex turned(const Complex& x, int steps, int of) {
  const std::complex<double> root = ops::root_of_unity(steps, of);
  if (root.imag() == 0) return root.real() > 0 ? x : Complex{-x.real, -x.imaginary};
  if (root.real() == 0)
    return root.imag() > 0 ? Complex{-x.imaginary, x.real} : Complex{x.imaginary, -x.real};
  return x * Complex{ir::number(f64, root.real()), ir::number(f64, root.imag())};
}

std::vector<Complex> butterfly(Builder& builder, const std::vector<Complex>& samples) {
  const int length = count(samples);
  if (length == 1) return samples;
  const int parts = least_factor(length), rest = length / parts;
  std::vector<Complex> sums(length);
  for (int part = 0; part < parts; ++part) {
    std::vector<Complex> some;
    for (int i = part; i < length; i += parts) some.push_back(samples[i]);
    some = butterfly(builder, some);
    for (int k = 0; k < length; ++k) {
      const Complex term =
          turned(turned(some[k % rest], part * (k % rest), length), part * (k / rest), parts);
      const Complex sum = part == 0 ? term : sums[k] + term;
      sums[k] = {builder.let(sum.real), builder.let(sum.imaginary)};
    }
  }
  return sums;
}

std::vector<int> choose_radices(int length, int largest) {
  std::vector<int> factors;
  for (int rest = length; rest > 1; rest /= factors.back()) factors.push_back(least_factor(rest));
  for (std::vector<int> radices(1);; radices.push_back(1)) {
    std::ranges::fill(radices, 1);
    for (auto factor = factors.rbegin(); factor != factors.rend(); ++factor)
      *std::ranges::min_element(radices) *= *factor;
    if (std::ranges::max(radices) <= std::max(largest, factors.back())) return radices;
  }
}

}  // namespace frit::schedule
