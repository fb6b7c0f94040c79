#include "schedule/cpu/packed_codes.hpp"

#include <algorithm>
#include <numeric>

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Op;

namespace {

constexpr int64_t fetched_line = 64, fetched_ahead = 2048;  // bytes

Expr as_u32(int64_t value) { return ir::constant(u32, {value}); }

}  // namespace

PackedCodes::PackedCodes(Context& context, const Expr& column, int finest_group)
    : operand(context.kernel.right(), {column}, context.kernel.inner, context.buffers,
              finest_group),
      width(int64_t{context.kernel.schedule.as<ContractionSchedule>().tile.vectors} *
            context.lanes),
      depth(size_of(context.kernel.inner)->low),
      runs(ceil_div(depth, codes_per_run)),
      panels(ceil_div(column->extent->low, width)),
      group(static_cast<int>(std::gcd<int64_t>(operand.group, codes_per_run))),
      context_(context),
      bits_(context.kernel.schedule.as<ContractionSchedule>().code_bits),
      in_pairs_(context.kernel.schedule.as<ContractionSchedule>().in_pairs) {
  // Each task copies the rows and starts a new stream, so more than one for a core must be long.
  constexpr int64_t shortest_task = 1 << 15, long_task = 1 << 19, most_per_core = 8;
  const int64_t codes = panels * width * depth, cores = context.cores;
  const int64_t per_core = std::clamp<int64_t>(codes / (cores * long_task), 1, most_per_core);
  shares = std::clamp<int64_t>(codes / shortest_task, 1,
                               std::min(panels, cores == 1 ? 1 : cores * per_core));
}

Point PackedCodes::point_at(const Run& run, int slot, int vector) const {
  return operand.at(batch, run.panel * width + vector * context_.lanes + context_.lane(),
                    run.number * codes_per_run + slot);
}

Expr PackedCodes::word(const Run& run, int index, int vector) const {
  return context_.builder.load(
      operand.memory, run.start + (run.number * bits_ + index) * width + vector * context_.lanes,
      context_.lanes);
}

Expr PackedCodes::pair(const Run& run, int number, int vector) const {
  constexpr int half = word_bits / 2;
  const auto in_both = [](int64_t mask) { return as_u32(mask | mask << half); };
  const int index = number * bits_ / half, place = number * bits_ % half;
  const int first = std::min(bits_, half - place);
  Expr codes = ir::apply(Op::shift_right, {word(run, index, vector), as_u32(place)}) &
               in_both((1 << first) - 1);
  if (first < bits_) {
    codes = codes | (ir::apply(Op::shift_left, {word(run, index + 1, vector), as_u32(first)}) &
                     in_both((1 << bits_) - (1 << first)));
  }
  return bitcast(codes, i32);
}

Expr PackedCodes::level(const Run& run, int slot, int vector, int raised) const {
  const Expr mask = as_u32(((1 << bits_) - 1) << raised * bits_);
  Expr code;
  if (in_pairs_) {
    const Expr both = bitcast(pair(run, static_cast<int>(pair_of(slot)->low), vector), u32);
    code = ir::apply(Op::shift_right, {both, as_u32(half_of(slot)->low * word_bits / 2)});
    code = ir::apply(Op::shift_left, {code, as_u32(int64_t{raised} * bits_)}) & mask;
  } else if (bits_ > 0) {
    const int index = (slot - raised) * bits_ / word_bits,
              place = (slot - raised) * bits_ % word_bits;
    code = ir::apply(Op::shift_right, {word(run, index, vector), as_u32(place)});
    if (place + (raised + 1) * bits_ > word_bits) {
      code = code |
             ir::apply(Op::shift_left, {word(run, index + 1, vector), as_u32(word_bits - place)});
    }
    code = code & mask;
  }
  return operand.level(context_.access, point_at(run, slot, vector), code);
}

int64_t PackedCodes::code_bytes() const {
  return static_cast<int64_t>(size_of(context_.buffers[operand.memory].dtype));
}

void PackedCodes::prefetch_start(const Expr& panel) const {
  Builder& builder = context_.builder;
  const Expr start = builder.let(operand.start(context_.access, batch, panel * width));
  const auto fetch = [&](const Expr& offset) {
    builder.intrinsic(ir::Intrinsic::prefetch, {start + offset}, {operand.memory}, {1});
  };
  builder.loop(0, fetched_ahead / code_bytes(), fetch, fetched_line / code_bytes(), 1);
}

void PackedCodes::for_runs(const Expr& panel, const Expr& begin, const Expr& end,
                           const std::function<void(const Run&)>& body) const {
  Builder& builder = context_.builder;
  const int64_t run_size = (bits_ > 0 ? bits_ : codes_per_run) * width;
  const Expr start = builder.let(operand.start(context_.access, batch, panel * width));
  const auto each_run = [&](const Expr& number) {
    for (int64_t offset = 0; offset < run_size; offset += fetched_line / code_bytes()) {
      builder.intrinsic(ir::Intrinsic::prefetch,
                        {start + number * run_size + offset + fetched_ahead / code_bytes()},
                        {operand.memory}, {1});
    }
    body({panel, start, number});
  };
  builder.loop(begin, end, each_run, 1, 1);
}

void PackedCodes::copy_row(const Expr& row_axis, const Expr& row, const Panel& copy) const {
  Builder& builder = context_.builder;
  const ir::Exprs& inner = context_.kernel.inner;
  const int lanes = context_.lanes;
  ir::Bindings bindings = batch.bindings;
  bindings.merge(ir::bind({row_axis}, {row}));
  builder.loops({inner.begin(), inner.end() - 1}, bindings, [&](const ir::Bindings& segment) {
    context_.for_vectors(0, inner.back()->extent, [&](const Expr& first, const Expr& valid) {
      Point point{segment, lanes, valid};
      point.bindings[inner.back()] = first;
      const Expr position = ir::substitute(position_of(inner), point.bindings);
      point.bindings[inner.back()] = first + context_.lane();
      builder.store(copy.memory, copy.at(0, position),
                    context_.access.value(context_.kernel.left(), point));
    });
  });
  for (int64_t position = depth; position < runs * codes_per_run; position += lanes)
    builder.store(copy.memory, copy.at(0, position), ir::splat(ir::number(f32, 0), lanes));
}

}  // namespace frit::schedule::cpu
