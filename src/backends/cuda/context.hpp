#pragma once

#include <optional>

#include "backends/cuda/driver.hpp"

namespace frit::device::cuda {

/// One GPU's primary context, which the host program's own CUDA code shares, with frit's stream and
/// memory pool. Memory, modules and recordings keep it alive.
class Context {
 public:
  /// Uses the caller's stream if one is given, and else makes a stream.
  Context(int device, std::optional<StreamHandle> stream);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Makes the context current on this thread, and restores the one before.
  class Scope {
   public:
    explicit Scope(const Context& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    bool entered_;
  };

  [[nodiscard]] StreamHandle stream() const { return stream_.get(); }
  /// Null if the GPU has no memory pools, as a virtual one may not.
  [[nodiscard]] PoolHandle pool() const { return pool_.get(); }
  /// Waits for the stream. A fault in any kernel before it is reported here.
  void wait() const;

 private:
  std::shared_ptr<OpaqueContext> handle_;
  Owned<StreamHandle> stream_;
  Owned<PoolHandle> pool_;
};

}  // namespace frit::device::cuda
