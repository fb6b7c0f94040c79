#pragma once

#include "schedule/common/key_range.hpp"
#include "schedule/gpu/keys.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/shared_tile.hpp"

namespace frit::schedule::gpu {

/// What attention and its gradients share on Hopper. Each warpgroup keeps 64 queries and walks the
/// keys a block at a time, which one thread feeds through the copy engine.
class AttentionWalk {
 public:
  AttentionWalk(const ir::LocalKernel& local, const Target& target);
  virtual ~AttentionWalk() = default;
  ir::Function build();

 protected:
  /// Takes a warpgroup through the steps of one tile of queries.
  virtual void consume() = 0;

  [[nodiscard]] int rows() const { return schedule_.warpgroups * warpgroup_rows; }
  [[nodiscard]] ir::Expr position(const ir::Expr& step) const { return earlier_steps_ + step; }
  [[nodiscard]] ir::Expr warp_row() const;
  /// One of this thread's two rows, which may lie past the end.
  [[nodiscard]] ir::Expr row_of(int half) const;
  /// The row and first key of a pair of this thread's scores; a whole pair if none can straddle.
  [[nodiscard]] std::vector<Point> points_of(const ir::Expr& step, int pair, int half) const;
  void preload(const ir::Exprs& exprs, const ir::Expr& step);

  /// Makes the variables that the products go to and come from.
  void start_tile();
  void start_products(const ir::Expr& step);
  void start_weighing(const ir::Expr& step);
  /// Free what the products of a step have read, and what its weighing has.
  void release_keys(const ir::Expr& step);
  void release_values(const ir::Expr& step);
  /// Sets the lanes of a variable to `hidden` where their keys lie outside their row's range.
  void apply_mask(const ir::Expr& step, const ir::Expr& scores, const ir::Expr& hidden);
  ir::Expr exp2(const ir::Expr& power);

  const ir::LocalKernel& local_;
  const ir::Kernel& kernel_;
  const ir::Attention& attention_;
  ir::ContractionAxes axes_;
  WarpgroupAttentionSchedule schedule_;
  ir::Kernel flat_;
  Block block_;
  Roles roles_;
  Keys key_source_, value_source_;
  SharedTile query_, key_, value_;
  std::vector<SharedTile> slope_tiles_;  ///< a query and a key, or none
  bool values_are_keys_;                 ///< then one copy serves as both
  int64_t query_size_, slot_size_;
  int tiles_;
  Ring queries_, keys_, values_;

  // The tile of queries that is being written for.
  ir::Expr round_;
  Point batch_;
  ir::Expr first_row_;
  TileKeys range_;
  ir::Expr origin_;  ///< the first key of the first step
  ir::Expr steps_, earlier_steps_;

  // Variables of a consumer.
  ir::Expr products_, slopes_, sums_;
  ir::Exprs weights_;  ///< the left operands for the values, one per 16 keys

 private:
  [[nodiscard]] ir::Expr first_key(const ir::Expr& step) const {
    return origin_ + step * schedule_.keys;
  }
  [[nodiscard]] ir::Expr row_tiles() const;
  [[nodiscard]] ir::Expr query_offset() const { return queries_.slot(round_) * query_size_; }
  [[nodiscard]] ir::Expr key_offset(const ir::Expr& step) const;
  [[nodiscard]] ir::Expr value_offset(const ir::Expr& step) const;
  [[nodiscard]] Point query_of(int half) const;
  [[nodiscard]] bool has_settled_range() const;
  [[nodiscard]] ir::Expr page_of(const Keys& keys, const ir::Expr& step) const;
  std::vector<SharedTile> make_slope_tiles();
  void prefetch_page();
  void find_tile(const ir::Expr& tile);
  /// The batch of a step's keys or values, and the first of them within that.
  std::pair<ir::Bindings, ir::Expr> place_of(const Keys& keys, const ir::Expr& step);
  void produce();
};

/// Whether a gradient's values are its keys, with the features for their depth.
bool weighs_its_keys(const ir::Kernel& kernel);

}  // namespace frit::schedule::gpu
