#pragma once

#include <cstring>
#include <frit/jit.hpp>
#include <functional>
#include <optional>

namespace frit {

/// A tensor, a null pointer, or a number of the type that it has in C++.
class KernelArgument {
 public:
  KernelArgument(Tensor tensor)
      : loses_writes_(detail::is_lone_view(tensor)), tensor_(std::move(tensor)) {}
  /// For bindings, which know by themselves whether it is a slice with no name. A kernel that may
  /// write to one is refused.
  KernelArgument(Tensor tensor, bool loses_writes)
      : loses_writes_(loses_writes), tensor_(std::move(tensor)) {}
  KernelArgument(std::nullptr_t) {}
  template <class Number>
  requires std::is_arithmetic_v<Number> KernelArgument(Number number) : dtype_(dtype_of<Number>()) {
    std::memcpy(&bits_, &number, sizeof(number));
  }

 private:
  friend struct api::Access;
  bool loses_writes_ = false;
  std::optional<Tensor> tensor_;
  std::optional<DType> dtype_;
  std::int64_t bits_ = 0;
};

struct Launch {
  Shape grid;   ///< blocks, in one to three dimensions
  Shape block;  ///< threads of a block, likewise
  std::int64_t shared_bytes = 0;
  /// Another stream of the tensors' processor to run on, in order with the work on their own.
  std::optional<Device> stream;
};

using Defines = std::map<std::string, std::string>;

/// A kernel of the user's own: C on `cpu`; CUDA C++, PTX or a cubin on `cuda`; OpenCL C or
/// the driver's binary on `opencl`.
class Kernel {
 public:
  /// `code` is source or a binary, and `name` the function in it.
  Kernel(std::string_view code, const std::string& name, const Device& device = {},
         const Defines& defines = {});

  /// Queues one launch, or inside `jit` makes it a part of the plan. The kernel sees a wrapped
  /// tensor with its own strides and any other row-major. What it writes counts as an `assign`.
  void operator()(const Launch& launch, const std::vector<KernelArgument>& arguments) const;

  /// Times block shapes on copies of the tensors and returns the fastest launch that has at least
  /// `threads` in each dimension.
  [[nodiscard]] Launch tune(
      const Shape& threads, const std::vector<KernelArgument>& arguments,
      const std::function<std::int64_t(const Shape& block)>& shared_bytes = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

Kernel load_kernel(const std::string& path, const std::string& name, const Device& device = {},
                   const Defines& defines = {});

}  // namespace frit
