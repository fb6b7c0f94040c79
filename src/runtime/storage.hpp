#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "device/device.hpp"
#include "ir/layout.hpp"
#include "ir/node.hpp"
#include "runtime/verdicts.hpp"

namespace frit::runtime {

using Shape = std::vector<int64_t>;

/// Where the elements of an evaluated tensor are. frit's own memory is row-major.
struct Storage {
  device::Memory memory;
  DType dtype = f32;
  Shape shape;
  Shape strides;  ///< none for row-major
  ir::Extent extent;
  bool wrapped = false;       ///< other code owns the memory or shares it, and may change it
  bool read_at_once = false;  ///< wrapped, and a plain operation must not read it later
  bool read_only = false;
  bool image = false;  ///< wrapped, and only kernels that were compiled for an image can reach it
  Doubt doubt;
};

/// A claim on the elements of a Storage. Its holders are the tensors that have these elements, the
/// lazy expressions that will read them, and the calls that are reading them. frit changes its own
/// memory only through the sole claim on it, and reuses it only when there is none: copy-on-write.
class Share {
  /// A Storage with the count of its owners.
  struct Ledger {
    Storage storage;
    std::atomic<int> holds{0};  ///< `claim` for each Share, and `keep` if there is a Keeper
    std::mutex mutex;           ///< guards `node`
    std::weak_ptr<const ir::Node> node;
  };
  static constexpr int keep = 1, claim = 2;

 public:
  /// Keeps the memory of a Share, but claims nothing. There is at most one for each Storage.
  class Keeper {
   public:
    explicit Keeper(const Share& share) : ledger_(hold(share.ledger_, keep)) {}
    Keeper(Keeper&& other) noexcept : ledger_(std::exchange(other.ledger_, nullptr)) {}
    Keeper& operator=(Keeper&& other) noexcept {
      std::swap(ledger_, other.ledger_);
      return *this;
    }
    ~Keeper() { let_go(ledger_, keep); }

    [[nodiscard]] bool is_claimed() const {
      return ledger_->holds.load(std::memory_order_acquire) != keep;
    }
    Storage& operator*() const { return ledger_->storage; }
    /// The first claim. With none, no other thread can reach the count.
    [[nodiscard]] Share reclaim() const {
      ledger_->holds.store(keep + claim, std::memory_order_relaxed);
      Share share;
      share.ledger_ = ledger_;
      return share;
    }

   private:
    Ledger* ledger_;
  };

  Share() = default;
  explicit Share(Storage storage) : ledger_(new Ledger{std::move(storage), claim}) {}
  Share(const Share& other) : ledger_(hold(other.ledger_, claim)) {}
  Share(Share&& other) noexcept : ledger_(std::exchange(other.ledger_, nullptr)) {}
  Share& operator=(Share other) noexcept {
    std::swap(ledger_, other.ledger_);
    return *this;
  }
  ~Share() { let_go(ledger_, claim); }

  explicit operator bool() const { return ledger_ != nullptr; }
  Storage& operator*() const { return ledger_->storage; }
  Storage* operator->() const { return &ledger_->storage; }

  /// Whether nothing else has a claim, so that a change to the elements is seen by the holder
  /// alone.
  [[nodiscard]] bool is_sole() const {
    return ledger_->holds.load(std::memory_order_acquire) / claim == 1;
  }
  /// The input node through which expressions read these elements. It has a claim of its own, and
  /// is the same node for as long as any expression keeps it.
  [[nodiscard]] ir::Value node() const;
  [[nodiscard]] bool has_lazy_readers() const;

 private:
  static Ledger* hold(Ledger* ledger, int amount) {
    if (ledger != nullptr) ledger->holds.fetch_add(amount, std::memory_order_relaxed);
    return ledger;
  }
  static void let_go(Ledger* ledger, int amount) {
    if (ledger != nullptr && ledger->holds.fetch_sub(amount, std::memory_order_acq_rel) == amount)
      destroy(ledger);
  }
  static void destroy(Ledger* ledger);

  Ledger* ledger_ = nullptr;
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
/// Throws IndexError if the call that made the elements had an index out of range.
ir::Array download(device::Device& device, const Storage& storage);

}  // namespace frit::runtime
