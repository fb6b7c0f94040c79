#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

/// The header of a GGUF file, of version 2 or 3. It refers to the file's bytes, which must outlive
/// it. Whatever is damaged, absent from a list's type or past a limit is an InputError.
class Gguf {
 public:
  struct Array {
    std::string type;                 ///< in lower case, such as "f16" or "q4_k"
    std::vector<std::int64_t> shape;  ///< outermost first
    std::int64_t offset = 0;          ///< in the file. Its bytes lie within that
    std::int64_t row_bytes = 0;       ///< of the last axis
  };

  /// `path` names the file in errors.
  Gguf(std::string_view bytes, std::string path);

  [[nodiscard]] static bool has_magic(std::string_view bytes) { return bytes.starts_with("GGUF"); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::map<std::string, Array>& arrays() const { return arrays_; }
  [[nodiscard]] std::vector<std::string_view> keys() const;

  // Each gives nothing for a key that is absent, and refuses a value of another kind.
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key) const;  ///< or a bool
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
  [[nodiscard]] std::optional<std::string_view> text(std::string_view key) const;
  /// A single number counts as a list of one.
  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;
  [[nodiscard]] std::vector<std::string_view> texts(std::string_view key) const;

  // For lists that are too long to copy.
  [[nodiscard]] std::int64_t count(std::string_view key) const;
  void each_number(std::string_view key, const std::function<void(double)>& take) const;
  void each_text(std::string_view key, const std::function<void(std::string_view)>& take) const;

 private:
  class Cursor;

  struct Value {
    std::uint32_t type = 0;  ///< of the value, or of a list's items
    bool is_list = false;
    std::int64_t count = 1;
    std::string_view bytes;
  };

  [[nodiscard]] const Value* find(std::string_view key) const;
  void read_arrays(Cursor& cursor, std::uint64_t count, std::uint64_t file_size);

  std::string path_;
  std::map<std::string_view, Value> values_;
  std::map<std::string, Array> arrays_;
};

}  // namespace frit::llm
