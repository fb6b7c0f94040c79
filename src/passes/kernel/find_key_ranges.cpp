// Turns the tests of a key's position that mask attention's scores into a range of keys.
#include <algorithm>

#include "ir/construct.hpp"
#include "ir/extremes.hpp"
#include "ir/polynomial.hpp"
#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// Whether `test` holds anywhere along `axis`, if it is a comparison whose sides move steadily.
/// That is whether it holds at the more favourable end. Null for other tests.
Expr holds_anywhere(const Expr& test, const Expr& axis) {
  if (!ir::depends_on(test, axis)) return test;
  const bool is_negated = test->op == Op::bit_not;
  const Expr& comparison = is_negated ? test->args[0] : test;
  if ((comparison->op != Op::less && comparison->op != Op::less_equal) ||
      comparison->args[0]->dtype != i64)
    return {};
  const std::optional<Expr> slope = ir::stride_of(comparison->args[1] - comparison->args[0], axis);
  if (!slope || (*slope != Expr(1) && *slope != Expr(-1))) return {};
  const bool rises = (*slope == Expr(1)) != is_negated;
  return ir::substitute(test, {{axis, rises ? axis->extent - 1 : 0}});
}

/// Looks through the masks and positions that fusion has stored, to how they were computed.
class Definitions {
 public:
  explicit Definitions(const ir::Program& program) : formulas_(program.buffers.size()) {
    std::vector<int> writes(program.buffers.size());
    for (const ir::Kernel& kernel : program.kernels) {
      for (const ir::Store& store : kernel.stores) {
        const ir::Buffer& buffer = program.buffers[store.buffer];
        const bool is_plain = ++writes[store.buffer] == 1 && !kernel.foreign &&
                              !is_float(buffer.dtype) && store.valid.is_true() &&
                              store.indices == ir::axes_of(buffer.shape);
        formulas_[store.buffer] = {store.indices, is_plain ? formula_of(kernel, store) : Expr()};
      }
    }
  }

  [[nodiscard]] Expr inlined(Expr expr) const {
    constexpr int most_levels = 8;
    constexpr int most_loads = 16;
    for (int level = 0; level < most_levels; ++level) {
      const Expr deeper = ir::rewrite(expr, [&](const Expr& part) {
        if (part->op != Op::load || !part->args[0].is_true()) return part;
        const auto& [axes, value] = formulas_[part->id];
        if (!value) return part;
        return ir::substitute(value, ir::bind(axes, {part->args.begin() + 1, part->args.end()}));
      });
      if (deeper == expr || count(ir::collect({deeper}, Op::load)) > most_loads) break;
      expr = deeper;
    }
    return expr;
  }

 private:
  struct Formula {
    Exprs axes;
    Expr value;  ///< null if it takes a reduction
  };

  [[nodiscard]] Expr formula_of(const ir::Kernel& kernel, const ir::Store& store) const {
    if ((store.value->uses & ir::uses_value) == 0) return store.value;
    // The keys that any query sees.
    if (kernel.pattern != ir::Pattern::reduce || kernel.inner.size() != 1) return {};
    for (const ir::Reduction& reduction : kernel.reductions) {
      if (reduction.result == store.value && reduction.op == Op::bit_or &&
          store.value->dtype == boolean && (reduction.body->uses & ir::uses_value) == 0 &&
          kernel.inner[0]->extent->low > 0)
        return holds_anywhere(inlined(reduction.body), kernel.inner[0]);
    }
    return {};
  }

  std::vector<Formula> formulas_;  ///< by buffer
};

/// A test that holds for the keys from some position on, or for those before it.
struct Limit {
  bool is_end = false;
  Expr position;  ///< for proofs. It may be any number that the data holds
  Expr nearby;    ///< chooses the same keys, and is small enough for index arithmetic
};

/// One side of a comparison, as what the data decides and an index.
struct Side {
  explicit Side(const Expr& expr) {
    for (const auto& [monomial, coefficient] : ir::Polynomial(expr).terms) {
      if ((monomial->uses & ir::uses_load) != 0) data = data + monomial * coefficient;
    }
    index = expr - data;
  }
  Expr data = 0, index;
};

class RangeFinder {
 public:
  RangeFinder(const Definitions& definitions, const ir::Kernel& kernel)
      : definitions_(definitions), outer_(kernel.outer), key_(kernel.inner.at(0)) {}

  void narrow(ir::Attention& attention) {
    attention.score = unmasked(attention.score, static_cast<bool>(attention.weight));
    if (attention.weight) attention.weight = ir::substitute(attention.weight, within_range_);
    for (const Limit& limit : limits_) {
      Expr& bound = limit.is_end ? attention.end : attention.first;
      bound = ir::apply(limit.is_end ? Op::minimum : Op::maximum, {bound, limit.nearby});
    }
    if (!attention.weight) note_filled(attention);
    attention.first = minimum(attention.first, key_->extent);
    attention.end = maximum(attention.end, 0);
  }

 private:
  /// The tests that must all hold for `condition` to be `wanted`.
  static Exprs tests_of(const Expr& condition, bool wanted) {
    if (condition->op == Op::bit_not) return tests_of(condition->args[0], !wanted);
    if (condition->op != (wanted ? Op::bit_and : Op::bit_or))
      return {wanted ? condition : ~condition};
    Exprs tests = tests_of(condition->args[0], wanted);
    for (const Expr& test : tests_of(condition->args[1], wanted)) tests.push_back(test);
    return tests;
  }

  [[nodiscard]] std::optional<Limit> limit_of(const Expr& test) const {
    const bool is_negated = test->op == Op::bit_not;
    const Expr& comparison = is_negated ? test->args[0] : test;
    if (comparison->op != Op::less && comparison->op != Op::less_equal) return {};
    const DType dtype = comparison->args[0]->dtype;
    if (!is_integer(dtype) || dtype == u64) return {};
    const Side small(cast(comparison->args[is_negated ? 1 : 0], i64));
    const Side large(cast(comparison->args[is_negated ? 0 : 1], i64));
    if (!ir::is_bounded(small.index) || !ir::is_bounded(large.index) ||
        ir::depends_on(small.data, key_) || ir::depends_on(large.data, key_))
      return {};
    // The test is slope * key < room + large.data - small.data.
    const bool is_strict = (comparison->op == Op::less) != is_negated;
    const Expr gap = large.index - small.index + (is_strict ? 0 : 1);
    const int64_t slope = -ir::stride_of(gap, key_).value_or(0).known().value_or(0);
    if (slope != 1 && slope != -1) return {};
    const Expr room = gap + key_ * slope;
    const bool is_end = slope == 1;
    const Expr index = is_end ? room : 1 - room;
    const Expr &added = (is_end ? large : small).data, &taken = (is_end ? small : large).data;
    if (added != Expr(0) && taken != Expr(0) && !ir::is_bounded(added - taken)) return {};

    // Beyond these bounds the data hides all keys or none, whatever the index is.
    const ir::Extremes reach = ir::extremes_of(index, outer_);
    const Expr least = -reach.most, most = key_->extent - reach.least;
    const Expr shift = added == taken     ? Expr(0)
                       : added == Expr(0) ? -minimum(maximum(taken, -most), -least)
                                          : minimum(maximum(added - taken, least), most);
    return Limit{is_end, index + added - taken, index + shift};
  }

  /// Takes the limits out of the selects that end a score.
  Expr unmasked(const Expr& score, bool is_shifted = false) {
    if (is_shifted && score->op == Op::subtract)
      return unmasked(score->args[0], true) - score->args[1];
    if (score->op == Op::cast && is_float(score->args[0]->dtype))
      return cast(unmasked(score->args[0]), score->dtype);
    if (score->op != Op::select) return score;
    const Expr hidden = ir::identity(Op::maximum, score->dtype);
    const bool shows = score->args[2] == hidden;
    if (!shows && score->args[1] != hidden) return score;
    const Expr seen = shows ? score->args[0] : ~score->args[0];
    const std::size_t known = limits_.size();
    Expr others = ir::truth(true);
    for (const Expr& test : tests_of(definitions_.inlined(seen), true)) {
      if (const std::optional<Limit> limit = limit_of(test)) {
        limits_.push_back(*limit);
      } else {
        others = others & test;
      }
    }
    // A mask with no limit in it is cheaper to load than to compute again.
    if (limits_.size() == known) others = seen;
    within_range_[score->args[0]] = shows ? others : ~others;
    return select(others, unmasked(score->args[shows ? 1 : 2]), hidden);
  }

  /// Takes from the values a test for the end of a cache, if the range ends no later.
  void note_filled(ir::Attention& attention) const {
    const Expr value = attention.value;
    const bool selects = value->op == Op::select && value->args[2] == ir::number(value->dtype, 0);
    if (!selects && value->op != Op::load) return;
    const std::optional<Limit> filled = limit_of(definitions_.inlined(value->args[0]));
    if (!filled || !filled->is_end) return;
    const auto ends_no_later = [&](const Limit& limit) {
      return limit.is_end && less_equal(limit.position - filled->position, 0).is_true();
    };
    // It must be the same for all queries that share a value.
    const Expr read = selects ? value->args[1] : value;
    const Expr bare = ir::rewrite(read, [&](const Expr& part) {
      if (part->op != Op::load) return part;
      Expr valid = ir::truth(true);
      for (const Expr& test : ir::conjuncts(part->args[0])) {
        if (test != value->args[0]) valid = valid & test;
      }
      return ir::load(part->id, part->dtype, {part->args.begin() + 1, part->args.end()}, valid);
    });
    if (std::ranges::none_of(limits_, ends_no_later) || bare->op != Op::load ||
        (filled->nearby->uses & ir::uses_axes & ~(bare->uses & attention.key->uses)) != 0)
      return;
    attention.value = bare;
    attention.filled = filled->nearby;
    attention.end = minimum(attention.end, filled->nearby);
  }

  const Definitions& definitions_;
  Exprs outer_;
  Expr key_;
  std::vector<Limit> limits_;
  ir::Bindings within_range_;  ///< what is left of each mask
};

}  // namespace

void find_key_ranges(ir::Program& program) {
  const auto attends = [](const ir::Kernel& kernel) { return kernel.attention.has_value(); };
  if (std::ranges::none_of(program.kernels, attends)) return;
  const Definitions definitions(program);
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.attention) RangeFinder(definitions, kernel).narrow(*kernel.attention);
  }
  remove_dead_code(program);
}

}  // namespace frit::passes
