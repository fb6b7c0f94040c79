#pragma once

#include "text.hpp"

namespace frit::sim {

/// A table of text, as spreadsheets save it: with commas, semicolons or tabs, and perhaps a title.
/// Its data begin with the first row that begins with a number, or if none does, that has two.
class Csv {
 public:
  struct Row {
    std::int64_t line = 0;
    std::vector<std::string> cells;  ///< without the empty ones at the end

    [[nodiscard]] std::string cell(std::size_t column) const {
      return column < cells.size() ? cells[column] : "";
    }
  };

  explicit Csv(const std::filesystem::path& path);

  /// The number in a cell, with a decimal point or comma. Refuses a gap, and a doubtful number.
  [[nodiscard]] double number(const Row& row, std::size_t column) const;
  [[noreturn]] void refuse(const Row& row, std::string_view why) const;

  Row header;  ///< the last row before the data; empty if there is none
  /// The row before that, if it is as wide. It has the names if the header has only the units.
  std::vector<std::string> upper_header;
  std::vector<Row> rows;

 private:
  void read_rows(std::string_view text, bool has_labels);
  void find_decimal_mark();

  std::filesystem::path path_;
  char separator_ = ',';
  char decimal_mark_ = 0;  ///< if the table shows it
};

}  // namespace frit::sim
