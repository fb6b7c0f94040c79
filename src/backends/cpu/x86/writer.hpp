#pragma once

#include <functional>
#include <string_view>
#include <unordered_map>

#include "backends/cpu/x86/machine.hpp"

namespace frit::x86 {

/// The outcome of a comparison of integers, or always true.
struct Test {
  int number = -1;
  Condition condition = Condition::always;
};

/// Collects the instructions of a function. One without effects is written only once, and in front
/// of the outermost loop that does not change its operands.
class Writer {
 public:
  explicit Writer(int vector_bytes);

  [[nodiscard]] int vector_bytes() const { return vector_bytes_; }
  [[nodiscard]] bool has_avx512() const { return function_.has_avx512; }

  /// An instruction that may run early, or when its result is not needed.
  Register compute(const Instruction& instruction, Bank bank);
  /// A load from memory that never changes. It runs early only if it would have run anyway.
  Register read(const Instruction& instruction, Bank bank);
  /// An instruction that runs just here.
  Register place(const Instruction& instruction, Bank bank);
  /// Likewise, with no result or with a variable as its result.
  void effect(const Instruction& instruction);
  Test test(const Instruction& compare, Condition condition);

  Register constant(Bank bank, std::string_view bytes);
  /// The bytes of a constant, or none.
  [[nodiscard]] std::string_view bytes_of(Register reg) const;
  Register variable(Bank bank, int bytes);
  void assign(Register variable, Register value);
  /// The value that a register has now, in a new one.
  Register copy(Register source);
  [[nodiscard]] bool is_variable(Register reg) const { return facts_[reg].changes; }
  /// The offset of new memory in the stack frame.
  std::int32_t allocate(std::int64_t bytes, int alignment);

  /// What `compute` or `read` defined a register by, if that has the code.
  [[nodiscard]] const Instruction* definition(Register reg, Code code) const;
  /// How deeply a register's definition is nested, in all scopes or in loops alone.
  [[nodiscard]] int depth(Register reg) const { return facts_[reg].depth; }
  [[nodiscard]] int loop_depth(Register reg) const { return scopes_[depth(reg)].loops; }
  [[nodiscard]] int loop_depth() const { return scopes_.back().loops; }

  using Body = std::function<void()>;
  void branch(Test test, const Body& body, const Body& otherwise = nullptr);

  struct Loop {
    Register counter = none;  ///< a variable, which has its first value
    Register begin = none;    ///< that value, unless it is 0
    std::int64_t step = 0;    ///< or 0 if it is not known
    bool is_innermost = false;
    /// Variables that advance with the counter: the register that each starts from, and its stride.
    struct Follower {
      Register start, variable;
      std::int64_t stride;
    };
    std::vector<Follower> followers;
  };
  /// If `enters` holds, runs `body` until the test that it returns fails. The body advances the
  /// counter last.
  void loop(Loop loop, Test enters, const std::function<Test()>& body);
  /// The innermost loop that is being written, or null.
  [[nodiscard]] const Loop* current_loop() const {
    return loops_.empty() ? nullptr : &loops_.back();
  }
  /// A register that is `start` in that loop's first trip, and `stride` more in each later one.
  Register follower(Register start, std::int64_t stride);

  MachineFunction finish(std::string name);

 private:
  enum class Kind : std::uint8_t { plain, conditional, loop };
  struct Scope {
    Kind kind = Kind::plain;
    int serial = 0, loops = 0;
    Instructions instructions;
  };
  struct Facts {
    int depth = 0, serial = 0;  ///< of the scope that defines it
    bool changes = false;       ///< whether two reads may differ
    const Instruction* definition = nullptr;
  };
  struct Hash {
    std::size_t operator()(const Instruction& instruction) const noexcept;
  };

  Register add_register(VirtualRegister reg, int depth);
  Register share(const Instruction& instruction, Bank bank, bool may_speculate);
  void append(int depth, const Instruction& instruction);
  void open(Kind kind);
  Instructions close();
  void add(const Instructions& instructions);
  void mark(Code code, Test test = {});
  [[nodiscard]] int top() const { return static_cast<int>(scopes_.size()) - 1; }

  int vector_bytes_;
  MachineFunction function_;
  std::vector<Facts> facts_;
  std::vector<Scope> scopes_;
  std::vector<Loop> loops_;
  int serial_ = 0;
  std::unordered_map<Instruction, Register, Hash> shared_;
  Instructions tests_;
  std::unordered_map<Instruction, int, Hash> test_numbers_;
  std::unordered_map<std::string, Register> constants_;
};

}  // namespace frit::x86
