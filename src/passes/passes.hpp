#pragma once

#include "ir/kernel.hpp"
#include "ir/layout.hpp"

/// The passes on the Tensor and Kernel levels that know nothing of any processor.
namespace frit::passes {

/// A rewrite of a Kernel-level program. The compiler verifies the program after each pass, and
/// FRIT_DEBUG=3 prints it under the pass's name.
struct Pass {
  std::string_view name;
  std::function<void(ir::Program&)> run;
};
/// Passes in the order in which they run.
using Pipeline = std::vector<Pass>;

/// Calls `replace(kernel, kernels)` on each kernel in turn, to append to `kernels` what takes its
/// place. It may add buffers to the program.
template <class Replace>
void replace_kernels(ir::Program& program, const Replace& replace) {
  std::vector<ir::Kernel> kernels;
  kernels.reserve(program.kernels.size());
  for (ir::Kernel& kernel : program.kernels) replace(std::move(kernel), kernels);
  program.kernels = std::move(kernels);
}

// On the Tensor level.

/// Takes the checks out of a graph and lists them. If there are any, it adds their status as a last
/// output.
ir::Checks lower_checks(ir::Graph& graph);

/// Merges equal nodes, turns uniform constants into literals, computes the reductions of
/// constants, and recognises a sum of products as a contraction.
ir::Graph simplify(const ir::Graph& graph);

// From the Tensor level to the Kernel level.

/// Groups the nodes into kernels, and gives a buffer to each value that passes between two.
/// tensor/store_rules.cpp decides which values are stored and which are computed again.
ir::Program fuse(const ir::Graph& graph, std::optional<DType> precision, const ir::Layouts& layouts,
                 const std::vector<int>& late_weights = {});

// On the Kernel level.

/// Narrows the range of keys of each attention kernel, where its scores are -inf under comparisons
/// of the key's position. It looks through stored masks, so no buffer may be reused yet.
void find_key_ranges(ir::Program& program);

/// Lets scatters and users' kernels change a buffer where it is, if nothing needs the old contents,
/// and keeps an output that shares memory with an input from overwriting what is still to be read.
void update_in_place(ir::Program& program, const ir::Layouts& layouts);

/// Sets Buffer::image_width for the inputs and outputs that the caller holds as images.
void mark_images(ir::Program& program, const ir::Layouts& layouts);

/// Merges maps that do not wait for each other, if they are tiny or read the same elements.
/// With `may_delay`, a tiny map also moves past a few kernels to join a later one.
void merge_maps(ir::Program& program, bool may_delay);

/// Moves a constant factor per output channel, as batch norm leaves, into the weights.
void fold_scales(ir::Program& program);

/// Splits each dimension of a temporary in which a convolution mixes its channels with its pixels.
void separate_channels(ir::Program& program);

/// Lengthens the long rows of temporaries of 16-bit floats, and the kernels that walk them.
void pad_rows(ir::Program& program);

/// Orders each kernel's axes and gives every temporary the layout in which it is written. Where
/// `gathers_are_slow`, an image that is sampled gets a copy with its channels last.
void choose_layouts(ir::Program& program, bool gathers_are_slow);

/// Has the parts of a concatenation written side by side in one buffer, which its users then read.
/// From here on a buffer may have several writers. Where `launches_are_cheap`, even small parts get
/// a kernel each, if they are many.
void join_in_place(ir::Program& program, bool launches_are_cheap);

/// Merges contractions that share their left operand and have constant right ones, such as the
/// projections to queries, keys and values. Each must have a multiple of `multiple` columns; its
/// stores become valid for its range of the merged column axis.
void merge_siblings(ir::Program& program, int64_t multiple);

/// Whether a reduction reads short runs along its last inner axis, between those of other results,
/// as a group norm does whose channels are last.
bool reads_short_runs(const ir::Kernel& kernel, const ir::Buffers& buffers);

/// Whether a reduction goes down long columns of a matrix, as the sums of a batch's channels do.
bool reads_long_columns(const ir::Kernel& kernel, const ir::Buffers& buffers);

/// When split_long_reductions cuts a reduction. Lengths count the elements of one result.
struct SplitLimits {
  int64_t parallelism;        ///< the results that keep the processor busy
  int64_t shortest;           ///< a reduction up to this length stays whole
  int64_t longest;            ///< a longer reduction is always cut
  int64_t finest = shortest;  ///< the least length of a part
  bool cuts_columns =
      false;  ///< whether adjacent results count as few, since they share their loads
};
/// Splits a reduction in two kernels where it is longer than `longest`, or longer than `shortest`
/// with fewer than `parallelism` results.
void split_long_reductions(ir::Program& program, const SplitLimits& limits);

/// Has a kernel with one reduction store only its results, and returns the map that does the rest.
ir::Kernel detach_epilogue(ir::Program& program, ir::Kernel& kernel);

/// Split-K. Where `parts` gives more than 1 for a contraction, it becomes a batch of about that
/// many over parts of its depth, and a reduction that adds their results and does its stores.
void split_contractions(ir::Program& program,
                        const std::function<int64_t(const ir::Kernel&)>& parts);

/// Where a kernel walks at most `most_rows` rows of at least `shortest` elements several times, as
/// a softmax does, makes each walk a kernel of its own, which split_long_reductions can then cut.
/// Such rows may be any number if they are read in short runs, or are columns.
void unfuse_long_rows(ir::Program& program, int64_t most_rows, int64_t shortest);

/// Where several heads of attention read the same keys and values, gives them an axis of their own,
/// which skeletons then treat as more queries.
void group_heads(ir::Program& program);

/// Whether attention's keys can be many while its `queries`, which is a size, are few. That is not
/// so where a sequence of open length attends to itself.
bool has_keys_of_its_own(const ir::Kernel& kernel, const ir::Expr& queries);
/// Appends an attention kernel as a batch over `parts` runs of its keys, each a multiple of `block`
/// long, and a reduction that weighs their results and does its stores. `parts` is a size, and
/// becomes the first outer axis. If it is 1, the kernel is appended as it is.
void append_split_attention(ir::Program& program, std::vector<ir::Kernel>& kernels,
                            ir::Kernel kernel, const ir::Expr& parts, int64_t block);

/// Replaces each attention kernel that `stays_fused` rejects by a contraction, a softmax and a
/// contraction.
void expand_attention(ir::Program& program,
                      const std::function<bool(const ir::Kernel&)>& stays_fused);

/// Where a kernel has more than `most` buffers, copies the smallest that it reads into one buffer
/// per type, and lets it read them there.
void pool_operands(ir::Program& program, int most);

/// Sets Buffer::settled for constants, and for inputs too on a GPU where `launches_overlap`.
void mark_settled(ir::Program& program, bool launches_overlap);

/// Drops the stores that nothing reads, and the kernels that are left without any.
void remove_dead_code(ir::Program& program);

}  // namespace frit::passes
