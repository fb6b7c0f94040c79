#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/amd/kfd_abi.hpp"
#include "backends/amd/topology.hpp"

namespace frit::device::amd {

inline std::uint64_t address_of(const volatile void* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

/// Makes an ioctl on /dev/kfd, again if a signal interrupts it. Returns 0 or an errno.
int try_call(unsigned long request, void* arguments);
/// Makes an ioctl on /dev/kfd, and throws if it fails. `action` completes "the AMD driver could not
/// ...".
void call(unsigned long request, void* arguments, const char* action);

/// A range of the process's addresses, which is also where the GPU sees it.
class Mapping {
 public:
  /// Reserves addresses, followed by a page that stays unmapped so that an overrun faults.
  explicit Mapping(std::int64_t bytes);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  /// Lets the host read and write a file's pages there.
  void share(int descriptor, std::uint64_t offset);
  /// Keeps the addresses reserved for good.
  void abandon() { reserved_ = nullptr; }
  [[nodiscard]] std::byte* get() const { return begin_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

 private:
  std::int64_t bytes_, reserved_bytes_;
  void* reserved_;
  std::byte* begin_;
};

/// One GPU. The kernel ties its address space to the process for good, so a Card is never closed.
class Card {
 public:
  /// The card of a node, opened on first use. After a failure, the next call carries on where this
  /// one stopped.
  static Card& open(const Node& node);

  [[nodiscard]] const Node& node() const { return node_; }
  [[nodiscard]] int render_node() const { return render_node_; }
  /// The register for the offset that creating a queue gave.
  volatile std::uint64_t* doorbell(std::uint64_t offset);

  /// Notes a range of memory as one that callers may wrap.
  void remember(const std::byte* begin, std::int64_t bytes);
  void forget(const std::byte* begin);
  [[nodiscard]] bool holds(const std::byte* begin, const std::byte* end);

 private:
  explicit Card(const Node& node) : node_(node) {}
  void acquire();

  Node node_;
  int render_node_ = -1;
  bool acquired_ = false;
  std::mutex mutex_;
  std::unique_ptr<Mapping> doorbells_;
  std::map<const std::byte*, const std::byte*> ranges_;
};

}  // namespace frit::device::amd
