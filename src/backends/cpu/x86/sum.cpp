#include "backends/cpu/x86/sum.hpp"

#include <algorithm>
#include <bit>

namespace frit::x86 {
namespace {

int64_t wrapping_sum(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
int64_t wrapping_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

bool is_scale(int64_t factor) { return factor == 1 || factor == 2 || factor == 4 || factor == 8; }

void drop_zeros(Sum& sum) {
  const auto end = std::remove_if(sum.terms.begin(), sum.terms.begin() + sum.size,
                                  [](const Sum::Term& term) { return term.factor == 0; });
  sum.size = static_cast<int>(end - sum.terms.begin());
}

Register address_of(Writer& writer, Register start, Register scaled, int64_t scale,
                    int64_t displacement = 0) {
  return writer.compute({.code = Code::lea,
                         .area = Area::pointer,
                         .scale = static_cast<std::uint8_t>(scale),
                         .operands = {none, none, none, start, scaled},
                         .displacement = static_cast<std::int32_t>(displacement)},
                        Bank::integer);
}

Register multiple(Writer& writer, Register reg, int64_t factor) {
  const auto by = [&](Code code, int64_t number) {
    return writer.compute(with_operands(writer, code, Sum::of(reg), number), Bank::integer);
  };
  if (factor == 1) return reg;
  if (factor == -1) return by(Code::negate, 0);
  if (is_scale(wrapping_sum(factor, -1))) return address_of(writer, reg, reg, factor - 1);
  const auto bits = static_cast<std::uint64_t>(factor);
  return std::has_single_bit(bits) ? by(Code::shl, std::countr_zero(bits))
                                   : by(Code::multiply, factor);
}

/// In an innermost loop, a register that advances in each trip saves the counter's multiplication.
bool follow_counter(Writer& writer, Instruction& instruction, const Sum& fixed, Sum::Term term) {
  const Writer::Loop* loop = writer.current_loop();
  if (term.reg != loop->counter || !loop->is_innermost || loop->step == 0 ||
      is_scale(term.factor) || !fits_immediate(term.factor) ||
      !fits_immediate(term.factor * loop->step))
    return false;
  const int64_t stride = term.factor * loop->step;
  const Sum moved = loop->begin == none ? Sum() : Sum::of(loop->begin) * term.factor;
  // The first few arrays get pointers of their own, and the rest share an index.
  constexpr int most_pointers = 3;
  const Register pointer = hold(writer, add(writer, fixed, moved));
  const bool has_pointer =
      count(loop->followers) < most_pointers ||
      std::ranges::count(loop->followers, pointer, &Writer::Loop::Follower::start) > 0;
  if (has_pointer) {
    instruction.operands[base] = writer.follower(pointer, stride);
  } else {
    instruction.operands[base] = hold(writer, fixed);
    instruction.operands[index] = writer.follower(hold(writer, moved), stride);
  }
  return true;
}

}  // namespace

Sum operator*(Sum sum, int64_t factor) {
  sum.constant = wrapping_product(sum.constant, factor);
  for (int t = 0; t < sum.size; ++t)
    sum.terms[t].factor = wrapping_product(sum.terms[t].factor, factor);
  drop_zeros(sum);
  return sum;
}

Sum add(Writer& writer, Sum a, const Sum& b) {
  a.constant = wrapping_sum(a.constant, b.constant);
  for (const Sum::Term& term : b.all()) {
    const auto end = a.terms.begin() + a.size;
    const auto same = std::ranges::find(a.terms.begin(), end, term.reg, &Sum::Term::reg);
    if (same != end) {
      same->factor = wrapping_sum(same->factor, term.factor);
      continue;
    }
    if (a.size == Sum::most_terms) {
      drop_zeros(a);
      const int64_t constant = std::exchange(a.constant, 0);
      a = Sum::of(hold(writer, a));
      a.constant = constant;
    }
    a.terms[a.size++] = term;
  }
  drop_zeros(a);
  return a;
}

Register hold(Writer& writer, const Sum& sum) {
  if (sum.size == 0) {
    return writer.constant(Bank::integer,
                           {reinterpret_cast<const char*>(&sum.constant), sizeof(sum.constant)});
  }
  // The terms that change least come first, so that their partial sums leave the loops.
  std::array<Sum::Term, Sum::most_terms> terms = sum.terms;
  const std::span ordered(terms.data(), sum.size);
  std::ranges::sort(ordered, {}, [&](const Sum::Term& term) {
    return std::tuple(writer.loop_depth(term.reg), term.factor != 1, term.reg);
  });
  Register total = multiple(writer, ordered[0].reg, ordered[0].factor);
  const auto combine = [&](Code code, const Sum& other) {
    total = writer.compute(with_operands(writer, code, Sum::of(total), other), Bank::integer);
  };
  for (const auto& [reg, factor] : ordered.subspan(1)) {
    if (factor == -1) {
      combine(Code::subtract, Sum::of(reg));
    } else if (factor != 1 && is_scale(factor)) {
      total = address_of(writer, total, reg, factor);
    } else {
      combine(Code::add, Sum::of(multiple(writer, reg, factor)));
    }
  }
  if (sum.constant != 0) combine(Code::add, sum.constant);
  return total;
}

Instruction with_operands(Writer& writer, Code code, const Sum& a, const Sum& b) {
  Instruction instruction{.code = code};
  instruction.operands[first] = hold(writer, a);
  if (b.size == 0 && fits_immediate(b.constant)) {
    instruction.immediate = b.constant;
  } else {
    instruction.operands[second] = hold(writer, b);
  }
  return instruction;
}

void set_address(Writer& writer, Instruction& instruction, Area area, Sum bytes) {
  instruction.area = area;
  if (fits_immediate(bytes.constant))
    instruction.displacement = static_cast<std::int32_t>(std::exchange(bytes.constant, 0));
  Sum fixed = bytes.constant, moving;
  for (const Sum::Term& term : bytes.all()) {
    const bool moves = area == Area::frame || (writer.loop_depth() > 0 &&
                                               writer.loop_depth(term.reg) == writer.loop_depth());
    Sum& part = moves ? moving : fixed;
    part.terms[part.size++] = term;
  }
  if (area == Area::frame) {
    moving.constant = fixed.constant;
    if (moving.known() == 0) return;
  } else if (moving.size == 0 || fixed.size == 0) {
    instruction.operands[base] = hold(writer, bytes);
    return;
  } else if (moving.size == 1 && follow_counter(writer, instruction, fixed, moving.terms[0])) {
    return;
  } else {
    instruction.operands[base] = hold(writer, fixed);
  }
  int64_t all_bits = moving.constant | 8;
  for (const Sum::Term& term : moving.all()) all_bits |= term.factor;
  instruction.scale = static_cast<std::uint8_t>(all_bits & -all_bits);
  moving.constant /= instruction.scale;
  for (int t = 0; t < moving.size; ++t) moving.terms[t].factor /= instruction.scale;
  instruction.operands[index] = hold(writer, moving);
}

}  // namespace frit::x86
