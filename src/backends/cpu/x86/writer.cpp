#include "backends/cpu/x86/writer.hpp"

#include <algorithm>
#include <type_traits>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::x86 {

std::size_t Writer::Hash::operator()(const Instruction& instruction) const noexcept {
  static_assert(std::has_unique_object_representations_v<Instruction>);
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(&instruction), sizeof(instruction)});
}

Writer::Writer(int vector_bytes) : vector_bytes_(vector_bytes), scopes_(1) {
  function_.has_avx512 = vector_bytes == 64;
}

Register Writer::add_register(VirtualRegister reg, int depth) {
  if (reg.bank != Bank::vector) reg.bytes = reg.bank == Bank::integer ? 8 : 2;
  function_.registers.push_back(reg);
  facts_.push_back({.depth = depth, .serial = scopes_[depth].serial, .changes = reg.is_variable});
  return count(facts_) - 1;
}

void Writer::append(int depth, const Instruction& instruction) {
  Instructions& instructions = scopes_[depth].instructions;
  if (instruction.test >= 0) instructions.push_back(tests_[instruction.test]);
  instructions.push_back(instruction);
}

Register Writer::share(const Instruction& instruction, Bank bank, bool may_speculate) {
  int deepest = 0;
  for (const Instruction* part :
       {&instruction, instruction.test < 0 ? &instruction : &tests_[instruction.test]}) {
    for (const Register operand : part->operands) {
      if (operand == none) continue;
      if (facts_[operand].changes) return place(instruction, bank);
      deepest = std::max(deepest, facts_[operand].depth);
    }
  }
  auto& [key, result] = *shared_.try_emplace(instruction, none).first;
  if (result != none && depth(result) <= top() &&
      scopes_[depth(result)].serial == facts_[result].serial)
    return result;
  int home = top();
  for (int scope = top(); scope > deepest; --scope) {
    if (scopes_[scope].kind == Kind::conditional && !may_speculate) break;
    if (scopes_[scope].kind == Kind::loop) home = scope - 1;
  }
  Instruction defining = instruction;
  defining.result = result = add_register({bank, instruction.bytes}, home);
  facts_[result].definition = &key;
  append(home, defining);
  return result;
}

Register Writer::compute(const Instruction& instruction, Bank bank) {
  return share(instruction, bank, true);
}

Register Writer::read(const Instruction& instruction, Bank bank) {
  return share(instruction, bank, false);
}

Register Writer::place(const Instruction& instruction, Bank bank) {
  Instruction defining = instruction;
  defining.result = add_register({bank, instruction.bytes}, top());
  append(top(), defining);
  return defining.result;
}

void Writer::effect(const Instruction& instruction) { append(top(), instruction); }

Test Writer::test(const Instruction& compare, Condition condition) {
  const int number = test_numbers_.try_emplace(compare, count(tests_)).first->second;
  if (number == count(tests_)) tests_.push_back(compare);
  return {number, condition};
}

Register Writer::constant(Bank bank, std::string_view bytes) {
  Register& reg = constants_.try_emplace(std::string(bytes), none).first->second;
  if (reg != none) return reg;
  // Each bank has sizes of its own, which are powers of two.
  std::string& constants = function_.constants;
  constants.resize(round_up(count(constants), count(bytes)));
  reg = add_register({bank, static_cast<std::uint8_t>(bytes.size()), false, count(constants)}, 0);
  constants += bytes;
  return reg;
}

std::string_view Writer::bytes_of(Register reg) const {
  const VirtualRegister& info = function_.registers[reg];
  return info.constant < 0
             ? ""
             : std::string_view(function_.constants).substr(info.constant, info.bytes);
}

Register Writer::variable(Bank bank, int bytes) {
  return add_register({bank, static_cast<std::uint8_t>(bytes), true}, top());
}

void Writer::assign(Register variable, Register value) {
  const std::uint8_t bytes = function_.registers[variable].bytes;
  effect({.bytes = bytes,
          .span = bytes,
          .result = variable,
          .operands = {value, none, none, none, none}});
}

Register Writer::copy(Register source) {
  const VirtualRegister like = function_.registers[source];
  const Register result = add_register({like.bank, like.bytes}, top());
  assign(result, source);
  return result;
}

std::int32_t Writer::allocate(std::int64_t bytes, int alignment) {
  const std::int64_t offset = round_up(function_.frame_bytes, alignment);
  function_.frame_bytes = offset + bytes;
  return static_cast<std::int32_t>(offset);
}

const Instruction* Writer::definition(Register reg, Code code) const {
  const Instruction* found = reg == none ? nullptr : facts_[reg].definition;
  return found != nullptr && found->code == code ? found : nullptr;
}

void Writer::open(Kind kind) {
  scopes_.push_back({kind, ++serial_, loop_depth() + (kind == Kind::loop ? 1 : 0)});
}

Instructions Writer::close() {
  Instructions instructions = std::move(scopes_.back().instructions);
  scopes_.pop_back();
  return instructions;
}

void Writer::add(const Instructions& instructions) {
  Instructions& all = scopes_.back().instructions;
  all.insert(all.end(), instructions.begin(), instructions.end());
}

void Writer::mark(Code code, Test test) {
  effect({.code = code, .condition = test.condition, .test = test.number});
}

void Writer::branch(Test test, const Body& body, const Body& otherwise) {
  // Both arms come first, since what they move out of loops may land in front of the branch.
  open(Kind::conditional);
  body();
  const Instructions taken = close();
  open(Kind::conditional);
  if (otherwise) otherwise();
  const Instructions other = close();
  mark(Code::begin_if, test);
  add(taken);
  if (!other.empty()) mark(Code::otherwise);
  add(other);
  mark(Code::end_if);
}

void Writer::loop(Loop loop, Test enters, const std::function<Test()>& body) {
  const bool is_guarded = enters.condition != Condition::always;
  const Register counter = loop.counter;
  const Facts outside = facts_[counter];
  open(is_guarded ? Kind::conditional : Kind::plain);
  open(Kind::loop);
  facts_[counter] = {.depth = top(), .serial = serial_};
  loops_.push_back(std::move(loop));
  const Test repeats = body();
  loop = std::move(loops_.back());
  loops_.pop_back();
  facts_[counter] = outside;
  for (const Loop::Follower& follower : loop.followers) {
    effect({.code = Code::add,
            .result = follower.variable,
            .operands = {follower.variable, none, none, none, none},
            .immediate = follower.stride});
  }
  const Instructions inside = close();
  for (const Loop::Follower& follower : loop.followers) assign(follower.variable, follower.start);
  mark(Code::begin_loop);
  add(inside);
  mark(Code::end_loop, repeats);
  const Instructions whole = close();
  if (is_guarded) mark(Code::begin_if, enters);
  add(whole);
  if (is_guarded) mark(Code::end_if);
}

Register Writer::follower(Register start, std::int64_t stride) {
  Loop& loop = loops_.back();
  for (const Loop::Follower& follower : loop.followers) {
    if (follower.start == start && follower.stride == stride) return follower.variable;
  }
  const Register reg = variable(Bank::integer, 8);
  facts_[reg] = facts_[loop.counter];
  loop.followers.push_back({start, reg, stride});
  return reg;
}

MachineFunction Writer::finish(std::string name) {
  FRIT_ASSERT(scopes_.size() == 1);
  function_.name = std::move(name);
  function_.instructions = std::move(scopes_[0].instructions);
  return std::move(function_);
}

}  // namespace frit::x86
