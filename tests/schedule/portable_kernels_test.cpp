// The GPU skeletons on OpenCL, Vulkan and NAK, in the shapes that they take on other hardware too.
#include "api/access.hpp"
#include "backends/vulkan/spirv_bundle.hpp"
#include "codegen/backend.hpp"
#include "compiler/registry.hpp"
#include "ir/loop.hpp"
#include "schedule/common/builder.hpp"
#include "support/file.hpp"
#include "support/process.hpp"
#include "tests/backends/mesa/mesa_code.hpp"
#include "tests/harness/gpu_check.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

/// A large GPU, as far as its driver tells.
Target large_gpu(Target target) {
  target.cores = 132;
  target.block_threads = 256;
  target.exact_division = false;
  return target;
}

class PortableKernels : public OnDevice {
 protected:
  void check(const std::string& name, DType dtype, const Target& target,
             const std::vector<CompileRequest>& options = {{}}) const {
    SCOPED_TRACE(name);
    check_case(gpu_case(name), dtype, api::Access::backend(device()), target, options);
  }
  [[nodiscard]] const Target& own() const { return api::Access::backend(device())->target(); }

  /// Every case, or in a brief run these.
  [[nodiscard]] std::vector<std::string> cases(std::vector<std::string> few) const {
    if (is_brief() || is_simulated()) return few;
    few.clear();
    for (const GpuCase& entry : gpu_cases()) few.push_back(entry.name);
    return few;
  }
};

TEST_P(PortableKernels, EveryTilingMatchesTheReference) {
  constexpr int tilings = 7;
  std::vector<CompileRequest> requests(tilings);
  for (int tiling = 0; tiling < tilings; ++tiling) requests[tiling].choice.tiling = tiling;
  check("product_by_transposed", f32, large_gpu(own()), requests);
  if (!is_brief()) check("transposed_product", f32, large_gpu(own()), requests);
}

TEST_P(PortableKernels, TheShapesOfALargeGpuMatchTheReference) {
  for (const std::string& name :
       cases({"deep_product", "conv_1d", "attention_narrow", "attention_growing_cache",
              "softmax_odd", "running_maximum", "conv_small_groups", "joined_siblings",
              "vector_times_input", "softmax_in_passes", "conv_one_filter"}))
    check(name, f32, large_gpu(own()));
}

TEST_P(PortableKernels, TheShapesOfASmallGpuMatchTheReference) {
  Target target = own().backend == "nak" ? own() : target_named(own().backend);
  target.cores = 1;
  for (const std::string& name : cases({"odd_product", "softmax_columns", "conv_five_filters"}))
    check(name, f16, target);
}

TEST_P(PortableKernels, ImagesMatchTheReference) {
  if (own().image_side == 0) GTEST_SKIP() << "the device has no images";
  for (const std::string& name : cases({"odd_product", "conv_channels_first", "symbolic_depth"}))
    check(name, f32, own(), {{.options = {.images = true}}});
  check("chain", f16, own(),
        {{.options = {.images = true}}, {.options = {.images = true}, .choice = {.tiling = 1}}});
}

TEST_P(PortableKernels, CooperativeMatricesMatchTheReference) {
  if (own().matrix_side == 0) GTEST_SKIP() << "the device has no cooperative matrices";
  const plan::Plan plan = compile(gpu_case("product").build(f16, f16), own(), {.build = false});
  const auto multiply = static_cast<int>(ir::Intrinsic::matrix_multiply);
  EXPECT_NE(plan.sources.at(0).find(
                own().backend == "nak" ? "cmat_muladd" : "intrinsic " + std::to_string(multiply)),
            std::string::npos);
  check("product_by_transposed", f16, own(), {{}, {.choice = {.tiling = 1}}});
  for (const std::string& name : cases({"transposed_product", "odd_product", "conv_1d",
                                        "conv_few_channels", "attention_narrow"}))
    check(name, f16, own());
}

std::vector<std::string> portable_devices() {
  std::vector<std::string> names = devices_of("opencl");
  for (const char* kind : {"vulkan", "nak"}) {
    for (const std::string& name : devices_of(kind)) names.push_back(name);
  }
  return names;
}

FRIT_TEST_ON(PortableKernels, portable_devices());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(PortableKernels);

class SkeletonCode : public MesaCode {};

TEST_P(SkeletonCode, Decodes) {
  for (const GpuCase& entry : gpu_cases()) {
    if (!is_full() && entry.name != "product" && entry.name != "attention_wide") continue;
    for (const DType dtype : {f32, f16})
      EXPECT_TRUE(graph_decodes(entry.build(dtype, dtype))) << entry.name << ", " << name_of(dtype);
  }
}

/// Unrolled, the binary searches that merge runs need more registers than there are.
TEST_P(SkeletonCode, AKernelThatWouldSpillIsLoweredAgain) {
  EXPECT_TRUE(decodes({argsort(sample({5000}, i32, Device("reference"), 1), 0)}));
}

TEST_P(SkeletonCode, ReadsSharedMemoryAgainAfterABarrier) {
  constexpr int threads = 64;
  const ir::Buffers none;
  schedule::Builder block(none, {}, true);
  block.function().block[0] = threads;
  const int memory = block.allocate(ir::Space::shared, f32, threads);
  const ir::Expr thread =
      block.intrinsic(ir::Intrinsic::thread_index, {}, {}, {}, block.fresh_index(0, threads - 1));
  const ir::Expr before = block.let(block.load(memory, thread));
  block.intrinsic(ir::Intrinsic::barrier);
  block.store(memory, thread, before * block.let(block.load(memory, thread)));
  ir::Function function = block.finish("twice");
  const Target target = target_named(GetParam());
  const Backend& backend = backend_for(target);
  for (const passes::LoopPass& pass : backend.legalization(target, false)) pass.run(function);
  const std::string code =
      backend.disassemble(backend.compile({{&function}}, target).bytes, target);
  EXPECT_NE(code.find("LDS"), code.rfind("LDS")) << code;
}

INSTANTIATE_TEST_SUITE_P(, SkeletonCode, testing::Values("nak-sm_90"), OnDevice::name_of_case);

TEST(VulkanSource, IsValidForLargeGpus) {
  const std::optional<std::string> validator = find_program("spirv-val");
  if (!validator && std::getenv("CI") == nullptr) GTEST_SKIP() << "spirv-val is not installed";
  ASSERT_TRUE(validator);
  const TemporaryFolder folder;
  const std::string log = folder.path() + "/log", module = folder.path() + "/kernel.spv";
  Target target = large_gpu(target_named("vulkan-b256-s32-m0-k48-d2-f64"));
  // Debian 12's release is older than cooperative matrices.
  run_program({*validator, "--version"}, log);
  if (try_read_file(log).value_or("").substr(0, 19) >= "SPIRV-Tools v2023.4")
    target.matrix_side = 16;
  const auto validate = [&](const GpuCase& entry, DType dtype) {
    for (const std::string& binary : compile(entry.build(dtype, dtype), target, {}).binaries) {
      for (const auto& [name, addresses, subgroup, floats, code] : spirv_bundle::split(binary)) {
        write_file(module, std::string_view(reinterpret_cast<const char*>(code.data()),
                                            code.size() * sizeof(code[0])));
        EXPECT_EQ(run_program({*validator, "--target-env", "vulkan1.2", module}, log), true)
            << entry.name << ", " << name << ": " << try_read_file(log).value_or("");
      }
    }
  };
  for (const GpuCase& entry : gpu_cases()) {
    for (const DType dtype : {f32, f16}) validate(entry, dtype);
  }
  // The instructions of Intel's GPUs.
  for (const int columns : {8, 16}) {
    target.matrix_piece = {8, columns, 16};
    for (const char* name : {"product", "transposed_product"}) validate(gpu_case(name), f16);
  }
}

}  // namespace
}  // namespace frit::test
