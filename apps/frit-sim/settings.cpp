#include "settings.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

namespace frit::sim {
namespace {

const toml::node& node_of(const void* node) { return *static_cast<const toml::node*>(node); }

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

}  // namespace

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
    if (child && other.str() != key) continue;  // the keys -1 and 1 differ
    child.node_ = &value;
    child.line_ = other.source().begin.line;
  }
  return child;
}

std::vector<std::string> Setting::keys() const {
  if (!is_table()) expected("a table");
  std::vector<std::string> names;
  for (const auto& [key, value] : *node_of(node_).as_table()) names.emplace_back(key.str());
  return names;
}

std::vector<Setting> Setting::items(std::size_t size) const {
  const toml::array* array = *this ? node_of(node_).as_array() : nullptr;
  if (array == nullptr || (size != 0 && array->size() != size))
    expected(size == 0 ? "a list" : fmt::format("a list of {} numbers", size));
  std::vector<Setting> result;
  for (const toml::node& item : *array) {
    result.push_back(*this);
    result.back().node_ = &item;
    if (item.is_table()) result.back().name_ += fmt::format("[{}]", result.size() - 1);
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

Date Setting::date() const {
  std::ostringstream spelled;
  if (is_text()) spelled << text();
  if (*this && node_of(node_).is_date_time()) spelled << *node_of(node_).as_date_time();
  if (*this && node_of(node_).is_date()) spelled << *node_of(node_).as_date();
  const std::optional<Date> date = parse_date(spelled.str());
  if (!date) expected("a date and time, such as 2024-03-01T06:00:00");
  return *date;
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
