// Products that are computed and used a block at a time.
#include "passes/kernel/cut_large_products.hpp"
#include "tests/harness/harness.hpp"
#include "tests/passes/programs.hpp"

namespace frit::test {
namespace {

using Tensors = std::vector<Tensor>;

class CutProducts : public OnDevice {
 protected:
  void check(const std::vector<Shape>& shapes, const std::function<Tensors(const Tensors&)>& work,
             int kernels) const {
    if (is_simulated() || is_brief()) GTEST_SKIP() << "slow; run ./dev test --full";
    Tensors inputs;
    for (const Shape& shape : shapes) inputs.push_back(programs::input(shape));
    EXPECT_EQ(
        count(programs::after(programs::fused(work(inputs)), passes::cut_large_products).kernels),
        kernels);
    const auto on = [&](const Device& place) {
      Tensors operands;
      for (const Shape& shape : shapes)
        operands.push_back(sample(shape, f32, place, operands.size() + 1));
      return jit(work)(operands);
    };
    const Tensors actual = on(device()), expected = on(Device("reference"));
    for (int i = 0; i < count(actual); ++i) EXPECT_TRUE(close(actual[i], expected[i], 2e-5)) << i;
  }
};

TEST_P(CutProducts, RowsThatAreReducedWithALastBlockOfOne) {
  check(
      {{15, 140, 2}, {2, 8003}},
      [](const Tensors& x) { return Tensors{logsumexp(matmul(x[0], x[1]), {-1})}; }, 16);
}

TEST_P(CutProducts, SumsPassFromBlockToBlock) {
  check(
      {{2100, 2}, {2, 8003}},
      [](const Tensors& x) {
        const Tensor product = relu(matmul(x[0], x[1]));
        return Tensors{matmul(product, transpose(x[1])) + x[0], matmul(x[1], transpose(product)),
                       matmul(transpose(product), x[0])};
      },
      32);
}

TEST(CutProductsAlone, LeavesWhatIsReadAcrossBlocksOrNeededLater) {
  using namespace programs;
  const Tensor product = matmul(input({8192, 4}), input({4, 8192}));
  const Tensor peaks = max(product, {0}, true);
  for (const Tensor& result :
       {sum(product * transpose(product), {1}), sum(exp(product - peaks), {1})}) {
    const ir::Program given = fused({result});
    EXPECT_EQ(patterns(after(given, passes::cut_large_products)), patterns(given));
  }
}

FRIT_TEST_ON(CutProducts, compiled_device_names());

}  // namespace
}  // namespace frit::test
