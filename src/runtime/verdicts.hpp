#pragma once

#include <bitset>
#include <mutex>

#include "device/device.hpp"
#include "ir/check.hpp"

namespace frit::runtime {

/// The statuses of the calls with checks on one stream of a GPU. Such a call returns before its
/// status is known, so its results carry a Doubt, which passes to all that is computed from them.
/// The statuses are fetched when elements in doubt are read, and after each round of calls.
class Verdicts {
  struct Faults;

 public:
  static constexpr int calls_per_round = 256;

  /// The calls whose checks must have held for some elements to be right.
  struct Doubt {
    Verdicts* verdicts = nullptr;  ///< null for no doubt
    std::shared_ptr<Faults> faults;
    std::uint64_t round = 0;
    std::bitset<calls_per_round> calls;
    /// Whether a fault stops counting once it has been thrown, so that state stays usable.
    bool lapses = false;

    explicit operator bool() const { return verdicts != nullptr; }
    /// Waits for the calls, and throws IndexError if a check of one failed.
    void settle() const {
      if (verdicts != nullptr) verdicts->settle(*this);
    }
  };

  /// One call. Others that need a verdict wait while it is being queued.
  class Entry {
   public:
    explicit Entry(Verdicts& verdicts);

    /// Takes over the doubt of an input. Throws IndexError if that is known to be wrong.
    void inherit(const Doubt& input);
    /// Where the call is to write its status.
    [[nodiscard]] std::byte* address() const;
    /// Says that the call has been queued, and will write one.
    void commit(std::shared_ptr<const ir::Checks> checks, const ir::SymbolValues& symbols);
    /// Of the call's results.
    [[nodiscard]] Doubt doubt() const;

   private:
    Verdicts& verdicts_;
    std::unique_lock<std::mutex> lock_;
    std::bitset<calls_per_round> calls_;
  };

  explicit Verdicts(device::Device& device);

 private:
  struct Fault {
    std::uint64_t round;
    int call;
    std::string message;
    bool was_thrown = false;
  };
  /// Those of a run of rounds, which ends with the first round that has any.
  struct Faults : std::vector<Fault> {};
  struct Call {
    std::shared_ptr<const ir::Checks> checks;
    ir::SymbolValues symbols;
  };

  void settle(const Doubt& doubt);
  /// Learns the statuses of all calls so far. It gives up the lock while it waits for them.
  void fetch(std::unique_lock<std::mutex>& lock);
  [[nodiscard]] std::bitset<calls_per_round> open_calls(const Doubt& doubt) const;
  static void throw_if_wrong(const Doubt& doubt);

  device::Device& device_;
  std::mutex mutex_;  ///< guards the rest, and every Fault
  device::Memory statuses_;
  bool is_visible_ = false;  ///< whether the host reads them in place
  std::vector<Call> calls_;
  std::uint64_t round_ = 0;
  int queued_ = 0, fetched_ = 0;  ///< calls of this round
  std::shared_ptr<Faults> faults_;
};

using Doubt = Verdicts::Doubt;

}  // namespace frit::runtime
