// Sets waves up from COMPUTE_PGM_RSRC1 and RSRC2, and runs them.
#include "amd/rdna3/shader.hpp"

#include <algorithm>

#include "amd/rdna3/program.hpp"
#include "amd/rdna3/wave.hpp"

namespace simulator::amd {
namespace {

using Position = std::array<u32, 3>;

constexpr u32 most_threads = 1024;
constexpr u32 lds_granule = 512;
constexpr u32 most_lds_bytes = 65536;
constexpr u32 scratch_granule = 256;

void run_to_barrier(Wave& wave) {
  while (wave.state == Wave::running) {
    const Instruction& instruction = *wave.next;
    wave.next = instruction.next;
    instruction.run(wave, instruction);
    if (!wave.is_wide || !instruction.by_halves) continue;
    wave.half = 1;
    instruction.run(wave, instruction);
    wave.half = 0;
  }
}

}  // namespace

struct Shader::State {
  Program& program_for(const Launch& launch) {
    constexpr std::size_t most_programs = 512;
    const u64 key = launch.entry | (launch.wave32 ? 1 : 0);
    if (programs.size() > most_programs) programs.clear();
    std::unique_ptr<Program>& program = programs[key];
    if (!program || !program->is_current())
      program = std::make_unique<Program>(port, launch.entry, launch.wave32);
    return *program;
  }

  /// Hardware may use any of the slots, so all must be there.
  void check_scratch(const Launch& launch, u32 waves_per_group) {
    const u64 slots = u64{field(launch.tmpring_size, 11, 0)} * shader_engines;
    const u64 stride = u64{field(launch.tmpring_size, 26, 12)} * scratch_granule;
    if (stride == 0 || slots < u64{waves_per_group} * shader_engines)
      reject("COMPUTE_TMPRING_SIZE has no room for a group's scratch memory");
    port.direct(launch.scratch, slots * stride, true);
  }

  void start(Wave& wave, const Launch& launch, const Position& group, const Position& size) {
    const u32 width = launch.wave32 ? 32 : 64;
    wave.state = Wave::running;
    wave.is_wide = !launch.wave32;
    wave.flushes_f32 = field(launch.rsrc1, 17, 16) != 3;
    wave.scalars.fill(poison);
    u32 next = field(launch.rsrc2, 5, 1);
    std::copy_n(launch.user_data.begin(), next, wave.scalars.begin());
    for (int d = 0; d < 3; ++d) {
      if (bit(launch.rsrc2, 7 + d)) wave.scalars[next++] = group[d];
    }
    Lanes<u32> poisoned;
    poisoned.fill(poison);
    wave.vectors.assign(std::size_t{width} / lanes * wave.vector_count, poisoned);
    const u32 dimensions = field(launch.rsrc2, 12, 11);
    u64 active = 0;
    for (u32 lane = 0; lane < width; ++lane) {
      const u32 thread = wave.number * width + lane;
      if (thread >= size[0] * size[1] * size[2]) break;
      const u32 y = dimensions > 0 ? thread / size[0] % size[1] : 0;
      const u32 z = dimensions > 1 ? thread / size[0] / size[1] : 0;
      wave.vectors[lane / lanes * wave.vector_count][lane % lanes] =
          thread % size[0] | y << 10 | z << 20;
      active |= u64{1} << lane;
    }
    wave.scalars[exec] = static_cast<u32>(active);
    wave.scalars[exec + 1] = static_cast<u32>(active >> 32);
    const u32 stride =
        bit(launch.rsrc2, 0) ? field(launch.tmpring_size, 26, 12) * scratch_granule : 0;
    wave.scratch = launch.scratch + u64{stride} * wave.number;
    wave.scratch_bytes = stride / width;
  }

  void run_group(const Launch& launch, const Instruction* entry, const Position& group) {
    Position size;
    for (int d = 0; d < 3; ++d)
      size[d] = std::min<u64>(launch.block[d], launch.threads[d] - u64{group[d]} * launch.block[d]);
    const u32 width = launch.wave32 ? 32 : 64;
    const auto used = std::span(waves).first((size[0] * size[1] * size[2] + width - 1) / width);
    shared.reset(field(launch.rsrc2, 23, 15) * lds_granule);
    for (Wave& wave : used) {
      start(wave, launch, group, size);
      wave.next = entry;
    }
    for (bool any_waits = true; any_waits; shared.pass_barrier()) {
      any_waits = false;
      for (Wave& wave : used) {
        if (wave.state == Wave::at_barrier) wave.state = Wave::running;
        run_to_barrier(wave);
        any_waits = any_waits || wave.state == Wave::at_barrier;
      }
    }
    if (is_stopping) throw Stopped{};
  }

  Port& port;
  const std::atomic<bool>& is_stopping;
  std::unordered_map<u64, std::unique_ptr<Program>> programs;
  SharedMemory shared;
  std::array<Wave, most_threads / lanes> waves;
  std::atomic<i64>& dispatches = counter("dispatches");
};

Shader::Shader(Port& port, const std::atomic<bool>& is_stopping)
    : state_(new State{port, is_stopping}) {}
Shader::~Shader() = default;

void Shader::run(const Launch& launch) {
  const u32 threads = launch.block[0] * launch.block[1] * launch.block[2];
  const u32 width = launch.wave32 ? 32 : 64;
  if (threads == 0 || threads > most_threads) reject("a group has {} threads", threads);
  if (field(launch.rsrc2, 23, 15) * lds_granule > most_lds_bytes)
    reject("a group asks for more than 64 KiB of shared memory");
  if (field(launch.rsrc2, 5, 1) > launch.user_data.size() || bit(launch.rsrc2, 10))
    reject("unknown value {:#x} of RSRC2", launch.rsrc2);
  if (field(launch.rsrc1, 15, 12) != 0 || field(launch.rsrc1, 19, 18) != 3)
    reject("unknown float mode in RSRC1 {:#x}", launch.rsrc1);
  if (bit(launch.rsrc2, 0)) state_->check_scratch(launch, (threads + width - 1) / width);

  state_->port.begin_dispatch();
  ++state_->dispatches;
  Program& program = state_->program_for(launch);
  const int vectors = static_cast<int>(field(launch.rsrc1, 5, 0) + 1) * (launch.wave32 ? 8 : 4);
  program.limit_vectors(vectors);
  const Instruction* entry = program.at(launch.entry);
  int number = 0;
  for (Wave& wave : state_->waves) {
    wave.number = number++;
    wave.vector_count = vectors;
    wave.port = &state_->port;
    wave.program = &program;
    wave.shared = &state_->shared;
    wave.is_stopping = &state_->is_stopping;
  }
  const auto groups = [&](int d) {
    return static_cast<u32>((launch.threads[d] + launch.block[d] - 1) / launch.block[d]);
  };
  // Backwards, so that no test passes because groups happen to run in order.
  for (u32 z = groups(2); z-- > 0;) {
    for (u32 y = groups(1); y-- > 0;) {
      for (u32 x = groups(0); x-- > 0;) state_->run_group(launch, entry, {x, y, z});
    }
  }
}

}  // namespace simulator::amd
