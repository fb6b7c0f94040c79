#include "codegen/tokens.hpp"

#include <algorithm>
#include <cctype>

namespace frit::foreign {

bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

Tokens tokenize(std::string_view text) {
  Tokens tokens;
  bool in_directive = false;
  const auto skip_past = [&](std::string_view end, std::size_t from) {
    text.remove_prefix(
        std::min(text.size(), std::min(text.find(end, from), text.size()) + end.size()));
  };
  while (!text.empty()) {
    if (text.starts_with("/*")) {
      skip_past("*/", 2);
    } else if (text.starts_with("//")) {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (text.starts_with("\\\n") || text.starts_with("\\\r\n")) {
      skip_past("\n", 1);
    } else if (text[0] == '"') {
      skip_past("\"", 1);
    } else {
      const std::size_t size =
          is_word(text[0]) ? std::find_if_not(text.begin(), text.end(), is_word) - text.begin() : 1;
      if (std::isspace(static_cast<unsigned char>(text[0])) == 0 ||
          (text[0] == '\n' && in_directive))
        tokens.emplace_back(text.substr(0, size));
      in_directive = text[0] == '#' || (in_directive && text[0] != '\n');
      text.remove_prefix(size);
    }
  }
  return tokens;
}

std::pair<std::vector<Tokens>, Tokens::const_iterator> split_list(Tokens::const_iterator open,
                                                                  Tokens::const_iterator end) {
  std::vector<Tokens> items(1);
  int depth = 1;
  for (++open; open != end && (*open != ")" || depth > 1); ++open) {
    depth += *open == "(" || *open == "<" ? 1 : *open == ")" || *open == ">" ? -1 : 0;
    if (*open == "," && depth == 1) {
      items.emplace_back();
    } else {
      items.back().push_back(*open);
    }
  }
  if (items[0].empty() || items[0] == Tokens{"void"}) items.clear();
  return {items, open == end ? end : open + 1};
}

}  // namespace frit::foreign
