#include <frit/frit.h>

#include "diagnostics/diagnostics.hpp"
#include "plan/contents.hpp"
#include "plan/sections.hpp"
#include "support/file.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

/// A plan with one section replaced, and checksums that fit.
std::string with_section(const std::string& bytes, const std::string& name,
                         const ir::Array& section) {
  plan::Sections sections = plan::split_sections(plan::bytes_of(bytes));
  sections[name] = section;
  return plan::join_sections(sections).bytes();
}

class Plans : public OnDevice {
 protected:
  [[nodiscard]] Tensor floats(const Floats& values) const { return tensor(values, device()); }

  [[nodiscard]] std::string plus(float amount, const PlanOptions& options = {}) const {
    const Tensor weights = floats({amount, 2 * amount});
    const auto function = jit([&](const Tensor& x) { return x + weights; });
    function(floats({0, 0}));
    return function.to_bytes(options);
  }
};

TEST_P(Plans, ACopyLeavesTheOriginalUndisturbed) {
  const Tensor calls = zeros({}, i32, device());
  const auto function = jit([&](const Tensor& x) {
    calls.assign(calls + 1);
    return std::pair(x + 5, calls * 1);
  });
  const Tensor before = function(floats({1})).first;
  const TemporaryFolder folder;
  function.save(folder.path() + "/plus five.frit",
                {.input_names = {"x"}, .output_names = {"y", "calls"}});
  const Model copy = load(folder.path() + "/plus five.frit", {device()});
  EXPECT_TRUE(holds(copy({{"x", floats({20})}}).at("y"), {25}));
  const Model checkpoint = load_from_memory(copy.to_bytes(), {device()});
  EXPECT_TRUE(holds(checkpoint({{"x", floats({0})}}).at("calls"), {3}));
  EXPECT_TRUE(holds(before, {6}));
  EXPECT_TRUE(holds(function(floats({2})).second, {2}));
  EXPECT_PRED_FORMAT2(IsSubstring, "must be f32[1], but is f32[2]", refusal_of([&] {
                        copy({{"x", floats({1, 2})}});
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "its inputs are: 'x'", refusal_of([&] {
                        copy({{"z", floats({1})}});
                      }));
}

TEST_P(Plans, ArgumentsAreUpdatedInPlace) {
  const auto function = jit([](const Tensor& queue, const Tensor& value) {
    queue.assign(concatenate({slice(queue, 0, 1), reshape(value, {1})}));
  });
  const ForeignMemory<float> memory(device(), {1, 2, 3});
  function(memory.wrap(), 4.0F);
  const Model plan = load_from_memory(function.to_bytes(), {device()});
  plan({{"input0", memory.wrap()}, {"input1", full({}, 5, f32, device())}});
  EXPECT_EQ(memory.read(), (Floats{3, 4, 5}));
}

TEST_P(Plans, WeightsAreStoredOnceAndComeBackForAnotherRelease) {
  for (const DType precision : {f32, f16}) {
    const Model model = diagnostics::demo_model({.device = device(), .precision = precision});
    const NamedTensors inputs = diagnostics::random_inputs(model);
    const Tensor expected = model(inputs).begin()->second;
    const std::string bytes = model.to_bytes();
    const plan::Sections sections = plan::split_sections(plan::bytes_of(bytes));
    EXPECT_LT(sections.at("packing").bytes(), sections.at("weights").bytes() / 10);
    EXPECT_TRUE(close(load_from_memory(bytes, {device()})(inputs).begin()->second, expected, 0));
    const std::string unknown_code = with_section(bytes, "code", plan::bytes_of("\x7e"));
    EXPECT_TRUE(close(load_from_memory(unknown_code, {device()})(inputs).begin()->second, expected,
                      precision == f16 ? 2e-3 : 1e-5));
  }
}

TEST_P(Plans, TheSelfTestCatchesWrongResults) {
  const std::string bytes = plus(5, {.self_test = true});
  EXPECT_TRUE(holds(load_from_memory(bytes, {device()})({{"input0", floats({1, 1})}}).at("output0"),
                    {6, 11}));
  const ir::Array other = plan::split_sections(plan::bytes_of(plus(6))).at("weights");
  try {
    load_from_memory(with_section(bytes, "weights", other), {device()});
    ADD_FAILURE() << "it loaded";
  } catch (const Error& error) {
    EXPECT_PRED_FORMAT2(IsSubstring, "failed its self-test", error.what());
  }
}

TEST_P(Plans, WrongDevicesNewerFormatsAndDamageAreRefusedByName) {
  const auto refusal = [&](const std::string& bytes) {
    return refusal_of([&] { load_from_memory(bytes, {device()}); });
  };
  const std::string good = plus(1);
  std::string newer = good;
  newer[8] = 3;
  EXPECT_PRED_FORMAT2(IsSubstring, "format version 3", refusal(newer));
  std::string damaged = good;
  damaged.back() ^= 1;
  EXPECT_PRED_FORMAT2(IsSubstring, "section 'weights' is damaged", refusal(damaged));
  for (std::size_t size = 8; size < good.size(); size += 97)
    EXPECT_PRED_FORMAT2(IsSubstring, "cut short", refusal(good.substr(0, size)));
  if (GetParam() == "cpu") return;
  EXPECT_PRED_FORMAT2(IsSubstring, "is for portable", refusal(plus(1, {.target = "portable"})));
}

/// Each stored plan is total += x * gain; return relu(matmul(total, weights)), after one call. From
/// version 2 on, it then takes the columns `at`.
TEST_P(Plans, OfEveryFormatVersionStillOpen) {
  const auto reopened = [&](int version) {
    const Model stored = load(fmt::format("{}/plan_version_{}.frit", FRIT_TEST_DATA, version),
                              {Device("reference")});
    return load_from_memory(stored.to_bytes({.target = diagnostics::target_of(device()).first}),
                            {device()});
  };
  NamedTensors inputs{{"x", tensor<float>({1, 2}, {1, 2}, device())},
                      {"gain", full({}, 2, f32, device())}};
  EXPECT_TRUE(holds(reopened(1)(inputs).at("y"), {23, 0, 39}));
  const Model second = reopened(2);
  inputs["at"] = tensor<int>({2, 0}, device());
  EXPECT_TRUE(holds(second(inputs).at("y"), {39, 23}));
  inputs["at"] = tensor<int>({3, 0}, device());
  EXPECT_THROW(std::ignore = second(inputs).at("y").to_vector<float>(), IndexError);
}

TEST_P(Plans, RunThroughTheCInterface) {
  const std::string bytes = plus(1, {.input_names = {"x"}, .output_names = {"y"}});
  frit_model* model = nullptr;
  EXPECT_EQ(frit_load("no such file", GetParam().c_str(), &model), FRIT_BAD_INPUT);
  EXPECT_PRED_FORMAT2(IsSubstring, "no such file", frit_last_error());
  ASSERT_EQ(frit_load_from_memory(bytes.data(), bytes.size(), GetParam().c_str(), &model), FRIT_OK);
  frit_port port{};
  ASSERT_EQ(frit_input(model, 0, &port), FRIT_OK);
  EXPECT_TRUE(frit_input_count(model) == 1 && port.name == std::string("x") && port.rank == 1 &&
              port.shape[0] == 2 && port.dtype == FRIT_F32);
  EXPECT_EQ(frit_output(model, 1, &port), FRIT_BAD_INPUT);
  EXPECT_EQ(frit_run(model), FRIT_BAD_INPUT);
  EXPECT_EQ(frit_run(nullptr), FRIT_BAD_INPUT);
  const ForeignMemory<float> in(device(), {10, 20}), out(device(), {0, 0});
  EXPECT_EQ(frit_bind_input(model, "x", in.get(), FRIT_F32, 1, port.shape, nullptr), FRIT_OK);
  EXPECT_EQ(frit_run(model), FRIT_OK);
  Floats unbound(2);
  EXPECT_EQ(frit_read_result(model, "y", unbound.data(), 2 * sizeof(float)), FRIT_OK);
  EXPECT_EQ(unbound, (Floats{11, 22}));
  EXPECT_EQ(frit_bind_output(model, "y", out.get(), FRIT_F32, 1, port.shape, nullptr), FRIT_OK);
  EXPECT_EQ(frit_run(model), FRIT_OK);
  EXPECT_EQ(frit_wait(model), FRIT_OK);
  EXPECT_EQ(out.read(), (Floats{11, 22}));
  frit_free(model);
}

FRIT_TEST_ON(Plans, compiled_device_names());

}  // namespace
}  // namespace frit::test
