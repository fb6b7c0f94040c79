#include "schedule/gpu/roll_loop.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/schedules.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;
using ir::Op;

/// Of each value in shared memory. A block of a cluster may be a trip ahead of the others.
constexpr int slots = 3;
constexpr int trip_axis = ir::max_axes - 1, group_axis = ir::max_axes - 2,
              member_axis = ir::max_axes - 3;

// Rough times on Hopper, in microseconds.
constexpr double barrier_cost = 0.5;
constexpr double products_per_us = 32768;  // of one multiprocessor
constexpr double launch_cost = 6;

int find_buffer(const ir::Buffers& buffers, ir::Role role, int position) {
  const auto found = std::ranges::find_if(buffers, [&](const ir::Buffer& buffer) {
    return buffer.role == role && buffer.position == position;
  });
  return found == buffers.end() ? -1 : static_cast<int>(found - buffers.begin());
}

/// Kernels that pass values to each other from trip to trip, and the buffers that hold those.
struct Chain {
  std::vector<Kernel> kernels;
  std::set<int> buffers;
};

/// A dimension of a chain's buffers along which no element depends on another, as in a batch.
struct Items {
  Expr extent = 1;
  std::map<int, int> dimensions;  ///< by buffer
  Exprs axes;                     ///< by kernel
};

class Roller {
 public:
  Roller(ir::Program& program, const RolledLoop& loop, const Target& target)
      : program_(program),
        loop_(loop),
        target_(target),
        trip_(ir::axis(
            trip_axis,
            ir::maximum(ir::minimum(loop.trips - loop.trip, RolledLoop::trips_per_run), 0))) {
    for (const auto& [input, output] : loop.carried) {
      const int first = find_buffer(program.buffers, ir::Role::input, input);
      if (first >= 0) next_of_[first] = find_buffer(program.buffers, ir::Role::output, output);
    }
    for (const auto& [output, row] : loop.stacked)
      rows_[find_buffer(program.buffers, ir::Role::output, output)] = row;
  }

  Expr run() {
    const std::vector<Chain> chains = take_chains();
    Expr pays = ir::truth(trip_->op == Op::axis);
    for (const Chain& chain : chains) {
      if (!pays.is_false()) pays = pays & roll(chain, count(chains));
    }
    for (const auto& entry : rows_) {
      ir::Buffer& buffer = program_.buffers.at(entry.first);
      buffer.strides.insert(buffer.strides.begin(), ir::product(buffer.shape));
      buffer.shape.insert(buffer.shape.begin(), loop_.trips);
    }
    return pays;
  }

 private:
  [[nodiscard]] bool mentions_trip(const Kernel& kernel) const {
    return std::ranges::any_of(
        joined(kernel.expressions(), ir::extents_of(joined(kernel.outer, kernel.inner))),
        [&](const Expr& expr) { return ir::depends_on(expr, loop_.trip); });
  }

  /// The buffers whose contents belong to one trip.
  [[nodiscard]] std::set<int> varying_buffers() const {
    std::set<int> varying;
    for (int b = 0; b < count(program_.buffers); ++b) {
      if (next_of_.contains(b) || program_.buffers[b].role == ir::Role::output) varying.insert(b);
    }
    const auto varies = [&](int buffer) { return varying.contains(buffer); };
    for (std::size_t before = 0; std::exchange(before, varying.size()) != varying.size();) {
      for (const Kernel& kernel : program_.kernels) {
        const std::vector<int> writes = kernel.writes();
        if (mentions_trip(kernel) || std::ranges::any_of(kernel.reads(), varies) ||
            std::ranges::any_of(writes, varies))
          varying.insert(writes.begin(), writes.end());
      }
    }
    return varying;
  }

  /// Leaves in the program what is the same in every trip.
  std::vector<Chain> take_chains() {
    const std::set<int> varying = varying_buffers();
    std::map<int, int> leaders;
    for (const int buffer : varying) leaders[buffer] = buffer;
    const auto join = [&](int a, int b) {
      const int from = leaders.at(a), to = leaders.at(b);
      for (auto& entry : leaders) entry.second = entry.second == from ? to : entry.second;
    };
    for (const auto& [input, output] : next_of_) join(input, output);
    std::vector<Kernel> inside;
    for (Kernel& kernel : std::exchange(program_.kernels, {})) {
      const int first = kernel.stores.at(0).buffer;
      for (const std::vector<int>& buffers : {kernel.reads(), kernel.writes()}) {
        for (const int buffer : buffers) {
          if (varying.contains(buffer)) join(buffer, first);
        }
      }
      (varying.contains(first) ? inside : program_.kernels).push_back(std::move(kernel));
    }
    std::map<int, Chain> chains;
    for (Kernel& kernel : inside)
      chains[leaders.at(kernel.stores[0].buffer)].kernels.push_back(std::move(kernel));
    std::vector<Chain> all;
    for (auto& [leader, chain] : chains) {
      for (const auto& entry : leaders) {
        if (entry.second == leader) chain.buffers.insert(entry.first);
      }
      all.push_back(std::move(chain));
    }
    return all;
  }

  /// Adds a kernel, if each of its accesses to the chain's buffers has `axis` at the items' place.
  static bool extend(Items& items, const Chain& chain, const Kernel& kernel, const Expr& axis) {
    std::map<int, int> dimensions = items.dimensions;
    const auto agrees = [&](int buffer, const Exprs& indices) {
      if (!chain.buffers.contains(buffer)) return true;
      const auto place = static_cast<int>(std::ranges::find(indices, axis) - indices.begin());
      return place < count(indices) && dimensions.try_emplace(buffer, place).first->second == place;
    };
    for (const Expr& load : ir::collect(kernel.expressions(), Op::load)) {
      if (!agrees(load->id, indices_of(load))) return false;
    }
    for (const ir::Store& store : kernel.stores) {
      if (!agrees(store.buffer, store.indices)) return false;
    }
    items.dimensions = std::move(dimensions);
    items.axes.push_back(axis);
    return true;
  }

  [[nodiscard]] std::optional<Items> items_along(const Chain& chain, const Expr& first) const {
    Items items{first->extent};
    if (!extend(items, chain, chain.kernels[0], first)) return {};
    for (const Kernel& kernel : std::span(chain.kernels).subspan(1)) {
      if (std::ranges::none_of(kernel.outer, [&](const Expr& axis) {
            return axis->extent == items.extent && extend(items, chain, kernel, axis);
          }))
        return {};
    }
    for (const auto& [input, output] : next_of_) {
      if (items.dimensions.contains(input) && items.dimensions[input] != items.dimensions[output])
        return {};
    }
    return items;
  }

  /// One way to run a chain.
  struct Option {
    Items items;
    RecurrenceSchedule schedule;
    /// The most items that one cluster takes. They share its weights and its barriers.
    int64_t largest_group = 1;
    double barriers = 0, item_cost = 0;  ///< the times in a trip

    [[nodiscard]] double cost(int64_t group) const {
      return barriers + item_cost * static_cast<double>(group);
    }
  };

  static Exprs without_items(Exprs list, const Items& items, int buffer) {
    if (items.dimensions.contains(buffer)) list.erase(list.begin() + items.dimensions.at(buffer));
    return list;
  }

  static std::set<int> read_in(const Chain& chain) {
    std::set<int> read;
    for (const Kernel& kernel : chain.kernels) {
      for (const int buffer : kernel.reads()) {
        if (chain.buffers.contains(buffer)) read.insert(buffer);
      }
    }
    return read;
  }

  [[nodiscard]] DType shared_type(int buffer) const {
    const DType dtype = program_.buffers[buffer].dtype;
    return compute_type(dtype);
  }

  [[nodiscard]] std::optional<Option> option_for(const Chain& chain, const Items& items) const {
    constexpr int portable_cluster = 8;
    constexpr int64_t padding = 64, most_work = int64_t{1} << 24;
    int64_t bytes = 0;
    for (const int buffer : read_in(chain)) {
      const Expr size = ir::product(without_items(program_.buffers[buffer].shape, items, buffer));
      if (!size.known() || size->low == 0 || size->low > target_.shared_bytes) return {};
      bytes += slots * size->low * static_cast<int64_t>(size_of(shared_type(buffer))) + padding;
    }
    // The rest is for combining sums where there are no shuffles.
    if (bytes > target_.shared_bytes / 2) return {};
    Option option{items, {target_.has_clusters ? portable_cluster : 1}};
    std::vector<Kernel> kernels = chain.kernels;
    bool is_divided = false, is_f32 = true;
    for (int k = 0; k < count(kernels); ++k) {
      Kernel& kernel = kernels[k];
      if (!items.axes.empty()) std::erase(kernel.outer, items.axes[k]);
      const Expr work = size_of(kernel.outer) * size_of(kernel.inner);
      if (!work.known() || work->low == 0 || work->low > most_work) return {};
      if (!option.schedule.divides(kernel)) continue;
      is_divided = true;
      for (const int buffer : kernel.writes()) is_f32 = is_f32 && shared_type(buffer) == f32;
    }
    if (!is_divided || !is_f32) option.schedule.cluster = 1;
    constexpr int64_t largest_group = 8;
    if (option.schedule.cluster > 1)
      option.largest_group =
          std::min(largest_group, target_.shared_bytes / 2 / std::max<int64_t>(bytes, 1));
    for (const Kernel& kernel : kernels) {
      const auto work = static_cast<double>((size_of(kernel.outer) * size_of(kernel.inner))->low);
      // A map's elements take many operations each.
      constexpr double map_share = 8;
      option.barriers += barrier_cost;
      option.item_cost += work * (kernel.inner.empty() ? map_share : 1) / products_per_us /
                          (option.schedule.divides(kernel) ? option.schedule.cluster : 1);
    }
    return option;
  }

  static bool is_plain(const Kernel& kernel) {
    const bool is_known = kernel.pattern == ir::Pattern::map ||
                          kernel.pattern == ir::Pattern::reduce ||
                          kernel.pattern == ir::Pattern::contraction;
    return is_known && std::ranges::all_of(kernel.stores, [](const ir::Store& store) {
             return store.combine == Op::constant;
           });
  }

  Expr roll(const Chain& chain, int chains) {
    if (!std::ranges::all_of(chain.kernels, is_plain)) return ir::truth(false);
    std::vector<Option> options;
    const auto consider = [&](const std::optional<Items>& items) {
      if (const auto option = items ? option_for(chain, *items) : std::nullopt)
        options.push_back(*option);
    };
    consider(Items());
    for (const Expr& axis : chain.kernels[0].outer) consider(items_along(chain, axis));
    if (options.empty()) return ir::truth(false);
    const auto at_once = [&](const Option& option) {
      // A cluster stays within one group of multiprocessors, so large ones leave some idle.
      const int cluster = option.schedule.cluster;
      const int cores = cluster > 1 ? target_.cores * 9 / 10 : target_.cores;
      return std::max<int64_t>(cores / cluster / chains, 1);
    };
    const auto group_of = [&](const Option& option, const Expr& items) {
      return ir::minimum(ir::maximum(ir::ceil_div(items, at_once(option)), 1),
                         option.largest_group);
    };
    const Option& best = *std::ranges::min_element(options, {}, [&](const Option& option) {
      const int64_t items = std::max<int64_t>(option.items.extent->typical, 1);
      const int64_t group = group_of(option, items)->low;
      return option.cost(group) * static_cast<double>(ceil_div(items, at_once(option) * group));
    });
    append_recurrence(chain, best, group_of(best, best.items.extent));
    const double launches = launch_cost * chains * (1 + count(chain.kernels));
    int64_t group = best.largest_group;
    while (group > 1 && best.cost(group) > launches) --group;
    const auto waves = static_cast<int64_t>(launches / best.cost(group));
    if (waves == 0) return ir::truth(false);
    return ir::less_equal(best.items.extent, waves * group * at_once(best));
  }

  void append_recurrence(const Chain& chain, const Option& option, const Expr& group_size) {
    const Items& items = option.items;
    const Expr group = ir::axis(group_axis, ir::ceil_div(items.extent, group_size));
    member_ = ir::axis(member_axis, group_size);
    // The last group repeats the last item, and stores the same results again.
    const Expr item =
        member_.known() ? group : ir::minimum(group * group_size + member_, items.extent - 1);
    Kernel whole{.pattern = ir::Pattern::recurrence,
                 .inner = {trip_},
                 .schedule = ir::Schedule(option.schedule)};
    if (!group.known()) whole.outer = {group};
    if (!member_.known()) whole.inner.push_back(member_);
    shared_.clear();
    for (const int buffer : read_in(chain)) {
      const Exprs shape = without_items(program_.buffers[buffer].shape, items, buffer);
      const int memory =
          program_.add_buffer(shared_type(buffer), joined({slots, group_size->high}, shape));
      shared_.try_emplace(buffer, Shared{memory, 0});
      if (!next_of_.contains(buffer)) continue;
      shared_[next_of_.at(buffer)] = {memory, 1};
      const Exprs axes = ir::axes_of(shape);
      Exprs indices = axes;
      if (items.dimensions.contains(buffer))
        indices.insert(indices.begin() + items.dimensions.at(buffer), item);
      whole.feeders.push_back({.outer = ir::collect(axes, Op::axis),
                               .stores = {{memory, joined({0, member_}, axes),
                                           ir::load(buffer, shared_type(buffer), indices)}}});
    }
    for (int k = 0; k < count(chain.kernels); ++k) {
      Kernel kernel = chain.kernels[k];
      ir::Bindings bindings{{loop_.trip, loop_.trip + trip_}};
      if (!items.axes.empty()) {
        std::erase(kernel.outer, items.axes[k]);
        bindings[items.axes[k]] = item;
      }
      if (kernel.pattern == ir::Pattern::contraction) kernel.pattern = ir::Pattern::reduce;
      kernel = kernel.transformed([&](const Expr& expr) { return ir::substitute(expr, bindings); });
      lay_out_invariants(kernel, chain, {group, member_});
      whole.feeders.push_back(in_shared_memory(kernel, items));
      whole.origins.insert(whole.origins.end(), kernel.origins.begin(), kernel.origins.end());
    }
    for (const int buffer : chain.buffers) {
      const ir::Buffer& output = program_.buffers[buffer];
      if (output.role != ir::Role::output) continue;
      const Exprs zeros(output.shape.size() + rows_.count(buffer), 0);
      whole.stores.push_back({buffer, zeros, ir::number(shared_type(buffer), 0), ir::truth(false)});
    }
    program_.kernels.push_back(std::move(whole));
  }

  /// Copies the matrices that are the same in every trip, so that their sums read them in order.
  void lay_out_invariants(Kernel& kernel, const Chain& chain, const Exprs& item) {
    const auto is_matrix = [&](const Expr& expr) {
      return !ir::depends_on(expr, trip_) && (expr->uses & ir::uses_value) == 0 &&
             !used_by(expr, kernel.outer).empty() && !used_by(expr, kernel.inner).empty() &&
             std::ranges::none_of(ir::collect({expr}, Op::load), [&](const Expr& load) {
               return chain.buffers.contains(load->id);
             });
    };
    for (ir::Reduction& reduction : kernel.reductions) {
      if (reduction.body->op != Op::multiply) continue;
      Exprs factors = reduction.body->args;
      for (Expr& factor : factors) {
        if (!is_matrix(factor)) continue;
        const Exprs axes = used_by(
            factor, ir::collect(joined(item, joined(kernel.outer, kernel.inner)), Op::axis));
        const bool is_narrow = factor->dtype == f32 && is_half(kernel.operand_type);
        const DType stored = is_narrow ? kernel.operand_type : factor->dtype;
        factor = ir::load(ir::materialize(program_, program_.kernels, axes, factor, stored),
                          factor->dtype, axes);
      }
      reduction.body = factors[0] * factors[1];
    }
  }

  [[nodiscard]] Kernel in_shared_memory(const Kernel& original, const Items& items) const {
    const auto place = [&](int buffer, const Exprs& indices) {
      return joined({(trip_ + shared_.at(buffer).ahead) % slots, member_},
                    without_items(indices, items, buffer));
    };
    Kernel kernel = original.transformed([&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        if (expr->op != Op::load || !shared_.contains(expr->id)) return expr;
        return ir::load(shared_.at(expr->id).buffer, expr->dtype, place(expr->id, indices_of(expr)),
                        expr->args[0]);
      });
    });
    for (ir::Store& store : std::exchange(kernel.stores, {})) {
      const ir::Buffer& buffer = program_.buffers[store.buffer];
      if (shared_.contains(store.buffer)) {
        kernel.stores.push_back(
            {shared_.at(store.buffer).buffer, place(store.buffer, store.indices),
             ir::cast(ir::cast(store.value, buffer.dtype), shared_type(store.buffer)),
             store.valid});
      }
      if (buffer.role != ir::Role::output) continue;
      if (rows_.contains(store.buffer)) {
        const Expr row = ir::substitute(rows_.at(store.buffer), {{loop_.trip, loop_.trip + trip_}});
        store.indices = joined({row}, store.indices);
      } else {
        store.valid = store.valid & ir::equal(trip_ + 1, trip_->extent);
      }
      kernel.stores.push_back(store);
    }
    return kernel;
  }

  /// Where a buffer's elements are kept: in the slot of this trip, or of the next.
  struct Shared {
    int buffer = 0, ahead = 0;
  };

  ir::Program& program_;
  const RolledLoop& loop_;
  const Target& target_;
  Expr trip_;
  Expr member_;                 ///< the axis of the items in a group
  std::map<int, int> next_of_;  ///< from the buffer of a carried input to that of its output
  std::map<int, Expr> rows_;    ///< of the buffers of stacked outputs
  std::map<int, Shared> shared_;
};

}  // namespace

Expr roll_loop(ir::Program& program, const RolledLoop& loop, const Target& target) {
  return Roller(program, loop, target).run();
}

}  // namespace frit::schedule::gpu
