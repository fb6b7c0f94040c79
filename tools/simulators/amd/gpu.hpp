#pragma once

#include <array>
#include <chrono>

#include "amd/events.hpp"
#include "common/address_space.hpp"

/// A Radeon RX 7900 XTX with a small BAR, under the amdkfd driver of Linux 6.12.
namespace simulator::amd {

// These agree with the files under topology/.
constexpr u32 gpu_id = 52013;
constexpr u32 compute_units = 96;
constexpr u32 shader_engines = 6;
constexpr u64 vram_bytes = u64{8} << 30;

constexpr u64 lds_aperture = u64{1} << 48;
constexpr u64 scratch_aperture = u64{2} << 48;
constexpr u64 mmio_mmap_offset = u64{gpu_id} << 46;
constexpr u64 clock_hertz = 100'000'000;

inline u64 nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
inline u64 gpu_clock() { return nanoseconds() / (1'000'000'000 / clock_hertz); }

/// With FRIT_SIMULATOR_KERNEL=6.1 the driver has version 1.11, and publishes no context-save sizes.
bool is_old_kernel();

/// Which operation last wrote, and last read, some of 64 bytes, and a mask of those bytes.
struct Line {
  static constexpr int shift = 6;
  u64 written, read, written_bytes, read_bytes;
};

struct Buffer : Region {
  u32 flags = 0;   ///< KFD_IOC_ALLOC_MEM_FLAGS
  int queues = 0;  ///< that use it
  std::unique_ptr<Storage> lines;
  /// Whether the host or another device may write it.
  bool is_shared = false;
  bool is_cached = true;  ///< in L2
};

/// What the queues and the driver share. It is never destroyed, since queues run until the exit.
struct Gpu {
  AddressSpace memory;
  Events events;
  Storage doorbells{8192};
  /// After a memory fault the kernel takes the process's queues off the GPU for good.
  std::atomic<bool> is_evicted = false;
};

Gpu& gpu();

}  // namespace simulator::amd
