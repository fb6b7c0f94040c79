#include "rasters.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>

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

/// Whether the projection file beside a raster, in well-known text or ArcInfo's form, says that its
/// coordinates are degrees or feet.
bool has_other_units(std::filesystem::path path) {
  std::error_code ignored;
  if (!exists(path.replace_extension(".prj"), ignored) &&
      !exists(path.replace_extension(".PRJ"), ignored))
    return false;
  const std::string text = normalized(read_text(path));
  const auto has = [&](std::string_view words) { return text.find(words) != std::string::npos; };
  const bool is_projected = has("projcs[") || has("projcrs[");
  return (!is_projected && (has("geogcs[") || has("geogcrs[") || has("projection-geographic"))) ||
         has("foot") || has("\nunits-feet");
}

}  // namespace

Raster read_esri(const std::filesystem::path& path) {
  Words words(path);
  const Header header = read_header(words);
  const Grid grid = grid_of(header, words);
  const auto [height, width] = grid.cells;
  constexpr double usual_no_data = -9999;
  const double no_data =
      header.contains("nodata-value") ? header.at("nodata-value") : usual_no_data;
  Raster raster{grid.cells, {}, has_other_units(path) ? std::nullopt : std::optional(grid), true};
  while (!words.word().empty()) {
    const double value = words.take_number();
    // Writers round the marker to f32 in the header, in the cells or in neither.
    raster.values.push_back(static_cast<float>(value) == static_cast<float>(no_data) ? NAN : value);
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
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (start.starts_with("CDF") || start == "\x89HDF") return read_netcdf(path);
  if (start.starts_with("II*") || start.starts_with(std::string("MM\0*", 4)))
    reject("{} is a TIFF; convert it with gdal_translate -of AAIGrid", path.string());
  if (!start.starts_with("PK") && start != "\x93NUM")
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
