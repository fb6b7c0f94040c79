// Fusion leaves a concatenation as a chain of selects, each of whose loads every element would try.
#include <algorithm>
#include <numeric>
#include <utility>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;
using ir::Op;

/// What an expression is for the positions [begin, end) of an axis.
struct Piece {
  Expr value;
  int64_t begin = 0, end = 0;
};

struct Chain {
  Expr axis;
  std::vector<Piece> pieces;
};

void add_pieces(Chain& chain, const Expr& expr, int64_t begin, int64_t end) {
  if (expr->op == Op::select && expr->args[0]->op == Op::less) {
    const Exprs& sides = expr->args[0]->args;
    const int64_t cut =
        sides[0]->dtype == i64 ? (sides[1] - sides[0] + chain.axis).known().value_or(0) : 0;
    if (begin < cut && cut < end) {
      add_pieces(chain, expr->args[1], begin, cut);
      return add_pieces(chain, expr->args[2], cut, end);
    }
  }
  chain.pieces.push_back({expr, begin, end});
}

/// No pieces, unless `expr` selects by the position along one axis.
Chain chain_of(const Expr& expr) {
  if (expr->op != Op::select || (expr->args[0]->uses & ~ir::uses_axes) != 0) return {};
  const Exprs axes = ir::collect({expr->args[0]}, Op::axis);
  if (axes.size() != 1 || !axes[0]->extent.known()) return {};
  Chain chain{axes[0]};
  add_pieces(chain, expr, 0, axes[0]->extent->typical);
  return chain.pieces.size() > 1 ? chain : Chain();
}

/// A piece that reads one dimension of a buffer at the axis plus `shift`.
struct Part {
  int buffer = 0, dimension = 0;
  int64_t shift = 0;
  Exprs indices;  ///< with the axis itself in that dimension
  Expr valid;
};

std::optional<Part> part_of(const Piece& piece, const Expr& axis) {
  if (piece.value->op != Op::load) return std::nullopt;
  const Exprs& args = piece.value->args;
  Part part{.buffer = piece.value->id,
            .indices = {args.begin() + 1, args.end()},
            .valid = ir::truth(true)};
  const auto moves = [&](const Expr& expr) { return ir::depends_on(expr, axis); };
  if (std::ranges::count_if(part.indices, moves) != 1) return std::nullopt;
  const auto index = std::ranges::find_if(part.indices, moves);
  const std::optional<int64_t> shift = (std::exchange(*index, axis) - axis).known();
  if (!shift) return std::nullopt;
  part.dimension = static_cast<int>(index - part.indices.begin());
  part.shift = *shift;
  const Expr inside = ir::index_value(-1, piece.begin, piece.end - 1);
  for (const Expr& test : ir::conjuncts(args[0])) {
    if (!ir::substitute(test, {{axis, inside}}).is_true()) part.valid = part.valid & test;
  }
  return part;
}

/// The dimensions from the outermost to the innermost.
std::vector<int> order_of(const ir::Buffer& buffer) {
  std::vector<int> order(buffer.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int d) {
    return std::pair(buffer.strides[d]->typical, buffer.shape[d]->typical);
  });
  return order;
}

/// Temporaries that lie side by side along one dimension.
struct Row {
  int dimension = 0;
  std::map<int, int64_t> starts;     ///< by buffer
  std::map<int64_t, int64_t> spans;  ///< the end of each range that some kernel writes
};

class Joiner {
 public:
  Joiner(ir::Program& program, bool launches_are_cheap)
      : program_(program),
        launches_are_cheap_(launches_are_cheap),
        writers_(program.buffers.size()),
        rows_(program.buffers.size()) {
    for (const Kernel& kernel : program.kernels) {
      for (const int buffer : kernel.writes()) ++writers_[buffer];
    }
  }

  void run() {
    for (const Kernel& kernel : std::exchange(program_.kernels, {})) {
      if (kernel.pattern == ir::Pattern::stencil || kernel.foreign) {
        program_.kernels.push_back(kernel);
        continue;
      }
      ir::Bindings joins;
      ir::visit(kernel.expressions(), [&](const Expr& expr) {
        if (const Expr load = join(expr)) joins[expr] = load;
      });
      const Kernel joined =
          kernel.transformed([&](const Expr& expr) { return ir::substitute(expr, joins); });
      const bool is_done =
          is_plain_map(joined) &&
          (joins.contains(kernel.stores[0].value) ? share_memory(joined.stores[0]) : split(joined));
      if (!is_done) program_.kernels.push_back(joined);
    }
    move_into_rows();
  }

 private:
  [[nodiscard]] bool is_plain_map(const Kernel& kernel) const {
    if (kernel.pattern != ir::Pattern::map || kernel.stores.size() != 1) return false;
    const ir::Store& store = kernel.stores[0];
    const ir::Buffer& buffer = program_.buffers[store.buffer];
    return !buffer.constant && store.combine == Op::constant && store.valid.is_true() &&
           store.indices == ir::axes_of(buffer.shape);
  }

  /// Whether a buffer can lie beside `other`, and still be written in runs of whole vectors.
  [[nodiscard]] bool suits(int id, int other, int dimension) const {
    constexpr int64_t shortest_run = 8;
    const ir::Buffer &buffer = program_.buffers[id], &model = program_.buffers[other];
    if (buffer.role != ir::Role::temporary || buffer.constant || buffer.fixed ||
        writers_[id] != 1 || buffer.dtype != model.dtype ||
        buffer.shape.size() != model.shape.size() || !buffer.shape[dimension].known() ||
        buffer.shape[dimension]->typical * buffer.strides[dimension]->typical < shortest_run ||
        (rows_[id] && rows_[id]->dimension != dimension))
      return false;
    const Exprs strides = ir::dense_strides(buffer.shape, order_of(model));
    for (int d = 0; d < count(strides); ++d) {
      if ((d != dimension && buffer.shape[d] != model.shape[d]) ||
          (buffer.shape[d].known() != 1 && buffer.strides[d] != strides[d]))
        return false;
    }
    return true;
  }

  /// Puts a buffer at `start`, with all that already lie beside it. Fails if any would overlap.
  bool add(Row& row, int buffer, int64_t start) const {
    if (row.starts.contains(buffer)) return row.starts.at(buffer) == start;
    const Row alone{row.dimension,
                    {{buffer, 0}},
                    {{0, program_.buffers[buffer].shape[row.dimension]->typical}}};
    const Row& own = rows_[buffer] ? *rows_[buffer] : alone;
    const int64_t shift = start - own.starts.at(buffer);
    for (const auto& [begin, end] : own.spans) {
      const auto after = row.spans.lower_bound(end + shift);
      if (after != row.spans.begin() && std::prev(after)->second > begin + shift) return false;
      row.spans[begin + shift] = end + shift;
    }
    for (const auto& [member, place] : own.starts) row.starts[member] = place + shift;
    return true;
  }

  void keep(Row row) {
    const auto shared = std::make_shared<Row>(std::move(row));
    for (const auto& entry : shared->starts) rows_[entry.first] = shared;
  }

  /// One load for a chain of loads, or null. It runs past its buffer, into those beside it.
  Expr join(const Expr& expr) {
    const Chain chain = chain_of(expr);
    const std::optional<Part> first =
        chain.pieces.empty() ? std::nullopt : part_of(chain.pieces[0], chain.axis);
    if (!first) return {};
    Row row{first->dimension};
    for (const Piece& piece : chain.pieces) {
      const std::optional<Part> part = part_of(piece, chain.axis);
      if (!part || part->indices != first->indices || part->valid != first->valid ||
          !suits(part->buffer, first->buffer, row.dimension) ||
          !add(row, part->buffer, -part->shift))
        return {};
    }
    keep(std::move(row));
    Exprs indices = first->indices;
    indices[first->dimension] = chain.axis + first->shift;
    return ir::load(first->buffer, expr->dtype, indices, first->valid);
  }

  /// Makes the copy of a joined load another name for its part of the row.
  bool share_memory(const ir::Store& copy) {
    const int source = copy.value->id;
    Row& row = *rows_[source];
    Exprs indices(copy.value->args.begin() + 1, copy.value->args.end());
    if (!copy.value->args[0].is_true() || !suits(copy.buffer, source, row.dimension)) return false;
    const Expr& axis = copy.indices[row.dimension];
    const std::optional<int64_t> shift =
        (std::exchange(indices[row.dimension], axis) - axis).known();
    if (!shift || indices != copy.indices) return false;
    row.starts[copy.buffer] = row.starts.at(source) + *shift;
    rows_[copy.buffer] = rows_[source];
    return true;
  }

  /// Gives each piece of a large chain a map of its own, unless it can be written in its place.
  bool split(const Kernel& kernel) {
    constexpr int64_t fewest_elements = 8192;  // for each piece, to be worth a launch
    const ir::Store& store = kernel.stores[0];
    const ir::Shape& shape = program_.buffers[store.buffer].shape;
    const Chain chain = chain_of(store.value);
    // In one kernel every element tries every piece, so its cost too grows with their number.
    // Beyond `most_held`, their loads no longer fit in a GPU's registers.
    constexpr int most_held = 32;
    const int all = count(chain.pieces);
    const int pieces = launches_are_cheap_ || all > most_held ? std::min(all, 4) : all;
    if (pieces == 0 || ir::product(shape)->typical < fewest_elements * pieces) return false;
    const int d = chain.axis->id;
    const int64_t run = program_.buffers[store.buffer].strides[d]->typical;
    constexpr int64_t cache_line = 16;  // elements
    if (std::ranges::any_of(chain.pieces, [&](const Piece& piece) {
          return (piece.end - piece.begin) * run < cache_line;
        }))
      return false;
    Row row{d, {{store.buffer, 0}}, {{0, shape[d]->typical}}};
    for (const Piece& piece : chain.pieces) {
      const int64_t length = piece.end - piece.begin;
      const std::optional<Part> part = part_of(piece, chain.axis);
      if (part && part->indices == store.indices && part->valid.is_true() && !rows_[part->buffer] &&
          !row.starts.contains(part->buffer) && suits(store.buffer, store.buffer, d) &&
          suits(part->buffer, store.buffer, d) &&
          program_.buffers[part->buffer].shape[d]->typical == length) {
        row.starts[part->buffer] = piece.begin;
        continue;
      }
      const Expr within = ir::axis(d, length);
      Kernel& map = program_.kernels.emplace_back(kernel.transformed([&](const Expr& expr) {
        return ir::substitute(expr, {{chain.axis, within + piece.begin}});
      }));
      std::ranges::replace(map.outer, chain.axis, within);
      std::erase(map.outer, Expr(0));
    }
    if (row.starts.size() > 1) keep(std::move(row));
    return true;
  }

  void move_into_rows() {
    struct Place {
      int buffer, dimension;
      int64_t start;
    };
    std::map<int, Place> places;
    for (int id = 0; id < count(rows_); ++id) {
      if (!rows_[id] || places.contains(id)) continue;
      const Row& row = *rows_[id];
      const int64_t begin = row.spans.begin()->first;
      // The longest has the least doubt about where this dimension belongs.
      const auto longest = std::ranges::max_element(row.starts, {}, [&](const auto& entry) {
        return program_.buffers[entry.first].shape[row.dimension]->typical;
      });
      const ir::Buffer model = program_.buffers[longest->first];
      ir::Shape shape = model.shape;
      shape[row.dimension] = row.spans.rbegin()->second - begin;
      const int whole = program_.add_buffer(model.dtype, shape);
      program_.buffers[whole].strides = ir::dense_strides(shape, order_of(model));
      for (const auto& [member, start] : row.starts)
        places.emplace(member, Place{whole, row.dimension, start - begin});
    }
    if (places.empty()) return;
    const auto move = [&](int& buffer, Exprs& indices) {
      const auto found = places.find(buffer);
      if (found == places.end()) return;
      const auto& [whole, dimension, start] = found->second;
      buffer = whole;
      indices[dimension] = indices[dimension] + start;
    };
    const auto move_load = [&](const Expr& expr) {
      if (expr->op != Op::load) return expr;
      int buffer = expr->id;
      Exprs indices(expr->args.begin() + 1, expr->args.end());
      move(buffer, indices);
      return ir::load(buffer, expr->dtype, indices, expr->args[0]);
    };
    for (Kernel& kernel : program_.kernels) {
      kernel = kernel.transformed([&](const Expr& root) { return ir::rewrite(root, move_load); });
      for (ir::Store& store : kernel.stores) move(store.buffer, store.indices);
    }
  }

  ir::Program& program_;
  bool launches_are_cheap_;
  std::vector<int> writers_;
  std::vector<std::shared_ptr<Row>> rows_;  ///< by buffer
};

}  // namespace

void join_in_place(ir::Program& program, bool launches_are_cheap) {
  Joiner(program, launches_are_cheap).run();
}

}  // namespace frit::passes
