// The x86-64 emitter against the C compiler.
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <random>

#include "backends/cpu/compiler.hpp"
#include "backends/cpu/dialect.hpp"
#include "backends/cpu/object_file.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/x86/emitter.hpp"
#include "backends/cpu/x86/stages.hpp"
#include "codegen/spawned_compiler.hpp"
#include "compiler/registry.hpp"
#include "ir/arithmetic.hpp"
#include "tests/backends/cpu/random_function.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using Arrays = std::vector<std::vector<std::byte>>;

/// Inputs with the extremes of each type among plain values, and outputs of zeros.
Arrays random_arrays(unsigned seed) {
  std::mt19937_64 random(seed);
  Arrays arrays(std::size_t{2} * random_types);
  for (int id = 0; id < random_types; ++id) {
    const auto dtype = static_cast<DType>(id);
    arrays[id].resize(random_input_size * size_of(dtype));
    arrays[random_types + id].resize(random_output_size * size_of(dtype));
    for (int i = 0; i < random_input_size; ++i) {
      const auto bits = static_cast<int64_t>(random()) >> random() % 64;
      ir::Scalar element{dtype == boolean ? bits & 1 : bits};
      if (is_float(dtype)) {
        const std::array special{0.0, -0.0, 0.5, 2.5, HUGE_VAL, -HUGE_VAL, std::nan(""), 1e-40};
        element.real =
            i % 8 == 0 ? special[random() % special.size()]
                       : std::ldexp(static_cast<double>(bits), -static_cast<int>(random() % 32));
      } else if (i % 16 == 0) {
        element.integer = random() % 2 == 0 ? ir::lowest(dtype) : ir::highest(dtype);
      }
      ir::write_element(&arrays[id][i * size_of(dtype)], dtype, ir::normalize(element, dtype));
    }
  }
  return arrays;
}

Arrays run_on(const device::cpu::Code& code, const std::string& name, Arrays arrays, int64_t size) {
  std::vector<int64_t> arguments;
  for (auto& array : arrays) arguments.push_back(reinterpret_cast<std::intptr_t>(array.data()));
  arguments.push_back(size);
  code.entry(name)(arguments.data(), size % 2, nullptr);
  return arrays;
}

/// Describes the first element that differs, or is empty.
std::string difference(const Arrays& actual, const Arrays& expected) {
  for (int id = 0; id < count(actual); ++id) {
    const auto dtype = static_cast<DType>(id % random_types);
    const auto at = std::ranges::mismatch(actual[id], expected[id]).in1 - actual[id].begin();
    if (at == count(actual[id])) continue;
    const auto element = [&](const Arrays& arrays) {
      return to_string(
          ir::constant(dtype, ir::read_element(&arrays[id][at - at % size_of(dtype)], dtype)));
    };
    return fmt::format("b{}[{}] is {}, not {}", id, at / size_of(dtype), element(actual),
                       element(expected));
  }
  return "";
}

/// Legalised copies of functions.
class Legal {
 public:
  Legal(std::vector<ir::Function> functions, const passes::LoopPasses& passes)
      : functions_(std::move(functions)) {
    for (ir::Function& function : functions_) {
      for (const passes::LoopPass& pass : passes) pass.run(function);
      verify(function);
      pointers_.push_back(&function);
    }
  }
  [[nodiscard]] const std::vector<const ir::Function*>& functions() const { return pointers_; }

 private:
  std::vector<ir::Function> functions_;
  std::vector<const ir::Function*> pointers_;
};

/// With little optimisation, which takes a second for each of these functions. With none, gcc 13
/// crashes on vectors of two registers.
std::string build_plainly(const std::vector<const ir::Function*>& functions, const Target& target) {
  std::vector<std::string> command = codegen::cpu_compiler_command(target, false);
  command.insert(command.end(), {"-Og", "-shared"});
  return codegen::spawn_compiler(command, "kernels.c", codegen::print_cpu(functions, target, false),
                                 target, {"-lm"});
}

bool spills(const ir::Function& function, const Target& target) {
  x86::MachineFunction machine = x86::select_instructions(function, target.vector_bytes, false);
  x86::combine_instructions(machine);
  const int64_t locals = machine.frame_bytes;
  x86::allocate_registers(machine);
  return machine.frame_bytes > locals;
}

class Emitter : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] std::vector<ir::Function> random_functions(unsigned first, unsigned end) const {
    std::vector<ir::Function> functions;
    for (unsigned seed = first; seed < end; ++seed)
      functions.push_back(random_function(seed, target_.vector_bytes / 4, seed % 4 == 0));
    return functions;
  }

  Target target_ = target_named(GetParam());
};

/// The permissions of the page at an address, as in "r-xp".
std::string permissions_at(std::uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t begin = 0, end = 0;
  char dash = 0;
  for (std::string permissions, rest; maps >> std::hex >> begin >> dash >> end >> permissions;) {
    if (address >= begin && address < end) return permissions;
    std::getline(maps, rest);
  }
  return "";
}

TEST_P(Emitter, EncodesRandomKernelsIntoPagesThatCannotBeWritten) {
  const Legal emitted(random_functions(1000, 1060), x86::legalization(target_));
  const device::cpu::ObjectFile code(x86::emit(emitted.functions(), target_, false));
  for (const ir::Function* function : {emitted.functions().front(), emitted.functions().back()})
    EXPECT_EQ(permissions_at(reinterpret_cast<std::uintptr_t>(code.entry(function->name))), "r-xp");
}

TEST_P(Emitter, GivesTheBitsThatCGivesOnRandomKernels) {
  if (!can_run(device::cpu::host_target(1), target_.name)) GTEST_SKIP() << "needs " << target_.name;
  constexpr unsigned batch = 20;
  int spilling = 0;
  const auto [start, last] = seeds(is_full() ? 600 : 40);
  for (unsigned first = start; first <= last; first += batch) {
    const std::vector<ir::Function> functions = random_functions(first, first + batch);
    const Legal emitted(functions, x86::legalization(target_));
    const Legal printed(functions, codegen::cpu_legalization(target_));
    const device::cpu::ObjectFile ours(x86::emit(emitted.functions(), target_, false));
    const device::cpu::SharedObject oracle(build_plainly(printed.functions(), target_));
    for (const ir::Function* function : emitted.functions()) {
      spilling += spills(*function, target_) ? 1 : 0;
      for (const int64_t size : {int64_t{0}, int64_t{1}, int64_t{4}, largest_random_size}) {
        const Arrays arrays = random_arrays(first + size);
        const std::string wrong = difference(run_on(ours, function->name, arrays, size),
                                             run_on(oracle, function->name, arrays, size));
        EXPECT_EQ(wrong, "") << function->name << " with the size " << size;
        if (!wrong.empty()) break;
      }
    }
  }
  EXPECT_GE(spilling, 3);
}

INSTANTIATE_TEST_SUITE_P(, Emitter, testing::Values("x86-64-v3", "x86-64-v4"),
                         [](const auto& info) { return info.param.substr(info.param.size() - 2); });

}  // namespace
}  // namespace frit::test
