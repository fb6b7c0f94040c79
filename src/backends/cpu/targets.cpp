#include "backends/cpu/targets.hpp"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <cstdlib>

#include "support/file.hpp"

#include "backends/cpu/x86/emitter.hpp"
#include "support/environment.hpp"

namespace frit::device::cpu {
namespace {

#if defined(__x86_64__)
/// The target of a processor that has AVX2, or AVX-512 too.
const char* x86_target_name(bool has_avx512) {
  constexpr int extended_features = 7;
  unsigned eax = 0, ecx = 0, edx = 0, unused = 0;
  __get_cpuid_count(extended_features, 0, &unused, &unused, &ecx, &edx);
  __get_cpuid_count(extended_features, 1, &eax, &unused, &unused, &unused);
  constexpr unsigned avx_vnni = 1U << 4, avx512_bf16 = 1U << 5, avx512_vnni = 1U << 11;
  constexpr unsigned amx = 1U << 22 | 1U << 24 | 1U << 25;
  if (!has_avx512) return (eax & avx_vnni) != 0 ? "x86-64-v3-vnni" : "x86-64-v3";
  if ((ecx & avx512_vnni) == 0) return "x86-64-v4";
  if ((eax & avx512_bf16) == 0) return "x86-64-v4-vnni";
  // Linux lets a process use the tiles once it has asked for them.
  constexpr long request_permission = 0x1023, tile_data = 18;
  return (edx & amx) == amx && syscall(SYS_arch_prctl, request_permission, tile_data) == 0
             ? "x86-64-v4-amx"
             : "x86-64-v4-bf16";
}
#endif

const char* host_target_name() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    return x86_target_name(
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"));
  }
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "aarch64-dotprod" : "aarch64";
#endif
  return "portable";
}

/// A target that adds dot products to an earlier one.
struct Extension {
  std::string_view name, base;
  ByteDots byte_dots;
  bool has_bf16_dots = false, has_matrices = false;
};
constexpr Extension extensions[] = {
    {"x86-64-v3-vnni", "x86-64-v3", ByteDots::mixed},
    {"x86-64-v4-vnni", "x86-64-v4", ByteDots::mixed},
    {"x86-64-v4-bf16", "x86-64-v4-vnni", ByteDots::mixed, true},
    {"x86-64-v4-amx", "x86-64-v4-bf16", ByteDots::mixed, true, true},
    {"aarch64-dotprod", "aarch64", ByteDots::alike},
};

/// The name of the target that another extends, or nothing.
std::string_view base_of(std::string_view name) {
  const auto* found = std::ranges::find(extensions, name, &Extension::name);
  return found == std::end(extensions) ? "" : found->base;
}

Target extended(Target target, const Extension& extension) {
  target.name = extension.name;
  target.byte_dots = extension.byte_dots;
  target.has_bf16_dots = extension.has_bf16_dots;
  target.has_byte_matrices = target.has_bf16_matrices = extension.has_matrices;
  return target;
}

Target typical_cpu(std::string name, InstructionSet instruction_set, int vector_bytes,
                   int vector_registers, std::int64_t cache_bytes) {
  return {.backend = "cpu",
          .name = std::move(name),
          .is_cpu = true,
          .cores = 4,
          .vector_bytes = vector_bytes,
          .vector_registers = vector_registers,
          .cache_bytes = cache_bytes,
          .instruction_set = instruction_set,
          .has_words = true,
          .has_byte_pairs = instruction_set == InstructionSet::x86_64,
          .has_emitter = x86::has_emitter && instruction_set == InstructionSet::x86_64 &&
                         !read_environment().via_c};
}

}  // namespace

std::vector<Target> cpu_targets() {
  std::vector<Target> targets{
      typical_cpu("portable", InstructionSet::portable, 16, 16, 256 * kibibyte),
      typical_cpu("x86-64-v3", InstructionSet::x86_64, 32, 16, 512 * kibibyte),
      typical_cpu("x86-64-v4", InstructionSet::x86_64, 64, 32, mebibyte),
      typical_cpu("aarch64", InstructionSet::aarch64, 16, 32, 512 * kibibyte)};
  for (const Extension& extension : extensions)
    targets.push_back(
        extended(*std::ranges::find(targets, extension.base, &Target::name), extension));
  return targets;
}

bool has_all_of(const Target& processor, std::string_view compiled) {
  for (std::string_view name = processor.name; !name.empty(); name = base_of(name)) {
    if (name == compiled || (name == "x86-64-v4" && compiled == "x86-64-v3")) return true;
  }
  return compiled == "portable" || (processor.has_byte_matrices && compiled == "x86-64-v3-vnni");
}

Target without_dots(Target processor) {
  std::string_view name = processor.name;
  while (!base_of(name).empty()) name = base_of(name);
  return extended(processor, {name, "", ByteDots::none});
}

Target host_target(int threads) {
  const std::vector<Target> targets = cpu_targets();
  Target target = *std::ranges::find(targets, host_target_name(), &Target::name);
  target.cores = threads;
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.cache_bytes = bytes;
#endif
  // That is the cache of whichever core the process started on, and a hybrid CPU has two kinds.
  if (target.instruction_set == InstructionSet::x86_64) {
    const std::string size =
        try_read_file("/sys/devices/system/cpu/cpu0/cache/index2/size").value_or("");
    if (size.ends_with("K\n"))
      target.cache_bytes = std::strtol(size.c_str(), nullptr, 10) * kibibyte;
  }
  return target;
}

}  // namespace frit::device::cpu
