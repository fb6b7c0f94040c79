#include "tools/disassemble.hpp"

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace frit::tools {
namespace {

std::vector<std::string> command_for(const Target& target) {
  if (target.family == Family::cuda) {
    for (const char* name : {"nvdisasm", "/usr/local/cuda/bin/nvdisasm"}) {
      if (const auto path = find_program(name)) return {*path, "--print-code"};
    }
    refuse("--asm needs nvdisasm, from the CUDA toolkit, in PATH");
  }
  const std::string prefix = target.name == "aarch64" ? "aarch64-linux-gnu-" : "";
  for (const std::string& name : {prefix + "objdump", std::string("objdump")}) {
    if (const auto path = find_program(name)) return {*path, "-d", "--no-show-raw-insn"};
  }
  refuse("--asm needs objdump, from binutils, in PATH");
}

}  // namespace

std::string disassemble(std::string_view binary, const Target& target) {
  std::vector<std::string> command = command_for(target);
  const TemporaryFolder folder;
  const std::string log = folder.path() + "/listing";
  write_file(command.emplace_back(folder.path() + "/kernels"), binary);
  const bool succeeded = run_program(command, log).value_or(true);
  std::string listing = try_read_file(log).value_or("");
  if (!succeeded) fail("{} failed: {}", command[0], listing);
  return listing;
}

}  // namespace frit::tools
