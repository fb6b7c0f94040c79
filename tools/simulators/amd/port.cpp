#include "amd/port.hpp"

#include <algorithm>

namespace simulator::amd {
namespace {

constexpr int path_bits = 2;
constexpr int timeline_shift = 56;
constexpr std::array path_names{"vector cache", "scalar cache", "instruction cache", "L2"};

std::array<Timeline, 256> timelines;
std::atomic<int> timelines_used = 0;

int take_timeline() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (int index = 0; index < std::ssize(timelines); ++index) {
    if (timelines[index].is_taken.exchange(true)) continue;
    timelines_used = std::max<int>(timelines_used, index + 1);
    return index;
  }
  reject("there are too many queues");
}

int timeline_of(u64 operation) { return static_cast<int>(operation >> timeline_shift); }
u64 number_of(u64 operation) { return (operation & ((u64{1} << timeline_shift) - 1)) >> path_bits; }

void raise(std::atomic<u64>& mark, u64 value) {
  for (u64 old = mark; old < value && !mark.compare_exchange_weak(old, value);) {
  }
}

}  // namespace

Port::Port() : dispatches_(take_timeline()), transfers_(take_timeline()) {}

Port::~Port() {
  drain_dispatches();
  drain_transfers();
  publish();
  for (const int index : {dispatches_, transfers_}) timelines[index].is_taken = false;
}

void Port::begin(int timeline) {
  operation_ = static_cast<u64>(timeline) << timeline_shift | timelines[timeline].started
                                                                  << path_bits;
}

void Port::begin_dispatch() {
  ++timelines[dispatches_].started;
  begin(dispatches_);
}

void Port::begin_transfer() {
  if (!has_transfers_in_flight()) ++timelines[transfers_].started;
  begin(transfers_);
}

void Port::drain_dispatches() {
  raise(timelines[dispatches_].drained, timelines[dispatches_].started);
}
void Port::drain_transfers() {
  raise(timelines[transfers_].drained, timelines[transfers_].started);
}

bool Port::has_transfers_in_flight() const {
  return timelines[transfers_].drained < timelines[transfers_].started;
}

void Port::publish() {
  raise(timelines[dispatches_].published, timelines[dispatches_].started);
  raise(timelines[transfers_].published, timelines[transfers_].drained);
  host_wrote_.fill(true);
}

void Port::invalidate(Path path) {
  host_wrote_[static_cast<int>(path)] = false;
  for (int index = 0; index < timelines_used; ++index) {
    Timeline& timeline = timelines[index];
    const bool is_own = index == dispatches_ || index == transfers_;
    raise(timeline.visible[static_cast<int>(path)], is_own ? timeline.drained : timeline.published);
  }
}

bool Port::has_ended(u64 operation) const {
  const int index = timeline_of(operation);
  const bool is_own = index == dispatches_ || index == transfers_;
  return operation >> path_bits == operation_ >> path_bits ||
         number_of(operation) <= (is_own ? timelines[index].drained : timelines[index].published);
}

// Where other work uses other bytes of the line, the line keeps that work's mark, and so every
// access comes back here.
void Port::check(const Buffer& buffer, Line& line, u64 mask, u64 address, Path path, bool writes) {
  if (writes && !buffer.writable) throw Fault{address, Fault::read_only};
  if (path == Path::instruction && !buffer.executable) throw Fault{address, Fault::no_execute};
  const bool is_being_written = !has_ended(line.written), is_being_read = !has_ended(line.read);
  if (is_being_written && (line.written_bytes & mask) != 0) {
    reject("missing barrier: {:#x} is {} while earlier work may still write it", address,
           writes ? "written" : "read");
  }
  if (writes) {
    if (is_being_read && (line.read_bytes & mask) != 0)
      reject("missing barrier: {:#x} is written while earlier work may still read it", address);
    has_dirty_lines_ = has_dirty_lines_ || buffer.is_cached;
    if (is_being_written || is_being_read) return;
    line.written = operation_;
    line.written_bytes = mask;
    return;
  }
  const int cache = static_cast<int>(path);
  const bool is_stale =
      path != Path::dma && line.written != operation_ &&
      number_of(line.written) > timelines[timeline_of(line.written)].visible[cache];
  if (is_stale && (line.written_bytes & mask) != 0) {
    reject("missing invalidation: the {} may hold {:#x} from before it was written",
           path_names[cache], address);
  }
  if (buffer.is_shared && !trusts_host_) {
    const bool is_stale_near = path != Path::dma && host_wrote_[cache];
    if (is_stale_near || (buffer.is_cached && host_wrote_.back())) {
      reject("missing invalidation: the {} may hold {:#x} from before the host wrote it",
             is_stale_near ? path_names[cache] : path_names.back(), address);
    }
  }
  const bool is_own = line.read >> path_bits == operation_ >> path_bits;
  if (is_being_read || is_own) line.read_bytes |= mask;
  if (is_being_read || is_being_written || is_stale) return;
  if (!is_own) line.read_bytes = mask;
  line.read = operation_ | static_cast<u64>(path);
}

Buffer& Port::find(u64 address, u64 bytes) {
  auto found = std::ranges::find_if(recent_, [&](const std::shared_ptr<Buffer>& buffer) {
    return buffer && buffer->holds(address, 1) && buffer->is_mapped;
  });
  if (found == recent_.end()) {
    *--found = std::static_pointer_cast<Buffer>(gpu().memory.find(address));
    if (!*found) throw Fault{address, Fault::not_present};
  }
  std::rotate(recent_.begin(), found, found + 1);
  Buffer& buffer = *recent_[0];
  if (!buffer.holds(address, bytes)) throw Fault{buffer.address + buffer.bytes, Fault::not_present};
  return buffer;
}

std::byte* Port::direct(u64 address, u64 bytes, bool writes, bool executes) {
  const Buffer& buffer = find(address, bytes);
  if (writes && !buffer.writable) throw Fault{address, Fault::read_only};
  if (executes && !buffer.executable) throw Fault{address, Fault::no_execute};
  return buffer.storage->get() + (address - buffer.address);
}

}  // namespace simulator::amd
