#pragma once

#include <map>
#include <string>
#include <string_view>

namespace frit::diagnostics {

/// Divides source or assembly among the functions that `numbers` has by name. A function's part
/// runs from a line that names it to the next line that names another, or to the next symbol.
std::map<int, std::string> split_by_function(
    std::string_view text, const std::map<std::string, int, std::less<>>& numbers);

}  // namespace frit::diagnostics
