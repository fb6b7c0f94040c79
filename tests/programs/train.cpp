// Trains a network with every layer from the weights in a file, for comparison with PyTorch.
#include <frit/frit.hpp>

int main(int argc, char** argv) {
  using namespace frit;
  if (argc != 4) return 2;
  const NamedTensors given = load_arrays(argv[2]);
  const nn::Parameters parameters;
  const nn::Conv conv(parameters["conv"], 3, 8, {3, 3}, {.padding = {1, 1}}, false);
  const nn::BatchNorm batch_norm(parameters["batch_norm"], 8);
  const nn::Embedding embedding(parameters["embedding"], 5, 8);
  const nn::Attention attention(parameters["attention"], 8, 2);
  const nn::LayerNorm layer_norm(parameters["layer_norm"], 8);
  const nn::Linear head(parameters["head"], 8, 4);
  NamedTensors weights = given;
  for (const char* data : {"images", "words", "labels"}) weights.erase(data);
  parameters.load(weights);
  const std::vector trained = parameters.trainable();
  const nn::AdamW adamw(trained, {.learning_rate = 0.01});
  const nn::SGD sgd(trained, {.learning_rate = 0.05, .momentum = 0.9, .weight_decay = 0.01});

  const auto loss = [&] {
    const Tensor image = max_pool(gelu(batch_norm(conv(given.at("images")), true)), {2, 2});
    const Tensor tokens =
        transpose(reshape(image, {-1, 8, 16}), {0, 2, 1}) + embedding(given.at("words"));
    const Tensor mixed = layer_norm(tokens + attention(tokens, {.causal = true}));
    return nn::cross_entropy(head(mean(mixed, {1})), given.at("labels"));
  };
  const auto step = jit([&] {
    const auto [value, gradients] = value_and_grad(loss, trained);
    std::string_view(argv[1]) == "adamw" ? adamw.step(gradients) : sgd.step(gradients);
    return value;
  });
  std::vector<Tensor> losses(20);
  for (Tensor& value : losses) value = step();
  NamedTensors results = parameters.all();
  results["losses"] = stack(losses);
  save_arrays(argv[3], results);
}
