#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

namespace frit::runtime {

/// Keeps the entries that were used most recently. Any thread may use it, and an entry that leaves
/// it stays valid for those that hold it. No entry is made or destroyed under its lock.
template <class Entry>
class LruCache {
 public:
  using Pointer = std::shared_ptr<Entry>;

  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// The most recently used entry that `matches`, or null.
  template <class Predicate>
  Pointer find(const Predicate& matches) {
    const std::scoped_lock lock(mutex_);
    return promote(matches);
  }

  /// Adds `entry` and returns it, unless another thread has added one that `matches` meanwhile.
  template <class Predicate>
  Pointer add(Pointer entry, const Predicate& matches) {
    Entries evicted;
    const std::scoped_lock lock(mutex_);
    if (Pointer earlier = promote(matches)) return earlier;
    entries_.push_front(entry);
    if (entries_.size() > capacity_) evicted.splice(evicted.end(), entries_, --entries_.end());
    return entry;
  }

  template <class Predicate>
  void erase_if(const Predicate& matches) {
    Entries evicted;
    const std::scoped_lock lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (matches(**entry)) evicted.splice(evicted.end(), entries_, entry);
    }
  }

  /// The entry that was used last, or null.
  Pointer newest() {
    return find([](const Entry& /*entry*/) { return true; });
  }

 private:
  using Entries = std::list<Pointer>;

  template <class Predicate>
  Pointer promote(const Predicate& matches) {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const Pointer& entry) { return matches(*entry); });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return *found;
  }

  const std::size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  ///< the most recently used first
};

}  // namespace frit::runtime
