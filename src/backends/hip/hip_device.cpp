#include "backends/hip/hip_device.hpp"

#include "backends/amd/targets.hpp"
#include "backends/amd/topology.hpp"
#include "backends/hip/recording.hpp"
#include "device/pool.hpp"
#include "device/releases.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::hip {
namespace {

Target target_of(int index, const Properties& properties) {
  const std::string_view architecture = properties.architecture.data();
  int multiprocessors = 0;
  runtime().check(runtime().device_attribute(&multiprocessors, attribute_multiprocessors, index),
                  "describe the GPU");
  // On RDNA, HIP counts pairs of compute units.
  Target target = amd::amd_target(std::string(architecture.substr(0, architecture.find(':'))),
                                  multiprocessors * (architecture.starts_with("gfx9") ? 1 : 2));
  target.backend = "hip";
  return target;
}

std::shared_ptr<Pool> make_pool(const std::shared_ptr<const Stream>& stream) {
  const auto make = [stream](int64_t bytes) {
    const Stream::Scope scope(*stream);
    std::byte* address = nullptr;
    runtime().check(runtime().allocate(&address, bytes), "allocate memory");
    return Memory(address, [stream](std::byte* memory) {
      stream->try_wait();
      (void)runtime().succeeded(runtime().release(memory));
    });
  };
  return std::make_shared<Pool>(make, [stream] { stream->wait(); });
}

class LoadedModule final : public Module {
 public:
  /// HIP trusts the file, and may read it at any time, so it gets a copy that has been checked.
  LoadedModule(std::shared_ptr<const Stream> stream, std::string_view binary, const Target& target)
      : stream_(std::move(stream)),
        code_(binary, target.name),
        binary_(binary),
        handle_(nullptr, runtime().module_unload) {
    code_.image = {};
    const Stream::Scope scope(*stream_);
    ModuleHandle loaded = nullptr;
    runtime().check(runtime().module_load(&loaded, binary_.data()), "load the compiled kernels");
    handle_.reset(loaded);
  }

  [[nodiscard]] std::optional<std::vector<int>> parameter_sizes(
      const std::string& name) const override {
    return code_.kernel(name).parameter_sizes();
  }

  [[nodiscard]] KernelCall bind(Launch launch) const {
    const amd::KernelInfo& kernel = code_.kernel(launch.function);
    const Stream::Scope scope(*stream_);
    FunctionHandle function = nullptr;
    runtime().check(runtime().module_function(&function, handle_.get(), kernel.name.c_str()),
                    "find a kernel");
    return {{std::move(launch), kernel}, function};
  }

 private:
  std::shared_ptr<const Stream> stream_;
  amd::CodeObject code_;
  std::string binary_;
  Owned<ModuleHandle> handle_;  ///< recordings keep it until their work is done
};

class Gpu final : public Device {
 public:
  Gpu(int index, const Properties& properties, std::optional<StreamHandle> stream = {})
      : index_(index),
        properties_(properties),
        target_(target_of(index, properties)),
        stream_(std::make_shared<Stream>(index, stream)),
        pool_(make_pool(stream_)) {}

  [[nodiscard]] std::string name() const override { return fmt::format("hip:{}", index_); }
  [[nodiscard]] std::string description() const override {
    return fmt::format("{} ({})", properties_.name.data(), target_.name);
  }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] bool is_host() const override { return false; }

  Memory allocate(int64_t bytes) override { return pool_->allocate(bytes); }

  Memory import(void* address, int64_t begin, int64_t end, std::function<void()> release) override {
    auto* first = static_cast<std::byte*>(address);
    if (begin < end) first = map(first + begin, end - begin) - begin;
    return {first, releases_->deferred(nullptr, std::move(release), [stream = stream_] {
              return std::make_shared<StreamEvent>(*stream);
            })};
  }

  void upload(std::byte* to, const void* from, int64_t bytes) override {
    queue_copy(to, from, bytes);
    // HIP may read the memory after it returns.
    stream_->wait();
  }
  void download(void* to, const std::byte* from, int64_t bytes) override {
    queue_copy(to, from, bytes);
    wait();
  }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    queue_copy(to, from, bytes);
  }

  std::shared_ptr<Module> load(std::string_view binary) override {
    return std::make_shared<LoadedModule>(stream_, binary, target_);
  }

  std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                    std::vector<Launch> launches) override {
    const std::size_t slots = amd::count_slots(launches);
    std::vector<KernelCall> calls;
    for (Launch& launch : launches) {
      const std::shared_ptr<Module>& module = modules.at(launch.module);
      calls.push_back(dynamic_cast<const LoadedModule&>(*module).bind(std::move(launch)));
      calls.back().module = module;
    }
    return make_recording(stream_, std::move(calls), slots);
  }

  void wait() override {
    stream_->wait();
    releases_->flush();
  }

  std::shared_ptr<Event> event(void* native) override {
    if (native == nullptr) return std::make_shared<StreamEvent>(*stream_);
    return std::make_shared<StreamEvent>(static_cast<EventHandle>(native));
  }

  void wait_for(Event& event) override {
    if (dynamic_cast<StreamEvent*>(&event) == nullptr) return event.wait();
    const Stream::Scope scope(*stream_);
    runtime().check(
        runtime().stream_wait_event(stream_->get(), static_cast<EventHandle>(event.native()), 0),
        "wait for an event");
  }

  std::shared_ptr<Device> on_stream(std::optional<void*> native) override {
    std::optional<StreamHandle> handle;
    if (native) handle = static_cast<StreamHandle>(*native);
    return std::make_shared<Gpu>(index_, properties_, handle);
  }
  [[nodiscard]] void* stream() const override { return stream_->get(); }

 private:
  void queue_copy(void* to, const void* from, int64_t bytes) const {
    if (bytes == 0) return;
    const Stream::Scope scope(*stream_);
    runtime().check(runtime().copy(to, from, bytes, copy_by_address, stream_->get()),
                    "copy memory");
  }

  /// The address at which kernels on this GPU see a run of bytes.
  [[nodiscard]] std::byte* map(const std::byte* first, int64_t bytes) const {
    const Runtime& api = runtime();
    const Stream::Scope scope(*stream_);
    PointerAttributes place;
    std::byte* base = nullptr;
    std::size_t size = 0;
    if (!api.succeeded(api.pointer_attributes(&place, first)) || place.device_address == nullptr ||
        (place.type == memory_type_device && place.device != index_)) {
      refuse(
          "{} cannot reach the memory at {}: it must be that GPU's, or page-locked "
          "(hipHostMalloc, hipHostRegister); or copy it with frit::tensor",
          name(), static_cast<const void*>(first));
    }
    if (api.succeeded(api.address_range(&base, &size, place.device_address)) && base != nullptr &&
        place.device_address + bytes > base + size) {
      refuse("{} cannot use the memory at {}: it is not one allocation", name(),
             static_cast<const void*>(first));
    }
    return place.device_address;
  }

  int index_;
  Properties properties_;
  Target target_;
  std::shared_ptr<const Stream> stream_;
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<Releases> releases_ = std::make_shared<Releases>();
};

}  // namespace

std::vector<std::string> list_gpus() {
  std::vector<std::string> descriptions;
  for (const amd::Node& node : amd::read_topology()) descriptions.push_back(node.description());
  runtime();
  return descriptions;
}

std::shared_ptr<Device> open_gpu(int index) {
  const Runtime& api = runtime();
  int gpus = 0;
  if (!api.succeeded(api.device_count(&gpus)) || gpus == 0)
    refuse("HIP sees no GPU; it cannot use one that the device amd has opened in this process");
  if (index >= gpus) refuse("there is no hip:{}; the last is hip:{}", index, gpus - 1);
  Properties properties;
  api.check(api.device_properties(&properties, index), "describe the GPU");
  return std::make_shared<Gpu>(index, properties);
}

}  // namespace frit::device::hip
