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
  for (const Expr& load : loads) add(load);
  const int64_t threads = block.function().block[0];
  int64_t stage_bytes = 0;
  for (const Stream& stream : streams_) stage_bytes += threads * bytes_of(stream.loads[0]);
  stages_ = static_cast<int>(std::min<int64_t>(stages, bytes / std::max<int64_t>(stage_bytes, 1)));
  if (stages_ < 2) streams_.clear();
  slots_ = static_cast<int>(std::clamp<int64_t>(trips_->high, 1, std::max(stages_, 1)));
  for (Stream& stream : streams_) {
    const Expr& load = stream.loads[0];
    stream.memory = block.allocate(ir::Space::shared, load->dtype, slots_ * threads * load->lanes,
                                   vector_bytes);
  }
}

void ReadAhead::add(const Expr& load) {
  const Expr &valid = load->args[0], &offset = load->args[1], &thread = block_.thread();
  const int64_t size = bytes_of(load);
  if (valid->lanes > 1 || offset->lanes > 1 || (size != 4 && size != 8 && size != vector_bytes) ||
      offset->divisor % load->lanes != 0 || block_.function().memories[load->id].alignment < size ||
      !ir::depends_on(load, trip_) || ir::collect({load}, ir::Op::load).size() > 1)
    return;
  const bool is_shared = ir::substitute(load, {{thread, thread / quad * quad}}) == load;
  for (Stream& stream : streams_) {
    const Expr& other = stream.loads[0];
    if (is_shared && stream.is_shared && count(stream.loads) < quad && other->id == load->id &&
        other->lanes == load->lanes)
      return stream.loads.push_back(load);
  }
  streams_.push_back({{load}, is_shared});
}

Expr ReadAhead::place(const Stream& stream, const Expr& trip, const Expr& thread) const {
  return (trip % slots_ * block_.function().block[0] + thread) * stream.loads[0]->lanes;
}

void ReadAhead::copy(const Stream& stream, const Expr& trip) {
  const Expr& first = stream.loads[0];
  Expr valid = first->args[0], further = 0;
  for (int i = 1; i < count(stream.loads); ++i) {
    const Expr is_own = equal(block_.thread() % quad, i);
    valid = ir::select(is_own, stream.loads[i]->args[0], valid);
    further = ir::select(is_own, stream.loads[i]->args[1] - first->args[1], further);
  }
  const ir::Exprs parts =
      ir::substitute({ir::select(valid, first->args[1] + further, 0), valid}, {{trip_, trip}});
  block_.intrinsic(Intrinsic::async_copy,
                   {place(stream, trip, block_.thread()), parts[0], parts[1]},
                   {stream.memory, first->id}, {bytes_of(first)});
}

void ReadAhead::start() {
  for (const bool is_early : {true, false}) {
    if (!is_early) block_.await_launches();
    for (int trip = 0; !streams_.empty() && trip < stages_ - 1; ++trip) {
      block_.branch(less(trip, trips_), [&] {
        for (const Stream& stream : streams_) {
          if (buffers_[stream.loads[0]->id].settled == is_early) copy(stream, trip);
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
  block_.intrinsic(Intrinsic::warp_barrier);
  const Expr& thread = block_.thread();
  for (const Stream& stream : streams_) {
    for (int i = 0; i < count(stream.loads); ++i) {
      const Expr copier = stream.is_shared ? thread / quad * quad + i : thread;
      staged[stream.loads[i]] =
          block_.load(stream.memory, place(stream, trip, copier), stream.loads[i]->lanes);
    }
  }
  return staged;
}

void ReadAhead::finish() {
  if (!streams_.empty()) block_.barrier();
}

}  // namespace frit::schedule::gpu
