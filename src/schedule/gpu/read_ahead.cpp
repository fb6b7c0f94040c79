#include "schedule/gpu/read_ahead.hpp"

#include <algorithm>

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Intrinsic;

namespace {

int64_t bytes_of(const Expr& load) {
  return load->lanes * static_cast<int64_t>(size_of(load->dtype));
}

}  // namespace

ReadAhead::ReadAhead(Block& block, const ir::Buffers& buffers, const ir::Exprs& loads, Expr trip,
                     Expr trips, int stages, int64_t bytes)
    : block_(block),
      buffers_(buffers),
      trip_(std::move(trip)),
      trips_(std::move(trips)),
      stages_(stages) {
  const Expr& thread = block.thread();
  int64_t stage_bytes = 0;
  for (const Expr& load : loads) {
    const Expr &valid = load->args[0], &offset = load->args[1];
    const int64_t size = bytes_of(load);
    if (valid->lanes > 1 || offset->lanes > 1 || (size != 4 && size != 8 && size != vector_bytes) ||
        offset->divisor % load->lanes != 0 ||
        block.function().memories[load->id].alignment < size || !ir::depends_on(load, trip_) ||
        ir::collect({load}, ir::Op::load).size() > 1)
      continue;
    const bool is_shared = ir::substitute(load, {{thread, thread / quad * quad}}) == load;
    streams_.push_back({load, is_shared ? quad : 1});
    stage_bytes += stage_size(streams_.back()) / load->lanes * size;
  }
  stages_ = static_cast<int>(std::min<int64_t>(stages, bytes / std::max<int64_t>(stage_bytes, 1)));
  if (stages_ < 2) streams_.clear();
  for (Stream& stream : streams_) {
    stream.memory = block.allocate(ir::Space::shared, stream.load->dtype,
                                   stages_ * stage_size(stream), vector_bytes);
  }
}

int64_t ReadAhead::stage_size(const Stream& stream) const {
  return int64_t{block_.function().block[0]} / stream.sharers * stream.load->lanes;
}

Expr ReadAhead::place(const Stream& stream, const Expr& trip) const {
  return trip % stages_ * stage_size(stream) +
         block_.thread() / stream.sharers * stream.load->lanes;
}

void ReadAhead::copy(const Stream& stream, const Expr& trip) {
  const Expr valid = ir::substitute(stream.load->args[0], {{trip_, trip}});
  const Expr from = ir::select(valid, ir::substitute(stream.load->args[1], {{trip_, trip}}), 0);
  block_.intrinsic(Intrinsic::async_copy, {place(stream, trip), from, valid},
                   {stream.memory, stream.load->id}, {bytes_of(stream.load)});
}

void ReadAhead::start() {
  for (const bool is_early : {true, false}) {
    if (!is_early) block_.await_launches();
    for (int trip = 0; !streams_.empty() && trip < stages_ - 1; ++trip) {
      block_.branch(less(trip, trips_), [&] {
        for (const Stream& stream : streams_) {
          if (buffers_[stream.load->id].settled == is_early) copy(stream, trip);
        }
      });
      if (!is_early) block_.intrinsic(Intrinsic::async_commit);
    }
  }
}

ir::Bindings ReadAhead::advance(const Expr& trip) {
  ir::Bindings staged;
  if (streams_.empty()) return staged;
  // Other threads may still read the stage that is filled next.
  block_.intrinsic(Intrinsic::warp_barrier);
  const Expr ahead = block_.let(trip + (stages_ - 1));
  block_.branch(less(ahead, trips_), [&] {
    for (const Stream& stream : streams_) copy(stream, ahead);
  });
  block_.intrinsic(Intrinsic::async_commit);
  block_.intrinsic(Intrinsic::async_wait, {}, {}, {stages_ - 1});
  for (const Stream& stream : streams_)
    staged[stream.load] = block_.load(stream.memory, place(stream, trip), stream.load->lanes);
  return staged;
}

void ReadAhead::finish() {
  if (!streams_.empty()) block_.barrier();
}

}  // namespace frit::schedule::gpu
