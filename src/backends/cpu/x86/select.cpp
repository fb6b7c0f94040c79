// Walks the statements of a function.
#include "backends/cpu/x86/operations.hpp"
#include "backends/cpu/x86/stages.hpp"
#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

using ir::Action;
using ir::Expr;
using ir::Op;
using Statements = std::vector<ir::Statement>;

/// The number of statements, or nothing if there is a loop among them.
std::optional<int64_t> straight_size(const Statements& block) {
  int64_t size = count(block);
  for (const ir::Statement& statement : block) {
    if (statement.action == Action::loop) return std::nullopt;
    if (statement.action != Action::branch) continue;
    const auto taken = straight_size(statement.body), other = straight_size(statement.otherwise);
    if (!taken || !other) return std::nullopt;
    size += *taken + *other;
  }
  return size;
}

/// Narrows a value's bounds to those that the Loop level knows. An open bound proves nothing here,
/// since skeletons multiply open sizes.
void bound(Value& value, const Expr& like) {
  if (is_float(value.dtype) || value.dtype == u64 || value.known()) return;
  const bool is_long = value.dtype == i64;
  if (!is_long || like->low > -ir::narrow_ceiling) value.low = std::max(value.low, like->low);
  if (!is_long || like->high < ir::narrow_ceiling) value.high = std::min(value.high, like->high);
}

class Selector {
 public:
  Selector(const ir::Function& function, int vector_bytes, bool fast_math)
      : function_(function), writer_(vector_bytes), fast_math_(fast_math) {
    for (const ir::Memory& memory : function.memories) {
      pointers_ += memory.space == ir::Space::global ? 1 : 0;
      offsets_.push_back(
          memory.space == ir::Space::local
              ? writer_.allocate(memory.size * static_cast<int64_t>(size_of(memory.dtype)),
                                 memory.alignment)
              : memory.offset);
    }
  }

  MachineFunction run() {
    block(function_.body);
    return writer_.finish(function_.name);
  }

 private:
  Register parameter(Register real) {
    return writer_.place({.code = Code::parameter, .immediate = real}, Bank::integer);
  }

  Sum argument(int64_t number) {
    Instruction instruction{.memory = first};
    instruction.area = Area::pointer;
    instruction.operands[base] = arguments_;
    instruction.displacement = static_cast<std::int32_t>(number * 8);
    return Sum::of(writer_.compute(instruction, Bank::integer));
  }

  Place place_of(int id) {
    const ir::Memory& memory = function_.memories[id];
    switch (memory.space) {
      case ir::Space::global: return {memory.dtype, Area::pointer, argument(id), memory.writable};
      case ir::Space::shared:
        return {memory.dtype, Area::pointer, add(writer_, Sum::of(scratch_), offsets_[id])};
      default: return {memory.dtype, Area::frame, offsets_[id]};
    }
  }

  Value& slot(const Expr& name) {
    if (name->id >= count(positions_)) positions_.resize(name->id + 1, -1);
    int& position = positions_[name->id];
    if (position < 0) {
      position = count(values_);
      values_.emplace_back();
    }
    return values_[position];
  }

  Value operand(const Expr& leaf) {
    const DType dtype = leaf->dtype;
    if (leaf->op == Op::constant) {
      return constant(
          writer_, dtype, 1,
          is_float(dtype)
              ? ir::reinterpret(leaf->scalar, dtype, unsigned_type(size_of(dtype))).integer
              : leaf->scalar.integer);
    }
    if (leaf->op == Op::symbol) {
      const ir::Exprs& symbols = function_.symbols;
      Value value = from_sum(
          dtype, argument(pointers_ + (std::ranges::find(symbols, leaf) - symbols.begin())));
      bound(value, leaf);
      return value;
    }
    const Value& value = slot(leaf);
    // A sum is computed later, when the variable may have changed.
    if (leaf->op == Op::variable && value.is_sum())
      return from_sum(dtype, Sum::of(writer_.copy(value.sum.terms[0].reg)));
    return value;
  }

  Value operation(const Expr& expr, const Expr& result) {
    if (is_leaf(expr->op)) return operand(expr);
    if (expr->op == Op::ramp) return ramp(writer_, expr->dtype, expr->lanes);
    const ir::Exprs& args = expr->args;
    const Value a = operand(args[0]);
    switch (expr->op) {
      case Op::cast: return cast(writer_, a, expr->dtype);
      case Op::bitcast: return bitcast(writer_, a, expr->dtype);
      case Op::splat: return splat(writer_, a, expr->lanes);
      case Op::extract: return extract(writer_, a, expr->id);
      case Op::vector: {
        Values scalars{a};
        for (int lane = 1; lane < expr->lanes; ++lane) scalars.push_back(operand(args[lane]));
        return assemble(writer_, scalars);
      }
      default: break;
    }
    const Value b = args.size() > 1 ? operand(args[1]) : a;
    switch (expr->op) {
      case Op::load: return load(writer_, place_of(expr->id), b, a, expr->lanes);
      case Op::select: return select(writer_, a, b, operand(args[2]));
      case Op::fma: return multiply_add(writer_, a, b, operand(args[2]));
      case Op::shuffle: {
        std::vector<int> picks;
        for (int i = 2; i < count(args); ++i)
          picks.push_back(static_cast<int>(args[i]->scalar.integer));
        return shuffle(writer_, a, b, picks);
      }
      default: break;
    }
    // Bounds that could have wrapped would be those of the whole type.
    const DType dtype = expr->dtype;
    const bool is_exact =
        is_signed(dtype) && result->low > ir::lowest(dtype) && result->high < ir::highest(dtype);
    return apply(writer_, expr->op, a, b, is_exact, fast_math_);
  }

  void let(const Expr& result, const Expr& expr) {
    Value value = operation(expr, result);
    for (Register* reg : {&value.reg, &value.upper}) {
      if (*reg != none && writer_.is_variable(*reg)) *reg = writer_.copy(*reg);
    }
    bound(value, result);
    slot(result) = value;
  }

  void declare(const Expr& name) {
    const DType dtype = name->dtype;
    Value value = in_register(dtype, name->lanes, none);
    const int bytes = std::min(register_bytes(dtype, name->lanes), writer_.vector_bytes());
    if (value.is_sum()) {
      value.sum = Sum::of(writer_.variable(Bank::integer, 8));
    } else {
      const bool is_mask = dtype == boolean && writer_.has_avx512();
      value.reg = writer_.variable(is_mask ? Bank::mask : Bank::vector, bytes);
      if (is_wide(writer_, dtype, name->lanes)) value.upper = writer_.variable(Bank::vector, bytes);
    }
    slot(name) = value;
  }

  void assign(const Expr& name, const Value& value) {
    const Value variable = slot(name);
    if (variable.is_sum())
      return writer_.assign(variable.sum.terms[0].reg, hold(writer_, value.sum));
    writer_.assign(variable.reg, value.dtype == boolean ? mask_for(writer_, value, 4) : value.reg);
    if (variable.is_wide()) writer_.assign(variable.upper, value.upper);
  }

  void branch(const Value& test, const Writer::Body& body,
              const Writer::Body& otherwise = nullptr) {
    if (!test.known()) return writer_.branch(test_of(writer_, test), body, otherwise);
    if (const Writer::Body& taken = *test.known() != 0 ? body : otherwise) taken();
  }

  Value is_before(const Sum& a, const Sum& b) {
    return apply(writer_, Op::less, from_sum(i64, a), from_sum(i64, b));
  }

  void trip(const ir::Statement& loop, const Sum& counter) {
    Value value = from_sum(loop.result->dtype, counter);
    bound(value, loop.result);
    slot(loop.result) = value;
    block(loop.body);
  }

  /// A loop with `copies` of the body in each trip, which runs while the last copy is before `end`.
  /// Returns where the counter ends.
  Sum repeat(const ir::Statement& loop, const Sum& begin, const Sum& end, const Sum& step,
             int copies, bool always_runs) {
    const Register counter = writer_.variable(Bank::integer, 8), start = hold(writer_, begin);
    writer_.assign(counter, start);
    const Sum limit = add(writer_, end, step * (1 - copies)), stride = step * copies;
    const Value runs = always_runs ? from_sum(boolean, 1) : is_before(begin, limit);
    if (runs.known() == 0) return begin;
    const int64_t known_stride = fits_immediate(stride.constant) ? stride.known().value_or(0) : 0;
    writer_.loop(
        {counter, begin.known() == 0 ? none : start, known_stride,
         straight_size(loop.body).has_value()},
        runs.known() ? Test() : test_of(writer_, runs), [&] {
          for (int copy = 0; copy < copies; ++copy)
            trip(loop, add(writer_, Sum::of(counter), step * copy));
          Instruction advance = with_operands(writer_, Code::add, Sum::of(counter), stride);
          advance.result = counter;
          writer_.effect(advance);
          return writer_.test(with_operands(writer_, Code::compare, Sum::of(counter), limit),
                              Condition::less);
        });
    return Sum::of(writer_.copy(counter));
  }

  void loop(const ir::Statement& statement) {
    const Value begin = operand(statement.args[0]), end = operand(statement.args[1]);
    const Sum step = operand(statement.args[2]).sum;
    const int64_t stride = step.known().value_or(0), unroll = statement.attributes.at(0);
    const std::optional<int64_t> length = add(writer_, end.sum, begin.sum * -1).known();
    const int64_t trips =
        length && stride > 0 ? std::max<int64_t>(ceil_div(*length, stride), 0) : -1;
    constexpr int64_t most_trips = 16, most_statements = 160;
    const bool is_short =
        unroll == 0 && trips >= 0 && trips <= most_trips &&
        trips * straight_size(statement.body).value_or(most_statements + 1) <= most_statements;
    if (is_short || (trips >= 0 && trips <= std::max<int64_t>(unroll, 1))) {
      for (int64_t t = 0; t < trips; ++t) trip(statement, add(writer_, begin.sum, stride * t));
      return;
    }
    const int copies = stride > 0 && unroll > 1 ? static_cast<int>(unroll) : 1;
    const bool is_even =
        copies == 1 || (trips > 0 ? trips % copies == 0
                                  : statement.args[0]->divisor % (copies * stride) == 0 &&
                                        statement.args[1]->divisor % (copies * stride) == 0);
    const Sum reached = repeat(statement, begin.sum, end.sum, step, copies,
                               trips > 0 || (is_even && begin.high < end.low));
    if (is_even) return;
    if (copies == 2) return branch(is_before(reached, end.sum), [&] { trip(statement, reached); });
    repeat(statement, reached, end.sum, step, 1, false);
  }

  void intrinsic(const ir::Statement& statement) {
    using ir::Intrinsic;
    const Expr& result = statement.result;
    const std::vector<int64_t>& attributes = statement.attributes;
    Values args;
    for (const Expr& arg : statement.args) args.push_back(operand(arg));
    const auto place = [&] { return place_of(statement.memories.at(0)); };
    const auto type = [&](int which) { return static_cast<DType>(attributes.at(which)); };
    switch (statement.intrinsic) {
      case Intrinsic::block_index:
        slot(result) = from_sum(result->dtype, Sum::of(task_));
        return bound(slot(result), result);
      case Intrinsic::prefetch:
        return prefetch(writer_, place(), args[0], static_cast<int>(attributes.at(0)));
      case Intrinsic::dot:
        slot(result) = dot(writer_, args[0], args[1], args[2], attributes);
        return;
      case Intrinsic::load_words:
        slot(result) = load_words(writer_, place(), args[0], result->lanes);
        if (!attributes.empty())
          slot(result) = alternate_bytes(writer_, slot(result), type(0), attributes[1] != 0);
        return;
      case Intrinsic::store_words: return store_words(writer_, place(), args[0], args[1]);
      case Intrinsic::matrix_clear:
        return writer_.effect({.code = Code::tilezero, .immediate = attributes.at(0)});
      case Intrinsic::matrix_load:
        return move_tile(writer_, Code::tileloadd, attributes[0], place(), args[0], attributes[1]);
      case Intrinsic::matrix_store:
        return move_tile(writer_, Code::tilestored, attributes[0], place(), args[0], attributes[1]);
      case Intrinsic::matrix_multiply: return multiply_tiles(writer_, attributes);
      default: FRIT_ASSERT(false);
    }
  }

  void block(const Statements& statements) {
    for (const ir::Statement& statement : statements) {
      const ir::Exprs& args = statement.args;
      switch (statement.action) {
        case Action::let: let(statement.result, args[0]); break;
        case Action::declare: declare(statement.result); [[fallthrough]];
        case Action::assign: assign(statement.result, operand(args[0])); break;
        case Action::store: {
          const Value offset = operand(args[0]), value = operand(args[1]), valid = operand(args[2]);
          store(writer_, place_of(statement.memories[0]), offset, value, valid);
          break;
        }
        case Action::loop: loop(statement); break;
        case Action::branch:
          branch(
              operand(args[0]), [&] { block(statement.body); },
              [&] { block(statement.otherwise); });
          break;
        case Action::intrinsic: intrinsic(statement); break;
      }
    }
  }

  const ir::Function& function_;
  Writer writer_;
  bool fast_math_;
  Register arguments_ = parameter(rdi), task_ = parameter(rsi), scratch_ = parameter(rdx);
  int pointers_ = 0;              ///< how many of the arguments are
  std::vector<int64_t> offsets_;  ///< of each memory, in the scratch memory or the frame
  std::vector<int> positions_;    ///< in `values_`, by id
  Values values_;
};

}  // namespace

Value apply(Writer& writer, Op op, const Value& a, const Value& b, bool is_exact, bool fast_math) {
  if (a.is_wide()) {
    const auto part = [&](int which) {
      return apply(writer, op, half(writer, a, which), half(writer, b, which), is_exact, fast_math);
    };
    const Value low = part(0);
    return join(writer, low, part(1));
  }
  FRIT_ASSERT(!is_half(a.dtype));
  if (is_float(a.dtype)) return float_operation(writer, op, a, b, fast_math);
  if (a.dtype == boolean && a.lanes > 1) return mask_operation(writer, op, a, b);
  const Value result =
      (a.lanes == 1 ? integer_operation : vector_integer_operation)(writer, op, a, b);
  const bool may_wrap = op == Op::negate || op == Op::absolute || op == Op::bit_not ||
                        op == Op::add || op == Op::subtract || op == Op::multiply ||
                        op == Op::shift_left;
  return may_wrap && !is_exact ? wrap(writer, result) : result;
}

MachineFunction select_instructions(const ir::Function& function, int vector_bytes,
                                    bool fast_math) {
  return Selector(function, vector_bytes, fast_math).run();
}

}  // namespace frit::x86
