// One row at a time. A bound on the last key that is wanted picks the candidates, and those are
// sorted.
#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/item_lists.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

class SortSkeleton {
 public:
  explicit SortSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        sort_(kernel_.sort.value()),
        type_(sort_.key->dtype),
        length_(sort_.place->extent),
        kept_(size_of(kernel_.inner)),
        lanes_(context.lanes),
        scratch_(kernel_.stores.back().buffer),
        lists_(context, scratch_) {}

  void emit() {
    const ir::Buffer& scratch = context_.buffers[scratch_];
    const Expr rows = size_of(kernel_.outer), tasks = scratch.shape[0];
    context_.for_tasks(tasks, [&](const Expr& task) {
      first_list_ = builder_.let(task * scratch.strides[0]);
      second_list_ = builder_.let(first_list_ + scratch.strides[1]);
      const auto sort_row = [&](const Expr& row) {
        const ir::Bindings bindings = context_.bind_position(kernel_.outer, row);
        compute_keys(bindings);
        const Expr items = collect();
        lists_.write_results(
            bindings, lists_.sort(first_list_, second_list_, items, {lowest_, highest_}), 0, kept_);
      };
      builder_.loop(task * rows / tasks, minimum((task + 1) * rows / tasks, rows), sort_row, 1, 1);
    });
  }

 private:
  [[nodiscard]] Expr load(const Expr& offset, int lanes = 1) const {
    return builder_.load(scratch_, offset, lanes);
  }
  Expr start_of(Op op) { return builder_.variable(ir::splat(ir::identity(op, type_), lanes_)); }

  /// They go where the second list will be.
  void compute_keys(const ir::Bindings& row) {
    const Expr low = start_of(Op::minimum), high = start_of(Op::maximum);
    context_.for_vectors(0, length_, [&](const Expr& first, const Expr& valid) {
      Point point{row, lanes_, valid};
      point.bindings[sort_.place] = first + context_.lane();
      const Expr keys = builder_.let(context_.access.value(sort_.key, point));
      const Expr inside = context_.access.vectorize(valid, lanes_);
      builder_.store(scratch_, second_list_ + first, keys);
      builder_.assign(low, select(inside, minimum(low, keys), low));
      builder_.assign(high, select(inside, maximum(high, keys), high));
    });
    lowest_ = context_.across_lanes(Op::minimum, low);
    highest_ = context_.across_lanes(Op::maximum, high);
    if (kept_ != length_) highest_ = builder_.let(minimum(highest_, bound()));
  }

  /// The keys are dealt to at least `kept` groups, so that many do not exceed the largest of the
  /// groups' minima. About kept * ln(kept) keys then pass.
  Expr bound() {
    const Expr step = ir::ceil_div(kept_, lanes_) * lanes_;
    Expr worst = start_of(Op::maximum);
    const auto column = [&](const Expr& begin) {
      const Expr best = start_of(Op::minimum);
      const auto take = [&](const Expr& first) {
        builder_.assign(best, minimum(best, load(second_list_ + first, lanes_)));
      };
      builder_.loop(begin, length_ / lanes_ * lanes_, take, maximum(step, lanes_), 1);
      builder_.assign(worst, maximum(worst, best));
    };
    builder_.loop(0, step, column, lanes_, 1);
    while (worst->lanes > 2 && worst->lanes / 2 >= kept_->high)
      worst = context_.halved(Op::minimum, worst);
    return context_.across_lanes(Op::maximum, worst);
  }

  /// Fills the first list with the candidates, and returns how many there are.
  Expr collect() {
    const bool takes_all = kept_ == length_;
    const Expr found = builder_.variable(Expr(0));
    const auto consider = [&](const Expr& first, const Expr& number, const Expr& last_key) {
      lists_.in_batches(number, [&](const Exprs& steps) {
        const Exprs keys =
            lists_.each(steps, [&](const Expr& i) { return load(second_list_ + first + i); });
        for (int i = 0; i < count(steps); ++i) {
          const Expr place = first + steps[i];
          const Expr at = builder_.let(first_list_ + (takes_all ? place : found) * item_size);
          builder_.store(scratch_, at, keys[i]);
          builder_.store(scratch_, at + 1, cast(place, type_));
          if (!takes_all) builder_.assign(found, found + cast(less_equal(keys[i], last_key), i64));
        }
      });
    };
    const int block = 2 * lanes_;
    const Expr blocks_end = takes_all ? 0 : length_ / block * block;
    const Expr below =
        builder_.let(maximum(highest_, ir::identity(Op::maximum, type_) + ir::number(type_, 1)) -
                     ir::number(type_, 1));
    const auto consider_block = [&](const Expr& first) {
      const Expr at = second_list_ + first;
      const Expr best =
          context_.across_lanes(Op::minimum, minimum(load(at, lanes_), load(at + lanes_, lanes_)));
      // Once there are enough, a later key that ties with the bound cannot be wanted.
      const Expr last_key = builder_.let(select(less(found, kept_), highest_, below));
      builder_.branch(less_equal(best, last_key), [&] { consider(first, block, last_key); });
    };
    builder_.loop(0, blocks_end, consider_block, block, 1);
    consider(blocks_end, length_ - blocks_end, highest_);
    return takes_all ? length_ : builder_.let(minimum(maximum(found, 0), length_));
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  const ir::Sort& sort_;
  DType type_;
  Expr length_, kept_;
  int lanes_;
  int scratch_;
  ItemLists lists_;
  Expr first_list_, second_list_;  ///< offsets in the scratch memory
  Expr lowest_, highest_;          ///< of the candidates' keys
};

}  // namespace

void schedule_sorts(ir::Program& program, const Target& target) {
  constexpr int64_t keys_per_task = 1024;
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.sort) {
      if (append_long_sort(program, kernels, kernel, target)) return;
      const Expr rows = size_of(kernel.outer), length = kernel.sort->place->extent;
      const Expr tasks =
          minimum(minimum(rows, target.cores), ir::ceil_div(rows * length, keys_per_task));
      kernel.stores.push_back(
          add_item_lists(program, kernel.sort->key->dtype, tasks, length + spare_items));
    }
    kernels.push_back(std::move(kernel));
  });
}

void sort_skeleton(Context& context) { SortSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
