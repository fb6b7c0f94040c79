#include "backends/adreno/adreno_device.hpp"

#include <algorithm>

#include "backends/adreno/copier.hpp"
#include "backends/adreno/host_memory.hpp"
#include "backends/adreno/recording.hpp"
#include "backends/adreno/target.hpp"
#include "backends/adreno/timestamp.hpp"
#include "device/pool.hpp"
#include "device/releases.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::adreno {
namespace {

template <class... Arguments>
Memory make_memory(const std::shared_ptr<Queue>& queue, Arguments... arguments) {
  const auto buffer = retiring(queue, std::make_shared<Buffer>(arguments...));
  return {buffer, pointer_to(buffer->address())};
}

/// The end of the work that has been queued. Unlike a Timestamp, it costs no submission.
class Mark final : public Event {
 public:
  explicit Mark(std::shared_ptr<Queue> queue)
      : queue_(std::move(queue)), submission_(queue_->submitted()) {}

  void wait() override { queue_->wait(submission_); }
  double seconds_since(Event& /*start*/) override { fail("a mark has no time"); }
  [[nodiscard]] void* native() const override { return nullptr; }

 private:
  std::shared_ptr<Queue> queue_;
  std::uint64_t submission_;
};

class LoadedModule final : public Module {
 public:
  LoadedModule(std::string_view binary, const std::shared_ptr<Queue>& queue)
      : kernels_(ir3_bundle::split(binary)) {
    int64_t bytes = 0;
    for (const ir3_bundle::Kernel& kernel : kernels_) {
      offsets_.push_back(bytes);
      bytes +=
          round_up(count(kernel.code) * int64_t{sizeof(kernel.code[0])}, a6xx::code_unit_bytes);
    }
    memory_ = retiring(queue, std::make_shared<Buffer>(bytes));
    for (std::size_t k = 0; k < kernels_.size(); ++k)
      std::ranges::copy(kernels_[k].code, memory_->host<std::uint64_t>(offsets_[k]));
  }

  [[nodiscard]] Dispatch dispatch(Launch launch) const {
    const auto kernel = std::ranges::find(kernels_, launch.function, &ir3_bundle::Kernel::name);
    if (kernel == kernels_.end()) refuse("the ir3 module has no kernel {}", launch.function);
    return {std::move(launch), *kernel, memory_->address() + offsets_[kernel - kernels_.begin()]};
  }

 private:
  std::vector<ir3_bundle::Kernel> kernels_;
  std::vector<int64_t> offsets_;
  std::shared_ptr<Buffer> memory_;
};

class Gpu final : public Device {
 public:
  explicit Gpu(std::string description) : description_(std::move(description)) {}

  [[nodiscard]] std::string name() const override { return "adreno:0"; }
  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] bool is_host() const override { return false; }

  Memory allocate(int64_t bytes) override { return pool_->allocate(bytes); }

  Memory import(void* address, int64_t begin, int64_t end, std::function<void()> release) override {
    Reached place;
    if (begin < end) {
      place = reach(queue_, address_of(address) + begin, end - begin);
    } else {
      // A masked load reads the first element, even of an empty tensor.
      const Memory spare = allocate(0);
      place = {address_of(spare.get()) + begin, spare};
    }
    return {pointer_to(place.address - begin),
            releases_->deferred(std::move(place.mapping), std::move(release),
                                [queue = queue_] { return std::make_shared<Mark>(queue); })};
  }

  Memory import_dma_buf(int descriptor, int64_t bytes) override {
    return make_memory(queue_, bytes, descriptor);
  }

  void upload(std::byte* to, const void* from, int64_t bytes) override {
    copier_.upload(address_of(to), static_cast<const std::byte*>(from), bytes);
  }
  void download(void* to, const std::byte* from, int64_t bytes) override {
    copier_.download(static_cast<std::byte*>(to), address_of(from), bytes);
    releases_->flush();
  }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    copier_.copy(address_of(to), address_of(from), bytes);
  }

  std::shared_ptr<Module> load(std::string_view binary) override {
    return std::make_shared<LoadedModule>(binary, queue_);
  }

  std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                    std::vector<Launch> launches) override {
    std::vector<Dispatch> dispatches;
    int64_t private_bytes = 0;
    for (Launch& launch : launches) {
      const auto& module = dynamic_cast<const LoadedModule&>(*modules.at(launch.module));
      dispatches.push_back(module.dispatch(std::move(launch)));
      private_bytes = std::max(private_bytes, dispatches.back().private_bytes());
    }
    return make_recording(queue_, std::move(dispatches), std::move(modules),
                          private_bytes > 0 ? allocate(private_bytes) : nullptr);
  }

  void wait() override {
    queue_->wait();
    releases_->flush();
  }

  std::shared_ptr<Event> event(void* native) override {
    if (native != nullptr) refuse("{} has no driver's events; use the device opencl", name());
    return std::make_shared<Timestamp>(queue_, allocate(sizeof(std::uint64_t)));
  }
  void wait_for(Event& event) override {
    if (const auto* stamp = dynamic_cast<Timestamp*>(&event)) return stamp->hold_back(*queue_);
    event.wait();
  }

  std::shared_ptr<Device> on_stream(std::optional<void*> native) override {
    if (native) refuse("{} has no driver's streams; use the device opencl", name());
    return std::make_shared<Gpu>(description_);
  }
  [[nodiscard]] void* stream() const override { return nullptr; }

  bool watch_packets(const Queue::Watcher& watcher) override {
    queue_->watch(watcher);
    return true;
  }

 private:
  std::string description_;
  Target target_ = a630_target();
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  std::shared_ptr<Pool> pool_ =
      std::make_shared<Pool>([queue = queue_](int64_t bytes) { return make_memory(queue, bytes); },
                             [queue = queue_] { queue->wait(); });
  Copier copier_{queue_};
  std::shared_ptr<Releases> releases_ = std::make_shared<Releases>();
};

}  // namespace

std::vector<std::string> list_gpus() { return {open_driver()}; }

std::shared_ptr<Device> open_gpu(int index) {
  std::string description = open_driver();
  if (index > 0) refuse("there is no adreno:{}; the last is adreno:0", index);
  return std::make_shared<Gpu>(std::move(description));
}

}  // namespace frit::device::adreno
