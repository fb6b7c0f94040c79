// A camera loop as one plan: NV12 frames from a ring of buffers that a driver owns, a perspective
// warp with a new matrix for each frame, a history of two frames, and a network.
//
//   camera [MODEL.onnx]     The model takes [1, 6, 96, 96]. Without one, a small network stands in.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <frit/frit.hpp>
#include <thread>

namespace {

using frit::Tensor;
using Matrix = std::array<float, 9>;
using Network = std::function<Tensor(const Tensor&)>;

constexpr int width = 640, height = 480, pitch = 768;
constexpr int frame_bytes = pitch * height * 3 / 2;
constexpr int side = 96;
constexpr int frames = 60;

/// Stands for a camera driver: it fills its own buffers in turn, each once it has been given back.
class Camera {
 public:
  explicit Camera(const frit::Device& device) : device_(device), memory_(ring * frame_bytes) {
    const std::string name = device.name();
    if (!name.starts_with("cuda") && !name.starts_with("nak")) return;
    // A GPU reaches host memory once it is page-locked. A CUDA program calls cudaHostRegister.
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    const auto call = [&](const char* name, auto... arguments) {
      if (reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name))(arguments...) != 0)
        throw std::runtime_error(name);
    };
    void* context = nullptr;
    call("cuDevicePrimaryCtxRetain", &context, std::stoi(name.substr(name.find(':') + 1)));
    call("cuCtxSetCurrent", context);
    call("cuMemHostRegister_v2", memory_.data(), memory_.size(), 0U);
  }
  ~Camera() { device_.wait(); }

  /// The luma rows and then the chroma rows of a frame, with no copy.
  Tensor capture(int frame) {
    std::atomic<bool>& busy = busy_[frame % ring];
    while (busy.exchange(true)) std::this_thread::yield();
    std::uint8_t* pixels = memory_.data() + frame % ring * frame_bytes;
    for (int i = 0; i < frame_bytes; ++i)
      pixels[i] = static_cast<std::uint8_t>(i % pitch / 3 + i / pitch / 2 + 5 * frame);
    // OpenCL reaches only its own buffers, so there alone the frame is copied.
    const bool copies = device_.name().starts_with("opencl");
    const Tensor nv12 = frit::from_blob(
        pixels, {height * 3 / 2, width}, frit::u8, copies ? frit::Device("cpu") : device_,
        {.strides = {pitch, 1}, .release = [&busy] { busy = false; }});
    return copies ? nv12.to(device_) : nv12;
  }

 private:
  static constexpr int ring = 3;
  frit::Device device_;
  std::vector<std::uint8_t> memory_;
  std::array<std::atomic<bool>, ring> busy_{};
};

/// [3, side, side] of Y, U and V in [-1, 1], from the pixels that `matrix` maps each point to.
Tensor warp(const Tensor& nv12, const Tensor& matrix) {
  const Tensor x = frit::arange(side, frit::f32, nv12.device());
  const Tensor y = frit::reshape(x, {side, 1});
  const auto entry = [&](int i) { return frit::slice(matrix, 0, i, i + 1); };
  const auto mapped = [&](int row) {
    return entry(3 * row) * x + entry(3 * row + 1) * y + entry(3 * row + 2);
  };
  const auto pixel = [&](int row, int size) {
    return frit::astype(frit::clip(frit::round(mapped(row) / mapped(2)), 0, size - 1), frit::i32);
  };
  const Tensor column = pixel(0, width), row = pixel(1, height);
  const Tensor chroma = (height + (row >> 1)) * width + (column & ~1);
  const Tensor places = frit::stack({row * width + column, chroma, chroma + 1});
  // The places are clipped, so they need no check, which the call would have to wait for.
  return frit::take(frit::reshape(nv12, {-1}), places, 0, frit::IndexMode::fill) / 127.5 - 1;
}

Network small_network(const frit::Device& device) {
  const Tensor first = frit::random_normal({16, 6, 3, 3}, 1, frit::f32, device) * 0.2;
  const Tensor second = frit::random_normal({16, 4}, 2, frit::f32, device);
  return [=](const Tensor& images) {
    const Tensor features = frit::relu(frit::conv(images, first, {.strides = {2, 2}}));
    return frit::matmul(frit::mean(features, {2, 3}), second);
  };
}

Network onnx_network(const char* path, const frit::Device& device) {
  const frit::Model model = frit::load(path, {.device = device});
  return [model](const Tensor& images) {
    return model({{model.inputs().at(0).name, images}}).at(model.outputs().at(0).name);
  };
}

int run(const char* model_path) {
  const frit::Device device;
  const Network network =
      model_path != nullptr ? onnx_network(model_path, device) : small_network(device);
  const auto step = [&](const Tensor& history, const Tensor& nv12, const Tensor& matrix) {
    history.assign(frit::concatenate({frit::slice(history, 0, 3), warp(nv12, matrix)}));
    return network(frit::expand_dims(history, 0));
  };
  const Tensor history = frit::zeros({6, side, side}, frit::f32, device);
  const auto replay = frit::jit(
      [&](const Tensor& nv12, const Tensor& matrix) { return step(history, nv12, matrix); });

  Camera camera(device);
  const Tensor plain_history = frit::zeros({6, side, side}, frit::f32, device);
  std::vector<double> microseconds;
  double worst = 0;
  for (int frame = 0; frame < frames; ++frame) {
    const float turn = 0.01F * static_cast<float>(frame);
    const Matrix matrix{5 * std::cos(turn),
                        -std::sin(turn),
                        60,
                        std::sin(turn),
                        4 * std::cos(turn),
                        30,
                        0,
                        turn / 400,
                        1};
    const Tensor nv12 = camera.capture(frame);
    const auto start = std::chrono::steady_clock::now();
    const Tensor result = replay(nv12, matrix);
    device.wait();
    microseconds.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
    // The same step without jit, to check against.
    const Tensor expected =
        step(plain_history, nv12, frit::tensor(std::vector(matrix.begin(), matrix.end()), device));
    const auto error =
        (frit::max(frit::abs(result - expected)) / frit::max(frit::abs(expected))).item<double>();
    if (!(error <= worst)) worst = error;
  }
  std::printf(
      "%s: %d frames, the first in %.0f ms and the last in %.0f us; largest relative difference "
      "from plain evaluation: %.1e\n",
      device.name().c_str(), frames, microseconds.front() / 1000, microseconds.back(), worst);
  return worst < 1e-4 ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  try {
    return run(count > 1 ? words[1] : nullptr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "camera: %s\n", error.what());
    return 2;
  }
}
