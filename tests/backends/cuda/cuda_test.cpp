// The GPU skeletons: compiled wherever NVRTC is, and compared with `reference` wherever a GPU is.
#include <gtest/gtest.h>

#include <cmath>

#include "backends/cuda/compiler.hpp"
#include "compiler/compile.hpp"
#include "compiler/registry.hpp"
#include "compiler/user_code.hpp"
#include "interpret/reference.hpp"
#include "runtime/executor.hpp"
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
  EXPECT_EQ(source_of(single).find("tf32"), std::string::npos) << "f32 must keep its accuracy";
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

TEST(CudaToolchain, CompilesWideProductsForTensorCores) {
  if (const std::string reason = missing_compiler(); !reason.empty()) GTEST_SKIP() << reason;
  Target target = target_named("sm_90");
  target.cores = 2;
  for (const char* name : {"product", "gated_layer", "conv_joined"}) {
    const auto has = [&](DType dtype, bool tf32, std::string_view text) {
      const plan::Plan plan =
          compile(gpu_case(name).build(dtype, dtype), target, {.options = {.tf32 = tf32}});
      return source_of(plan).find(text) != std::string::npos;
    };
    EXPECT_TRUE(has(f32, false, ".f32.bf16.bf16")) << name;
    EXPECT_TRUE(has(f32, true, ".f32.tf32.tf32")) << name;
    EXPECT_TRUE(has(f64, false, ".f64.f64.f64.f64")) << name;
  }
}

TEST(CudaSchedules, JoinNarrowGroupsOnHopper) {
  for (const char* name : {"conv_small_groups", "conv_groups_of_eight", "conv_many_groups"}) {
    const plan::Plan plan =
        compile(gpu_case(name).build(f16, f16), target_named("sm_90"), {.build = false});
    EXPECT_NE(source_of(plan).find("im2col"), std::string::npos) << name;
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
  check(f64, crowded());
}

TEST_P(CudaKernels, MatchReferenceInTf32) {
  for (const Target& target : {gpu_->target(), crowded()})
    check_case(gpu_case(GetParam()), f32, gpu_, target, {{.options = {.tf32 = true}}});
}

TEST_P(CudaKernels, MatchReferenceWithTheInstructionsOfSm80) {
  for (Target target : {gpu_->target(), crowded()}) {
    // The name still picks the machine code.
    target.has_warpgroup_matrices = target.has_clusters = target.overlaps_launches = false;
    check(f16, target);
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaKernels, testing::ValuesIn(case_names()), name_of_test);

class CudaSplitProducts : public CudaKernels {};

// Each odd value meets each other one in some sum, and the tiny ones also fill rows of their own.
TEST_P(CudaSplitProducts, KeepInfinitiesAndExtremeNumbers) {
  const ir::Graph graph = gpu_case(GetParam()).build(f32, f32);
  const std::vector<double> odd{INFINITY, -INFINITY,        NAN,           0,
                                1e-30,    -0x1.234568p-120, 0x1.fffffep127};
  const auto shape_of = [&](int input) {
    const ir::Shape& shape = graph.inputs[input]->shape;
    return std::vector{shape[0]->low, shape[1]->low};
  };
  std::vector<ir::Array> inputs{random_array(f32, shape_of(0), 1),
                                random_array(f32, shape_of(1), 2, 0.1)};
  const int64_t depth = inputs[0].shape[1], columns = inputs[1].shape[1];
  for (int i = 0; i < count(odd); ++i) {
    inputs[0].set(i * depth + 3, {.real = odd[i]});
    if (i + 1 < count(odd)) inputs[1].set(3 * columns + i, {.real = odd[i]});
    if (std::abs(odd[i]) >= 1) continue;
    for (int64_t k = 0; k < depth; ++k)
      inputs[0].set((count(odd) + i) * depth + k, {.real = odd[i]});
  }
  const std::vector<ir::Array> wide{converted(inputs[0], f64), converted(inputs[1], f64)};
  const ir::Array expected =
      interpret::evaluate(gpu_case(GetParam()).build(f64, f64), wide, {}).at(0);
  const plan::Plan plan = compile(graph, crowded(), {});
  const ir::Array actual =
      execute(*runtime::instantiate(plan, gpu_), *gpu_, inputs, converted(expected, f32), {});
  for (int64_t i = 0; i < expected.size(); ++i) {
    double size = 0;
    for (int64_t k = 0; k < depth; ++k)
      size +=
          std::abs(wide[0].real(i / columns * depth + k) * wide[1].real(k * columns + i % columns));
    if (std::isnan(expected.real(i))) {
      ASSERT_TRUE(std::isnan(actual.real(i))) << "element " << i;
    } else if (std::isinf(expected.real(i))) {
      ASSERT_EQ(actual.real(i), expected.real(i)) << "element " << i;
    } else {
      ASSERT_NEAR(actual.real(i), expected.real(i), 0x1p-21 * size) << "element " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaSplitProducts, testing::Values("product"), name_of_test);

class CudaTilings : public CudaKernels {};

TEST_P(CudaTilings, MatchReference) {
  std::vector<int> tilings;
  for (int tiling = 1; tiling < 48; tiling += 1 + tiling / 6) tilings.push_back(tiling);
  check(f16, gpu_->target(), tilings);
  check(f16, crowded(), tilings);
  check(f32, crowded(), tilings);
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaTilings,
                         testing::Values("product", "linear_with_residual", "deep_product",
                                         "conv_single_image", "symbolic_rows", "gated_layer"),
                         name_of_test);

}  // namespace
}  // namespace frit::test
