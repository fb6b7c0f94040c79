// A product of a few rows with encoded weights, which go from memory straight to registers. Thread
// 4g + t of a warp takes the columns 4g to 4g + 3 of a panel, and the t-th quarter of every few
// codes. Tensor cores get the weights as their left operand, since that has 16 lines and the right
// one only 8. They take the depth in any order on which both operands agree, so a word's codes are
// paired as one mask finds them. The warps of a block share the depth, and add their sums in shared
// memory.
#include <algorithm>
#include <numeric>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/encoded_operand.hpp"
#include "schedule/gpu/encoded.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/read_ahead.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr int own_columns = 4;
constexpr int matrix_depth = 16;

Expr unsigned_word(int64_t number) { return ir::constant(u32, {number}); }
/// Moves bits up, or down for a negative number of places.
Expr moved_up(const Expr& word, int places) {
  return ir::apply(places < 0 ? Op::shift_right : Op::shift_left,
                   {word, unsigned_word(std::abs(places))});
}

ir::ContractionAxes scheduled_axes(const ir::Kernel& kernel, const EncodedSchedule& schedule) {
  const auto columns = kernel.outer.end() - schedule.column_axes;
  const auto rows = columns - schedule.row_axes;
  return {{kernel.outer.begin(), rows}, {rows, columns}, {columns, kernel.outer.end()}};
}

class EncodedContraction {
 public:
  EncodedContraction(const ir::LocalKernel& local, const Target& target)
      : local_(local),
        kernel_(flatten_accesses(local.kernel, local.buffers)),
        schedule_(kernel_.schedule.as<EncodedSchedule>()),
        axes_(scheduled_axes(kernel_, schedule_)),
        operand_(kernel_.right(), axes_.columns, kernel_.inner, local.buffers, matrix_depth),
        block_(local, target, warp_size * schedule_.warps),
        bits_(schedule_.code_bits),
        step_depth_(schedule_.runs * codes_per_run),
        group_(static_cast<int>(std::gcd<int64_t>(operand_.group, step_depth_))),
        span_(bits_ > 0 && bits_ <= 4 && group_ >= 2 * matrix_depth ? 8 : 4),
        steps_(ceil_div(size_of(kernel_.inner)->low, step_depth_)),
        shared_bytes_(target.shared_bytes),
        own_rows_(schedule_.uses_matrices ? schedule_.rows / quad : schedule_.rows),
        fraction_bits_(kernel_.operand_type == f16 ? 10 : 7),
        is_biased_(schedule_.uses_matrices && bits_ > 0 && bits_ <= fraction_bits_ &&
                   operand_.level_is_code),
        lane_(block_.thread() % warp_size),
        quarter_(lane_ % quad),
        warp_(block_.thread() / warp_size) {}

  ir::Function build() {
    place_block();
    for (int i = 0; i < schedule_.panels * own_rows_; ++i)
      totals_.push_back(block_.variable(ir::splat(ir::number(f32, 0), own_columns)));
    const int apart = schedule_.warps;
    const Expr trips = ir::ceil_div(steps_ - warp_, apart);
    const Expr any_trip =
        ir::index_value(901, 0, std::max<int64_t>(ceil_div(steps_, apart) - 1, 1));
    const Step general = step_at(any_trip * apart + warp_);
    ReadAhead ahead(block_, local_.buffers, staged_loads(general), any_trip, trips,
                    schedule_.stages, shared_bytes_);
    ahead.start();
    const auto take_trip = [&](const Expr& trip) {
      ir::Bindings now = ahead.advance(trip);
      now[any_trip] = trip;
      take_step(general, now);
    };
    block_.loop(0, trips, take_trip, 1, 1);
    ahead.finish();
    store();
    return block_.finish(schedule_.uses_matrices ? "encoded_mma" : "encoded");
  }

 private:
  /// What a thread needs of one group of one panel. Each vector has a lane for each of its columns.
  struct Group {
    Expr zero, scale, offset;
    /// For each of its spans, the word that starts with its codes if they are biased, and else the
    /// level of each code.
    Exprs values;
  };
  struct Step {
    std::vector<Group> weights;  ///< by group, and then by panel
    std::vector<Exprs> left;     ///< by span
  };

  [[nodiscard]] int block_columns() const { return encoded_panel * schedule_.panels; }

  void place_block() {
    const int64_t columns = size_of(axes_.columns)->low;
    const Exprs grid{size_of(axes_.batch), ceil_div(columns, block_columns()),
                     ir::ceil_div(size_of(axes_.rows), schedule_.rows)};
    const Exprs where = ir::unflatten(block_.block_index(ir::product(grid)), grid);
    batch_.bindings = advance({}, axes_.batch, block_.let(where[0])).bindings;
    first_column_ = block_.let(where[1]) * block_columns();
    first_row_ = block_.let(where[2]) * schedule_.rows;
    // Past the end a block repeats the last panel and a thread the last row, which are not stored.
    for (int p = 0; p < schedule_.panels; ++p) {
      panels_.push_back(block_.let(
          minimum(first_column_ / encoded_panel + p, ceil_div(columns, encoded_panel) - 1)));
    }
    const int loaded_rows = schedule_.uses_matrices ? own_rows_ / 2 : own_rows_;
    for (int r = 0; r < loaded_rows; ++r) {
      const Expr row = first_row_ + (schedule_.uses_matrices ? 8 * r + lane_ / quad : Expr(r));
      const Expr inside = block_.let(maximum(minimum(row, size_of(axes_.rows) - 1), 0));
      rows_.push_back({advance(batch_, axes_.rows, inside).bindings});
    }
  }

  /// A word whose low bits are this thread's span of the codes from `first` on in a step.
  [[nodiscard]] Expr window(const Expr& panel, const Expr& step, int first) const {
    const int words = schedule_.runs * bits_;
    const Expr start = operand_.start(block_.access(), batch_, panel * encoded_panel);
    const Expr bit = (first + quarter_ * span_) * bits_;
    const auto shifted = [&](Op op, const Expr& index, const Expr& places) {
      const Expr offset = is_in_quads(bits_)
                              ? (step * words + index / quad * quad) * encoded_panel +
                                    (lane_ / quad * quad + index % quad) * own_columns
                              : (step * words + index) * encoded_panel + lane_ / quad * own_columns;
      return ir::apply(
          op, {block_.load(operand_.memory, start + offset, own_columns), cast(places, u32)});
    };
    Expr low = shifted(Op::shift_right, bit / word_bits, bit % word_bits);
    if (word_bits % (span_ * bits_) == 0) return low;
    return low | shifted(Op::shift_left, minimum(bit / word_bits + 1, words - 1),
                         word_bits - bit % word_bits);
  }

  [[nodiscard]] Group group_at(const Expr& panel, const Expr& step, int first) const {
    const auto point = [&](const Expr& position) {
      return operand_.at({batch_.bindings, own_columns},
                         panel * encoded_panel + lane_ / quad * own_columns + ir::lane(own_columns),
                         step * step_depth_ + position);
    };
    // Where groups are spread, the first two stand for those whose sums this thread holds.
    const bool is_spread = schedule_.spreads_groups;
    const auto shared = [&](const Expr& part) {
      if (!part || (is_spread && first >= own_rows_ * group_)) return Expr();
      return block_.access().value(
          part, point(is_spread ? quarter_ * own_rows_ * group_ + first : first));
    };
    Group group{shared(operand_.zero), shared(operand_.scale), shared(operand_.offset)};
    for (int unit = first; unit < first + group_; unit += quad * span_) {
      const Expr word = bits_ > 0 ? window(panel, step, unit) : Expr();
      if (is_biased_) group.values.push_back(word);
      for (int i = 0; !is_biased_ && i < span_; ++i) {
        const Expr code =
            word ? moved_up(word, -i * bits_) & unsigned_word((1 << bits_) - 1) : word;
        group.values.push_back(
            operand_.level(block_.access(), point(unit + quarter_ * span_ + i), code));
      }
    }
    return group;
  }

  [[nodiscard]] Step step_at(const Expr& number) const {
    Step step;
    for (int first = 0; first < step_depth_; first += group_) {
      for (const Expr& panel : panels_) step.weights.push_back(group_at(panel, number, first));
    }
    const Expr start =
        number * step_depth_ + (schedule_.spreads_groups ? lane_ / quad * group_ : 0);
    for (int first = 0; first < (schedule_.spreads_groups ? group_ : step_depth_);
         first += quad * span_)
      step.left.push_back(left_at(start + first));
    return step;
  }

  [[nodiscard]] Exprs staged_loads(const Step& step) const {
    Exprs roots;
    for (const Group& group : step.weights) {
      roots = joined(std::move(roots), group.values);
      for (const Expr& part : {group.zero, group.scale, group.offset}) {
        if (part) roots.push_back(part);
      }
    }
    for (const Exprs& vectors : step.left) {
      if (schedule_.stages_rows) roots = joined(std::move(roots), vectors);
    }
    return ir::collect(roots, Op::load);
  }

  /// The vectors that hold this thread's span of the elements from `position` on, row after row.
  [[nodiscard]] Exprs left_at(const Expr& position) const {
    const int lanes = lanes_along(kernel_.inner, span_);
    Exprs vectors;
    for (const Point& row : rows_) {
      for (int first = 0; first < span_; first += lanes) {
        const Point point =
            advance(row, kernel_.inner, (position + quarter_ * span_ + first) / lanes, lanes);
        Expr vector = block_.access().value(kernel_.left(), point);
        if (kernel_.left()->op != Op::load)
          vector = select(point.valid, vector, ir::number(f32, 0));
        vectors.push_back(cast(vector, schedule_.uses_matrices ? kernel_.operand_type : f32));
      }
    }
    return vectors;
  }

  /// The elements of such vectors, by row.
  std::vector<Exprs> elements_of(const Exprs& vectors) {
    std::vector<Exprs> rows(rows_.size());
    int position = 0;
    for (const Expr& each : vectors) {
      const Expr vector = block_.let(each);
      for (int i = 0; i < vector->lanes; ++i)
        rows[position++ / span_].push_back(ir::extract(vector, i));
    }
    return rows;
  }

  /// The bit of a 16-bit float at which a code of a window starts. An f16 has room for two of 4
  /// bits, so that every other one needs no shift.
  [[nodiscard]] int place_of(int code) const {
    const bool has_two = bits_ == 4 && span_ == 8 && fraction_bits_ >= 2 * bits_;
    return has_two ? code % 2 * bits_ : fraction_bits_ - bits_;
  }

  /// Two codes of a window, half a span apart, as 16-bit floats: a power of two plus the code.
  Expr biased_pair(const Expr& word, int first) {
    const int place = place_of(first), apart = span_ / 2 * bits_;
    const int64_t mask = ((1 << bits_) - 1) << place;
    const int64_t exponent = ((1 << (14 - fraction_bits_)) - 1 + fraction_bits_ - place)
                             << fraction_bits_;
    const Expr low = moved_up(word, place - first * bits_);
    const Expr both =
        apart == 16
            ? low
            : (low & unsigned_word(0xffff)) |
                  (moved_up(word, 16 + place - first * bits_ - apart) & unsigned_word(0xffff0000));
    return block_.intrinsic(ir::Intrinsic::mask_and_set, {both}, {},
                            {mask | mask << 16, exponent | exponent << 16}, block_.fresh(u32));
  }

  /// The left operand of a span's product number `part`, for this thread's columns from `column`
  /// on.
  Expr fragment(const Group& group, int span, int part, int column) {
    Exprs elements;
    for (const int code : {2 * part, 2 * part + 1}) {
      for (const int c : {column, column + 1}) {
        if (is_biased_) {
          elements.push_back(biased_pair(ir::extract(group.values[span], c), code));
          continue;
        }
        for (const int i : {code, code + span_ / 2})
          elements.push_back(ir::extract(group.values[span * span_ + i], c));
      }
    }
    const Expr vector = ir::make_vector(elements);
    return block_.let(is_biased_ ? vector : cast(vector, kernel_.operand_type));
  }

  /// The sums of one group, by panel and then by row, and the sums of the rows' own elements.
  struct Sums {
    Exprs products, rows;
  };

  /// What to add to the levels of the first and the second pair of a fragment, in the operands'
  /// type. Its products start the sums. It undoes the bias, and holds the zero too if
  /// `has_common_zero`.
  [[nodiscard]] Exprs corrections(bool with_zero) const {
    Exprs numbers;
    for (const int code : {0, 1}) {
      const Expr bias = ir::number(f32, is_biased_ ? 1 << (fraction_bits_ - place_of(code)) : 0);
      numbers.push_back((with_zero ? operand_.zero : ir::number(f32, 0)) - bias);
    }
    return numbers;
  }

  /// Whether all weights share one zero that the corrections can hold exactly.
  [[nodiscard]] bool has_common_zero() const {
    return schedule_.uses_matrices && operand_.zero && operand_.zero->op == Op::constant &&
           std::ranges::all_of(corrections(true), [&](const Expr& number) {
             return cast(cast(number, kernel_.operand_type), f32) == number;
           });
  }

  /// A right operand with zeros in all rows but one.
  Expr only_in_row(const Expr& right, int row) {
    return block_.let(select(equal(lane_ / quad, row), right,
                             ir::splat(ir::number(right->dtype, 0), right->lanes)));
  }

  Sums multiply_matrices(const Group* groups, const std::vector<Exprs>* left) {
    const DType dtype = kernel_.operand_type;
    const int parts = span_ / 4;
    Exprs rights;
    for (int i = 0; i < group_ / matrix_depth; ++i) {
      Exprs elements;
      for (const Exprs& row : {left[i / parts].front(), left[i / parts].back()}) {
        for (const int code : {i % parts * 2, i % parts * 2 + 1})
          elements.insert(elements.end(), {row[code], row[code + span_ / 2]});
      }
      rights.push_back(block_.let(ir::make_vector(elements)));
    }
    const auto add_product = [&](const Expr& sums, const Expr& weights, const Expr& right) {
      block_.intrinsic(ir::Intrinsic::warp_multiply, {sums, weights, right}, {},
                       {0, static_cast<int>(dtype), static_cast<int>(dtype)});
    };
    const auto sums_with = [&](const Exprs& pairs, bool is_needed) {
      Expr sums = block_.variable(ir::splat(ir::number(f32, 0), 8));
      const Exprs elements =
          joined(Exprs(4, cast(pairs.front(), dtype)), Exprs(4, cast(pairs.back(), dtype)));
      for (const Expr& right : is_needed ? rights : Exprs())
        add_product(sums, block_.let(ir::make_vector(elements)), right);
      return sums;
    };
    const bool is_common = has_common_zero();
    const Expr start = sums_with(corrections(is_common), is_common || is_biased_);
    const Expr row_sums =
        sums_with({ir::number(f32, 1)}, (operand_.zero && !is_common) || operand_.offset);
    Exprs tiles;
    while (count(tiles) < 2 * schedule_.panels) tiles.push_back(block_.variable(start));
    for (int g = 0; g < (schedule_.spreads_groups ? schedule_.rows : 1); ++g) {
      for (int r = 0; r < count(rights); ++r) {
        const Expr right = schedule_.spreads_groups ? only_in_row(rights[r], g) : rights[r];
        for (int i = 0; i < count(tiles); ++i) {
          const Group& group = groups[g * schedule_.panels + i / 2];
          add_product(tiles[i], fragment(group, r / parts, r % parts, i % 2 * 2), right);
        }
      }
    }
    for (Expr& tile : tiles) tile = block_.let(tile);
    Sums sums;
    const Expr all_rows = block_.let(row_sums);
    for (int i = 0; i < schedule_.panels * own_rows_; ++i) {
      const int first = i % own_rows_ / 2 * 4 + i % 2;
      Exprs columns;
      for (int c = 0; c < own_columns; ++c)
        columns.push_back(ir::extract(tiles[i / own_rows_ * 2 + c / 2], first + c % 2 * 2));
      sums.products.push_back(ir::make_vector(columns));
      if (i < own_rows_) sums.rows.push_back(ir::extract(all_rows, first));
    }
    return sums;
  }

  Sums multiply_elements(const Group* groups, const std::vector<Exprs>* left) {
    Sums sums{Exprs(totals_.size()), Exprs(own_rows_)};
    for (int i = 0; i < group_ / quad; ++i) {
      for (int r = 0; r < own_rows_; ++r) {
        const Expr& x = left[i / span_][r][i % span_];
        sums.rows[r] = i == 0 ? x : sums.rows[r] + x;
        for (int p = 0; p < schedule_.panels; ++p) {
          Expr& sum = sums.products[p * own_rows_ + r];
          sum = block_.let(i == 0 ? x * groups[p].values[i] : fma(x, groups[p].values[i], sum));
        }
      }
    }
    return sums;
  }

  void add_group(const Group* groups, const Sums& sums) {
    for (int i = 0; i < count(totals_); ++i) {
      const Group& group =
          groups[i / own_rows_ + (schedule_.spreads_groups ? i % own_rows_ * schedule_.panels : 0)];
      const Expr& row = sums.rows[i % own_rows_];
      const Expr zero = has_common_zero() ? Expr() : group.zero;
      const Expr sum = zero ? fma(zero, row, sums.products[i]) : sums.products[i];
      const Expr total = group.offset ? fma(group.offset, row, totals_[i]) : totals_[i];
      block_.assign(totals_[i], group.scale ? fma(sum, group.scale, total) : total + sum);
    }
  }

  void take_step(const Step& general, const ir::Bindings& now) {
    std::vector<Group> weights = general.weights;
    std::vector<std::vector<Exprs>> left;
    left.reserve(general.left.size());
    for (const Exprs& vectors : general.left)
      left.push_back(elements_of(ir::substitute(vectors, now)));
    for (Group& group : weights) {
      group.values = ir::substitute(group.values, now);
      for (Expr* part : {&group.zero, &group.scale, &group.offset})
        *part = *part ? ir::substitute(*part, now) : *part;
    }
    for (int g = 0; g < (schedule_.spreads_groups ? 1 : step_depth_ / group_); ++g) {
      const Group* groups = &weights[static_cast<std::size_t>(g) * schedule_.panels];
      const std::vector<Exprs>* spans = &left[g * group_ / quad / span_];
      add_group(groups, schedule_.uses_matrices ? multiply_matrices(groups, spans)
                                                : multiply_elements(groups, spans));
    }
  }

  void store() {
    const int columns = block_columns(),
              tile = (schedule_.spreads_groups ? 1 : schedule_.rows) * columns;
    const int memory =
        block_.allocate(ir::Space::shared, f32, int64_t{tile} * schedule_.warps, vector_bytes, 0);
    for (int i = 0; i < count(totals_); ++i) {
      const int r = i % own_rows_;
      const Expr row = schedule_.uses_matrices ? r / 2 * 8 + quarter_ * 2 + r % 2 : Expr(r);
      const Expr column = i / own_rows_ * encoded_panel + lane_ / quad * own_columns;
      const Expr place = warp_ * tile + row * columns + column;
      if (schedule_.spreads_groups) {
        if (r > 0) continue;
        block_.store(memory, warp_ * tile + column,
                     block_.combine_in_warp(Op::add, totals_[i] + totals_[i + 1], 1, quad),
                     equal(quarter_, 0));
      } else if (schedule_.uses_matrices) {
        block_.store(memory, place, block_.let(totals_[i]));
      } else {
        block_.store(memory, place, block_.combine_in_warp(Op::add, totals_[i], 1, quad),
                     equal(quarter_, 0));
      }
    }
    block_.barrier();
    const Epilogue epilogue(block_, local_, axes_, batch_);
    const auto store_vector = [&](const Expr& vector) {
      Expr sum = block_.load(memory, vector * own_columns, own_columns);
      for (int part = 1; part < schedule_.warps; ++part)
        sum = sum + block_.load(memory, part * tile + vector * own_columns, own_columns);
      const int in_row = columns / own_columns;
      epilogue.store({first_row_ + vector / in_row, first_column_ / own_columns + vector % in_row,
                      own_columns},
                     sum);
    };
    block_.loop(block_.thread(), tile / own_columns, store_vector, block_.function().block[0], 1);
  }

  const ir::LocalKernel& local_;
  ir::Kernel kernel_;
  EncodedSchedule schedule_;
  ir::ContractionAxes axes_;
  EncodedOperand operand_;
  Block block_;
  int bits_, step_depth_;
  int group_;  ///< the positions along the depth that share a scale, within a step
  int span_;   ///< the adjacent codes that a thread takes
  int64_t steps_, shared_bytes_;
  int own_rows_;  ///< those whose sums a thread holds
  int fraction_bits_;
  bool is_biased_;  ///< whether codes become floats by setting the bits of an exponent above them
  Expr lane_, quarter_, warp_;
  Point batch_;
  Expr first_row_, first_column_;
  Exprs panels_;
  std::vector<Point> rows_;  ///< those that a thread loads
  Exprs totals_;             ///< by panel, and then by row
};

}  // namespace

ir::Function lower_encoded_contraction(const ir::LocalKernel& local, const Target& target) {
  return EncodedContraction(local, target).build();
}

}  // namespace frit::schedule::gpu
