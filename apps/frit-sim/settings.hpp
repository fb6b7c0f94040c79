#pragma once

#include <filesystem>
#include <memory>

#include "dates.hpp"
#include "text.hpp"

namespace frit::sim {

/// A value in a TOML file, or the absence of one. Keys and choices may be in any letter case, and
/// every error names the file and the line.
class Setting {
 public:
  /// The top table.
  static Setting parse(const std::filesystem::path& path);

  explicit operator bool() const { return node_ != nullptr; }
  [[nodiscard]] bool is_table() const;
  [[nodiscard]] bool is_text() const;

  /// Refuses a table with any other key, and names the nearest of these.
  void allow(const std::vector<std::string>& keys) const;
  Setting operator[](const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  /// The elements of an array; `size` of them, unless that is 0.
  [[nodiscard]] std::vector<Setting> items(std::size_t size = 0) const;

  // Each refuses a value that is absent or of another type.
  [[nodiscard]] double number() const;
  [[nodiscard]] double positive() const;
  [[nodiscard]] std::int64_t count() const;  ///< 1 or more
  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] Date date() const;
  [[nodiscard]] std::filesystem::path path() const;  ///< relative to the file's folder
  /// The position of the value among `names`.
  [[nodiscard]] int choice(const std::vector<std::string>& names) const;

  [[nodiscard]] double number_or(double otherwise) const { return *this ? number() : otherwise; }
  /// Such as "sources[0].discharge".
  [[nodiscard]] const std::string& name() const { return name_; }
  [[noreturn]] void refuse(std::string_view why) const;

 private:
  struct File;
  [[noreturn]] void expected(std::string_view what) const;

  std::shared_ptr<const File> file_;
  const void* node_ = nullptr;  ///< a toml::node, whose header is slow to compile
  std::string name_;
  std::int64_t line_ = 0;
};

}  // namespace frit::sim
