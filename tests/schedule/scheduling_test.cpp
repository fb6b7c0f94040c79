// The scheduling passes of CPUs and GPUs, and the candidates that they list for tuning.
#include <algorithm>
#include <set>

#include "compiler/registry.hpp"
#include "compiler/tune.hpp"
#include "schedule/common/stencil.hpp"
#include "schedule/cpu/scheduling.hpp"
#include "schedule/gpu/gpu.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/scheduling.hpp"
#include "tests/passes/programs.hpp"

namespace frit::test::programs {
namespace {

namespace cpu = schedule::cpu;
namespace gpu = schedule::gpu;

/// A program as the scheduling passes get it.
ir::Program laid_out(const Tensor& output, std::optional<DType> precision = {}) {
  return after(fused({output}, precision), passes::choose_layouts, false);
}

ir::Program scheduled(ir::Program program,
                      void (*pass)(ir::Program&, const Target&, schedule::Selector&),
                      const Target& target, schedule::Choice choice = {}) {
  schedule::Selector selector({}, choice);
  pass(program, target, selector);
  ir::verify(program);
  return program;
}

Target small_cpu() {
  Target target = target_named("x86-64-v3");
  target.cores = 2;
  target.cache_bytes = 1 << 18;
  return target;
}

Tensor product() { return matmul(input({200, 2000}), weights({2000, 300})); }
Tensor convolution() { return conv(input({1, 32, 14, 14}), weights({32, 32, 3, 3})); }
Tensor stencil() {
  const Tensor flux = tanh(input({3000, 3000}));
  return roll(flux, 1, 0) + roll(flux, 1, 1) - flux;
}

TEST(CpuScheduling, ADeepProductPacksItsNarrowerOperand) {
  const ir::Program given =
      laid_out(matmul(transpose(input({4096, 16}), {1, 0}), input({4096, 200})));
  ASSERT_EQ(points(ir::contraction_axes(given.kernels.at(0)).columns), 200);
  const ir::Program program = after(given, cpu::orient_deep_contractions, small_cpu());
  EXPECT_EQ(points(ir::contraction_axes(program.kernels.at(0)).columns), 16);
  EXPECT_EQ(cpu::depth_parts(program.kernels[0], program.buffers), 8);
  const ir::Program shallow = laid_out(product());
  EXPECT_EQ(cpu::depth_parts(shallow.kernels.at(0), shallow.buffers), 1);
}

TEST(CpuScheduling, WinogradOffersTwoTilesAndThePlainSum) {
  std::set<int64_t> batches;
  for (int algorithm = 0; algorithm < 3; ++algorithm) {
    for (const ir::Kernel& kernel : scheduled(laid_out(convolution()), cpu::use_winograd,
                                              target_named("x86-64-v3"), {algorithm})
                                        .kernels) {
      const ir::Kernel& part = kernel.feeders.empty() ? kernel : kernel.feeders.at(1);
      if (part.pattern == ir::Pattern::contraction)
        batches.insert(part.schedule.empty()
                           ? 1
                           : part.outer.at(kernel.feeders.empty() ? 0 : 1)->extent->high);
    }
  }
  EXPECT_EQ(batches, (std::set<int64_t>{1, 16, 36}));
}

TEST(CpuScheduling, StripsAreForResultsThatOutgrowTheCache) {
  const auto pooled = [](int64_t side) {
    const Tensor wide = conv(input({1, 8, side, side}), weights({64, 8, 1, 1}));
    return scheduled(laid_out(max_pool(wide, {3, 3}, {{2, 2}, {1, 1}})), cpu::fuse_strips,
                     small_cpu());
  };
  EXPECT_EQ(patterns(pooled(32)), "contraction reduce");
  const ir::Program program = pooled(128);
  ASSERT_EQ(patterns(program), "strips");
  const auto strips = launched(program)[0].schedule.as<cpu::StripsSchedule>();
  EXPECT_EQ(std::tuple(strips.stride, strips.low, strips.high), std::tuple(2, -1, 1));
  EXPECT_TRUE(launched(program)[0].feeders.at(0).schedule.is<cpu::ContractionSchedule>());
}

TEST(CpuScheduling, AttentionGetsOneAxisForAllQueriesThatShareTheirKeys) {
  const ir::Program given =
      laid_out(matmul(softmax(matmul(input({3, 16, 8}), input({8, 20}))), input({20, 4})));
  ASSERT_EQ(count(given.kernels.at(0).outer), 3);
  EXPECT_TRUE(cpu::takes_attention(given.kernels[0]));
  EXPECT_TRUE(ir::extents_of(after(given, cpu::schedule_attention, small_cpu()).kernels[0].outer) ==
              ir::to_shape({48, 4}));
  EXPECT_FALSE(cpu::takes_attention(
      laid_out(attention(input({2, 2000}), input({20, 2000}), input({20, 4}))).kernels.at(0)));
}

TEST(CpuScheduling, WeightsArePackedInPanelsAsWideAsTheTile) {
  for (const int tiling : {0, 1}) {
    const ir::Program program =
        scheduled(laid_out(product()), cpu::schedule_contractions, small_cpu(), {.tiling = tiling});
    const ir::Kernel kernel = launched(program).at(0);
    EXPECT_EQ(program.buffers[kernel.right()->id].shape.back().known(),
              8 * kernel.schedule.as<cpu::ContractionSchedule>().tile.vectors);
  }
}

TEST(CpuScheduling, AConvolutionOfFewChannelsIsAWindow) {
  const ir::Program program =
      scheduled(laid_out(conv(input({1, 3, 20, 20}), weights({8, 3, 3, 3}))),
                cpu::schedule_contractions, small_cpu());
  EXPECT_EQ(patterns(program), "reduce");
  EXPECT_TRUE(launched(program).at(0).schedule.is<cpu::WindowSchedule>());
}

TEST(CpuScheduling, OnlyAWindowWithFewColumnsReadsAPaddedCopy) {
  const auto padded = [](int64_t columns) {
    const Tensor y =
        conv(input({1, 16, 20, 20}), weights({columns, 16, 5, 5}), {.padding = {2, 2}});
    return patterns(scheduled(laid_out(y), cpu::schedule_contractions, small_cpu()));
  };
  EXPECT_EQ(padded(16), "map contraction");
  EXPECT_EQ(padded(128), "contraction");
}

TEST(CpuScheduling, ALongSoftmaxComputesItsExponentialsOnce) {
  const ir::Program program = after(laid_out(softmax(input({100000}))), cpu::keep_costly_terms);
  int exponentials = 0;
  for (const ir::Kernel& kernel : program.kernels)
    exponentials += count(ir::collect(kernel.expressions(), ir::Op::exp));
  EXPECT_EQ(exponentials, 1);
}

TEST(CpuScheduling, AStencilsReductionIsFinishedOverItsTiles) {
  const ir::Program program =
      scheduled(laid_out(max(stencil())), cpu::schedule_stencils, small_cpu());
  ASSERT_EQ(patterns(program), "stencil reduce");
  const ir::Offset tile = program.kernels[0].schedule.as<schedule::StencilSchedule>().tile;
  EXPECT_EQ(points(program.kernels[1].inner), ceil_div(3000, tile[0]) * ceil_div(3000, tile[1]));
}

TEST(GpuScheduling, EachProductGetsTheSkeletonOfItsTypeAndTarget) {
  const auto schedule_of = [](const Tensor& result, DType precision, const Target& target) {
    return launched(scheduled(laid_out(result, precision), gpu::schedule_contractions, target))
        .back()
        .schedule;
  };
  Target images = target_named("opencl"), matrices = target_named("vulkan");
  images.prefers_images = true;
  matrices.matrix_side = 16;
  const Target hopper = target_named("sm_90");
  EXPECT_TRUE(schedule_of(matmul(input({80, 90}), weights({90, 70})), f32, hopper)
                  .is<gpu::ThreadSchedule>());
  EXPECT_TRUE(schedule_of(product(), f16, hopper).is<gpu::WarpgroupSchedule>());
  const auto large = [](DType dtype) {
    return matmul(input({1024, 1024}, dtype), input({1024, 1024}, dtype));
  };
  EXPECT_EQ(schedule_of(large(f32), f32, hopper).as<gpu::WarpgroupSchedule>().tiling.parts, 3);
  EXPECT_TRUE(schedule_of(large(f32), f32, target_named("sm_80")).is<gpu::ThreadSchedule>());
  EXPECT_TRUE(schedule_of(large(f64), f64, hopper).is<gpu::WarpSchedule>());
  EXPECT_TRUE(schedule_of(product(), f16, target_named("sm_80")).is<gpu::WarpSchedule>());
  EXPECT_TRUE(schedule_of(product(), f16, matrices).is<gpu::SubgroupSchedule>());
  EXPECT_TRUE(schedule_of(product(), f32, images).is<gpu::TextureSchedule>());
  EXPECT_TRUE(schedule_of(matmul(input({1, 90}), weights({90, 70})), f16, hopper).empty());
  EXPECT_EQ(patterns(laid_out(matmul(input({80, 90}, i32), input({90, 70}, i32)))), "reduce");
}

TEST(GpuScheduling, AttentionOnTensorCoresGetsCopiesOfOperandsInAnotherType) {
  const Tensor result = attention(input({2, 64, 32}), input({2, 64, 32}), input({2, 64, 32}));
  const ir::Program half =
      after(laid_out(result, f16), gpu::schedule_attention, target_named("sm_90"));
  EXPECT_EQ(patterns(half), "map map map attention");
  EXPECT_TRUE(half.kernels.back().schedule.is<gpu::WarpgroupAttentionSchedule>());
  const ir::Program full = after(laid_out(result), gpu::schedule_attention, target_named("sm_90"));
  EXPECT_EQ(patterns(full), "attention");
  EXPECT_TRUE(full.kernels.back().schedule.is<gpu::ThreadAttentionSchedule>());
}

TEST(GpuScheduling, AStencilBecomesMapsWithoutRoomInSharedMemory) {
  Target target = target_named("sm_80");
  EXPECT_EQ(patterns(scheduled(laid_out(stencil()), gpu::schedule_stencils, target)), "stencil");
  target.shared_bytes = 64;
  EXPECT_TRUE(patterns(scheduled(laid_out(stencil()), gpu::schedule_stencils, target))
                  .starts_with("map map"));
}

TEST(GpuScheduling, TheOperandsOfTexturesBecomeImages) {
  Target target = target_named("opencl");
  target.prefers_images = true;
  const ir::Program given = scheduled(laid_out(product()), gpu::schedule_contractions, target);
  const ir::Program program = after(given, gpu::place_images, target);
  EXPECT_EQ(given.buffers[given.kernels.back().left()->id].image_width, 0);
  EXPECT_GT(program.buffers[program.kernels.back().left()->id].image_width, 0);
  EXPECT_GT(program.buffers[program.kernels.back().right()->id].image_width, 0);
}

TEST(Schedules, ArePrintedAndTellKernelsApart) {
  const ir::Program program = laid_out(product());
  const auto with = [&](int patches) {
    ir::Kernel kernel = program.kernels.at(0);
    kernel.schedule = ir::Schedule(gpu::TextureSchedule{patches});
    return ir::localize(kernel, program.buffers);
  };
  EXPECT_NE(ir::to_string(with(2).kernel).find(" as textures(patches=2)\n"), std::string::npos);
  EXPECT_EQ(with(1).digest, with(1).digest);
  EXPECT_NE(with(1).digest, with(2).digest);
  EXPECT_THROW(static_cast<void>(with(1).kernel.schedule.as<gpu::WarpSchedule>()), Error);
}

/// How many candidates tuning would time for a graph of one kernel. Each must give other code.
int distinct_candidates(const Tensor& output, const Target& target,
                        const CompileOptions& options = {}) {
  const ir::Graph graph = graph_of({output});
  CompileRequest request{.options = options, .build = false};
  const auto candidates = tuning_candidates(graph, target, request);
  if (candidates.empty()) return 1;
  EXPECT_EQ(count(candidates), 1);
  const auto& [key, list] = *candidates.begin();
  const std::vector<std::string> untuned = compile(graph, target, request).sources;
  request.options.tune = true;
  std::set<std::vector<std::string>> sources;
  for (const schedule::Choice& choice : list) {
    request.choices[key] = choice;
    sources.insert(compile(graph, target, request).sources);
    if (sources.size() == 1) {
      EXPECT_TRUE(sources.contains(untuned)) << "the favourite is first";
    }
  }
  EXPECT_EQ(sources.size(), list.size());
  return count(list);
}

TEST(TuningCandidates, OnACpu) {
  const Target target = small_cpu();
  EXPECT_EQ(distinct_candidates(softmax(input({30, 40})), target), 1);
  EXPECT_EQ(distinct_candidates(product(), target), 12);
  EXPECT_EQ(distinct_candidates(matmul(input({200, 100}), weights({100, 300})), target), 4)
      << "one block takes the whole depth";
  EXPECT_EQ(distinct_candidates(stencil(), target), 4);
  EXPECT_EQ(distinct_candidates(convolution(), target, {.winograd = false}), 8);
  EXPECT_EQ(distinct_candidates(convolution(), target), 8 + 4 + 4);
}

TEST(TuningCandidates, OnAGpu) {
  const Tensor shallow = matmul(input({2000, 64}), weights({64, 3000}));
  EXPECT_EQ(distinct_candidates(shallow, target_named("sm_80")), 7);
  EXPECT_EQ(distinct_candidates(shallow, target_named("sm_80"), {.precision = f16}), 1);
  EXPECT_EQ(distinct_candidates(product(), target_named("sm_90"), {.precision = f16}), 12);
  EXPECT_EQ(distinct_candidates(shallow, target_named("opencl"), {.images = true}), 2);
  EXPECT_EQ(distinct_candidates(stencil(), target_named("sm_90")), 6);
}

}  // namespace
}  // namespace frit::test::programs
