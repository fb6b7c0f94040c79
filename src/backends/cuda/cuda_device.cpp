#include "backends/cuda/cuda_device.hpp"

#include <elf.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "backends/cuda/event.hpp"
#include "backends/cuda/nccl.hpp"
#include "backends/cuda/recording.hpp"
#include "backends/cuda/targets.hpp"
#include "device/pool.hpp"
#include "device/releases.hpp"
#include "support/elf.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::cuda {
namespace {

constexpr int oldest_capability = 75;

Address address_of(const std::byte* pointer) { return reinterpret_cast<Address>(pointer); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers
std::byte* pointer_to(Address address) { return reinterpret_cast<std::byte*>(address); }

int device_at(int index) {
  int device = 0;
  driver().check(driver().device_get(&device, index), "find the GPU");
  return device;
}

/// Memory for a GPU without the driver's pools.
std::shared_ptr<Pool> make_plain_pool(const std::shared_ptr<const Context>& context) {
  const auto make = [context](std::int64_t bytes) -> Memory {
    const Context::Scope scope(*context);
    Address address = 0;
    driver().check(driver().allocate_plain(&address, bytes), "allocate memory");
    return {pointer_to(address), [context](std::byte* memory) {
              const Context::Scope release_scope(*context);
              driver().stream_wait(context->stream());
              driver().release_plain(address_of(memory));
            }};
  };
  return std::make_shared<Pool>(make, [context] { context->wait(); });
}

/// Whether a cubin has the form that CUDA 13 writes for every GPU, and CUDA 12 only for the latest.
bool has_new_abi(std::string_view binary) {
  constexpr char first_new = 8;
  return ElfFile::is_one(binary) && binary.size() > EI_ABIVERSION &&
         binary[EI_ABIVERSION] >= first_new;
}

class LoadedModule final : public Module {
 public:
  LoadedModule(std::shared_ptr<const Context> context, std::string_view binary)
      : context_(std::move(context)) {
    const Context::Scope scope(*context_);
    // The copy is aligned, and ends in the zero that the driver looks for if it is PTX text.
    const std::string image(binary);
    const Result result = driver().module_load(&handle_, image.c_str());
    if (const int major = driver().version / 1000;
        result != success && result != out_of_memory && major < 13 && has_new_abi(binary)) {
      refuse(
          "the kernels were compiled by a later CUDA than the driver's {0}; update the driver, or "
          "compile with NVRTC {0}",
          major);
    }
    driver().check(result, "load the compiled kernels");
  }
  ~LoadedModule() override {
    const Context::Scope scope(*context_);
    driver().stream_wait(context_->stream());
    driver().module_unload(handle_);
  }
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;

  [[nodiscard]] std::optional<std::vector<int>> parameter_sizes(
      const std::string& name) const override {
    const Driver& api = driver();
    const Context::Scope scope(*context_);
    FunctionHandle function = nullptr;
    if (api.module_function(&function, handle_, name.c_str()) != success)
      refuse("the code has no kernel named '{}'", name);
    if (api.parameter_info == nullptr) return std::nullopt;
    std::vector<int> sizes;
    for (std::size_t offset = 0, size = 0;
         api.parameter_info(function, sizes.size(), &offset, &size) == success;)
      sizes.push_back(static_cast<int>(size));
    return sizes;
  }

  [[nodiscard]] FunctionHandle function_for(const Launch& launch) const {
    const Driver& api = driver();
    FunctionHandle function = nullptr;
    api.check(api.module_function(&function, handle_, launch.function.c_str()), "find a kernel");
    {
      // The limit is the function's, and a user's kernel may be launched with several sizes.
      const std::lock_guard lock(mutex_);
      std::int64_t& most = shared_bytes_[function];
      api.check(api.function_set(function, function_max_shared_bytes,
                                 static_cast<int>(std::max(most, launch.shared_bytes))),
                "give a kernel its shared memory");
      most = std::max(most, launch.shared_bytes);
    }
    // A multiprocessor must be idle to change its split between L1 and shared memory, which would
    // keep a short kernel from overlapping its neighbours. A long one gains more from a large L1.
    constexpr std::int64_t short_blocks = 1024;
    if (launch.starts_early && launch.grid[0].offset <= short_blocks) {
      api.check(api.function_set(function, function_shared_percent, 100), "divide the L1 cache");
    }
    return function;
  }

 private:
  std::shared_ptr<const Context> context_;
  ModuleHandle handle_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::map<FunctionHandle, std::int64_t> shared_bytes_;
};

class Gpu final : public Device, public Linkable {
 public:
  Gpu(int index, std::string description, std::optional<StreamHandle> stream = {})
      : index_(index),
        description_(std::move(description)),
        target_(target_of_gpu(index)),
        context_(std::make_shared<Context>(device_at(index), stream)),
        plain_pool_(context_->pool() == nullptr ? make_plain_pool(context_) : nullptr) {}

  /// The same queue and memory, for the code of another back end.
  [[nodiscard]] std::shared_ptr<Gpu> with_target(Target target) const {
    auto twin = std::make_shared<Gpu>(*this);
    twin->target_ = std::move(target);
    return twin;
  }

  [[nodiscard]] std::string name() const override {
    return fmt::format("{}:{}", target_.backend, index_);
  }
  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] bool profile_is_median() const override { return true; }

  Memory allocate(std::int64_t bytes) override {
    if (plain_pool_) return plain_pool_->allocate(bytes);
    const Driver& api = driver();
    const Context::Scope scope(*context_);
    Address address = 0;
    const auto attempt = [&] {
      return api.allocate(&address, std::max<std::int64_t>(bytes, 1), context_->pool(),
                          context_->stream());
    };
    Result result = attempt();
    if (result == out_of_memory) {
      context_->wait();
      api.check(api.pool_trim(context_->pool(), 0), "return unused memory");
      result = attempt();
    }
    if (result == out_of_memory) {
      throw OutOfMemory(fmt::format("{} has no room for {} bytes", name(), bytes));
    }
    api.check(result, "allocate memory");
    return {pointer_to(address), [context = context_](std::byte* memory) {
              const Context::Scope release_scope(*context);
              driver().release(address_of(memory), context->stream());
            }};
  }

  Memory allocate_visible(std::int64_t bytes) override {
    const Context::Scope scope(*context_);
    void* address = nullptr;
    driver().check(driver().allocate_locked(&address, bytes), "allocate page-locked memory");
    return {static_cast<std::byte*>(address), [context = context_](std::byte* memory) {
              const Context::Scope release_scope(*context);
              driver().stream_wait(context->stream());
              driver().release_locked(memory);
            }};
  }

  Memory import(void* address, std::int64_t begin, std::int64_t end,
                std::function<void()> release) override {
    auto* mapped = static_cast<std::byte*>(address);
    if (begin < end) {
      const std::byte* last = map(mapped + end - 1);
      mapped = map(mapped + begin) - begin;
      if (last != mapped + end - 1)
        refuse("{} cannot use the memory at {}: it is not one allocation", name(), address);
    }
    if (!release) return {mapped, [](std::byte*) {}};
    return {mapped,
            [context = context_, releases = releases_, release = std::move(release)](std::byte*) {
              try {
                releases->add(std::make_shared<GpuEvent>(context), release);
              } catch (const std::exception&) {
                driver().stream_wait(context->stream());
                release();
              }
            }};
  }

  void upload(std::byte* to, const void* from, std::int64_t bytes) override {
    if (bytes == 0) return;
    const Context::Scope scope(*context_);
    driver().check(driver().upload(address_of(to), from, bytes, context_->stream()),
                   "copy to the GPU");
    // The driver reads page-locked memory after it returns, and the caller may have locked it.
    context_->wait();
  }

  void download(void* to, const std::byte* from, std::int64_t bytes) override {
    const Context::Scope scope(*context_);
    if (bytes > 0) {
      driver().check(driver().download(to, address_of(from), bytes, context_->stream()),
                     "copy from the GPU");
    }
    wait();
  }

  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    if (bytes == 0) return;
    const Context::Scope scope(*context_);
    driver().check(driver().copy(address_of(to), address_of(from), bytes, context_->stream()),
                   "copy within the GPU");
  }

  std::shared_ptr<Module> load(std::string_view binary) override {
    return std::make_shared<LoadedModule>(context_, binary);
  }

  std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                    std::vector<Launch> launches) override {
    const Context::Scope scope(*context_);
    std::vector<BoundLaunch> bound;
    bound.reserve(launches.size());
    for (Launch& launch : launches) {
      const auto& module = dynamic_cast<const LoadedModule&>(*modules.at(launch.module));
      FunctionHandle function = module.function_for(launch);
      bound.emplace_back(std::move(launch), function);
    }
    return make_recording(context_, std::move(modules), std::move(bound));
  }

  void wait() override {
    context_->wait();
    releases_->flush();
  }

  std::shared_ptr<Event> event(void* native) override {
    if (native == nullptr) return std::make_shared<GpuEvent>(context_);
    return std::make_shared<GpuEvent>(context_, static_cast<EventHandle>(native));
  }

  void wait_for(Event& event) override {
    if (dynamic_cast<GpuEvent*>(&event) == nullptr) return event.wait();
    const Context::Scope scope(*context_);
    driver().check(
        driver().stream_wait_event(context_->stream(), static_cast<EventHandle>(event.native()), 0),
        "wait for an event");
  }

  std::shared_ptr<Device> on_stream(std::optional<void*> native) override {
    const auto other = std::make_shared<Gpu>(
        index_, description_,
        native ? std::optional(static_cast<StreamHandle>(*native)) : std::nullopt);
    other->target_ = target_;
    return other;
  }

  [[nodiscard]] void* stream() const override { return context_->stream(); }

  [[nodiscard]] std::uint64_t link_id() const override { return nccl_id(device_at(index_)); }
  [[nodiscard]] std::unique_ptr<Link> open_link() const override {
    return open_nccl(device_at(index_));
  }

 private:
  /// The address at which kernels on this GPU see a byte.
  [[nodiscard]] std::byte* map(const std::byte* byte) const {
    const Driver& api = driver();
    const Context::Scope scope(*context_);
    std::byte* mapped = nullptr;
    unsigned type = 0;
    int owner = index_;
    const bool known =
        api.pointer_attribute(&mapped, pointer_device_address, address_of(byte)) == success &&
        api.pointer_attribute(&type, pointer_memory_type, address_of(byte)) == success;
    if (known && type == memory_type_device)
      api.pointer_attribute(&owner, pointer_device_ordinal, address_of(byte));
    if (!known || mapped == nullptr || owner != index_) {
      refuse(
          "{} cannot reach the memory at {}: it must be that GPU's, or page-locked (cudaHostAlloc, "
          "cudaHostRegister); or copy it with frit::tensor",
          name(), static_cast<const void*>(byte));
    }
    return mapped;
  }

  int index_;
  std::string description_;
  Target target_;
  std::shared_ptr<const Context> context_;
  std::shared_ptr<Pool> plain_pool_;  ///< null if the driver has a pool
  std::shared_ptr<Releases> releases_ = std::make_shared<Releases>();
};

}  // namespace

std::vector<std::string> list_gpus() {
  const Driver& api = driver();
  int gpus = 0;
  api.check(api.device_count(&gpus), "count the GPUs");
  if (gpus == 0) refuse("the NVIDIA driver sees no GPU");
  std::vector<std::string> names;
  for (int index = 0; index < gpus; ++index) {
    std::array<char, 256> name{};
    api.check(api.device_name(name.data(), count(name), device_at(index)), "name the GPU");
    names.emplace_back(name.data());
  }
  return names;
}

Target target_of_gpu(int index) {
  const auto attribute = [device = device_at(index)](Attribute which) {
    return attribute_of(device, which);
  };
  Target target = cuda_target(
      10 * attribute(Attribute::capability_major) + attribute(Attribute::capability_minor),
      attribute(Attribute::multiprocessors), attribute(Attribute::shared_bytes_per_block),
      attribute(Attribute::l2_bytes));
  if (target.capability < oldest_capability) {
    refuse("{} is {}, and frit needs sm_{} or later; use vulkan or opencl", list_gpus().at(index),
           target.name, oldest_capability);
  }
  return target;
}

std::shared_ptr<Device> open_gpu(int index) {
  const std::vector<std::string> names = list_gpus();
  if (index < 0 || index >= count(names)) {
    refuse("there is no cuda:{}; the last is cuda:{}", index, count(names) - 1);
  }
  // Never destroyed: tensors in static storage may outlast any destructor here.
  static auto& opened = *new std::map<int, std::shared_ptr<Device>>();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& gpu = opened[index];
  if (!gpu) gpu = std::make_shared<Gpu>(index, names[index]);
  return gpu;
}

std::shared_ptr<Device> with_target(const Device& gpu, Target target) {
  return dynamic_cast<const Gpu&>(gpu).with_target(std::move(target));
}

}  // namespace frit::device::cuda
