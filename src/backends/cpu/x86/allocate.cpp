// One pass in program order. When a bank is full, the value that is needed last leaves it. Each
// loop starts with the values that it uses most in registers, and ends with them in the same ones.
//
// A value that is written once is stored right then if anything reads it from memory, so it leaves
// a register for free. A variable is stored when it leaves.
#include <algorithm>
#include <bitset>
#include <map>

#include "backends/cpu/x86/liveness.hpp"
#include "backends/cpu/x86/stages.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::x86 {
namespace {

constexpr int real_registers = 3 * bank_size;
constexpr int never = 1 << 28;

class Allocator {
 public:
  explicit Allocator(MachineFunction& function)
      : function_(function), liveness_(function), states_(function.registers.size()) {
    holders_.fill(none);
    // rax and rdx come last, since divisions take them.
    order_[0] = {rcx, rsi, rdi, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15, rdx, rax};
    for (int i = 0; i < (function.has_avx512 ? 32 : 16); ++i) order_[1].push_back(bank_size + i);
    for (int i = 1; i < 8; ++i) order_[2].push_back(2 * bank_size + i);
  }

  void run() {
    for (at_ = 0; at_ < count(function_.instructions); ++at_) {
      const Instruction& instruction = function_.instructions[at_];
      locked_.reset();
      if (form_of(instruction.code) == Form::marker) {
        follow_marker(instruction);
      } else {
        allocate(instruction);
      }
    }
    lay_out_frame();
  }

 private:
  using Holders = std::array<Register, real_registers>;

  struct State {
    Register real = none;
    Register last_real = none;
    bool is_read_from_frame = false;
    bool is_saved = false;  ///< whether the frame has a variable's current value
    int next_use = 0;       ///< among Liveness::uses
  };
  /// A loop or a branch, and what the registers must hold at its end.
  struct Region {
    Holders holders;
    int loop = -1;  ///< the beginning of the innermost loop
  };
  struct Output {
    Instruction instruction;
    Register in_frame = none;  ///< the virtual register whose place in the frame is the address
    Register defined = none;
  };

  [[nodiscard]] const VirtualRegister& info(Register reg) const { return function_.registers[reg]; }
  [[nodiscard]] const std::vector<Register>& bank_of(Register reg) const {
    return order_[static_cast<int>(info(reg).bank)];
  }
  [[nodiscard]] Register real(Register reg) const { return reg == none ? none : states_[reg].real; }
  [[nodiscard]] bool is_free(Register place) const {
    return place != none && holders_[place] == none && !locked_[place];
  }
  [[nodiscard]] int current_loop() const { return regions_.empty() ? -1 : regions_.back().loop; }

  void bind(Register reg, Register place) {
    holders_[place] = reg;
    states_[reg].real = states_[reg].last_real = place;
  }
  void release(Register reg) {
    if (real(reg) != none) holders_[std::exchange(states_[reg].real, none)] = none;
  }
  void release_dead() {
    for (const Register reg : holders_) {
      if (reg != none && liveness_.end(reg) <= at_) release(reg);
    }
  }

  /// How many instructions pass until the next use, which may be in the loop's next trip.
  int distance(Register reg) {
    const std::span<const int> uses = liveness_.uses(reg);
    int& next = states_[reg].next_use;
    while (next < count(uses) && uses[next] <= at_) ++next;
    const int loop = current_loop(), last = loop < 0 ? never : liveness_.loop_end(loop);
    if (next < count(uses) && uses[next] <= last) return uses[next] - at_;
    if (loop >= 0 && next > 0 && uses[next - 1] > loop && liveness_.start(reg) < loop)
      return last - at_ + *std::ranges::upper_bound(uses, loop) - loop;
    return never + (next < count(uses) ? uses[next] : never);
  }

  /// Lets a source of the instruction be the memory where `reg` is kept.
  void refer_to_memory(Output& output, Slot slot, Register reg) {
    Instruction& instruction = output.instruction;
    instruction.memory = slot;
    instruction.operands[slot] = none;
    instruction.area = info(reg).constant < 0 ? Area::frame : Area::constants;
    instruction.displacement = info(reg).constant;
    if (instruction.area == Area::frame) states_[output.in_frame = reg].is_read_from_frame = true;
  }

  [[nodiscard]] Instruction transfer(Code code, Register reg, Register to, Register from) const {
    return {.code = code,
            .bytes = info(reg).bytes,
            .span = info(reg).bytes,
            .area = code == Code::store ? Area::frame : Area::none,
            .result = to,
            .operands = {from, none, none, none, none}};
  }

  void reload(Register reg, Register place) {
    refer_to_memory(outputs_.emplace_back(Output{transfer(Code::move, reg, place, none)}), first,
                    reg);
    bind(reg, place);
    states_[reg].is_saved = true;
  }

  void relocate(Register reg, Register place) {
    outputs_.push_back({transfer(Code::move, reg, place, real(reg))});
    release(reg);
    bind(reg, place);
  }

  void evict(Register reg) {
    if (info(reg).is_variable && !states_[reg].is_saved)
      outputs_.push_back({transfer(Code::store, reg, none, real(reg)), reg});
    release(reg);
  }

  [[nodiscard]] Register find_free(Register reg) const {
    if (is_free(states_[reg].last_real)) return states_[reg].last_real;
    for (const Register place : bank_of(reg)) {
      if (is_free(place)) return place;
    }
    return none;
  }

  Register make_room(Register reg) {
    Register best = find_free(reg);
    if (best != none) return best;
    int64_t farthest = -1;
    for (const Register place : bank_of(reg)) {
      if (locked_[place]) continue;
      // One that is in memory already costs a load, and another a store too.
      const Register holder = holders_[place];
      const bool is_kept = info(holder).is_variable
                               ? states_[holder].is_saved
                               : info(holder).constant >= 0 || states_[holder].is_read_from_frame;
      const int64_t worth = int64_t{distance(holder)} * (is_kept ? 2 : 1);
      if (worth > farthest) farthest = worth, best = place;
    }
    FRIT_ASSERT(best != none);
    evict(holders_[best]);
    return best;
  }

  void vacate_for_division() {
    locked_[rax] = locked_[rdx] = true;
    for (const Register place : {rax, rdx}) {
      const Register reg = holders_[place];
      if (reg == none) continue;
      if (const Register other = find_free(reg); other != none) {
        relocate(reg, other);
      } else {
        evict(reg);
      }
    }
  }

  /// Whether a register is free for a value, and will pay.
  bool is_worth_loading(Register reg) {
    constexpr int soon = 48;
    return distance(reg) <= soon &&
           std::ranges::count_if(bank_of(reg), [&](Register place) { return is_free(place); }) > 1;
  }

  /// Finds the place of the result, and frees the sources that end here. Those in `reloaded` are
  /// in memory too, so they may be overwritten.
  Register place_result(Instruction& instruction, std::bitset<real_registers> reloaded) {
    const Register result = instruction.result;
    const Form form = form_of(instruction.code);
    auto& operands = instruction.operands;
    const auto ends = [&](Register reg) {
      return reg != none && (reg == result || liveness_.end(reg) <= at_);
    };
    const auto may_go = [&](Register reg) {
      constexpr int soon = 16;
      return ends(reg) || (reg != none && reloaded[real(reg)] && distance(reg) > soon);
    };
    if (form == Form::tied_commutative && commutes(instruction) && operands[first] != result &&
        (operands[second] == result || (!ends(operands[first]) && may_go(operands[second]))))
      std::swap(operands[first], operands[second]);
    const bool is_tied =
        form == Form::tied || form == Form::tied_commutative || form == Form::tied_third;
    // A load that may be skipped clears its result first.
    const bool shares = form != Form::gather && (instruction.condition == Condition::always ||
                                                 instruction.code == Code::choose);
    const bool overwrites = is_tied || form == Form::fused || instruction.code == Code::move;

    Register place = none, spare = none;
    if (real(result) != none && !locked_[real(result)]) place = real(result);
    for (const Slot slot : {third, first, second, base, index}) {
      const Register reg = operands[slot];
      if (reg == none || !shares || (is_tied && slot != first) ||
          info(reg).bank != info(result).bank)
        continue;
      if (reg == result || (place == none && ends(reg))) place = real(reg);
      if (overwrites && spare == none && may_go(reg)) spare = real(reg);
    }
    if (place == none) place = spare;
    return place == none ? make_room(result) : place;
  }

  void allocate(Instruction instruction) {
    auto& operands = instruction.operands;
    const Register result = instruction.result;
    const bool divides = form_of(instruction.code) == Form::division;
    if (divides) vacate_for_division();
    for (const Register reg : operands) {
      if (real(reg) != none) locked_[real(reg)] = true;
    }
    const Slot slot = choose_memory_slot(instruction, [&](Register reg) {
      return real(reg) == none && std::ranges::count(operands, reg) == 1 &&
             (instruction.code == Code::move || !is_worth_loading(reg));
    });
    const Register from_memory = slot == no_slot ? none : std::exchange(operands[slot], none);
    std::bitset<real_registers> reloaded;
    for (const Register reg : operands) {
      if (reg == none || real(reg) != none) continue;
      reload(reg, make_room(reg));
      locked_[real(reg)] = reloaded[real(reg)] = true;
    }

    Register place = none;
    if (instruction.code == Code::parameter) {
      place = static_cast<Register>(instruction.immediate);
    } else if (divides) {
      place = instruction.code == Code::quotient ? rax : rdx;
    } else if (result != none) {
      place = place_result(instruction, reloaded);
    }
    Output output{instruction, none, result};
    output.instruction.result = place;
    for (Register& reg : output.instruction.operands) reg = real(reg);
    if (slot != no_slot) refer_to_memory(output, slot, from_memory);
    outputs_.push_back(output);

    for (const Register reg : operands) {
      if (reg != none && liveness_.end(reg) <= at_) release(reg);
    }
    if (result == none) return;
    release(result);
    if (holders_[place] != none) release(holders_[place]);
    if (liveness_.end(result) > at_) bind(result, place);
    states_[result].is_saved = false;
  }

  /// Brings the registers to `target`. With `may_drop`, a value that is in memory stays there.
  void restore(Holders target, bool may_drop) {
    for (Register& reg : target) {
      const bool is_dead = reg != none && liveness_.end(reg) < at_;
      if (is_dead || (reg != none && may_drop && real(reg) == none && !info(reg).is_variable))
        reg = none;
    }
    for (const Register reg : holders_) {
      if (reg != none && std::ranges::find(target, reg) == target.end()) evict(reg);
    }
    for (bool is_done = false; !is_done;) {
      Register blocked = none;
      bool has_moved = false;
      for (Register place = 0; place < real_registers; ++place) {
        const Register reg = target[place];
        if (real(reg) == none || real(reg) == place) continue;
        if (holders_[place] == none) {
          relocate(reg, place);
          has_moved = true;
        } else {
          blocked = reg;
        }
      }
      is_done = blocked == none;
      // The moves that are left form cycles.
      if (!is_done && !has_moved) evict(blocked);
    }
    for (Register place = 0; place < real_registers; ++place) {
      if (target[place] != none && real(target[place]) == none) reload(target[place], place);
    }
    forget_saves();
  }

  /// Where paths meet, the frame may be behind on one of them.
  void forget_saves() {
    for (const Register reg : holders_) {
      if (reg != none) states_[reg].is_saved = false;
    }
  }

  void prepare_loop() {
    const auto demands = liveness_.demands(at_);
    for (int bank = 0; bank < count(demands); ++bank) {
      std::vector<Register> kept = demands[bank].outside;
      int room = count(order_[bank]) - demands[bank].temporaries;
      // What stays in memory needs a register to pass through.
      if (count(kept) > room) --room;
      for (const Register place : order_[bank]) {
        const Register reg = holders_[place];
        if (reg != none && count(kept) < room && std::ranges::count(kept, reg) == 0)
          kept.push_back(reg);
      }
      kept.resize(std::clamp(room, 0, count(kept)));
      for (const Register place : order_[bank]) {
        if (holders_[place] != none && std::ranges::count(kept, holders_[place]) == 0)
          evict(holders_[place]);
      }
      for (const Register reg : kept) {
        if (real(reg) == none) reload(reg, find_free(reg));
      }
    }
    forget_saves();
  }

  void follow_marker(const Instruction& marker) {
    switch (marker.code) {
      case Code::begin_loop:
        prepare_loop();
        regions_.push_back({holders_, at_});
        break;
      case Code::begin_if: regions_.push_back({holders_, current_loop()}); break;
      case Code::otherwise: {
        // The second arm starts as the first did, and must end as that ended.
        release_dead();
        const Holders entry = std::exchange(regions_.back().holders, holders_);
        for (const Register reg : holders_) release(reg);
        for (Register place = 0; place < real_registers; ++place) {
          if (entry[place] != none) bind(entry[place], place);
        }
        forget_saves();
        break;
      }
      default:
        if (marker.code == Code::end_if) release_dead();
        restore(regions_.back().holders, marker.code == Code::end_if);
        regions_.pop_back();
    }
    release_dead();
    outputs_.push_back({marker});
  }

  /// Gives the values in memory their places. Those that are never live together share one.
  void lay_out_frame() {
    std::vector<Register> stored;
    for (const Output& output : outputs_) {
      if (output.in_frame != none) stored.push_back(output.in_frame);
    }
    std::ranges::sort(stored, {}, [&](Register reg) { return liveness_.start(reg); });
    stored.erase(std::unique(stored.begin(), stored.end()), stored.end());
    std::vector<std::int32_t> offsets(states_.size());
    std::map<int, std::multimap<int, std::int32_t>> places;  // by size, then by when they are free
    for (const Register reg : stored) {
      const int bytes = info(reg).bytes;
      auto& own = places[bytes];
      if (!own.empty() && own.begin()->first < liveness_.start(reg)) {
        offsets[reg] = own.extract(own.begin()).mapped();
      } else {
        offsets[reg] = static_cast<std::int32_t>(round_up(function_.frame_bytes, bytes));
        function_.frame_bytes = offsets[reg] + bytes;
      }
      own.emplace(liveness_.end(reg), offsets[reg]);
    }
    Instructions& instructions = function_.instructions;
    instructions.clear();
    for (auto& [instruction, in_frame, defined] : outputs_) {
      if (in_frame != none) instruction.displacement = offsets[in_frame];
      instructions.push_back(instruction);
      if (defined == none || info(defined).is_variable || !states_[defined].is_read_from_frame)
        continue;
      instructions.push_back(transfer(Code::store, defined, none, instruction.result));
      instructions.back().displacement = offsets[defined];
    }
  }

  MachineFunction& function_;
  Liveness liveness_;
  std::array<std::vector<Register>, 3> order_;  ///< the real registers of each bank
  std::vector<State> states_;
  Holders holders_{};
  std::bitset<real_registers> locked_;  ///< those that the current instruction uses
  std::vector<Region> regions_;
  std::vector<Output> outputs_;
  int at_ = 0;
};

}  // namespace

void allocate_registers(MachineFunction& function) { Allocator(function).run(); }

}  // namespace frit::x86
