#include "backends/cpu/compiler.hpp"

#include <sys/stat.h>

#include <cstdlib>

#include "codegen/disassembler.hpp"
#include "codegen/spawned_compiler.hpp"
#include "support/cache.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace frit::codegen {
namespace {

#if defined(__x86_64__)
constexpr std::string_view host_architecture = "x86_64";
#elif defined(__aarch64__)
constexpr std::string_view host_architecture = "aarch64";
#else
constexpr std::string_view host_architecture = "other";
#endif

std::string_view architecture(const Target& target) {
  return target.instruction_set == InstructionSet::x86_64    ? "x86_64"
         : target.instruction_set == InstructionSet::aarch64 ? "aarch64"
                                                             : host_architecture;
}

/// Whether a compiler says that it is older than gcc 12, the first with __builtin_shufflevector.
bool is_too_old(const std::string& path) {
  constexpr long oldest = 12;
  struct stat status {};
  stat(path.c_str(), &status);
  const std::string version =
      cached(Digest().add("version").add(path).add(status.st_size).add(status.st_mtime), [&] {
        const TemporaryFolder folder;
        const std::string log = folder.path() + "/log";
        run_program({path, "-dumpversion"}, log);
        return try_read_file(log).value_or("");
      });
  const long major = std::strtol(version.c_str(), nullptr, 10);
  return major > 0 && major < oldest;
}

std::string find_compiler(const Target& target) {
  if (const std::string chosen = read_environment().compiler; !chosen.empty()) {
    if (const auto path = find_program(chosen)) return *path;
    refuse("the C compiler '{}' that FRIT_CC names does not exist", chosen);
  }
  const bool native = architecture(target) == host_architecture;
  const std::string gcc = native ? "gcc" : fmt::format("{}-linux-gnu-gcc", architecture(target));
  std::string old;
  for (const std::string& name : {gcc, std::string("clang"), native ? "cc" : gcc}) {
    const std::optional<std::string> path = find_program(name);
    if (path && !is_too_old(*path)) return *path;
    if (path && old.empty()) old = fmt::format(" but {}, which is too old", *path);
  }
  refuse(
      "no C compiler for {} is in PATH{}; install {} (12 or later) or clang (14 or later), or set "
      "FRIT_CC",
      target.name, old, gcc);
}

}  // namespace

std::vector<std::string> cpu_compiler_command(const Target& target, bool fast_math) {
  std::vector<std::string> command{find_compiler(target),
                                   "-O2",
                                   "-fPIC",
                                   "-fwrapv",
                                   "-fno-strict-aliasing",
                                   "-fno-math-errno",
                                   "-fno-trapping-math",
                                   "-fno-stack-protector",
                                   "-ffp-contract=off"};
  if (fast_math) command.insert(command.end(), {"-freciprocal-math", "-fno-signed-zeros"});
  if (target.instruction_set == InstructionSet::x86_64)
    command.emplace_back(target.vector_bytes == 64 ? "-march=x86-64-v4" : "-march=x86-64-v3");
  if (target.instruction_set == InstructionSet::aarch64 && target.byte_dots != ByteDots::none)
    command.emplace_back("-march=armv8.2-a+dotprod");
  if (target.vector_bytes == 64) command.emplace_back("-mprefer-vector-width=512");
  if (architecture(target) != host_architecture && command[0].find("clang") != std::string::npos) {
    command.push_back(fmt::format("--target={}-linux-gnu", architecture(target)));
  }
  return command;
}

std::string build_cpu(const std::string& source, const Target& target, bool fast_math) {
  std::vector<std::string> command = cpu_compiler_command(target, fast_math);
  // A user's function must not lose to one of the same name in the C library.
  command.insert(command.end(), {"-pipe", "-shared", "-nostartfiles", "-Wl,-Bsymbolic"});
  return spawn_compiler(command, "kernels.c", source, target, {"-lm"});
}

std::string disassemble_cpu(std::string_view binary, const Target& target) {
  const std::string prefix =
      target.instruction_set == InstructionSet::aarch64 ? "aarch64-linux-gnu-" : "";
  for (const std::string& name : {prefix + "objdump", std::string("objdump")}) {
    if (const auto path = find_program(name))
      return run_disassembler({*path, "-d", "--no-show-raw-insn"}, binary);
  }
  refuse("--asm needs objdump, from binutils, in PATH");
}

}  // namespace frit::codegen
