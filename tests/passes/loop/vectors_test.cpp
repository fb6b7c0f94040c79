// The Loop passes that rewrite vectors and memory accesses.
#include "tests/passes/loop/loop_harness.hpp"

namespace frit::test {
namespace {

using ir::Op;
using Integers = std::vector<int64_t>;

/// out = in + in, on a vector of i32.
ir::Function doubling(int lanes, int alignment) {
  LoopWriter writer;
  const ir::Expr x = writer.load(writer.buffer(i32, alignment), 0, lanes);
  writer.store(writer.buffer(i32, alignment), 0, writer.let(x + x));
  return writer.function;
}

/// Copies four i32 where memory 0 has a flag, from or to the offsets in memory 1 if asked.
ir::Function masked_copy(bool gathers, bool scatters) {
  LoopWriter writer;
  const ir::Expr mask = writer.load(writer.buffer(boolean), 0, 4);
  const ir::Expr offsets = writer.load(writer.buffer(i32), 0, 4);
  const ir::Expr x = writer.load(writer.buffer(i32), gathers ? offsets : 1, 4, mask);
  writer.store(writer.buffer(i32), scatters ? offsets : 0, x, mask);
  return writer.function;
}

/// The last lane is masked off, and would lie outside the memories.
void expect_masks_hold(const passes::LoopPass& pass) {
  const Contents contents{integer_scalars({1, 0, 1, 0}), integer_scalars({2, 1, 0, 99}),
                          integer_scalars({10, 11, 12, 13}), integer_scalars({-1, -1, -1})};
  const auto copied = [&](bool gathers, bool scatters) {
    const ir::Function function = after(pass, masked_copy(gathers, scatters));
    for (const ir::Expr& load : operations(function, Op::load))
      EXPECT_EQ(load->args[0]->lanes * load->args[1]->lanes, 1);
    return integers_of(interpret_loop(function, contents).back());
  };
  EXPECT_EQ(copied(false, false), (Integers{11, -1, 13}));
  EXPECT_EQ(copied(true, false), (Integers{12, -1, 10}));
  EXPECT_EQ(copied(false, true), (Integers{13, -1, 11}));
}

TEST(Scalarize, ComputesOnScalarsBetweenTheWidestAlignedAccesses) {
  const Contents contents{integer_scalars({1, 2, 3, 4, 5, 6, 7, 8}), integer_scalars(Integers(8))};
  for (const auto& [alignment, width] : {std::pair(64, 4), std::pair(8, 2), std::pair(4, 1)}) {
    const ir::Function function = after(passes::scalarize(), doubling(8, alignment));
    EXPECT_EQ(operations(function, Op::load).size(), 8 / width);
    EXPECT_EQ(count_statements(function, ir::Action::store), 8 / width);
    EXPECT_EQ(operations(function, Op::add).size(), 8);
    for (const ir::Expr& sum : operations(function, Op::add)) EXPECT_EQ(sum->lanes, 1);
    EXPECT_EQ(integers_of(interpret_loop(function, contents)[1]),
              (Integers{2, 4, 6, 8, 10, 12, 14, 16}));
  }
}

TEST(Scalarize, DoesNotTakeACopiedVectorApart) {
  LoopWriter writer;
  const ir::Expr x = writer.load(writer.buffer(f32), 0, 4);
  writer.store(writer.buffer(f32), 0, x);
  EXPECT_TRUE(operations(after(passes::scalarize(), writer.function), Op::vector).empty());
}

TEST(Scalarize, GivesEachLaneOfAMaskItsOwnGuard) { expect_masks_hold(passes::scalarize()); }

TEST(SpreadLanes, GivesEachThreadOneLane) {
  const ir::Function function = after(passes::spread_lanes(), doubling(8, 64));
  EXPECT_EQ(function.block[0], 8);
  const Contents contents{integer_scalars({1, 2, 3, 4, 5, 6, 7, 8}), integer_scalars(Integers(8))};
  EXPECT_EQ(integers_of(interpret_loop(function, contents, 5)[1]),
            (Integers{0, 0, 0, 0, 0, 12, 0, 0}));
}

TEST(SpreadLanes, KeepsSpareThreadsAwayFromMemory) {
  const ir::Function function = after(passes::spread_lanes(), doubling(2, 64));
  ASSERT_EQ(function.block[0], 4);
  Contents contents{integer_scalars({1, 2}), integer_scalars({0, 0})};
  for (int thread = 0; thread < 4; ++thread) contents = interpret_loop(function, contents, thread);
  EXPECT_EQ(integers_of(contents[1]), (Integers{2, 4}));
}

TEST(LoopOverMaskedLanes, TouchesOnlyTheLanesThatAreOn) {
  expect_masks_hold(passes::loop_over_masked_lanes([](DType, int) { return false; }));
}

TEST(LoopOverMaskedLanes, LeavesWhatOneInstructionDoes) {
  const passes::LoopPass pass = passes::loop_over_masked_lanes(
      [](DType dtype, int lanes) { return dtype == i32 && lanes == 4; });
  EXPECT_TRUE(keeps(pass, masked_copy(false, false)));
  EXPECT_EQ(count_statements(after(pass, masked_copy(true, false)), ir::Action::loop), 1);
}

TEST(LimitImages, KeepsTheFirstOnes) {
  ir::Function function;
  function.memories = {{.image_width = 8}, {}, {.image_width = 16}, {.image_width = 32}};
  Integers widths;
  for (const ir::Memory& memory : after(passes::limit_images(2), function).memories)
    widths.push_back(memory.image_width);
  EXPECT_EQ(widths, (Integers{8, 0, 16, 0}));
  EXPECT_TRUE(keeps(passes::limit_images(3), function));
}

}  // namespace

}  // namespace frit::test
