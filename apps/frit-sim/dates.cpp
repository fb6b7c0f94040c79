#include "dates.hpp"

#include <chrono>
#include <cmath>

#include "text.hpp"
#include "units.hpp"

namespace frit::sim {
namespace {

constexpr double minute = 60, hour = 60 * minute, day = 24 * hour;

/// The rest of a date, from which its parts are taken in turn.
struct DateText {
  std::string_view rest;

  bool skip(std::string_view word) {
    if (!rest.starts_with(word)) return false;
    rest.remove_prefix(word.size());
    return true;
  }
  bool skip_one_of(std::string_view letters) {
    return !rest.empty() && letters.find(rest[0]) != std::string::npos && skip(rest.substr(0, 1));
  }
  void skip_blanks() {
    while (skip(" ")) {
    }
  }
  /// A number of at most so many digits, or -1.
  int whole(int most_digits) {
    int value = -1;
    for (; most_digits > 0 && !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; --most_digits) {
      value = std::max(value, 0) * 10 + (rest[0] - '0');
      rest.remove_prefix(1);
    }
    return value;
  }
};

/// Seconds from 1970, or NaN.
double take_day(DateText& text) {
  const std::size_t digits = text.rest.find_first_not_of("0123456789");
  const bool year_leads = digits == 4;
  const std::string_view marks = year_leads ? "-/." : ".";
  int year = text.whole(4);
  const int month = text.skip_one_of(marks) ? text.whole(2) : -1;
  int number = text.skip_one_of(marks) ? text.whole(4) : -1;
  if (!year_leads) std::swap(year, number);
  if ((!year_leads && year < 1000) || month < 1 || number < 1 || number > 31) return NAN;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / number;
  return date.ok()
             ? day * static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count())
             : NAN;
}

/// Seconds from midnight, or NaN.
double take_time_of_day(DateText& text) {
  int hours = text.whole(2);
  if (hours < 0) return 0;
  const int minutes = text.skip(":") ? text.whole(2) : -1;
  double seconds = text.skip(":") ? text.whole(2) : 0;
  if (text.skip_one_of(".,")) {
    double place = 1;
    for (int digit = text.whole(1); digit >= 0; digit = text.whole(1))
      seconds += digit * (place /= 10);
  }
  text.skip_blanks();
  if (const bool is_late = text.skip("pm"); is_late || text.skip("am")) {
    if (hours < 1 || hours > 12) return NAN;
    hours = hours % 12 + (is_late ? 12 : 0);
  }
  const double time = hours * hour + minutes * minute + seconds;
  return minutes < 0 || minutes > 59 || seconds < 0 || seconds >= 61 || time > day ? NAN : time;
}

std::optional<double> take_zone(DateText& text) {
  text.skip_blanks();
  const bool is_named = text.skip("z") || text.skip("utc") || text.skip("gmt");
  const int sign = text.skip("+") ? 1 : text.skip("-") ? -1 : 0;
  if (sign == 0) return is_named ? std::optional(0.0) : std::nullopt;
  const int hours = text.whole(2);
  text.skip(":");
  return hours < 0 || hours > 14 ? NAN
                                 : sign * (hours * hour + std::max(text.whole(2), 0) * minute);
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = lower(letter);
  return text;
}

}  // namespace

std::optional<Date> parse_date(const std::string& spelled) {
  const std::string letters = lower_case(spelled);
  DateText text{letters};
  text.skip_blanks();
  Date date{take_day(text)};
  text.skip_one_of("t,");
  text.skip_blanks();
  date.seconds += take_time_of_day(text);
  date.offset = take_zone(text);
  text.skip_blanks();
  return text.rest.empty() && !std::isnan(date.utc()) ? std::optional(date) : std::nullopt;
}

std::string format_date(double seconds) {
  const double days = std::floor(seconds / day), time = seconds - days * day;
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(std::lround(days)))};
  const double within = std::fmod(time, minute);
  return fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{}{:g}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     static_cast<int>(time / hour), static_cast<int>(time / minute) % 60,
                     within < 10 ? "0" : "", within);
}

std::optional<TimeUnit> parse_time_unit(const std::string& text) {
  constexpr std::string_view since = " since ";
  const std::size_t place = lower_case(text).find(since);
  const std::optional<double> seconds = in_si(Quantity::time, text.substr(0, place));
  if (!seconds) return std::nullopt;
  if (place == std::string::npos) return TimeUnit{*seconds};
  const std::optional<Date> date = parse_date(text.substr(place + since.size()));
  return date ? std::optional(TimeUnit{*seconds, date}) : std::nullopt;
}

}  // namespace frit::sim
