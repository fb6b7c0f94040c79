#include <cstdio>
#include <frit/frit.hpp>

int main() {
  const frit::Device device("cpu");
  const frit::Tensor x = frit::tensor<float>({0, 1, 2}, device);
  for (const float element : (x + 7).to_vector<float>()) std::printf("%g ", element);
}
