#include "settings.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>

namespace frit::sim {
namespace {

const toml::node& node_of(const void* node) { return *static_cast<const toml::node*>(node); }

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

/// TOML wants `true` and `inf` in lower case. Text in quotes stays as it is.
std::string lower_bare_words(std::string text) {
  char closer = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (closer == 0) {
      closer = text[i] == '#' ? '\n' : text[i] == '"' || text[i] == '\'' ? text[i] : '\0';
      text[i] = lower(text[i]);
    } else if (closer == '"' && text[i] == '\\') {
      ++i;
    } else if (text[i] == closer) {
      closer = 0;
    }
  }
  return text;
}

std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string advice(const std::string& word, const std::vector<std::string>& names) {
  const auto distance = [&](const std::string& name) {
    return edit_distance(normalized(word), normalized(name));
  };
  return fmt::format("did you mean '{}'? The choices are {}", std::ranges::min(names, {}, distance),
                     fmt::join(names, ", "));
}

/// Refuses a file that is no text, and says what it is.
void require_text(const std::filesystem::path& path, std::string_view start) {
  using namespace std::string_view_literals;
  constexpr auto unpack = "unpack it first";
  constexpr auto convert = "convert it with gdal_translate -of AAIGrid";
  constexpr std::array<std::array<std::string_view, 3>, 17> kinds{
      {{"\xFF\xFE", "in UTF-16", "save it as UTF-8"},
       {"\xFE\xFF", "in UTF-16", "save it as UTF-8"},
       {"\x1F\x8B", "compressed with gzip", unpack},
       {"BZh", "compressed with bzip2", unpack},
       {"\3757zXZ", "compressed with xz", unpack},
       {"\x28\xB5\x2F\xFD", "compressed with zstd", unpack},
       {"7z\xBC\xAF", "a 7-Zip archive", unpack},
       {"PK\3\4", "a zip archive", unpack},
       {"II*\0"sv, "a TIFF", convert},
       {"MM\0*"sv, "a TIFF", convert},
       {"II+\0"sv, "a BigTIFF", convert},
       {"MM\0+"sv, "a BigTIFF", convert},
       {"\x89PNG", "a PNG picture", convert},
       {"\xFF\xD8\xFF", "a JPEG picture", convert},
       {"EHFA_HEADER", "an ERDAS Imagine raster", convert},
       {"SQLite format", "a GeoPackage or another SQLite file", convert},
       {"LASF", "a LAS point cloud", "make a raster of it"}}};
  for (const auto& [signature, kind, remedy] : kinds) {
    if (start.starts_with(signature)) reject("{} is {}; {}", path.string(), kind, remedy);
  }
  if (std::ranges::any_of(start, [](unsigned char letter) { return letter < '\t'; }))
    reject("{} is a binary file of a kind that frit sim does not read", path.string());
}

}  // namespace

std::string normalized(std::string_view word) {
  std::string result;
  for (const char letter : word) {
    const bool separates = std::strchr(" \t_-", letter) != nullptr;
    if (!separates || (!result.empty() && result.back() != '-'))
      result += separates ? '-' : lower(letter);
  }
  if (result.ends_with('-')) result.pop_back();
  return result;
}

std::string read_text(const std::filesystem::path& path) {
  std::error_code error;
  const std::size_t size = std::filesystem::is_regular_file(path, error) ? file_size(path) : 0;
  std::string text;
  if (!error && is_directory(path)) reject("{} is a folder", path.string());
  std::ifstream file(path, std::ios::binary);
  const auto read = [&](std::size_t stop) {
    const std::size_t first = text.size();
    text.resize(stop);
    if (!file.read(&text[first], static_cast<std::streamsize>(stop - first)))
      reject("cannot read {}: {}", path.string(), std::strerror(errno));
  };
  constexpr std::size_t telling_bytes = 1024;
  read(std::min(size, telling_bytes));
  require_text(path, text);
  read(size);
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

struct Setting::File {
  std::filesystem::path path;
  toml::table table;
};

Setting Setting::parse(const std::filesystem::path& path) {
  Setting top;
  try {
    top.file_ = std::make_shared<File>(File{path, toml::parse(lower_bare_words(read_text(path)))});
  } catch (const toml::parse_error& error) {
    reject("{}, line {}: {}", path.string(), error.source().begin.line, error.description());
  }
  top.node_ = static_cast<const toml::node*>(&top.file_->table);
  return top;
}

bool Setting::is_table() const { return *this && node_of(node_).is_table(); }
bool Setting::is_text() const { return *this && node_of(node_).is_string(); }

void Setting::refuse(std::string_view why) const {
  reject("{}{}: {}", file_->path.string(), line_ > 0 ? fmt::format(", line {}", line_) : "", why);
}

void Setting::expected(std::string_view what) const {
  refuse(fmt::format(fmt::runtime(*this ? "'{}' must be {}" : "'{}' is missing; it must be {}"),
                     name_, what));
}

void Setting::allow(const std::vector<std::string>& keys) const {
  if (!*this) return;
  if (!is_table()) expected("a table");
  std::vector<std::string> seen;
  for (const auto& [key, value] : *node_of(node_).as_table()) {
    const std::string word(key.str());
    Setting place = *this;
    place.line_ = key.source().begin.line;
    if (std::ranges::count(keys, normalized(word), normalized) == 0)
      place.refuse(fmt::format("there is no key '{}' here; {}", word, advice(word, keys)));
    if (std::ranges::count(seen, normalized(word)) != 0)
      place.refuse(fmt::format("'{}' is given twice", word));
    seen.push_back(normalized(word));
  }
}

Setting Setting::operator[](const std::string& key) const {
  Setting child = *this;
  child.node_ = nullptr;
  child.name_ = name_.empty() ? key : name_ + "." + key;
  if (!is_table()) return child;
  for (const auto& [other, value] : *node_of(node_).as_table()) {
    if (normalized(other.str()) != normalized(key)) continue;
    child.node_ = &value;
    child.line_ = other.source().begin.line;
  }
  return child;
}

std::vector<Setting> Setting::items(std::size_t size) const {
  const toml::array* array = *this ? node_of(node_).as_array() : nullptr;
  if (array == nullptr || (size != 0 && array->size() != size))
    expected(size == 0 ? "a list" : fmt::format("a list of {} numbers", size));
  std::vector<Setting> result;
  for (const toml::node& item : *array) {
    result.push_back(*this);
    result.back().node_ = &item;
    result.back().line_ = item.source().begin.line;
  }
  return result;
}

double Setting::number() const {
  const double value =
      *this && node_of(node_).is_number() ? node_of(node_).value_or(static_cast<double>(NAN)) : NAN;
  if (!std::isfinite(value)) expected("a number");
  return value;
}

double Setting::positive() const {
  if (number() <= 0) expected("positive");
  return number();
}

std::int64_t Setting::count() const {
  constexpr double most = 1e9;
  if (number() < 1 || number() > most || number() != std::floor(number()))
    expected("a whole number from 1 to a billion");
  return static_cast<std::int64_t>(number());
}

bool Setting::flag() const {
  if (!*this || !node_of(node_).is_boolean()) expected("true or false");
  return node_of(node_).value_or(false);
}

std::string Setting::text() const {
  if (!is_text()) expected("text in quotes");
  const std::string& whole = node_of(node_).as_string()->get();
  const std::size_t first = std::min(whole.find_first_not_of(" \t"), whole.size());
  return whole.substr(first, whole.find_last_not_of(" \t") + 1 - first);
}

std::filesystem::path Setting::path() const { return file_->path.parent_path() / text(); }

int Setting::choice(const std::vector<std::string>& names) const {
  if (!is_text()) expected(fmt::format("one of \"{}\"", fmt::join(names, "\", \"")));
  const auto found = std::ranges::find(names, normalized(text()), normalized);
  if (found == names.end())
    refuse(fmt::format("'{}' cannot be '{}'; {}", name_, text(), advice(text(), names)));
  return static_cast<int>(found - names.begin());
}

}  // namespace frit::sim
