#pragma once

#include "ir/node.hpp"
#include "ir/traverse.hpp"

/// What a graph that is built during a call may learn about that call. The graph is then valid only
/// for the calls that would have told it the same.
namespace frit::ops {

/// Computes values from the call's inputs.
struct Oracle {
  std::function<ir::Array(const ir::Value&)> contents;
  /// An i64 scalar that is not negative, as a size. A symbol serves a range of answers.
  std::function<ir::Expr(const ir::Value&)> size;

  /// For a graph that must serve every call.
  static Oracle refusing(const std::string& message);
};

/// While one exists, a condition on sizes that operators on its thread cannot prove is decided by
/// the call's symbols, and recorded. An example is a mask as long as a cache plus the new tokens.
class Assumptions {
 public:
  explicit Assumptions(const ir::SymbolValues& symbols);
  ~Assumptions();
  Assumptions(const Assumptions&) = delete;
  Assumptions& operator=(const Assumptions&) = delete;

  /// The conditions recorded since the last time.
  ir::Exprs take();

  /// Whether a condition is proved, or else holds in this call.
  static bool accept(const ir::Expr& condition);
  /// A size's only value, or else its value in this call.
  static std::optional<int64_t> pin(const ir::Expr& size);

 private:
  const ir::SymbolValues& symbols_;
  Assumptions* outer_;
  ir::Exprs conditions_;
};

}  // namespace frit::ops
