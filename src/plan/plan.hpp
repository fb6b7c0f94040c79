#pragma once

#include "device/device.hpp"
#include "ir/kernel.hpp"
#include "plan/steps.hpp"
#include "plan/weights.hpp"
#include "support/error.hpp"

#include <frit/error.hpp>

namespace frit::plan {

/// What reports say about one launch.
struct KernelInfo {
  std::string name;
  std::vector<std::string> origins;  ///< source operators
  int64_t flops = 0;                 ///< with every size at its typical value
  int64_t bytes = 0;                 ///< read and written, each element once
  std::vector<int> producers;        ///< the launches whose results it reads
  Digest tuning_key;
  ir::Exprs extents;        ///< the open ones, whose product `flops` grows with
  ir::Expr open_bytes = 0;  ///< of the buffers with open sizes that it touches whole
};

/// What a kernel did in one run of a plan, over all its launches.
struct KernelRun {
  int64_t launches = 0;
  double seconds = 0, flops = 0, bytes = 0;
};
using Profile = std::vector<KernelRun>;

/// A node's value in an output, or in the arena of a plan that keeps its intermediates.
struct Probe {
  int launch = 0;  ///< the last that writes it
  ir::Buffer buffer;
  int64_t offset = 0;
  int block = -1;  ///< if it lies in one of the arena's blocks
};

/// A temporary, from the first launch that uses it to the last.
struct Temporary {
  int first = 0, last = 0;
  ir::Expr bytes;
};

/// A compiled program, not yet tied to a device. It is either one list of launches, or a tree of
/// steps whose `parts` are such lists. The slots of a list are, in order: the arena, the weights,
/// the inputs, the outputs, `blocks` and `sizes`.
struct Plan {
  Target target;
  int inputs = 0;
  int outputs = 0;  ///< with the status, which is the last one if there are checks
  ir::Checks checks;
  ir::Exprs sizes;          ///< expressions of symbols that launches need
  int64_t arena_bytes = 0;  ///< for the temporaries of known sizes
  ir::Exprs blocks;         ///< the bytes of each block of memory for the other temporaries
  ir::Exprs reach;          ///< see ir::Reach
  bool is_narrow = false;   ///< whether the code holds only while that is within ir::narrow_reach
  ir::Expr trips = 0;       ///< of any thread's loops, where they could pass Target::loop_trips
  /// How to compute the block of weights. A plan from a file has the block itself instead.
  Weights packing;
  ir::Array weights;
  std::vector<std::string> sources;  ///< one per binary
  std::vector<std::string> binaries;
  std::vector<device::Launch> launches;
  std::vector<KernelInfo> kernels;  ///< one per launch
  std::vector<Probe> probes;
  /// Only in a plan without binaries, which is for people: each launch's kernel as text, and the
  /// temporaries.
  std::vector<std::string> kernel_texts;
  std::vector<Temporary> temporaries;

  std::vector<Plan> parts;
  Steps steps;
  int registers = 0;
};

/// The lists of launches in a plan: its parts, or itself.
template <class AnyPlan>
std::span<AnyPlan> lists_of(AnyPlan& plan) {
  return plan.parts.empty() ? std::span<AnyPlan>(&plan, 1) : std::span<AnyPlan>(plan.parts);
}

/// A run needs code with 64-bit indices. It has changed none of its inputs and outputs.
class NeedsWideIndices : public InputError {
 public:
  NeedsWideIndices() : InputError("a tensor is too large for 32-bit indices") {}
};

[[noreturn]] inline void refuse_long_loops(int limit) {
  refuse(
      "a kernel may loop {} times in one thread, where lavapipe before Mesa 25, which the target "
      "allows for, silently stops; use a newer Mesa or another device",
      limit);
}

constexpr int arena_slot = 0;
constexpr int weights_slot = 1;
constexpr int first_argument_slot = 2;
/// Of a launch that has no code. Its function is "start", with the words of a ranks::Transfer as
/// its arguments, or "await" for the oldest transfer that is under way.
constexpr int collective_module = -1;

/// A program ready to run on a device. Calls from several threads run side by side.
class Executable {
 public:
  virtual ~Executable() = default;
  /// Queues one run. `addresses` are the inputs, then the outputs, laid out as compiled for. The
  /// address of the status may follow; without it the status is dropped.
  virtual void run(std::span<std::byte* const> addresses, const ir::SymbolValues& symbols) = 0;
  /// For a graph that binds symbols, which this adds to `symbols`. It calls `allocate` once they
  /// are known, to have the addresses of the late outputs filled in. `run` drops those outputs.
  virtual void run_and_bind(std::span<std::byte* const> addresses, ir::SymbolValues& symbols,
                            const std::function<void()>& allocate) {
    allocate();
    run(addresses, symbols);
  }
  /// Runs once, waits, and returns what each of kernels() did.
  virtual Profile profile(std::span<std::byte* const> addresses,
                          const ir::SymbolValues& symbols) = 0;
  [[nodiscard]] virtual const std::vector<KernelInfo>& kernels() const = 0;
  /// Whether a run reads from the device before it ends.
  [[nodiscard]] virtual bool waits() const { return false; }
  /// What the status reports on, or null if there is none.
  [[nodiscard]] const std::shared_ptr<const ir::Checks>& checks() const { return checks_; }

 protected:
  explicit Executable(const ir::Checks& checks = {})
      : checks_(checks.empty() ? nullptr : std::make_shared<const ir::Checks>(checks)) {}

 private:
  std::shared_ptr<const ir::Checks> checks_;
};

}  // namespace frit::plan
