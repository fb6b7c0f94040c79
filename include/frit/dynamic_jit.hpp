#pragma once

#include <frit/jit.hpp>
#include <span>

namespace frit {

/// `jit` for a function whose parameters are known only at run time, as in another language's
/// bindings. Copies share their traces, and threads may call it as they may a Jit.
class DynamicJit {
 public:
  /// A tensor or, if that is null, a run-time scalar.
  struct Argument {
    const Tensor* tensor = nullptr;
    DType dtype = f32;
    alignas(8) std::array<std::byte, 8> scalar{};
    /// The tensor is a slice with no name, so that a function which assigns to it is refused.
    bool loses_writes = false;
    int parameter = -1;  ///< the one that holds it, for open axes; by default its own position
  };

  struct Results {
    std::vector<Tensor> tensors;
    std::shared_ptr<const void> structure;  ///< the caller's; each replay gives it back
  };

  explicit DynamicJit(const JitOptions& options = {});
  /// For a single call. Its code is kept with that of plain evaluation, for an equal program.
  static DynamicJit once();

  /// Replays the trace for these arguments and this `key`, which stands for all else that the
  /// function depends on. If there is none, calls `function` with one tensor per argument.
  /// `check` gets the trace's structure before the plan runs, and may throw to refuse the call.
  Results operator()(std::span<const Argument> arguments, std::string_view key,
                     const std::function<Results(const std::vector<Tensor>&)>& function,
                     const std::function<void(const void*)>& check = nullptr) const;

  void save(const std::string& path, const PlanOptions& options = {}) const;
  [[nodiscard]] std::string to_bytes(const PlanOptions& options = {}) const;

 private:
  std::shared_ptr<detail::JitState> state_;
};

}  // namespace frit
