#include "schedule/gpu/fragments.hpp"

#include <algorithm>

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

constexpr int widest = 8;

/// Transposes four pairs across the threads of a quad, so that each ends with adjacent columns.
void transpose_quad(Block& block, Exprs& pairs) {
  for (const int mask : {1, 2}) {
    const Expr is_upper = ir::equal(block.thread() / mask % 2, 1);
    for (int low = 0; low < quad; ++low) {
      if ((low & mask) != 0) continue;
      Expr& first = pairs[low];
      Expr& second = pairs[low + mask];
      const Expr received = block.shuffle_xor(ir::select(is_upper, first, second), mask);
      first = ir::select(is_upper, received, first);
      second = ir::select(is_upper, second, received);
    }
  }
}

}  // namespace

FragmentStore::FragmentStore(Block& block, const Epilogue& epilogue, Fragments fragments,
                             int spare_registers)
    : block_(block),
      epilogue_(epilogue),
      fragments_(std::move(fragments)),
      spare_registers_(spare_registers) {
  const int per_row = fragments_.sums.at(0)->lanes / (2 * fragments_.products);
  lanes_ = fragments_.runs == 2 && per_row % widest == 0 ? widest : fragments_.runs;
  for (int group = 0; group < per_row / lanes_; ++group) {
    for (int fragment = 0; fragment < count(fragments_.sums); ++fragment) {
      pieces_.push_back({fragment, 0, group});
      pieces_.push_back({fragment, 1, group});
    }
  }
  const double own = epilogue.registers_per_result(false) * lanes_;
  const double shared = epilogue.registers_per_result(true) * lanes_;
  // With so many lanes the shared loads would crowd out the others, which come from further away.
  const bool is_wide = lanes_ > widest && shared > 0;
  piece_registers_ = std::max(is_wide ? own : own + shared / 2, 1.0);
  early_groups_ = is_wide ? static_cast<int>((spare_registers - own * count(pieces_)) / shared)
                          : count(pieces_);
}

int FragmentStore::loaded_after(int stored) const {
  const int ahead = static_cast<int>((spare_registers_ + stored * lanes_) / piece_registers_);
  return std::min(stored + std::max(ahead, lanes_ > widest ? 2 : 1), count(pieces_));
}

Epilogue::Place FragmentStore::place_of(const Piece& piece) const {
  const Expr lane = block_.thread() % warp_size;
  return {fragments_.first_rows[piece.fragment] + lane / quad + piece.half * (fragment_rows / 2),
          fragments_.first_column / lanes_ + piece.group * quad + lane % quad, lanes_};
}

void FragmentStore::preload(int piece, Loads which) const {
  const Epilogue::Place place = place_of(pieces_[piece]);
  if (pieces_[piece].group < early_groups_) return epilogue_.preload(place, which);
  epilogue_.preload_own(place, which);
}

void FragmentStore::preload(Loads which) const {
  for (int i = 0; i < loaded_after(0); ++i) preload(i, which);
}

void FragmentStore::prefetch() const {
  for (int i = loaded_after(0); i < count(pieces_); ++i) epilogue_.prefetch(place_of(pieces_[i]));
}

Expr FragmentStore::gather(const Expr& sums, const Piece& piece, int product) const {
  const int skipped = product * sums->lanes / fragments_.products;
  Exprs pairs;
  for (int i = 0; i < lanes_ / 2; ++i) {
    const int first = skipped + Fragments::lane(piece.group * lanes_ / 2 + i, piece.half, 0);
    pairs.push_back(ir::make_vector({ir::extract(sums, first), ir::extract(sums, first + 1)}));
  }
  if (fragments_.runs != lanes_) transpose_quad(block_, pairs);
  Exprs results;
  for (const Expr& pair : pairs) {
    results.push_back(ir::extract(pair, 0));
    results.push_back(ir::extract(pair, 1));
  }
  return ir::make_vector(results);
}

void FragmentStore::store(const std::function<Expr(const Expr&, int)>& finish) const {
  Exprs sums;
  for (const Expr& variable : fragments_.sums) sums.push_back(block_.let(variable));
  preload(Loads::all);
  for (int i = 0; i < count(pieces_); ++i) {
    const Piece& piece = pieces_[i];
    Exprs results;
    while (count(results) < fragments_.products) {
      const Expr vector = gather(sums[piece.fragment], piece, count(results));
      results.push_back(finish ? finish(vector, piece.half) : vector);
    }
    epilogue_.store(place_of(piece), results);
    for (int next = loaded_after(i); next < loaded_after(i + 1); ++next) preload(next, Loads::all);
  }
}

}  // namespace frit::schedule::gpu
