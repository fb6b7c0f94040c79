#include "schedule/common/access.hpp"

#include <algorithm>

#include "schedule/common/lane_picks.hpp"
#include "support/error.hpp"

namespace frit::schedule {

using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

/// A test that holds if `test` holds in any lane, or null if there is no cheap one.
Expr in_any_lane(const Expr& test, int lanes) {
  const Expr lane = ir::lane(lanes);
  Expr result = ir::truth(true);
  for (const Expr& part : ir::conjuncts(test)) {
    const bool varies = ir::depends_on(part, lane);
    if (varies && (part->op != Op::less || part->args[0]->dtype != i64)) return {};
    const std::optional<Expr> slope =
        varies ? ir::stride_of(part->args[0] - part->args[1], lane) : Expr(0);
    if (!slope || !slope->known()) return {};
    result = result & ir::substitute(part, {{lane, (*slope)->low < 0 ? lanes - 1 : 0}});
  }
  return result;
}

/// A cast in which a narrow float comes from and goes to f32 alone. On the way there a wider number
/// is rounded to odd, so that the second rounding gives what one rounding would.
Expr converted(const Expr& x, DType to) {
  if (x->dtype == to || (!is_narrow_float(to) && !is_narrow_float(x->dtype))) return cast(x, to);
  const bool is_wide =
      x->dtype == f64 || (is_integer(x->dtype) && size_of(x->dtype) >= 4 && to == bf16);
  if (!is_wide) return cast(cast(x, f32), to);
  const Expr nearest = cast(x, f32);
  const Expr back = cast(nearest, x->dtype);
  const Expr is_more = less(x, back), is_less = less(back, x);
  const Expr overshoots = select(less(x, ir::number(x->dtype, 0)), is_less, is_more);
  const Expr bits = bitcast(nearest, u32) - cast(overshoots, u32);
  return cast(bitcast(bits | cast(is_more | is_less, u32), f32), to);
}

/// Lowers the expressions of one point.
class Lowering {
 public:
  Lowering(Builder& builder, const ir::Rule& expand, bool shuffles, int lanes, Expr valid)
      : builder_(builder),
        expand_(expand),
        shuffles_(shuffles),
        lanes_(lanes),
        lane_(ir::lane(lanes)),
        valid_(std::move(valid)) {}

  void define(const Expr& leaf, const Expr& vector) { done_[leaf] = vector; }

  Expr operator()(const Expr& expr) {
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result = lower(expr);
    return done_[expr] = result;
  }

  void store(const ir::Store& store, const Expr& offset, const Expr& element,
             const Expr& condition) {
    const Expr valid = condition & valid_;
    if (valid.is_false()) return;
    Expr value = ir::splat((*this)(element), lanes_);
    if (store.combine != Op::constant)
      value =
          ir::apply(store.combine, {load(store.buffer, value->dtype, offset, condition), value});
    value = converted(value, builder_.function().memories[store.buffer].dtype);
    const Expr first = at_lane(offset, 0);
    if (lanes_ == 1 || (ir::stride_of(offset, lane_) == Expr(1) && first->lanes == 1)) {
      return builder_.store(store.buffer, first, value, (*this)(valid));
    }
    builder_.store(store.buffer, ir::splat((*this)(offset), lanes_), value, (*this)(valid));
  }

 private:
  Expr at_lane(const Expr& expr, int lane) {
    return (*this)(lanes_ == 1 ? expr : ir::substitute(expr, {{lane_, lane}}));
  }

  /// Null unless a few whole vectors cover what the lanes read.
  Expr load_nearby(int memory, const Expr& offset, const Expr& valid) {
    const DType stored = builder_.function().memories[memory].dtype;
    const std::optional<LanePicks> found = find_lane_picks(offset, valid, lanes_, stored);
    if (!found || (found->valid && (*this)(found->valid)->lanes > 1)) return {};
    Exprs vectors;
    for (const int64_t start : found->starts) {
      vectors.push_back(cast(builder_.load(memory, (*this)(found->origin + start), lanes_,
                                           (*this)(found->valid & less(lane_, found->span))),
                             shuffled_type(stored)));
    }
    if (std::ranges::max(found->picks) >= count(vectors) * lanes_)
      vectors.push_back(ir::splat(ir::number(shuffled_type(stored), 0), lanes_));
    const Expr picked = found->starts.empty() ? vectors[0] : pick_lanes(vectors, found->picks);
    return is_float(stored) ? picked : cast(picked, stored);
  }

  /// Null unless a choice follows a fixed pattern of lanes that would take a division to compute.
  Expr blend(const Expr& choice) {
    const Expr& condition = choice->args[0];
    if (!shuffles_ || condition->uses != ir::uses_lane || size_of(choice->dtype) < 4 ||
        ir::collect({condition}, Op::remainder).empty())
      return {};
    std::vector<int> picks;
    for (int lane = 0; lane < lanes_; ++lane)
      picks.push_back(lane + (ir::substitute(condition, {{lane_, lane}}).is_true() ? 0 : lanes_));
    return ir::shuffle(ir::splat((*this)(choice->args[1]), lanes_),
                       ir::splat((*this)(choice->args[2]), lanes_), picks);
  }

  Expr load(int memory, DType dtype, const Expr& offset, const Expr& condition) {
    const auto read = [&](const Expr& place, int lanes, const Expr& valid) {
      return builder_.load(memory, place, lanes, valid);
    };
    const Expr valid = condition & valid_;
    const Expr first = at_lane(offset, 0);
    const Expr test = (*this)(valid);
    const std::optional<Expr> stride =
        first->lanes == 1 ? ir::stride_of(offset, lane_) : std::nullopt;
    if (stride == Expr(0)) {
      const Expr any = lanes_ == 1 ? valid : in_any_lane(valid, lanes_);
      if (any && (*this)(any)->lanes == 1) {
        const Expr element = converted(read(first, 1, (*this)(any)), dtype);
        return select(test->lanes == 1 ? ir::truth(true) : (*this)(condition), element,
                      ir::number(dtype, 0));
      }
    }
    if (stride == Expr(1)) return converted(read(first, lanes_, test), dtype);
    if (shuffles_ && first->lanes == 1) {
      if (const Expr picked = load_nearby(memory, offset, valid)) return converted(picked, dtype);
    }
    if (stride && (valid->uses & ir::uses_load) == 0 &&
        (test->lanes == 1 || valid->uses == ir::uses_lane)) {
      Exprs elements;
      for (int lane = 0; lane < lanes_; ++lane)
        elements.push_back(read(at_lane(offset, lane), 1, at_lane(valid, lane)));
      return converted(ir::make_vector(std::move(elements)), dtype);
    }
    return converted(read(ir::splat((*this)(offset), lanes_), lanes_, test), dtype);
  }

  Expr arithmetic(const Expr& expr, Exprs args) {
    const DType dtype = args.back()->dtype;
    if (!is_float(dtype)) return ir::rebuild(expr, std::move(args));
    if (is_half(dtype) || (is_fp8(dtype) && expr->op != Op::select)) {
      for (Expr& arg : args) arg = arg->dtype == dtype ? cast(arg, f32) : arg;
      const Expr wide = arithmetic(expr, std::move(args));
      return is_comparison(expr->op) ? wide : cast(wide, dtype);
    }
    // Fusing by the form of the expression, and nowhere else, gives a value the same bits in every
    // loop that computes it. Softmax and argmax rely on that.
    for (int i = 0; expr->op == Op::add && i < 2; ++i) {
      if (expr->args[i]->op == Op::multiply && args[i]->op == Op::multiply)
        return fma(args[i]->args[0], args[i]->args[1], args[1 - i]);
    }
    const Expr result = ir::apply(expr->op, std::move(args));
    return expand_ ? expand_(result) : result;
  }

  Expr lower(const Expr& expr) {
    if (expr->op == Op::lane) return ir::ramp(lanes_);
    if (expr->args.empty()) return expr;
    if (expr->op == Op::load) return load(expr->id, expr->dtype, expr->args.at(1), expr->args[0]);
    if (const Expr blended = expr->op == Op::select && expr->dtype != i64 ? blend(expr) : Expr())
      return blended;
    Exprs args;
    for (const Expr& arg : expr->args) args.push_back((*this)(arg));
    if (expr->op == Op::cast) return converted(args[0], expr->dtype);
    if (expr->op == Op::bitcast || expr->op > Op::load) return ir::rebuild(expr, std::move(args));
    return arithmetic(expr, std::move(args));
  }

  Builder& builder_;
  const ir::Rule& expand_;
  bool shuffles_;
  int lanes_;
  Expr lane_;
  Expr valid_;
  ir::Bindings done_;
};

/// Substitutes the scalar bindings of a point and hands the vector ones to `lowering`.
Exprs bound(const Exprs& exprs, const Point& point, Lowering& lowering) {
  ir::Bindings scalars;
  for (const auto& [leaf, value] : point.bindings) {
    if (leaf->op == Op::axis && value->lanes == 1) {
      scalars[leaf] = value;
    } else {
      lowering.define(leaf, value);
    }
  }
  return ir::substitute(exprs, scalars);
}

}  // namespace

Expr Access::value(const Expr& expr, const Point& point) const {
  Lowering lowering(builder_, expand_, shuffles_, point.lanes, point.valid);
  return ir::splat(lowering(bound({expr}, point, lowering)[0]), point.lanes);
}

void Access::store(const ir::Store& store, const Point& point) const {
  this->store(std::vector{store}, point);
}

void Access::store(const std::vector<ir::Store>& stores, const Point& point) const {
  store_in_step(stores, {point});
}

void Access::store_in_step(const std::vector<ir::Store>& stores,
                           const std::vector<Point>& points) const {
  Exprs parts;
  for (const ir::Store& store : stores) {
    FRIT_ASSERT(store.indices.size() == 1);
    parts.insert(parts.end(), {store.indices[0], store.value, store.valid});
  }
  std::vector<std::pair<Lowering, Exprs>> lowered;
  Exprs values;
  for (const Point& point : points) {
    Lowering lowering(builder_, expand_, shuffles_, point.lanes, point.valid);
    Exprs own = bound(parts, point, lowering);
    for (std::size_t i = 0; points.size() > 1 && i < stores.size(); ++i)
      values.push_back(lowering(own[3 * i + 1]));
    lowered.emplace_back(std::move(lowering), std::move(own));
  }
  builder_.compute_in_step(values);
  for (auto& [lowering, own] : lowered) {
    for (std::size_t i = 0; i < stores.size(); ++i)
      lowering.store(stores[i], own[3 * i], own[3 * i + 1], own[3 * i + 2]);
  }
}

Expr Access::vectorize(const Expr& bound, int lanes) const {
  return Lowering(builder_, expand_, shuffles_, lanes, ir::truth(true))(bound);
}

}  // namespace frit::schedule
