#include "ops/tracing.hpp"

#include <algorithm>
#include <utility>

#include "support/error.hpp"

namespace frit::ops {
namespace {

thread_local Assumptions* current = nullptr;

}  // namespace

Oracle Oracle::refusing(const std::string& message) {
  return {[message](const ir::Value&) -> ir::Array { refuse("{}", message); },
          [message](const ir::Value&) -> ir::Expr { refuse("{}", message); }};
}

Assumptions::Assumptions(const ir::SymbolValues& symbols)
    : symbols_(symbols), outer_(std::exchange(current, this)) {}

Assumptions::~Assumptions() { current = outer_; }

ir::Exprs Assumptions::take() { return std::exchange(conditions_, {}); }

bool Assumptions::accept(const ir::Expr& condition) {
  if (condition.known()) return condition.is_true();
  if (current == nullptr || ir::evaluate_size(condition, current->symbols_) == 0) return false;
  ir::Exprs& conditions = current->conditions_;
  if (std::ranges::count(conditions, condition) == 0) conditions.push_back(condition);
  return true;
}

std::optional<int64_t> Assumptions::pin(const ir::Expr& size) {
  if (size.known() || current == nullptr) return size.known();
  const int64_t value = ir::evaluate_size(size, current->symbols_);
  accept(ir::equal(size, value));
  return value;
}

}  // namespace frit::ops
