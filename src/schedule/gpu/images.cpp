// Decides which buffers are images, and keeps kernels that cannot write whole pixels away from
// them.
#include <algorithm>
#include <bit>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Kernel;

bool stores_pixels(const std::vector<ir::Statement>& block, int memory) {
  return std::ranges::all_of(block, [&](const ir::Statement& statement) {
    if (statement.action != ir::Action::store || statement.memories[0] != memory)
      return stores_pixels(statement.body, memory) && stores_pixels(statement.otherwise, memory);
    const Expr& offset = statement.args[0];
    return statement.args[1]->lanes % ir::pixel_lanes == 0 && offset->lanes == 1 &&
           offset.known().value_or(offset->divisor) % ir::pixel_lanes == 0 &&
           statement.args[2]->lanes == 1;
  });
}

bool contains(const std::vector<int>& list, int item) { return std::ranges::count(list, item) > 0; }

Kernel with_loads_moved(const Kernel& kernel, int from, int to) {
  return kernel.transformed([&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      if (expr->op != ir::Op::load || expr->id != from) return expr;
      return ir::load(to, expr->dtype, {expr->args.begin() + 1, expr->args.end()}, expr->args[0]);
    });
  });
}

class Placement {
 public:
  Placement(ir::Program& program, const Target& target)
      : program_(program), buffers_(program.buffers), target_(target) {}

  void run() {
    for (int buffer = 0, given = count(buffers_); buffer < given; ++buffer) {
      if (buffers_[buffer].image_width > 0 && !is_written_in_pixels(buffer))
        write_through_buffer(buffer);
    }
    for (int k = 0; k < count(program_.kernels); ++k) {
      const Kernel kernel = program_.kernels[k];
      if (kernel.pattern != ir::Pattern::contraction || !kernel.schedule.is<TextureSchedule>()) {
        continue;
      }
      for (const Expr& load : ir::collect({kernel.left(), kernel.right()}, ir::Op::load))
        k += make_image(load->id, k);
    }
  }

 private:
  /// Only its skeleton knows how a kernel stores, so this asks it.
  [[nodiscard]] bool writes_pixels(const Kernel& kernel, int buffer) const {
    if (kernel.foreign || buffers_[buffer].constant) return true;
    const auto combines = [&](const ir::Store& store) {
      return store.buffer == buffer && store.combine != ir::Op::constant;
    };
    if (contains(kernel.reads(), buffer) || std::ranges::any_of(kernel.stores, combines))
      return false;
    const ir::LocalKernel local = ir::localize(kernel, buffers_);
    const auto memory = std::ranges::find(local.global, buffer) - local.global.begin();
    return stores_pixels(lower(local, target_).body, static_cast<int>(memory));
  }

  [[nodiscard]] bool is_written_in_pixels(int buffer) const {
    return std::ranges::all_of(program_.kernels, [&](const Kernel& kernel) {
      return !contains(kernel.writes(), buffer) || writes_pixels(kernel, buffer);
    });
  }

  [[nodiscard]] Kernel copy(int from, int to) const {
    const ir::Exprs axes = ir::axes_of(buffers_[to].shape);
    Kernel kernel;
    std::ranges::copy_if(axes, std::back_inserter(kernel.outer),
                         [](const Expr& axis) { return axis->op == ir::Op::axis; });
    kernel.stores.push_back({to, axes, ir::load(from, compute_type(buffers_[from].dtype), axes)});
    return kernel;
  }

  /// Lets the kernels work on a buffer in place of the caller's image, which a copy then fills.
  void write_through_buffer(int image) {
    const int buffer = program_.add_buffer(buffers_[image].dtype, buffers_[image].shape);
    std::vector<Kernel>& kernels = program_.kernels;
    for (Kernel& kernel : kernels) {
      kernel = with_loads_moved(kernel, image, buffer);
      for (ir::Store& store : kernel.stores)
        store.buffer = store.buffer == image ? buffer : store.buffer;
      std::ranges::replace(kernel.foreign_buffers, image, buffer);
    }
    // A scatter may change it in place.
    if (buffers_[image].aliased) kernels.insert(kernels.begin(), copy(image, buffer));
    kernels.push_back(copy(buffer, image));
  }

  /// The pixels of a row if a buffer fills an image exactly, else 0. A power of two makes
  /// coordinates cheap, and suits the pitch that an image over a buffer needs.
  [[nodiscard]] int64_t width_for(const ir::Buffer& buffer) const {
    constexpr int64_t usual_width = 1024;
    const int64_t pixel = ir::pixel_bytes(buffer.dtype);
    const int64_t pixels = buffer.typical_bytes() / pixel;
    if ((buffer.dtype != f32 && buffer.dtype != f16) || pixels == 0 ||
        !ir::known_shape(buffer.shape) || buffer.typical_bytes() % pixel != 0) {
      return 0;
    }
    const int64_t side = target_.image_side;
    const int64_t even = std::min(pixels & -pixels, usual_width);
    if (target_.image_alignment > 0) {
      // Its images are plain memory, so the last row may be a part of one.
      const int64_t width =
          std::max({even, target_.image_alignment / pixel,
                    static_cast<int64_t>(
                        std::bit_ceil(static_cast<std::uint64_t>(ceil_div(pixels, side - 1))))});
      return width <= side ? width : 0;
    }
    for (int64_t width = even; width <= side && pixels % width == 0; width *= 2) {
      if (pixels / width <= side) return width;
    }
    for (int64_t width = side; width > 0 && pixels / width <= side; --width) {
      if (pixels % width == 0) return width;
    }
    return 0;
  }

  /// Whether the caller's memory can be read as an image where it lies. The texture cache does not
  /// see what its own kernel writes.
  [[nodiscard]] bool is_readable_in_place(int input) const {
    const ir::Buffer& buffer = buffers_[input];
    const auto may_overwrite = [&](const Kernel& kernel) {
      return contains(kernel.reads(), input) &&
             std::ranges::any_of(kernel.writes(), [&](int own) { return buffers_[own].aliased; });
    };
    return target_.image_alignment > 0 && buffer.role == ir::Role::input &&
           buffer.alignment >= ir::pixel_bytes(buffer.dtype) &&
           std::ranges::all_of(buffer.strides, [](const Expr& step) { return step->low >= 0; }) &&
           std::ranges::none_of(program_.kernels, may_overwrite);
  }

  /// Makes an operand of a kernel an image, or gives the kernel a copy that is one. Returns how
  /// many kernels it put before that one.
  int make_image(int operand, int k) {
    const ir::Buffer buffer = buffers_[operand];
    if (buffer.image_width > 0 || !contains(program_.kernels[k].reads(), operand)) return 0;
    if (is_readable_in_place(operand) ||
        (buffer.role == ir::Role::temporary && !buffer.fixed && is_written_in_pixels(operand))) {
      buffers_[operand].image_width = width_for(buffer);
      return 0;
    }
    if (contains(program_.kernels[k].writes(), operand)) return 0;
    const int image = program_.add_buffer(buffer.dtype, buffer.shape, buffer.constant);
    if (buffer.role == ir::Role::temporary) buffers_[image].strides = buffer.strides;
    Kernel filling = copy(operand, image);
    if (width_for(buffers_[image]) == 0 || !writes_pixels(filling, image)) return 0;
    buffers_[image].image_width = width_for(buffers_[image]);
    filling.origins = program_.kernels[k].origins;
    program_.kernels[k] = with_loads_moved(program_.kernels[k], operand, image);
    program_.kernels.insert(program_.kernels.begin() + k, std::move(filling));
    return 1;
  }

  ir::Program& program_;
  ir::Buffers& buffers_;
  const Target& target_;
};

}  // namespace

void place_images(ir::Program& program, const Target& target) { Placement(program, target).run(); }

}  // namespace frit::schedule::gpu
