// NVRTC, loaded at run time.
#include <memory>

#include "emit/cuda/cuda.hpp"
#include "emit/cuda/scalar.hpp"
#include "support/error.hpp"
#include "support/library.hpp"

namespace frit::emit::cuda {
namespace {

using Result = int;
using ProgramHandle = struct OpaqueProgram*;

constexpr Result success = 0;
constexpr Result invalid_option = 5;

std::vector<std::string> library_names() {
  std::vector<std::string> names;
  for (const char* folder : {"", "/usr/local/cuda/lib64/"}) {
    for (const int major : {13, 12})
      names.push_back(fmt::format("{}libnvrtc.so.{}", folder, major));
  }
  return names;
}

struct Nvrtc {
  Nvrtc()
      : library(library_names(),
                "NVRTC; install CUDA 12 or 13, or add the folder of libnvrtc to LD_LIBRARY_PATH") {
    Result (*get_version)(int*, int*) = nullptr;
    library.bind(get_version, "nvrtcVersion");
    library.bind(error_text, "nvrtcGetErrorString");
    library.bind(create, "nvrtcCreateProgram");
    library.bind(destroy, "nvrtcDestroyProgram");
    library.bind(compile, "nvrtcCompileProgram");
    library.bind(log_size, "nvrtcGetProgramLogSize");
    library.bind(log, "nvrtcGetProgramLog");
    library.bind(binary_size, "nvrtcGetCUBINSize");
    library.bind(binary, "nvrtcGetCUBIN");
    check(get_version(&version.first, &version.second));
  }

  void check(Result result) const {
    if (result != success) fail("NVRTC failed: {}", error_text(result));
  }

  Library library;
  std::pair<int, int> version;
  const char* (*error_text)(Result) = nullptr;
  Result (*create)(ProgramHandle*, const char*, const char*, int, const char* const*,
                   const char* const*) = nullptr;
  Result (*destroy)(ProgramHandle*) = nullptr;
  Result (*compile)(ProgramHandle, int, const char* const*) = nullptr;
  Result (*log_size)(ProgramHandle, std::size_t*) = nullptr;
  Result (*log)(ProgramHandle, char*) = nullptr;
  Result (*binary_size)(ProgramHandle, std::size_t*) = nullptr;
  Result (*binary)(ProgramHandle, char*) = nullptr;
};

const Nvrtc& nvrtc() {
  // Never unloaded: its own exit handlers run after static destructors.
  static const Nvrtc* const instance = new Nvrtc;
  return *instance;
}

Texts options_for(const Target& target) {
  // Only sm_90a has wgmma. Multiply-adds are fused in the IR, the same way wherever a value occurs.
  Texts options{"--gpu-architecture=" + target.name + (target.name == "sm_90" ? "a" : ""),
                "--std=c++17", "--fmad=false", "--disable-warnings"};
  if (nvrtc().version >= std::pair(12, 4)) options.emplace_back("--minimal");
  // It would otherwise start the driver and keep a second copy of what frit caches.
  if (nvrtc().version >= std::pair(12, 9)) options.emplace_back("--no-cache");
  return options;
}

}  // namespace

std::string compiler_identity(const Target& target) {
  const auto [major, minor] = nvrtc().version;
  return fmt::format("NVRTC {}.{} {}", major, minor, join(options_for(target)));
}

std::string compile(const std::string& source, const Target& target, bool is_users) {
  const Nvrtc& api = nvrtc();
  ProgramHandle program = nullptr;
  api.check(api.create(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr));
  const std::unique_ptr<ProgramHandle, Result (*)(ProgramHandle*)> owner(&program, api.destroy);
  const auto fetch = [&](auto size_of, auto read) {
    std::size_t size = 0;
    api.check(size_of(program, &size));
    std::string bytes(size, '\0');
    api.check(read(program, bytes.data()));
    return bytes;
  };
  Texts options = options_for(target);
  if (is_users) options = {options[0], "--std=c++17", "--include-path=/usr/local/cuda/include"};
  std::vector<const char*> pointers;
  for (const std::string& option : options) pointers.push_back(option.c_str());
  const Result result = api.compile(program, count(pointers), pointers.data());
  if (result == invalid_option) {
    refuse("NVRTC {}.{} cannot compile for {}; install a CUDA release that supports this GPU",
           api.version.first, api.version.second, target.name);
  }
  if (result != success) {
    constexpr std::size_t longest_log = 2000;
    fail("NVRTC could not compile the kernels ({}):\n{}", api.error_text(result),
         fetch(api.log_size, api.log).substr(0, longest_log).c_str());
  }
  return fetch(api.binary_size, api.binary);
}

}  // namespace frit::emit::cuda
