#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>

#include "backends/adreno/adreno_device.hpp"
#include "backends/amd/amd_device.hpp"
#include "backends/cpu/cpu_device.hpp"
#include "backends/cuda/cuda_device.hpp"
#include "backends/hip/hip_device.hpp"
#include "backends/mesa/mesa_plugin.hpp"
#include "backends/opencl/opencl_device.hpp"
#include "backends/vulkan/vulkan_device.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

namespace frit::device {
namespace {

struct Kind {
  std::string_view name;
  bool indexed;
  /// Describes each device. Refuses, with the reason, if there is none.
  std::vector<std::string> (*list)();
  std::shared_ptr<Device> (*open)(int index, int threads);
  /// Whether an available first device may be the default; null for always.
  bool (*is_default)() = nullptr;
};

/// Whether the kernel offers any GPU. If not, a search for the default device need not load the
/// drivers that emulate one, which is slow.
bool has_gpu_node() {
  static constexpr std::array nodes{"/dev/dri", "/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/nvgpu",
                                    "/dev/kfd", "/dev/kgsl-3d0",  "/dev/mali0",      "/dev/mali",
                                    "/dev/dxg", "/dev/galcore",   "/dev/pvr_sync"};
  return std::ranges::any_of(nodes, [](const char* node) { return access(node, F_OK) == 0; });
}

int default_threads() {
  const int threads = read_environment().threads;
  return threads > 0 ? threads : available_cores();
}

std::shared_ptr<Device> open_cpu(int /*index*/, int threads) {
  return cpu::open_host(cpu::host_target(threads));
}
std::shared_ptr<Device> open_reference(int /*index*/, int /*threads*/) {
  return cpu::open_host({.name = "reference", .interprets = true});
}

// Without Mesa these two still open, since they can run plans.
std::vector<std::string> list_lvp() {
  find_mesa_plugin(true);
  return {cpu::open_host(cpu::lvp_target(default_threads()))->description()};
}
std::vector<std::string> list_nak() {
  std::vector<std::string> gpus = cuda::list_gpus();
  find_mesa_plugin(false);
  return gpus;
}

/// The default device is the first of these that exists.
const std::vector<Kind>& kinds() {
  static const std::vector<Kind> all{
      {"cuda", true, cuda::list_gpus, [](int index, int) { return cuda::open_gpu(index); }},
      {"vulkan", true, vulkan::list_devices,
       [](int index, int) { return vulkan::open_device(index); },
       [] { return has_gpu_node() && vulkan::has_gpu(); }},
      {"opencl", true, opencl::list_devices,
       [](int index, int) { return opencl::open_device(index); },
       [] { return has_gpu_node() && opencl::has_gpu(); }},
      {"cpu", false, [] { return std::vector{open_cpu(0, default_threads())->description()}; },
       open_cpu},
      {"hip", true, hip::list_gpus, [](int index, int) { return hip::open_gpu(index); }},
      {"amd", true, amd::list_gpus, [](int index, int) { return amd::open_gpu(index); }},
      {"adreno", true, adreno::list_gpus, [](int index, int) { return adreno::open_gpu(index); }},
      {"lvp", false, list_lvp,
       [](int, int threads) { return cpu::open_host(cpu::lvp_target(threads)); }},
      {"nak", true, list_nak,
       [](int index, int) { return cuda::with_nak(*open(fmt::format("cuda:{}", index))); }},
      {"reference", false, [] { return std::vector{open_reference(0, 0)->description()}; },
       open_reference},
  };
  return all;
}

std::vector<Status> statuses(const Kind& kind) {
  std::vector<Status> result;
  try {
    for (const std::string& description : kind.list()) {
      result.push_back(
          {result.empty() ? std::string(kind.name) : fmt::format("{}:{}", kind.name, result.size()),
           true, description});
    }
  } catch (const Error& error) {
    result.push_back({std::string(kind.name), false, error.what()});
  }
  return result;
}

std::string default_name() {
  if (std::string name = read_environment().device; !name.empty()) return name;
  static const auto best = std::find_if(kinds().begin(), kinds().end(), [](const Kind& kind) {
    return (kind.is_default == nullptr || kind.is_default()) && statuses(kind).at(0).available;
  });
  return std::string(best->name);
}

const Kind& kind_named(std::string_view name) {
  std::string known;
  for (const Kind& kind : kinds()) {
    if (kind.name == name) return kind;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", kind.name);
  }
  refuse("there is no device '{}'; the devices are {}", name, known);
}

}  // namespace

std::vector<Status> list_devices() {
  std::vector<Status> result;
  for (const Kind& kind : kinds()) {
    for (Status& status : statuses(kind)) result.push_back(std::move(status));
  }
  return result;
}

std::shared_ptr<Device> open(std::string_view name, int threads) {
  constexpr int most_threads = 1024;
  if (threads < 0 || threads > most_threads)
    refuse("cannot use {} threads; give 1 to {}, or 0 for all cores", threads, most_threads);
  const std::string full = name.empty() ? default_name() : std::string(name);
  const std::size_t colon = full.find(':');
  const Kind& kind = kind_named(std::string_view(full).substr(0, colon));
  int index = 0;
  if (colon != std::string::npos) {
    const char* end = full.data() + full.size();
    const auto parsed = std::from_chars(full.data() + colon + 1, end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end || index < 0 ||
        (index > 0 && !kind.indexed)) {
      refuse("there is no device '{}'; `frit devices` lists them", full);
    }
  }
  threads = kind.name != "cpu" && kind.name != "lvp" ? 0
            : threads > 0                            ? threads
                                                     : default_threads();

  // Devices live as long as the process: tensors in static storage may outlast any destructor here.
  static std::recursive_mutex mutex;
  static auto& opened = *new std::map<std::string, std::shared_ptr<Device>>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& device = opened[fmt::format("{}:{}/{}", kind.name, index, threads)];
  if (!device) device = kind.open(index, threads);
  return device;
}

}  // namespace frit::device
