#include "adreno/ir3/instruction.hpp"

namespace simulator::adreno::ir3 {
namespace {

class Decoder {
 public:
  explicit Decoder(u64 word) : word_(word) {
    in_.word = word;
    in_.category = static_cast<int>(bits(63, 61));
    in_.joins = bit(word, 59);
    in_.waits_for_memory = bit(word, 60);
    in_.waits_for_units = bit(word, 44) && in_.category != 5 && in_.category != 6;
  }

  Instruction run() {
    switch (in_.category) {
      case 0: flow(); break;
      case 1: move(); break;
      case 2:
      case 4: two_operands(); break;
      case 3: three_operands(); break;
      case 5: texture(); break;
      case 6: bits(58, 54) == 0 && bit(word_, 53) ? image() : memory(); break;
      default: synchronize();
    }
    return in_;
  }

 private:
  [[nodiscard]] u32 bits(int high, int low) const {
    return static_cast<u32>(word_ >> low & ((u64{2} << (high - low)) - 1));
  }
  [[nodiscard]] i32 signed_bits(int high, int low) const {
    return static_cast<i32>(static_cast<i64>(word_ << (63 - high)) >> (63 - high + low));
  }
  void expect(bool is_known) const {
    if (!is_known) reject("unknown instruction {:#018x}", word_);
  }
  void is(const char* name, Action action) {
    in_.name = name;
    in_.action = action;
  }
  /// Relative addressing is not simulated. Predicates have no half form.
  [[nodiscard]] Operand reg(u32 number, bool half = false) const {
    expect(number < end_shared || number / 4 == first_predicate / 4);
    return {Operand::reg, number, half && number < first_predicate};
  }
  [[nodiscard]] Operand predicate(int low) const {
    return {Operand::reg, first_predicate + bits(low + 2, low + 1), false, bit(word_, low)};
  }

  void flow() {
    in_.repeats = bits(42, 40);
    in_.offset = signed_bits(31, 0);
    expect(!bit(word_, 48));
    switch (bits(58, 55) | bits(49, 49) << 4) {
      case 0: return is("nop", Action::nop);
      case 1: return branch();
      case 2: return is("jump", Action::jump);
      case 6: return is("end", Action::end);
      case 21: return is("getone", Action::elect);
      case 23: return is("shps", Action::enter_preamble);
      case 24: return is("shpe", Action::leave_preamble);
      case 29: return is("predt", Action::predicate_true);
      case 30: return is("predf", Action::predicate_false);
      case 31: return is("prede", Action::predicate_end);
      default: expect(false);
    }
  }

  void branch() {
    const u32 kind = bits(39, 37);
    in_.sources[0] = predicate(52);
    if (kind == 1 || kind == 2) in_.sources[1] = predicate(45);
    switch (kind) {
      case 0: return is("br", Action::branch);
      case 1: return is("brao", Action::branch_or);
      case 2: return is("braa", Action::branch_and);
      case 4: return is("bany", Action::branch_any);
      case 5: return is("ball", Action::branch_all);
      default: expect(false);
    }
  }

  void move() {
    in_.type = static_cast<Type>(bits(48, 46));
    in_.source_type = static_cast<Type>(bits(52, 50));
    in_.rounding = static_cast<Rounding>(bits(56, 55));
    expect(!bit(word_, 42) && !bit(word_, 45) && !bit(word_, 49) && bits(56, 55) < 2 &&
           in_.type != Type::u8_32 && in_.source_type != Type::u8_32);
    const bool half = is_half(in_.source_type);
    const bool sets_base =
        bits(39, 32) == constant_base && in_.type == Type::u16 && bits(58, 57) == 0;
    in_.results[0] =
        sets_base ? Operand{Operand::reg, constant_base} : reg(bits(39, 32), is_half(in_.type));
    if (bits(58, 57) == 2) return shuffle();
    is(in_.type == in_.source_type ? "mov" : "cov", Action::move);
    in_.repeats = bits(41, 40);
    const u32 kind = bits(54, 53);
    expect(bits(58, 57) == 0 && kind != 3 && (kind == 2 || bits(31, kind == 0 ? 8 : 11) == 0));
    in_.sources[0] = kind == 0   ? reg(bits(7, 0), half)
                     : kind == 1 ? Operand{Operand::constant, bits(10, 0), half}
                                 : Operand{Operand::immediate, bits(31, 0), half};
    in_.sources[0].advances = bit(word_, 43) && kind != 2;
  }

  void shuffle() {
    const auto source = [&](u32 number) { return reg(number, is_half(in_.source_type)); };
    const auto result = [&](u32 number) { return reg(number, is_half(in_.type)); };
    const u32 kind = bits(41, 40);
    expect(kind < 3);
    is(kind == 0 ? "swz" : kind == 1 ? "gat" : "sct", Action::shuffle);
    in_.count = kind == 0 ? 2 : 4;
    in_.sources[0] = source(bits(7, 0));
    for (int i = 1; i < static_cast<int>(in_.count); ++i) {
      const u32 number = bits(8 * i + 7, 8 * i);
      in_.sources[i] = source(kind == 2 ? bits(7, 0) + i : number);
      in_.results[i] = result(kind == 0 ? bits(23, 16) : kind == 1 ? bits(39, 32) + i : number);
    }
  }

  void compute(u32 opcode, bool full) {
    in_.operation = operation_of(in_.category, opcode);
    expect(in_.operation != nullptr && !bit(word_, 45));
    is(in_.operation->name, Action::compute);
    in_.repeats = bits(41, 40);
    in_.results[0] = reg(bits(39, 32), full == bit(word_, 46));
  }

  /// Without a repetition, the flags that make two sources advance count idle cycles instead.
  void advance_or_idle(bool first, bool second) {
    in_.nops = in_.repeats == 0 ? (first ? 1 : 0) + (second ? 2 : 0) : 0;
    in_.sources[0].advances = first && in_.repeats > 0;
    in_.sources[1].advances = second && in_.repeats > 0;
  }

  [[nodiscard]] Operand wide_source(int low, bool half) const {
    Operand source;
    switch (bits(low + 13, low + 11)) {
      case 0:
        expect(bits(low + 10, low + 8) == 0);
        source = reg(bits(low + 7, low), half);
        break;
      case 2:
      case 6: source = {Operand::constant, bits(low + 10, low), half}; break;
      case 4:
        source = {Operand::immediate, static_cast<u32>(signed_bits(low + 10, low)), half};
        break;
      case 5:
        expect(bits(low + 9, low) < 12 && bit(word_, low + 10) == half);
        source = {Operand::table, bits(low + 9, low), half};
        break;
      default: expect(false);
    }
    source.negated = bit(word_, low + 14);
    source.absolute = bit(word_, low + 15);
    return source;
  }

  void two_operands() {
    const bool full = bit(word_, 52);
    compute(bits(58, 53), full);
    in_.saturates = bit(word_, 42);
    for (int i = 0; i < in_.operation->operands; ++i) in_.sources[i] = wide_source(16 * i, !full);
    if (in_.category == 4) {
      in_.sources[0].advances = bit(word_, 43);
    } else {
      advance_or_idle(bit(word_, 43), bit(word_, 51));
      in_.halves_sum = bit(word_, 47);
      in_.condition = in_.operation->compares ? bits(50, 48) : 0;
    }
    const std::string_view name = in_.name;
    const bool is_sum = name == "add.u" || name == "add.s";
    expect(in_.condition < 6 && (!in_.halves_sum || is_sum) &&
           (!in_.saturates || is_sum || name.starts_with("sub.") ||
            (in_.operation->domain == Domain::real && !in_.operation->compares)));
  }

  void three_operands() {
    constexpr u32 half_opcodes = 0b0101'0101'0100'0101;
    const bool is_second = bit(word_, 13);
    const u32 opcode = bits(58, 55);
    const bool half = is_second ? !bit(word_, 42) : bit(half_opcodes, static_cast<int>(opcode));
    compute(opcode + (is_second ? 16 : 0), !half);
    in_.saturates = !is_second && bit(word_, 42);
    expect(!in_.saturates || in_.operation->domain == Domain::real);
    const auto source = [&](int low) {
      if (!bit(word_, low + 12))
        return expect(bits(low + 11, low + 8) == 0), reg(bits(low + 7, low), half);
      expect(is_second || !bit(word_, low + 11));
      return Operand{is_second ? Operand::immediate : Operand::constant, bits(low + 11, low), half};
    };
    in_.sources = {source(0), reg(bits(54, 47), half), source(16)};
    in_.sources[0].negated = bit(word_, 14);
    in_.sources[1].negated = bit(word_, 30);
    in_.sources[2].negated = bit(word_, 31);
    in_.sources[2].advances = bit(word_, 29);
    advance_or_idle(bit(word_, 43), bit(word_, 15));
  }

  /// Only a fetch from a 2D texture that is named by number, at 32-bit coordinates.
  void texture() {
    is("isam", Action::sample);
    in_.type = static_cast<Type>(bits(46, 44));
    expect(bits(58, 47) == 0 && bit(word_, 0) && bits(20, 9) == 0 && is_float(in_.type));
    in_.sources[0] = reg(bits(8, 1));
    in_.results[0] = reg(bits(39, 32), is_half(in_.type));
    in_.components = bits(43, 40);
    in_.sampler = bits(24, 21);
    in_.image = bits(31, 25);
  }

  /// Only a typed store of a whole pixel to a 2D image that is named by number.
  void image() {
    is("stib.b.typed.2d", Action::store_image);
    in_.type = static_cast<Type>(bits(51, 49));
    expect(bits(23, 0) == 0x677a00 && !bit(word_, 40) && !bit(word_, 52) && is_float(in_.type));
    in_.count = 4;
    in_.sources = {reg(bits(31, 24)), reg(bits(39, 32), is_half(in_.type))};
    in_.image = bits(48, 41);
  }

  void memory() {
    in_.type = static_cast<Type>(bits(51, 49));
    in_.count = bits(31, 24);
    expect(bit(word_, 23) && bits(53, 52) == 0 && in_.count >= 1 && in_.count <= 4);
    switch (bits(58, 54)) {
      case 0: return load("ldg", Action::load_global);
      case 1: return load("ldl", Action::load_shared);
      case 2: return load("ldp", Action::load_private);
      case 3: return store("stg", Action::store_global);
      case 4: return store("stl", Action::store_shared);
      case 5: return store("stp", Action::store_private);
      case 28:
        is("stc", Action::store_constant);
        expect(bytes_of(in_.type) == 4);
        if (bit(word_, 40)) in_.sources[0] = {Operand::reg, constant_base};
        in_.sources[1] = reg(bits(8, 1));
        in_.offset = static_cast<i32>(4 * bits(39, 32));
        return;
      default: expect(false);
    }
  }

  void load(const char* name, Action action) {
    is(name, action);
    expect(bit(word_, 0) && !bit(word_, 22));
    in_.sources[0] = reg(bits(21, 14));
    in_.results[0] = reg(bits(39, 32), is_half(in_.type));
    in_.offset = signed_bits(13, 1);
  }

  void store(const char* name, Action action) {
    is(name, action);
    in_.sources = {reg(bits(48, 41)), reg(bits(8, 1), is_half(in_.type))};
    in_.offset = signed_bits(13, 9) * 256 + static_cast<i32>(bits(39, 32));
  }

  void synchronize() {
    expect(bits(58, 55) < 2 && bit(word_, 49));
    bits(58, 55) == 0 ? is("bar", Action::barrier) : is("fence", Action::fence);
    in_.components = bits(54, 51);
  }

  u64 word_;
  Instruction in_;
};

}  // namespace

Instruction decode(u64 word) { return Decoder(word).run(); }

}  // namespace simulator::adreno::ir3
