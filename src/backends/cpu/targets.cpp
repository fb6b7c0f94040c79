#include "backends/cpu/targets.hpp"

#include <unistd.h>
#include <algorithm>
#include <cstdlib>

#include "support/file.hpp"

#include "backends/cpu/x86/emitter.hpp"
#include "support/environment.hpp"

namespace frit::device::cpu {
namespace {

const char* host_target_name() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return "x86-64-v4";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2"))
    return "x86-64-v3";
#elif defined(__aarch64__)
  return "aarch64";
#endif
  return "portable";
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
          .has_emitter = x86::has_emitter && instruction_set == InstructionSet::x86_64 &&
                         !read_environment().via_c};
}

}  // namespace

std::vector<Target> cpu_targets() {
  return {typical_cpu("portable", InstructionSet::portable, 16, 16, 256 * kibibyte),
          typical_cpu("x86-64-v3", InstructionSet::x86_64, 32, 16, 512 * kibibyte),
          typical_cpu("x86-64-v4", InstructionSet::x86_64, 64, 32, mebibyte),
          typical_cpu("aarch64", InstructionSet::aarch64, 16, 32, 512 * kibibyte)};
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
