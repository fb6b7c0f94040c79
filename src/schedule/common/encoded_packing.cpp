// Takes an encoded weight apart, and writes the maps that pack the parts; see encoded_operand.hpp.
#include <algorithm>
#include <bit>
#include <numeric>

#include "passes/decoding.hpp"
#include "passes/passes.hpp"
#include "schedule/common/axis_lists.hpp"
#include "schedule/common/encoded_operand.hpp"

namespace frit::schedule {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// The ids of the axes that packing adds. They are the same for every product, so that equal
/// weights get equal maps.
enum PackingAxis : std::uint8_t {
  column_id = 32,
  depth_id,
  panel_id,
  step_id,
  within_id,
  first_lookup_id
};

bool has_loads(const Expr& expr) { return (expr->uses & ir::uses_load) != 0; }
Expr as_word(const Expr& number) { return cast(number, u32); }

/// An index that is looked up is clamped, so the loads that use it need no guard for it. This moves
/// such guards out of loads, and drops those that an enclosing select has tested.
Expr without_lookup_guards(const Expr& root) {
  return ir::rewrite(root, [](const Expr& expr) {
    if ((expr->op != Op::load && expr->op != Op::select) || !has_loads(expr->args[0])) return expr;
    Expr fixed = ir::truth(true), looked_up = ir::truth(true);
    ir::Bindings holding;
    for (const Expr& test : ir::conjuncts(expr->args[0])) {
      Expr& kind = has_loads(test) ? looked_up : fixed;
      kind = kind & test;
      if (has_loads(test)) holding[test] = ir::truth(true);
    }
    if (expr->op == Op::select)
      return select(expr->args[0], ir::substitute(expr->args[1], holding), expr->args[2]);
    return select(looked_up, ir::load(expr->id, expr->dtype, indices_of(expr), fixed),
                  ir::number(expr->dtype, 0));
  });
}

void add_lookups(const Expr& index, Exprs& found) {
  if (!has_loads(index)) return;
  if (index->op == Op::add || index->op == Op::multiply || index->op == Op::floor_divide ||
      index->op == Op::remainder) {
    for (const Expr& arg : index->args) add_lookups(arg, found);
  } else if (index->low == 0 && index->high < ir::narrow_ceiling &&
             std::ranges::count(found, index) == 0) {
    found.push_back(index);
  }
}

/// The parts of indices that come from memory.
Exprs lookups_in(const Exprs& roots) {
  Exprs found;
  for (const Expr& load : ir::collect(roots, Op::load)) {
    for (const Expr& index : indices_of(load)) add_lookups(index, found);
  }
  return found;
}

/// A 16-bit product may round its operands or not.
Expr without_rounding(const Expr& root) {
  return ir::rewrite(root, [](const Expr& expr) {
    if (expr->op != Op::cast || expr->args[0]->op != Op::cast || !is_half(expr->args[0]->dtype))
      return expr;
    return cast(expr->args[0]->args[0], expr->dtype);
  });
}

/// Whether an operation only moves the bits of what it reads, which a plan can undo.
bool moves_bits(const Expr& expr) {
  if (!is_integer(expr->dtype)) return false;
  switch (expr->op) {
    case Op::cast: return is_integer(expr->args[0]->dtype);
    case Op::bit_or: return true;
    case Op::select: return !has_loads(expr->args[0]);
    case Op::bit_and:
    case Op::bit_xor:
    case Op::shift_left:
    case Op::shift_right: return !has_loads(expr->args[1]);
    default: return false;
  }
}

/// The last two indices are a word and a column. Four words of a panel are 32 vectors of four
/// columns, which are taken as a matrix of this shape, and transposed.
Exprs transposed(Exprs indices, int rows, int columns) {
  Expr &word = indices[indices.size() - 2], &column = indices.back();
  const Expr vector = word % 4 * 8 + column / 4;
  const Expr moved = vector % columns * rows + vector / columns;
  word = word / 4 * 4 + moved / 8;
  column = moved % 8 * 4 + column % 4;
  return indices;
}

/// A weight as a function of its fields: the smallest loads, or bits of loads, that it depends on.
class WeightFields {
 public:
  WeightFields(const ir::Kernel& kernel, const ir::Buffers& buffers)
      : buffers_(buffers), axes_(ir::contraction_axes(kernel)) {
    element_ = without_lookup_guards(kernel.right());
    if (is_half(kernel.operand_type)) element_ = without_rounding(element_);
    others_ = axes_.batch;
    ir::Bindings flat = name_lookups(kernel.inner);
    column_ = ir::axis(column_id, size_of(axes_.columns));
    depth_ = ir::axis(depth_id, size_of(kernel.inner));
    constexpr int64_t fewest_columns = 8, shallowest = 16, deepest = 1 << 20;
    const int64_t depth = size_of(kernel.inner).known().value_or(0);
    if (size_of(axes_.columns).known().value_or(0) < fewest_columns || depth < shallowest ||
        depth > deepest)
      return;
    flat.merge(ir::bind(axes_.columns, ir::unflatten(column_, ir::extents_of(axes_.columns))));
    flat.merge(ir::bind(kernel.inner, ir::unflatten(depth_, ir::extents_of(kernel.inner))));
    element_ = ir::substitute(element_, flat);
    originals_[column_] = position_of(axes_.columns);
    originals_[depth_] = position_of(kernel.inner);
    find_fields();
  }

  /// Whether one field is a code for each element, and the others belong to groups.
  [[nodiscard]] bool can_be_packed() const { return static_cast<bool>(code_); }
  [[nodiscard]] const ir::ContractionAxes& axes() const { return axes_; }

  PackedProduct pack(ir::Kernel kernel, ir::Program& program, std::vector<ir::Kernel>& kernels,
                     int64_t width, CodeOrder order) {
    const std::size_t first = kernels.size();
    width_ = width;
    const int bits = bits_of(code_);
    const bool is_in_words =
        is_integer(code_->dtype) && (bits < 8 || (bits == 8 && order != CodeOrder::plain));
    for (const Expr& field : fields_) {
      packed_[field] = field == code_ && is_in_words ? pack_words(bits, order, program, kernels)
                                                     : pack_table(field, program, kernels);
      if (field == code_) program.buffers.back().stored_by = packed_codes;
    }
    for (std::size_t k = first; k < kernels.size(); ++k) kernels[k].origins = kernel.origins;
    kernel.reductions[0].body =
        kernel.left() * ir::substitute(ir::substitute(element_, packed_), originals_);
    return {std::move(kernel), axes_, is_in_words ? bits : 0};
  }

  /// The buffer that the codes came from, if the weight is one constant matrix; else -1.
  [[nodiscard]] int matrix_source() const {
    const int source = ir::collect({code_}, Op::load).at(0)->id;
    return others_.empty() && ir::is_constant(element_, buffers_) ? source : -1;
  }

  /// Lets a kernel that looks up rows of the weight read the packed copy, if it then needs no
  /// other.
  void share_with(ir::Kernel& kernel) const {
    const ir::Kernel plain = kernel.transformed(without_lookup_guards);
    ir::Bindings replaced;
    for (const Expr& row : lookups_in(plain.expressions())) {
      for (const Expr& axis : joined(kernel.outer, kernel.inner)) {
        if (row->high >= column_->extent->low || axis->extent != depth_->extent) continue;
        const ir::Bindings at{{column_, row}, {depth_, axis}};
        for (const Expr& field : fields_)
          replaced[ir::substitute(field, at)] = ir::substitute(packed_.at(field), at);
      }
    }
    ir::Kernel shared =
        plain.transformed([&](const Expr& expr) { return ir::substitute(expr, replaced); });
    if (std::ranges::count(shared.reads(), matrix_source()) == 0) kernel = std::move(shared);
  }

 private:
  /// The fields that an expression depends on.
  struct Cover {
    Exprs fields;
    bool is_bits = true;  ///< whether it only moves their bits
  };

  /// Gives an axis to each index that picks a whole weight at run time, or a group for a position
  /// along the depth. The packed fields have an entry for each of its values.
  ir::Bindings name_lookups(const Exprs& inner) {
    ir::Bindings named;
    for (const Expr& index : lookups_in({element_})) {
      const std::uint64_t used = index->uses & ir::uses_axes, depth = ir::axis_mask(inner);
      const bool picks_weight = (used & depth) == 0 && !ir::is_constant(index, buffers_);
      if ((!picks_weight && (used & ~depth) != 0) || first_lookup_id + count(named) >= ir::max_axes)
        continue;
      const Expr axis = ir::axis(first_lookup_id + count(named), index->high + 1);
      named[index] = others_.emplace_back(axis);
      originals_[axis] = index;
      const Exprs moved = used_by(index, axes_.columns);
      std::erase_if(axes_.columns, [&](const Expr& each) { return ir::depends_on(index, each); });
      axes_.batch = joined(axes_.batch, moved);
      others_ = joined(others_, moved);
    }
    return named;
  }

  [[nodiscard]] int bits_of(const Expr& field) const {
    if (field->op == Op::load) return 8 * static_cast<int>(size_of(buffers_[field->id].dtype));
    if (field->dtype == u64) return 64;
    if (field->low >= 0) return std::bit_width(static_cast<std::uint64_t>(field->high) | 1U);
    const auto largest = static_cast<std::uint64_t>(std::max(field->high, ~field->low));
    return static_cast<int>(std::bit_ceil(std::max<unsigned>(std::bit_width(largest) + 1, 8)));
  }

  /// For each element of the weight.
  [[nodiscard]] double bits_taken(const Expr& field) const {
    const int64_t period = period_along(field, depth_);
    return bits_of(field) / static_cast<double>(period == 0 ? depth_->extent->low : period);
  }

  const Cover& cover_of(const Expr& expr) {
    if (const auto found = covers_.find(expr); found != covers_.end()) return found->second;
    Cover cover;
    if (expr->op == Op::load && std::ranges::none_of(expr->args, has_loads)) {
      cover.is_bits = ir::depends_on(expr, column_);
      if (cover.is_bits) cover.fields = {expr};
    } else if (has_loads(expr)) {
      cover.is_bits = moves_bits(expr);
      double bits = 0;
      for (const Expr& arg : expr->args) {
        if (!has_loads(arg)) continue;
        const Cover& part = cover_of(arg);
        cover.is_bits = cover.is_bits && part.is_bits;
        for (const Expr& field : part.fields) {
          if (std::ranges::count(cover.fields, field) > 0) continue;
          cover.fields.push_back(field);
          bits += bits_taken(field);
        }
      }
      if (cover.is_bits && bits_taken(expr) <= bits) cover.fields = {expr};
    }
    return covers_[expr] = std::move(cover);
  }

  void find_fields() {
    const Exprs covering = cover_of(element_).fields;
    ir::Bindings hidden;
    // Some bits of a field, such as those that pick an entry of a table, are no further field.
    ir::visit({element_}, [&](const Expr& expr) {
      if (std::ranges::count(covering, expr) == 0 || !has_loads(ir::substitute(expr, hidden)))
        return;
      hidden[expr] = ir::value(count(fields_), expr->dtype);
      fields_.push_back(expr);
    });
    covers_.clear();
    const auto is_code = [&](const Expr& field) { return period_along(field, depth_) == 1; };
    const auto reads_by_column = [&](const Expr& load) { return ir::depends_on(load, column_); };
    if (std::ranges::count_if(fields_, is_code) != 1 ||
        std::ranges::any_of(ir::collect({ir::substitute(element_, hidden)}, Op::load),
                            reads_by_column))
      return;
    const Expr code = *std::ranges::find_if(fields_, is_code);
    if (bits_of(code) <= 16) code_ = code;
  }

  [[nodiscard]] int64_t padded_depth() const {
    return round_up(depth_->extent->low, codes_per_run);
  }
  /// The axes of a map that packs a field in so many steps along the depth.
  [[nodiscard]] Exprs packing_axes(const Expr& field, int64_t steps) const {
    return joined(used_by(field, others_),
                  {ir::axis(panel_id, ceil_div(column_->extent->low, width_)),
                   ir::axis(step_id, steps), ir::axis(within_id, width_)});
  }
  /// A field at the column of such a map, and at a position that may lie in the padding.
  [[nodiscard]] Expr field_at(const Expr& field, const Exprs& axes, const Expr& position) const {
    const Expr column = axes[axes.size() - 3] * width_ + axes.back();
    return ir::guard_loads(ir::substitute(field, {{column_, column}, {depth_, position}}),
                           less(column, column_->extent) & less(position, depth_->extent));
  }
  [[nodiscard]] Exprs place_of(const Expr& field, const Expr& step) const {
    return joined(used_by(field, others_), {column_ / width_, step, column_ % width_});
  }

  /// Packs a field as plain elements, and returns how to read it.
  Expr pack_table(const Expr& field, ir::Program& program, std::vector<ir::Kernel>& kernels) const {
    const int64_t found = period_along(field, depth_);
    const int64_t period = found == 0 ? padded_depth() : found;
    const Exprs axes = packing_axes(field, ceil_div(padded_depth(), period));
    const std::size_t bytes = std::bit_ceil(static_cast<unsigned>(ceil_div(bits_of(field), 8)));
    const DType stored = field->op == Op::load ? buffers_[field->id].dtype
                         : field->low < 0      ? signed_type(bytes)
                                               : unsigned_type(bytes);
    const DType loaded = is_float(stored) ? field->dtype : stored;
    const Expr element = cast(field_at(field, axes, axes[axes.size() - 2] * period), loaded);
    const int table = ir::materialize(program, kernels, axes, element, stored);
    return cast(ir::load(table, loaded, place_of(field, depth_ / period)), field->dtype);
  }

  /// Likewise for the codes in words. One step of the map fills as few words as end with a code.
  Expr pack_words(int bits, CodeOrder order, ir::Program& program,
                  std::vector<ir::Kernel>& kernels) const {
    const bool in_quads = order == CodeOrder::warps && is_in_quads(bits);
    // A word has one string of bits, or one in each half.
    const int strings = order == CodeOrder::pairs ? 2 : 1, room = word_bits / strings;
    const int codes = room / std::gcd(bits, room), words = codes * bits / room;
    const Expr mask = as_word((1 << bits) - 1), middle = as_word(1 << (bits - 1));
    const bool is_biased = code_->low < 0;
    const Expr stored =
        is_biased ? ir::apply(Op::bit_xor, {as_word(code_), middle}) & mask : as_word(code_);
    const Exprs axes = packing_axes(code_, padded_depth() / codes / strings);
    const int step = count(axes) - 2;
    Exprs values(words, as_word(0));
    const Exprs source = in_quads ? transposed(axes, 8, 4) : axes;
    for (int c = 0; c < codes * strings; ++c) {
      constexpr int eight = codes_per_pairing / 2;
      const int string = c / codes, word = c % codes * bits / room, place = c % codes * bits % room;
      const Expr number = source[step] * codes + c % codes;
      const Expr code = field_at(
          stored, source, strings == 1 ? number : number + (number / eight + string) * eight);
      const auto put = [&](int index, const Expr& part, int first) {
        values[index] =
            values[index] | ir::apply(Op::shift_left, {part, as_word(string * room + first)});
      };
      const int fitting = room - place;
      put(word, fitting < bits ? code & as_word((1 << fitting) - 1) : code, place);
      if (fitting < bits) put(word + 1, ir::apply(Op::shift_right, {code, as_word(fitting)}), 0);
    }
    ir::Shape shape = ir::extents_of(axes);
    shape[step] = shape[step] * words;
    const int buffer = program.add_buffer(
        u32, shape, ir::is_constant(values[0], program.buffers) && ir::known_shape(shape));
    ir::Kernel& map = kernels.emplace_back(ir::Kernel{.outer = axes});
    std::erase_if(map.outer, [](const Expr& axis) { return axis.known().has_value(); });
    for (int word = 0; word < words; ++word) {
      Exprs indices = axes;
      indices[step] = axes[step] * words + word;
      map.stores.push_back({buffer, indices, values[word]});
    }

    const Expr number = strings == 1 ? depth_ : pair_of(depth_);
    const Expr word = number * bits / room, place = number * bits % room;
    const auto shifted = [&](Op op, const Expr& index, const Expr& places) {
      const Exprs plain = place_of(code_, index);
      Expr whole = ir::load(buffer, u32, in_quads ? transposed(plain, 4, 8) : plain);
      if (strings > 1)
        whole = as_word(
            cast(ir::apply(Op::shift_right, {whole, as_word(half_of(depth_) * room)}), u16));
      return ir::apply(op, {whole, as_word(places)});
    };
    Expr read = shifted(Op::shift_right, word, place);
    if (words > 1)
      read = read | shifted(Op::shift_left, minimum(word + 1, shape[step] - 1), room - place);
    read = read & mask;
    return cast(is_biased ? cast(read, i32) - cast(middle, i32) : read, code_->dtype);
  }

  const ir::Buffers& buffers_;
  ir::ContractionAxes axes_;
  Expr column_, depth_;     ///< axes that stand for all the columns, and for all the inner axes
  Exprs others_;            ///< the batch axes, and those that stand for lookups
  Expr element_;            ///< over these three
  ir::Bindings originals_;  ///< what they stand for in the kernel
  std::unordered_map<Expr, Cover, ir::ExprHash> covers_;
  Exprs fields_;
  Expr code_;
  int64_t width_ = 1;
  ir::Bindings packed_;  ///< by field: how to read it
};

}  // namespace

void pack_encoded_weights(
    ir::Program& program, const PackingRules& rules,
    const std::function<void(PackedProduct, std::vector<ir::Kernel>&)>& append) {
  std::map<int, WeightFields> matrices;
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    const bool is_real = kernel.pattern == ir::Pattern::contraction && kernel.schedule.empty() &&
                         kernel.right()->dtype == f32 && kernel.free_axis() <= column_id;
    const ir::Buffer* source =
        is_real ? passes::encoded_source(kernel.right(), program.buffers) : nullptr;
    if (source == nullptr) return kernels.push_back(std::move(kernel));
    WeightFields weight(kernel, program.buffers);
    const int64_t width = weight.can_be_packed()
                              ? rules.width(kernel, *source, size_of(weight.axes().columns)->low)
                              : 0;
    if (width == 0) return kernels.push_back(std::move(kernel));
    append(weight.pack(std::move(kernel), program, kernels, width, rules.order), kernels);
    if (const int matrix = weight.matrix_source(); matrix >= 0)
      matrices.emplace(matrix, std::move(weight));
  });
  if (matrices.empty()) return;
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.foreign || program.buffers[kernel.stores[0].buffer].constant) continue;
    for (const int buffer : kernel.reads()) {
      if (matrices.contains(buffer)) matrices.at(buffer).share_with(kernel);
    }
  }
}

}  // namespace frit::schedule
