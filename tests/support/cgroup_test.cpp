#include "support/cgroup.hpp"

#include <gtest/gtest.h>

#include <filesystem>

#include "support/file.hpp"

namespace frit::test {
namespace {

TEST(Cgroups, TheLeastQuotaAboveAProcessCounts) {
  const TemporaryFolder mount;
  const auto write = [&](const std::string& folder, const char* name, const char* text) {
    std::filesystem::create_directories(mount.path() + folder);
    write_file(mount.path() + folder + '/' + name, text);
  };
  const auto limit = [&](const std::string& group, const char* quota) {
    write("/cpu" + group, "cpu.cfs_quota_us", quota);
    write("/cpu" + group, "cpu.cfs_period_us", "100000\n");
  };
  limit("", "-1\n");
  limit("/system.slice", "250000\n");
  limit("/system.slice/a.service", "800000\n");
  write("/user", "cpu.max", "500000 100000\n");
  write("/user/b", "cpu.max", "max 100000\n");
  const auto cores = [&](const char* groups) { return within_cgroups(64, groups, mount.path()); };
  EXPECT_EQ(cores("5:cpuset:/\n4:cpu,cpuacct:/system.slice/a.service\n0::/\n"), 3);
  EXPECT_EQ(cores("5:cpuset:/system.slice\n4:cpu:/\n"), 64);
  EXPECT_EQ(cores("0::/user/b\n"), 5);
  EXPECT_EQ(cores(""), 64);
  limit("", "200000\n");
  EXPECT_EQ(cores("4:cpuacct,cpu:/docker/unseen\n"), 2);
}

}  // namespace
}  // namespace frit::test
