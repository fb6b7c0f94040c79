// The default device's memory bandwidth: the better of reading 1 GiB, and of copying it.
#include <algorithm>
#include <cstdio>
#include <frit/frit.hpp>

int main() {
  constexpr std::int64_t rows = 1 << 16, columns = 1 << 12;
  constexpr double gigabytes = rows * columns * sizeof(float) / 1e9;
  constexpr int samples = 7;
  const frit::Device device;
  const frit::Tensor data = frit::ones({rows, columns}, frit::f32, device);
  frit::eval({data});
  const auto seconds = [&](const auto& work) {
    std::vector<double> times;
    for (int sample = 0; sample < samples; ++sample) {
      const frit::Event start(device);
      work(data);
      times.push_back(frit::Event(device).seconds_since(start));
    }
    std::ranges::sort(times);
    return times[samples / 2];
  };
  const double read = seconds(frit::jit([](const frit::Tensor& x) { return frit::sum(x, {1}); }));
  const double copy = seconds(frit::jit([](const frit::Tensor& x) { return -x; }));
  std::printf("%.1f GB/s on %s\n", gigabytes / std::min(read, copy / 2),
              device.description().c_str());
}
