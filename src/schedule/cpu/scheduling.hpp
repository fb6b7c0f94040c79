#pragma once

#include "passes/passes.hpp"
#include "schedule/common/selector.hpp"
#include "schedule/cpu/schedules.hpp"
#include "target/target.hpp"

/// The passes that put kernels in the forms that the CPU skeletons take. cpu.cpp orders them.
namespace frit::schedule::cpu {

/// Looks up costly functions from a byte to a byte in tables.
void tabulate_byte_functions(ir::Program& program);

/// Packs encoded weights at their stored size, and schedules their contractions.
void schedule_encoded_contractions(ir::Program& program, const Target& target, Selector& selector,
                                   bool rounds);

/// In each contraction that is far deeper than it is wide, as a weight's gradient is, puts the
/// operand that is cheaper to pack on the right, and gives a padded window a padded copy to read.
void orient_deep_contractions(ir::Program& program, const Target& target);
/// Into how many parts to cut the depth of a contraction, so that cores share it and caches hold
/// it.
int64_t depth_parts(const ir::Kernel& kernel, const ir::Buffers& buffers);

/// Replaces 3x3 convolutions by the steps of Winograd's algorithm where `selector` picks that.
void use_winograd(ir::Program& program, const Target& target, Selector& selector);

/// Makes one kernel of a contraction whose result outgrows the cache and the window that reads it.
void fuse_strips(ir::Program& program, const Target& target, Selector& selector);

/// Whether the attention skeleton can run an attention kernel.
bool takes_attention(const ir::Kernel& kernel);
/// Leaves each attention kernel one axis for its queries, one for its depth and one for its
/// features. Where the queries are too few to share among the cores, it splits the keys.
void schedule_attention(ir::Program& program, const Target& target);

/// Stores the costly terms of a sum where the map after it would compute them again.
void keep_costly_terms(ir::Program& program);

/// Makes one kernel of a map and the reader of its large result, which take it a piece at a time.
void chain_in_blocks(ir::Program& program, const Target& target);

/// Gives each sort its working memory.
void schedule_sorts(ir::Program& program, const Target& target);
/// Appends the kernels that sort long rows on all cores. For any other sort it appends nothing and
/// returns false.
bool append_long_sort(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel kernel,
                      const Target& target);

/// Chooses the tiles of each stencil.
void schedule_stencils(ir::Program& program, const Target& target, Selector& selector);

/// Applies append_scheduled_contraction to each contraction that has no schedule yet.
void schedule_contractions(ir::Program& program, const Target& target, Selector& selector);
/// Chooses a contraction's skeleton and tile. Appends to `kernels` the map that packs its right
/// operand, if it needs one, and then the contraction.
void append_scheduled_contraction(ir::Program& program, std::vector<ir::Kernel>& kernels,
                                  ir::Kernel kernel, const Target& target, Selector& selector);
/// Lets a convolution with few columns read a copy of its source, after appending the map that
/// makes that. Any other contraction stays as it is.
void stage_window(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel& kernel,
                  const Target& target);
/// Appends a convolution with few channels as a kernel with a WindowSchedule, after the map that
/// packs its weights. For any other contraction it appends nothing and returns false.
bool append_narrow_contraction(ir::Program& program, std::vector<ir::Kernel>& kernels,
                               ir::Kernel kernel, const Target& target);

}  // namespace frit::schedule::cpu
