// Code objects for AMD GPUs, which need clang and no GPU.
#include "backends/amd/code_object.hpp"
#include "backends/amd/compiler.hpp"
#include "compiler/compile.hpp"
#include "compiler/registry.hpp"
#include "tests/backends/cuda/cuda_cases.hpp"
#include "tests/harness/harness.hpp"
#include "tests/harness/random_graph.hpp"

namespace frit::test {
namespace {

using device::amd::CodeObject;
using testing::IsSubstring;

class AmdSource : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string refusal = refusal_of([] { codegen::hip::find_llvm_program("clang"); });
    if (refusal == refusal_of([] {})) return;
    if (std::getenv("CI") != nullptr) FAIL() << refusal;
    GTEST_SKIP() << "clang-19 is missing; run ./dev setup";
  }

  /// Checks that each launch finds its kernel, and returns the plan.
  static plan::Plan built(const ir::Graph& graph) {
    plan::Plan plan = compile(graph, target_named(GetParam()), {});
    for (const device::Launch& launch : plan.launches) {
      const CodeObject code(plan.binaries.at(launch.module), GetParam());
      EXPECT_EQ(code.kernel(launch.function).parameter_sizes().size(), launch.arguments.size());
      EXPECT_FALSE(code.has_relocations);
    }
    return plan;
  }

  static std::string source_of_fill() {
    return "extern \"C\" __global__ void fill(int* x) { *x = 1; }";
  }
};

TEST_P(AmdSource, EverySkeletonCompiles) {
  std::string kernels;
  const auto add = [&](const ir::Graph& graph) {
    for (const plan::KernelInfo& kernel : built(graph).kernels) kernels += kernel.name + " ";
  };
  for (const char* name : {"odd_product", "attention_narrow", "softmax_odd", "running_maximum"})
    add(gpu_case(name).build(f32, f32));
  for (unsigned seed = 0; seed < 3; ++seed) add(random_stencil(seed, false));
  for (const char* skeleton : {"map", "stencil", "reduce", "ordered", "contraction", "attention"})
    EXPECT_PRED_FORMAT2(IsSubstring, skeleton, kernels);
  if (!is_full()) return;
  for (const GpuCase& entry : gpu_cases()) {
    for (const DType dtype : {f16, bf16, f32, f64}) built(entry.build(dtype, dtype));
  }
}

TEST_P(AmdSource, OnlyHalfProductsUseMatrixInstructions) {
  const char* instruction =
      GetParam().starts_with("gfx9") ? "v_mfma_f32_16x16x16" : "v_wmma_f32_16x16x16";
  for (const DType dtype : {f16, bf16, f32}) {
    const Target target = target_named(GetParam());
    std::string listing;
    for (const std::string& binary : built(gpu_case("odd_product").build(dtype, dtype)).binaries)
      listing += backend_for(target).disassemble(binary, target);
    EXPECT_EQ(listing.find(instruction) != std::string::npos, dtype != f32) << name_of(dtype);
  }
}

TEST_P(AmdSource, WrongAndDamagedCodeObjectsAreRefused) {
  const std::string binary =
      codegen::hip::compile_users(source_of_fill(), target_named(GetParam()));
  const auto refusal = [](const std::string& bytes, const std::string& target) {
    return refusal_of([&] { (void)CodeObject(bytes, target).kernel("fill"); });
  };
  EXPECT_PRED_FORMAT2(IsSubstring, "compiled for '" + GetParam(), refusal(binary, "gfx1030"));
  EXPECT_PRED_FORMAT2(IsSubstring, "not a linked code object", refusal("text", GetParam()));
  for (std::size_t size = 0; size < binary.size() / 2; size += 61)
    EXPECT_NE(refusal(binary.substr(0, size), GetParam()), refusal(binary, GetParam())) << size;
  // A changed byte is harmless or refused; any other exception fails the test.
  int refused = 0;
  for (std::size_t place = 0; place < binary.size(); ++place) {
    std::string damaged = binary;
    damaged[place] = static_cast<char>(damaged[place] ^ 0xc3);
    if (refusal(damaged, GetParam()) != refusal_of([] {})) ++refused;
  }
  EXPECT_GT(refused, 100);
}

INSTANTIATE_TEST_SUITE_P(, AmdSource, testing::Values("gfx1100", "gfx1201", "gfx90a", "gfx942"),
                         OnDevice::name_of_case);

}  // namespace
}  // namespace frit::test
