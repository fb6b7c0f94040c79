#pragma once

#include <cstdint>
#include <memory>
#include <string>

/// PNG and JPEG files as samples.
namespace frit::program {

constexpr std::int64_t most_pixels = std::int64_t{1} << 28;

/// A picture's samples, as it is meant to be seen. The channels are grey; grey and alpha; red,
/// green and blue; or those and alpha.
struct Raster {
  /// Leaves the samples unset, row by row. Refuses more than `most_pixels`.
  Raster(std::int64_t width, std::int64_t height, int channels, int sample_bytes);

  [[nodiscard]] int sample(std::int64_t y, std::int64_t x, int channel) const {
    const std::uint8_t* at = &bytes[origin + y * down + x * across + channel * sample_bytes];
    return sample_bytes == 1 ? at[0] : at[0] << 8 | at[1];
  }
  /// The sample that stands for white, or for opaque.
  [[nodiscard]] int full_scale() const { return (1 << 8 * sample_bytes) - 1; }

  std::int64_t width, height;
  int channels, sample_bytes;
  std::int64_t origin = 0, across, down;  ///< in bytes
  std::unique_ptr<std::uint8_t[]> bytes;  ///< big-endian
};

/// Whether a file starts like a PNG or a JPEG.
bool is_picture(const std::string& path);

/// Refuses a file that is cut short or fails a checksum, and applies its EXIF orientation.
Raster read_raster(const std::string& path);

}  // namespace frit::program
