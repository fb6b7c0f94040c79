// Continues a text with GPT-2, a token at a time, from the files that Hugging Face publishes.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <frit/frit.hpp>
#include <numbers>

#include "tokenizer.hpp"

using namespace frit;

class Gpt2 {
 public:
  static constexpr std::int64_t head_size = 64;

  Gpt2(const std::string& path, DType dtype, std::int64_t positions) : positions_(positions) {
    for (const auto& [name, tensor] : load_arrays(path)) {
      const std::string key =
          name.substr(name.starts_with("transformer.") ? name.find('.') + 1 : 0);
      if (!key.ends_with(".attn.bias")) eval({weights_[key] = astype(tensor, dtype)});
    }
    const Shape limits = weight("wpe.weight").shape();
    if (positions > limits[0])
      throw InputError("the model takes at most " + std::to_string(limits[0]) + " tokens");
    const Shape cache{limits[1] / head_size, positions, head_size};
    while (weights_.contains("h." + std::to_string(caches_.size()) + ".ln_1.weight"))
      caches_.emplace_back(zeros(cache, dtype), zeros(cache, dtype));
  }

  /// Notes one token in the caches, and gives the likeliest next one.
  Tensor next(const Tensor& token, const Tensor& position) const {
    Tensor x = take(weight("wte.weight"), token) + take(weight("wpe.weight"), position);
    for (std::size_t layer = 0; layer < caches_.size(); ++layer) {
      const std::string name = "h." + std::to_string(layer);
      const Tensor heads =
          reshape(linear(norm(x, name + ".ln_1"), name + ".attn.c_attn"), {3, -1, 1, head_size});
      const auto part = [&](int which) { return squeeze(slice(heads, 0, which, which + 1), 0); };
      const Tensor place = broadcast_to(position, part(0).shape());
      const auto& [keys, values] = caches_[layer];
      keys.assign(put_along_axis(keys, place, part(1), 1));
      values.assign(put_along_axis(values, place, part(2), 1));
      const Tensor mixed =
          attention(part(0), keys, values, {.mask = arange(positions_) <= position});
      x = x + linear(reshape(mixed, {-1}), name + ".attn.c_proj");
      const Tensor h = linear(norm(x, name + ".ln_2"), name + ".mlp.c_fc");
      const Tensor slope = std::sqrt(2 / std::numbers::pi) * (h + 0.044715 * h * h * h);
      x = x + linear(0.5 * h * (1 + tanh(slope)), name + ".mlp.c_proj");
    }
    return argmax(matmul(weight("wte.weight"), norm(x, "ln_f")));
  }

 private:
  const Tensor& weight(const std::string& name) const {
    if (!weights_.contains(name)) throw InputError("the weights lack " + name);
    return weights_.at(name);
  }
  Tensor linear(const Tensor& x, const std::string& name) const {
    return matmul(x, weight(name + ".weight")) + weight(name + ".bias");
  }
  Tensor norm(const Tensor& x, const std::string& name) const {
    return layer_norm(x) * weight(name + ".weight") + weight(name + ".bias");
  }

  NamedTensors weights_;
  std::int64_t positions_;
  std::vector<std::pair<Tensor, Tensor>> caches_;
};

int main(int argc, char** argv) try {
  const std::int64_t count = argc > 3 ? std::stol(argv[3]) : 50;
  const std::string_view precision = argc > 4 ? argv[4] : "f32";
  if (argc < 3 || *argv[2] == '\0' || count < 1 || (precision != "f32" && precision != "f16")) {
    std::fputs("usage: gpt2 FOLDER PROMPT [TOKENS [f32|f16]]\n", stderr);
    return 2;
  }
  const Tokenizer tokenizer(argv[1]);
  const std::vector<std::int64_t> prompt = tokenizer.encode(argv[2]);
  const Gpt2 model(std::string(argv[1]) + "/model.safetensors", precision == "f16" ? f16 : f32,
                   std::ssize(prompt) + count);

  // The position is a run-time scalar, so one plan serves them all. The token stays on the device.
  const auto step =
      jit([&](const Tensor& token, const Tensor& position) { return model.next(token, position); });
  std::int64_t position = 0;
  std::vector<Tensor> tokens(1);
  for (const std::int64_t token : prompt)
    tokens[0] = step(tensor(std::vector{token}, Shape()), position++);
  tokens[0].device().wait();
  const auto began = std::chrono::steady_clock::now();
  for (std::int64_t i = 0; i < count; ++i) tokens.push_back(step(tokens.back(), position++));
  tokens[0].device().wait();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - began;

  std::string text = argv[2];
  for (std::int64_t i = 0; i < count; ++i) text += tokenizer.decode(tokens[i].item<std::int64_t>());
  std::printf("%s\n", text.c_str());
  std::fprintf(stderr, "%.0f us a token\n", time.count() / static_cast<double>(count));
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpt2: %s\n", error.what());
  return 1;
}
