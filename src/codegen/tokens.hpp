#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace frit::foreign {

using Tokens = std::vector<std::string>;

/// Whether a character can be part of a name or a number.
bool is_word(char c);
/// The words and single signs of a text in C's syntax, without comments and strings. A preprocessor
/// line ends in "\n".
Tokens tokenize(std::string_view text);
/// The tokens between the commas of the list that opens at `open`, and the token after the list.
std::pair<std::vector<Tokens>, Tokens::const_iterator> split_list(Tokens::const_iterator open,
                                                                  Tokens::const_iterator end);

}  // namespace frit::foreign
