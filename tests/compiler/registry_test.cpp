#include "compiler/registry.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

TEST(Registry, FindsTheBackEndOfEachKindOfTarget) {
  for (const auto& [name, backend] : {std::pair("portable", "cpu"),
                                      {"aarch64", "cpu"},
                                      {"lvp", "lvp"},
                                      {"sm_90", "cuda"},
                                      {"nak-sm_90", "nak"},
                                      {"sm_121", "cuda"},
                                      {"gfx942", "amd"},
                                      {"gfx1151", "amd"},
                                      {"vulkan-b256-s32-m16-k64-d14-p8x16x16", "vulkan"},
                                      {"a630", "adreno"},
                                      {"opencl", "opencl"},
                                      {"opencl-b256-k48", "opencl"},
                                      {"vulkan", "vulkan"},
                                      {"vulkan-b256-s32-m16-k48-d2-f64", "vulkan"}}) {
    const Target target = target_named(name);
    EXPECT_EQ(target.name, name);
    EXPECT_EQ(backend_for(target).name(), backend);
  }
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "nak-sm_80",
                      refusal_of([] { target_named("nak-a630"); }));
}

TEST(Registry, KnowsWhichCodeAProcessorRuns) {
  const auto runs = [](const char* processor, const char* compiled) {
    return can_run(target_named(processor), compiled);
  };
  EXPECT_TRUE(runs("x86-64-v4", "x86-64-v3") && runs("aarch64", "portable"));
  EXPECT_FALSE(runs("x86-64-v3", "x86-64-v4") || runs("lvp", "portable") ||
               runs("x86-64-v3", "lvp"));
  EXPECT_TRUE(runs("sm_89", "sm_80") && runs("nak-sm_89", "nak-sm_86"));
  EXPECT_FALSE(runs("sm_80", "sm_86") || runs("sm_90", "sm_80") || runs("sm_90", "nak-sm_90"));
  EXPECT_FALSE(runs("sm_87", "sm_80") || runs("sm_89", "sm_87") || runs("nak-sm_87", "nak-sm_86"));
  EXPECT_TRUE(runs("gfx1100", "gfx1100") && runs("vulkan-b256-s32-m16-k48-d2-f64", "vulkan"));
  EXPECT_FALSE(runs("gfx1101", "gfx1100") || runs("vulkan", "opencl"));
}

}  // namespace

}  // namespace frit::test
