// Constant tensors, and the one store of packed weights behind a function's plans.
#include <frit/kernel.hpp>
#include <set>

#include <frit/weight_file.hpp>

#include "api/access.hpp"
#include "compiler/host_maps.hpp"
#include "plan/sections.hpp"
#include "runtime/executor.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

class Weights : public OnDevice {
 protected:
  /// The bytes of packed weights after loading relu(x * first) * second for each number of rows.
  int64_t stored_bytes(const std::vector<int64_t>& row_counts, bool same_weights, DType precision) {
    const auto backend = api::Access::backend(device());
    runtime::WeightStore store(*backend);
    std::vector<runtime::WeightStore::Places> loaded;
    std::map<const std::byte*, int64_t> pieces;
    for (const int64_t rows : row_counts) {
      // Each graph has arrays of its own, as each import of a model may.
      const auto matrix = [&](const Shape& shape) {
        return api::Access::wrap(
            ir::constant(ir::random_array(f32, shape, 1, same_weights ? 0 : rows)), device());
      };
      const Tensor x = api::Access::wrap(ir::input(f32, {rows, 192}), device());
      const Tensor y = matmul(relu(matmul(x, matrix({192, 384}))), matrix({384, 256}));
      const plan::Plan plan =
          compile({{api::value_of(x)}, {api::value_of(y)}}, backend->target(),
                  {.options = {precision}, .build = false, .shares_weights = true});
      loaded.push_back(store.pack(plan.packing, host_map_runner()));
      for (const plan::Weights::Piece& piece : plan.packing.pieces) {
        const auto& [allocation, offset] = loaded.back().at(piece.offset);
        pieces[allocation.get() + offset] = piece.bytes;
      }
    }
    int64_t bytes = 0;
    for (const auto& piece : pieces) bytes += piece.second;
    return bytes;
  }
};

TEST_P(Weights, AreStoredOnceForAllSizes) {
  for (const DType precision : {f32, f16}) {
    const int64_t one = stored_bytes({8}, true, precision);
    EXPECT_GE(one, (192 * 384 + 384 * 256) * 2);
    // On a GPU, a product of fewer than four rows is a reduction, with a layout of its own.
    const int forms = api::Access::backend(device())->target().is_cpu ? 1 : 2;
    EXPECT_EQ(stored_bytes({4, 5, 8, 17, 64, 300}, true, precision), one);
    EXPECT_LE(stored_bytes({1, 2, 3, 4, 5, 6, 7, 8}, true, precision), forms * one);
    EXPECT_EQ(stored_bytes({8, 9}, false, precision), 2 * one);
  }
}

TEST_P(Weights, ThatAreSharedGiveEachSizeItsOwnResult) {
  const Tensor matrix = sample({40, 72}, f32, device(), 1), scale = sample({72}, f32, device(), 2);
  const Tensor fixed = constant(matrix), fixed_scale = constant(scale);
  const auto layer = [&](const Tensor& x) { return relu(matmul(x, fixed) * fixed_scale); };
  const auto shared = jit(layer);
  for (const int64_t rows : {1, 7, 2, 33, 1}) {
    const Tensor x = sample({rows, 40}, f32, device(), rows);
    EXPECT_TRUE(close(shared(x), relu(matmul(x, matrix) * scale), 1e-5));
    // The bits do not depend on which sizes came first.
    EXPECT_TRUE(close(shared(x), jit(layer)(x), 0));
  }
}

TEST_P(Weights, AConstantKeepsItsElementsAndCannotBeAssignedTo) {
  const ForeignMemory<float> memory(device(), {1, 2});
  const Tensor own = tensor<float>({3, 4}, device());
  const Tensor first = constant(memory.wrap()), second = constant(own);
  memory.write({0, 0});
  own.assign(own * 0);
  const auto add = jit([&](const Tensor& x) { return x + first * second; });
  EXPECT_TRUE(holds(add(own), {3, 8}));
  EXPECT_TRUE(holds(add(first), {4, 10}));
  EXPECT_TRUE(holds(first + second, {4, 6}));
  const auto change = jit([&](const Tensor& x) { first.assign(x); });
  const auto fill = jit([&](const Tensor& x) { x.assign(x + 1); });
  fill(own);
  const std::vector<std::function<void()>> changes{[&] { first.assign(own); }, [&] { change(own); },
                                                   [&] { fill(first); }, [&] { to_dlpack(first); }};
  for (const auto& attempt : changes)
    EXPECT_PRED_FORMAT2(IsSubstring, "constant", refusal_of(attempt));
  EXPECT_TRUE(holds(first, {1, 2}));
}

TEST_P(Weights, AVariableThatGetsAnotherConstantIsTracedAgain) {
  Tensor gain = constant(tensor<float>({2, 3}, device()));
  const Tensor x = tensor<float>({1, 1}, device()), earlier = gain;
  const auto scale = jit([&](const Tensor& in) { return in * gain; });
  EXPECT_TRUE(holds(scale(x), {2, 3}));
  gain = constant(gain + 1);
  EXPECT_TRUE(holds(scale(x), {3, 4}));
}

TEST_P(Weights, AScaleIsFoldedInASavedPlanAsInACall) {
  const Tensor filters = constant(sample({32, 32, 3, 3}, f32, device(), 1));
  const Tensor scale = constant(sample({32, 1, 1}, f32, device(), 2, 0.5, 2));
  const Tensor x = sample({1, 32, 14, 14}, f32, device(), 3);
  for (const bool winograd : {false, true}) {
    const auto layer = jit([&](const Tensor& in) { return relu(conv(in, filters) * sqrt(scale)); },
                           {.winograd = winograd});
    const Tensor expected = layer(x);
    const std::string bytes = layer.to_bytes();
    EXPECT_TRUE(
        close(load_from_memory(bytes, {device()})({{"input0", x}}).at("output0"), expected, 0));
    // The filters are not stored a second time, and yet come back.
    const plan::Sections sections = plan::split_sections(plan::bytes_of(bytes));
    EXPECT_LT(sections.at("packing").bytes(), filters.size());
    const Device host("reference");
    EXPECT_TRUE(close(load_from_memory(bytes, {host})({{"input0", x.to(host)}}).at("output0"),
                      expected, 1e-5));
  }
}

TEST_P(Weights, AFactorOfZeroLosesNoWeightOfASavedPlan) {
  const Tensor matrix = constant(sample({16, 4}, f32, device(), 1));
  const Tensor scale = constant(tensor<float>({1, 0, 3, 1e-42F}, device()));
  const auto layer = jit([&](const Tensor& x) { return matmul(x, matrix) * scale; });
  const Tensor x = sample({3, 16}, f32, device(), 2), expected = layer(x);
  const Device host("reference");
  EXPECT_TRUE(
      close(load_from_memory(layer.to_bytes(), {host})({{"input0", x.to(host)}}).at("output0"),
            expected, 1e-5));
}

TEST_P(Weights, ManyConstantsAreCopiedAtOnce) {
  const std::vector<Tensor> tensors{
      sample({3, 5}, f16, device(), 1),   sample({7}, u8, device(), 2, 0, 200),
      zeros({0, 2}, f32, device()),       transpose(sample({4, 6}, f32, device(), 3)) + 1,
      sample({9}, f32, Device("cpu"), 4), constant(sample({2}, f32, device(), 5)),
      sample({}, i32, device(), 6, 0, 99)};
  const std::vector<Tensor> copies = copy_constants(tensors);
  ASSERT_EQ(copies.size(), tensors.size());
  for (std::size_t i = 0; i < copies.size(); ++i) {
    EXPECT_TRUE(close(copies[i], tensors[i], 0)) << i;
    EXPECT_EQ(copies[i].device(), tensors[i].device());
    EXPECT_THROW(copies[i].assign(tensors[i]), InputError);
  }
}

FRIT_TEST_ON(Weights, compiled_device_names());

}  // namespace
}  // namespace frit::test
