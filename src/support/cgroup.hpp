#pragma once

#include <string>

namespace frit {

/// The least of `cores` and the CPU quotas of a process's control groups and their parents.
/// `groups` is the text of /proc/self/cgroup, and `mount` the folder where they are mounted.
int within_cgroups(int cores, const std::string& groups, const std::string& mount);

}  // namespace frit
