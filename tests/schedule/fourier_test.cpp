// Fourier transforms, beside the plain sum.
#include <complex>
#include <numbers>

#include "api/access.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class Transforms : public OnDevice {};
FRIT_TEST_ON(Transforms, with_cpu_variants(device_names()));

/// Of the rows of a matrix, as [rows, length / 2 + 1, 2].
Tensor plain_sums(const Tensor& x, std::int64_t rows, std::int64_t length) {
  const std::vector<float> samples = x.to_vector<float>();
  std::vector<std::complex<double>> roots;
  roots.reserve(length);
  for (std::int64_t n = 0; n < length; ++n) {
    roots.push_back(std::polar(
        1.0, -2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(length)));
  }
  std::vector<float> parts;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t k = 0; k <= length / 2; ++k) {
      std::complex<double> sum;
      for (std::int64_t n = 0; n < length; ++n)
        sum += roots[n * k % length] * double{samples[row * length + n]};
      parts.insert(parts.end(), {static_cast<float>(sum.real()), static_cast<float>(sum.imag())});
    }
  }
  return tensor(parts, {rows, length / 2 + 1, 2}, x.device());
}

TEST_P(Transforms, OfRowsAndOfColumns) {
  if (!api::Access::backend(device())->target().has_f64) {
    const Tensor x = sample({2, 24}, f32, device(), 1);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "no f64", refusal_of([&] { eval({rfft(x)}); }));
    return;
  }
  std::vector<std::pair<std::int64_t, std::int64_t>> sizes{{301, 24}, {3, 105}, {1, 4200}};
  if (!is_brief()) sizes.insert(sizes.end(), {{600, 8}, {530, 256}, {2, 2 * 11 * 13}, {1, 4096}});
  for (const auto& [rows, length] : sizes) {
    const Tensor x = sample({rows, length}, f32, device(), 1);
    const Tensor expected = plain_sums(x, rows, length);
    EXPECT_TRUE(close(rfft(x), expected, 1e-7)) << rows << "x" << length;
    const Tensor columns = tensor(transpose(x).to_vector<float>(), {length, rows}, device());
    EXPECT_TRUE(close(rfft(columns, {}, 0), transpose(expected, {1, 0, 2}), 1e-7)) << length;
  }
}

}  // namespace
}  // namespace frit::test
