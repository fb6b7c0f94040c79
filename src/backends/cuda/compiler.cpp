#include "backends/cuda/compiler.hpp"

#include "backends/cuda/nvrtc.hpp"
#include "codegen/c_printer.hpp"
#include "codegen/disassembler.hpp"
#include "support/cache.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/process.hpp"

namespace frit::codegen::cuda {
namespace {

Texts options_for(const Target& target) {
  // Only sm_90a has wgmma. Multiply-adds are fused in the IR, the same way wherever a value occurs.
  Texts options{"--gpu-architecture=" + target.name + (target.capability == 90 ? "a" : ""),
                "--std=c++17", "--fmad=false", "--disable-warnings"};
  if (nvrtc_for(target).version() >= std::pair(12, 4)) options.emplace_back("--minimal");
  // It would otherwise start the driver and keep a second copy of what frit caches.
  if (nvrtc_for(target).version() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  return options;
}

/// PTX gained a few forms of the matrix instructions later than the rest.
void require_instructions(const std::string& source, const Target& target) {
  if (nvrtc_for(target).version() >= std::pair(12, 4)) return;
  for (const char* form : {"k32.s32.u8.s8", "k32.s32.s8.u8", "k32.row.col.f32"}) {
    if (source.find(form) != source.npos)
      refuse("this product of 8-bit numbers needs NVRTC 12.4 or later on {}", target.name);
  }
}

}  // namespace

std::string compiler_identity(const Target& target) {
  const auto [major, minor] = nvrtc_for(target).version();
  return fmt::format("NVRTC {}.{} {}", major, minor, join(options_for(target)));
}

std::string compile(const std::string& source, const Target& target) {
  require_instructions(source, target);
  return cached(Digest().add(compiler_identity(target)).add(source), [&] {
    return nvrtc_for(target).compile(source, options_for(target), target.name);
  });
}

std::string compile_users(const std::string& source, const Target& target) {
  const Texts options{options_for(target)[0], "--std=c++17",
                      "--include-path=/usr/local/cuda/include"};
  return cached(Digest().add(compiler_identity(target)).add("user").add(source),
                [&] { return nvrtc_for(target).compile(source, options, target.name); });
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
