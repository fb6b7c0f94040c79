#pragma once

#include <shared_mutex>

#include "runtime/lru_cache.hpp"
#include "runtime/routine.hpp"

namespace frit::runtime {

/// What a function does for one signature: the shapes of its inputs, and whatever else decides its
/// graph. Plain evaluation, jit and models each derive from it, to keep their routines.
struct Specialization {
  explicit Specialization(std::string key) : signature(std::move(key)) {}
  virtual ~Specialization() = default;

  const std::string signature;
};

/// A tensor program and everything that is compiled from it. Plain evaluation, jit, ONNX models and
/// plans are four ways to get graphs for one. It owns what their calls share: the options, the
/// cache of specialisations, the packed weights and the arenas. Any thread may use it.
class Function {
 public:
  /// An `evaluator` runs unrelated graphs, and so does not keep the memory of their results.
  enum class Kind : std::uint8_t { evaluator, jit, model };

  Function(CompileOptions options, Kind kind);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] const CompileOptions& options() const { return options_; }
  LruCache<Specialization>& cache() { return cache_; }

  /// The specialisation for a signature. If there is none, `make` gives it.
  template <class Derived, class Make>
  std::shared_ptr<Derived> specialize(std::string_view signature, const Make& make) {
    const auto matches = [&](const Specialization& known) { return known.signature == signature; };
    std::shared_ptr<Specialization> found = cache_.find(matches);
    if (!found) found = cache_.add(make(), matches);
    return std::static_pointer_cast<Derived>(std::move(found));
  }

  /// A new routine for a graph that has no bindings. It must not outlive the function.
  std::shared_ptr<Routine> make_routine(const std::shared_ptr<device::Device>& device,
                                        ir::Graph graph, Routine::Traits traits = {});
  /// The routine of an equal graph if there is one, and else a new one. Comparing graphs reads all
  /// their constants.
  std::shared_ptr<Routine> shared_routine(const std::shared_ptr<device::Device>& device,
                                          ir::Graph graph, Routine::Traits traits = {});

  /// Makes calls take turns from now on, since some change tensors that others read.
  void note_state() { has_state_ = true; }

  /// The right to run. Calls share it until the function has state.
  class Turn {
   public:
    explicit Turn(Function& function);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    std::shared_mutex* mutex_;
    bool exclusive_;
  };

 private:
  const CompileOptions options_;
  const Kind kind_;
  std::shared_mutex turns_;
  std::atomic<bool> has_state_{false};
  std::mutex mutex_;  ///< guards the next two
  std::map<const device::Device*, std::weak_ptr<Routine::Workspace>> workspaces_;
  std::map<std::pair<const device::Device*, Digest>, std::weak_ptr<Routine>> routines_;
  LruCache<Specialization> cache_;
};

}  // namespace frit::runtime
