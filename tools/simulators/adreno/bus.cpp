#include "adreno/bus.hpp"

#include <algorithm>

namespace simulator::adreno {
namespace {

/// Marks the stamps of the command processor, and makes them the greatest.
constexpr u32 direct = 1U << 31;

u32 latest_number = 1;

u32 latest(const u32* stamps, u64 count) {
  u32 result = 0;
  for (u64 i = 0; i < count; ++i) result = std::max(result, stamps[i]);
  return result;
}

}  // namespace

Bus::Bus() : now_(latest_number) {}

/// Hardware would log the page fault and carry on, with zeros.
Object& Bus::find(u64 address, u64 bytes) {
  for (const std::shared_ptr<Object>& object : recent_) {
    if (object && object->holds(address, bytes) && object->is_mapped) return *object;
  }
  std::shared_ptr<Object> object = object_at(address);
  if (!object || !object->holds(address, bytes))
    reject("a page fault: {} bytes at {:#x} are not mapped", bytes, address);
  return *(recent_[oldest_++ % recent_.size()] = std::move(object));
}

Bus::Place Bus::locate(u64 address, u64 bytes, bool writes) {
  Object& object = find(address, bytes);
  if (writes && !object.writable) reject("a page fault: {:#x} is read-only", address);
  if (object.stamps == nullptr)
    object.stamps = static_cast<u32*>(std::calloc(2 * object.bytes, sizeof(u32)));
  const u64 offset = address - object.address;
  return {object.storage->get() + offset, object.stamps + offset,
          object.stamps + object.bytes + offset};
}

const std::byte* Bus::fetch(u64 address, u64 bytes) {
  const Object& object = find(address, bytes);
  return object.storage->get() + (address - object.address);
}

void Bus::start_dispatch() {
  if (!has_invalidated_)
    reject("a dispatch could read stale memory: the submission has not invalidated the caches");
  last_dispatch_ = ++now_;
}

const std::byte* Bus::read(u64 address, u32 bytes, bool samples) {
  const Place place = locate(address, bytes, false);
  if (latest(place.writers, bytes) > start_) {
    for (u32 i = 0; i < bytes; ++i) {
      const u32 writer = place.writers[i] & ~direct;
      const bool is_direct = (place.writers[i] & direct) != 0;
      if (!is_direct && writer > idle_ && writer != now_)
        reject("a race: a dispatch reads {:#x}, which one that may still run writes", address);
      if ((samples || is_direct) && writer > invalidated_)
        reject("a stale read of {:#x}: the caches were not invalidated after its write", address);
    }
  }
  for (u32 i = 0; i < bytes; ++i)
    place.readers[i] = place.readers[i] > idle_ ? place.readers[i] : now_;
  return place.data;
}

const std::byte* Bus::load(u64 address, u32 bytes) { return read(address, bytes, false); }
const std::byte* Bus::sample(u64 address, u32 bytes) { return read(address, bytes, true); }

std::byte* Bus::store(u64 address, u32 bytes) {
  const Place place = locate(address, bytes, true);
  const auto may_run = [&](u32 stamp) { return (stamp & ~direct) > idle_ && stamp != now_; };
  for (u32 i = 0; i < bytes; ++i) {
    if (may_run(place.writers[i]) || may_run(place.readers[i]))
      reject("a race: a dispatch writes {:#x}, which work that may still run uses", address);
    place.writers[i] = now_;
  }
  last_store_ = now_;
  return place.data;
}

const std::byte* Bus::read_directly(u64 address, u64 bytes) {
  if (front_ < std::max(last_dispatch_, start_))
    reject("the command processor reads memory without having waited for earlier work");
  const Place place = locate(address, bytes, false);
  for (u64 i = 0; i < bytes; ++i) {
    if (place.writers[i] > flushed_ && (place.writers[i] & direct) == 0)
      reject("the command processor reads {:#x}, which has not been flushed", address + i);
  }
  return place.data;
}

std::byte* Bus::write_directly(u64 address, u64 bytes) {
  if (!is_idle()) reject("the command processor writes memory while a dispatch may still run");
  const Place place = locate(address, bytes, true);
  ++now_;
  if (unfinished_write_ == 0) unfinished_write_ = now_;
  std::fill_n(place.writers, bytes, now_ | direct);
  return place.data;
}

void Bus::invalidate() {
  invalidated_ = unfinished_write_ == 0 ? now_ : unfinished_write_ - 1;
  has_invalidated_ = true;
}

void Bus::finish() const {
  if (last_store_ > flushed_) reject("the submission ends with results that have not been flushed");
  if (!is_idle() || unfinished_write_ != 0)
    reject("the submission ends without waiting for its work");
}

}  // namespace simulator::adreno
