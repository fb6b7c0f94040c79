// The passes that read a graph, each by itself.
#include "tests/passes/programs.hpp"

namespace frit::test::programs {
namespace {

using ir::Op;
using ir::Primitive;

ir::Graph simplified(const std::vector<Tensor>& outputs) {
  ir::Graph graph = passes::simplify(graph_of(outputs));
  ir::verify(graph);
  return graph;
}

TEST(SimplifyPass, MergesEqualNodes) {
  const Tensor x = input({5});
  const ir::Graph graph = simplified({exp(x), exp(x), exp(input({5}))});
  EXPECT_EQ(graph.outputs[0], graph.outputs[1]);
  EXPECT_NE(graph.outputs[0], graph.outputs[2]);
}

TEST(SimplifyPass, TurnsOnlyUniformConstantsIntoLiterals) {
  const auto constant = [](const std::vector<float>& elements) {
    return ir::constant(ir::Array::copy_of(f32, {3}, elements.data()));
  };
  const ir::Graph graph = passes::simplify({{}, {constant({2, 2, 2}), constant({2, 2, 3})}});
  ASSERT_EQ(graph.outputs[0]->primitive, Primitive::formula);
  EXPECT_TRUE(graph.outputs[0]->formula == ir::number(f32, 2));
  EXPECT_EQ(graph.outputs[1]->primitive, Primitive::constant);
}

TEST(SimplifyPass, ComputesReductionsOfConstants) {
  const std::vector<float> elements{1, 2, 3, 4, 5, 6};
  const ir::Value table = ir::constant(ir::Array::copy_of(f32, {2, 3}, elements.data()));
  const ir::Value sums = passes::simplify({{}, {ir::reduce(Op::add, table, {1})}}).outputs[0];
  ASSERT_EQ(sums->primitive, Primitive::constant);
  EXPECT_EQ(sums->data.real(0), 6);
  EXPECT_EQ(sums->data.real(1), 15);
}

TEST(SimplifyPass, RecognisesASumOfBroadcastProductsAsAContraction) {
  const ir::Graph graph = simplified(
      {sum(input({4, 5, 1}) * input({1, 5, 6}), {1}), sum(input({4, 5}) * input({4, 5}), {1})});
  EXPECT_EQ(graph.outputs[0]->primitive, Primitive::contract);
  EXPECT_EQ(graph.outputs[1]->primitive, Primitive::reduce);
}

TEST(FusePass, APointwiseNodeJoinsTheLastKernelThatItReads) {
  const Tensor first = matmul(input({8, 9}), input({9, 10}));
  const ir::Program program = fused({exp(first + matmul(input({8, 7}), input({7, 10})))});
  ASSERT_EQ(patterns(program), "contraction contraction");
  EXPECT_EQ(occurrences(program.kernels[0].expressions(), Op::exp), 0);
  EXPECT_EQ(occurrences(program.kernels[1].expressions(), Op::exp), 1);
}

TEST(FusePass, AViewThatRearrangesJoinsAndOneThatSelectsDoesNot) {
  const Tensor product = matmul(input({8, 9}), input({9, 10}));
  EXPECT_EQ(patterns(fused({exp(transpose(product, {1, 0}))})), "contraction");
  EXPECT_EQ(patterns(fused({exp(slice(product, 0, 1, 4))})), "contraction map");
}

TEST(FusePass, ARowIsWalkedAgainUnlessItIsVeryLong) {
  const ir::Program program = fused({softmax(input({3, 100}))});
  ASSERT_EQ(patterns(program), "reduce");
  EXPECT_EQ(count(program.kernels[0].reductions), 2);
  EXPECT_EQ(patterns(fused({softmax(input({3, 100000}))})), "reduce reduce map");
}

TEST(FusePass, ReductionsAreSiblingsOnlyAlongTheSameAxes) {
  const Tensor x = input({20, 30});
  EXPECT_EQ(patterns(fused({min(x, {1}), max(x, {1})})), "reduce");
  EXPECT_EQ(patterns(fused({min(x, {1}), max(x, {0})})), "reduce reduce");
}

TEST(FusePass, AttentionNeedsItsSoftmaxAlongTheKeys) {
  const Tensor scores = matmul(input({16, 8}), input({8, 16})), values = input({16, 4});
  EXPECT_EQ(patterns(fused({matmul(softmax(scores, 1), values)})), "attention");
  EXPECT_EQ(patterns(fused({matmul(softmax(scores, 0), values)})),
            "contraction reduce contraction");
}

TEST(FusePass, AStencilComputesWhatItShiftsOnce) {
  const Tensor flux = tanh(input({40, 50}));
  const ir::Program program = fused({roll(flux, 1, 0) + roll(flux, 1, 1) - flux});
  ASSERT_EQ(patterns(program), "stencil");
  EXPECT_EQ(occurrences(program.kernels[0].expressions(), Op::tanh), 1);
}

/// The names of the rules by which fusion stored values, in order.
std::string store_rules(const std::vector<Tensor>& outputs) {
  std::string names;
  for (const ir::Buffer& buffer : fused(outputs).buffers) {
    if (!buffer.stored_by.empty())
      names += (names.empty() ? "" : " ") + std::string(buffer.stored_by);
  }
  return names;
}

/// `x` after so many operations that nothing simplifies.
Tensor worked(Tensor x, int operations) {
  for (int i = 0; i < operations; ++i) x = tanh(x);
  return x;
}

TEST(StoreRules, TooLarge) {
  EXPECT_EQ(store_rules({worked(input({9}), 390)}), "");
  EXPECT_EQ(store_rules({worked(input({9}), 410)}), "too_large");
}

TEST(StoreRules, CostlyScalar) {
  const auto step = [](int operations) {
    const Tensor u = tanh(input({40, 50}));
    return (roll(u, 1, 0) + u) * worked(input({}), operations) + roll(u, 1, 1);
  };
  EXPECT_EQ(store_rules({step(50)}), "");
  EXPECT_EQ(store_rules({step(70)}), "costly_scalar");
}

TEST(StoreRules, CostlyOperand) {
  EXPECT_EQ(store_rules({matmul(worked(input({8, 9}), 2), input({9, 10}))}), "");
  EXPECT_EQ(store_rules({matmul(worked(input({8, 9}), 3), input({9, 10}))}), "costly_operand");
}

TEST(LowerChecks, AddsOneStatusForTheDistinctChecksThatBoundsCannotProve) {
  const Tensor table = input({9, 2}), at = input({4}, i64);
  const auto lowered = [](const std::vector<Tensor>& outputs) {
    ir::Graph graph = graph_of(outputs);
    const ir::Checks checks = passes::lower_checks(graph);
    ir::verify(graph);
    EXPECT_EQ(graph.outputs.size(), outputs.size() + (checks.empty() ? 0 : 1));
    for (const ir::Value& node : ir::topological_order(graph.outputs)) EXPECT_FALSE(node->check);
    return checks.size();
  };
  EXPECT_EQ(lowered({take(table, at + 1), take(table * 2, broadcast_to(at + 1, {3, 4}))}), 1);
  EXPECT_EQ(lowered({take(table, at), take(table, at, 1), take(table, at + 1)}), 3);
  EXPECT_EQ(lowered({take(table, clip(at, 0, 8)), take(table, at & 1, 1),
                     take(input({256}), input({4}, u8)),
                     take(table, flip(arange(9, i32, table.device()), 0))}),
            0);
}

TEST(StoreRules, RepeatedWork) {
  EXPECT_EQ(store_rules({input({9}) + input({8, 9})}), "");
  EXPECT_EQ(store_rules({exp(input({9})) + input({8, 9})}), "repeated_work");
  EXPECT_EQ(store_rules({take(exp(input({9})), input({4}, i64), 0, IndexMode::fill)}),
            "repeated_work");
}

TEST(StoreRules, SharedWork) {
  const auto halves = [](int operations, int64_t length) {
    const Tensor x = worked(input({1000}), operations);
    return slice(x, 0, 0, length) * slice(x, 0, 500, 500 + length);
  };
  EXPECT_EQ(store_rules({halves(8, 500)}), "");
  EXPECT_EQ(store_rules({halves(9, 500)}), "shared_work");
  EXPECT_EQ(store_rules({halves(9, 10)}), "") << "slivers are computed again";
}

TEST(StoreRules, RunningTotal) {
  const auto totals = [](int steps) {
    Tensor total = input({1, 16});
    std::vector<Tensor> all;
    for (int step = 0; step < steps; ++step) {
      total = total + slice(matmul(input({1, 8}), input({8, 64})), 1, 20, 36);
      all.push_back(total);
    }
    return all;
  };
  EXPECT_EQ(store_rules(totals(3)), "");
  EXPECT_EQ(store_rules(totals(5)), "running_total");
}

TEST(StoreRules, ConstantWork) {
  EXPECT_EQ(store_rules({weights({9}) * input({9})}), "");
  const Tensor scaled = exp(weights({9})) * input({9});
  EXPECT_EQ(store_rules({scaled}), "constant_work");
  const ir::Program program = fused({scaled});
  EXPECT_EQ(occurrences(launched(program).at(0).expressions(), Op::exp), 0);
  EXPECT_NE(ir::to_string(program).find("stored by constant_work"), std::string::npos);
}

}  // namespace
}  // namespace frit::test::programs
