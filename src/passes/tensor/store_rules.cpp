// Fusion's policy: when a value is stored in a buffer, instead of being computed by each of its
// users. FRIT_DEBUG=3 shows the rule's name beside the buffer.
#include "passes/tensor/store_rules.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Primitive;
using ir::Value;

/// Work that is cheaper to repeat than to store, when it reads memory and when it does not.
constexpr int cheap_work = 2;
constexpr int cheap_formula = 32;

/// Whether an index of a view adds several axes, as a sliding window does.
bool has_window(const ir::Node& view) {
  const auto mixes = [](const Expr& index) {
    return std::popcount(index->uses & ir::uses_axes) > 1;
  };
  return !view.view.inverse &&
         std::any_of(view.view.indices.begin(), view.view.indices.end(), mixes);
}

/// Whether a view shows so little of its source that computing that part again costs next to
/// nothing, as with the edge of a grid.
bool is_sliver(const ir::Node& view) {
  constexpr int64_t fraction = 16;
  return ir::product(view.shape)->typical <= ir::product(view.inputs[0]->shape)->typical / fraction;
}

/// How often inlining would compute each element of an input.
enum class Repetition : std::uint8_t {
  once,
  per_tile,     ///< a scalar that only stencils read
  per_packing,  ///< an operand of one contraction, whose skeleton copies it to tiles
  per_reader,   ///< broadcast, windowed or gathered: once for each element that reads it
  per_view,     ///< one of several users sees it through a view
};

/// One input of one node, as the rules see it.
struct InputUse {
  const ir::Node& user;
  const Lowered& user_state;
  const ir::Node& input;
  const Lowered& source;  ///< the state of `input`
  int position;           ///< of `input` among the user's
  Place latest;           ///< the last kernel that any input of the user reads

  [[nodiscard]] bool is_view() const { return user.primitive == Primitive::view; }
  [[nodiscard]] bool loads() const { return (source.element->uses & ir::uses_load) != 0; }
  [[nodiscard]] bool is_constant() const { return source.ready.step < 0; }
  /// Whether the user is a view with more elements than its source.
  [[nodiscard]] bool grows() const {
    return is_view() && ir::product(user.shape)->typical > ir::product(input.shape)->typical;
  }
  /// Whether the input follows from sizes and constants and takes f64, which is slow in a kernel of
  /// f32, and which some GPUs lack.
  [[nodiscard]] bool is_wide_table() const {
    bool is_wide = false;
    if ((is_constant() || !loads()) && input.dtype != f64)
      ir::visit({source.element}, [&](const Expr& part) { is_wide |= part->dtype == f64; });
    return is_wide;
  }

  Repetition repetition = Repetition::once;
};

Repetition repetition_of(const InputUse& use) {
  if (use.user.primitive == Primitive::gather && use.position == 0) return Repetition::per_reader;
  if (!use.is_view()) return Repetition::once;
  if (use.input.rank() == 0 && use.user_state.uses == use.user_state.stencil_uses)
    return Repetition::per_tile;
  if (use.user_state.operand && !has_window(use.user) && !use.is_constant())
    return Repetition::per_packing;
  if (use.grows()) return Repetition::per_reader;
  return use.source.uses > 1 && !is_sliver(use.user) ? Repetition::per_view : Repetition::once;
}

/// The operations that each input of a node may bring into a kernel.
int work_allowance(const ir::Node& user) { return largest_kernel / count(user.inputs); }

/// The user's kernel would pass `largest_kernel`. Views add index arithmetic that `work` leaves
/// out.
bool too_large(const InputUse& use) {
  return use.source.work > work_allowance(use.user) ||
         (use.is_view() && operation_count(use.source.element) > largest_kernel);
}

/// A long formula for a scalar, such as a time step, that every tile of a stencil would compute.
bool costly_scalar(const InputUse& use) {
  return use.repetition == Repetition::per_tile &&
         operation_count(use.source.element) > 2 * cheap_formula;
}

/// More than a short prologue on an operand that a contraction reads many times.
bool costly_operand(const InputUse& use) {
  return use.repetition == Repetition::per_packing && use.source.work > cheap_work && use.grows();
}

/// Any arithmetic on memory, or a long formula, that a broadcast, window or gather would repeat.
bool repeated_work(const InputUse& use) {
  return use.repetition == Repetition::per_reader &&
         use.source.work > (use.loads() || use.is_wide_table() ? 0 : cheap_formula);
}

/// Substantial work that several users would each do at other coordinates.
bool shared_work(const InputUse& use) {
  return use.repetition == Repetition::per_view &&
         use.source.work > (use.loads() ? 4 * cheap_work : cheap_formula);
}

/// A value that gathers the results of so many kernels that a later one should not do so again, as
/// the state of a recurrent layer does.
bool running_total(const InputUse& use) {
  constexpr int most_loads = 3;
  const Lowered& source = use.source;
  const bool is_used_later = source.uses > 1 && source.ready < use.latest;
  return is_used_later && use.input.primitive == Primitive::pointwise && source.ready.step > 0 &&
         source.work > cheap_work &&
         count(ir::collect({source.element}, ir::Op::load)) > most_loads;
}

/// Arithmetic on weights, or a small table computed in f64, where it meets a value of run time.
/// Once stored, it is computed at compile time.
bool constant_work(const InputUse& use) {
  constexpr int64_t largest_table = 1 << 16;
  if (use.latest.step < 0 || !use.is_constant() || use.source.work == 0) return false;
  return use.loads() ||
         (ir::product(use.input.shape)->typical <= largest_table && use.is_wide_table());
}

/// A decoded weight is left to its users, whatever that costs: stored, it would be wider. One that
/// is an input must at least go to a product or a look-up, which decode no element many times.
bool stays_encoded(const InputUse& use) {
  if (use.source.encoded != Encoded::in_input) return use.source.encoded == Encoded::in_constant;
  return use.repetition == Repetition::per_packing || use.user.primitive == Primitive::gather;
}

struct StoreRule {
  std::string_view name;
  bool (*applies)(const InputUse&);
};

constexpr std::array store_rules{
    StoreRule{"too_large", too_large},           StoreRule{"costly_scalar", costly_scalar},
    StoreRule{"costly_operand", costly_operand}, StoreRule{"repeated_work", repeated_work},
    StoreRule{"shared_work", shared_work},       StoreRule{"running_total", running_total},
    StoreRule{"constant_work", constant_work},
};

}  // namespace

std::string_view rule_to_store(FusionState& state, const Value& user, int position, Place latest) {
  const Value& input = user->inputs[position];
  Lowered& source = state[input];
  if (source.work > work_allowance(*user)) source.work = operation_count(source.element);
  InputUse use{*user, state[user], *input, source, position, latest};
  use.repetition = repetition_of(use);
  if (stays_encoded(use) && !too_large(use)) return {};
  for (const StoreRule& rule : store_rules) {
    if (rule.applies(use)) return rule.name;
  }
  return {};
}

}  // namespace frit::passes
