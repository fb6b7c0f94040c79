#include "picture.hpp"

#include <algorithm>
#include <cmath>

#include "conversion.hpp"
#include "raster.hpp"
#include "text.hpp"

namespace frit::program {
namespace {

using std::int64_t;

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
  std::vector<double> weights;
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
    for (double& weight : taps.weights) weight /= total;
  }
  return all;
}

double filtered(const Raster& raster, int channel, const Taps& rows, const Taps& columns) {
  double total = 0;
  for (int64_t y = 0; y < std::ssize(rows.weights); ++y) {
    for (int64_t x = 0; x < std::ssize(columns.weights); ++x) {
      total += rows.weights[y] * columns.weights[x] *
               raster.sample(rows.first + y, columns.first + x, channel);
    }
  }
  return total;
}

/// One of the `channels` of a result pixel, which the raster need not have as such.
double level_of(const Raster& raster, int channel, int channels, const Taps& rows,
                const Taps& columns) {
  const auto stored = [&](int index) { return filtered(raster, index, rows, columns); };
  const bool has_colour = raster.channels >= 3, has_alpha = raster.channels % 2 == 0;
  if (channel == 3) return has_alpha ? stored(raster.channels - 1) : raster.full_scale();
  if (!has_colour) return stored(0);
  // The luma of ITU-R BT.601, as in JPEG.
  return channels == 1 ? 0.299 * stored(0) + 0.587 * stored(1) + 0.114 * stored(2)
                       : stored(channel);
}

std::vector<double> per_channel(std::string_view option, const std::vector<double>& given,
                                int channels, double fallback) {
  if (std::ssize(given) == channels) return given;
  if (given.size() > 1)
    reject("{} needs 1 or {} numbers, but has {}", option, channels, given.size());
  return std::vector(channels, given.empty() ? fallback : given[0]);
}

}  // namespace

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
  const Raster raster = read_raster(path);
  const int64_t width = raster.width, height = raster.height;

  const int64_t rows = layout.height < 0 ? height : layout.height;
  const int64_t columns = layout.width < 0 ? width : layout.width;
  if (rows == 0 || columns == 0 || rows > most_pixels / columns) {
    reject("the input '{}' is {}, which no picture can fill", port.name, describe(port));
  }
  const double step = std::min(static_cast<double>(height) / static_cast<double>(rows),
                               static_cast<double>(width) / static_cast<double>(columns));
  const std::vector<Taps> down = filter_taps(height, rows, step);
  const std::vector<Taps> across = filter_taps(width, columns, step);
  std::vector<float> values(rows * columns * channels);
  for (int64_t pixel = 0; pixel < rows * columns; ++pixel) {
    for (int channel = 0; channel < channels; ++channel) {
      const double level =
          level_of(raster, channel, channels, down[pixel / columns], across[pixel % columns]);
      values[layout.channels_first ? channel * rows * columns + pixel
                                   : pixel * channels + channel] =
          static_cast<float>(dtype >= f16 ? (level / raster.full_scale() - means[channel]) /
                                                deviations[channel]
                                          : std::round(level));
    }
  }
  Shape shape =
      layout.channels_first ? Shape{channels, rows, columns} : Shape{rows, columns, channels};
  if (layout.batched) shape.insert(shape.begin(), 1);
  return converted_input(port.name, tensor(values, shape, device), dtype);
}

}  // namespace frit::program
