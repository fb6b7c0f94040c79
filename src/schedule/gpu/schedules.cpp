#include "schedule/gpu/schedules.hpp"

#include <fmt/core.h>

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule::gpu {
namespace {

std::string fields_of(const ThreadTiling& tiling) {
  return fmt::format("tile={}x{}x{}, threads={}, patch={}x{}, sides={}", tiling.rows,
                     tiling.columns, tiling.depth, tiling.threads, tiling.patch_rows,
                     tiling.patch_columns, tiling.sides);
}

}  // namespace

std::string AtomicSchedule::describe() { return "atomic"; }

std::string RowScatterSchedule::describe() const {
  return fmt::format("row_scatter(threads={})", threads);
}

std::string GroupWindowSchedule::describe() { return "group_window()"; }

bool RecurrenceSchedule::divides(const ir::Kernel& feeder) const {
  constexpr int64_t least_work = 8192;
  const int64_t results = size_of(feeder.outer)->high;
  return cluster > 1 && !feeder.reductions.empty() && results >= cluster &&
         results * size_of(feeder.inner)->high >= least_work;
}

std::string RecurrenceSchedule::describe() const {
  return fmt::format("recurrence(cluster={})", cluster);
}

std::string ThreadSchedule::describe() const {
  return fmt::format("threads({})", fields_of(tiling));
}

std::string SubgroupSchedule::describe() const {
  return fmt::format("subgroups({})", fields_of(tiling));
}

std::string TextureSchedule::describe() const {
  return fmt::format("textures(patches={})", patches);
}

std::string WarpSchedule::describe() const {
  return fmt::format("warps(taps={}, tile={}x{})", taps, rows, columns);
}

std::string WarpgroupSchedule::describe() const {
  return fmt::format(
      "warpgroups(taps={}, packed={}, tile={}x{}, warpgroups={}x{}, slots={}, split={}, "
      "sharers={}, "
      "resident={}, parts={}, groups={})",
      taps, packed, tiling.rows, tiling.columns, tiling.teams, tiling.warpgroups, tiling.slots,
      tiling.split, tiling.sharers, tiling.resident, tiling.parts, groups);
}

std::string ThreadAttentionSchedule::describe() { return "thread_attention()"; }

std::string SubgroupAttentionSchedule::describe() const {
  return fmt::format("subgroup_attention(rows={}, keys={})", rows, keys);
}

std::string StreamingAttentionSchedule::describe() const {
  return fmt::format("streaming_attention(threads={}, team={}, lanes={}, keys={}, rows={})",
                     threads, team, lanes, keys, rows);
}

std::string WarpgroupAttentionSchedule::describe() const {
  return fmt::format(
      "warpgroup_attention(depth={}, width={}, keys={}, warpgroups={}, resident={}, "
      "reallocates_registers={}, slots={}, query_slots={}, walkers={}, pairs_tiles={})",
      depth, width, keys, warpgroups, resident, reallocates_registers, slots, query_slots, walkers,
      pairs_tiles);
}

}  // namespace frit::schedule::gpu
