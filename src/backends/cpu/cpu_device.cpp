#include "backends/cpu/cpu_device.hpp"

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

  [[nodiscard]] std::string name() const override { return std::string(target_.backend); }
  [[nodiscard]] std::string description() const override {
    if (target_.interprets) return "a slow interpreter to check results against";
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

}  // namespace

std::shared_ptr<Device> open_host(Target target) {
  return std::make_shared<HostDevice>(std::move(target));
}

}  // namespace frit::device::cpu
