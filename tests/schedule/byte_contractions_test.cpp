// Contractions of 8-bit integers and floats, on each way that a GPU has to run them.
#include <algorithm>

#include "api/access.hpp"
#include "backends/amd/compiler.hpp"
#include "backends/cuda/compiler.hpp"
#include "backends/vulkan/processor.hpp"
#include "codegen/backend.hpp"
#include "compiler/registry.hpp"
#include "tests/harness/harness.hpp"
#include "tests/schedule/byte_cases.hpp"

namespace frit::test {
namespace {

std::vector<std::string> byte_case_names() {
  std::vector<std::string> names;
  for (const ByteCase& entry : byte_cases()) names.push_back(entry.name);
  return names;
}

std::vector<CompileRequest> with_tilings(const std::vector<int>& tilings) {
  std::vector<CompileRequest> requests;
  requests.reserve(tilings.size());
  for (const int tiling : tilings) requests.push_back({.choice = {.tiling = tiling}});
  return requests;
}

bool mentions(const std::vector<std::string>& texts, std::string_view word) {
  return std::ranges::any_of(texts,
                             [&](const std::string& text) { return text.find(word) != text.npos; });
}

class ByteSource : public testing::TestWithParam<std::string> {};

TEST_P(ByteSource, TakesTheIntendedPath) {
  const ByteCase& entry = byte_case(GetParam());
  const auto plan_for = [&](const char* target, DType left, DType right) {
    return compile(entry.build(left, right), target_named(target),
                   {.build = false, .is_part = true});
  };
  const bool has_tiles = entry.launches > 0;
  const plan::Plan hopper = plan_for("sm_90", u8, i8);
  EXPECT_EQ(mentions(hopper.sources, "k32.s32.u8.s8"), has_tiles);
  EXPECT_EQ(count(hopper.launches), std::max(entry.launches, 1));
  EXPECT_EQ(mentions(plan_for("sm_80", i8, i8).sources, "row.col.s32.s8.s8"), has_tiles);
  EXPECT_EQ(mentions(plan_for("sm_75", u8, i8).sources, "= dot_u8_i8("), has_tiles);
  EXPECT_EQ(mentions(plan_for("sm_90", f8_e4m3, f8_e5m2).sources, "k32.f32.e4m3.e5m2"), has_tiles);
  EXPECT_EQ(mentions(plan_for("sm_89", f8_e5m2, f8_e4m3).sources, "col.f32.e5m2.e4m3"), has_tiles);
  EXPECT_EQ(mentions(plan_for("sm_80", f8_e4m3, f8_e4m3).sources, "col.f32.f16.f16"), has_tiles);
}

INSTANTIATE_TEST_SUITE_P(, ByteSource, testing::ValuesIn(byte_case_names()),
                         OnDevice::name_of_case);

TEST(ByteCode, CompilesForEachGenerationOfNvidia) {
  const std::string refusal =
      refusal_of([] { codegen::cuda::compiler_identity(target_named("sm_90")); });
  if (refusal != refusal_of([] {})) GTEST_SKIP() << refusal;
  for (const char* target : {"sm_75", "sm_89", "sm_90", "sm_120"}) {
    for (const auto& [left, right] : {std::pair(u8, i8), {f8_e4m3, f8_e5m2}}) {
      const plan::Plan plan =
          compile(byte_case("conv").build(left, right), target_named(target), {});
      EXPECT_EQ(plan.binaries.at(0).substr(1, 3), "ELF");
    }
  }
}

TEST(ByteCode, HasTheDotProductsOfEachGenerationOfAmd) {
  const std::string refusal = refusal_of([] { codegen::hip::find_llvm_program("clang"); });
  if (refusal != refusal_of([] {})) GTEST_SKIP() << refusal;
  const auto has = [](const char* name, DType left, DType right, const char* instruction) {
    const Target target = target_named(name);
    std::vector<std::string> listings;
    for (const std::string& binary :
         compile(byte_case("odd_product").build(left, right), target, {}).binaries)
      listings.push_back(backend_for(target).disassemble(binary, target));
    return mentions(listings, instruction);
  };
  EXPECT_TRUE(has("gfx1100", u8, i8, "v_dot4_i32_iu8"));
  EXPECT_TRUE(has("gfx1201", i8, i8, "v_dot4_i32_iu8"));
  EXPECT_TRUE(has("gfx90a", i8, i8, "_i32_i8"));
  EXPECT_TRUE(has("gfx942", u8, u8, "v_dot4_u32_u8"));
}

class ByteContractions : public OnDevice {
 protected:
  void check(const std::string& name, DType left, DType right, const Target& target,
             const std::vector<CompileRequest>& options = {{}}) const {
    check_exactly(byte_case(name), left, right, api::Access::backend(device()), target, options);
  }
  [[nodiscard]] const Target& own() const { return api::Access::backend(device())->target(); }

  /// Every case, or in a brief run these.
  [[nodiscard]] std::vector<std::string> cases(std::vector<std::string> few) const {
    return is_brief() || is_simulated() ? std::move(few) : byte_case_names();
  }

  /// The device with dot products, which some drivers have and only imitate, and no matrices.
  [[nodiscard]] std::optional<Target> with_dots() const {
    Target target = own();
    target.has_byte_matrices = false;
    const std::string name = device().name();
    if (target.backend == "opencl" ||
        (target.backend == "vulkan" &&
         device::vulkan::processors()
             .at(std::stoi(name.substr(name.find(':') + 1)))
             .extensions.contains(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)))
      target.byte_dots = ByteDots::any;
    return target.byte_dots == ByteDots::none ? std::nullopt : std::optional(target);
  }
};

TEST_P(ByteContractions, IntegersMatchTheReference) {
  for (const std::string& name : cases({"odd_product", "conv_of_picture", "vector_times_weights"}))
    check(name, u8, i8, own());
}

TEST_P(ByteContractions, EachPairOfSignsMatchesTheReference) {
  for (const auto& [left, right] : {std::pair(i8, i8), {i8, u8}, {u8, u8}}) {
    check("odd_product", left, right, own());
    if (!is_brief() && !is_simulated()) check("wrapping_product", left, right, own());
  }
}

TEST_P(ByteContractions, FloatsMatchTheReference) {
  for (const std::string& name : cases({"odd_product", "conv_channels_first"}))
    check(name, f8_e4m3, f8_e4m3, own());
  for (const char* name : {"transposed_product", "vector_times_weights"}) {
    check(name, f8_e5m2, f8_e4m3, own());
    check(name, f8_e4m3, f8_e5m2, own());
  }
}

TEST_P(ByteContractions, DotProductsMatchTheReference) {
  const std::optional<Target> target = with_dots();
  if (!target) GTEST_SKIP() << "the device has no dot products";
  for (const std::string& name : cases({"batched_product", "conv_channels_first", "open_depth"}))
    check(name, u8, i8, *target);
  for (const auto& [left, right] : {std::pair(i8, i8), {i8, u8}, {u8, u8}})
    check("transposed_product", left, right, *target);
  if (!is_brief()) check("product", i8, i8, *target, with_tilings({0, 1, 2, 3, 4, 5, 6}));
}

TEST_P(ByteContractions, WarpsMatchTheReference) {
  if (!own().has_warpgroup_matrices) GTEST_SKIP() << "the other tests cover what the device has";
  Target target = own();
  target.has_warpgroup_matrices = target.has_clusters = target.overlaps_launches = false;
  for (const std::string& name : byte_case_names()) {
    target.cores = target.cores == 2 ? own().cores : 2;
    check(name, u8, i8, target);
    check(name, f8_e4m3, f8_e5m2, target);
  }
  target.has_fp8_matrices = false;
  for (const char* name : {"odd_product", "conv"}) check(name, f8_e4m3, f8_e5m2, target);
}

class ByteTilings : public testing::TestWithParam<std::string> {};

TEST_P(ByteTilings, MatchTheReferenceOnCuda) {
  std::shared_ptr<device::Device> gpu;
  const std::string refusal = refusal_of([&] { gpu = device::open("cuda"); });
  if (!gpu) GTEST_SKIP() << refusal;
  const std::vector<CompileRequest> requests = with_tilings({0, 1, 2, 4, 7, 11, 16, 23, 32});
  Target crowded = gpu->target();
  crowded.cores = 2;
  for (const Target& target : {gpu->target(), crowded}) {
    check_exactly(byte_case(GetParam()), u8, i8, gpu, target, requests);
    check_exactly(byte_case(GetParam()), f8_e4m3, f8_e4m3, gpu, target, requests);
  }
}

INSTANTIATE_TEST_SUITE_P(, ByteTilings,
                         testing::Values("product_by_transposed", "linear_with_residual",
                                         "deep_product", "conv", "conv_strided"),
                         OnDevice::name_of_case);

std::vector<std::string> gpu_device_names() {
  std::vector<std::string> names = compiled_device_names();
  std::erase_if(names, [](const std::string& name) { return name.starts_with("cpu"); });
  return names;
}

FRIT_TEST_ON(ByteContractions, gpu_device_names());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ByteContractions);

}  // namespace
}  // namespace frit::test
