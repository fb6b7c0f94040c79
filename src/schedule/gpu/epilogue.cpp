#include "schedule/gpu/epilogue.hpp"

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/key_range.hpp"
#include "schedule/gpu/joined_groups.hpp"
#include "schedule/gpu/schedules.hpp"

namespace frit::schedule::gpu {

using ir::Expr;

Epilogue::Epilogue(Block& block, const ir::LocalKernel& local, ir::ContractionAxes axes,
                   Point batch)
    : block_(block),
      buffers_(local.buffers),
      kernel_(flatten_accesses(local.kernel, local.buffers)),
      axes_(std::move(axes)),
      batch_(std::move(batch)),
      stores_(result_stores(kernel_)),
      expressions_(expressions_of(stores_)) {
  if (local.kernel.attention) results_.push_back(local.kernel.attention->result);
  for (const ir::Reduction& product : local.kernel.reductions) results_.push_back(product.result);
  constexpr int first_id = 500;  // above the results of reductions, and below the builder's values
  ir::Bindings stand_ins;
  for (const Expr& load : ir::collect(expressions_, ir::Op::load)) {
    if ((!is_float(load->dtype) && !is_integer(results_.at(0)->dtype)) ||
        (load->uses & ir::uses_value) != 0 || !used_by(load, axes_.rows).empty() ||
        ir::collect({load}, ir::Op::load).size() > 1)
      continue;
    stand_ins[load] =
        shared_.emplace_back(ir::value(first_id + count(shared_), load->dtype), load).first;
  }
  for (ir::Store& store : stores_) store.value = ir::substitute(store.value, stand_ins);
}

std::vector<Point> Epilogue::points_of(const Place& place, bool in_row) const {
  const int lanes = lanes_along(axes_.columns, place.lanes);
  const int pieces = place.lanes / lanes;
  Point row = in_row ? advance(batch_, axes_.rows, place.row) : batch_;
  row.valid = row.valid & place.valid;
  std::vector<Point> points;
  points.reserve(pieces);
  for (int piece = 0; piece < pieces; ++piece) {
    points.push_back(advance(row, axes_.columns, place.vector * pieces + piece, lanes));
  }
  return points;
}

void Epilogue::preload(const Place& place, Loads which) const {
  for (const Point& point : points_of(place, false)) {
    for (const auto& entry : shared_) block_.preload({entry.second}, point, which);
  }
  preload_own(place, which);
}

void Epilogue::preload_own(const Place& place, Loads which) const {
  for (const Point& point : points_of(place)) block_.preload(expressions_of(stores_), point, which);
}

void Epilogue::prefetch(const Place& place) const {
  block_.prefetch(expressions_, points_of(place).at(0));
}

void Epilogue::store(const Place& place, const ir::Exprs& results) const {
  preload(place);
  ir::Exprs pinned;
  for (const Expr& vector : results)
    pinned.push_back(block_.let(ir::cast(vector, results_[0]->dtype)));
  const ir::Schedule& schedule = kernel_.schedule;
  const int groups = schedule.is<WarpgroupSchedule>() ? schedule.as<WarpgroupSchedule>().groups : 1;
  int next = 0;
  const std::vector<Point> columns = points_of(place, false);
  for (Point& point : points_of(place)) {
    for (const auto& [stand_in, load] : shared_)
      point.bindings[stand_in] = block_.access().value(load, columns[next / point.lanes]);
    for (int product = 0; product < count(pinned); ++product) {
      ir::Exprs lanes;
      while (count(lanes) < point.lanes)
        lanes.push_back(ir::extract(pinned[product], next + count(lanes)));
      const Expr sums = block_.let(ir::make_vector(lanes));
      point.bindings[results_[product]] =
          groups > 1 ? sums_of_own_groups(block_, kernel_, groups, point, sums) : sums;
    }
    next += point.lanes;
    for (const ir::Store& store : stores_) block_.access().store(store, point);
  }
}

double Epilogue::registers_per_result(bool shared) const {
  double registers = 0;
  for (const Expr& load : ir::collect(expressions_, ir::Op::load)) {
    if (used_by(load, axes_.rows).empty() == shared)
      registers += static_cast<double>(size_of(buffers_[load->id].dtype)) / 4;
  }
  return registers;
}

}  // namespace frit::schedule::gpu
