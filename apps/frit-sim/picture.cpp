#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

#include <algorithm>
#include <cmath>

#include "output.hpp"

namespace frit::sim {

void write_picture(const std::filesystem::path& path, const Tensor& field) {
  // From night blue through teal to cream, ever lighter, so that it also reads in grey.
  constexpr int channels = 3;
  constexpr std::array<std::array<double, channels>, 5> colours{
      {{12, 16, 56}, {32, 72, 140}, {36, 148, 160}, {168, 208, 140}, {255, 246, 208}}};
  const std::vector<double> values = field.to_vector<double>();
  const auto [least, most] = std::ranges::minmax(values);
  const auto height = static_cast<int>(field.shape()[0]),
             width = static_cast<int>(field.shape()[1]);
  std::vector<unsigned char> pixels;
  for (const double value : values) {
    const double place = most > least ? (value - least) / (most - least) * (colours.size() - 1) : 0;
    const std::size_t below = std::min(static_cast<std::size_t>(place), colours.size() - 2);
    for (int channel = 0; channel < channels; ++channel) {
      pixels.push_back(static_cast<unsigned char>(std::lerp(colours.at(below).at(channel),
                                                            colours.at(below + 1).at(channel),
                                                            place - static_cast<double>(below))));
    }
  }
  const std::filesystem::path draft = path.string() + ".partial";
  stbi_flip_vertically_on_write(1);
  if (stbi_write_png(draft.c_str(), width, height, channels, pixels.data(), width * channels) == 0)
    throw Error("cannot write " + path.string());
  rename(draft, path);
}

}  // namespace frit::sim
