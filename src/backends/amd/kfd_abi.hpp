#pragma once

#include <sys/ioctl.h>

#include <cstdint>

/// The part of Linux's kfd_ioctl.h that frit uses, declared here so that building needs neither
/// recent kernel headers nor libdrm's.
namespace frit::device::amd::abi {

using std::uint32_t;
using std::uint64_t;

constexpr uint32_t major_version = 1;
constexpr uint32_t oldest_minor_version = 11;  // Linux 6.1
constexpr uint32_t runtime_enable_minor_version = 14;

constexpr uint64_t address_limit = uint64_t{1} << 47;
constexpr int64_t page_bytes = 4096;
constexpr int64_t doorbell_page_bytes = 8192;
constexpr int64_t event_page_bytes = int64_t{4096} * 8;
constexpr int64_t end_of_pipe_bytes = 4096;

struct GetVersion {
  uint32_t major = 0, minor = 0;
};

/// Later kernels have two more fields, and take them as zero from a caller with this size.
struct CreateQueue {
  static constexpr uint32_t compute = 0;
  uint64_t ring = 0, write_pointer = 0, read_pointer = 0, doorbell_offset = 0;
  uint32_t ring_bytes = 0, gpu = 0, type = compute, percentage = 100, priority = 7, id = 0;
  uint64_t end_of_pipe = 0, end_of_pipe_bytes = 0, context_save = 0;
  uint32_t context_save_bytes = 0, control_stack_bytes = 0;
};

/// For destroying a queue or an event.
struct Identifier {
  uint32_t id = 0, padding = 0;
};

constexpr uint32_t signal_event = 0;
constexpr uint32_t hardware_exception_event = 3;
constexpr uint32_t memory_event = 8;

struct CreateEvent {
  uint64_t page = 0;  ///< the handle of the event page, once per process
  uint32_t trigger = 0, type = 0, auto_reset = 0, node = 0, id = 0, slot = 0;
};

struct MemoryException {
  uint32_t not_present, read_only, no_execute, imprecise;
  uint64_t address;
  uint32_t gpu, error_type;
};

struct HardwareException {
  static constexpr uint32_t ecc_cause = 1;
  uint32_t reset_type, reset_cause, memory_lost, gpu;
};

struct EventData {
  union {
    MemoryException memory{};
    HardwareException hardware;
    uint64_t last_age;
  };
  uint64_t extension = 0;
  uint32_t id = 0, padding = 0;
};

struct WaitEvents {
  uint64_t events = 0;
  uint32_t count = 0, wait_for_all = 0, milliseconds = 0, result = 0;
};

struct AcquireVm {
  uint32_t render_node = 0, gpu = 0;
};

constexpr uint32_t vram = 1U << 0;
constexpr uint32_t gtt = 1U << 1;
constexpr uint32_t uncached = 1U << 25;
constexpr uint32_t coherent = 1U << 26;
constexpr uint32_t no_substitute = 1U << 28;
constexpr uint32_t executable = 1U << 30;
constexpr uint32_t writable = 1U << 31;

struct AllocateMemory {
  uint64_t address = 0, bytes = 0, handle = 0, mmap_offset = 0;
  uint32_t gpu = 0, flags = 0;
};

struct FreeMemory {
  uint64_t handle = 0;
};

struct MapMemory {
  uint64_t handle = 0, gpus = 0;
  uint32_t count = 1, succeeded = 0;
};

struct ImportDmaBuf {
  uint64_t address = 0, handle = 0;
  uint32_t gpu = 0, descriptor = 0;
};

struct RuntimeEnable {
  static constexpr uint32_t enable = 1;
  uint64_t debugger_data = 0;
  uint32_t mode = enable, capabilities = 0;
};

static_assert(sizeof(CreateQueue) == 88 && sizeof(EventData) == 48);

constexpr unsigned long get_version = _IOR('K', 0x01, GetVersion);
constexpr unsigned long create_queue = _IOWR('K', 0x02, CreateQueue);
constexpr unsigned long destroy_queue = _IOWR('K', 0x03, Identifier);
constexpr unsigned long create_event = _IOWR('K', 0x08, CreateEvent);
constexpr unsigned long destroy_event = _IOW('K', 0x09, Identifier);
constexpr unsigned long wait_events = _IOWR('K', 0x0c, WaitEvents);
constexpr unsigned long acquire_vm = _IOW('K', 0x15, AcquireVm);
constexpr unsigned long allocate_memory = _IOWR('K', 0x16, AllocateMemory);
constexpr unsigned long free_memory = _IOW('K', 0x17, FreeMemory);
constexpr unsigned long map_memory = _IOWR('K', 0x18, MapMemory);
constexpr unsigned long unmap_memory = _IOWR('K', 0x19, MapMemory);
constexpr unsigned long import_dma_buf = _IOWR('K', 0x1d, ImportDmaBuf);
constexpr unsigned long runtime_enable = _IOWR('K', 0x25, RuntimeEnable);

}  // namespace frit::device::amd::abi
