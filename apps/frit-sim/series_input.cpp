#include "series_input.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "csv.hpp"

namespace frit::sim {
namespace {

/// Whether a word is a unit of a quantity, though perhaps none that frit converts.
bool is_like_unit(const std::string& word, Quantity quantity) {
  constexpr std::array times{"ms", "millis", "milliseconds", "weeks", "months", "years"};
  constexpr std::array discharges{"kcfs", "mgd", "gpm", "ml", "mld", "acre"};
  if (quantity == Quantity::time) return std::ranges::count(times, word) > 0;
  if (quantity == Quantity::discharge && std::ranges::count(discharges, word) > 0) return true;
  if (word == "u/s" || word == "d/s") return false;  // upstream and downstream
  const std::size_t slash = word.rfind('/');
  return quantity != Quantity::other && slash != std::string::npos && slash + 1 < word.size() &&
         in_si(Quantity::time, word.substr(slash + 1));
}

/// A unit that other words follow, as in "flow_cfs_mean", or one that is not known.
std::string unit_among(const std::string& words, Quantity quantity) {
  for (std::size_t place = 0; place < words.size();) {
    const std::size_t stop = std::min(words.find_first_of("-,", place), words.size());
    const std::size_t later = std::min(words.find_first_of("-,", stop + 1), words.size());
    for (const std::size_t end : {later, stop}) {
      const std::string part = words.substr(place, end - place);
      // A letter, or a number, may as well be the name of a gauge.
      if (part.size() > 1 && quantity != Quantity::length && in_si(quantity, part)) return part;
    }
    if (const std::string word = words.substr(place, stop - place); is_like_unit(word, quantity))
      return word;
    place = stop + 1;
  }
  return "";
}

/// The unit that a column's name gives in brackets or in its words, as "Q (l/s)" and "rain_mm_h"
/// do.
std::string unit_in(const std::string& name, Quantity quantity) {
  const std::size_t close = name.find_last_of(")]"), open = name.find_last_of("([", close);
  if (close != std::string::npos && open != std::string::npos)
    return name.substr(open + 1, close - open - 1);
  const std::string words = normalized(name.substr(0, 200));
  for (std::size_t place = 0; place < words.size(); ++place) {
    if (place > 0 && std::string_view("-/,").find(words[place - 1]) == std::string::npos) continue;
    const std::string rest = words.substr(place);
    // The "in" of "level in ft" and of "h_in" is no inch.
    if (quantity == Quantity::length && (rest == "in" || rest.starts_with("in-"))) continue;
    // Nor has "stage at Ft Smith" a unit.
    if (("-" + words.substr(0, place)).ends_with("-at-")) continue;
    // A depth of rain in each interval is no rate, and is named so that it gets refused.
    if (in_si(quantity, rest) ||
        (quantity == Quantity::rate && !rest.starts_with("in-") && metres_in(rest)))
      return rest;
  }
  return unit_among(words, quantity);
}

/// Whether a column's name, such as "Date" or "time (h)", begins with a word for time.
bool names_time(const std::string& name) {
  constexpr std::array words{"t",       "time",    "date",  "datetime", "timestamp",
                             "seconds", "minutes", "hours", "days"};
  const std::string letters = normalized(name);
  return std::ranges::count(words, letters.substr(0, letters.find_first_of("-([/"))) > 0;
}

class SeriesReader {
 public:
  SeriesReader(const Setting& setting, Quantity quantity, const Timeline& timeline)
      : setting_(setting),
        quantity_(quantity),
        timeline_(timeline),
        csv_(file_in(setting).path()),
        time_(find_time()),
        partner_(find_partner()),
        column_(find_column()) {}

  [[nodiscard]] Series read(bool may_be_negative) const {
    const double scale = value_scale();
    const bool has_dates = looks_like_date(time_in(csv_.rows[0]));
    const double seconds = has_dates ? 1 : scale_in_header(time_, Quantity::time, "");
    Series series;
    series.values.clear();
    for (const Csv::Row& row : csv_.rows) {
      if (row.cells.size() > width()) {
        csv_.refuse(
            row, fmt::format("it has {} columns, but the table has {}; numbers with decimal commas "
                             "need semicolons between them",
                             row.cells.size(), width()));
      }
      const double time =
          (has_dates ? time_of_date(row) : csv_.number(row, time_) * seconds) - timeline_.start;
      if (!series.times.empty() && time <= series.times.back())
        csv_.refuse(
            row, fmt::format("the time {} is not after that of the row before it", time_in(row)));
      series.times.push_back(time);
      series.values.push_back(checked_value(row, scale, may_be_negative));
    }
    if (timeline_.starts_late(series.times.front())) {
      csv_.refuse(csv_.rows.front(),
                  fmt::format("the series starts at {}, after the run does, at {}",
                              timeline_.describe(series.times.front()), timeline_.describe(0)));
    }
    if (timeline_.ends_early(series.times.back())) {
      csv_.refuse(csv_.rows.back(), fmt::format("the series ends at {}, before the run does, at {}",
                                                timeline_.describe(series.times.back()),
                                                timeline_.describe(timeline_.duration)));
    }
    timeline_.fit(series.times);
    return series;
  }

 private:
  [[nodiscard]] std::size_t width() const {
    return std::max<std::size_t>(csv_.header.cells.size(), 2);
  }

  [[nodiscard]] std::string time_in(const Csv::Row& row) const {
    if (!partner_) return row.cell(time_);
    const std::string own = row.cell(time_), other = row.cell(*partner_);
    if (own.empty() || other.empty())
      csv_.refuse(row, "its date or its time of day has a gap; fill it, or delete the row");
    return other.find(':') == std::string::npos && parse_date(other) ? other + " " + own
                                                                     : own + " " + other;
  }

  /// Where the date and the time of day stand side by side, the one that is not in `time_`.
  [[nodiscard]] std::optional<std::size_t> find_partner() const {
    const Csv::Row& row = csv_.rows[0];
    const auto join = [&](std::size_t date, std::size_t clock) {
      return parse_date(row.cell(date)) && row.cell(clock).find(':') != std::string::npos &&
             parse_date(row.cell(date) + " " + row.cell(clock));
    };
    for (const std::size_t other : {time_ + 1, time_ - 1}) {
      if (join(time_, other) || join(other, time_)) return other;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool has_times(std::size_t column) const {
    return column == time_ || column == partner_;
  }

  /// pandas and R number the rows in a first column without a name.
  [[nodiscard]] bool has_index() const {
    return csv_.header.cells.size() > 2 && csv_.header.cells[0].empty() &&
           csv_.upper_header.empty();
  }

  /// The first column that is named as a time, or else the first of all.
  [[nodiscard]] std::size_t find_time() const {
    if (csv_.header.cells.size() < 2)
      csv_.refuse(csv_.rows[0], "a row that names the time and the value must come before it");
    for (const std::vector<std::string>* names : {&csv_.header.cells, &csv_.upper_header}) {
      const auto found = std::ranges::find_if(*names, names_time);
      if (found != names->end()) return found - names->begin();
    }
    if (has_index() && (csv_.rows[0].cell(0) == "0" || csv_.rows[0].cell(0) == "1"))
      csv_.refuse(csv_.header,
                  "the first column may only number the rows; name that of the times 'time'");
    return 0;
  }

  /// Whether a column has words, and no cell that begins as a number does.
  [[nodiscard]] bool has_remarks(std::size_t column) const {
    bool has_words = false;
    for (const Csv::Row& row : csv_.rows) {
      if (column >= row.cells.size()) continue;
      if (row.cells[column].find_first_of("0123456789") < 3) return false;
      has_words = has_words || !row.cells[column].empty();
    }
    return has_words;
  }

  [[nodiscard]] std::size_t find_column() const {
    const std::vector<std::string>& names = csv_.header.cells;
    if (const Setting chosen = setting_["column"]) {
      const bool is_above =
          std::ranges::count(csv_.upper_header, normalized(chosen.text()), normalized) > 0;
      const std::size_t column = chosen.choice(is_above ? csv_.upper_header : names);
      if (has_times(column))
        chosen.refuse(fmt::format("'{}' is the column of the times", chosen.text()));
      return column;
    }
    std::vector<std::size_t> columns;
    for (std::size_t column = has_index() ? 1 : 0; column < names.size(); ++column) {
      if (!has_times(column) && (names.size() == 2 || !has_remarks(column)))
        columns.push_back(column);
    }
    if (columns.size() != 1) {
      csv_.refuse(
          csv_.header,
          fmt::format(
              R"(it has the columns {}; choose one, as in {{ file = "{}", column = "{}" }})",
              fmt::join(names, ", "), file_in(setting_).text(), names.back()));
    }
    return columns[0];
  }

  [[nodiscard]] double scale_in_header(std::size_t column, Quantity quantity,
                                       std::string_view advice) const {
    std::string unit = unit_in(csv_.header.cells[column], quantity);
    // The row above counts if it is a header too, and no title.
    if (unit.empty() && !csv_.upper_header.empty() && !names_time(csv_.header.cells[time_]))
      unit = unit_in(csv_.upper_header[column], quantity);
    const std::optional<double> scale = in_si(quantity, unit);
    // No level is in km, but a gauge may be named for its place along a river.
    if (!scale || (quantity == Quantity::length && scale == 1000)) {
      csv_.refuse(csv_.header,
                  fmt::format("'{:.60}' has the unit '{:.40}', where one such as {} is needed{}",
                              csv_.header.cells[column], unit, usual_units(quantity), advice));
    }
    return *scale;
  }

  [[nodiscard]] double value_scale() const {
    const Setting unit = setting_["unit"];
    if (!unit)
      return scale_in_header(column_, quantity_,
                             "; if that is no unit, give 'unit' beside 'file' in the scenario");
    const std::optional<double> scale = in_si(quantity_, unit.text());
    if (!scale)
      unit.refuse(fmt::format("'{}' must be one such as {}", unit.name(), usual_units(quantity_)));
    return *scale;
  }

  [[nodiscard]] double checked_value(const Csv::Row& row, double scale,
                                     bool may_be_negative) const {
    const double value = csv_.number(row, column_);
    if (value == -999 || value == -9999 || value == -99999 || value == -999999)
      csv_.refuse(
          row, fmt::format("{} looks like the mark of a gap; fill it, or delete the row", value));
    if (value < 0 && !may_be_negative)
      csv_.refuse(row, fmt::format("{} is negative, which '{}' cannot be", value, setting_.name()));
    if (quantity_ == Quantity::rate && value * scale > heaviest_rain) {
      csv_.refuse(
          row, fmt::format("rain of {} metres a second is beyond all records; name the unit in the "
                           "header, as in 'rain (mm/h)'",
                           value * scale));
    }
    return value * scale;
  }

  static bool looks_like_date(const std::string& cell) {
    return parse_date(cell) || cell.find_first_of("/:") != std::string::npos ||
           std::count(cell.begin(), cell.end(), '-') > 1;
  }

  [[nodiscard]] double time_of_date(const Csv::Row& row) const {
    const std::optional<Date> date = parse_date(time_in(row));
    if (!date) {
      csv_.refuse(
          row,
          fmt::format("'{:.40}' is no date and time in a sure order; write it as 2024-03-01 06:00, "
                      "or give seconds",
                      time_in(row)));
    }
    if (!timeline_.date)
      csv_.refuse(row, "the times are dates, so the scenario needs a start_time");
    if (!date->offset) return date->seconds - timeline_.date->seconds;
    if (!timeline_.date->offset)
      csv_.refuse(row, "the time names its zone, so start_time needs one too, such as Z for UTC");
    return date->utc() - timeline_.date->utc();
  }

  const Setting& setting_;
  Quantity quantity_;
  const Timeline& timeline_;
  Csv csv_;
  std::size_t time_;
  std::optional<std::size_t> partner_;
  std::size_t column_;
};

}  // namespace

std::string Timeline::describe(double time) const {
  const std::string seconds = fmt::format("{:.12g} s", start + time);
  return date ? fmt::format("{} ({})", seconds, format_date(date->seconds + start + time))
              : seconds;
}

void Timeline::fit(std::vector<double>& times) const {
  times.front() = std::min(times.front(), 0.0);
  times.back() = std::max(times.back(), duration);
}

Setting file_in(const Setting& setting) { return setting.is_table() ? setting["file"] : setting; }

Series read_series(const Setting& setting, Quantity quantity, const Timeline& timeline,
                   bool may_be_negative) {
  if (!setting.is_text() && !setting.is_table()) return setting.number();
  if (setting.is_table()) setting.allow({"file", "column", "unit"});
  return SeriesReader(setting, quantity, timeline).read(may_be_negative);
}

}  // namespace frit::sim
