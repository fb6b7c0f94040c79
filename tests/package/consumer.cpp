// Runs the model in its argument, and uses what crosses the edge of a shared library.
#include <cstdio>
#include <frit/frit.hpp>
#include <frit/sim.hpp>

int main(int /*argc*/, char** argv) {
  const frit::Device device("cpu");
  const frit::Model model = frit::load(argv[1], {.device = device});
  const auto run = frit::jit([&](const frit::Tensor& x) { return model({{"x", x}}).at("y"); });
  for (const float element : run(frit::tensor<float>({1, 2}, device)).to_vector<float>())
    std::printf("%g ", element);
  try {
    const frit::sim::Solver solver({}, {}, {.device = device});
  } catch (const frit::InputError&) {
    std::printf("refused");
  }
}
