#include <frit/size.hpp>

#include "api/operands.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {

using api::Access;

struct Size::Open {
  ir::Expr expr;
  std::uint64_t trace;  ///< the serial of the one that it belongs to
};

namespace {

[[noreturn]] void refuse_measured(const ir::Expr& size) {
  refuse(
      "a size ({}) depends on the values of tensors, so it cannot be read or compared while jit "
      "traces a function",
      ir::to_string(size));
}

bool outcome_of(const ir::Expr& test) {
  const std::optional<bool> outcome = ops::Tracing::decide(test);
  if (!outcome) refuse_measured(test);
  return *outcome;
}

ir::Expr divisor_of(const Size& size) {
  ir::Expr divisor = Access::expr(size);
  if (!ops::Tracing::expect(~ir::equal(divisor, 0))) refuse("cannot divide a size by 0");
  return divisor;
}

}  // namespace

ir::Expr Access::expr(const Size& size) {
  if (!size.open_) return size.number_;
  const runtime::Trace* trace = runtime::Trace::current();
  if (trace == nullptr || trace->serial() != size.open_->trace) {
    refuse("the open size {} is kept outside the jit function that it belongs to; keep its value",
           size.text());
  }
  return size.open_->expr;
}

Size Access::wrap(const ir::Expr& expr) {
  Size size(expr.known().value_or(0));
  if (!expr.known()) {
    size.open_ =
        std::make_shared<Size::Open>(Size::Open{expr, runtime::Trace::current()->serial()});
  }
  return size;
}

int64_t api::pinned(const ir::Expr& size) {
  if (const std::optional<int64_t> known = size.known()) return *known;
  if (ops::Tracing::is_measured(size)) refuse_measured(size);
  return ops::fixed_size("jit", size);
}

std::int64_t Size::value() const { return open_ ? api::pinned(Access::expr(*this)) : number_; }

Tensor Size::to_tensor(DType dtype, const Device& device) const {
  return Access::wrap(ops::astype(ops::from_size(Access::expr(*this)), dtype), device);
}

std::string Size::text() const {
  return open_ ? ir::to_string(open_->expr) : std::to_string(number_);
}

Size operator+(const Size& a, const Size& b) {
  return Access::wrap(Access::expr(a) + Access::expr(b));
}
Size operator-(const Size& a, const Size& b) {
  return Access::wrap(Access::expr(a) - Access::expr(b));
}
Size operator*(const Size& a, const Size& b) {
  return Access::wrap(Access::expr(a) * Access::expr(b));
}
Size operator/(const Size& a, const Size& b) {
  return Access::wrap(Access::expr(a) / divisor_of(b));
}
Size operator%(const Size& a, const Size& b) {
  return Access::wrap(Access::expr(a) % divisor_of(b));
}

bool operator==(const Size& a, const Size& b) {
  return outcome_of(ir::equal(Access::expr(a), Access::expr(b)));
}
bool operator<(const Size& a, const Size& b) {
  return outcome_of(ir::less(Access::expr(a), Access::expr(b)));
}

Sizes sizes_of(const Tensor& x) {
  if (runtime::Trace::current() == nullptr) {
    const Shape shape = x.shape();
    return {shape.begin(), shape.end()};
  }
  Sizes sizes;
  const ir::Value value = api::value_of(x);
  for (const ir::Expr& size : value->shape) sizes.push_back(Access::wrap(size));
  return sizes;
}

}  // namespace frit
