#include "device/cuda/cuda_device.hpp"

#include <algorithm>

#include "device/cuda/recording.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::cuda {
namespace {

constexpr int oldest_capability = 75;

Address address_of(const std::byte* pointer) { return reinterpret_cast<Address>(pointer); }

int device_at(int index) {
  int device = 0;
  driver().check(driver().device_get(&device, index), "find the GPU");
  return device;
}

Target target_of(int device) {
  const auto attribute = [&](Attribute which) {
    int value = 0;
    driver().check(driver().device_attribute(&value, which, device), "describe the GPU");
    return value;
  };
  Target target = target_named("sm_90");
  target.capability =
      10 * attribute(Attribute::capability_major) + attribute(Attribute::capability_minor);
  target.name = fmt::format("sm_{}", target.capability);
  target.cores = attribute(Attribute::multiprocessors);
  target.shared_bytes = attribute(Attribute::shared_bytes_per_block);
  target.cache_bytes = attribute(Attribute::l2_bytes);
  if (target.capability < oldest_capability) {
    refuse("the GPU is {}, and frit needs sm_{} or later", target.name, oldest_capability);
  }
  return target;
}

class LoadedModule final : public Module {
 public:
  LoadedModule(std::shared_ptr<const Context> context, std::string_view binary)
      : context_(std::move(context)) {
    const Context::Scope scope(*context_);
    // The copy is aligned, and ends in the zero that the driver looks for if it is PTX text.
    const std::string image(binary);
    driver().check(driver().module_load(&handle_, image.c_str()), "load the compiled kernels");
  }
  ~LoadedModule() override {
    const Context::Scope scope(*context_);
    driver().stream_wait(context_->stream());
    driver().module_unload(handle_);
  }
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;

  [[nodiscard]] FunctionHandle function_for(const Launch& launch) const {
    const Driver& api = driver();
    FunctionHandle function = nullptr;
    api.check(api.module_function(&function, handle_, launch.function.c_str()), "find a kernel");
    api.check(api.function_set(function, function_max_shared_bytes,
                               static_cast<int>(launch.shared_bytes)),
              "give a kernel its shared memory");
    if (getenv("X_CARVE")) api.function_set(function, 9, atoi(getenv("X_CARVE")));
    return function;
  }

 private:
  std::shared_ptr<const Context> context_;
  ModuleHandle handle_ = nullptr;
};

class Gpu final : public Device {
 public:
  Gpu(int index, std::string description)
      : index_(index),
        description_(std::move(description)),
        target_(target_of(device_at(index))),
        context_(std::make_shared<Context>(device_at(index))) {}

  [[nodiscard]] std::string name() const override { return fmt::format("cuda:{}", index_); }
  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] bool is_host() const override { return false; }

  Memory allocate(std::int64_t bytes) override {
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
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers
    return {reinterpret_cast<std::byte*>(address), [context = context_](std::byte* memory) {
              const Context::Scope release_scope(*context);
              driver().release(address_of(memory), context->stream());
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
    context_->wait();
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

  void wait() override { context_->wait(); }

 private:
  int index_;
  std::string description_;
  Target target_;
  std::shared_ptr<const Context> context_;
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

std::shared_ptr<Device> open_gpu(int index) {
  const std::vector<std::string> names = list_gpus();
  if (index < 0 || index >= count(names)) {
    refuse("there is no cuda:{}; the last is cuda:{}", index, count(names) - 1);
  }
  return std::make_shared<Gpu>(index, names[index]);
}

}  // namespace frit::device::cuda
