#include "backends/cuda/compiler.hpp"

#include "codegen/c_printer.hpp"
#include "codegen/disassembler.hpp"
#include "codegen/runtime_compiler.hpp"
#include "support/cache.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/process.hpp"

namespace frit::codegen::cuda {
namespace {

std::vector<std::string> library_names() {
  std::vector<std::string> names;
  for (const char* folder : {"", "/usr/local/cuda/lib64/"}) {
    for (const int major : {13, 12})
      names.push_back(fmt::format("{}libnvrtc.so.{}", folder, major));
  }
  return names;
}

const RuntimeCompiler& nvrtc() {
  // Never unloaded: its own exit handlers run after static destructors.
  static const auto* const instance = new RuntimeCompiler(
      {"NVRTC", "nvrtc", "CUBIN", "kernels.cu"}, library_names(),
      "install CUDA 12 or 13, or add the folder of libnvrtc to LD_LIBRARY_PATH");
  return *instance;
}

Texts options_for(const Target& target) {
  // Only sm_90a has wgmma. Multiply-adds are fused in the IR, the same way wherever a value occurs.
  Texts options{"--gpu-architecture=" + target.name + (target.capability == 90 ? "a" : ""),
                "--std=c++17", "--fmad=false", "--disable-warnings"};
  if (nvrtc().version() >= std::pair(12, 4)) options.emplace_back("--minimal");
  // It would otherwise start the driver and keep a second copy of what frit caches.
  if (nvrtc().version() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  return options;
}

}  // namespace

std::string compiler_identity(const Target& target) {
  const auto [major, minor] = nvrtc().version();
  return fmt::format("NVRTC {}.{} {}", major, minor, join(options_for(target)));
}

std::string compile(const std::string& source, const Target& target) {
  return cached(Digest().add(compiler_identity(target)).add(source),
                [&] { return nvrtc().compile(source, options_for(target), target.name); });
}

std::string compile_users(const std::string& source, const Target& target) {
  const Texts options{options_for(target)[0], "--std=c++17",
                      "--include-path=/usr/local/cuda/include"};
  return cached(Digest().add(compiler_identity(target)).add("user").add(source),
                [&] { return nvrtc().compile(source, options, target.name); });
}

std::string disassemble(std::string_view cubin) {
  const std::string beside_mesa = read_environment().mesa_dir + "/llvm/bin/nvdisasm";
  for (const char* name : {"nvdisasm", "/usr/local/cuda/bin/nvdisasm", beside_mesa.c_str()}) {
    if (const auto path = find_program(name))
      return run_disassembler({*path, "--print-code"}, cubin);
  }
  refuse("--asm needs nvdisasm, from the CUDA toolkit, in PATH");
}

}  // namespace frit::codegen::cuda
