// The library's entry points, and the list of its devices.
#include <algorithm>
#include <cstdio>
#include <span>

#include "gpu_memory.hpp"
#include "options.hpp"
#include "provider.hpp"

namespace frit::plugin {
namespace {

/// The key, in the metadata of an OrtEpDevice, of frit's name for it.
constexpr const char* device_key = "device";

class Factory : public OrtEpFactory {
 public:
  Factory() : OrtEpFactory{oldest_release} {
    GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "frit"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return FRIT_VERSION; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                             std::size_t total, OrtEpDevice** devices, std::size_t room,
                             std::size_t* listed) noexcept {
      return guarded([&] {
        *listed = static_cast<Factory*>(self)->list_devices({hardware, total}, {devices, room});
      });
    };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                  const OrtKeyValuePairs* const* metadata, std::size_t total,
                  const OrtSessionOptions* options, const OrtLogger* logger,
                  OrtEp** provider) noexcept {
      return guarded([&] {
        if (total != 1)
          throw InputError(std::string(provider_name) + " runs a session on one of its devices");
        const std::string device = ort().GetKeyValue(metadata[0], device_key);
        *provider = new Provider(read_options(options, device), logger);
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return guarded([&] { *allocator = info != nullptr ? new GpuAllocator(info) : nullptr; });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<GpuAllocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
      return guarded([&] {
        *transfer = static_cast<Factory*>(self)->gpus_.empty() ? nullptr : new_gpu_transfer();
      });
    };
    // A run of a node has ended when it returns.
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };

    for (const DeviceStatus& status : devices()) {
      if (status.available && status.name.starts_with("cuda")) add_gpu(status);
    }
  }

 private:
  struct Gpu {
    int index = 0;
    std::string description;
    Owned<OrtMemoryInfo> memory{nullptr, nullptr};
    Owned<OrtHardwareDevice> hardware{nullptr, nullptr};
  };

  void add_gpu(const DeviceStatus& status) {
    Gpu& gpu = gpus_.emplace_back(Gpu{.description = status.reason});
    std::sscanf(status.name.c_str(), "cuda:%d", &gpu.index);
    // As ONNX Runtime's own provider for CUDA describes it, so that the two share tensors.
    OrtMemoryInfo* memory = nullptr;
    check(ort().CreateMemoryInfo_V2("Cuda", OrtMemoryInfoDeviceType_GPU, nvidia, gpu.index,
                                    OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator, &memory));
    gpu.memory = {memory, ort().ReleaseMemoryInfo};
    // ONNX Runtime's own list has another order than CUDA's, and in a container often no GPU.
    if (!host.is_at_least(24)) return;
    OrtHardwareDevice* hardware = nullptr;
    check(host.providers->CreateHardwareDevice(OrtHardwareDeviceType_GPU, nvidia, gpu.index,
                                               "NVIDIA", nullptr, &hardware));
    gpu.hardware = {hardware, host.providers->ReleaseHardwareDevice};
  }

  OrtEpDevice* new_device(const OrtHardwareDevice* hardware, const std::string& name,
                          const std::string& description) {
    OrtKeyValuePairs* pairs = nullptr;
    ort().CreateKeyValuePairs(&pairs);
    const Owned<OrtKeyValuePairs> metadata(pairs, ort().ReleaseKeyValuePairs);
    ort().AddKeyValuePair(pairs, device_key, name.c_str());
    ort().AddKeyValuePair(pairs, "description", description.c_str());
    OrtEpDevice* device = nullptr;
    check(host.providers->CreateEpDevice(this, hardware, pairs, nullptr, &device));
    return device;
  }

  std::size_t list_devices(std::span<const OrtHardwareDevice* const> hardware,
                           std::span<OrtEpDevice*> result) {
    const auto cpu =
        std::ranges::find(hardware, OrtHardwareDeviceType_CPU, ort().HardwareDevice_Type);
    if (cpu == hardware.end() || result.empty()) return 0;
    std::size_t listed = 0;
    result[listed++] = new_device(*cpu, "cpu", Device("cpu").description());
    for (const Gpu& gpu : gpus_) {
      if (listed == result.size()) break;
      result[listed] = new_device(gpu.hardware ? gpu.hardware.get() : *cpu,
                                  "cuda:" + std::to_string(gpu.index), gpu.description);
      check(host.providers->EpDevice_AddAllocatorInfo(result[listed++], gpu.memory.get()));
    }
    return listed;
  }

  std::vector<Gpu> gpus_;
};

}  // namespace
}  // namespace frit::plugin

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t room, std::size_t* made) {
  using namespace frit::plugin;
  std::sscanf(base->GetVersionString(), "1.%u.%u", &host.release, &host.patch);
  host.api = base->GetApi(std::clamp<std::uint32_t>(host.release, 1, ORT_API_VERSION));
  return guarded([&] {
    if (!host.is_at_least(oldest_release))
      throw frit::InputError("frit's plugin needs ONNX Runtime 1.23 or later");
    if (room == 0) throw frit::InputError("there is no room for frit's factory");
    host.providers = ort().GetEpApi();
    factories[0] = new Factory;
    *made = 1;
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<frit::plugin::Factory*>(factory);
  return nullptr;
}
