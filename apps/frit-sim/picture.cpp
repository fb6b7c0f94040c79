#include "picture.hpp"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_easy_font.h>
#include <stb_image_write.h>

#include <algorithm>
#include <cmath>

namespace frit::sim {
namespace {

using Colour = std::array<unsigned char, 3>;
constexpr Colour white{255, 255, 255}, ink{30, 30, 30};

Colour blend(const Colour& a, const Colour& b, double share) {
  Colour mixed{};
  for (std::size_t i = 0; i < mixed.size(); ++i)
    mixed.at(i) = static_cast<unsigned char>(std::lerp(a.at(i), b.at(i), share));
  return mixed;
}

/// Pixels, counted from the top left.
class Canvas {
 public:
  Canvas(std::int64_t width, std::int64_t height)
      : width_(width), height_(height), pixels_(width * height, white) {}

  Colour& at(std::int64_t x, std::int64_t y) { return pixels_[y * width_ + x]; }

  void fill(std::int64_t x, std::int64_t y, std::int64_t width, std::int64_t height,
            const Colour& colour) {
    const auto [first, extent] = overlap({{y, x}, {height, width}}, {{}, {height_, width_}});
    for (std::int64_t row = 0; row < extent[y_axis]; ++row)
      std::fill_n(&at(first[x_axis], first[y_axis] + row), extent[x_axis], colour);
  }

  void print(std::int64_t x, std::int64_t y, std::string text) {
    struct Vertex {
      float x, y, z;
      std::uint32_t colour;
    };
    constexpr std::size_t strokes_per_letter = 16;
    std::vector<std::array<Vertex, 4>> strokes(text.size() * strokes_per_letter);
    strokes.resize(stb_easy_font_print(0, 0, text.data(), nullptr, strokes.data(),
                                       static_cast<int>(strokes.size() * sizeof(strokes[0]))));
    const auto pixels = [](float length) { return std::lround(2 * length); };
    for (const auto& box : strokes)
      fill(x + pixels(box[0].x), y + pixels(box[0].y), pixels(box[2].x - box[0].x),
           pixels(box[2].y - box[0].y), ink);
  }

  void save(const std::filesystem::path& path) const {
    const std::filesystem::path draft = path.string() + ".partial";
    const auto width = static_cast<int>(width_), channels = static_cast<int>(sizeof(Colour));
    if (stbi_write_png(draft.c_str(), width, static_cast<int>(height_), channels, pixels_.data(),
                       width * channels) == 0)
      throw Error("cannot write " + path.string());
    rename(draft, path);
  }

 private:
  std::int64_t width_, height_;
  std::vector<Colour> pixels_;
};

/// Each colour is for depths from its own up to the next. They are the same in every picture.
constexpr std::array<std::pair<double, Colour>, 7> depth_classes{{{0, {176, 226, 255}},
                                                                  {0.1, {120, 196, 250}},
                                                                  {0.25, {66, 158, 238}},
                                                                  {0.5, {30, 116, 214}},
                                                                  {1, {18, 76, 178}},
                                                                  {2, {34, 40, 136}},
                                                                  {5, {58, 8, 92}}}};
constexpr std::int64_t largest_side = 1600, smallest_side = 800, narrowest_key = 720,
                       key_height = 110;

void draw_key(Canvas& canvas, std::int64_t top, double flood_depth, double metres_per_pixel) {
  constexpr std::int64_t margin = 12, swatch = 64, bar_height = 18, longest_bar = 200;
  std::int64_t x = margin;
  for (std::size_t i = 0; i < depth_classes.size(); ++i) {
    if (i + 1 < depth_classes.size() && depth_classes.at(i + 1).first <= flood_depth) continue;
    canvas.fill(x, top, swatch, bar_height, depth_classes.at(i).second);
    canvas.print(x, top + bar_height + 6,
                 fmt::format("{:g}", std::max(depth_classes.at(i).first, flood_depth)));
    x += swatch;
  }
  // The longest bar that fits and is 1, 2 or 5 times a power of ten.
  const double room = longest_bar * metres_per_pixel,
               power = std::pow(10, std::floor(std::log10(room)));
  const double length = power * (room >= 5 * power ? 5 : room >= 2 * power ? 2 : 1);
  x = narrowest_key - margin - longest_bar;
  canvas.fill(x, top + 6, std::llround(length / metres_per_pixel), 6, ink);
  canvas.print(
      x, top + bar_height + 6,
      length >= 1000 ? fmt::format("{:g} km", length / 1000) : fmt::format("{:g} m", length));
}

}  // namespace

void write_picture(const std::filesystem::path& path, const Grid& grid, const Plane& field) {
  // From night blue through teal to cream, ever lighter, so that it also reads in grey.
  constexpr std::array<Colour, 5> colours{
      {{12, 16, 56}, {32, 72, 140}, {36, 148, 160}, {168, 208, 140}, {255, 246, 208}}};
  double least = INFINITY, most = -INFINITY;
  for (const Block& band : bands_of(grid.cells)) {
    for (const double value : field(band)) {
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  const auto [height, width] = grid.cells;
  Canvas canvas(width, height);
  std::int64_t cell = 0;
  for (const Block& band : bands_of(grid.cells)) {
    for (const double value : field(band)) {
      const double place =
          most > least ? (value - least) / (most - least) * (colours.size() - 1) : 0;
      const std::size_t below = std::min(static_cast<std::size_t>(place), colours.size() - 2);
      canvas.at(cell % width, height - 1 - cell / width) =
          blend(colours.at(below), colours.at(below + 1), place - static_cast<double>(below));
      ++cell;
    }
  }
  canvas.save(path);
}

FloodPicture::FloodPicture(const Grid& grid, const Planes& ground, double flood_depth)
    : grid_(grid),
      flood_depth_(flood_depth),
      cells_per_dot_((std::ranges::max(grid.cells) - 1) / largest_side + 1) {
  for (const int axis : {y_axis, x_axis})
    dots_.at(axis) = (grid.cells.at(axis) - 1) / cells_per_dot_ + 1;
  const std::vector<float> heights =
      by_dot(ground.contains("bed") ? ground.at("bed") : uniform(0), false);
  const std::vector<float> inside =
      by_dot(ground.contains("in_domain") ? ground.at("in_domain") : uniform(1), true);
  const Block all{{}, dots_};
  for (std::int64_t dot = 0; dot < all.size(); ++dot) {
    const auto slope = [&](int axis) {
      const auto height = [&](int step) {
        std::array place{dot / dots_[x_axis], dot % dots_[x_axis]};
        place.at(axis) += step;
        const float other = heights[all.position_of(place).value_or(dot)];
        return std::isnan(other) ? heights[dot] : other;
      };
      return (height(1) - height(-1)) /
             (2 * grid.spacing(axis) * static_cast<double>(cells_per_dot_));
    };
    // The light comes from the north-west, 45 degrees above the horizon.
    const double east = slope(x_axis), north = slope(y_axis);
    const double light =
        (0.5 * east - 0.5 * north + std::sqrt(0.5)) / std::sqrt(1 + east * east + north * north);
    light_.push_back(inside[dot] > 0 ? static_cast<float>(std::max(light, 0.0)) : NAN);
  }
}

std::vector<float> FloodPicture::by_dot(const Plane& plane, bool largest) const {
  std::vector<float> values(dots_[0] * dots_[1], NAN), counts(values.size());
  for (const Block& band : bands_of(grid_.cells)) {
    const std::vector<double> cells = plane(band);
    for (std::int64_t i = 0; i < band.size(); ++i) {
      const std::int64_t y = band.first[y_axis] + i / band.extent[x_axis],
                         x = i % band.extent[x_axis];
      const std::int64_t dot = y / cells_per_dot_ * dots_[x_axis] + x / cells_per_dot_;
      const auto value = static_cast<float>(cells[i]);
      if (std::isnan(value)) continue;
      const float count = ++counts[dot];
      values[dot] = count == 1 ? value
                    : largest  ? std::max(values[dot], value)
                               : values[dot] + (value - values[dot]) / count;
    }
  }
  return values;
}

void FloodPicture::write(const std::filesystem::path& path, const Plane& depth,
                         const std::string& title) const {
  const std::vector<float> depths = by_dot(depth, true);
  // A dot is a whole number of pixels along the longer side, and the pixels are square on the
  // ground.
  const int longer = grid_.size[x_axis] >= grid_.size[y_axis] ? x_axis : y_axis;
  const std::int64_t pixels = ((smallest_side - 1) / dots_.at(longer) + 1) * dots_.at(longer);
  const double metres_per_pixel = grid_.size.at(longer) / static_cast<double>(pixels);
  const std::int64_t width = std::max(std::llround(grid_.size[x_axis] / metres_per_pixel), 1LL);
  const std::int64_t height = std::max(std::llround(grid_.size[y_axis] / metres_per_pixel), 1LL);
  Canvas canvas(std::max(width, narrowest_key), height + key_height);
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      const std::int64_t dot =
          y * dots_[y_axis] / height * dots_[x_axis] + x * dots_[x_axis] / width;
      if (std::isnan(light_[dot])) continue;
      Colour colour = blend({52, 48, 44}, {255, 252, 242}, light_[dot]);
      for (const auto& [least, water] : depth_classes) {
        if (depths[dot] > flood_depth_ && depths[dot] >= least) colour = water;
      }
      canvas.at(x, height - 1 - y) = colour;
    }
  }
  canvas.print(12, height + 14, title);
  draw_key(canvas, height + 48, flood_depth_, metres_per_pixel);
  canvas.save(path);
}

}  // namespace frit::sim
