#pragma once

#include <sys/ioctl.h>

#include <cstdint>

/// The part of the kernel's interface to /dev/kgsl-3d0 that frit uses, for a 64-bit process. Only
/// Qualcomm's kernels ship its header, msm_kgsl.h.
namespace frit::device::adreno::abi {

using std::uint32_t;
using std::uint64_t;

constexpr const char* path = "/dev/kgsl-3d0";
constexpr std::int64_t page_bytes = 4096;
constexpr std::int64_t most_object_bytes = (std::int64_t{1} << 32) - page_bytes;

constexpr uint32_t property_device = 0x1, property_power_constraint = 0x12;
struct Property {
  uint32_t type = 0;
  void* value = nullptr;
  uint64_t bytes = 0;
};
struct DeviceInfo {
  uint32_t device = 0, chip = 0, has_mmu = 0;
  uint64_t tile_memory = 0;
  uint32_t gpu = 0;
  uint64_t tile_memory_bytes = 0;
};
constexpr uint32_t constraint_power_level = 1, highest_power = 1;
struct Constraint {
  uint32_t type = 0, context = 0;
  void* value = nullptr;
  uint64_t bytes = 0;
};

constexpr uint32_t context_no_tile_memory = 0x2, context_sets_own_state = 0x10,
                   context_no_fault_tolerance = 0x200, context_power_constraint = 0x800;
struct CreateContext {
  uint32_t flags = 0, context = 0;
};
struct DestroyContext {
  uint32_t context = 0;
};
struct Wait {
  uint32_t context = 0, timestamp = 0, milliseconds = 0;
};
constexpr uint32_t timestamp_retired = 2;
struct ReadTimestamp {
  uint32_t context = 0, type = 0, timestamp = 0;
};

constexpr uint32_t memory_read_only = 1U << 24, memory_coherent = 1U << 31;
constexpr int cache_mode_shift = 26;
constexpr uint32_t cache_mode_mask = 3, cache_mode_write_back = 3;
constexpr uint32_t source_address = 2, source_dma_buf = 3;
/// The flags of imported memory hold its source plus one.
constexpr int source_shift = 5;
constexpr uint32_t source_mask = 7;

struct Allocate {
  uint64_t bytes = 0, flags = 0, address_bytes = 0, map_bytes = 0;
  uint32_t object = 0, label_bytes = 0;
  uint64_t label = 0;
};
struct Free {
  uint64_t flags = 0, event = 0;
  uint32_t object = 0, event_type = 0, event_bytes = 0;
};
struct ObjectInfo {
  uint64_t address = 0, flags = 0, bytes = 0, address_bytes = 0, host_address = 0;
  uint32_t object = 0;
};
/// Finds the object that an address lies in.
struct FindObject {
  uint64_t address = 0;
  uint32_t object = 0, flags = 0;
  uint64_t bytes = 0, map_bytes = 0, host_address = 0, padding[4] = {};
};
struct Import {
  const void* source = nullptr;
  uint64_t source_bytes = 0, flags = 0;
  uint32_t type = 0, object = 0;
};
struct MapHostMemory {
  int descriptor = 0;
  uint64_t address = 0, bytes = 0, offset = 0, host_address = 0;
  uint32_t type = 0, flags = 0;
};
struct FreeByAddress {
  uint64_t address = 0;
};

constexpr uint32_t command_list = 0x1;
struct Commands {
  uint64_t offset = 0, address = 0, bytes = 0;
  uint32_t flags = command_list, object = 0;
};
struct Timestamp {
  uint32_t context = 0, timestamp = 0;
};
constexpr uint32_t sync_timestamp = 0;
struct SyncPoint {
  const Timestamp* point = nullptr;
  uint64_t bytes = sizeof(Timestamp);
  uint32_t type = sync_timestamp;
};
struct Submit {
  uint64_t flags = 0;
  const Commands* commands = nullptr;
  uint32_t command_bytes = sizeof(Commands), command_count = 0;
  const void* objects = nullptr;
  uint32_t object_bytes = 0, object_count = 0;
  const SyncPoint* points = nullptr;
  uint32_t point_bytes = sizeof(SyncPoint), point_count = 0;
  uint32_t context = 0, timestamp = 0;
};

constexpr int type = 0x09;
constexpr unsigned long get_property = _IOWR(type, 0x02, Property);
constexpr unsigned long wait = _IOW(type, 0x07, Wait);
constexpr unsigned long create_context = _IOWR(type, 0x13, CreateContext);
constexpr unsigned long destroy_context = _IOW(type, 0x14, DestroyContext);
constexpr unsigned long map_host_memory = _IOWR(type, 0x15, MapHostMemory);
constexpr unsigned long read_timestamp = _IOWR(type, 0x16, ReadTimestamp);
constexpr unsigned long free_by_address = _IOW(type, 0x21, FreeByAddress);
constexpr unsigned long set_property = _IOW(type, 0x32, Property);
constexpr unsigned long find_object = _IOWR(type, 0x36, FindObject);
constexpr unsigned long allocate = _IOWR(type, 0x45, Allocate);
constexpr unsigned long free = _IOW(type, 0x46, Free);
constexpr unsigned long object_info = _IOWR(type, 0x47, ObjectInfo);
constexpr unsigned long import = _IOWR(type, 0x48, Import);
constexpr unsigned long submit = _IOWR(type, 0x4a, Submit);

}  // namespace frit::device::adreno::abi
