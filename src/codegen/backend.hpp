#pragma once

#include "codegen/toolchain.hpp"
#include "device/device.hpp"
#include "ir/kernel.hpp"
#include "passes/loop/passes.hpp"
#include "passes/passes.hpp"
#include "schedule/common/selector.hpp"
#include "target/target.hpp"

namespace frit {

/// A translation unit: the legalised functions that become one device::Module.
struct Unit {
  std::vector<const ir::Function*> functions;
  bool fast_math = false;
  std::string source;  ///< what Backend::print made of the functions, if it was asked
};

/// What a back end's compiler makes of a Unit.
struct MachineCode {
  std::string bytes;  ///< for Device::load
  /// The names of the functions that need more registers than there are, where the compiler cannot
  /// spill them to memory. If there are any, `bytes` is of no use.
  std::vector<std::string> spilled;
};

/// All that differs between kinds of device. Only the methods under "Devices" need the hardware,
/// and all may be called from several threads.
class Backend {
 public:
  virtual ~Backend() = default;
  /// The name that users give its devices, and Target::backend of its targets.
  [[nodiscard]] virtual std::string_view name() const = 0;

  // Targets.

  /// Typical processors, for compiling without the device.
  [[nodiscard]] virtual std::vector<Target> targets() const { return {}; }
  /// The target of that name, if it is this back end's. By default, one of targets().
  [[nodiscard]] virtual std::optional<Target> find_target(std::string_view name) const;
  /// Whether a processor also runs the code of another target, whose name is `compiled`.
  [[nodiscard]] virtual bool also_runs(const Target& /*processor*/,
                                       std::string_view /*compiled*/) const {
    return false;
  }
  /// Whether a plan for that target, whose code the processor may not run, is so close to its own
  /// that loading compiles it again. Other such plans are refused.
  [[nodiscard]] virtual bool recompiles(const Target& /*processor*/,
                                        std::string_view /*compiled*/) const {
    return false;
  }
  /// The target that serves as well for a program with no products of bytes or of bf16, and whose
  /// code more processors run.
  [[nodiscard]] virtual Target without_dots(const Target& processor) const { return processor; }

  // Devices.

  /// Describes each device. Refuses, with the reason, if there is none.
  [[nodiscard]] virtual std::vector<std::string> list_devices() const = 0;
  /// Refuses, with the reason, a listed device that cannot both compile and run programs. If it
  /// lacks only a compiler, it still opens, and runs plans.
  virtual void require_usable(int /*index*/) const {}
  /// `threads` is at least 1 if the back end runs_on_host(), and else 0.
  [[nodiscard]] virtual std::shared_ptr<device::Device> open(int index, int threads) const = 0;
  /// Whether its only device is the host's processor.
  [[nodiscard]] virtual bool runs_on_host() const { return false; }
  /// Whether that device, if it is there, may serve a caller who names none. Once this is false,
  /// it is so for all later ones.
  [[nodiscard]] virtual bool may_be_default(int /*index*/) const { return true; }

  // The steps of compilation, in order.

  /// The passes that choose each kernel's skeleton and tiles, and add the kernels that pack
  /// operands. They may refer to `target`. By default, those for CPUs or for GPUs, as the target
  /// is.
  [[nodiscard]] virtual passes::Pipeline schedule(const Target& target,
                                                  const schedule::Options& options) const;
  /// Runs the skeleton of a scheduled kernel.
  [[nodiscard]] virtual ir::Function lower(const ir::LocalKernel& kernel,
                                           const Target& target) const;
  /// The passes that leave a lowered function with only what `print` and `compile` can spell.
  [[nodiscard]] virtual passes::LoopPasses legalization(const Target& /*target*/,
                                                        bool /*fast_math*/) const {
    return {};
  }
  /// The unit as text.
  [[nodiscard]] virtual std::string print(const Unit& unit, const Target& target) const = 0;
  /// Whether `compile` reads Unit::source. If not, it reads the functions, and what `print` gives
  /// is only for people.
  [[nodiscard]] virtual bool compiles_source() const { return true; }
  /// A back end that runs a compiler keeps the result in the cache.
  [[nodiscard]] virtual MachineCode compile(const Unit& unit, const Target& target) const = 0;

  // Users' own kernels.

  /// What builds them for a target. By default it refuses, with the name of the user's `kernel`.
  [[nodiscard]] virtual std::unique_ptr<foreign::Toolchain> toolchain(
      const Target& target, const std::string& kernel) const;

  // Listings for people.

  /// The instructions in MachineCode::bytes. Refuses if the disassembler is not installed.
  [[nodiscard]] virtual std::string disassemble(std::string_view binary,
                                                const Target& target) const = 0;
  /// The command packets that frit would write for these launches, decoded. Empty where a driver
  /// writes them. `slots` are the values that device::Word refers to.
  [[nodiscard]] virtual std::string list_packets(const std::vector<std::string>& /*binaries*/,
                                                 const std::vector<device::Launch>& /*launches*/,
                                                 const std::vector<std::int64_t>& /*slots*/,
                                                 const Target& /*target*/) const {
    return {};
  }
};

}  // namespace frit
