#pragma once

#include <frit/size.hpp>
#include <functional>
#include <optional>

/// Loops and branches whose bodies are compiled once, whatever the number of trips.
///
/// A body is traced as by `jit`, and its arguments are copies. It may read any tensor, but cannot
/// assign to one from outside it, read a value, or keep a tensor that it made. Outside jit and
/// grad, these functions run at once.
namespace frit {

struct CarryAndRows {
  std::vector<Tensor> carry;
  std::vector<Tensor> ys;
};

struct ScanOptions {
  std::optional<Size> length;  ///< needed if there are no `xs`
  bool reverse = false;        ///< goes from the last row; `ys` keep the order of `xs`
};

using ScanBody =
    std::function<CarryAndRows(const std::vector<Tensor>& carry, const std::vector<Tensor>& x)>;
using Body = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;
using Condition = std::function<Tensor(const std::vector<Tensor>&)>;

/// Calls `body` on the carry and on each row of `xs` in turn. Gives the last carry, and the body's
/// `ys` stacked along a new first axis. The carry keeps the dtypes and shapes of `init`.
CarryAndRows scan(const ScanBody& body, const std::vector<Tensor>& init,
                  const std::vector<Tensor>& xs, const ScanOptions& options = {});

/// Applies `body` to the carry for as long as `condition`, a bool scalar, is true of it.
std::vector<Tensor> while_loop(const Condition& condition, const Body& body,
                               const std::vector<Tensor>& init);

/// Runs one of two functions, which give the same dtypes and shapes. `predicate` is a bool or
/// integer scalar.
std::vector<Tensor> cond(const Tensor& predicate, const Body& if_true, const Body& if_false,
                         const std::vector<Tensor>& operands = {});

}  // namespace frit
