// Control flow, within a wave and between those of a group.
#include "adreno/ir3/wave.hpp"

#include <algorithm>

#include "adreno/scheduler.hpp"

namespace simulator::adreno::ir3 {
namespace {

constexpr u32 no_register = 0xfc;
/// Stands for the seconds after which the kernel takes the GPU for hung.
constexpr u64 most_steps = u64{1} << 26;

}  // namespace

void Wave::start(Shader& shader, SharedMemory& shared, const std::array<u32, 3>& group,
                 u32 number) {
  shader_ = &shader;
  shared_ = &shared;
  number_ = number;
  next_ = 0;
  steps_ = 0;
  const auto& [width, height, depth] = shader.threads;
  const u32 count = std::min(lanes, width * height * depth - number * lanes);
  running_ = ~Mask{0} >> (lanes - count);
  enabled_ = ~Mask{0};
  parked_.clear();
  private_.assign(std::size_t{lanes} * shader.private_bytes, std::byte{0xff});
  registers_.reset(shader.program->full_registers);
  for (u32 d = 0, below = 1; d < 3; below *= shader.threads[d++]) {
    Lanes ids;
    ids.fill(group[d]);
    if (shader.group_register != no_register)
      registers_.write(shader.group_register + d, false, 1, ids);
    if (shader.thread_register == no_register) continue;
    ids.fill(0);
    for (u32 lane = 0; lane < lanes && shader.threads[d] > 1; ++lane)
      ids[lane] = (number * lanes + lane) / below % shader.threads[d];
    registers_.write(shader.thread_register + d, false, running_, ids);
  }
}

bool Wave::run() {
  const std::vector<Instruction>& code = shader_->program->instructions;
  for (;;) {
    if (static_cast<u64>(next_) >= code.size()) reject("a wave runs out of its code");
    if (++steps_ > most_steps) throw Hang();
    const Instruction& in = code[next_];
    if (!parked_.empty() && parked_.back().address == next_) {
      if (!in.joins) reject("threads wait at an instruction that does not let them join");
      running_ |= parked_.back().threads;
      parked_.pop_back();
    }
    ++next_;
    if (in.waits_for_memory) registers_.await(Registers::memory);
    if (in.waits_for_units) registers_.await(Registers::unit);
    switch (in.action) {
      case Action::nop:
      case Action::fence:
      case Action::leave_preamble: break;
      case Action::compute: compute(in); break;
      case Action::move:
      case Action::shuffle: move(in); break;
      case Action::sample: sample(in); break;
      case Action::store_image: store_pixels(in); break;
      case Action::store_constant: store_constants(in); break;
      case Action::end:
      case Action::barrier:
        if (!parked_.empty()) reject("only some threads of a wave reach '{}'", in.name);
        return in.action == Action::end;
      default: in.category == 0 ? flow(in) : transfer(in);
    }
  }
}

Mask Wave::truth_of(const Operand& predicate) {
  Lanes room;
  const Lanes& values = registers_.read(predicate.value, false, running_, room);
  Mask mask = 0;
  for (u32 lane = 0; lane < lanes; ++lane) mask |= Mask{values[lane] & 1} << lane;
  return predicate.negated ? ~mask : mask;
}

void Wave::flow(const Instruction& in) {
  const auto holds = [&](int source) { return truth_of(in.sources[source]) & running_; };
  const auto together = [&](bool jumps) { branch(in, jumps ? running_ : 0); };
  const Operand first{Operand::reg, first_predicate};
  switch (in.action) {
    case Action::jump: return together(true);
    case Action::branch: return branch(in, holds(0));
    case Action::branch_or: return branch(in, holds(0) | holds(1));
    case Action::branch_and: return branch(in, holds(0) & holds(1));
    case Action::branch_any: return together(holds(0) != 0);
    case Action::branch_all: return together(holds(0) == running_);
    case Action::elect: return branch(in, running_ & (running_ - 1));
    case Action::enter_preamble:
      together(shader_->has_run_preamble);
      shader_->has_run_preamble = true;
      return;
    case Action::predicate_true: enabled_ = truth_of(first); return;
    case Action::predicate_false: enabled_ = ~truth_of(first); return;
    default: enabled_ = ~Mask{0};
  }
}

void Wave::park(i64 address, Mask threads) {
  if (threads == 0) return;
  const auto place = std::ranges::lower_bound(parked_, address, std::greater(), &Parked::address);
  if (place != parked_.end() && place->address == address) {
    place->threads |= threads;
  } else {
    parked_.insert(place, {address, threads});
  }
}

void Wave::branch(const Instruction& in, Mask taken) {
  if (taken == 0) return;
  park(next_ - 1 + in.offset, taken);
  park(next_, running_ & ~taken);
  next_ = parked_.back().address;
  running_ = parked_.back().threads;
  parked_.pop_back();
  if (parked_.size() > shader_->branch_stack)
    reject("the branch stack of {} entries overflows", shader_->branch_stack);
}

void run(Shader& shader) {
  static auto& waves = *new std::array<Wave, 16>();
  static auto& shared = *new SharedMemory();
  const auto& [width, height, depth] = shader.groups;
  const u32 count = (shader.threads[0] * shader.threads[1] * shader.threads[2] + lanes - 1) / lanes;
  for (u64 group = u64{width} * height * depth; group-- > 0;) {
    const std::array place{static_cast<u32>(group % width),
                           static_cast<u32>(group / width % height),
                           static_cast<u32>(group / width / height)};
    shared.start_group(shader.shared_bytes);
    for (u32 number = 0; number < count; ++number)
      waves[number].start(shader, shared, place, number);
    for (u32 ended = 0; ended < count; shared.pass_barrier()) {
      for (u32 number = count; number-- > 0;) ended += waves[number].run() ? 1 : 0;
      if (ended != 0 && ended != count) reject("a wave ends while another waits at a barrier");
    }
  }
}

}  // namespace simulator::adreno::ir3
