#include "compiler/registry.hpp"

#include <algorithm>
#include <charconv>
#include <functional>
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
#include "support/integer.hpp"
#include "support/parallel.hpp"

namespace frit {
namespace {

/// In the order in which they are tried for the default device.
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

std::string name_of_device(const Backend& backend, int index) {
  return index == 0 ? std::string(backend.name()) : fmt::format("{}:{}", backend.name(), index);
}

/// The devices that have been opened, and why the last attempt failed for others.
struct Opened {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<device::Device>> devices;
  std::map<std::string, std::string> failures;
};

Opened& opened() {
  static auto& all = *new Opened();
  return all;
}

std::shared_ptr<device::Device> open_once(const Backend& backend, int index, int threads) {
  const std::string name = name_of_device(backend, index);
  const std::lock_guard lock(opened().mutex);
  std::shared_ptr<device::Device>& device = opened().devices[fmt::format("{}/{}", name, threads)];
  try {
    if (!device) device = backend.open(index, threads);
  } catch (const Error& error) {
    opened().failures[name] = error.what();
    throw;
  }
  opened().failures.erase(name);
  return device;
}

device::Status status_of(const Backend& backend, int index, const std::string& description) {
  const std::string name = name_of_device(backend, index);
  try {
    backend.require_usable(index);
  } catch (const Error& error) {
    return {name, false, error.what()};
  }
  const std::lock_guard lock(opened().mutex);
  const auto failure = opened().failures.find(name);
  if (failure == opened().failures.end()) return {name, true, description};
  return {name, false, fmt::format("{} does not open: {}", description, failure->second)};
}

std::vector<device::Status> statuses(const Backend& backend) {
  std::vector<device::Status> result;
  try {
    for (const std::string& description : backend.list_devices())
      result.push_back(status_of(backend, count(result), description));
  } catch (const Error& error) {
    result.push_back({std::string(backend.name()), false, error.what()});
  }
  return result;
}

/// The name of the first GPU that may be the default, is `wanted` and opens, or else that of the
/// CPU. `wanted` may open it to find out.
std::string first_device(const std::function<bool(const Backend&, int, bool available)>& wanted) {
  for (const Backend* backend : all_backends()) {
    if (backend->runs_on_host()) break;
    if (!backend->may_be_default(0)) continue;
    const std::vector<device::Status> listed = statuses(*backend);
    for (int index = 0; index < count(listed) && backend->may_be_default(index); ++index) {
      try {
        if (wanted(*backend, index, listed[index].available) && open_once(*backend, index, 0))
          return listed[index].name;
      } catch (const Error&) {
        // From now on its status tells why.
      }
    }
  }
  return std::string(cpu_backend().name());
}

std::string default_device_name() {
  if (std::string name = read_environment().device; !name.empty()) return name;
  static const std::string& best = *new std::string(
      first_device([](const Backend&, int /*index*/, bool available) { return available; }));
  return best;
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

std::string device::passed_over_for(std::string_view compiled) {
  const std::string usual = default_device_name();
  const std::string name = first_device([&](const Backend& backend, int index, bool /*available*/) {
    return name_of_device(backend, index) == usual ||
           (backend.find_target(compiled) &&
            can_run(open_once(backend, index, 0)->target(), compiled));
  });
  return name == usual ? "" : name;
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
  return open_once(backend, index,
                   !backend.runs_on_host() ? 0
                   : threads > 0           ? threads
                                           : default_threads());
}

}  // namespace frit
