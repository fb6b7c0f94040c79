// The host's time for a one-kernel jit call whose input has a new address each time.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <frit/frit.hpp>

int main() {
  constexpr int addresses = 16, elements = 64, calls = 256, samples = 401;
  const frit::Device device;
  const frit::Tensor memory = frit::zeros({addresses, elements}, frit::f32, device);
  std::vector<frit::Tensor> inputs;
  for (int i = 0; i < addresses; ++i)
    inputs.push_back(
        frit::from_blob(memory.data(), {elements}, frit::f32, device, {.offset = i * elements}));
  const auto next = frit::jit([](const frit::Tensor& x) { return x + 1; });
  std::vector<double> times;
  for (int sample = 0; sample < samples; ++sample) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) next(inputs[call % addresses]);
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count() /
        calls);
    device.wait();
  }
  std::sort(times.begin(), times.end());
  std::printf("%.3f us of host time per call on %s\n", times[samples / 2],
              device.description().c_str());
}
