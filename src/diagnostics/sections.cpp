#include "diagnostics/sections.hpp"

#include <algorithm>
#include <cctype>

namespace frit::diagnostics {

std::map<int, std::string> split_by_function(
    std::string_view text, const std::map<std::string, int, std::less<>>& numbers) {
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  std::map<int, std::string> parts;
  std::string* part = nullptr;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (line.ends_with(">:\n")) part = nullptr;  // objdump's line for any symbol, such as a table
    for (auto word = line.begin(); word != line.end();) {
      const auto end = std::find_if_not(word, line.end(), is_in_name);
      if (const auto found = numbers.find(std::string_view(word, end)); found != numbers.end()) {
        part = &parts[found->second];
        break;
      }
      word = std::find_if(end, line.end(), is_in_name);
    }
    if (part != nullptr) *part += line;
  }
  return parts;
}

}  // namespace frit::diagnostics
