// A vector holds a byte in each lane of 32 bits. Copies and logic never carry from one element into
// the next, so they can fill the lanes.
#include <algorithm>
#include <array>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr int64_t word_bytes = 4;

bool is_bitwise(const Context& context, const Expr& expr) {
  if (expr->op == Op::load) {
    return expr->args[0].is_true() && context.buffers[expr->id].dtype == expr->dtype &&
           (expr->args[1]->uses & ir::uses_load) == 0 &&
           has_unit_stride(expr->args[1], context.kernel.outer.back());
  }
  constexpr std::array logic{Op::bit_and, Op::bit_or, Op::bit_xor, Op::bit_not};
  return std::ranges::count(logic, expr->op) > 0 &&
         std::ranges::all_of(expr->args, [&](const Expr& arg) { return is_bitwise(context, arg); });
}

Expr words_of(Context& context, const Expr& expr, const ir::Bindings& at) {
  const auto each_byte = [&](int64_t bits) {
    return ir::splat(ir::constant(i32, {bits * 0x01010101}), context.lanes);
  };
  if (expr->op == Op::load) {
    const Expr words = context.builder.intrinsic(
        ir::Intrinsic::load_words, {context.access.value(expr->args[1], {at})}, {expr->id}, {},
        context.builder.fresh(i32, context.lanes));
    if (expr->dtype != boolean) return words;
    // Any byte but 0 is true.
    const Expr tops = ((words & each_byte(0x7f)) + each_byte(0x7f)) | words;
    return ir::apply(Op::shift_right, {tops, ir::constant(i32, {7})}) & each_byte(1);
  }
  Exprs args;
  for (const Expr& arg : expr->args) args.push_back(words_of(context, arg, at));
  if (expr->op == Op::bit_not && expr->dtype == boolean)
    return ir::apply(Op::bit_xor, {args[0], each_byte(1)});
  return ir::apply(expr->op, std::move(args));
}

}  // namespace

bool suits_words(const Context& context) {
  constexpr int64_t most_cycles = 8;  // the walks below visit a shared part once for each use
  const ir::Kernel& kernel = context.kernel;
  if (!context.target.has_words || kernel.pattern != ir::Pattern::map || kernel.rare_case ||
      kernel.outer.empty() || kernel.stores.size() != 1)
    return false;
  const ir::Store& store = kernel.stores[0];
  const auto bytes = static_cast<int64_t>(size_of(store.value->dtype));
  return bytes < word_bytes && context.buffers[store.buffer].dtype == store.value->dtype &&
         store.valid.is_true() && store.combine == Op::constant &&
         kernel.outer.back()->extent->typical * bytes >= word_bytes * context.lanes &&
         (store.indices[0]->uses & ir::uses_load) == 0 &&
         has_unit_stride(store.indices[0], kernel.outer.back()) &&
         cycle_estimate({store.value}) <= most_cycles && is_bitwise(context, store.value);
}

void word_skeleton(Context& context) {
  constexpr int64_t piece = 4096;
  const ir::Kernel& kernel = context.kernel;
  const ir::Store& store = kernel.stores[0];
  const Expr &along = kernel.outer.back(), pieces = ir::ceil_div(along->extent, piece);
  const Exprs rest(kernel.outer.begin(), kernel.outer.end() - 1);
  const int64_t step =
      context.lanes * word_bytes / static_cast<int64_t>(size_of(store.value->dtype));
  const int64_t cycles =
      cycle_estimate({store.value}) * std::min(along->extent->typical, piece) / step;
  context.for_share(size_of(rest) * pieces, cycles, [&](const Expr& item) {
    ir::Bindings at = context.bind_position(rest, item / pieces);
    const Expr begin = item % pieces * piece, end = minimum(begin + piece, along->extent);
    const Expr whole = end / step * step;
    const auto words = [&](const Expr& first) {
      at[along] = first;
      context.builder.intrinsic(
          ir::Intrinsic::store_words,
          {context.access.value(store.indices[0], {at}), words_of(context, store.value, at)},
          {store.buffer});
    };
    context.builder.loop(begin, whole, words, step, 1);
    if (along->extent->divisor % step == 0) return;
    context.for_vectors(whole, end, [&](const Expr& first, const Expr& valid) {
      at[along] = first + context.lane();
      context.access.store(store, {at, context.lanes, valid});
    });
  });
}

}  // namespace frit::schedule::cpu
