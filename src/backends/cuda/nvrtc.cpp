#include "backends/cuda/nvrtc.hpp"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <mutex>

#include "backends/cuda/driver.hpp"
#include "support/error.hpp"

namespace frit::codegen::cuda {
namespace {

constexpr const char* how_to_install =
    "run `pip install 'frit[cuda]'`, install CUDA 12 or 13, or add the folder of libnvrtc to "
    "LD_LIBRARY_PATH";

class Nvrtc {
 public:
  explicit Nvrtc(const std::string& name)
      : compiler({"NVRTC", "nvrtc", "CUBIN", "kernels.cu"}, {name}, how_to_install) {
    const Library& library = compiler.library();
    int (*count_known)(int*) = nullptr;
    int (*list_known)(int*) = nullptr;
    library.bind(count_known, "nvrtcGetNumSupportedArchs");
    library.bind(list_known, "nvrtcGetSupportedArchs");
    int known = 0;
    count_known(&known);
    capabilities.resize(known);
    list_known(capabilities.data());
    // NVRTC asks for this library by its name alone, and some releases do not look beside
    // themselves.
    const auto [major, minor] = compiler.version();
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    builtins_ = std::make_unique<Library>(
        std::vector<std::string>{std::filesystem::path(library.path()).replace_filename(builtins),
                                 builtins},
        std::string("NVRTC's builtins; ") + how_to_install);
  }

  RuntimeCompiler compiler;
  std::vector<int> capabilities;

 private:
  std::unique_ptr<Library> builtins_;
};

/// A library that may be there. It is tried once, when no earlier one serves.
struct Candidate {
  std::string name;
  std::unique_ptr<Nvrtc> loaded;
  std::string error;
};

/// The loader also looks in the folders of pip's packages, which are in a wheel's RUNPATH.
std::vector<Candidate> list_candidates() {
  // A driver loads the code of its own major release and of earlier ones.
  const bool prefers_12 = device::cuda::installed_version() / 1000 == 12;
  std::vector<Candidate> candidates;
  for (const int major : {prefers_12 ? 12 : 13, prefers_12 ? 13 : 12}) {
    for (const char* folder : {"", "/usr/local/cuda/lib64/"})
      candidates.push_back({fmt::format("{}libnvrtc.so.{}", folder, major)});
  }
  return candidates;
}

}  // namespace

const RuntimeCompiler& nvrtc_for(const Target& target) {
  // Never unloaded: its own exit handlers run after static destructors.
  static auto& candidates = *new std::vector(list_candidates());
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const Nvrtc* unsuited = nullptr;
  for (auto& [name, loaded, error] : candidates) {
    try {
      if (!loaded && error.empty()) loaded = std::make_unique<Nvrtc>(name);
    } catch (const Error& reason) {
      error = reason.what();
    }
    if (!loaded) continue;
    if (std::ranges::count(loaded->capabilities, target.capability) > 0) return loaded->compiler;
    if (unsuited == nullptr) unsuited = loaded.get();
  }
  if (unsuited == nullptr) refuse("{}", candidates.front().error);
  const auto [major, minor] = unsuited->compiler.version();
  refuse("NVRTC {}.{} cannot compile for {}; install a release that supports this GPU", major,
         minor, target.name);
}

void require_nvrtc_for_driver(const Target& target) {
  const int compiler = nvrtc_for(target).version().first;
  const int driver = device::cuda::installed_version() / 1000;
  if (compiler > driver) {
    refuse(
        "the driver offers CUDA {}, which cannot load the code of NVRTC {}; run `pip install "
        "'frit[cuda]'`, or update the driver",
        driver, compiler);
  }
}

}  // namespace frit::codegen::cuda
