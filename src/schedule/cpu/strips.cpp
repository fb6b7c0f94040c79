// A contraction and a window that slides over its result, such as a depthwise convolution or a
// pool, as one kernel. A task marches down a strip of the image, and the rows between the two
// pass through a ring that stays in its core's cache.
#include <algorithm>
#include <numeric>
#include <utility>

#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;

constexpr int64_t strips_per_core = 2;

Kernel substituted(const Kernel& kernel, const ir::Bindings& bindings) {
  Kernel result =
      kernel.transformed([&](const Expr& expr) { return ir::substitute(expr, bindings); });
  std::erase_if(result.outer, [&](const Expr& axis) { return bindings.contains(axis); });
  return result;
}

int dimension_of(const ir::Store& store, const Expr& axis) {
  const auto others = std::ranges::count_if(
      store.indices, [&](const Expr& index) { return ir::depends_on(index, axis); });
  const auto place = std::ranges::find(store.indices, axis);
  return others == 1 && place != store.indices.end()
             ? static_cast<int>(place - store.indices.begin())
             : -1;
}

Expr strip_height(const Expr& y, int64_t strips) {
  return maximum(ir::ceil_div(y->extent, strips), 1);
}

/// Row `y` of the window kernel reads rows y * stride + [low, high] of the product.
struct Window {
  Expr load;
  Expr y, product_y;
  int dimension = 0;
  int64_t stride = 0, low = 0, high = 0;
  Exprs images, product_images;
};

std::optional<Window> match(const Kernel& product, const Kernel& window) {
  if (product.pattern != ir::Pattern::contraction || product.stores.size() != 1 ||
      window.pattern != ir::Pattern::reduce || window.reductions.size() != 1)
    return std::nullopt;
  const ir::Store& store = product.stores[0];
  const ir::ContractionAxes axes = ir::contraction_axes(product);
  Exprs loads = ir::collect(window.expressions(), ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) { return load->id != store.buffer; });
  if (loads.size() != 1 || axes.rows.size() < 2 || !store.valid.is_true()) return std::nullopt;
  Window found{.load = loads[0], .product_y = axes.rows.end()[-2]};
  found.product_images = {axes.rows.begin(), axes.rows.end() - 2};
  for (const Expr& axis : found.product_images) {
    const int d = dimension_of(store, axis);
    if (d < 0 || std::ranges::count(window.outer, found.load->args[d + 1]) == 0 ||
        std::ranges::count(found.images, found.load->args[d + 1]) > 0)
      return std::nullopt;
    found.images.push_back(found.load->args[d + 1]);
  }
  found.dimension = dimension_of(store, found.product_y);
  if (found.dimension < 0) return std::nullopt;
  const Expr& row = found.load->args[found.dimension + 1];
  for (const Expr& axis : window.outer) {
    const int64_t stride = ir::stride_of(row, axis).value_or(0).known().value_or(0);
    const Expr rest = row - axis * stride;
    if (stride <= 0 || std::ranges::count(found.images, axis) > 0 ||
        (rest->uses & ~ir::axis_mask(window.inner)) != 0)
      continue;
    found.y = axis;
    found.stride = stride;
    found.low = rest->low;
    found.high = rest->high;
    return found;
  }
  return std::nullopt;
}

/// Appends one kernel for both, or returns false if they do not suit that. Nothing but `window` may
/// read what `product` stores.
bool append_strips(ir::Program& program, std::vector<Kernel>& kernels, const Kernel& product,
                   const Kernel& window, const Target& target, Selector& selector) {
  const std::optional<Window> found = match(product, window);
  if (!found) return false;
  const Window& slide = *found;
  const ir::Buffer whole = program.buffers[slide.load->id];
  const int64_t rows = slide.y->extent->typical, ring_rows = slide.high - slide.low + 1;
  const int64_t images = ir::product(ir::extents_of(slide.images))->typical;
  const int64_t row_bytes =
      whole.typical_bytes() / std::max<int64_t>(images, 1) / slide.product_y->extent->typical;
  const int64_t strips = ceil_div(strips_per_core * target.cores, std::max<int64_t>(images, 1));
  const Expr height = strip_height(slide.y, strips);
  constexpr int64_t most_repeated = 8;  // of so many rows, one may be computed by two strips
  const bool can_be_ring = whole.role == ir::Role::temporary && !whole.fixed && rows > 0;
  const bool outgrows_caches = whole.typical_bytes() > 2 * target.cores * target.cache_bytes;
  const bool ring_fits_cache = ring_rows * row_bytes <= target.cache_bytes / 2;
  const bool repeats_little =
      (ring_rows - slide.stride) * most_repeated <= height->typical * slide.stride;
  if (lane_count(product, target) != lane_count(window, target) || !can_be_ring ||
      !outgrows_caches || !ring_fits_cache || !repeats_little)
    return false;

  ir::Shape shape = whole.shape;
  shape[slide.dimension] = (height.known() ? ceil_div(rows, height->low) : strips) * ring_rows;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int d) { return whole.strides[d]->typical; });
  const int ring = program.add_buffer(whole.dtype, shape);
  program.buffers[ring].strides = ir::dense_strides(shape, order);

  const Expr y = enclosing_axis(0, slide.y->extent),
             product_y = enclosing_axis(1, slide.product_y->extent);
  ir::Bindings in_window = ir::bind({slide.y}, {y}), in_product{{slide.product_y, product_y}};
  Exprs marching;
  for (int i = 0; i < count(slide.images); ++i) {
    marching.push_back(enclosing_axis(2 + i, slide.images[i]->extent));
    in_window[slide.images[i]] = in_product[slide.product_images[i]] = marching.back();
  }
  const auto in_ring = [&](Exprs indices) {
    indices[slide.dimension] = y / height * ring_rows + indices[slide.dimension] % ring_rows;
    return indices;
  };
  Kernel feeder = substituted(product, in_product);
  feeder.stores[0].buffer = ring;
  feeder.stores[0].indices = in_ring(feeder.stores[0].indices);
  append_scheduled_contraction(program, kernels, feeder, target, selector);
  feeder = kernels.back();
  feeder.outer.insert(feeder.outer.begin(), product_y);
  feeder.outer.insert(feeder.outer.begin(), marching.begin(), marching.end());

  const Expr load = ir::substitute(slide.load, in_window);
  const Expr moved = ir::load(ring, load->dtype,
                              in_ring({load->args.begin() + 1, load->args.end()}), load->args[0]);
  Kernel both = substituted(substituted(window, in_window), {{load, moved}});
  both.outer.insert(both.outer.begin(), y);
  both.outer.insert(both.outer.begin(), marching.begin(), marching.end());
  both.pattern = ir::Pattern::strips;
  both.feeders = {std::move(feeder)};
  both.origins.insert(both.origins.begin(), product.origins.begin(), product.origins.end());
  both.tuning_key = product.tuning_key;
  both.schedule =
      ir::Schedule(StripsSchedule{count(marching), strips, slide.stride, slide.low, slide.high});
  kernels.back() = std::move(both);
  return true;
}

}  // namespace

void fuse_strips(ir::Program& program, const Target& target, Selector& selector) {
  std::vector<int> users(program.buffers.size());
  for (const Kernel& kernel : program.kernels) {
    for (const auto& list : {kernel.reads(), kernel.writes()}) {
      for (const int buffer : list) ++users[buffer];
    }
  }
  std::vector<Kernel> given = std::exchange(program.kernels, {});
  std::vector<Kernel>& kernels = program.kernels;
  for (int k = 0; k < count(given); ++k) {
    Kernel& product = given[k];
    if (product.pattern == ir::Pattern::contraction && product.schedule.empty()) {
      // What is computed from constants alone can come first.
      while (k + 1 < count(given) && program.buffers[given[k + 1].stores[0].buffer].constant)
        kernels.push_back(std::move(given[++k]));
      const bool has_one_reader = k + 1 < count(given) && users[product.stores[0].buffer] == 2;
      if (has_one_reader &&
          append_strips(program, kernels, product, given[k + 1], target, selector)) {
        ++k;
        continue;
      }
    }
    kernels.push_back(std::move(product));
  }
}

void strips_skeleton(Context& context) {
  Kernel window = context.kernel;
  Kernel product = std::exchange(window.feeders, {}).at(0);
  const auto schedule = std::exchange(window.schedule, {}).as<StripsSchedule>();
  const Exprs images(window.outer.begin(), window.outer.begin() + schedule.image_axes);
  const Expr y = window.outer.at(images.size()), product_y = product.outer.at(images.size());
  for (Kernel* part : {&window, &product})
    part->outer.erase(part->outer.begin(), part->outer.begin() + count(images) + 1);
  window.pattern = ir::Pattern::reduce;

  Builder& builder = context.builder;
  const int64_t stride = schedule.stride;
  const Expr height = strip_height(y, schedule.strips);
  const Expr strips = height.known() ? ir::ceil_div(y->extent, height) : schedule.strips;
  const Expr task = builder.block_index(ir::product(ir::extents_of(images)) * strips);
  context.given = context.bind_position(images, task / strips);
  context.cores = 1;
  const int lanes = context.lanes;
  builder.share_loads(product.stores[0].buffer);
  const Expr first = task % strips * height;
  const auto march = [&](const Expr& row) {
    context.given[y] = row;
    const Expr top = row * stride + schedule.low, end = row * stride + schedule.high + 1;
    const Expr fresh = select(less(first, row), maximum(top, end - stride), top);
    builder.loop(
        maximum(fresh, 0), minimum(end, product_y->extent),
        [&](const Expr& product_row) {
          context.given[product_y] = product_row;
          context.lanes = lanes;
          emit_kernel(context, product);
        },
        1, 1);
    context.lanes = lanes;
    emit_kernel(context, window);
  };
  builder.loop(first, minimum(first + height, y->extent), march, 1, 1);
}

}  // namespace frit::schedule::cpu
