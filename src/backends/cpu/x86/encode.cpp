// Turns instructions into bytes, with Xbyak.
#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <algorithm>
#include <deque>

#include "backends/cpu/x86/stages.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::x86 {
namespace {

using Xbyak::Address;
using Xbyak::Operand;
using Xbyak::Opmask;
using Xbyak::Reg64;

constexpr int line_bytes = 64;

/// Xbyak never changes the protection of a buffer that it is given.
class Assembler final : Xbyak::CodeGenerator {
 public:
  Assembler(const MachineFunction& function, std::string& buffer)
      : CodeGenerator(buffer.size(), buffer.data()), function_(function) {}

  /// Returns where the code starts, and where it ends.
  std::pair<std::size_t, std::size_t> run() {
    L(constants_);
    db(reinterpret_cast<const std::uint8_t*>(function_.constants.data()),
       function_.constants.size());
    db_zeros(round_up(count(function_.constants), line_bytes) - count(function_.constants));
    const bool has_tiles =
        std::ranges::count(function_.instructions, Code::tilezero, &Instruction::code) > 0;
    Xbyak::Label shapes;
    if (has_tiles) describe_tiles(shapes);
    const std::size_t entry = getSize();
    if (has_tiles) ldtilecfg(ptr[rip + shapes]);
    const std::array kept{rbx, rbp, r12, r13, r14, r15};
    for (const Reg64& reg : kept) push(reg);
    // The frame is aligned for any vector, and the caller's stack pointer lies above it.
    constexpr int page = 4096;
    const auto frame = static_cast<int>(round_up(function_.frame_bytes, line_bytes));
    mov(rax, rsp);
    // Each page is touched in turn, so that a large frame cannot step over the stack's guard.
    for (int below = page; below < frame + 2 * line_bytes; below += page)
      mov(ptr[rsp - below], rax);
    sub(rsp, frame + line_bytes);
    and_(rsp, -line_bytes);
    mov(ptr[rsp + frame], rax);
    for (const Instruction& instruction : function_.instructions) {
      now_ = &instruction;
      encode_guarded();
    }
    mov(rsp, ptr[rsp + frame]);
    for (auto reg = kept.rbegin(); reg != kept.rend(); ++reg) pop(*reg);
    // Tiles that are in use make every switch of threads save 8 KiB more.
    if (has_tiles) tilerelease();
    vzeroupper();
    ret();
    return {entry, getSize()};
  }

 private:
  void db_zeros(int64_t bytes) {
    for (; bytes > 0; --bytes) db(0);
  }

  /// Palette 1, with eight tiles of 16 rows of 64 bytes.
  void describe_tiles(Xbyak::Label& label) {
    constexpr int tiles = 8, rows = 16, widths_at = 16, heights_at = 48;
    std::array<std::uint8_t, line_bytes> bytes{1};
    for (int t = 0; t < tiles; ++t)
      bytes[widths_at + 2 * t] = line_bytes, bytes[heights_at + t] = rows;
    L(label);
    db(bytes.data(), bytes.size());
  }
  [[nodiscard]] Xbyak::Tmm tile(int which) const {
    return Xbyak::Tmm(static_cast<std::uint8_t>(now_->immediate >> 8 * which));
  }

  static Bank bank_of(Register reg) { return static_cast<Bank>(reg / bank_size); }
  static Reg64 integer(Register reg) { return Reg64(reg); }
  static Opmask mask(Register reg) { return Opmask(reg % bank_size); }
  /// A vector register of any size, in the class that every mnemonic accepts.
  static Xbyak::Zmm vector(Register reg, int bytes) {
    Xbyak::Zmm zmm(reg % bank_size);
    const int bits = 8 * std::max(bytes, 16);
    static_cast<Xbyak::Xmm&>(zmm) = Xbyak::Xmm(reg % bank_size,
                                               bits == 512   ? Operand::ZMM
                                               : bits == 256 ? Operand::YMM
                                                             : Operand::XMM,
                                               bits);
    return zmm;
  }

  [[nodiscard]] Register operand(Slot slot) const { return now_->operands[slot]; }
  [[nodiscard]] bool has_mask_register() const {
    return operand(third) != none && bank_of(operand(third)) == Bank::mask;
  }
  [[nodiscard]] Xbyak::Zmm input(Slot slot) const { return vector(operand(slot), now_->bytes); }
  [[nodiscard]] Xbyak::Zmm output() const {
    const Xbyak::Zmm reg = vector(now_->result, now_->bytes);
    if (!has_mask_register()) return reg;
    return now_->memory == first ? reg | mask(operand(third)) | T_z : reg | mask(operand(third));
  }
  [[nodiscard]] std::uint8_t byte_immediate() const {
    return static_cast<std::uint8_t>(now_->immediate);
  }
  [[nodiscard]] std::uint32_t immediate() const {
    return static_cast<std::uint32_t>(now_->immediate);
  }

  /// `bytes` is needed only where no register tells the size.
  [[nodiscard]] Address address(int bytes = 0) const {
    const Xbyak::AddressFrame frame(8 * bytes, now_->broadcasts);
    if (now_->area == Area::constants) return frame[rip + constants_ + now_->displacement];
    Xbyak::RegExp place = now_->area == Area::frame ? rsp : integer(operand(base));
    if (const Register scaled = operand(index); scaled != none) {
      place = place + (bank_of(scaled) == Bank::vector ? vector(scaled, now_->span) * now_->scale
                                                       : integer(scaled) * now_->scale);
    }
    return frame[place + now_->displacement];
  }

  /// The last source, of `span` bytes, from a register or from memory.
  const Operand& last(Slot slot) {
    const bool is_integer = now_->result == none || bank_of(now_->result) == Bank::integer;
    if (now_->memory == slot) return memory_.emplace(address(is_integer ? now_->span : 0));
    if (bank_of(operand(slot)) == Bank::vector) return vector_ = vector(operand(slot), now_->span);
    return integer_ = integer(operand(slot)).changeBit(8 * now_->span);
  }

  // Xbyak has a method for each condition, and x86 a field.
  void jump_if(Condition condition, const Xbyak::Label& label, LabelType type) {
    switch (condition) {
      case Condition::below: return jb(label, type);
      case Condition::above_equal: return jae(label, type);
      case Condition::equal: return je(label, type);
      case Condition::not_equal: return jne(label, type);
      case Condition::below_equal: return jbe(label, type);
      case Condition::above: return ja(label, type);
      case Condition::less: return jl(label, type);
      case Condition::greater_equal: return jge(label, type);
      case Condition::less_equal: return jle(label, type);
      case Condition::greater: return jg(label, type);
      default: FRIT_ASSERT(false);
    }
  }

  void set_or_choose(const Reg64& result) {
    const auto emit = [&](auto set, auto choose) {
      if (now_->code == Code::choose) return (this->*choose)(result, last(second));
      (this->*set)(result.cvt8());
      movzx(result.cvt32(), result.cvt8());
    };
    switch (now_->condition) {
      case Condition::below: return emit(&Assembler::setb, &Assembler::cmovb);
      case Condition::above_equal: return emit(&Assembler::setae, &Assembler::cmovae);
      case Condition::equal: return emit(&Assembler::sete, &Assembler::cmove);
      case Condition::not_equal: return emit(&Assembler::setne, &Assembler::cmovne);
      case Condition::below_equal: return emit(&Assembler::setbe, &Assembler::cmovbe);
      case Condition::above: return emit(&Assembler::seta, &Assembler::cmova);
      case Condition::less: return emit(&Assembler::setl, &Assembler::cmovl);
      case Condition::greater_equal: return emit(&Assembler::setge, &Assembler::cmovge);
      case Condition::less_equal: return emit(&Assembler::setle, &Assembler::cmovle);
      case Condition::greater: return emit(&Assembler::setg, &Assembler::cmovg);
      default: FRIT_ASSERT(false);
    }
  }

  /// It leaves the flags alone, as every move must: moves come between a comparison and its use.
  void clear(Register reg) {
    if (bank_of(reg) == Bank::integer) return mov(integer(reg).cvt32(), 0);
    vxorps(vector(reg, 16), vector(reg, 16), vector(reg, 16));
  }

  void copy(Register to, Register from, int bytes) {
    if (to == from) return;
    switch (bank_of(to)) {
      case Bank::integer: return mov(integer(to), integer(from));
      case Bank::vector: return vmovaps(vector(to, bytes), vector(from, bytes));
      case Bank::mask: return kmovw(mask(to), mask(from));
    }
  }

  void load() {
    const Register result = now_->result;
    if (now_->area == Area::constants && bank_of(result) != Bank::mask) {
      const std::string_view bytes =
          std::string_view(function_.constants).substr(now_->displacement, now_->span);
      if (bytes.find_first_not_of('\0') == std::string_view::npos) return clear(result);
    }
    if (bank_of(result) == Bank::integer) return mov(integer(result), address());
    if (bank_of(result) == Bank::mask) return kmovw(mask(result), address());
    const Xbyak::Zmm reg = vector(result, now_->span);
    now_->span == 4   ? vmovss(reg, address())
    : now_->span == 8 ? vmovsd(reg, address())
                      : vmovups(reg, address());
  }

  void store() {
    const Register source = operand(first);
    if (bank_of(source) == Bank::integer)
      return mov(address(), integer(source).changeBit(8 * now_->span));
    if (bank_of(source) == Bank::mask) return kmovw(address(), mask(source));
    const Xbyak::Zmm reg = vector(source, now_->span);
    now_->span == 4   ? vmovss(address(), reg)
    : now_->span == 8 ? vmovsd(address(), reg)
                      : vmovups(address(), reg);
  }

  void masked_access() {
    const bool is_long = now_->immediate == 8;
    if (now_->code == Code::masked_load) {
      if (has_mask_register())
        return is_long ? vmovupd(output(), address()) : vmovups(output(), address());
      return is_long ? vmaskmovpd(output(), input(third), address())
                     : vmaskmovps(output(), input(third), address());
    }
    const Address place = has_mask_register() ? address() | mask(operand(third)) : address();
    if (now_->code == Code::narrowing_store)
      return now_->immediate == 1 ? vpmovdb(place, input(first)) : vpmovdw(place, input(first));
    if (has_mask_register())
      return is_long ? vmovupd(place, input(first)) : vmovups(place, input(first));
    is_long ? vmaskmovpd(place, input(third), input(first))
            : vmaskmovps(place, input(third), input(first));
  }

  void gather() {
    const bool long_indices = now_->immediate == 8, long_elements = now_->scale == 8;
    const auto emit = [&](const auto&... operands) {
      if (long_indices) return long_elements ? vgatherqpd(operands...) : vgatherqps(operands...);
      long_elements ? vgatherdpd(operands...) : vgatherdps(operands...);
    };
    clear(now_->result);
    has_mask_register() ? emit(output(), address()) : emit(output(), address(), input(third));
  }

  /// The three methods take the result as the first factor, with the other factor last or second,
  /// or as the addend.
  template <class Method>
  void fused(Method by_last, Method by_second, Method adding) {
    const Register result = now_->result;
    Register a = operand(first), b = operand(second), c = operand(third);
    if (result != a && result != b && result != c) {
      Register& moved = now_->memory == third ? a : c;
      copy(result, std::exchange(moved, result), now_->bytes);
    }
    const auto reg = [&](Register source) { return vector(source, now_->bytes); };
    if (result == c) return (this->*adding)(reg(result), reg(a), last(second));
    if (now_->memory == second) return (this->*by_last)(reg(result), reg(c), last(second));
    (this->*by_second)(reg(result), reg(result == a ? b : a), last(third));
  }

  void divide() {
    copy(x86::rax, operand(first), 8);
    if (now_->code == Code::multiply_high) return mul(last(second));
    if (now_->immediate == 0) {
      xor_(edx, edx);
      return div(last(second));
    }
    cqo();
    idiv(last(second));
  }

  void tied_integers() {
    const Reg64 result = integer(now_->result), source = integer(operand(first));
    const bool has_immediate = operand(second) == none && now_->memory != second;
    if (now_->code == Code::multiply && has_immediate)
      return imul(result, source, static_cast<int>(now_->immediate));
    if (now_->code == Code::add && now_->result != operand(first) && now_->memory != second)
      return lea(result, has_immediate ? ptr[source + now_->immediate]
                                       : ptr[source + integer(operand(second))]);
    copy(now_->result, operand(first), 8);
    switch (now_->code) {
      case Code::add: return has_immediate ? add(result, immediate()) : add(result, last(second));
      case Code::subtract:
        return has_immediate ? sub(result, immediate()) : sub(result, last(second));
      case Code::multiply: return imul(result, last(second));
      case Code::bit_and:
        return has_immediate ? and_(result, immediate()) : and_(result, last(second));
      case Code::bit_or:
        return has_immediate ? or_(result, immediate()) : or_(result, last(second));
      case Code::bit_xor:
        return has_immediate ? xor_(result, immediate()) : xor_(result, last(second));
      case Code::negate: return neg(result);
      case Code::shl: return shl(result, byte_immediate());
      case Code::shr: return shr(result, byte_immediate());
      case Code::sar: return sar(result, byte_immediate());
      default: return set_or_choose(result);
    }
  }

  void control() {
    switch (now_->code) {
      case Code::begin_loop: {
        // An innermost loop starts at a boundary of what the processor fetches.
        const Instruction* next =
            std::find_if(now_ + 1, &function_.instructions.back(), [](const Instruction& later) {
              return later.code == Code::begin_loop || later.code == Code::end_loop;
            });
        if (next->code == Code::end_loop) nop(round_up(getSize(), line_bytes / 2) - getSize());
        return L(labels_.emplace_back());
      }
      case Code::end_loop: jump_if(now_->condition, labels_.back(), T_AUTO); break;
      case Code::begin_if: return jump_if(inverse(now_->condition), labels_.emplace_back(), T_NEAR);
      case Code::otherwise: {
        Xbyak::Label& second_arm = labels_.back();
        jmp(labels_.emplace_back(), T_NEAR);
        L(second_arm);
        const Xbyak::Label end = labels_.back();
        labels_.pop_back();
        labels_.pop_back();
        labels_.push_back(end);
        return;
      }
      default: L(labels_.back());
    }
    labels_.pop_back();
  }

  void encode_guarded() {
    const Code code = now_->code;
    if (form_of(code) == Form::marker) return control();
    if (now_->condition == Condition::always || code == Code::set || code == Code::choose)
      return encode_one();
    if (now_->result != none) clear(now_->result);
    Xbyak::Label skipped;
    jump_if(inverse(now_->condition), skipped, T_SHORT);
    encode_one();
    L(skipped);
  }

  void encode_one() {
    const Register result = now_->result, a = operand(first), b = operand(second);
    const bool is_long = now_->span == 8;
    switch (now_->code) {
#define FRIT_X86_unary(name) name(output(), last(first))
#define FRIT_X86_unary_register FRIT_X86_unary
#define FRIT_X86_unary_immediate(name) name(output(), last(first), byte_immediate())
#define FRIT_X86_shift(name) name(output(), vector(a, now_->span), byte_immediate())
#define FRIT_X86_binary(name) name(output(), input(first), last(second))
#define FRIT_X86_commutative FRIT_X86_binary
#define FRIT_X86_binary_immediate(name) name(output(), input(first), last(second), byte_immediate())
#define FRIT_X86_mask_comparison(name) \
  name(mask(result), input(first), last(second), byte_immediate())
#define FRIT_X86_comparison(name) \
  bank_of(result) == Bank::mask ? FRIT_X86_mask_comparison(name) : FRIT_X86_binary_immediate(name)
#define FRIT_X86_blend(name) name(output(), input(first), last(second), input(third))
#define FRIT_X86_CASE(name, form) \
  case Code::name: return FRIT_X86_##form(name);
      FRIT_X86_REGULAR(FRIT_X86_CASE)
#define FRIT_X86_FUSED_CASE(name, type)                                          \
  case Code::name##type:                                                         \
    return fused(&Assembler::v##name##132##type, &Assembler::v##name##213##type, \
                 &Assembler::v##name##231##type);
#define FRIT_X86_FUSED_CASES(name) \
  FRIT_X86_FUSED_CASE(name, ps)    \
  FRIT_X86_FUSED_CASE(name, pd) FRIT_X86_FUSED_CASE(name, ss) FRIT_X86_FUSED_CASE(name, sd)
      FRIT_X86_FUSED_CASES(fmadd)
      FRIT_X86_FUSED_CASES(fnmadd)
      FRIT_X86_FUSED_CASES(fmsub)
      FRIT_X86_FUSED_CASES(fnmsub)

      case Code::parameter: return;
      case Code::move: return now_->memory == first ? load() : copy(result, a, now_->bytes);
      case Code::store: return store();
      case Code::prefetch:
        return now_->immediate == 1   ? prefetcht0(address())
               : now_->immediate == 2 ? prefetcht1(address())
                                      : prefetcht2(address());
      case Code::sign_extend:
        return now_->span == 4 ? movsxd(integer(result), last(first))
                               : movsx(integer(result), last(first));
      case Code::zero_extend:
        return now_->span == 4 ? mov(integer(result).cvt32(), last(first))
                               : movzx(integer(result).cvt32(), last(first));
      case Code::lea: return lea(integer(result), address());
      case Code::shlx: return shlx(integer(result), integer(a), integer(b));
      case Code::shrx: return shrx(integer(result), integer(a), integer(b));
      case Code::sarx: return sarx(integer(result), integer(a), integer(b));
      case Code::multiply_high:
      case Code::quotient:
      case Code::remainder: return divide();
      case Code::compare:
        if (b != none || now_->memory == second) return cmp(integer(a), last(second));
        return now_->immediate == 0 ? test(integer(a), integer(a)) : cmp(integer(a), immediate());
      case Code::set: return set_or_choose(integer(result));
      case Code::to_vector:
        return is_long ? vmovq(output(), integer(a)) : vmovd(output(), integer(a).cvt32());
      case Code::from_vector:
        return is_long ? vmovq(integer(result), vector(a, 16))
                       : vmovd(integer(result).cvt32(), vector(a, 16));
      case Code::integer_to_float:
        clear(result);
        return is_long ? vcvtsi2sd(output(), output(), integer(a))
                       : vcvtsi2ss(output(), output(), integer(a));
      case Code::float_to_integer:
        return is_long ? vcvttsd2si(integer(result), vector(a, 16))
                       : vcvttss2si(integer(result), vector(a, 16));
      case Code::to_mask: return kmovw(mask(result), integer(a).cvt32());
      case Code::from_mask: return kmovw(integer(result).cvt32(), mask(a));
      case Code::expand_mask: return vpmovm2d(output(), mask(a));
      case Code::kand: return kandw(mask(result), mask(a), mask(b));
      case Code::kor: return korw(mask(result), mask(a), mask(b));
      case Code::kxor: return kxorw(mask(result), mask(a), mask(b));
      case Code::kandn: return kandnw(mask(result), mask(a), mask(b));
      case Code::knot: return knotw(mask(result), mask(a));
      case Code::kunpack: return kunpckbw(mask(result), mask(a), mask(b));
      case Code::kshiftr: return kshiftrw(mask(result), mask(a), byte_immediate());
      case Code::vpermi2ps:
        copy(result, a, now_->bytes);
        return vpermi2ps(output(), input(second), last(third));
      case Code::vpdpbusd:
        copy(result, a, now_->bytes);
        return vpdpbusd(output(), input(second), last(third),
                        function_.has_avx512 ? Xbyak::EvexEncoding : Xbyak::VexEncoding);
      case Code::vdpbf16ps:
        copy(result, a, now_->bytes);
        return vdpbf16ps(output(), input(second), last(third));
      case Code::tilezero: return tilezero(tile(0));
      case Code::tileloadd: return tileloadd(tile(0), address());
      case Code::tilestored: return tilestored(address(), tile(0));
      case Code::tdpbssd: return tdpbssd(tile(0), tile(1), tile(2));
      case Code::tdpbsud: return tdpbsud(tile(0), tile(1), tile(2));
      case Code::tdpbusd: return tdpbusd(tile(0), tile(1), tile(2));
      case Code::tdpbuud: return tdpbuud(tile(0), tile(1), tile(2));
      case Code::tdpbf16ps: return tdpbf16ps(tile(0), tile(1), tile(2));
      case Code::masked_load:
      case Code::masked_store:
      case Code::narrowing_store: return masked_access();
      case Code::gather: return gather();
      default: return tied_integers();
    }
  }

  const MachineFunction& function_;
  const Instruction* now_ = nullptr;
  Xbyak::Label constants_;
  std::deque<Xbyak::Label> labels_;  ///< of the loops and branches that are open
  // What `last` returns.
  std::optional<Address> memory_;
  Xbyak::Zmm vector_;
  Xbyak::Reg integer_;
};

}  // namespace

Encoded encode(const MachineFunction& function) {
  constexpr std::size_t longest_instruction = 32, around = 256;
  std::string buffer(function.constants.size() +
                         longest_instruction * function.instructions.size() +
                         function.frame_bytes / around + around,
                     0);
  try {
    const auto [entry, end] = Assembler(function, buffer).run();
    buffer.resize(end);
    return {std::move(buffer), entry};
  } catch (const Xbyak::Error& error) {
    fail("cannot encode the kernel {}: {}", function.name, error.what());
  }
}

}  // namespace frit::x86
