#include "backends/amd/kfd.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

/// Set by the first Card, before any other use.
int kfd = -1;
bool runtime_enabled = false;

std::string text_of(int error) { return std::generic_category().message(error); }

void check(int error, const char* action) {
  if (error == 0) return;
  if (error == ENOMEM)
    throw OutOfMemory(fmt::format("the AMD driver could not {}: it is out of memory", action));
  fail("the AMD driver could not {}: {}", action, text_of(error));
}

int open_node(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) {
    const int error = errno;
    refuse("cannot open {}: {}{}", path, text_of(error),
           error == EACCES ? "; add this user to the group 'render'" : "");
  }
  return descriptor;
}

/// Reserves addresses that the GPU has too, or returns null. An arm64 kernel offers higher ones
/// first, and the driver maps those without complaint, though no wave can reach them.
void* reserve(int64_t bytes) {
  constexpr int attempts = 64;
  constexpr std::uint64_t half = abi::address_limit / 2;
  constexpr std::uint64_t step_after_collision = std::uint64_t{1} << 36;
  static std::atomic<std::uint64_t> next_hint = 0;
  std::uint64_t hint = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    void* begin = mmap(reinterpret_cast<void*>(hint), bytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (begin == MAP_FAILED) break;
    if (address_of(begin) + bytes <= abi::address_limit) return begin;
    munmap(begin, bytes);
    if (attempt > 0) next_hint += step_after_collision;
    hint = half + next_hint.fetch_add(bytes) % half;
  }
  return nullptr;
}

std::uint32_t checked_minor_version() {
  abi::GetVersion version;
  call(abi::get_version, &version, "tell its version");
  if (version.major != abi::major_version || version.minor < abi::oldest_minor_version) {
    refuse("the kernel's KFD interface is {}.{}, and frit needs 1.{} or a later 1.x (Linux 6.1)",
           version.major, version.minor, abi::oldest_minor_version);
  }
  return version.minor;
}

}  // namespace

int try_call(unsigned long request, void* arguments) {
  while (ioctl(kfd, request, arguments) != 0) {
    if (errno != EINTR && errno != EAGAIN) return errno;
  }
  return 0;
}

void call(unsigned long request, void* arguments, const char* action) {
  check(try_call(request, arguments), action);
}

Mapping::Mapping(int64_t bytes) {
  // Aligned addresses let the GPU cover large buffers with few page-table entries.
  constexpr int64_t huge_page_bytes = int64_t{2} << 20;
  const int64_t alignment = bytes >= huge_page_bytes ? huge_page_bytes : abi::page_bytes;
  bytes_ = round_up(std::min<int64_t>(bytes, abi::address_limit), abi::page_bytes);
  reserved_bytes_ = bytes_ + alignment;
  reserved_ = reserve(reserved_bytes_);
  if (reserved_ == nullptr)
    throw OutOfMemory(fmt::format("there are no addresses for {} bytes of GPU memory", bytes));
  begin_ = static_cast<std::byte*>(reserved_) + (0 - address_of(reserved_)) % alignment;
}

Mapping::~Mapping() {
  if (reserved_ != nullptr) munmap(reserved_, reserved_bytes_);
}

void Mapping::share(int descriptor, std::uint64_t offset) {
  if (mmap(begin_, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor,
           static_cast<off_t>(offset)) == MAP_FAILED) {
    fail("the AMD driver could not map memory for the host: {}", text_of(errno));
  }
  // A child of fork has no access to the GPU, and must not keep its memory alive.
  madvise(begin_, bytes_, MADV_DONTFORK);
}

Card& Card::open(const Node& node) {
  static std::mutex mutex;
  static auto& cards = *new std::map<std::uint32_t, std::unique_ptr<Card>>();
  const std::lock_guard lock(mutex);
  std::unique_ptr<Card>& card = cards[node.gpu];
  if (!card) card.reset(new Card(node));
  card->acquire();
  return *card;
}

void Card::acquire() {
  if (acquired_) return;
  if (sysconf(_SC_PAGESIZE) != abi::page_bytes) refuse("amd needs a kernel with pages of 4 KiB");
  if (kfd < 0) kfd = open_node("/dev/kfd");
  const std::uint32_t minor_version = checked_minor_version();
  if (render_node_ < 0) render_node_ = open_node(node_.render_node());
  abi::AcquireVm vm{static_cast<std::uint32_t>(render_node_), node_.gpu};
  const int error = try_call(abi::acquire_vm, &vm);
  if (error == EBUSY)
    refuse("ROCm holds this GPU in this process, and cannot share it; use the device hip");
  check(error, "give this process an address space");
  // It clears the scheduler's state for the process, and is refused once there is a queue.
  if (!runtime_enabled && minor_version >= abi::runtime_enable_minor_version) {
    abi::RuntimeEnable enable;
    call(abi::runtime_enable, &enable, "enable the runtime");
    runtime_enabled = true;
  }
  acquired_ = true;
}

volatile std::uint64_t* Card::doorbell(std::uint64_t offset) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t within = offset % abi::doorbell_page_bytes;
  if (!doorbells_) {
    auto page = std::make_unique<Mapping>(abi::doorbell_page_bytes);
    page->share(kfd, offset - within);
    doorbells_ = std::move(page);
  }
  return reinterpret_cast<volatile std::uint64_t*>(doorbells_->get() + within);
}

void Card::remember(const std::byte* begin, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  ranges_[begin] = begin + bytes;
}

void Card::forget(const std::byte* begin) {
  const std::lock_guard lock(mutex_);
  ranges_.erase(begin);
}

bool Card::holds(const std::byte* begin, const std::byte* end) {
  const std::lock_guard lock(mutex_);
  const auto after = ranges_.upper_bound(begin);
  return after != ranges_.begin() && end <= std::prev(after)->second;
}

}  // namespace frit::device::amd
