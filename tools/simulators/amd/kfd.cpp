// /dev/kfd and the render node, after Linux 6.12's kfd_chardev.c and kfd_queue.c. The structures
// come from the system's header, so that they check the ones that frit declares.
#include <algorithm>
#include <bit>
#include <cerrno>
#include <vector>

#include "amd/buffers.hpp"
#include "amd/queue.hpp"

namespace simulator::amd {
namespace {

constexpr u32 runtime_enable_number = 0x25;  // newer than Debian 12's header
constexpr u64 doorbell_mmap_offset = u64{3} << 62 | u64{gpu_id} << 46;

// kfd_queue_ctx_save_restore_size.
constexpr u64 waves = u64{compute_units} * 32;
constexpr u64 control_stack_bytes = round_up(40 + waves * 12 + 8, page_bytes);
constexpr u64 context_save_bytes =
    control_stack_bytes +
    round_up(compute_units * u64{0x60000 + 0x4000 + 0x10000 + 0x1000}, page_bytes);
constexpr u64 debugger_bytes = round_up(waves * 32, 64);

std::atomic<bool> scheduler_is_stuck = false;

class RenderNode;

/// The kernel's record of this process. It outlasts every descriptor.
class Process {
 public:
  void ioctl(u32 number, void* data);
  Pages map_buffer(const RenderNode* node, u64 offset, u64 bytes, int protection);
  Pages map_registers(u64 offset, u64 bytes);

 private:
  struct QueueEntry {
    std::vector<std::shared_ptr<Buffer>> buffers;
    std::unique_ptr<Queue> queue;
  };

  void acquire_vm(const kfd_ioctl_acquire_vm_args& arguments);
  void enable_runtime(bool enables);
  void create_queue(kfd_ioctl_create_queue_args& arguments);
  void destroy_queue(u32 id);
  void change_mapping(kfd_ioctl_map_memory_to_gpu_args& arguments, bool maps);

  std::mutex mutex_;
  std::shared_ptr<File> render_node_;
  Buffers buffers_;
  std::map<u32, QueueEntry> queues_;
  Storage mmio_{page_bytes};
  bool runtime_is_enabled_ = false;
};

Process& process() {
  static auto& instance = *new Process;
  return instance;
}

class RenderNode final : public File {
 public:
  void ioctl(unsigned long request, void* /*arguments*/) override {
    reject("unknown ioctl {:#x} on the render node", request);
  }
  Pages map(u64 offset, u64 bytes, int protection) override {
    return process().map_buffer(this, offset, bytes, protection);
  }
};

class Kfd final : public File {
 public:
  /// Like the kernel, it goes by the number alone, and fills a shorter structure up with zeros.
  void ioctl(unsigned long request, void* arguments) override {
    std::array<u64, 32> data{};
    const std::size_t bytes = _IOC_SIZE(request);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || bytes > sizeof(data))
      reject("unknown ioctl {:#x}", request);
    std::memcpy(data.data(), arguments, bytes);
    process().ioctl(_IOC_NR(request), data.data());
    std::memcpy(arguments, data.data(), bytes);
  }
  Pages map(u64 offset, u64 bytes, int /*protection*/) override {
    return process().map_registers(offset, bytes);
  }
};

/// Converts to a reference to whichever structure an ioctl takes.
struct Arguments {
  template <class Structure>
  operator Structure&() const {
    return *static_cast<Structure*>(data);
  }
  void* data;
};

void describe_apertures(kfd_ioctl_get_process_apertures_new_args& arguments) {
  constexpr u64 limit = 0xffffffff;
  if (arguments.num_of_nodes > 0) {
    *reinterpret_cast<kfd_process_device_apertures*>(arguments.kfd_process_device_apertures_ptr) = {
        lds_aperture, lds_aperture | limit, scratch_aperture, scratch_aperture | limit,
        0x10000,      (u64{1} << 47) - 1,   gpu_id,           0};
  }
  arguments.num_of_nodes = 1;
}

void describe_tiles(kfd_ioctl_get_tile_config_args& arguments) {
  arguments.num_tile_configs = arguments.num_macro_tile_configs = 0;
  arguments.gb_addr_config = 0x545;
}

void read_clocks(kfd_ioctl_get_clock_counters_args& arguments) {
  arguments.gpu_clock_counter = gpu_clock();
  arguments.cpu_clock_counter = arguments.system_clock_counter = nanoseconds();
  arguments.system_clock_freq = 1'000'000'000;
}

void Process::ioctl(u32 number, void* data) {
  const Arguments arguments{data};
  const u32 id = *static_cast<u32*>(data);
  const u64 first = *static_cast<u64*>(data);
  Events& events = gpu().events;
  if (number == _IOC_NR(AMDKFD_IOC_WAIT_EVENTS)) {
    if (static_cast<kfd_ioctl_wait_events_args*>(data)->timeout > 0) Queue::wake_all();
    return events.wait(arguments);
  }
  const std::lock_guard lock(mutex_);
  switch (number) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
      *static_cast<kfd_ioctl_get_version_args*>(data) = {1, is_old_kernel() ? 11U : 17U};
      return;
    case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM): return acquire_vm(arguments);
    case runtime_enable_number: return enable_runtime(bit(static_cast<u32*>(data)[2], 0));
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE): return create_queue(arguments);
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE): return destroy_queue(id);
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):
      if (first != 0) buffers_.use_as_event_page(first);
      return events.create(arguments);
    case _IOC_NR(AMDKFD_IOC_DESTROY_EVENT): return events.destroy(id);
    case _IOC_NR(AMDKFD_IOC_SET_EVENT): return events.set(id);
    case _IOC_NR(AMDKFD_IOC_RESET_EVENT): return events.reset(id);
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
      require(render_node_ != nullptr, ENODEV);
      return buffers_.allocate(arguments);
    case _IOC_NR(AMDKFD_IOC_IMPORT_DMABUF):
      require(render_node_ != nullptr, ENODEV);
      return buffers_.import(arguments);
    case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU): return buffers_.free(first);
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU): return change_mapping(arguments, true);
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU): return change_mapping(arguments, false);
    // Only ROCm makes the rest.
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW): return describe_apertures(arguments);
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS): return read_clocks(arguments);
    case _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG): return describe_tiles(arguments);
    case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY):
      *static_cast<u64*>(data) = buffers_.free_vram();
      return;
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):
      require(static_cast<i32>(id) <= 0, EPERM);
      *static_cast<u32*>(data) = 0;
      return;
    // These change where and how fast waves run, or what follows a trap, which is rejected here.
    case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
    case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
    case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
    case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
    case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE): return;
    default: reject("unknown ioctl {:#x}", number);
  }
}

void Process::acquire_vm(const kfd_ioctl_acquire_vm_args& arguments) {
  const std::shared_ptr<File> file = file_of(static_cast<int>(arguments.drm_fd));
  require(dynamic_cast<RenderNode*>(file.get()) != nullptr && arguments.gpu_id == gpu_id, EINVAL);
  require(!render_node_ || render_node_ == file, EBUSY);
  render_node_ = file;
}

void Process::enable_runtime(bool enables) {
  require(!is_old_kernel(), EINVAL);
  require(!enables || !runtime_is_enabled_, EBUSY);
  require(!enables || queues_.empty(), EEXIST);
  runtime_is_enabled_ = enables;
}

void Process::change_mapping(kfd_ioctl_map_memory_to_gpu_args& arguments, bool maps) {
  require(arguments.n_devices > 0 && arguments.n_success <= arguments.n_devices, EINVAL);
  for (; arguments.n_success < arguments.n_devices; ++arguments.n_success) {
    const u32* gpus = reinterpret_cast<const u32*>(arguments.device_ids_array_ptr);
    require(gpus[arguments.n_success] == gpu_id, EINVAL);
    maps ? buffers_.map(arguments.handle) : buffers_.unmap(arguments.handle);
  }
}

void Process::create_queue(kfd_ioctl_create_queue_args& arguments) {
  require((arguments.queue_percentage & 0xff) <= KFD_MAX_QUEUE_PERCENTAGE &&
              arguments.queue_priority <= KFD_MAX_QUEUE_PRIORITY &&
              std::has_single_bit(arguments.ring_size) && arguments.gpu_id == gpu_id,
          EINVAL);
  arguments.ring_size = std::max<u32>(arguments.ring_size, KFD_MIN_QUEUE_RING_SIZE);
  if (arguments.queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE &&
      arguments.queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) {
    reject("there are no SDMA queues here; give ROCm HSA_ENABLE_SDMA=0");
  }
  if (!runtime_is_enabled_ && !is_old_kernel())
    reject("a queue comes before RUNTIME_ENABLE, which clears the scheduler's stale state");
  if (arguments.eop_buffer_address == 0) reject("a compute queue has no end-of-pipe buffer");
  require(arguments.eop_buffer_size >= page_bytes &&
              arguments.ctl_stack_size == control_stack_bytes &&
              arguments.ctx_save_restore_size >= context_save_bytes,
          EINVAL);
  QueueEntry entry;
  // kfd_queue_buffer_get: each starts a mapping, which has exactly the expected pages.
  for (const auto& [address, bytes] :
       {std::pair<u64, u64>(arguments.write_pointer_address, page_bytes),
        {arguments.read_pointer_address, page_bytes},
        {arguments.ring_base_address, arguments.ring_size},
        {arguments.eop_buffer_address, round_up(arguments.eop_buffer_size, page_bytes)},
        {arguments.ctx_save_restore_address,
         round_up(arguments.ctx_save_restore_size + debugger_bytes, page_bytes)}}) {
    const auto buffer = std::static_pointer_cast<Buffer>(gpu().memory.find(address));
    require(buffer && address - buffer->address < page_bytes &&
                (bytes < page_bytes || bytes == buffer->bytes),
            EINVAL);
    entry.buffers.push_back(buffer);
  }
  // The scheduler polls the write pointer through the GART.
  require(entry.buffers[0]->is_shared, EINVAL);
  for (const auto& buffer : entry.buffers) ++buffer->queues;
  u32 id = 0;
  while (queues_.contains(id)) ++id;
  // Not the first doorbell, so that a driver must use the offset.
  const u32 doorbell = 2 * id + 2;
  entry.queue =
      std::make_unique<Queue>(arguments, reinterpret_cast<u64*>(gpu().doorbells.get()) + doorbell);
  queues_[id] = std::move(entry);
  arguments.queue_id = id;
  arguments.doorbell_offset = doorbell_mmap_offset | doorbell * sizeof(u64);
  ++counter("queues");
}

void Process::destroy_queue(u32 id) {
  auto entry = queues_.extract(id);
  if (entry.empty() && scheduler_is_stuck)
    reject("the queue {} went with the failed attempt, and its number could be another's", id);
  require(!entry.empty(), EINVAL);
  for (const auto& buffer : entry.mapped().buffers) --buffer->queues;
  --counter("queues");
  // pqm_destroy_queue frees the queue and its number in spite of this error.
  require(!scheduler_is_stuck, EIO);
}

Pages Process::map_buffer(const RenderNode* node, u64 offset, u64 bytes, int protection) {
  const std::lock_guard lock(mutex_);
  require(node == render_node_.get(), EACCES);
  return buffers_.pages_at(offset, bytes, protection);
}

Pages Process::map_registers(u64 offset, u64 bytes) {
  const std::lock_guard lock(mutex_);
  if (offset == mmio_mmap_offset && bytes == page_bytes) return mmio_.pages();
  require(offset == doorbell_mmap_offset && bytes == gpu().doorbells.bytes(), EINVAL);
  return gpu().doorbells.pages();
}

}  // namespace

bool is_old_kernel() {
  static const bool is_old = setting("FRIT_SIMULATOR_KERNEL") == "6.1";
  return is_old;
}

Gpu& gpu() {
  static auto& instance = *new Gpu;
  return instance;
}

/// Makes the GPU's scheduler fail to take queues off.
SIMULATOR_EXPORT void frit_simulator_stall_scheduler() { scheduler_is_stuck = true; }

/// Does what the kernel does after another process has hung the GPU.
SIMULATOR_EXPORT void frit_simulator_reset_gpu() {
  gpu().is_evicted = true;
  gpu().events.report_reset();
}

}  // namespace simulator::amd

namespace simulator {

std::shared_ptr<File> open_device(std::string_view path) {
  if (path == "/dev/kfd") return std::make_shared<amd::Kfd>();
  if (path == "/dev/dri/renderD128") return std::make_shared<amd::RenderNode>();
  return nullptr;
}

std::string redirect(std::string_view path) {
  constexpr std::string_view root = "/sys/devices/virtual/kfd/kfd/topology";
  if (!path.starts_with(root)) return "";
  const bool is_gpu = path.ends_with("nodes/1/properties");
  if (const std::string other(setting("FRIT_SIMULATOR_PROPERTIES")); is_gpu && !other.empty())
    return other;
  const bool is_old = is_gpu && amd::is_old_kernel();
  return fmt::format("{}{}{}", TOPOLOGY, path.substr(root.size()), is_old ? "-6.1" : "");
}

}  // namespace simulator
