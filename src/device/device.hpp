#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "target/target.hpp"
#include "target/tensor_map.hpp"

/// What a back end's driver offers: memory, code and recorded launches. It knows nothing of
/// tensors.
namespace frit::device {

/// Device memory; get() is the address that kernels see. It is released with the last copy, once
/// the work submitted until then has completed.
using Memory = std::shared_ptr<std::byte>;

/// A number that a submission may change: slots[slot] + offset, or just `offset` without a slot.
struct Word {
  int slot = -1;
  std::int64_t offset = 0;

  [[nodiscard]] std::int64_t resolve(std::span<const std::int64_t> slots) const {
    return slot < 0 ? offset : slots[slot] + offset;
  }
};

/// Loaded machine code.
class Module {
 public:
  virtual ~Module() = default;
  /// The bytes of each parameter of a function, where the code tells.
  [[nodiscard]] virtual std::optional<std::vector<int>> parameter_sizes(
      const std::string& /*function*/) const {
    return std::nullopt;
  }
};

/// A point in a device's queue.
class Event {
 public:
  virtual ~Event() = default;
  virtual void wait() = 0;
  /// Waits for this event and for `start`, and returns the time between them.
  virtual double seconds_since(Event& start) = 0;
  [[nodiscard]] virtual void* native() const = 0;
};

/// An estimate of a launch's time in arithmetic operations: `fixed`, plus `each` times the product
/// of the extents.
struct Work {
  double fixed = 0, each = 0;
  std::vector<Word> extents;
};

struct Launch {
  int module = 0;  ///< the position among the modules given to Device::record
  std::string function;
  std::vector<Word> arguments;  ///< addresses, then sizes; 64 bits each
  std::array<Word, 3> grid;     ///< may resolve to 0, for no work
  std::array<int, 3> block{1, 1, 1};
  std::int64_t shared_bytes = 0;
  /// The earlier launches that must have completed, for their results or for memory reuse, leaving
  /// out some that the others imply. Running in list order always satisfies it.
  std::vector<int> after;
  std::vector<TensorMap<Word>> tensor_maps;  ///< passed by value after `arguments`
  /// Whether the kernel waits for `after` by itself, so that it may be started before they end.
  bool starts_early = false;
  Work work;  ///< only for a device that has_watchdog(); a plan does not store it
};

/// Launches made ready for replay. One thread uses a recording at a time.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Queues the launches behind earlier work on the device. Allocates nothing.
  virtual void submit(std::span<const std::int64_t> slots) = 0;
  /// Runs the launches, waits, and returns the seconds that each took.
  virtual std::vector<double> profile(std::span<const std::int64_t> slots) = 0;
};

/// One processor with one queue. All calls are safe from several threads. Work runs in the order in
/// which it was queued.
class Device {
 public:
  virtual ~Device() = default;
  [[nodiscard]] virtual std::string name() const = 0;         ///< such as "cpu" or "cuda:0"
  [[nodiscard]] virtual std::string description() const = 0;  ///< names the hardware
  [[nodiscard]] virtual const Target& target() const = 0;
  /// Whether device addresses are host addresses.
  [[nodiscard]] virtual bool is_host() const = 0;
  /// Whether `load` runs the driver's compiler, so that it pays to load modules side by side.
  [[nodiscard]] virtual bool compiles_on_load() const { return false; }
  /// Whether Recording::profile gives the median of several runs, so that one call is enough.
  [[nodiscard]] virtual bool profile_is_median() const { return false; }
  /// Whether the system ends a submission that runs for long, so that a recording makes several.
  [[nodiscard]] virtual bool has_watchdog() const { return false; }

  /// New memory, uninitialised and aligned to at least 64 bytes. Throws OutOfMemory.
  virtual Memory allocate(std::int64_t bytes) = 0;
  /// A little memory that kernels write and the host reads in place after `wait`, at the same
  /// address. Nothing if the device has none such.
  virtual Memory allocate_visible(std::int64_t /*bytes*/) { return nullptr; }
  /// Maps the caller's bytes [address + begin, address + end) with no copy, or refuses. `release`
  /// may be empty; it is called once the memory is dropped and the work until then has completed.
  virtual Memory import(void* address, std::int64_t begin, std::int64_t end,
                        std::function<void()> release) = 0;
  /// Maps the whole of a dma-buf of `bytes`, or gives nothing if the device has no way to. The
  /// descriptor stays the caller's.
  virtual Memory import_dma_buf(int /*descriptor*/, std::int64_t /*bytes*/) { return nullptr; }
  /// Copies from the host, whose memory may be reused on return.
  virtual void upload(std::byte* to, const void* from, std::int64_t bytes) = 0;
  /// Copies to the host, once the work queued before has completed.
  virtual void download(void* to, const std::byte* from, std::int64_t bytes) = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::int64_t bytes) = 0;

  virtual std::shared_ptr<Module> load(std::string_view binary) = 0;
  virtual std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                            std::vector<Launch> launches) = 0;
  virtual void wait() = 0;

  /// Marks the work queued so far or, given the driver's handle, refers to the caller's event.
  virtual std::shared_ptr<Event> event(void* native) = 0;
  /// Puts later work behind an event of any device.
  virtual void wait_for(Event& event) = 0;
  /// The same processor with another queue: the caller's, or else a new one.
  virtual std::shared_ptr<Device> on_stream(std::optional<void*> native) = 0;
  [[nodiscard]] virtual void* stream() const = 0;
  /// Has `watcher` called with the decoded packets of each submission. False if frit does not write
  /// this device's packets itself.
  virtual bool watch_packets(const std::function<void(std::string_view)>& /*watcher*/) {
    return false;
  }
};

}  // namespace frit::device
