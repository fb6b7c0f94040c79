#include "rasters.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>

#include "units.hpp"

namespace frit::sim {
namespace {

/// The words of a text, with the line that each is on.
class Words {
 public:
  explicit Words(const std::filesystem::path& path) : path_(path), text_(read_text(path)) {
    next();
  }

  [[nodiscard]] std::string_view word() const { return word_; }
  [[nodiscard]] std::size_t bytes() const { return text_.size(); }

  void next() {
    const auto is_blank = [](char letter) {
      return letter == ' ' || (letter >= '\t' && letter <= '\r');
    };
    for (; end_ < text_.size() && is_blank(text_[end_]); ++end_)
      line_ += text_[end_] == '\n' ? 1 : 0;
    const std::size_t first = end_;
    while (end_ < text_.size() && !is_blank(text_[end_])) ++end_;
    word_ = std::string_view(text_).substr(first, end_ - first);
  }

  [[nodiscard]] std::optional<double> as_number() const {
    double value = 0;
    const std::string_view digits = word_.substr(word_.starts_with('+') ? 1 : 0);
    const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), value);
    return error == std::errc() && stop == digits.end() ? std::optional(value) : std::nullopt;
  }

  double take_number() {
    const std::optional<double> value = as_number();
    if (!value) {
      refuse(fmt::format("'{:.20}' is not a number{}", word_,
                         word_.find(',') == std::string::npos
                             ? ""
                             : "; use a decimal point, and blanks between values"));
    }
    next();
    return *value;
  }

  [[noreturn]] void refuse(std::string_view why) const {
    reject("{}, line {}: {}", path_.string(), line_, why);
  }

 private:
  std::filesystem::path path_;
  std::string text_;
  std::string_view word_;
  std::size_t end_ = 0;
  std::int64_t line_ = 1;
};

using Header = std::map<std::string, double>;

Header read_header(Words& words) {
  static constexpr std::array keys{"ncols",     "nrows",       "xllcorner", "yllcorner",
                                   "xllcenter", "yllcenter",   "cellsize",  "dx",
                                   "dy",        "nodata-value"};
  Header header;
  while (!words.word().empty()) {
    const std::string key = normalized(words.word());
    if (std::ranges::count(keys, key) == 0) break;
    if (header.contains(key)) words.refuse(fmt::format("{} is given twice", key));
    words.next();
    header[key] = words.take_number();
  }
  return header;
}

Grid grid_of(const Header& header, const Words& words) {
  const auto either = [&](const std::string& first, const std::string& second) {
    if (!header.contains(first) && !header.contains(second)) {
      words.refuse(
          fmt::format("found '{:.20}' where an ESRI ASCII raster has {}", words.word(), first));
    }
    return header.at(header.contains(first) ? first : second);
  };
  Grid grid;
  for (const int axis : {x_axis, y_axis}) {
    const std::string name = axis == x_axis ? "x" : "y";
    const double cells = either(axis == x_axis ? "ncols" : "nrows", "");
    const double spacing = either("cellsize", "d" + name);
    const double start = either(name + "llcorner", name + "llcenter");
    if (!(cells >= 1) || cells != std::floor(cells) || !(spacing > 0) ||
        !std::isfinite(spacing + start))
      words.refuse("the header needs whole, positive counts and a positive cell size");
    if (cells > static_cast<double>(words.bytes()))
      words.refuse("the file is too short for the size in its header");
    grid.cells.at(axis) = static_cast<std::int64_t>(cells);
    grid.size.at(axis) = cells * spacing;
    grid.origin.at(axis) = start - (header.contains(name + "llcorner") ? 0 : spacing / 2);
  }
  return grid;
}

/// What the projection file beside a raster says.
SystemUnits units_beside(std::filesystem::path path) {
  std::error_code ignored;
  const bool is_there = exists(path.replace_extension(".prj"), ignored) ||
                        exists(path.replace_extension(".PRJ"), ignored);
  return SystemUnits(is_there ? read_text(path) : "");
}

/// Whether a zip archive that begins so is a .npz file. It begins with the name of its first
/// member.
bool holds_arrays(std::string_view start) {
  constexpr std::size_t length_place = 26, name_place = 30;
  const auto length = static_cast<unsigned char>(start[length_place]);
  return start.substr(name_place, length).ends_with(".npy");
}

}  // namespace

bool is_marker(double value, double marker) {
  constexpr double huge = 1e30;  // near the end of a float's range, only the sign tells
  if (std::abs(marker) >= huge) return std::abs(value) >= huge && (value < 0) == (marker < 0);
  return static_cast<float>(value) == static_cast<float>(marker);
}

std::string doubt_about(const Grid& grid, const std::string& unit) {
  if (!unit.empty())
    return metres_in(unit) == 1 ? "" : fmt::format("its coordinates are in {}", unit);
  const auto within = [&](int axis, double limit) {
    return std::abs(grid.origin.at(axis)) <= limit + 1 &&
           std::abs(grid.origin.at(axis) + grid.size.at(axis)) <= limit + 1;
  };
  // A model of a flume has cells of millimetres or more, and lies at the origin.
  const double cell = grid.spacing(x_axis);
  const bool is_far =
      std::hypot(grid.origin[0], grid.origin[1]) > std::max(grid.size[0], grid.size[1]);
  if (!within(y_axis, 90) || !within(x_axis, 360) || cell >= (is_far ? 0.1 : 0.001)) return "";
  return fmt::format("it names no unit, and its cell size of {:g} looks like degrees", cell);
}

Raster read_esri(const std::filesystem::path& path) {
  Words words(path);
  const Header header = read_header(words);
  const Grid grid = grid_of(header, words);
  const auto [height, width] = grid.cells;
  constexpr double usual_no_data = -9999;
  const double no_data =
      header.contains("nodata-value") ? header.at("nodata-value") : usual_no_data;
  const SystemUnits units = units_beside(path);
  Raster raster{grid.cells, {}, grid, true, doubt_about(grid, units.plane), units.heights};
  raster.points_down = units.points_down;
  while (!words.word().empty()) {
    const double value = words.take_number();
    raster.values.push_back(is_marker(value, no_data) ? NAN : value);
  }
  if (std::ssize(raster.values) != height * width) {
    reject("{} has {} values, but its header says {} rows of {}", path.string(),
           raster.values.size(), height, width);
  }
  for (std::int64_t row = 0; row < height / 2; ++row) {
    const auto start = raster.values.begin() + row * width;
    std::swap_ranges(start, start + width, raster.values.end() - (row + 1) * width);
  }
  return raster;
}

Rasters read_rasters(const std::filesystem::path& path) {
  constexpr std::size_t telling_bytes = 512;
  std::string start(telling_bytes, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (start.starts_with("CDF") || start.starts_with("\x89HDF")) return read_netcdf(path);
  if (!(start.starts_with("PK") && holds_arrays(start)) && !start.starts_with("\x93NUM"))
    return {{"", std::make_shared<Raster>(read_esri(path))}};
  Rasters rasters;
  for (const auto& [name, array] : load_arrays(path, Device("reference"))) {
    rasters[name] = array.rank() != 2
                        ? nullptr
                        : std::make_shared<Raster>(Raster{{array.shape()[0], array.shape()[1]},
                                                          array.to_vector<double>()});
  }
  return rasters;
}

}  // namespace frit::sim
