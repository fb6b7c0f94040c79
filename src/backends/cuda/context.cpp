#include "backends/cuda/context.hpp"

#include <algorithm>

namespace frit::device::cuda {
namespace {

/// Freed memory that the pool keeps, so that a call's outputs cost no trip to the kernel driver.
std::uint64_t bytes_to_retain(int device) {
  constexpr std::uint64_t most = std::uint64_t{8} << 30;
  std::size_t total = 0;
  driver().check(driver().device_bytes(&total, device), "describe the GPU");
  return std::min<std::uint64_t>(total / 8, most);
}

std::shared_ptr<OpaqueContext> retain(int device) {
  ContextHandle handle = nullptr;
  driver().check(driver().context_retain(&handle, device), "open the GPU");
  return {handle, [device](ContextHandle) { driver().context_release(device); }};
}

}  // namespace

Context::Context(int device, std::optional<StreamHandle> stream)
    : handle_(retain(device)),
      stream_(stream.value_or(nullptr),
              stream ? +[](StreamHandle) { return success; } : driver().stream_destroy),
      pool_(nullptr, driver().pool_destroy) {
  const Driver& api = driver();
  const Scope scope(*this);
  if (!stream) {
    api.check(api.stream_create(&stream.emplace(), stream_non_blocking), "create a stream");
    stream_.reset(*stream);
  }
  if (attribute_of(device, Attribute::has_memory_pools) == 0) return;
  PoolHandle pool = nullptr;
  const PoolProperties properties{.location = device};
  api.check(api.pool_create(&pool, &properties), "create a memory pool");
  pool_.reset(pool);
  std::uint64_t threshold = bytes_to_retain(device);
  api.check(api.pool_set(pool, pool_release_threshold, &threshold), "set up the memory pool");
}

Context::~Context() {
  const Scope scope(*this);
  driver().stream_wait(stream());
  pool_.reset();
  stream_.reset();
}

void Context::wait() const {
  const Scope scope(*this);
  driver().check(driver().stream_wait(stream()), "finish the queued work");
}

// Destructors enter a scope too, so a failure is left for the next driver call to report.
Context::Scope::Scope(const Context& context)
    : entered_(driver().context_push(context.handle_.get()) == success) {}

Context::Scope::~Scope() {
  ContextHandle popped = nullptr;
  if (entered_) driver().context_pop(&popped);
}

}  // namespace frit::device::cuda
