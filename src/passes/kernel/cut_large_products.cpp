// The product and its readers become a few kernels each, which take turns. Each block has a buffer
// of its own, so the arena holds one at a time.
#include "passes/kernel/cut_large_products.hpp"

#include <algorithm>
#include <utility>

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;

constexpr int64_t smallest_bytes = int64_t{64} << 20;
constexpr int64_t fewest_blocks = 4, most_blocks = 8;

bool holds(const std::vector<int>& list, int item) { return std::ranges::count(list, item) > 0; }

bool meet(const std::vector<int>& some, const std::vector<int>& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

/// So many that reading the operands again for each adds at most half to the traffic; 0 for none.
int64_t block_count(const Kernel& kernel, const ir::Buffers& buffers) {
  if (kernel.pattern != ir::Pattern::contraction || kernel.inner.size() != 1 ||
      kernel.stores.size() != 1)
    return 0;
  const ir::Buffer& product = buffers[kernel.stores[0].buffer];
  if (product.role != ir::Role::temporary || product.constant || product.fixed ||
      product.typical_bytes() < smallest_bytes)
    return 0;
  int64_t read = 1;
  for (const int buffer : kernel.reads()) read += buffers[buffer].typical_bytes();
  const int64_t blocks = product.typical_bytes() / read / 2;
  return blocks < fewest_blocks ? 0 : std::min(blocks, most_blocks);
}

/// The axis that is a kernel's index into one dimension of a buffer wherever it has one, or null.
Expr axis_along(const Kernel& kernel, int buffer, int dimension, const Expr& size) {
  Exprs indices;
  for (const ir::Store& store : kernel.stores) {
    if (store.buffer == buffer) indices.push_back(store.indices[dimension]);
  }
  for (const Expr& load : ir::collect(kernel.expressions(), ir::Op::load)) {
    if (load->id == buffer) indices.push_back(load->args[1 + dimension]);
  }
  const Expr axis = indices.at(0);
  const bool is_whole = axis->op == ir::Op::axis && axis->extent == size;
  return is_whole && std::ranges::count(indices, axis) == count(indices) ? axis : Expr();
}

bool sums_over(const Kernel& kernel, const Expr& axis) {
  return std::ranges::count(kernel.inner, axis) > 0;
}

class Cutter {
 public:
  Cutter(ir::Program& program, int writer)
      : program_(program), product_(program.kernels[writer].stores[0].buffer) {
    for (int k = 0; k < count(program.kernels); ++k) {
      if (holds(kernel(k).writes(), product_) || holds(kernel(k).reads(), product_))
        members_.push_back(k);
    }
  }

  /// Gives whether it changed the program.
  bool cut(int64_t blocks) {
    if (!are_independent()) return false;
    const std::optional<int> place = common_place(), dimension = cheapest_dimension(blocks);
    if (!place || !dimension) return false;
    std::vector<Kernel> kernels;
    for (int k = 0; k < count(program_.kernels); ++k) {
      if (k == place) append_blocks(kernels, *dimension, blocks);
      if (!holds(members_, k)) kernels.push_back(kernel(k));
    }
    program_.kernels = std::move(kernels);
    return true;
  }

 private:
  [[nodiscard]] const Kernel& kernel(int k) const { return program_.kernels[k]; }
  [[nodiscard]] const ir::Buffer& product() const { return program_.buffers[product_]; }

  /// Whether the members share nothing that they write but the product, and leave little behind.
  [[nodiscard]] bool are_independent() const {
    std::vector<int> written;
    int64_t left_behind = 0;
    for (const int k : members_) {
      const auto is_plain = [&](const ir::Store& store) {
        const ir::Buffer& buffer = program_.buffers[store.buffer];
        return store.combine == ir::Op::constant && !buffer.aliased && buffer.image_width == 0;
      };
      if (kernel(k).pattern > ir::Pattern::contraction ||
          !std::ranges::all_of(kernel(k).stores, is_plain) ||
          holds(kernel(k).writes(), product_) != (k == members_[0]))
        return false;
      if (k == members_[0]) continue;
      for (const int buffer : kernel(k).writes()) {
        written.push_back(buffer);
        if (program_.buffers[buffer].role == ir::Role::temporary)
          left_behind += program_.buffers[buffer].typical_bytes();
      }
    }
    return left_behind <= product().typical_bytes() / fewest_blocks &&
           std::ranges::none_of(members_, [&](int k) { return meet(kernel(k).reads(), written); });
  }

  /// That of a member to which all the others can move.
  [[nodiscard]] std::optional<int> common_place() const {
    const auto clash = [&](const Kernel& member, const Kernel& other) {
      const std::vector<int> changed = other.writes();
      return meet(member.writes(), other.reads()) || meet(member.writes(), changed) ||
             meet(member.reads(), changed) ||
             std::ranges::any_of(changed, [&](int b) { return program_.buffers[b].aliased; });
    };
    const auto can_move = [&](int member, int place) {
      for (int k = std::min(member, place); k < std::max(member, place); ++k) {
        if (!holds(members_, k) && clash(kernel(member), kernel(k))) return false;
      }
      return true;
    };
    for (const int place : members_) {
      if (std::ranges::all_of(members_, [&](int member) { return can_move(member, place); }))
        return place;
    }
    return {};
  }

  /// The bytes of the sums that pass from block to block. Nothing if the dimension cannot be cut.
  [[nodiscard]] std::optional<int64_t> carried_bytes(int dimension) const {
    int64_t bytes = 0;
    for (const int k : members_) {
      const Kernel& member = kernel(k);
      const Expr axis = axis_along(member, product_, dimension, product().shape[dimension]);
      if (!axis) return {};
      if (!sums_over(member, axis)) continue;
      if (member.pattern != ir::Pattern::contraction || member.revisits_row()) return {};
      bytes += ir::product(ir::extents_of(member.outer))->typical *
               static_cast<int64_t>(size_of(member.reductions[0].result->dtype));
    }
    return bytes;
  }

  [[nodiscard]] std::optional<int> cheapest_dimension(int64_t blocks) const {
    std::optional<int> best;
    int64_t least = product().typical_bytes() / blocks / 2;
    for (int d = 0; d < count(product().shape); ++d) {
      if (product().shape[d].known().value_or(0) < blocks) continue;
      if (const std::optional<int64_t> bytes = carried_bytes(d); bytes && *bytes < least) {
        least = *bytes;
        best = d;
      }
    }
    return best;
  }

  /// Laid out as the product is.
  int add_block(int dimension, int64_t length) {
    ir::Shape shape = product().shape;
    shape[dimension] = length;
    std::vector<int> order;
    while (order.size() < shape.size()) order.push_back(count(order));
    std::ranges::stable_sort(order, std::greater(),
                             [&](int d) { return product().strides[d]->typical; });
    const int block = program_.add_buffer(product().dtype, shape);
    program_.buffers[block].strides = ir::dense_strides(shape, order);
    return block;
  }

  /// The member for the points of `axis` from `first` on, with `block` in place of the product.
  [[nodiscard]] Kernel part_of(const Kernel& member, const Expr& axis, int dimension, int64_t first,
                               int block) const {
    const Expr within = ir::axis(axis->id, program_.buffers[block].shape[dimension]);
    const auto from_block = [&](const Expr& expr) {
      if (expr->op != ir::Op::load || expr->id != product_) return expr;
      Exprs indices(expr->args.begin() + 1, expr->args.end());
      indices[dimension] = within;
      return ir::load(block, expr->dtype, indices, expr->args[0]);
    };
    Kernel part = member.transformed([&](const Expr& expr) {
      return ir::rewrite(ir::substitute(expr, {{axis, within + first}}), from_block);
    });
    for (ir::Store& store : part.stores) {
      if (store.buffer != product_) continue;
      store.buffer = block;
      store.indices[dimension] = within;
    }
    for (Exprs* axes : {&part.outer, &part.inner}) {
      std::ranges::replace(*axes, axis, within);
      std::erase(*axes, Expr(0));
    }
    return part;
  }

  /// Has a part of a sum add what `earlier` loads. Unless it is the last, it stores only that
  /// total, and `earlier` then loads it.
  void carry_sum(Kernel& part, Expr& earlier, bool is_last) {
    const Expr sum = part.reductions[0].result, total = earlier ? earlier + sum : sum;
    if (is_last) {
      for (ir::Store& store : part.stores) {
        for (Expr* expr : {&store.value, &store.valid})
          *expr = ir::substitute(*expr, {{sum, total}});
      }
      return;
    }
    const int carried = program_.add_buffer(sum->dtype, ir::extents_of(part.outer));
    part.stores = {{carried, part.outer, total}};
    earlier = ir::load(carried, sum->dtype, part.outer);
  }

  void append_blocks(std::vector<Kernel>& kernels, int dimension, int64_t blocks) {
    constexpr int64_t widest_tile = 256;
    const int64_t size = product().shape[dimension]->low;
    const int64_t step =
        round_up(ceil_div(size, blocks), size >= 2 * blocks * widest_tile ? widest_tile : 1);
    Exprs sums(members_.size());
    for (int64_t first = 0; first < size; first += step) {
      const int block = add_block(dimension, std::min(step, size - first));
      for (int m = 0; m < count(members_); ++m) {
        const Kernel& member = kernel(members_[m]);
        const Expr axis = axis_along(member, product_, dimension, size);
        Kernel& part = kernels.emplace_back(part_of(member, axis, dimension, first, block));
        if (sums_over(member, axis)) carry_sum(part, sums[m], first + step >= size);
        // A last block of one element may leave nothing to sum.
        if (part.pattern == ir::Pattern::contraction &&
            (part.inner.empty() || part.reductions[0].body->op != ir::Op::multiply))
          part.pattern = ir::Pattern::reduce;
      }
    }
  }

  ir::Program& program_;
  int product_;
  std::vector<int> members_;  ///< the kernel that writes the product, and those that read it
};

}  // namespace

void cut_large_products(ir::Program& program) {
  const int originals = count(program.buffers);
  for (int k = 0; k < count(program.kernels); ++k) {
    const int64_t blocks = block_count(program.kernels[k], program.buffers);
    if (blocks == 0 || program.kernels[k].stores[0].buffer >= originals) continue;
    // Another kernel may now stand here.
    if (Cutter(program, k).cut(blocks)) --k;
  }
}

}  // namespace frit::passes
