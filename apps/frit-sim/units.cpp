#include "units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>

#include "text.hpp"

namespace frit::sim {
namespace {

/// The name of the last unit in well-known text, which is that of the outermost system.
std::string last_unit(const std::string& text) {
  constexpr std::string_view opening = "unit[\"";
  const std::size_t place = text.rfind(opening);
  if (place == std::string::npos) return "";
  const std::size_t first = place + opening.size();
  return text.substr(first, text.find('"', first) - first);
}

/// Whether well-known text has an axis that points down, as in AXIS["Depth",DOWN] or in
/// ESRI's PARAMETER["Direction",-1.0].
bool has_depth_axis(std::string description) {
  std::erase_if(description, [](unsigned char letter) { return std::isspace(letter) != 0; });
  for (char& letter : description)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return description.find("\",down]") != std::string::npos ||
         description.find("\",down,") != std::string::npos ||
         description.find("[\"direction\",-") != std::string::npos;
}

using Names = std::map<std::string, double>;

/// A unit without what only separates its parts, so that "m^3 s^-1" is "m3s1".
std::string compact(const std::string& unit) {
  std::string letters = normalized(unit);
  for (const auto& [long_form, short_form] : {std::pair("-per-", "/"),
                                              {"²", "2"},
                                              {"³", "3"},
                                              {"⁻", ""},
                                              {"¹", "1"},
                                              {"\xB2", "2"},
                                              {"\xB3", "3"}}) {
    for (std::size_t place = 0; (place = letters.find(long_form)) != std::string::npos;)
      letters.replace(place, std::string_view(long_form).size(), short_form);
  }
  std::erase_if(letters, [](char letter) {
    return std::string_view("-^*.").find(letter) != std::string::npos;
  });
  return letters;
}

const Names& durations() {
  static const Names names{{"s", 1},        {"sec", 1},      {"secs", 1},  {"second", 1},
                           {"seconds", 1},  {"min", 60},     {"mins", 60}, {"minute", 60},
                           {"minutes", 60}, {"h", 3600},     {"hr", 3600}, {"hrs", 3600},
                           {"hour", 3600},  {"hours", 3600}, {"d", 86400}, {"day", 86400},
                           {"days", 86400}};
  return names;
}

/// One of `amounts` over a duration.
std::optional<double> per_time(const std::string& letters, const Names& amounts) {
  for (const auto& [amount, size] : amounts) {
    for (const auto& [duration, seconds] : durations()) {
      if (letters == amount + "/" + duration || letters == amount + duration ||
          letters == amount + duration + "1")
        return size / seconds;
    }
  }
  return std::nullopt;
}

std::optional<double> square_metres_a_second_in(const std::string& letters) {
  for (const std::string ending : {"2s1", "2/s", "2s", "3/s/m", "3s1m1"}) {
    if (!letters.ends_with(ending) || letters == ending) continue;
    const std::optional<double> length =
        metres_in(letters.substr(0, letters.size() - ending.size()));
    if (length && (ending[0] != '3' || length == 1)) return *length * *length;
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> metres_in(const std::string& unit) {
  constexpr double foot = 0.3048, survey_foot = 1200.0 / 3937;
  // A name comes before those that it begins with.
  static const std::vector<std::pair<double, std::vector<std::string>>> lengths{
      {survey_foot,
       {"us-survey-foot", "us-survey-feet", "foot-us", "feet-us", "ft-us", "ftus", "us-ft"}},
      {foot, {"ft", "foot", "feet", "international-foot", "international-feet"}},
      {1, {"m", "meter", "metre", "masl"}},
      {1000, {"km", "kilometer", "kilometre"}},
      {0.1, {"dm", "decimeter", "decimetre"}},
      {0.01, {"cm", "centimeter", "centimetre"}},
      {0.001, {"mm", "millimeter", "millimetre"}},
      {foot / 12, {"in", "inch", "inches"}},
      {3 * foot, {"yd", "yard"}},
      {6 * foot, {"fathom"}}};
  std::string words = unit;
  std::ranges::replace_if(
      words, [](char letter) { return letter == '+' || letter == '(' || letter == ','; }, ' ');
  words = normalized(words) + "-";
  if (words == "-" || words == "1-") return 1;
  // What follows a length may name its datum, but must not make it a rate.
  if (words.find('/') != std::string::npos || words.ends_with("-1-")) return std::nullopt;
  for (const auto& [metres, names] : lengths) {
    for (const std::string& name : names) {
      if (words.starts_with(name + "-") || (name.size() > 3 && words.starts_with(name + "s-")))
        return metres;
    }
  }
  return std::nullopt;
}

std::optional<double> in_si(Quantity quantity, const std::string& unit) {
  constexpr double cubic_foot = 0.3048 * 0.3048 * 0.3048, inch = 0.0254;
  const std::string letters = compact(unit);
  if (letters.empty() || letters == "1") return 1;
  switch (quantity) {
    case Quantity::length: return metres_in(unit);
    case Quantity::time:
      return durations().contains(letters) ? std::optional(durations().at(letters)) : std::nullopt;
    case Quantity::rate:
      return per_time(letters, {{"m", 1},
                                {"cm", 0.01},
                                {"mm", 0.001},
                                {"in", inch},
                                {"inch", inch},
                                {"inches", inch},
                                {"kgm2", 0.001},
                                {"kg/m2", 0.001}});
    case Quantity::discharge:
      if (letters == "cfs") return cubic_foot;
      if (letters == "cms" || letters == "cumec" || letters == "cumecs") return 1;
      return per_time(letters, {{"m3", 1}, {"ft3", cubic_foot}, {"l", 0.001}});
    case Quantity::discharge_per_width: return square_metres_a_second_in(letters);
    default: return 1;
  }
}

std::string_view usual_units(Quantity quantity) {
  constexpr std::array units{
      "", "m or ft", "s, min, h or d", "m/s or mm/h", "m3/s, l/s or cfs", "m2/s or ft2/s"};
  return units.at(static_cast<std::size_t>(quantity));
}

SystemUnits::SystemUnits(const std::string& description) {
  const std::string text = normalized(description);
  if (text.find('[') != std::string::npos) {
    const std::size_t vertical =
        std::min({text.find("vertcs["), text.find("vert-cs["), text.find("vertcrs["), text.size()});
    plane = last_unit(text.substr(0, vertical));
    heights = last_unit(text.substr(vertical));
    points_down = has_depth_axis(description);
    const bool is_projected = text.find("projc") != std::string::npos;
    if (!is_projected && text.find("geogc") != std::string::npos) plane = "degrees";
    return;
  }
  std::istringstream words(description);
  for (std::string key, word; words >> word; key = word) {
    word = normalized(word);
    if (key == "projection" && word == "geographic") plane = "degrees";
    if (key == "units" && plane.empty()) plane = word;
    if (key == "zunits" && word != "no") heights = word;
  }
}

}  // namespace frit::sim
