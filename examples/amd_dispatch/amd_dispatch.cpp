// Computes [0, 1, 2] + 7 on a Radeon with nothing but the kernel's driver and clang, and prints
// each packet that the GPU is sent. Without such a card:
//
//   ./dev simulate amd -- build/bin/amd_dispatch
#include <frit/frit.hpp>
#include <iostream>

int main() try {
  const frit::Device device("amd");
  std::cout << device.description() << '\n';
  device.watch_packets([](std::string_view packets) { std::cout << '\n' << packets; });

  // The submissions copy the input and the code to the GPU, run the plan, and copy the result back.
  const frit::Tensor x = frit::tensor<float>({0, 1, 2}, device);
  const std::vector<float> y = (x + 7).to_vector<float>();

  std::cout << "\n[0, 1, 2] + 7 = [" << y[0] << ", " << y[1] << ", " << y[2] << "]\n";
  return 0;
} catch (const frit::Error& error) {
  std::cerr << "amd_dispatch: " << error.what() << '\n';
  return 1;
}
