#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "device/device.hpp"
#include "ir/layout.hpp"
#include "ir/node.hpp"

namespace frit::runtime {

using Shape = std::vector<int64_t>;

/// Where the elements of an evaluated tensor are. frit's own memory is row-major.
struct Storage {
  device::Memory memory;
  DType dtype = f32;
  Shape shape;
  Shape strides;  ///< none for row-major
  ir::Extent extent;
  bool wrapped = false;  ///< other code owns the memory or shares it, and may change it
  bool read_only = false;
  bool image = false;  ///< wrapped, and only kernels that were compiled for an image can reach it
};

/// A claim on the elements of a Storage. Its holders are the tensors that have these elements, the
/// lazy expressions that will read them, and the calls that are reading them. frit changes its own
/// memory only through the sole claim on it, and reuses it only when there is none: copy-on-write.
class Share {
 public:
  /// A Storage with the count of its claims. Holding one keeps the memory but claims nothing.
  class Ledger {
   public:
    explicit Ledger(Storage first) : storage(std::move(first)) {}
    [[nodiscard]] bool is_claimed() const { return shares_.load(std::memory_order_acquire) > 0; }

    Storage storage;

   private:
    friend class Share;
    std::atomic<int> shares_{0};
    std::mutex mutex_;  ///< guards `node_`
    std::weak_ptr<const ir::Node> node_;
  };

  Share() = default;
  explicit Share(Storage storage) : Share(std::make_shared<Ledger>(std::move(storage))) {}
  explicit Share(std::shared_ptr<Ledger> ledger) : ledger_(std::move(ledger)) {
    if (ledger_) ledger_->shares_.fetch_add(1, std::memory_order_relaxed);
  }
  Share(const Share& other) : Share(other.ledger_) {}
  Share(Share&&) noexcept = default;
  Share& operator=(Share other) noexcept {
    ledger_.swap(other.ledger_);
    return *this;
  }
  ~Share() {
    if (ledger_) ledger_->shares_.fetch_sub(1, std::memory_order_release);
  }

  explicit operator bool() const { return ledger_ != nullptr; }
  Storage& operator*() const { return ledger_->storage; }
  Storage* operator->() const { return &ledger_->storage; }

  /// Whether nothing else has a claim, so that a change to the elements is seen by the holder
  /// alone.
  [[nodiscard]] bool is_sole() const {
    return ledger_->shares_.load(std::memory_order_acquire) == 1;
  }
  /// The input node through which expressions read these elements. It has a claim of its own, and
  /// is the same node for as long as any expression keeps it.
  [[nodiscard]] ir::Value node() const;
  [[nodiscard]] bool has_lazy_readers() const;

 private:
  std::shared_ptr<Ledger> ledger_;
};

/// The claim behind a node from Share::node, or null for any other node.
inline const Share* share_of(const ir::Value& node) {
  return static_cast<const Share*>(node->binding.get());
}

/// Whether two tensors may have a byte in common. Planes and columns that interleave do not.
bool may_collide(const Storage& a, const Storage& b);
/// Refuses wrapped memory that must not be written.
void require_writable(const Storage& output);
/// Refuses two outputs of one call that may collide.
void require_apart(const Storage& output, const Storage& other);

Storage allocate_storage(device::Device& device, DType dtype, Shape shape);
/// New memory with the same bytes and strides.
Storage copy_of(device::Device& device, const Storage& storage);
Storage upload(device::Device& device, const ir::Array& array);
ir::Array download(device::Device& device, const Storage& storage);

}  // namespace frit::runtime
