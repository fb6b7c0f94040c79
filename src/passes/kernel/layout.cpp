#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "passes/decoding.hpp"
#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;
using ir::Op;

Expr offset_of(const Expr& load, const ir::Buffers& buffers) {
  return buffers[load->id].offset({load->args.begin() + 1, load->args.end()});
}

/// How far `offset` moves with the first step along `axis`.
int64_t step_along(const Expr& offset, const Expr& axis) {
  const Expr step = ir::substitute(offset, {{axis, 1}}) - ir::substitute(offset, {{axis, 0}});
  return std::max<int64_t>(1, std::abs(step->typical));
}

/// The offset of a load, with an index that is looked up, or that permutes or repeats the places of
/// an axis of its own, taken to follow its axes.
Expr likely_offset(const Expr& load, const ir::Buffers& buffers) {
  Exprs indices(load->args.begin() + 1, load->args.end());
  for (Expr& index : indices) {
    const Exprs axes = ir::collect({index}, Op::axis);
    const auto follows = [&](const Expr& other) { return ir::depends_on(other, axes[0]); };
    const bool is_irregular = axes.size() == 1 && !ir::stride_of(index, axes[0]) &&
                              std::ranges::count_if(indices, follows) == 1;
    if ((index->uses & ir::uses_load) == 0 && !is_irregular) continue;
    index = 0;
    for (const Expr& axis : axes) index = index + axis;
  }
  return buffers[load->id].offset(indices);
}

/// The run-time load that spans the most of the kernel, if there is one.
Expr main_load(const Exprs& roots, const ir::Buffers& buffers) {
  Expr best;
  std::pair<int64_t, bool> best_rank{0, true};
  for (const Expr& load : ir::collect(roots, Op::load)) {
    const Expr offset = offset_of(load, buffers);
    const std::pair rank(ir::product(ir::extents_of(ir::collect({offset}, Op::axis)))->typical,
                         (offset->uses & ir::uses_load) == 0);
    if (buffers[load->id].constant || rank <= best_rank) continue;
    best = load;
    best_rank = rank;
  }
  return best;
}

Expr main_access(const Exprs& roots, const ir::Buffers& buffers) {
  const Expr load = main_load(roots, buffers);
  return load ? likely_offset(load, buffers) : load;
}

/// Sorts the axes that `offset` depends on by falling step. The others keep their places.
void follow(Exprs& axes, const Expr& offset) {
  if (!offset) return;
  std::vector<int> places;
  std::vector<std::pair<int64_t, Expr>> moving;
  for (int i = 0; i < count(axes); ++i) {
    if (!ir::depends_on(offset, axes[i])) continue;
    places.push_back(i);
    moving.emplace_back(step_along(offset, axes[i]), axes[i]);
  }
  std::stable_sort(moving.begin(), moving.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  for (int i = 0; i < count(places); ++i) axes[places[i]] = moving[i].second;
}

/// A product without columns, such as a depthwise convolution, gains nothing from tiles; nor does
/// one row whose columns would have to be packed at run time.
bool has_reuse(const Kernel& kernel, const ir::Buffers& buffers) {
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  if (axes.columns.empty()) return false;
  if (!axes.rows.empty() || ir::is_constant(kernel.right(), buffers)) return true;
  // Encoded weights are packed beforehand even if an index picks among them.
  const ir::Buffer* source = encoded_source(kernel.right(), buffers);
  return source != nullptr && source->constant && !is_half(source->dtype);
}

void order_axes(Kernel& kernel, const ir::Buffers& buffers) {
  if (kernel.pattern == ir::Pattern::contraction && !has_reuse(kernel, buffers))
    kernel.pattern = ir::Pattern::reduce;
  if (kernel.pattern == ir::Pattern::attention || kernel.pattern == ir::Pattern::stencil) return;
  if (kernel.pattern == ir::Pattern::contraction) {
    // Columns go innermost. With weights, so do their groups: the result is channels-last.
    const Expr left = kernel.left();
    const Expr right = kernel.right();
    const bool weights = ir::is_constant(right, buffers);
    std::stable_partition(kernel.outer.begin(), kernel.outer.end(), [&](const Expr& axis) {
      return !weights || !ir::depends_on(right, axis);
    });
    std::stable_partition(kernel.outer.begin(), kernel.outer.end(), [&](const Expr& axis) {
      return ir::depends_on(left, axis) || !ir::depends_on(right, axis);
    });
    return follow(kernel.inner, main_access({left}, buffers));
  }
  const Expr offset = main_access(kernel.expressions(), buffers);
  follow(kernel.outer, offset);
  if (kernel.pattern != ir::Pattern::ordered && !kernel.fourier) follow(kernel.inner, offset);
}

/// The kernel's axes from the slowest to the fastest in the memory that it reads.
Exprs walk_order(const Kernel& kernel, const ir::Buffers& buffers) {
  Exprs axes = kernel.outer;
  if (const auto& attention = kernel.attention) {
    // The results lie as the queries do.
    std::stable_partition(axes.begin(), axes.end(),
                          [&](const Expr& axis) { return attention->weighs_along(axis); });
    follow(axes, main_access({attention->query}, buffers));
  }
  if (kernel.pattern == ir::Pattern::contraction || kernel.attention) return axes;
  axes.insert(axes.end(), kernel.inner.begin(), kernel.inner.end());
  if (!kernel.inner.empty() && kernel.stages.empty() && !kernel.fourier)
    follow(axes, main_access(kernel.expressions(), buffers));
  return axes;
}

void lay_out(ir::Buffer& buffer, const Exprs& indices, const Exprs& walk) {
  // Of the digits of one axis, the one that changes at every step is the faster.
  std::vector<std::pair<int, bool>> speeds;
  for (const Expr& index : indices) {
    int fastest = count(walk) - 1;
    while (fastest >= 0 && !ir::depends_on(index, walk[fastest])) --fastest;
    const auto at = [&](int64_t step) { return ir::substitute(index, {{walk[fastest], step}}); };
    speeds.emplace_back(fastest, fastest >= 0 && at(0) != at(1));
  }
  std::vector<int> order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return speeds[a] < speeds[b]; });
  buffer.strides = ir::dense_strides(buffer.shape, order);
}

/// A map that enlarges its source into an output walks that output, and has the map before it
/// write the source in the same order. Returns which kernels it has ordered.
std::vector<bool> follow_outputs(ir::Program& program, std::vector<bool>& placed) {
  constexpr int64_t least_growth = 2;
  std::vector<bool> ordered(program.kernels.size()), is_from_map(program.buffers.size());
  for (const Kernel& kernel : program.kernels) {
    for (const int buffer : kernel.writes())
      is_from_map[buffer] = kernel.pattern == ir::Pattern::map && kernel.stores.size() == 1;
  }
  for (int k = count(program.kernels) - 1; k >= 0; --k) {
    Kernel& kernel = program.kernels[k];
    if (kernel.pattern != ir::Pattern::map) continue;
    const ir::Store& store = kernel.stores[0];
    const ir::Buffer& target = program.buffers[store.buffer];
    if (target.role != ir::Role::output && !placed[store.buffer]) continue;
    const Expr load = main_load(kernel.expressions(), program.buffers);
    if (!load) continue;
    ir::Buffer& source = program.buffers[load->id];
    if (ir::product(source.shape)->typical >
        ir::product(ir::extents_of(kernel.outer))->typical / least_growth)
      continue;
    follow(kernel.outer, target.offset(store.indices));
    ordered[k] = true;
    if (source.role != ir::Role::temporary || source.fixed || !is_from_map[load->id]) continue;
    lay_out(source, {load->args.begin() + 1, load->args.end()}, kernel.outer);
    placed[load->id] = true;
  }
  return ordered;
}

/// What attention reads with each key should be adjacent: a bias of its scores, and the few numbers
/// that a gradient needs.
void lay_out_along_keys(ir::Program& program, std::vector<bool>& placed) {
  for (const Kernel& kernel : program.kernels) {
    const auto& attention = kernel.attention;
    if (!attention) continue;
    Exprs walk = kernel.outer;
    walk.push_back(kernel.inner.at(0));
    const Expr& weight = attention->weight ? attention->weight : attention->score;
    for (const Expr& load : ir::collect({attention->score, weight}, Op::load)) {
      ir::Buffer& buffer = program.buffers[load->id];
      if (buffer.role != ir::Role::temporary || buffer.fixed || buffer.constant ||
          placed[load->id] || !ir::depends_on(load, walk.back()) ||
          (attention->weight && (load->uses & ir::uses_axes & ~attention->key->uses) != 0))
        continue;
      lay_out(buffer, {load->args.begin() + 1, load->args.end()}, walk);
      placed[load->id] = true;
    }
  }
}

/// Where a kernel gathers the same places from each channel of a planar image, and reads the image
/// several times over, appends a copy with the channels last. Returns the axis of the channels,
/// along which the gathers are then plain vectors, or nothing.
Expr stage_gathered_image(ir::Program& program, std::vector<Kernel>& kernels, Kernel& kernel) {
  constexpr int64_t fewest_channels = 16, fewest_reads = 8;
  if (kernel.pattern != ir::Pattern::map && kernel.pattern != ir::Pattern::reduce) return {};
  const auto is_looked_up = [](const Expr& index) { return (index->uses & ir::uses_load) != 0; };
  Exprs gathers = ir::collect(kernel.expressions(), Op::load);
  std::erase_if(gathers, [&](const Expr& load) {
    return std::none_of(load->args.begin() + 1, load->args.end(), is_looked_up);
  });
  if (gathers.empty()) return {};
  const int image = gathers.back()->id;
  std::erase_if(gathers, [&](const Expr& load) { return load->id != image; });
  const ir::Buffer source = program.buffers[image];
  const int64_t points =
      (ir::product(ir::extents_of(kernel.outer)) * ir::product(ir::extents_of(kernel.inner)))
          ->typical;
  const auto fastest = std::find(source.strides.rbegin(), source.strides.rend(), Expr(1));
  if (fastest == source.strides.rend() ||
      !is_looked_up(gathers[0]->args[source.strides.rend() - fastest]) || source.constant ||
      std::ranges::count(kernel.writes(), image) > 0 ||
      points / fewest_reads * count(gathers) < ir::product(source.shape)->typical)
    return {};
  for (int d = 0; d < count(source.shape); ++d) {
    const Expr channel = gathers[0]->args[1 + d];
    const auto has_channel_alone = [&](const Expr& load) {
      const auto moves = [&](const Expr& arg) { return ir::depends_on(arg, channel); };
      return load->args[1 + d] == channel && std::ranges::count_if(load->args, moves) == 1;
    };
    if (std::ranges::count(kernel.outer, channel) == 0 ||
        channel->extent->typical < fewest_channels ||
        !std::ranges::all_of(gathers, has_channel_alone))
      continue;
    const Exprs axes = ir::axes_of(source.shape);
    const int copy = ir::materialize(program, kernels, axes,
                                     ir::load(image, gathers[0]->dtype, axes), source.dtype);
    kernels.back().origins = kernel.origins;
    std::vector<int> order(axes.size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + d, order.begin() + d + 1, order.end());
    program.buffers[copy].strides = ir::dense_strides(source.shape, order);
    kernel = kernel.transformed([&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        return expr->op == Op::load && expr->id == image
                   ? ir::load(copy, expr->dtype, {expr->args.begin() + 1, expr->args.end()},
                              expr->args[0])
                   : expr;
      });
    });
    return channel;
  }
  return {};
}

/// Replaces the largest constant parts of an expression that compute, or that stride along the
/// fastest axis, by loads from buffers in the order of `walk`.
class ConstantPacker {
 public:
  ConstantPacker(ir::Program& program, std::vector<Kernel>& kernels, Exprs walk)
      : program_(program), kernels_(kernels), walk_(std::move(walk)) {}

  Expr operator()(const Expr& expr) {
    if ((expr->uses & ir::uses_load) == 0) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result = pack(expr);
    if (!result) result = pack_terms(expr);
    if (!result) {
      Exprs args;
      for (const Expr& arg : expr->args) args.push_back((*this)(arg));
      result = ir::rebuild(expr, std::move(args));
    }
    return done_[expr] = result;
  }

 private:
  /// Joins two constant terms of a sum of i32, such as a bias and the correction for a zero point.
  Expr pack_terms(const Expr& sum) {
    const auto is_constant = [&](const Expr& expr) {
      return ir::is_constant(expr, program_.buffers);
    };
    if (sum->op != Op::add || sum->dtype != i32 || !is_constant(sum->args[1])) return {};
    const Expr& inner = sum->args[0];
    if ((inner->op != Op::add && inner->op != Op::subtract) || is_constant(inner)) return {};
    const int side = inner->op == Op::add && is_constant(inner->args[0]) ? 0 : 1;
    if (!is_constant(inner->args[side])) return {};
    const Expr joint = ir::apply(inner->op, {sum->args[1], inner->args[side]});
    const Expr packed = (joint->uses & ir::uses_load) != 0 ? pack_constant(joint) : Expr();
    return packed ? (*this)(inner->args[1 - side]) + packed : packed;
  }

  Expr pack(const Expr& expr) {
    const bool is_wanted = is_float(expr->dtype) && !is_narrow_float(expr->dtype) &&
                           ir::is_constant(expr, program_.buffers);
    return is_wanted ? pack_constant(expr) : Expr();
  }

  Expr pack_constant(const Expr& expr) {
    if (expr->op == Op::load) {
      const Expr offset = offset_of(expr, program_.buffers);
      if (walk_.empty() || !ir::depends_on(offset, walk_.back()) ||
          step_along(offset, walk_.back()) == 1)
        return {};
    }
    int64_t largest = 0;
    for (const Expr& load : ir::collect({expr}, Op::load))
      largest = std::max(largest, ir::product(program_.buffers[load->id].shape)->typical);
    Exprs axes = walk_;
    std::erase_if(axes, [&](const Expr& axis) { return !ir::depends_on(expr, axis); });
    const int64_t elements = ir::product(ir::extents_of(axes))->typical;
    // The filters of a depthwise convolution are small enough to be decoded beforehand.
    constexpr int64_t most_decoded = 1 << 15;
    if (elements > largest || (elements > most_decoded && expr->op != Op::load &&
                               encoded_source(expr, program_.buffers) != nullptr))
      return {};
    const DType dtype = expr->op == Op::load ? program_.buffers[expr->id].dtype : expr->dtype;
    return ir::load(ir::materialize(program_, kernels_, axes, expr, dtype), expr->dtype, axes);
  }

  ir::Program& program_;
  std::vector<Kernel>& kernels_;
  Exprs walk_;
  ir::Bindings done_;
};

}  // namespace

void choose_layouts(ir::Program& program, bool gathers_are_slow) {
  std::vector<bool> placed(program.buffers.size());
  std::vector<Kernel> kernels;
  const std::vector<bool> ordered = follow_outputs(program, placed);
  lay_out_along_keys(program, placed);
  for (int k = 0; k < count(program.kernels); ++k) {
    Kernel& kernel = program.kernels[k];
    if (kernel.foreign || program.buffers[kernel.stores[0].buffer].constant) {
      kernels.push_back(std::move(kernel));
      continue;
    }
    if (!ordered[k]) {
      const Expr channel =
          gathers_are_slow ? stage_gathered_image(program, kernels, kernel) : Expr();
      order_axes(kernel, program.buffers);
      if (channel)
        std::stable_partition(kernel.outer.begin(), kernel.outer.end(),
                              [&](const Expr& axis) { return axis != channel; });
    }
    const Exprs walk = walk_order(kernel, program.buffers);
    for (const ir::Store& store : kernel.stores) {
      const ir::Buffer& buffer = program.buffers[store.buffer];
      if (buffer.role != ir::Role::temporary || buffer.fixed || placed[store.buffer]) continue;
      lay_out(program.buffers[store.buffer], store.indices, walk);
      placed[store.buffer] = true;
    }
    ConstantPacker pack(program, kernels, walk);
    if (kernel.pattern == ir::Pattern::contraction || kernel.attention || kernel.sort ||
        kernel.fourier) {
      for (ir::Store& store : kernel.stores) store.value = pack(store.value);
    } else if (kernel.pattern != ir::Pattern::stencil) {
      kernel = kernel.transformed(std::ref(pack));
    }
    kernels.push_back(std::move(kernel));
  }
  program.kernels = std::move(kernels);
}

}  // namespace frit::passes
