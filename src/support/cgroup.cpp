#include "support/cgroup.hpp"

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "support/file.hpp"
#include "support/integer.hpp"

namespace frit {
namespace {

/// `limit` is a quota and a period in microseconds.
int within_quota(int cores, const std::string& limit) {
  long quota = 0;
  long period = 0;
  if (std::sscanf(limit.c_str(), "%ld %ld", &quota, &period) != 2 || quota <= 0 || period <= 0)
    return cores;
  return static_cast<int>(std::min<int64_t>(cores, ceil_div(quota, period)));
}

/// The path of the group that has this controller. Version 2 has one group, and names none.
std::string group_with(const std::string& controller, const std::string& groups) {
  std::istringstream lines(groups);
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    if (path.starts_with('/') &&
        (',' + controllers + ',').find(',' + controller + ',') != std::string::npos)
      return path;
  }
  return "";
}

}  // namespace

int within_cgroups(int cores, const std::string& groups, const std::string& mount) {
  const auto read = [&](const std::string& path) {
    return try_read_file(mount + path).value_or("");
  };
  for (const bool is_version_1 : {true, false}) {
    // A container may have its own group mounted at the top, where the walk ends.
    for (std::string group = group_with(is_version_1 ? "cpu" : "", groups);;
         group.resize(group.rfind('/'))) {
      cores = within_quota(cores, is_version_1 ? read("/cpu" + group + "/cpu.cfs_quota_us") +
                                                     read("/cpu" + group + "/cpu.cfs_period_us")
                                               : read(group + "/cpu.max"));
      if (group.empty()) break;
    }
  }
  return cores;
}

}  // namespace frit
