#include "ops/tracing.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "ops/shape.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

thread_local Tracing* current = nullptr;
thread_local Tracing::Body* current_body = nullptr;

Value clamped(const Value& number) {
  const auto limit = [](int64_t bound) { return ir::formula({}, bound); };
  return ir::pointwise(Op::maximum, {ir::pointwise(Op::minimum, {number, limit(max_elements)}),
                                     limit(-max_elements)});
}

}  // namespace

Oracle Oracle::refusing(const std::string& message) {
  return {[message](const Value&) -> ir::Array { refuse("{}", message); }};
}

Tracing::Tracing(ir::SymbolValues sizes, Oracle oracle)
    : sizes_(std::move(sizes)),
      oracle_(std::move(oracle)),
      outer_(std::exchange(current, this)),
      outer_body_(current_body),
      whole_(std::make_unique<Body>()) {}

Tracing::~Tracing() { current = outer_; }

Exprs Tracing::take_assumptions() { return std::exchange(assumptions_, {}); }
Values Tracing::take_effects() { return std::exchange(whole_->effects_, {}); }

Tracing::Body::Body()
    : outer_(std::exchange(current_body, this)),
      depth_(outer_ == nullptr ? 0 : outer_->depth_ + 1) {}

Tracing::Body::~Body() { current_body = outer_; }

bool Tracing::Body::binds(const Expr& size) const {
  return std::ranges::any_of(effects_, [&](const Value& effect) {
    const auto is_used = [&](const Expr& symbol) { return ir::depends_on(size, symbol); };
    return std::ranges::any_of(effect->control->symbols, is_used) ||
           is_used(effect->control->trips_made);
  });
}

Expr Tracing::Body::trip() const {
  return ir::open_symbol(fmt::format("#trip{}", depth_), 0, typical_length);
}

bool Tracing::is_active() { return current != nullptr; }

void Tracing::set_subject(std::string subject) {
  if (current != nullptr) current->subject_ = std::move(subject);
}

bool Tracing::knows(const Expr& expr) const {
  return (expr->uses & ~ir::uses_symbol) == 0 &&
         std::ranges::all_of(ir::collect({expr}, Op::symbol),
                             [&](const Expr& symbol) { return sizes_.contains(symbol->name); });
}

bool Tracing::is_measured(const Expr& size) {
  if (current == nullptr) return false;
  // The name of an input's size never begins so.
  return std::ranges::any_of(ir::collect({ir::substitute(size, current->definitions_)}, Op::symbol),
                             [](const Expr& symbol) { return symbol->name.starts_with('#'); });
}

std::optional<bool> Tracing::decide(const Expr& test) {
  if (test.known()) return test.is_true();
  if (current == nullptr) return std::nullopt;
  const Expr plain = ir::substitute(test, current->definitions_);
  if (!current->knows(plain)) return std::nullopt;
  const bool holds = ir::evaluate_size(plain, current->sizes_) != 0;
  // With both outcomes recorded, no two graphs serve the same call.
  const Expr outcome = holds ? plain : ~plain;
  if (!outcome.known() && std::ranges::count(current->assumptions_, outcome) == 0)
    current->assumptions_.push_back(outcome);
  return holds;
}

bool Tracing::expect(const Expr& test) {
  if (const std::optional<bool> outcome = decide(test)) return *outcome;
  if (current == nullptr) return true;
  Values& effects = current_body->effects_;
  if (std::ranges::none_of(effects,
                           [&](const Value& node) { return node->control->test == test; })) {
    effects.push_back(
        ir::control_node(ir::Primitive::require, {.test = test, .subject = current->subject_}, {}));
  }
  return true;
}

std::optional<int64_t> Tracing::pin(const Expr& size) {
  if (size.known() || current == nullptr) return size.known();
  const Expr plain = ir::substitute(size, current->definitions_);
  if (!current->knows(plain)) return contents(ir::formula({}, size)).integer(0);
  const int64_t value = ir::evaluate_size(plain, current->sizes_);
  decide(ir::equal(plain, ir::constant(plain->dtype, {value})));
  return value;
}

Expr Tracing::new_size(Sign sign) {
  static std::atomic<int64_t> loose{0};
  const std::string name = current != nullptr ? fmt::format("#size{}", current->symbols_++)
                                              : fmt::format("#count{}", loose++);
  return ir::open_symbol(name, sign == Sign::natural ? 0 : -1, typical_length);
}

Expr Tracing::measure(Digest key, const std::function<Value()>& make, Sign sign) {
  if (current == nullptr) refuse("a size cannot depend on the elements of a tensor here");
  key.add(static_cast<int>(sign));
  for (Body* body = current_body; body != current->outer_body_; body = body->outer_) {
    if (const auto found = body->measured_.find(key); found != body->measured_.end())
      return found->second;
  }
  Value number = make();
  number =
      number->primitive == ir::Primitive::formula
          ? ir::formula({}, ir::maximum(ir::minimum(number->formula, max_elements), -max_elements))
          : clamped(number);
  const Expr symbol = new_size(sign);
  add_effect(ir::control_node(ir::Primitive::measure,
                              {.symbols = {symbol}, .subject = current->subject_}, {number}));
  return current_body->measured_[key] = symbol;
}

Expr Tracing::define(const Expr& size, Sign sign) {
  const Expr wide = ir::cast(size, i64);
  if (wide.known()) return wide;
  Expr symbol = measure(
      wide->digest, [&] { return ir::formula({}, wide); }, sign);
  current->definitions_[symbol] = ir::substitute(wide, current->definitions_);
  return symbol;
}

void Tracing::add_effect(const Value& node) {
  if (current != nullptr) current_body->effects_.push_back(node);
}

ir::Array Tracing::contents(const Value& value) {
  if (current == nullptr || current_body != current->whole_.get())
    refuse("a rank, an axis or another constant depends on the elements of a tensor");
  return current->oracle_.contents(value);
}

}  // namespace frit::ops
