#include "backends/cpu/cpu_device.hpp"

#include <unistd.h>

#include <chrono>
#include <cstring>
#include <fstream>

#include "backends/cpu/object_file.hpp"
#include "backends/cpu/task_list.hpp"
#include "support/error.hpp"
#include "support/memory.hpp"

namespace frit::device::cpu {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

/// Work on the host is done when it is queued, so an event is a moment.
class HostEvent final : public Event {
 public:
  void wait() override {}
  double seconds_since(Event& start) override {
    const auto* first = dynamic_cast<HostEvent*>(&start);
    if (first == nullptr) refuse("the two events are from different kinds of device");
    return std::chrono::duration<double>(moment_ - first->moment_).count();
  }
  [[nodiscard]] void* native() const override { return nullptr; }

 private:
  std::chrono::steady_clock::time_point moment_ = std::chrono::steady_clock::now();
};

class HostDevice final : public Device {
 public:
  explicit HostDevice(Target target) : target_(std::move(target)) {
    workers_->threads = target_.cores;
  }

  [[nodiscard]] std::string name() const override {
    return target_.family == Family::cpu && !target_.through_mesa ? "cpu" : target_.name;
  }
  [[nodiscard]] std::string description() const override {
    if (target_.family == Family::reference) return "a slow interpreter to check results against";
    return fmt::format("{}, {}, {} thread{}", processor_name(), target_.name, target_.cores,
                       target_.cores == 1 ? "" : "s");
  }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] bool is_host() const override { return true; }

  Memory allocate(std::int64_t bytes) override { return allocate_host(bytes); }
  Memory import(void* address, std::int64_t /*begin*/, std::int64_t /*end*/,
                std::function<void()> release) override {
    return {static_cast<std::byte*>(address), [release = std::move(release)](std::byte*) {
              if (release) release();
            }};
  }
  void upload(std::byte* to, const void* from, std::int64_t bytes) override {
    download(to, static_cast<const std::byte*>(from), bytes);
  }
  void download(void* to, const std::byte* from, std::int64_t bytes) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    download(to, from, bytes);
  }

  std::shared_ptr<Module> load(std::string_view binary) override {
    if (ObjectFile::is_one(binary)) return std::make_shared<ObjectFile>(binary);
    return std::make_shared<SharedObject>(binary);
  }
  std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                    std::vector<Launch> launches) override {
    return record_tasks(workers_, std::move(modules), std::move(launches));
  }
  void wait() override {}

  std::shared_ptr<Event> event(void* native) override {
    if (native != nullptr)
      refuse("{} has no driver events; wrap the event on the device that made it", name());
    return std::make_shared<HostEvent>();
  }
  void wait_for(Event& event) override { event.wait(); }
  std::shared_ptr<Device> on_stream(std::optional<void*> native) override {
    if (native) refuse("{} has no driver streams", name());
    return open_host(target_);
  }
  [[nodiscard]] void* stream() const override { return nullptr; }

 private:
  Target target_;
  std::shared_ptr<Workers> workers_ = std::make_shared<Workers>();
};

const char* host_target_name() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return "x86-64-v4";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2"))
    return "x86-64-v3";
#elif defined(__aarch64__)
  return "aarch64";
#endif
  return "portable";
}

}  // namespace

Target host_target(int threads) {
  Target target = target_named(host_target_name());
  target.cores = threads;
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.cache_bytes = bytes;
#endif
  return target;
}

Target lvp_target(int threads) {
  const Target host = host_target(threads);
  Target target = target_named("lvp");
  if (!can_run(host, native_name(target))) refuse("lvp needs an x86-64 processor with AVX2");
  target.cores = host.cores;
  target.cache_bytes = host.cache_bytes;
  return target;
}

std::shared_ptr<Device> open_host(Target target) {
  return std::make_shared<HostDevice>(std::move(target));
}

}  // namespace frit::device::cpu
