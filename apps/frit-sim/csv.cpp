#include "csv.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace frit::sim {
namespace {

constexpr std::int64_t most_rows = 1'000'000, most_columns = 256;

/// Without the blanks that spreadsheets put in, and with plain signs and brackets.
std::string tidied(std::string cell) {
  for (const auto& [odd, plain] : {std::pair("\u00A0", " "),
                                   {"\u202F", " "},
                                   {"\u2212", "-"},
                                   {"\uFF08", "("},
                                   {"\uFF09", ")"}}) {
    std::string next;
    std::size_t from = 0;
    for (std::size_t place = 0; (place = cell.find(odd, from)) != std::string::npos;
         from = place + std::string_view(odd).size())
      next.append(cell, from, place - from).append(plain);
    if (from > 0) cell = next.append(cell, from);
  }
  cell.erase(cell.find_last_not_of(" \t") + 1);
  return cell.erase(0, cell.find_first_not_of(" \t"));
}

/// Takes a line from the text.
std::string_view take_line(std::string_view& text) {
  const auto ends = [](char letter) { return letter == '\n' || letter == '\r'; };
  const std::string_view line(text.begin(), std::ranges::find_if(text, ends));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  return line;
}

std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      is_quoted = !is_quoted;
    } else if (letter == separator && !is_quoted) {
      if (std::ssize(cells) > most_columns) break;
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  for (std::string& cell : cells) cell = tidied(std::move(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

bool is_like_number_or_date(const std::string& cell) {
  return cell.find_first_of("0123456789") < 3 &&
         cell.find_first_not_of("0123456789+-.,:/ eEtTzZuUcCgGaApPmM") == std::string::npos;
}

/// The separator of a line that holds data: a number or a date, and more. With `has_labels`, it has
/// two of those in any place.
std::optional<char> separator_of(std::string_view line, bool has_labels) {
  for (const char separator : {';', '\t', ','}) {
    const std::vector<std::string> cells = split_cells(line, separator);
    if (cells.empty() || line.find(separator) == std::string::npos ||
        (separator == '\t' && cells.size() < 2))
      continue;
    const bool has_data = has_labels ? std::ranges::count_if(cells, is_like_number_or_date) > 1
                                     : is_like_number_or_date(cells[0]);
    if (has_data && (separator != '\t' || !cells[0].ends_with(','))) return separator;
  }
  return std::nullopt;
}

/// Whether a number could have `mark` between groups of thousands, as 1,234 and 12,345.6 do.
bool is_grouped(std::string_view number, char mark) {
  number.remove_prefix(number.starts_with('-') || number.starts_with('+') ? 1 : 0);
  const std::size_t stop =
      std::min(number.find_first_not_of(std::string("0123456789") + mark), number.size());
  const bool ends_well = stop == number.size() || number[stop] == '.' || number[stop] == ',';
  if (stop < 5 || stop % 4 == 0 || number[0] == '0' || !ends_well) return false;
  for (std::size_t i = 0; i < stop; ++i) {
    if ((number[i] == mark) != ((stop - i) % 4 == 0)) return false;
  }
  return true;
}

}  // namespace

Csv::Csv(const std::filesystem::path& path) : path_(path) {
  const std::string whole = read_text(path);
  if (std::max(std::ranges::count(whole, '\n'), std::ranges::count(whole, '\r')) > most_rows + 1)
    reject("{} has over a million rows, which is the limit", path.string());
  read_rows(whole, false);
  if (rows.empty()) read_rows(whole, true);
  if (rows.empty()) {
    reject(
        "{} has no row of a time and a value, with a comma, a semicolon or a tab between them; a "
        "time is in seconds, or as 2024-03-01 06:00",
        path.string());
  }
  find_decimal_mark();
}

void Csv::read_rows(std::string_view text, bool has_labels) {
  std::string_view above, higher;
  header = {};
  for (std::int64_t number = 0; !text.empty();) {
    const std::string_view line = take_line(text);
    ++number;
    if (line.find_first_not_of(" \t,;\"") == std::string::npos) continue;
    const std::optional<char> separator =
        rows.empty() ? separator_of(line, has_labels) : separator_;
    if (separator) {
      separator_ = *separator;
      rows.push_back({number, split_cells(line, separator_)});
      if (std::ssize(rows.back().cells) > most_columns)
        refuse(rows.back(), "it has over 256 columns, which is the limit");
      if (rows.back().cells.empty()) rows.pop_back();
    } else if (!line.starts_with("sep=")) {
      higher = std::exchange(above, line);
      header.line = number;
    }
  }
  header.cells = split_cells(above, separator_);
  upper_header = split_cells(higher, separator_);
  if (upper_header.size() != header.cells.size()) upper_header.clear();
}

void Csv::find_decimal_mark() {
  for (const Row& row : rows) {
    for (const std::string& cell : row.cells) {
      const std::size_t place = cell.find_last_of(".,");
      if (place == std::string::npos ||
          cell.find_first_not_of("0123456789+-.,eE' ") != std::string::npos ||
          std::ranges::count(cell, cell[place]) > 1 || is_grouped(cell, cell[place]))
        continue;
      decimal_mark_ = cell[place];
      return;
    }
  }
}

void Csv::refuse(const Row& row, std::string_view why) const {
  reject("{}, row {}: {}", path_.string(), row.line, why);
}

double Csv::number(const Row& row, std::size_t column) const {
  const std::string cell = row.cell(column);
  if (cell.empty())
    refuse(row, fmt::format("column {} has a gap; fill it, or delete the row", column + 1));
  // Where semicolons separate, the comma may well be the decimal mark.
  const bool is_doubtful = is_grouped(cell, ',') || (separator_ == ';' && is_grouped(cell, '.'));
  if (decimal_mark_ == 0 && is_doubtful) {
    refuse(row,
           fmt::format(
               "'{:.40}' could have decimals or thousands; save the numbers with another count "
               "of decimals than three, and no mark between thousands",
               cell));
  }
  std::string digits = cell;
  for (const char mark : {decimal_mark_ == ',' ? '.' : ',', ' ', '\''}) {
    if (is_grouped(digits, mark)) std::erase(digits, mark);
  }
  if (decimal_mark_ == ',') std::ranges::replace(digits, ',', '.');
  const std::optional<double> value = parse_number(digits);
  if (!value || !std::isfinite(*value))
    refuse(row, fmt::format("'{:.40}' in column {} is not a number; correct it, or delete the row",
                            cell, column + 1));
  return *value;
}

}  // namespace frit::sim
