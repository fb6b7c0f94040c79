// The f32 GFLOP/s of the CPU's threads on multiply-adds that touch no memory.
#include <algorithm>
#include <cstdio>
#include <frit/frit.hpp>

// Twelve independent chains keep every multiply-add unit busy.
constexpr std::string_view source = R"(
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float Vector __attribute__((vector_size(4 * LANES)));
#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11)
#define START(i) Vector s##i = a + i;
#ifdef __x86_64__
#define STEP(i) __asm__("vfmadd231ps %1, %1, %0" : "+v"(s##i) : "v"(a));
#else
#define STEP(i) __asm__("fmla %0.4s, %1.4s, %1.4s" : "+w"(s##i) : "w"(a));
#endif
#define KEEP(i) out[0] += s##i[0];
void peak(float* out, float* flops, int steps) {
  Vector a = (Vector){0} + 1e-3f;
  EACH(START)
  for (int step = 0; step < steps; ++step) { EACH(STEP) }
  out += blockIdx.x;
  EACH(KEEP)
  flops[blockIdx.x] = 2.0f * 12 * LANES * (float)steps;
})";

int main() {
  constexpr int blocks = 1024, steps = 20000, samples = 21;
  const frit::Device device("cpu");
  const frit::Kernel kernel(source, "peak", device);
  const frit::Tensor out = frit::zeros({blocks}, frit::f32, device), flops = out + 0;
  std::vector<double> seconds;
  for (int sample = 0; sample < samples; ++sample) {
    const frit::Event start(device);
    kernel({{blocks}, {1}}, {out, flops, steps});
    seconds.push_back(frit::Event(device).seconds_since(start));
  }
  std::printf("%.1f GFLOP/s on %s\n",
              frit::sum(flops).item<double>() / std::ranges::min(seconds) / 1e9,
              device.description().c_str());
}
