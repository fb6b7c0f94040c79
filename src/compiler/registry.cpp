#include "compiler/registry.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>

#include "backends/adreno/backend.hpp"
#include "backends/amd/backend.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/hip/backend.hpp"
#include "backends/lvp/backend.hpp"
#include "backends/nak/backend.hpp"
#include "backends/opencl/backend.hpp"
#include "backends/reference/backend.hpp"
#include "backends/vulkan/backend.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

namespace frit {
namespace {

/// The default device is that of the first back end that has one.
const std::vector<const Backend*>& all_backends() {
  // Never destroyed, like the devices: tensors in static storage may outlast any destructor here.
  static const auto& all = *new std::vector<const Backend*>{
      &cuda_backend(), &vulkan_backend(), &opencl_backend(), &cpu_backend(), &hip_backend(),
      &amd_backend(),  &adreno_backend(), &lvp_backend(),    &nak_backend(), &reference_backend(),
  };
  return all;
}

const Backend& backend_named(std::string_view name) {
  std::string known;
  for (const Backend* backend : all_backends()) {
    if (backend->name() == name) return *backend;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", backend->name());
  }
  refuse("there is no device '{}'; the devices are {}", name, known);
}

std::vector<device::Status> statuses(const Backend& backend) {
  const std::string name(backend.name());
  std::vector<device::Status> result;
  try {
    for (const std::string& description : backend.list_devices())
      result.push_back(
          {result.empty() ? name : fmt::format("{}:{}", name, result.size()), true, description});
  } catch (const Error& error) {
    result.push_back({name, false, error.what()});
  }
  return result;
}

std::string default_device_name() {
  if (std::string name = read_environment().device; !name.empty()) return name;
  static const Backend* const best =
      *std::ranges::find_if(all_backends(), [](const Backend* backend) {
        return backend->may_be_default() && statuses(*backend).at(0).available;
      });
  return std::string(best->name());
}

}  // namespace

const Backend& backend_for(const Target& target) { return backend_named(target.backend); }

Target target_named(std::string_view name) {
  std::string known;
  for (const Backend* backend : all_backends()) {
    if (const std::optional<Target> target = backend->find_target(name)) return *target;
    for (const Target& target : backend->targets())
      known += (known.empty() ? "" : ", ") + target.name;
  }
  refuse("unknown target '{}'; the targets are {}", name, known);
}

bool can_run(const Target& processor, std::string_view compiled) {
  return processor.name == compiled || backend_for(processor).also_runs(processor, compiled);
}

std::vector<device::Status> device::list_devices() {
  std::vector<Status> result;
  for (const Backend* backend : all_backends()) {
    for (Status& status : statuses(*backend)) result.push_back(std::move(status));
  }
  return result;
}

std::shared_ptr<device::Device> device::open(std::string_view name, int threads) {
  constexpr int most_threads = 1024;
  if (threads < 0 || threads > most_threads)
    refuse("cannot use {} threads; give 1 to {}, or 0 for all cores", threads, most_threads);
  const std::string full = name.empty() ? default_device_name() : std::string(name);
  const std::size_t colon = full.find(':');
  const Backend& backend = backend_named(std::string_view(full).substr(0, colon));
  int index = 0;
  if (colon != std::string::npos) {
    const char* end = full.data() + full.size();
    const auto parsed = std::from_chars(full.data() + colon + 1, end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end || index < 0 ||
        (index > 0 && backend.runs_on_host())) {
      refuse("there is no device '{}'; `frit devices` lists them", full);
    }
  }
  threads = !backend.runs_on_host() ? 0 : threads > 0 ? threads : default_threads();

  static std::mutex mutex;
  static auto& opened = *new std::map<std::string, std::shared_ptr<Device>>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& device = opened[fmt::format("{}:{}/{}", backend.name(), index, threads)];
  if (!device) device = backend.open(index, threads);
  return device;
}

}  // namespace frit
