// Row reductions, pooling and depthwise convolutions, and products with a vector.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/reduce_shape.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

class Reduce {
 public:
  Reduce(const ir::LocalKernel& local, const Target& target)
      : shape_(choose_reduce_shape(local.kernel, local.buffers, target)),
        kernel_(shape_.kernel),
        block_(local, target, shape_.team * shape_.teams),
        member_step_(shape_.across_rows ? shape_.teams : 1),
        inner_lanes_(shape_.across_rows ? 1 : shape_.lanes),
        member_(block_.thread() / member_step_ % shape_.team),
        team_(block_.thread() / (shape_.across_rows ? 1 : shape_.team) % shape_.teams),
        trips_(ir::ceil_div(size_of(kernel_.inner) / inner_lanes_, shape_.team * shape_.parts)) {
    for (const ir::Store& store : kernel_.stores) {
      const auto is_inner = [&](const Expr& expr) { return !used_by(expr, kernel_.inner).empty(); };
      (std::ranges::any_of(expressions_of({store}), is_inner) ? element_stores_ : row_stores_)
          .push_back(store);
    }
    deals_lanes_ = shape_.across_rows && shape_.team > 1 && element_stores_.empty() &&
                   std::ranges::none_of(kernel_.reductions, [](const ir::Reduction& reduction) {
                     return (reduction.body->uses & ir::uses_value) != 0;
                   });
    if (deals_lanes_) owners_ = std::min(shape_.lanes, members_in_warp());
  }

  ir::Function build() {
    const Expr valid = place_rows();
    // A block may touch another's memory only once that one has started.
    if (shape_.parts > 1) block_.intrinsic(ir::Intrinsic::cluster_arrive, {}, {}, {0});
    // With a full GPU, other blocks hide the wait for weights, and registers are worth more.
    // Large weights are all that a kernel waits for, so they start to come while the last one ends.
    if (!shape_.fills_gpu || shape_.streams_weights) preload(Loads::settled);
    block_.await_launches();
    if (!shape_.fills_gpu || !shape_.across_rows) preload(Loads::all);
    if (has_independent_sums()) {
      sum_together();
    } else {
      for (const ir::Reduction& reduction : kernel_.reductions) reduce(reduction);
    }
    block_.branch(valid, [&] { store(); });
    return block_.finish(shape_.across_rows ? "reduce_columns" : "reduce_rows");
  }

 private:
  [[nodiscard]] int members_in_warp() const {
    return std::clamp(warp_size / member_step_, 1, shape_.team);
  }
  /// The first of the lanes that this thread is dealt.
  [[nodiscard]] Expr first_lane() const { return member_ % owners_ * (shape_.lanes / owners_); }

  /// Finds this thread's rows. Past the end it repeats the last one, so as to need no guards and
  /// to reach every barrier. Returns whether it may store.
  Expr place_rows() {
    const int lanes = shape_.across_rows ? shape_.lanes : 1;
    const Expr total = size_of(kernel_.outer) / (lanes * shape_.neighbours);
    const Expr index = block_.block_index(ir::ceil_div(total, shape_.teams) * shape_.parts);
    const Expr first = index / shape_.parts * shape_.teams;
    part_ = index % shape_.parts;
    block_.function().cluster = shape_.parts;
    const Expr position = block_.let(ir::minimum(first + team_, ir::maximum(total - 1, 0)));
    Exprs axes = kernel_.outer;
    const int shared = count(axes) - 2;
    Exprs extents = ir::extents_of(axes);
    if (lanes > 1) extents.back() = extents.back() / lanes;
    if (shape_.neighbours > 1) extents[shared] = extents[shared] / shape_.neighbours;
    Exprs indices = ir::unflatten(position, extents);
    if (deals_lanes_) {
      const int own = lanes / owners_;
      Exprs dealt = indices;
      dealt.back() = dealt.back() * lanes + first_lane() + (own > 1 ? ir::lane(own) : 0);
      results_.push_back({ir::bind(axes, dealt), own});
    }
    if (lanes > 1) indices.back() = indices.back() * lanes + ir::lane(lanes);
    if (shape_.neighbours > 1) indices[shared] = indices[shared] * shape_.neighbours;
    for (int neighbour = 0; neighbour < shape_.neighbours; ++neighbour) {
      if (neighbour > 0) indices[shared] = indices[shared] + 1;
      rows_.push_back({ir::bind(axes, indices), lanes});
    }
    if (!deals_lanes_) results_ = rows_;
    const Expr stores = element_stores_.empty() ? ir::less(member_, owners_) : ir::truth(true);
    return ir::less(first + team_, total) & ir::equal(part_, 0) & stores;
  }

  [[nodiscard]] Point element(const Point& row, const Expr& trip) const {
    return advance(row, kernel_.inner, (trip * shape_.parts + part_) * shape_.team + member_,
                   inner_lanes_);
  }

  void for_each_trip(const Builder::Body& body) {
    const int loads_in_flight = shape_.is_heavy ? 1 : shape_.fills_gpu ? 4 : 8;
    if (!shape_.unrolled) return block_.loop(0, trips_, body, 1, loads_in_flight);
    for (int64_t trip = 0; trip < trips_->high; ++trip) body(trip);
  }

  void preload(Loads which) {
    Exprs exprs = expressions_of(element_stores_);
    for (const ir::Reduction& reduction : kernel_.reductions) exprs.push_back(reduction.body);
    if (shape_.fills_gpu) exprs.erase(exprs.begin(), exprs.end() - count(kernel_.reductions));
    for (const Point& row : rows_) {
      if (shape_.unrolled) {
        for_each_trip([&](const Expr& trip) { block_.preload(exprs, element(row, trip), which); });
      }
    }
    for (const Point& row : results_) block_.preload(expressions_of(row_stores_), row, which);
  }

  void accumulate(const ir::Reduction& reduction, const Expr& total, const Point& point) {
    const Expr value = block_.access().value(reduction.body, point);
    const bool fuses = reduction.op == ir::Op::add && value->op == ir::Op::multiply;
    const Expr sum = fuses ? ir::fma(value->args[0], value->args[1], total)
                           : ir::apply(reduction.op, {total, value});
    block_.assign(total, ir::select(point.valid, sum, total));
  }

  [[nodiscard]] bool has_independent_sums() const {
    return !shape_.across_rows && kernel_.reductions.size() == 2 &&
           std::ranges::all_of(kernel_.reductions, [](const ir::Reduction& reduction) {
             return reduction.op == ir::Op::add && reduction.result->dtype == f32 &&
                    (reduction.body->uses & ir::uses_value) == 0;
           });
  }

  /// Walks the row once for all, and has the team meet once.
  void sum_together() {
    Exprs sums;
    while (sums.size() < kernel_.reductions.size())
      sums.push_back(block_.variable(ir::splat(ir::number(f32, 0), shape_.lanes)));
    for_each_trip([&](const Expr& trip) {
      for (int i = 0; i < count(sums); ++i)
        accumulate(kernel_.reductions[i], sums[i], element(rows_[0], trip));
    });
    for (Expr& sum : sums) sum = combine_lanes(ir::Op::add, block_.let(sum));
    const Expr all = combine_team(ir::Op::add, ir::make_vector(sums));
    for (int i = 0; i < count(sums); ++i) {
      const Expr& result = kernel_.reductions[i].result;
      results_[0].bindings[result] = rows_[0].bindings[result] = block_.let(ir::extract(all, i));
    }
  }

  void reduce(const ir::Reduction& reduction) {
    const Expr start = ir::splat(ir::identity(reduction.op, reduction.result->dtype), shape_.lanes);
    Exprs sums;
    for (int i = 0; i < count(rows_); ++i) sums.push_back(block_.variable(start));
    for_each_trip([&](const Expr& trip) {
      for (int i = 0; i < count(rows_); ++i) {
        accumulate(reduction, sums[i], element(rows_[i], trip));
      }
    });
    for (int i = 0; i < count(rows_); ++i) {
      Expr sum = block_.let(sums[i]);
      if (!shape_.across_rows) sum = combine_lanes(reduction.op, sum);
      sum = deals_lanes_ ? deal_lanes(reduction.op, sum) : combine_team(reduction.op, sum);
      if (shape_.parts > 1) sum = combine_parts(reduction.op, sum);
      results_[i].bindings[reduction.result] = sum;
      if (!deals_lanes_) rows_[i].bindings[reduction.result] = sum;
    }
  }

  static Expr combine_lanes(ir::Op op, const Expr& vector) {
    Exprs parts;
    for (int lane = 0; lane < vector->lanes; ++lane) parts.push_back(ir::extract(vector, lane));
    for (int half = vector->lanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) parts[i] = ir::apply(op, {parts[i], parts[i + half]});
    }
    return parts[0];
  }

  /// Shuffles within each warp, passes the warps' results through shared memory, shuffles again.
  Expr combine_team(ir::Op op, const Expr& part) {
    const Expr sum = block_.combine_in_warp(op, part, member_step_, member_step_ * shape_.team);
    const int in_warp = members_in_warp();
    const int warps = shape_.team / in_warp;
    if (warps == 1) return sum;
    const int lanes = sum->lanes;
    const int memory =
        block_.allocate(ir::Space::shared, sum->dtype, int64_t{warps} * shape_.teams * lanes);
    const auto slot = [&](const Expr& warp) { return (warp * shape_.teams + team_) * lanes; };
    block_.store(memory, slot(member_ / in_warp), sum, ir::equal(member_ % in_warp, 0));
    block_.barrier();
    const int readers = std::min(in_warp, warps);
    Expr total = block_.load(memory, slot(member_ % readers), lanes);
    for (int first = readers; first < warps; first += readers) {
      total = ir::apply(op, {total, block_.load(memory, slot(member_ % readers + first), lanes)});
    }
    return block_.combine_in_warp(op, total, member_step_, member_step_ * readers);
  }

  /// Likewise, but each exchange halves the vector, and the first members end with a piece each.
  /// That takes a quarter of the shuffles, and shares out the arithmetic of the stores.
  Expr deal_lanes(ir::Op op, Expr sum) {
    for (int bit = owners_ / 2; bit > 0; bit /= 2) {
      std::array<Exprs, 2> halves;
      for (int lane = 0; lane < sum->lanes; ++lane)
        halves[2 * lane / sum->lanes].push_back(ir::extract(sum, lane));
      const auto half = [&](int which) {
        return ir::select(ir::equal(member_ / bit % 2, which), ir::make_vector(halves[0]),
                          ir::make_vector(halves[1]));
      };
      sum = block_.let(ir::apply(op, {half(0), block_.shuffle_xor(half(1), member_step_ * bit)}));
    }
    const int in_warp = members_in_warp();
    sum = block_.combine_in_warp(op, sum, member_step_ * owners_, member_step_ * in_warp);
    const int warps = shape_.team / in_warp;
    if (warps == 1) return sum;
    const int memory = allocate_slots(sum->dtype, warps);
    block_.store(memory, slot(member_ / in_warp), sum, ir::less(member_ % in_warp, owners_));
    block_.barrier();
    return combine_slots(op, memory, warps, sum->lanes);
  }

  /// Shared memory for a number of partial results of each team.
  int allocate_slots(DType dtype, int number) {
    return block_.allocate(ir::Space::shared, dtype, int64_t{number} * shape_.teams * shape_.lanes);
  }
  [[nodiscard]] Expr slot(const Expr& index) const {
    return (index * shape_.teams + team_) * shape_.lanes + first_lane();
  }
  Expr combine_slots(ir::Op op, int memory, int number, int lanes) {
    Expr total = block_.load(memory, slot(0), lanes);
    for (int i = 1; i < number; ++i)
      total = ir::apply(op, {total, block_.load(memory, slot(i), lanes)});
    return total;
  }

  /// Collects the results of a cluster's blocks in the first, which alone stores.
  Expr combine_parts(ir::Op op, const Expr& sum) {
    const int lanes = sum->lanes;
    const int memory = allocate_slots(f32, shape_.parts);
    block_.intrinsic(ir::Intrinsic::cluster_wait);
    block_.branch(ir::less(member_, owners_), [&] {
      for (int lane = 0; lane < lanes; ++lane) {
        block_.intrinsic(ir::Intrinsic::cluster_store,
                         {slot(part_) + lane, ir::extract(sum, lane), 0}, {memory});
      }
    });
    block_.intrinsic(ir::Intrinsic::cluster_arrive, {}, {}, {1});
    block_.intrinsic(ir::Intrinsic::cluster_wait);
    return combine_slots(op, memory, shape_.parts, lanes);
  }

  void store() {
    for (Point row : results_) {
      if (!element_stores_.empty()) {
        store_elements(row);
        row.valid = ir::equal(member_, 0);
      }
      for (const ir::Store& store : row_stores_) block_.access().store(store, row);
    }
  }

  void store_elements(const Point& row) {
    if (shape_.unrolled) {
      const Exprs exprs = expressions_of(element_stores_);
      for_each_trip([&](const Expr& trip) { block_.preload(exprs, element(row, trip)); });
    }
    for_each_trip([&](const Expr& trip) {
      const Point point = element(row, trip);
      for (const ir::Store& store : element_stores_) block_.access().store(store, point);
    });
  }

  ReduceShape shape_;
  const ir::Kernel& kernel_;
  Block block_;
  int member_step_;  ///< threads between two members of a team
  int inner_lanes_;
  Expr member_, team_, trips_, part_;
  std::vector<ir::Store> row_stores_, element_stores_;
  bool deals_lanes_ = false;  ///< no thread needs a whole result
  int owners_ = 1;            ///< the members of a team that store a piece of its vector of results
  std::vector<Point> rows_;
  std::vector<Point> results_;  ///< this thread's piece of each row
};

}  // namespace

ir::Function lower_reduce(const ir::LocalKernel& local, const Target& target) {
  return Reduce(local, target).build();
}

}  // namespace frit::schedule::gpu
