// Trains a convolutional network to read handwritten digits. docs/training.md says how to get them.
#include <chrono>
#include <cstdio>
#include <frit/frit.hpp>

using namespace frit;

struct Network {
  Network(const nn::Parameters& parameters, std::int64_t height, std::int64_t width)
      : first(parameters["first"], 1, 32, {3, 3}, {.padding = {1, 1}}),
        second(parameters["second"], 32, 64, {3, 3}, {.padding = {1, 1}}),
        hidden(parameters["hidden"], 64 * (height / 4) * (width / 4), 128),
        head(parameters["head"], 128, 10) {}

  Tensor operator()(const Tensor& images) const {
    Tensor x = max_pool(relu(first(expand_dims(images, 1))), {2, 2});
    x = max_pool(relu(second(x)), {2, 2});
    return head(relu(hidden(reshape(x, {x.shape()[0], -1}))));
  }

  nn::Conv first, second;
  nn::Linear hidden, head;
};

void train(const NamedTensors& data, int epochs, const char* weights_path) {
  constexpr std::int64_t batch = 64;
  const Tensor pixels = astype(data.at("images"), f32), images = pixels / max(pixels);
  const Tensor& labels = data.at("labels");
  const std::int64_t count = labels.size(), held_out = count / 5, used = count - held_out;
  const Tensor shuffled = argsort(random_bits({count}, 0));
  const Tensor tests = slice(shuffled, 0, used), lessons = slice(shuffled, 0, 0, used);
  const Tensor order = zeros({used}, i64);
  eval({images, tests, lessons});

  const nn::Parameters parameters;
  const Network network(parameters, images.shape().at(1), images.shape().at(2));
  const nn::AdamW optimizer(parameters.trainable(), {.learning_rate = 2e-3});
  // Picking the batch, both passes and the optimiser are one plan.
  const auto step = jit([&](const Tensor& start) {
    const Tensor rows = take(order, start + arange(batch));
    const auto [loss, gradients] = value_and_grad(
        [&] { return nn::cross_entropy(network(take(images, rows)), take(labels, rows)); },
        parameters.trainable());
    optimizer.step(gradients);
    return loss;
  });
  const auto accuracy = jit([&] {
    return mean(astype(argmax(network(take(images, tests)), 1) == take(labels, tests), f32));
  });

  for (int epoch = 1; epoch <= epochs; ++epoch) {
    order.assign(take(lessons, argsort(random_bits({used}, epoch))));
    order.device().wait();
    const auto began = std::chrono::steady_clock::now();
    Tensor loss;
    for (std::int64_t start = 0; start + batch <= used; start += batch) loss = step(start);
    const auto last = loss.item<double>();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - began;
    const std::int64_t steps = used / batch;
    std::printf("epoch %d: loss %.4f, %.2f%% of %ld held-out images right, %.0f us a step\n", epoch,
                last, 100 * accuracy().item<double>(), held_out,
                time.count() / static_cast<double>(steps));
  }
  if (weights_path != nullptr) save_arrays(weights_path, parameters.all());
}

int main(int argc, char** argv) try {
  const NamedTensors data = argc > 1 ? load_arrays(argv[1]) : NamedTensors();
  if (!data.contains("images") || !data.contains("labels") || data.at("labels").size() < 80) {
    std::fputs(
        "usage: digits DATA.npz [EPOCHS [WEIGHTS.safetensors]]\n"
        "DATA holds 80 or more 'images' [count, height, width] and 'labels' from 0 to 9\n",
        stderr);
    return 2;
  }
  train(data, argc > 2 ? std::stoi(argv[2]) : 15, argc > 3 ? argv[3] : nullptr);
} catch (const std::exception& error) {
  std::fprintf(stderr, "digits: %s\n", error.what());
  return 1;
}
