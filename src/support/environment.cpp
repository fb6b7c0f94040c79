#include "support/environment.hpp"

#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "support/error.hpp"

namespace frit {
namespace {

std::string text(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int number(const char* name, int most) {
  const std::string value = text(name);
  if (value.empty()) return 0;
  int result = 0;
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, result);
  if (parsed.ec != std::errc() || parsed.ptr != end || result < 0 || result > most) {
    refuse("{} is '{}'; it must be a whole number from 0 to {}", name, value, most);
  }
  return result;
}

std::string cache_dir() {
  if (std::string dir = text("FRIT_CACHE_DIR"); !dir.empty()) return dir;
  if (const std::string dir = text("XDG_CACHE_HOME"); !dir.empty()) return dir + "/frit";
  if (const std::string dir = text("HOME"); !dir.empty()) return dir + "/.cache/frit";
  return "";
}

std::string mesa_dir() {
  if (std::string dir = text("FRIT_MESA_DIR"); !dir.empty()) return dir;
  const std::string data = text("XDG_DATA_HOME");
  return (data.empty() ? text("HOME") + "/.local/share" : data) + "/frit/mesa";
}

}  // namespace

Environment read_environment() {
  const std::string temporary = text("TMPDIR");
  const std::string rocm = text("ROCM_PATH");
  const int timeout = number("FRIT_GPU_TIMEOUT", 86400);
  return {.device = text("FRIT_DEVICE"),
          .threads = number("FRIT_THREADS", 1024),
          .cache_dir = cache_dir(),
          .compiler = text("FRIT_CC"),
          .via_c = number("FRIT_VIA_C", 1) == 1,
          .debug = number("FRIT_DEBUG", 9),
          .path = text("PATH"),
          .temporary_dir = temporary.empty() ? "/tmp" : temporary,
          .clang = text("FRIT_CLANG"),
          .rocm_dir = rocm.empty() ? "/opt/rocm" : rocm,
          .gpu_timeout = timeout > 0 ? timeout : 60,
          .mesa_dir = mesa_dir()};
}

Launcher read_launcher() {
  const int timeout = number("FRIT_JOIN_TIMEOUT", 86400);
  const char* open_mpi = std::getenv("OMPI_COMM_WORLD_SIZE");
  const char* ranks = open_mpi != nullptr ? open_mpi : std::getenv("PMI_SIZE");
  return {ranks != nullptr || std::getenv("PMIX_RANK") != nullptr, ranks != open_mpi,
          ranks != nullptr ? std::atoi(ranks) : 0, timeout > 0 ? timeout : 600};
}

void debug_print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace frit
