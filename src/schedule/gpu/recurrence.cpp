// A loop in one launch. A block, or a cluster of them, runs the feeders in turn with a barrier
// after each. Every block has all values in its shared memory, and weights stay in registers if
// they fit.
#include <algorithm>
#include <bit>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;

int recurrence_threads(const ir::Kernel& kernel, const Target& target) {
  constexpr int64_t most = 512, products_per_thread = 16;
  int64_t wanted = warp_size;
  for (const ir::Kernel& feeder : kernel.feeders) {
    const int64_t results = size_of(feeder.outer)->high;
    wanted =
        std::max({wanted, results, results * size_of(feeder.inner)->high / products_per_thread});
  }
  const auto rounded = std::bit_ceil(static_cast<std::uint64_t>(std::min(wanted, most)));
  return std::min(static_cast<int>(rounded), target.block_threads);
}

class Recurrence {
 public:
  Recurrence(const ir::LocalKernel& local, const Target& target)
      : kernel_(local.kernel),
        schedule_(kernel_.schedule.as<RecurrenceSchedule>()),
        threads_(recurrence_threads(kernel_, target)),
        globals_(count(local.buffers)),
        block_(local, target, threads_) {
    constexpr int64_t registers_for_weights = 64;
    int64_t registers = target.spares_registers ? 0 : registers_for_weights;
    const std::vector<int> reads = kernel_.reads();
    for (const int id : kernel_.writes()) {
      const ir::Buffer& buffer = local.buffers[id];
      if (std::ranges::count(reads, id) == 0) continue;
      shared_[id] =
          block_.allocate(ir::Space::shared, buffer.dtype, ir::product(buffer.shape)->low);
      // A trip writes each element before any feeder reads it.
      block_.share_loads(shared_[id]);
    }
    for (const ir::Kernel& feeder : kernel_.feeders)
      steps_.push_back(step_for(feeder, local.buffers, registers));
  }

  ir::Function build() {
    const int cluster = block_.function().cluster = schedule_.cluster;
    const Expr index = block_.block_index(size_of(kernel_.outer) * cluster);
    rank_ = block_.let(index % cluster);
    Point point{ir::bind(kernel_.outer, Exprs(kernel_.outer.size(), block_.let(index / cluster)))};
    block_.await_launches();
    for (const Step& step : steps_) {
      if (step.keeps_weights) load_weights(step, point);
      if (!step.repeats) run(step, point);
    }
    synchronize(cluster > 1);
    const auto make_trip = [&](const Expr& trip) {
      point.bindings[kernel_.inner[0]] = trip;
      for (const Step& step : steps_) {
        if (!step.repeats) continue;
        run(step, point);
        synchronize(step.parts > 1);
      }
    };
    // Every launch makes a trip. PoCL 3.1 miscompiles the barriers unless it can see that.
    block_.loop(0, maximum(kernel_.inner[0]->extent, 1), make_trip, 1, 1);
    return block_.finish("recurrence");
  }

 private:
  /// A feeder, and how the threads cover it. A team of them shares the inner axes of one result.
  struct Step {
    ir::Kernel kernel;
    bool repeats = false;
    int parts = 1;  ///< the blocks that divide its results
    int team = 1, lanes = 1;
    int64_t walks = 1;  ///< a thread's vectors of each result
    bool keeps_weights = false;
  };

  [[nodiscard]] bool varies(const Expr& expr) const {
    return ir::depends_on(expr, kernel_.inner[0]);
  }

  /// The axis of the items, or none.
  [[nodiscard]] Exprs members() const { return {kernel_.inner.begin() + 1, kernel_.inner.end()}; }

  /// How many results a thread takes.
  [[nodiscard]] Expr rounds_of(const Step& step) const {
    return ir::ceil_div(size_of(step.kernel.outer), step.parts * threads_ / step.team);
  }

  /// Takes from `registers` those that the step keeps weights in.
  Step step_for(const ir::Kernel& feeder, const ir::Buffers& buffers, int64_t& registers) const {
    Step step{flatten_accesses(feeder, buffers).transformed([&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        if (expr->op != ir::Op::load || !shared_.contains(expr->id)) return expr;
        return ir::load(shared_.at(expr->id), expr->dtype, {expr->args[1]}, expr->args[0]);
      });
    })};
    step.repeats =
        std::ranges::any_of(feeder.expressions(), [&](const Expr& e) { return varies(e); });
    step.parts = schedule_.divides(feeder) ? schedule_.cluster : 1;
    step.lanes = lanes_along(feeder.inner, quad);
    const int64_t results = ceil_div(size_of(feeder.outer)->low, step.parts);
    const int64_t vectors = size_of(feeder.inner)->low / step.lanes;
    const auto set_team = [&](int64_t threads) {
      const int64_t most = std::clamp<int64_t>(std::min(threads, vectors), 1, warp_size);
      step.team =
          std::min(static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(most))), threads_);
      step.walks = ceil_div(vectors, step.team);
    };
    set_team(threads_ / results);
    const int64_t needed = rounds_of(step)->low * step.walks * step.lanes *
                           std::max(count(weights_of(step.kernel)), 1);
    step.keeps_weights = !feeder.reductions.empty() && needed <= registers;
    if (step.keeps_weights) {
      registers -= needed;
    } else {
      constexpr int line = 8;  // the threads whose vectors fill a line of the cache
      set_team(std::max(step.team, line));
      step.kernel.outer = joined(members(), step.kernel.outer);
    }
    return step;
  }

  [[nodiscard]] bool is_global(const Expr& load) const {
    return (load->uses & ir::uses_value) == 0 &&
           std::ranges::all_of(ir::collect({load}, ir::Op::load),
                               [&](const Expr& part) { return part->id < globals_; });
  }

  [[nodiscard]] Exprs weights_of(const ir::Kernel& kernel) const {
    Exprs bodies;
    for (const ir::Reduction& reduction : kernel.reductions) bodies.push_back(reduction.body);
    Exprs loads = ir::collect(bodies, ir::Op::load);
    std::erase_if(loads, [&](const Expr& load) {
      return !used_by(load, kernel_.inner).empty() || !is_global(load);
    });
    return loads;
  }

  /// This thread's result in a round, and whether it exists. Past the end it repeats the last one,
  /// so as to reach every shuffle.
  [[nodiscard]] std::pair<Point, Expr> result_of(const Step& step, const Point& start,
                                                 const Expr& round) const {
    const Expr total = size_of(step.kernel.outer);
    const Expr part = step.parts > 1 ? rank_ : 0;
    const Expr position =
        (round * step.parts + part) * (threads_ / step.team) + block_.thread() / step.team;
    return {{advance(start, step.kernel.outer, ir::minimum(position, total - 1)).bindings},
            ir::less(position, total)};
  }

  [[nodiscard]] Point element_of(const Step& step, const Point& result, const Expr& walk) const {
    return advance(result, step.kernel.inner, walk * step.team + block_.thread() % step.team,
                   step.lanes);
  }

  void repeat(const Step& step, const Expr& times, int unroll, const Builder::Body& body) {
    if (!step.keeps_weights) return block_.loop(0, times, body, 1, unroll);
    for (int64_t time = 0; time < times->low; ++time) body(time);
  }

  void load_weights(const Step& step, const Point& start) {
    repeat(step, rounds_of(step), 1, [&](const Expr& round) {
      const Point result = result_of(step, start, round).first;
      repeat(step, step.walks, 1, [&](const Expr& walk) {
        block_.preload(weights_of(step.kernel), element_of(step, result, walk));
      });
    });
  }

  void run(const Step& step, const Point& start) {
    if (!step.keeps_weights) return run_rounds(step, start);
    block_.loops(members(), start.bindings,
                 [&](const ir::Bindings& item) { run_rounds(step, {item}); });
  }

  void run_rounds(const Step& step, const Point& start) {
    repeat(step, rounds_of(step), 1, [&](const Expr& round) {
      const auto found = result_of(step, start, round);
      Point result = found.first;
      // The sums hide the wait for what the stores read.
      for (const Expr& load : ir::collect(expressions_of(step.kernel.stores), ir::Op::load)) {
        if (is_global(load) && used_by(load, step.kernel.inner).empty())
          block_.preload({load}, result);
      }
      for (const ir::Reduction& reduction : step.kernel.reductions) {
        const Expr total = reduce(step, reduction, result);
        result.bindings[reduction.result] = total;
      }
      block_.branch(found.second, [&] { store_all(step, result); });
    });
  }

  Expr reduce(const Step& step, const ir::Reduction& reduction, const Point& result) {
    constexpr int loads_in_flight = 8;
    const Expr start = ir::identity(reduction.op, reduction.result->dtype);
    const Expr sums = block_.variable(ir::splat(start, step.lanes));
    repeat(step, step.walks, loads_in_flight, [&](const Expr& walk) {
      const Point element = element_of(step, result, walk);
      const Expr value = block_.access().value(reduction.body, element);
      const bool fuses = reduction.op == ir::Op::add && value->op == ir::Op::multiply;
      const Expr sum = fuses ? ir::fma(value->args[0], value->args[1], sums)
                             : ir::apply(reduction.op, {sums, value});
      block_.assign(sums, ir::select(element.valid, sum, sums));
    });
    const Expr all = block_.let(sums);
    Expr total = ir::extract(all, 0);
    for (int lane = 1; lane < step.lanes; ++lane)
      total = ir::apply(reduction.op, {total, ir::extract(all, lane)});
    return block_.combine_in_warp(reduction.op, total, 1, step.team);
  }

  void store_all(const Step& step, const Point& result) {
    for (const ir::Store& store : step.kernel.stores) {
      if (!step.kernel.spans_inner(store)) {
        this->store(step, store, result, step.team);
        continue;
      }
      Step scalar = step;
      scalar.lanes = 1;
      block_.loop(0, ir::ceil_div(size_of(step.kernel.inner), step.team), [&](const Expr& walk) {
        const Point element = element_of(scalar, result, walk);
        block_.branch(element.valid, [&] { this->store(step, store, {element.bindings}, 1); });
      });
    }
  }

  /// `holders` adjacent threads have the value, and share the work of sending it to the blocks.
  void store(const Step& step, ir::Store store, Point point, int holders) {
    const Expr holder = block_.thread() % holders;
    const bool is_shared = shared_.contains(store.buffer);
    if (is_shared) store.buffer = shared_.at(store.buffer);
    if (!is_shared || step.parts == 1) {
      point.valid = ir::equal(holder, 0);
      store.valid =
          store.valid & (is_shared || step.parts > 1 ? ir::truth(true) : ir::equal(rank_, 0));
      return block_.access().store(store, point);
    }
    const Access& access = block_.access();
    const Expr offset = block_.let(access.value(store.indices[0], point));
    const Expr value = block_.let(access.value(store.value, point));
    for (int first = 0; first < step.parts; first += holders) {
      block_.branch(access.value(store.valid, point) & ir::less(holder + first, step.parts), [&] {
        block_.intrinsic(Intrinsic::cluster_store, {offset, value, holder + first}, {store.buffer});
      });
    }
  }

  void synchronize(bool whole_cluster) {
    if (!whole_cluster) return block_.barrier();
    block_.intrinsic(Intrinsic::cluster_arrive, {}, {}, {1});
    block_.intrinsic(Intrinsic::cluster_wait);
  }

  const ir::Kernel& kernel_;
  RecurrenceSchedule schedule_;
  int threads_;
  int globals_;  ///< how many of the first memories are arguments
  Block block_;
  std::map<int, int> shared_;  ///< the memory for each buffer that passes between feeders
  std::vector<Step> steps_;
  Expr rank_;
};

}  // namespace

ir::Function lower_recurrence(const ir::LocalKernel& local, const Target& target) {
  return Recurrence(local, target).build();
}

}  // namespace frit::schedule::gpu
