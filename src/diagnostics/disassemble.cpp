#include "diagnostics/disassemble.hpp"

#include "backends/amd/hip_source.hpp"
#include "backends/mesa/mesa_plugin.hpp"
#include "backends/vulkan/spirv_bundle.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace frit::diagnostics {
namespace {

std::vector<std::string> command_for(const Target& target) {
  if (target.family == Family::cuda) {
    const std::string beside_mesa = read_environment().mesa_dir + "/llvm/bin/nvdisasm";
    for (const char* name : {"nvdisasm", "/usr/local/cuda/bin/nvdisasm", beside_mesa.c_str()}) {
      if (const auto path = find_program(name)) return {*path, "--print-code"};
    }
    refuse("--asm needs nvdisasm, from the CUDA toolkit, in PATH");
  }
  if (is_amd(target.family)) return {codegen::hip::find_llvm_program("llvm-objdump"), "-d"};
  if (target.family == Family::opencl)
    refuse("only an OpenCL driver has the machine code; --source shows what it is given");
  if (target.family == Family::vulkan) {
    if (const auto path = find_program("spirv-dis")) return {*path};
    refuse("--asm needs spirv-dis, from spirv-tools, in PATH");
  }
  const std::string prefix = target.name == "aarch64" ? "aarch64-linux-gnu-" : "";
  for (const std::string& name : {prefix + "objdump", std::string("objdump")}) {
    if (const auto path = find_program(name)) return {*path, "-d", "--no-show-raw-insn"};
  }
  refuse("--asm needs objdump, from binutils, in PATH");
}

std::string listing_of(std::string_view binary, const Target& target) {
  std::vector<std::string> command = command_for(target);
  const TemporaryFolder folder;
  const std::string log = folder.path() + "/listing";
  write_file(command.emplace_back(folder.path() + "/kernels"), binary);
  const bool succeeded = run_program(command, log).value_or(true);
  std::string listing = try_read_file(log).value_or("");
  if (!succeeded) fail("{} failed: {}", command[0], listing);
  return listing;
}

}  // namespace

std::string disassemble(std::string_view binary, const Target& target) {
  if (target.family == Family::adreno) return ask_mesa("disassemble", target.name, binary);
  if (target.family != Family::vulkan) return listing_of(binary, target);
  std::string listing;
  for (const spirv_bundle::Shader& shader : spirv_bundle::split(binary)) {
    const std::string_view code(reinterpret_cast<const char*>(shader.code.data()),
                                shader.code.size() * sizeof(std::uint32_t));
    listing += fmt::format("; kernel {}\n{}", shader.name, listing_of(code, target));
  }
  return listing;
}

}  // namespace frit::diagnostics
