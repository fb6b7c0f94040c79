#include "picture.hpp"

#include <stb_image.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "text.hpp"

namespace frit::program {
namespace {

using std::int64_t;

constexpr int64_t most_pixels = int64_t{1} << 28;

/// How a model takes a picture. A height or width of -1 is open.
struct Layout {
  bool batched = false;
  bool channels_first = false;
  int channels = 0;
  int64_t height = -1, width = -1;
};

Layout layout_of(const Port& port) {
  const std::vector<Dimension> shape = port.shape.value_or(std::vector<Dimension>());
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  if (shape.size() == 3 || shape.size() == 4) {
    const bool batched = shape.size() == 4;
    const Dimension* last = &shape[shape.size() - 3];
    if (is_channels(last[0].size) || (last[0].size < 0 && !is_channels(last[2].size))) {
      const int channels = last[0].size < 0 ? 3 : static_cast<int>(last[0].size);
      return {batched, true, channels, last[1].size, last[2].size};
    }
    if (is_channels(last[2].size)) {
      return {batched, false, static_cast<int>(last[2].size), last[0].size, last[1].size};
    }
  }
  reject("the input '{}' is {}, which is not a picture with 1, 3 or 4 channels", port.name,
         describe(port));
}

/// The source pixels that one result pixel averages along an axis.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// A triangle filter, which widens as it shrinks so that it does not alias.
std::vector<Taps> filter_taps(int64_t from, int64_t to, double step) {
  const double radius = std::max(step, 1.0);
  std::vector<Taps> all(to);
  for (int64_t pixel = 0; pixel < to; ++pixel) {
    const double centre =
        (static_cast<double>(from - 1) + static_cast<double>(2 * pixel + 1 - to) * step) / 2;
    Taps& taps = all[pixel];
    taps.first = std::max<int64_t>(std::llround(std::ceil(centre - radius)), 0);
    double total = 0;
    for (int64_t at = taps.first; at < from && static_cast<double>(at) < centre + radius; ++at) {
      total += taps.weights.emplace_back(1 - std::abs(static_cast<double>(at) - centre) / radius);
    }
    for (float& weight : taps.weights) weight /= static_cast<float>(total);
  }
  return all;
}

float filtered(const stbi_uc* channel, int64_t width, int channels, const Taps& rows,
               const Taps& columns) {
  float total = 0;
  for (std::size_t y = 0; y < rows.weights.size(); ++y) {
    const stbi_uc* row = channel + ((rows.first + y) * width + columns.first) * channels;
    for (std::size_t x = 0; x < columns.weights.size(); ++x) {
      total += rows.weights[y] * columns.weights[x] * static_cast<float>(row[x * channels]);
    }
  }
  return total;
}

std::vector<double> per_channel(std::string_view option, const std::vector<double>& given,
                                int channels, double fallback) {
  if (std::ssize(given) == channels) return given;
  if (given.size() > 1)
    reject("{} needs 1 or {} numbers, but has {}", option, channels, given.size());
  return std::vector(channels, given.empty() ? fallback : given[0]);
}

}  // namespace

bool is_picture(const std::string& path) {
  std::array<char, 4> head{};
  if (std::FILE* file = std::fopen(path.c_str(), "rb")) {
    if (std::fread(head.data(), 1, head.size(), file) != head.size()) head = {};
    std::fclose(file);
  }
  const std::string_view start(head.data(), head.size());
  return start == "\x89PNG" || start.starts_with("\xFF\xD8\xFF");
}

Tensor load_picture(const std::string& path, const Port& port, const std::vector<double>& mean,
                    const std::vector<double>& deviation, const Device& device) {
  const Layout layout = layout_of(port);
  const int channels = layout.channels;
  const std::vector<double> means = per_channel("--mean", mean, channels, 0);
  const std::vector<double> deviations = per_channel("--std", deviation, channels, 1);
  if (std::ranges::count(deviations, 0.0) != 0) reject("--std must not be 0");
  const DType dtype = port.dtype.value_or(f32);
  if (dtype == i8 || dtype == boolean) {
    reject("the input '{}' is {}, which cannot hold a picture's values of 0 to 255", port.name,
           describe(port));
  }
  if (dtype < f16 && !(mean.empty() && deviation.empty())) {
    reject("--mean and --std need a float input, but '{}' is {}", port.name, describe(port));
  }
  int width = 0, height = 0;
  if (stbi_info(path.c_str(), &width, &height, nullptr) != 0 &&
      int64_t{width} * height > most_pixels) {
    reject("'{}' is {}x{}, past the limit of 2^28 pixels", path, width, height);
  }
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(path.c_str(), &width, &height, nullptr, channels), stbi_image_free);
  if (!pixels) reject("cannot decode '{}': {}", path, stbi_failure_reason());

  const int64_t rows = layout.height < 0 ? height : layout.height;
  const int64_t columns = layout.width < 0 ? width : layout.width;
  if (rows == 0 || columns == 0 || rows > most_pixels / columns) {
    reject("the input '{}' is {}, which no picture can fill", port.name, describe(port));
  }
  const double step =
      std::min(height / static_cast<double>(rows), width / static_cast<double>(columns));
  const std::vector<Taps> down = filter_taps(height, rows, step);
  const std::vector<Taps> across = filter_taps(width, columns, step);
  std::vector<float> values(rows * columns * channels);
  for (int64_t pixel = 0; pixel < rows * columns; ++pixel) {
    for (int channel = 0; channel < channels; ++channel) {
      const double level = filtered(pixels.get() + channel, width, channels, down[pixel / columns],
                                    across[pixel % columns]);
      values[layout.channels_first ? channel * rows * columns + pixel
                                   : pixel * channels + channel] =
          static_cast<float>(dtype >= f16 ? (level / 255 - means[channel]) / deviations[channel]
                                          : std::round(level));
    }
  }
  Shape shape =
      layout.channels_first ? Shape{channels, rows, columns} : Shape{rows, columns, channels};
  if (layout.batched) shape.insert(shape.begin(), 1);
  return diagnostics::converted(tensor(values, shape, device), dtype);
}

}  // namespace frit::program
