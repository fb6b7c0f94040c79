// The GPU skeletons: compiled wherever NVRTC is, and compared with `reference` wherever a GPU is.
#include <gtest/gtest.h>

#include "backends/cuda/compiler.hpp"
#include "compiler/compile.hpp"
#include "compiler/registry.hpp"
#include "compiler/user_code.hpp"
#include "support/error.hpp"
#include "tests/backends/cuda/cuda_cases.hpp"
#include "tests/harness/gpu_check.hpp"

namespace frit::test {
namespace {

std::string missing_compiler() {
  try {
    codegen::cuda::compiler_identity(target_named("sm_90"));
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string source_of(const plan::Plan& plan) {
  std::string source;
  for (const std::string& unit : plan.sources) source += unit;
  return source;
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const GpuCase& entry : gpu_cases()) names.push_back(entry.name);
  return names;
}

std::string name_of_test(const testing::TestParamInfo<std::string>& info) { return info.param; }

class CudaSource : public testing::TestWithParam<std::string> {};

TEST_P(CudaSource, TakesTheIntendedPath) {
  const CompileRequest one_list{.build = false, .is_part = true};  // with no size classes
  const GpuCase& entry = gpu_case(GetParam());
  const plan::Plan hopper = compile(entry.build(f16, f16), target_named("sm_90"), one_list);
  EXPECT_NE(source_of(hopper).find(entry.marker), std::string::npos);
  if (entry.launches > 0) {
    EXPECT_EQ(count(hopper.launches), entry.launches);
  }
  const plan::Plan ampere = compile(entry.build(f16, f16), target_named("sm_80"), one_list);
  EXPECT_EQ(source_of(ampere).find("mma.sync") != std::string::npos, !entry.marker.empty());
  const plan::Plan single = compile(entry.build(f32, f32), target_named("sm_90"), one_list);
  EXPECT_EQ(source_of(single).find("mma"), std::string::npos) << "f32 must not use tensor cores";
}

TEST_P(CudaSource, Compiles) {
  if (const std::string reason = missing_compiler(); !reason.empty()) GTEST_SKIP() << reason;
  for (const auto& [target, dtype] : {std::pair("sm_90", f16), {"sm_80", bf16}, {"sm_75", f32}}) {
    const plan::Plan plan =
        compile(gpu_case(GetParam()).build(dtype, dtype), target_named(target), {});
    for (const plan::Plan& list : plan::lists_of(plan)) {
      ASSERT_FALSE(list.binaries.empty());
      for (const std::string& binary : list.binaries) EXPECT_EQ(binary.substr(1, 3), "ELF");
    }
  }
}

TEST(CudaToolchain, FindsAUsersKernelInItsCubin) {
  if (const std::string reason = missing_compiler(); !reason.empty()) GTEST_SKIP() << reason;
  for (const char* name : {"sm_90", "nak-sm_90"}) {
    const auto build = [&](std::string_view code) {
      return foreign::Code(code, "put", {}, target_named(name)).build(std::nullopt);
    };
    const foreign::Binary binary = build("__global__ void put(int* x) { *x = 1; }");
    EXPECT_EQ(binary.entry, "_Z3putPi");
    EXPECT_EQ(build(binary.bytes).entry, binary.entry);
    EXPECT_THROW(build(binary.bytes.substr(0, 200)), InputError);
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaSource, testing::ValuesIn(case_names()), name_of_test);

class CudaKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      gpu_ = device::open("cuda");
    } catch (const InputError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// The GPU as if it had few multiprocessors, so that small programs get the shapes of large ones.
  [[nodiscard]] Target crowded() const {
    Target target = gpu_->target();
    target.cores = 2;
    return target;
  }

  /// Checks the plan for each of the `tilings`, at each of the case's sizes.
  void check(DType dtype, const Target& target, const std::vector<int>& tilings = {0}) {
    std::vector<CompileRequest> options;
    options.reserve(tilings.size());
    for (const int tiling : tilings) options.push_back({.choice = {.tiling = tiling}});
    check_case(gpu_case(GetParam()), dtype, gpu_, target, options);
  }

  std::shared_ptr<device::Device> gpu_;
};

TEST_P(CudaKernels, MatchReferenceInHalfPrecision) {
  check(f16, gpu_->target());
  check(f16, crowded());
  check(bf16, gpu_->target());
}

TEST_P(CudaKernels, MatchReferenceInFullPrecision) {
  check(f32, gpu_->target());
  check(f32, crowded());
  check(f64, gpu_->target());
}

TEST_P(CudaKernels, MatchReferenceWithTheInstructionsOfSm80) {
  for (Target target : {gpu_->target(), crowded()}) {
    // The name still picks the machine code.
    target.has_warpgroup_matrices = target.has_clusters = target.overlaps_launches = false;
    check(f16, target);
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaKernels, testing::ValuesIn(case_names()), name_of_test);

class CudaTilings : public CudaKernels {};

TEST_P(CudaTilings, MatchReference) {
  std::vector<int> tilings;
  for (int tiling = 1; tiling < 48; tiling += 1 + tiling / 6) tilings.push_back(tiling);
  check(f16, gpu_->target(), tilings);
  check(f16, crowded(), tilings);
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaTilings,
                         testing::Values("product", "linear_with_residual", "deep_product",
                                         "conv_single_image", "symbolic_rows"),
                         name_of_test);

}  // namespace
}  // namespace frit::test
