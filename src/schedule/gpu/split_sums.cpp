#include "schedule/gpu/split_sums.hpp"

#include "schedule/gpu/shared_tile.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Intrinsic;

constexpr int sum_lanes = 4;

}  // namespace

SplitSums::SplitSums(Block& block, const Epilogue& epilogue, const Tiling& tiling, Expr rank,
                     Expr row, Expr column)
    : block_(block),
      epilogue_(epilogue),
      tiling_(tiling),
      rank_(std::move(rank)),
      row_(std::move(row)),
      column_(std::move(column)),
      threads_(tiling.warpgroups * warpgroup_size),
      vectors_((tiling.owned_rows() * tiling.columns / sum_lanes + threads_ - 1) / threads_),
      memory_(block.allocate(ir::Space::shared, f32, tiling.partial_size(), vector_bytes)) {}

Epilogue::Place SplitSums::local_place(int index) const {
  const Expr position = block_.thread() % threads_ + index * threads_;
  const int per_row = tiling_.columns / sum_lanes;
  const Expr row = position / per_row;
  const int owned = tiling_.owned_rows();
  return {row, position % per_row, sum_lanes,
          ir::less(row, owned) & ir::less(rank_ * owned + row, tiling_.rows)};
}

Epilogue::Place SplitSums::place_of(int index) const {
  Epilogue::Place place = local_place(index);
  place.row = row_ + rank_ * tiling_.owned_rows() + place.row;
  place.vector = column_ / sum_lanes + place.vector;
  return place;
}

void SplitSums::preload(Loads which) const {
  for (int index = 0; index < vectors_; ++index) epilogue_.preload(place_of(index), which);
}

void SplitSums::send(const Fragments& fragments) const {
  const Expr lane = block_.thread() % warp_size;
  const int owned = tiling_.owned_rows();
  for (int fragment = 0; fragment < count(fragments.sums); ++fragment) {
    const Expr sums = block_.let(fragments.sums[fragment]);
    for (const int half : {0, 1}) {
      const Expr row = fragments.first_rows[fragment] + lane / quad + half * (fragment_rows / 2);
      const Expr start =
          block_.let((rank_ * owned + row % owned) * tiling_.partial_pitch() + lane % quad * 2);
      for (int pair = 0; pair < tiling_.columns / (2 * quad); ++pair) {
        const int first = Fragments::lane(pair, half, 0);
        const Expr both = ir::make_vector({ir::extract(sums, first), ir::extract(sums, first + 1)});
        block_.intrinsic(Intrinsic::cluster_store,
                         {start + pair * 2 * quad, bitcast(both, f32), row / owned}, {memory_});
      }
    }
  }
}

void SplitSums::store(const Fragments& fragments) const {
  send(fragments);
  block_.intrinsic(Intrinsic::cluster_arrive, {}, {}, {1});
  block_.intrinsic(Intrinsic::cluster_wait);
  for (int index = 0; index < vectors_; ++index) {
    const Epilogue::Place place = local_place(index);
    const auto part = [&](int source) {
      const Expr row = source * tiling_.owned_rows() + place.row;
      const Expr offset = row * tiling_.partial_pitch() + place.vector * sum_lanes;
      return bitcast(block_.load(memory_, offset, sum_lanes, place.valid),
                     fragments.sums.at(0)->dtype);
    };
    Expr sum = part(0);
    for (int source = 1; source < tiling_.split; ++source) sum = sum + part(source);
    epilogue_.store(place_of(index), sum);
  }
}

}  // namespace frit::schedule::gpu
