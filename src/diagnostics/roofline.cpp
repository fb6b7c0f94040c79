#include <algorithm>
#include <chrono>

#include "diagnostics/diagnostics.hpp"

namespace frit::diagnostics {
namespace {

using Work = std::function<void(const Tensor& in, const Tensor& out)>;

/// The rate of the largest square that a few calls get through quickly, in amount(side) a second.
double rate_of(const Work& work, std::initializer_list<std::int64_t> sides, DType dtype,
               const Device& device, const std::function<double(double)>& amount) {
  constexpr double longest_call = 0.1;
  constexpr int calls = 4;
  const auto step = jit(work);
  double rate = 0;
  for (const std::int64_t side : sides) {
    const double total = amount(static_cast<double>(side));
    if (rate > 0 && total / rate > longest_call) break;
    const Tensor in = ones({side, side}, dtype, device), out = zeros({side, side}, dtype, device);
    eval({in, out});
    rate = 0;
    for (int call = 0; call < calls; ++call) {
      const auto start = std::chrono::steady_clock::now();
      step(in, out);
      device.wait();
      const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
      rate = std::max(rate, total / seconds.count());
    }
  }
  return rate;
}

}  // namespace

double Roofline::share_of(const Kernel& kernel) const {
  const double floor = std::max(static_cast<double>(kernel.flops) / flops_per_second,
                                static_cast<double>(kernel.bytes) / bytes_per_second);
  return kernel.seconds > 0 ? floor / kernel.seconds : 0;
}

Roofline measure_roofline(const Device& device, DType dtype) {
  const auto product = [](const Tensor& in, const Tensor& out) { out.assign(matmul(in, in)); };
  const auto copy = [](const Tensor& in, const Tensor& out) { out.assign(-in); };
  return {rate_of(product, {64, 256, 1024, 4096}, dtype, device,
                  [](double side) { return 2 * side * side * side; }),
          rate_of(copy, {256, 2048, 6144}, f32, device,
                  [](double side) { return 2 * sizeof(float) * side * side; })};
}

}  // namespace frit::diagnostics
