// The passes on the Kernel level, each by itself.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/program_verifier.hpp"
#include "tests/passes/programs.hpp"

namespace frit::test::programs {
namespace {

using ir::Op;
using ir::Role;

const ir::Buffer& written_by(const ir::Program& program, int kernel) {
  return program.buffers.at(launched(program).at(kernel).stores.at(0).buffer);
}

TEST(UpdateInPlace, AScatterIntoTheMemoryOfItsInputNeedsNoCopy) {
  const Tensor updated = put_along_axis(input({100}), input({3}, i64), input({3}), 0,
                                        Combine::replace, IndexMode::fill);
  const ir::Layouts layouts{{}, {}, {}, {.replaces = 0}};
  const ir::Program given = fused({updated}, {}, layouts);
  ASSERT_EQ(patterns(given), "map ordered map");
  const ir::Program program = after(given, passes::update_in_place, layouts);
  ASSERT_EQ(patterns(program), "ordered");
  EXPECT_TRUE(written_by(program, 0).aliased);
  EXPECT_EQ(patterns(after(given, passes::update_in_place, ir::Layouts())), "map ordered");
}

TEST(UpdateInPlace, AFlatScatterWritesTheOutputThatReshapesIt) {
  const Tensor updated = put_along_axis(input({100}), input({3}, i64), input({3}), 0,
                                        Combine::replace, IndexMode::fill);
  const ir::Program program =
      after(fused({reshape(updated, {4, 25})}), passes::update_in_place, ir::Layouts());
  ASSERT_EQ(patterns(program), "map ordered");
  EXPECT_EQ(written_by(program, 1).role, Role::output);
}

TEST(UpdateInPlace, AnOutputWaitsForTheLastReadOfTheInputThatItReplaces) {
  const ir::Layouts layouts{{}, {.replaces = 0}};
  const ir::Program program =
      after(fused({flip(input({100}), 0)}, {}, layouts), passes::update_in_place, layouts);
  ASSERT_EQ(patterns(program), "map map");
  EXPECT_EQ(written_by(program, 0).role, Role::temporary);
  EXPECT_EQ(written_by(program, 1).role, Role::output);
}

TEST(UpdateInPlace, AnOutputThatExtendsItsInputWritesOnlyTheRest) {
  const Tensor grown = concatenate({input({4, 90, 8}), input({4, 3, 8})}, 1);
  const ir::Layout roomy{.strides = {800, 8, 1}};
  const ir::Layouts layouts{roomy, {}, {.strides = roomy.strides, .replaces = 0}};
  const ir::Program program = after(fused({grown}, {}, layouts), passes::update_in_place, layouts);
  ASSERT_EQ(patterns(program), "map");
  EXPECT_EQ(points(program.kernels[0].outer), 4 * 3 * 8);
}

TEST(UpdateInPlace, LaterKernelsReadAScatterInItsOutput) {
  const Tensor updated = put_along_axis(input({100}), input({3}, i64), input({3}), 0,
                                        Combine::replace, IndexMode::fill);
  EXPECT_EQ(patterns(after(fused({updated, sum(updated)}), passes::update_in_place, ir::Layouts())),
            "map ordered reduce");
}

TEST(FindKeyRanges, ACausalMaskAndAWindowLeaveNoTestInTheScores) {
  const Tensor x = input({50, 8});
  const Tensor age = expand_dims(arange(50, i64, x.device()), 1) - arange(50, i64, x.device());
  const ir::Program program = after(
      fused(
          {matmul(softmax(where((age >= 0) & (age < 7), matmul(x, transpose(x)), -INFINITY)), x)}),
      passes::find_key_ranges);
  ASSERT_EQ(patterns(program), "attention");
  const ir::Attention parts = program.kernels[0].attention.value_or(ir::Attention{});
  const ir::Bindings row{{program.kernels[0].outer[0], 20}};
  EXPECT_TRUE(parts.score == parts.product);
  EXPECT_EQ(ir::substitute(parts.first, row).known(), 14);
  EXPECT_EQ(ir::substitute(parts.end, row).known(), 21);
}

TEST(FindKeyRanges, TheValuesOfAPartlyFilledCacheNeedNoMask) {
  for (const int queries : {1, 5}) {
    const Tensor cache = input({2, 50, 8}), start = input({}, i64);
    const Tensor places = start + expand_dims(arange(queries, i64, cache.device()), 1);
    const Tensor mask = arange(50, i64, cache.device()) <= places;
    const ir::Program program =
        after(fused({attention(input({2, queries, 8}), cache, cache, {.mask = mask})}),
              passes::find_key_ranges);
    ASSERT_EQ(patterns(program), "attention");
    const ir::Attention parts = program.kernels[0].attention.value_or(ir::Attention{});
    EXPECT_TRUE(parts.filled && parts.value->op == Op::load && parts.value->args[0].is_true());
  }
}

TEST(GroupHeads, HeadsThatShareTheirKeysGetAnAxis) {
  const Tensor shared = input({2, 50, 8});
  const ir::Program program =
      after(fused({attention(input({6, 5, 8}), shared, shared)}), passes::group_heads);
  EXPECT_TRUE(ir::extents_of(program.kernels.at(0).outer) == ir::to_shape({2, 3, 5, 8}));
}

TEST(MarkImages, MarksOnlyWhatTheCallerHoldsAsAnImage) {
  const ir::Layouts layouts{{}, {.image = true}};
  const ir::Program program = after(fused({exp(input({5, 7, 4}))}), passes::mark_images, layouts);
  EXPECT_EQ(program.buffers[0].image_width, 0);
  EXPECT_EQ(written_by(program, 0).image_width, 7);
}

TEST(MergeMaps, MergesMapsOfTheSameElementsAndTinyOnes) {
  const auto merged = [](const std::vector<Tensor>& outputs) {
    const ir::Program given = fused(outputs);
    EXPECT_EQ(patterns(given), "map map");
    return patterns(after(given, [](ir::Program& p) { passes::merge_maps(p, true); }));
  };
  const Tensor x = input({9000});
  EXPECT_EQ(merged({exp(x), tanh(x)}), "map");
  EXPECT_EQ(merged({exp(x), tanh(input({9000}))}), "map map");
  EXPECT_EQ(merged({exp(input({9})), tanh(input({9}))}), "map");
}

TEST(MergeMaps, KeepsAMapAfterTheOneThatItReads) {
  const ir::Program given = fused({take(exp(input({9})), input({9}, i64), 0, IndexMode::fill)});
  EXPECT_EQ(patterns(after(given, [](ir::Program& p) { passes::merge_maps(p, true); })), "map map");
}

TEST(FoldScales, MovesOnlyAFiniteFactorOfEachColumnIntoFullPrecisionWeights) {
  const auto folds = [](const Tensor& result, DType precision = f32) {
    const ir::Kernel kernel =
        launched(after(fused({result}, precision), passes::fold_scales)).at(0);
    const int in_weights = occurrences({kernel.right()}, Op::multiply);
    EXPECT_EQ(in_weights + occurrences({kernel.stores.at(0).value}, Op::multiply), 1);
    return in_weights == 1;
  };
  const Tensor product = matmul(input({8, 9}), weights({9, 2}));
  const std::vector<float> infinite{1, std::numeric_limits<float>::infinity()};
  EXPECT_TRUE(folds(product * weights({2})));
  EXPECT_FALSE(folds(product * weights({2}), f16));
  EXPECT_FALSE(folds(product * weights({8, 1})));
  EXPECT_FALSE(folds(product * input({2})));
  EXPECT_FALSE(folds(product * weights({2}) + product));
  EXPECT_FALSE(
      folds(product * api::Access::wrap(ir::constant(ir::Array::copy_of(f32, {2}, infinite.data())),
                                        Device("reference"))));
}

TEST(ChooseLayouts, AConvolutionWritesItsChannelsLastButAnOutputKeepsItsLayout) {
  const ir::Program given =
      fused({conv(conv(input({1, 8, 10, 12}), weights({16, 8, 1, 1})), weights({4, 16, 3, 3}))});
  ASSERT_EQ(written_by(given, 0).strides.at(1).known(), 120);
  const ir::Program program = after(given, passes::choose_layouts, false);
  EXPECT_EQ(written_by(program, 0).strides.at(1).known(), 1);
  EXPECT_TRUE(written_by(program, 1).strides == written_by(given, 1).strides);
}

TEST(ChooseLayouts, AnImageThatIsSampledOftenGetsItsChannelsLast) {
  const auto sampled = [](int64_t samples, bool gathers_are_slow) {
    const Tensor places = input({samples, 4}, i64);
    return after(fused({sum(take(input({32, 50}), places, 1, IndexMode::fill), {2})}),
                 passes::choose_layouts, gathers_are_slow);
  };
  const ir::Program program = sampled(500, true);
  ASSERT_EQ(patterns(program), "map reduce");
  EXPECT_EQ(written_by(program, 0).strides.at(0).known(), 1);
  EXPECT_EQ(program.kernels[1].outer.back()->extent.known(), 32);
  EXPECT_EQ(patterns(sampled(20, true)), "reduce");
  EXPECT_EQ(patterns(sampled(500, false)), "reduce");
}

TEST(JoinInPlace, ThePartsOfAConcatenationShareABuffer) {
  const Tensor x = input({8, 9});
  const Tensor both = concatenate({matmul(x, input({9, 16})), matmul(x, input({9, 32}))}, 1);
  const ir::Program given =
      after(fused({matmul(both, input({48, 5}))}), passes::choose_layouts, false);
  ASSERT_EQ(occurrences({given.kernels.at(2).left()}, Op::load), 2);
  const ir::Program program = after(given, [](ir::Program& p) { passes::join_in_place(p, false); });
  ASSERT_EQ(patterns(program), "contraction contraction contraction");
  EXPECT_EQ(program.kernels[0].writes(), program.kernels[1].writes());
  EXPECT_TRUE(written_by(program, 0).shape == ir::to_shape({8, 48}));
  EXPECT_EQ(program.kernels[2].left()->op, Op::load);
}

TEST(MergeSiblings, JoinsTheColumnsOfProductsWithOneLeftOperand) {
  const Tensor x = input({8, 9});
  const auto merged = [&](const Tensor& other) {
    return after(fused({matmul(x, weights({9, 32})), other}), passes::merge_siblings, 32);
  };
  const ir::Program program = merged(matmul(x, weights({9, 64})));
  ASSERT_EQ(patterns(program), "contraction");
  EXPECT_EQ(points(ir::contraction_axes(launched(program)[0]).columns), 96);
  EXPECT_EQ(count(launched(program)[0].writes()), 2);
  for (const Tensor& other : {matmul(x, weights({9, 40})), matmul(x, input({9, 64})),
                              matmul(input({8, 9}), weights({9, 64}))})
    EXPECT_EQ(patterns(merged(other)), "contraction contraction");
}

TEST(SplitLongReductions, CutsWhatIsTooLongOrHasTooFewResults) {
  const auto split = [](const Shape& shape) {
    return after(fused({sum(input(shape), {1})}), passes::split_long_reductions,
                 passes::SplitLimits{.parallelism = 8, .shortest = 256, .longest = 4096});
  };
  EXPECT_EQ(patterns(split({2, 256})), "reduce");
  EXPECT_EQ(patterns(split({8, 4096})), "reduce");
  for (const auto& [shape, parts] : {std::pair(Shape{2, 4096}, 4), {Shape{8, 8192}, 2}}) {
    const ir::Program program = split(shape);
    ASSERT_EQ(patterns(program), "reduce reduce");
    EXPECT_EQ(points(program.kernels[0].inner), shape[1] / parts);
    EXPECT_EQ(points(program.kernels[1].inner), parts);
  }
}

TEST(SplitContractions, LeavesTheEpilogueToTheKernelThatAddsTheParts) {
  const ir::Program given = fused({exp(matmul(input({8, 1024}), input({1024, 10})))});
  const auto split = [&](int64_t parts) {
    return after(given, passes::split_contractions, [&](const ir::Kernel&) { return parts; });
  };
  EXPECT_EQ(ir::to_string(split(1)), ir::to_string(given));
  const ir::Program program = split(4);
  ASSERT_EQ(patterns(program), "contraction reduce");
  EXPECT_EQ(points(program.kernels[0].inner), 256);
  EXPECT_EQ(points(ir::contraction_axes(program.kernels[0]).batch), 4);
  EXPECT_EQ(occurrences(program.kernels[0].expressions(), Op::exp), 0);
  EXPECT_EQ(occurrences(program.kernels[1].expressions(), Op::exp), 1);
}

TEST(UnfuseLongRows, GivesEachWalkOfAFewLongRowsAKernel) {
  const auto unfused = [](const Shape& shape) {
    return patterns(after(fused({softmax(input(shape))}), passes::unfuse_long_rows, 4, 1000));
  };
  EXPECT_EQ(unfused({4, 1000}), "reduce reduce map");
  EXPECT_EQ(unfused({5, 1000}), "reduce");
  EXPECT_EQ(unfused({4, 999}), "reduce");
}

TEST(ExpandAttention, ExpandsWhatNoSkeletonTakes) {
  const ir::Program given =
      fused({attention(input({2, 16, 8}), input({2, 20, 8}), input({2, 20, 4}))});
  const auto expanded = [&](bool stays) {
    return after(given, passes::expand_attention, [&](const ir::Kernel&) { return stays; });
  };
  EXPECT_EQ(patterns(expanded(true)), "attention");
  const ir::Program program = expanded(false);
  ASSERT_EQ(patterns(program), "contraction reduce contraction");
  EXPECT_TRUE(written_by(program, 0).shape == ir::to_shape({2, 16, 20}));
  EXPECT_EQ(program.kernels[2].writes(), given.kernels[0].writes());
}

TEST(PoolOperands, CopiesNoMoreBuffersThanTheLimitNeeds) {
  Tensor total = input({7});
  for (int i = 0; i < 5; ++i) total = total + input({7});
  const ir::Program given = fused({total});
  EXPECT_EQ(patterns(after(given, passes::pool_operands, 7)), "map");
  const ir::Program program = after(given, passes::pool_operands, 5);
  EXPECT_EQ(patterns(program), "map map map map");
  EXPECT_EQ(count(program.kernels.back().reads()), 4);
}

TEST(MarkSettled, InputsAreSettledOnlyWhereLaunchesOverlap) {
  for (const bool overlap : {false, true}) {
    const ir::Program program =
        after(fused({input({9}) * weights({9})}), passes::mark_settled, overlap);
    EXPECT_TRUE(program.buffers.at(1).settled) << "the weights";
    EXPECT_EQ(program.buffers.at(0).settled, overlap) << "the input";
    EXPECT_FALSE(written_by(program, 0).settled);
  }
}

TEST(RemoveDeadCode, DropsUnreadStoresWithTheirReductionsAndKernels) {
  const Tensor x = input({20, 30});
  ir::Program given = fused({min(x, {1}), max(x, {1}), sum(matmul(x, input({30, 5})), {0})});
  ASSERT_EQ(patterns(after(given, passes::remove_dead_code)), "reduce contraction reduce");
  for (ir::Buffer& buffer : given.buffers) {
    if (buffer.role == Role::output && buffer.position > 0) buffer.role = Role::temporary;
  }
  const ir::Program program = after(given, passes::remove_dead_code);
  ASSERT_EQ(patterns(program), "reduce");
  ASSERT_EQ(count(program.kernels[0].reductions), 1);
  EXPECT_EQ(program.kernels[0].reductions[0].op, Op::minimum);
}

TEST(VerifyProgram, RejectsAReadBeforeItsWrite) {
  ir::Program program = fused({sum(matmul(input({20, 30}), input({30, 5})), {0})});
  ir::ProgramVerifier verifier;
  verifier.verify(program);
  std::ranges::reverse(program.kernels);
  EXPECT_THROW(ir::verify(program), Error);
  EXPECT_THROW(verifier.verify(program), Error) << "although it has seen each kernel before";
}

}  // namespace
}  // namespace frit::test::programs
