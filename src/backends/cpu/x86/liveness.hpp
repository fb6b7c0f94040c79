#pragma once

#include <span>

#include "backends/cpu/x86/machine.hpp"

namespace frit::x86 {

/// Where each virtual register is needed. A position counts instructions.
class Liveness {
 public:
  explicit Liveness(const MachineFunction& function);

  /// The first write, or -1 for a constant.
  [[nodiscard]] int start(Register reg) const { return starts_[reg]; }
  /// The last use or, if a loop repeats that without the first write, the end of the loop.
  [[nodiscard]] int end(Register reg) const { return ends_[reg]; }
  /// The reads and writes, in order.
  [[nodiscard]] std::span<const int> uses(Register reg) const {
    return {uses_.data() + first_uses_[reg], uses_.data() + first_uses_[reg + 1]};
  }
  /// The position of the `end_loop` that belongs to a `begin_loop`.
  [[nodiscard]] int loop_end(int begin) const { return loop_ends_[begin]; }

  /// What a loop needs of one bank.
  struct Demand {
    int temporaries = 0;            ///< the most registers that its own values need at once
    std::vector<Register> outside;  ///< the earlier values that it uses, the most used first
  };
  [[nodiscard]] std::array<Demand, 3> demands(int begin) const;

 private:
  const MachineFunction& function_;
  std::vector<int> starts_, ends_, first_uses_, uses_, loop_ends_;
};

}  // namespace frit::x86
