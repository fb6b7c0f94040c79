#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/keys.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

constexpr int64_t most_features = 256;
constexpr int64_t few_queries = 16;

ir::Expr queries_of(const ir::Kernel& kernel) { return size_of(attention_axes(kernel).rows); }

bool has_few_queries(const ir::Kernel& kernel) {
  return !kernel.attention.value().weight && queries_of(kernel)->typical <= few_queries;
}

bool suits_warpgroups(const ir::Kernel& kernel, const Target& target) {
  const ir::Attention& attention = kernel.attention.value();
  const ir::ContractionAxes axes = attention_axes(kernel);
  // A tensor map needs a contiguous dimension, which a single feature is not.
  return best_engine(kernel.operand_type, target) == Engine::warpgroups &&
         attention.result->dtype == f32 && size_of(kernel.inner)->low > 0 &&
         !attention.depth.empty() && !axes.columns.empty() &&
         fits_coordinates({axes.batch, axes.rows, kernel.inner});
}

/// Whether the copy engine can read the keys and values where they lie. Blocks that end with the
/// filled part of a cache start at any key, which a contiguous dimension does not allow.
bool reads_in_place(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  const ir::Attention& attention = kernel.attention.value();
  const auto key = describe_keys(kernel, buffers), value = describe_values(kernel, buffers);
  return key && value &&
         (!attention.filled || (!key->operand.transposed && value->operand.transposed));
}

/// Keeps a constant factor from overflowing a query or a key that is rounded to 16 bits.
void move_scales(ir::Attention& attention) {
  const ir::Expr scaled = move_scale(attention.key, move_scale(attention.query, attention.product));
  attention.score = ir::substitute(attention.score, {{attention.product, scaled}});
  if (attention.weight)
    attention.weight = ir::substitute(attention.weight, {{attention.product, scaled}});
}

/// Appends to `before` a copy of each operand that no tensor map can describe, and reads that.
void pack_attention_operands(ir::Kernel& kernel, ir::Program& program,
                             std::vector<ir::Kernel>& before) {
  ir::Attention& attention = kernel.attention.value();
  move_scales(attention);
  const ir::ContractionAxes axes = attention_axes(kernel);
  const auto ensure = [&](ir::Expr& operand, const ir::Exprs& rows, const ir::Exprs& depth) {
    const MatrixAxes matrix{axes.batch, rows, {}, depth};
    if (describe_matrix(operand, matrix, kernel.operand_type, program.buffers)) return;
    operand = pack(program, before, operand, matrix, kernel.operand_type);
  };
  ensure(attention.query, axes.rows, attention.depth);
  if (auto& slope = attention.slope) {
    const ir::Expr product = attention.slope_product();
    attention.weight = ir::substitute(
        attention.weight, {{product, move_scale(slope->key, move_scale(slope->query, product))}});
    ensure(slope->query, axes.rows, slope->depth);
    ensure(slope->key, kernel.inner, slope->depth);
  }
  if (!describe_keys(kernel, program.buffers)) ensure(attention.key, kernel.inner, attention.depth);
  if (!reads_in_place(kernel, program.buffers)) attention.guard_value(kernel.inner[0]);
  // A value is copied with its features innermost, as it usually lies already.
  if (!describe_values(kernel, program.buffers)) {
    attention.value = pack(program, before, attention.value,
                           {axes.batch, kernel.inner, {}, axes.columns}, kernel.operand_type);
  }
}

/// Into how many parts to cut the keys, so that there are up to `blocks` blocks of `rows` queries.
ir::Expr key_parts(const ir::Kernel& kernel, int64_t rows, int64_t blocks, int64_t shortest_part) {
  constexpr int64_t most_queries = 64;
  const int64_t longest_whole = 4 * shortest_part;  // takes about as long as a second launch
  const ir::Expr queries = queries_of(kernel);
  const ir::Expr& keys = kernel.inner[0]->extent;
  const ir::Expr tiles = size_of(attention_axes(kernel).batch) * ir::ceil_div(queries, rows);
  if (queries->typical > most_queries || keys->high <= longest_whole ||
      !passes::has_keys_of_its_own(kernel, queries))
    return 1;
  return select(less(keys, longest_whole), 1,
                maximum(minimum(keys / shortest_part, blocks / maximum(tiles, 1)), 1));
}

void append_scheduled_attention(ir::Program& program, std::vector<ir::Kernel>& kernels,
                                ir::Kernel kernel, const Target& target) {
  constexpr int64_t streams_per_core = 4;
  constexpr int64_t tile_rows = 64;
  constexpr int64_t warpgroup_part = 128, thread_part = 256;  // the fewest keys
  const bool is_few = has_few_queries(kernel);
  const bool has_warpgroups = suits_warpgroups(kernel, target);
  ir::Expr parts = 1;
  int64_t block = 1;
  // For a few queries, a copy of the keys or values would cost more than all the rest.
  if (has_warpgroups && (!is_few || reads_in_place(kernel, program.buffers))) {
    const std::size_t first = kernels.size();
    pack_attention_operands(kernel, program, kernels);
    for (std::size_t i = first; i < kernels.size(); ++i) kernels[i].origins = kernel.origins;
    const WarpgroupAttentionSchedule chosen =
        warpgroup_attention_schedule(kernel, program.buffers, target);
    parts = key_parts(kernel, tile_rows, chosen.walkers, warpgroup_part);
    block = chosen.keys;
    kernel.schedule = ir::Schedule(chosen);
  } else if (is_few) {
    const StreamingAttentionSchedule chosen = streaming_attention_schedule(kernel, target);
    parts = key_parts(kernel, chosen.rows, streams_per_core * target.cores, thread_part);
    block = int64_t{chosen.threads} / chosen.team * chosen.keys;
    kernel.schedule = ir::Schedule(chosen);
  } else if (const auto chosen = subgroup_attention_schedule(kernel, target)) {
    move_scales(kernel.attention.value());
    parts = key_parts(kernel, chosen->rows, streams_per_core * target.cores, thread_part);
    block = chosen->keys;
    kernel.schedule = ir::Schedule(*chosen);
  } else {
    parts = key_parts(kernel, thread_attention_tile, streams_per_core * target.cores, thread_part);
    block = thread_attention_tile;
    kernel.schedule = ir::Schedule(ThreadAttentionSchedule());
  }
  passes::append_split_attention(program, kernels, std::move(kernel), parts, block);
}

}  // namespace

bool takes_attention(const ir::Kernel& kernel, const Target& target) {
  const ir::Expr depth = size_of(kernel.attention.value().depth);
  const ir::Expr width = size_of(attention_axes(kernel).columns);
  if (std::min(depth->low, width->low) < 1 || std::max(depth->high, width->high) > most_features) {
    return false;
  }
  if (const auto& slope = kernel.attention.value().slope) {
    const ir::Expr second = size_of(slope->depth);
    if (slope->depth.empty() || second->low < 1 ||
        std::max({depth->high, width->high, second->high}) > most_features / 2)
      return false;
  }
  if (suits_warpgroups(kernel, target) || has_few_queries(kernel) ||
      subgroup_attention_schedule(kernel, target))
    return true;
  // Two products on tensor cores beat one kernel without them.
  return best_engine(kernel.operand_type, target) == Engine::threads &&
         thread_attention_bytes(kernel) <= target.shared_bytes;
}

void schedule_attention(ir::Program& program, const Target& target) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (kernel.attention) {
      append_scheduled_attention(program, kernels, std::move(kernel), target);
    } else {
      kernels.push_back(std::move(kernel));
    }
  });
}

}  // namespace frit::schedule::gpu
