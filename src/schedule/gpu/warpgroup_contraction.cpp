// A contraction on Hopper. One thread feeds a ring of tiles through the copy engine while
// warpgroups multiply them. Blocks stay resident and walk the tiles of the result, or the blocks of
// a cluster split the depth of one.
#include <algorithm>
#include <cmath>
#include <span>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/byte_operand.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/shared_tile.hpp"
#include "schedule/gpu/skeletons.hpp"
#include "schedule/gpu/split_operand.hpp"
#include "schedule/gpu/split_sums.hpp"
#include "support/error.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;

/// What the copy engine loads for an operand, in the order of the ring: its smallest part first.
Exprs loads_for(const Expr& operand, const ir::LocalKernel& local) {
  if (local.kernel.schedule.as<WarpgroupSchedule>().tiling.parts == 1)
    return {matrix_element(operand, local)};
  const Exprs parts = parts_of(operand);
  return {parts.rbegin(), parts.rend()};
}

Operand left_operand(const Expr& element, const ir::LocalKernel& local) {
  const ir::Kernel& kernel = local.kernel;
  const MatrixAxes axes = left_axes(kernel, kernel.schedule.as<WarpgroupSchedule>().taps);
  // An odd number of bytes fills whole cells only with the padding of its copy.
  const auto operand = describe(element, axes, kernel.operand_type, local.buffers);
  FRIT_ASSERT(operand || size_of(kernel.inner)->divisor % per_cell(kernel.operand_type) != 0);
  return operand ? *operand : describe_packed(element, local.buffers);
}

Operand right_operand(const Expr& element, const ir::LocalKernel& local) {
  const ir::Kernel& kernel = local.kernel;
  const auto chosen = kernel.schedule.as<WarpgroupSchedule>();
  if (chosen.packed) return describe_packed(element, local.buffers);
  return describe(element, right_axes(kernel, chosen.taps), kernel.operand_type, local.buffers)
      .value();
}

/// The columns of one copy: a block's share of those of one product.
int copied_columns(const ir::Kernel& kernel, const Tiling& tiling) {
  return tiling.columns / (tiling.sharers * count(kernel.reductions));
}

/// The adjacent columns that a thread gets. With 16-bit operands they fill a vector of such floats,
/// and with others a vector of what is stored.
int choose_runs(const ir::LocalKernel& local, const Tiling& tiling) {
  const ir::Kernel& kernel = local.kernel;
  const Operand right = right_operand(loads_for(kernel.right(), local)[0], local);
  const DType stored = local.buffers[kernel.stores.at(0).buffer].dtype;
  const bool has_halves = is_half(kernel.operand_type);
  int runs = has_halves ? chunk : std::max(vector_bytes / static_cast<int>(size_of(stored)), quad);
  // The scales and biases of so many columns need registers too.
  constexpr int wide_registers = 16;
  if (tiling.spare_registers() < wide_registers) runs = std::min(runs, chunk);
  const int copied = copied_columns(kernel, tiling);
  while (runs > 2 && (copied % (quad * runs) != 0 || !can_make_runs(right, runs))) runs /= 2;
  const bool needs_shuffles = runs < chunk && tiling.columns % (quad * chunk) == 0 && has_halves;
  return tiling.split == 1 && !needs_shuffles ? runs : 2;
}

/// Row tiles that are walked together, so that the tiles in flight share operands in L2.
int choose_band(const Expr& row_tiles, const Expr& column_tiles, const Tiling& tiling) {
  constexpr int band_rows = 2048;
  if (column_tiles->typical * tiling.columns <= 2 * int64_t{band_rows}) return 1;
  int band = band_rows / (tiling.rows * tiling.sharers);
  while (row_tiles->divisor % band != 0) --band;
  return band;
}

class WarpgroupContraction {
 public:
  WarpgroupContraction(const ir::LocalKernel& local, const Target& target)
      : local_(local),
        kernel_(local.kernel),
        axes_(ir::contraction_axes(kernel_)),
        depth_axes_(left_axes(kernel_, kernel_.schedule.as<WarpgroupSchedule>().taps)),
        tiling_(kernel_.schedule.as<WarpgroupSchedule>().tiling),
        runs_(choose_runs(local, tiling_)),
        block_(local, target, Roles::threads(tiling_.consumers(), tiling_.reallocates_registers())),
        roles_(block_, tiling_.consumers(), tiling_.reallocates_registers(), tiling_.resident),
        lefts_(left_tiles()),
        rights_(right_tiles()),
        left_(lefts_[0]),
        right_(rights_[0]),
        slot_size_(left_.size() + right_.size() * tiling_.sharers * products()),
        tiles_(block_.allocate(ir::Space::shared, u16, slot_size_ * tiling_.slots, swizzle_bytes)),
        ring_(block_, tiling_.slots, tiling_.warpgroups * warpgroup_warps * tiling_.sharers),
        cells_(cells_of(depth_axes_.channels, kernel_.operand_type)),
        panels_(ir::ceil_div(cells_, tiling_.width)) {
    if (tiling_.teams > 1)
      turns_.emplace(block_, tiling_.teams, tiling_.warpgroups * warpgroup_warps);
    place_block(target);
  }

  ir::Function build() {
    roles_.as_producer([&] {
      for (const SharedTile& tile : lefts_) tile.prefetch_map();
      for (const SharedTile& tile : rights_) tile.prefetch_map();
      ring_.initialize();
      if (turns_) turns_->initialize();
      block_.intrinsic(Intrinsic::signal_publish);
    });
    block_.barrier();
    // A block may touch another's memory only once that one has started.
    if (block_.function().cluster > 1) block_.intrinsic(Intrinsic::cluster_arrive, {}, {}, {0});
    if (tiling_.sharers > 1) block_.intrinsic(Intrinsic::cluster_wait);
    roles_.run([&] { produce(); }, [&] { consume(); });
    std::string name = fmt::format("wgmma_{}x{}", tiling_.rows, tiling_.columns);
    if (tiling_.split > 1) name += fmt::format("_split{}", tiling_.split);
    return block_.finish(name);
  }

 private:
  struct Tile {
    Point batch;
    Expr row, column;
  };

  [[nodiscard]] int products() const { return count(kernel_.reductions); }
  /// Where in the ring a part of a step is. Steps count on from one tile to the next.
  [[nodiscard]] Expr position_of(const Expr& step, int part) const {
    return step * tiling_.parts + part;
  }

  std::vector<SharedTile> left_tiles() {
    std::vector<SharedTile> tiles;
    for (const Expr& load : loads_for(kernel_.left(), local_)) {
      tiles.emplace_back(block_, left_operand(load, local_), tiling_.rows, tiling_.width, 2,
                         tiling_.width);
    }
    return tiles;
  }

  std::vector<SharedTile> right_tiles() {
    std::vector<SharedTile> tiles;
    for (const ir::Reduction& product : kernel_.reductions) {
      for (const Expr& load : loads_for(product.body->args[1], local_)) {
        tiles.emplace_back(block_, right_operand(load, local_), copied_columns(kernel_, tiling_),
                           tiling_.width, runs_, tiling_.width);
      }
    }
    return tiles;
  }

  void place_block(const Target& target) {
    const int cluster = tiling_.split * tiling_.sharers;
    const Expr row_tiles = ir::ceil_div(size_of(axes_.rows), tiling_.rows * tiling_.sharers);
    const Expr column_tiles = ir::ceil_div(size_of(axes_.columns), tiling_.columns / products());
    const int band = choose_band(row_tiles, column_tiles, tiling_);
    grid_ = {size_of(axes_.batch), row_tiles / band, column_tiles, band};
    const Expr tiles = ir::product(grid_);
    walkers_ = tiling_.split > 1 ? tiles->high : target.cores * tiling_.resident / cluster;
    block_.function().cluster = cluster;
    const Expr index = block_.block_index(ir::minimum(tiles, walkers_) * cluster);
    first_tile_ = block_.let(index / cluster);
    rank_ = block_.let(index % cluster);
    rounds_ = tiles->high <= walkers_ ? 1 : block_.let(ir::ceil_div(tiles - first_tile_, walkers_));

    const Expr steps = size_of(depth_axes_.taps) * panels_;
    const Expr share = ir::ceil_div(steps, tiling_.split);
    first_step_ = tiling_.split > 1 ? rank_ * share : 0;
    steps_ = block_.let(ir::minimum(share, steps - first_step_));
    reuses_slots_ = position_of(rounds_ * steps_, 0)->high > tiling_.slots || tiling_.sharers > 1;
  }

  Tile tile_at(const Expr& round) {
    Exprs where = ir::unflatten(block_.let(first_tile_ + round * walkers_), grid_);
    const Expr row = (where[1] * grid_[3] + where[3]) * tiling_.sharers + rank_ % tiling_.sharers;
    return {{advance({}, axes_.batch, block_.let(where[0])).bindings},
            block_.let(row) * tiling_.rows,
            block_.let(where[2]) * (tiling_.columns / products())};
  }

  void copy_left(const Tile& tile, const Expr& step, const Expr& position, int part) {
    const Point tap = advance(tile.batch, depth_axes_.taps, (first_step_ + step) / panels_);
    const Expr channel =
        depth_axes_.taps.empty() ? first_step_ + step : (first_step_ + step) % panels_;
    lefts_[part].copy({tap.bindings, tile.row, channel * tiling_.width}, tiles_,
                      ring_.slot(position) * slot_size_, ring_, position);
  }

  void start_slot(const Tile& tile, const Expr& step, const Expr& position, int part) {
    const Expr sharer = rank_ % tiling_.sharers;
    ring_.expect(position, slot_size_ * half_bytes);
    for (int product = 0; product < products(); ++product) {
      rights_[product * tiling_.parts + part].copy(
          {tile.batch.bindings, tile.column + sharer * copied_columns(kernel_, tiling_),
           (first_step_ + step) * tiling_.width},
          tiles_,
          ring_.slot(position) * slot_size_ + left_.size() +
              (product * tiling_.sharers + sharer) * right_.size(),
          ring_, position, tiling_.sharers > 1 ? (1 << tiling_.sharers) - 1 : 0);
    }
  }

  void produce() {
    // Weights do not depend on earlier launches, so the first ones load while those still run.
    const auto is_settled = [&](const Expr& operand) {
      return local_.buffers[loads_for(operand, local_)[0]->id].settled;
    };
    const Expr lead =
        is_settled(kernel_.right()) ? ir::minimum(steps_, tiling_.slots / tiling_.parts) : 0;
    // A left tile that need not wait must not queue behind a whole ring of right ones.
    const bool left_leads = is_settled(kernel_.left());
    const Tile first = tile_at(0);
    const auto lead_body = [&](const Expr& step) {
      for (int part = 0; part < tiling_.parts; ++part) {
        start_slot(first, step, position_of(step, part), part);
        if (left_leads) copy_left(first, step, position_of(step, part), part);
      }
    };
    block_.loop(0, lead, lead_body, 1, 1);
    block_.await_launches();
    const auto round_body = [&](const Expr& round) {
      const Tile tile = tile_at(round);
      const auto step_body = [&](const Expr& step) {
        const Expr counted = block_.let(round * steps_ + step);
        for (int part = 0; part < tiling_.parts; ++part) {
          const Expr position = position_of(counted, part);
          block_.branch(ir::less_equal(lead, counted), [&] {
            if (reuses_slots_) ring_.wait_until_free(position);
            start_slot(tile, step, position, part);
            if (left_leads) copy_left(tile, step, position, part);
          });
          if (!left_leads) copy_left(tile, step, position, part);
        }
      };
      block_.loop(0, steps_, step_body, 1, 1);
    };
    block_.loop(0, rounds_, round_body, 1, 1);
    if (tiling_.sharers == 1) return;
    // The other blocks signal into this one's memory, which must outlive their last release.
    const auto drain = [&](const Expr& slot) {
      ring_.wait_until_free(position_of(rounds_ * steps_, 0) + slot);
    };
    block_.loop(0, tiling_.slots, drain, 1, 1);
  }

  /// The offsets of this warpgroup's left tile and of the right one, once they have arrived.
  std::pair<Expr, Expr> await_tiles(const Expr& position, int groups) {
    const Expr group = roles_.warp() / warpgroup_warps % tiling_.warpgroups * groups;
    const Expr slot = ring_.slot(position) * slot_size_;
    const Expr left = block_.let(slot + left_.offset(group, 0));
    const Expr right = block_.let(slot + left_.size());
    ring_.wait_until_full(position);
    return {left, right};
  }

  [[nodiscard]] int64_t step_depth() const {
    return std::min<int64_t>(cells_->high, tiling_.width);
  }

  void start_product(const Expr& sums, const Expr& adds, const Expr& left, const Expr& right) {
    const std::vector<int64_t> types = operand_types(local_);
    block_.intrinsic(Intrinsic::warpgroup_multiply, {sums, adds, left, right}, {tiles_},
                     {left_.transposed() ? 1 : 0, right_.transposed() ? 1 : 0,
                      int64_t{half_bytes} * right_.panel_size(), types[0], types[1],
                      int64_t{half_bytes} * tiling_.width});
  }

  /// Adds `piece` times `scale` to the lanes of `sums` from `first` on.
  void add_piece(const Expr& sums, int first, const Expr& piece, double scale) {
    Exprs lanes;
    for (int lane = 0; lane < sums->lanes; ++lane) lanes.push_back(ir::extract(sums, lane));
    for (int lane = 0; lane < piece->lanes; ++lane) {
      const Expr term = ir::extract(piece, lane);
      Expr& sum = lanes[first + lane];
      sum = scale == 1 ? sum + term : ir::fma(term, ir::number(f32, scale), sum);
    }
    block_.assign(sums, ir::make_vector(lanes));
  }

  /// The products of parts that have one order of magnitude, which are all that the part at
  /// `position` is needed for. `tiles` are those of this part and of the larger ones.
  void add_order(const Exprs& sums, const Expr& piece, std::span<const std::pair<Expr, Expr>> tiles,
                 const Expr& position, bool follows) {
    const int columns = tiling_.product_columns(), terms = count(tiles);
    for (int i = 0; i < count(sums); ++i) {
      for (int first = 0; first < tiling_.columns; first += columns) {
        // The assembler would start the product before the last one's additions, in registers
        // that there are not. It moves nothing across a wait, even one that is over at once.
        if (follows || i > 0 || first > 0) ring_.wait_until_full(position);
        block_.intrinsic(Intrinsic::warpgroup_fence, joined(sums, {piece}));
        for (int term = 0; term < terms; ++term) {
          for (int k = 0; k < step_depth(); k += instruction_depth) {
            start_product(
                piece, ir::truth(k > 0 || term > 0), tiles[term].first + left_.offset(i, k),
                tiles[terms - 1 - term].second + right_offset(first) + right_.offset(0, k));
          }
        }
        block_.intrinsic(Intrinsic::warpgroup_commit);
        block_.intrinsic(Intrinsic::warpgroup_wait, {piece}, {}, {0});
        const bool is_last = i + 1 == count(sums) && first + columns == tiling_.columns;
        if (is_last && reuses_slots_) ring_.release(position, tiling_.sharers);
        add_piece(sums[i], first / 2, piece, std::pow(part_ratio, terms - 1));
      }
    }
  }

  /// Rows and panels of the right tile alike take as many cells for each column.
  [[nodiscard]] int right_offset(int column) const { return column * tiling_.width; }

  /// See Tiling::promotes. While one warpgroup adds, the tensor cores work for another.
  void multiply_and_promote(const Exprs& sums, const Expr& round) {
    const Expr piece =
        block_.variable(ir::splat(ir::number(f32, 0), tiling_.product_columns() / 2));
    for (const Expr& sum : sums) block_.assign(sum, ir::number(f32, 0));
    const auto step_body = [&](const Expr& step) {
      const Expr counted = block_.let(round * steps_ + step);
      std::vector<std::pair<Expr, Expr>> tiles;
      while (count(tiles) < tiling_.parts)
        tiles.push_back(await_tiles(position_of(counted, count(tiles)), count(sums)));
      for (int part = 0; part < tiling_.parts; ++part)
        add_order(sums, piece, std::span(tiles).subspan(part), position_of(counted, part),
                  part > 0);
    };
    block_.loop(0, steps_, step_body, 1, 1);
  }

  void multiply(const Exprs& sums, const Expr& round) {
    if (tiling_.promotes) return multiply_and_promote(sums, round);
    const auto step_body = [&](const Expr& step) {
      const Expr position = block_.let(round * steps_ + step);
      const auto [left, right] = await_tiles(position, count(sums));
      block_.intrinsic(Intrinsic::warpgroup_fence, sums);
      for (int k = 0; k < step_depth(); k += instruction_depth) {
        for (int i = 0; i < count(sums); ++i) {
          start_product(sums[i], k > 0 ? ir::truth(true) : ir::less(0, step),
                        left + left_.offset(i, k), right + right_.offset(0, k));
        }
      }
      block_.intrinsic(Intrinsic::warpgroup_commit);
      if (!reuses_slots_) return;
      block_.intrinsic(Intrinsic::warpgroup_wait, {}, {}, {1});
      block_.branch(ir::less(0, step), [&] { ring_.release(position - 1, tiling_.sharers); });
    };
    if (turns_) turns_->wait_until_free(round + tiling_.teams - 1);
    block_.loop(0, steps_, step_body, 1, 1);
    if (turns_) turns_->release(round);
    block_.intrinsic(Intrinsic::warpgroup_wait, sums, {}, {0});
    if (reuses_slots_) ring_.release((round + 1) * steps_ - 1, tiling_.sharers);
  }

  /// The accumulators of this warp, for a tile that starts at `row` and `column`.
  [[nodiscard]] Fragments fragments_at(const Exprs& sums, const Expr& row,
                                       const Expr& column) const {
    const Expr warp = block_.thread() / warp_size % (tiling_.warpgroups * warpgroup_warps);
    Fragments fragments{sums, {}, column, runs_, products()};
    for (int i = 0; i < count(sums); ++i) {
      const Expr group = warp / warpgroup_warps * count(sums) + i;
      fragments.first_rows.push_back(row + group * warpgroup_rows +
                                     warp % warpgroup_warps * fragment_rows);
    }
    return fragments;
  }

  void consume() {
    Exprs sums;
    while (count(sums) < tiling_.rows / (warpgroup_rows * tiling_.warpgroups)) {
      sums.push_back(
          block_.variable(ir::splat(ir::number(kernel_.left()->dtype, 0), tiling_.columns / 2)));
    }
    if (tiling_.split > 1) return consume_split(sums);
    const bool is_single = rounds_.known() == 1 && tiling_.teams == 1;
    if (!is_single) block_.await_launches();
    const auto round_body = [&](const Expr& round) {
      const Tile tile = tile_at(round);
      const Epilogue epilogue(block_, local_, axes_, tile.batch);
      const FragmentStore output(block_, epilogue, fragments_at(sums, tile.row, tile.column),
                                 tiling_.spare_registers());
      if (is_single) {
        output.preload(Loads::settled);
        block_.await_launches();
      }
      output.preload(Loads::all);
      output.prefetch();
      multiply(sums, round);
      output.store();
    };
    const Expr team = roles_.warp() / (tiling_.warpgroups * warpgroup_warps) % tiling_.teams;
    block_.loop(team, rounds_, round_body, tiling_.teams, 1);
  }

  void consume_split(const Exprs& sums) {
    const Tile tile = tile_at(0);
    const Epilogue epilogue(block_, local_, axes_, tile.batch);
    const SplitSums output(block_, epilogue, tiling_, rank_, tile.row, tile.column);
    output.preload(Loads::settled);
    block_.intrinsic(Intrinsic::cluster_wait);
    block_.await_launches();
    output.preload(Loads::all);
    multiply(sums, 0);
    output.store(fragments_at(sums, 0, 0));
  }

  const ir::LocalKernel& local_;
  const ir::Kernel& kernel_;
  ir::ContractionAxes axes_;
  MatrixAxes depth_axes_;
  Tiling tiling_;
  int runs_;
  Block block_;
  Roles roles_;
  std::vector<SharedTile> lefts_;    ///< by part
  std::vector<SharedTile> rights_;   ///< by product and part: the columns that this block copies
  const SharedTile &left_, &right_;  ///< the first of each, whose form the others have
  int64_t slot_size_;
  int tiles_;
  Ring ring_;
  /// Its positions are rounds. A team that began early could mistake a lap of `ring_` for its own.
  std::optional<Ring> turns_;
  Expr cells_, panels_;  ///< of one tap

  Exprs grid_;           ///< of tiles: batch, band, column, row in the band
  int64_t walkers_ = 1;  ///< clusters that walk the grid
  Expr first_tile_, rounds_, rank_;
  Expr first_step_, steps_;  ///< this block's part of the depth
  bool reuses_slots_ = true;
};

}  // namespace

ir::Function lower_warpgroup_contraction(const ir::LocalKernel& local, const Target& target) {
  return WarpgroupContraction(local, target).build();
}

}  // namespace frit::schedule::gpu
