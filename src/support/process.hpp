#pragma once

#include <optional>
#include <string>
#include <vector>

namespace frit {

/// The path of an executable, looked up in PATH unless `name` has a slash.
std::optional<std::string> find_program(const std::string& name);

/// Runs a program, with no shell, and sends both its outputs to the file `log`. Returns whether it
/// exited with status 0, or nothing if the host program reaps children itself.
std::optional<bool> run_program(const std::vector<std::string>& arguments, const std::string& log);

}  // namespace frit
