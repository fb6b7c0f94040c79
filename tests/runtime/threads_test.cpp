// Which calls wait for which. A call that waits wrongly makes these tests time out.
#include <frit/kernel.hpp>
#include <future>
#include <latch>

#include "diagnostics/diagnostics.hpp"
#include "ops/ops.hpp"
#include "runtime/model.hpp"
#include "runtime/stream.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using api::Access;

/// Holds one thread at a point in frit, while the test does something on another.
class Gate {
 public:
  void hold() {
    reached_.count_down();
    opened_.wait();
  }

  /// Whether `other` ends while `held`, which must call `hold` once, is at the gate.
  bool lets_pass(const std::function<void()>& held, const std::function<void()>& other) {
    std::future<void> first = std::async(std::launch::async, held);
    reached_.wait();
    std::future<void> second = std::async(std::launch::async, other);
    const bool passed = second.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
    opened_.count_down();
    first.get();
    second.get();
    return passed;
  }

 private:
  std::latch reached_{1}, opened_{1};
};

class Threads : public OnDevice {
 protected:
  [[nodiscard]] Tensor floats(const Floats& values) const { return tensor(values, device()); }

  /// A model of one input, x, whose size is open.
  [[nodiscard]] std::unique_ptr<runtime::Model> model_of(const runtime::Tracer& tracer) const {
    return std::make_unique<runtime::Model>(
        Access::stream(device()), CompileOptions(), runtime::Ports{{"x", f32}}, runtime::Ports(),
        runtime::Model::Source{[tracer](const std::vector<int>& /*counts*/) { return tracer; }});
  }

  static Tensor call(runtime::Model& model, const Tensor& x) {
    runtime::Model::Call one(model);
    one.add_input("x", Access::handle(x));
    Tensor y;
    one.run([&](const std::string& /*name*/,
                api::Handle result) { y = Access::wrap(std::move(result)); },
            nullptr);
    return y;
  }
};

TEST_P(Threads, ACompilationHoldsUpNoReadyCallEvenOneWithState) {
  Gate gate;
  bool holds_up = false;
  const ir::Value input = ir::input(f32, {2});
  const ir::Graph graph{{input}, {ir::pointwise(ir::Op::add, {input, input})}};
  runtime::Function function({}, runtime::Function::Kind::model);
  function.note_state();
  const auto routine =
      function.make_routine(Access::backend(device()), graph, {.complete_graph = [&] {
                              if (holds_up) gate.hold();
                              return graph;
                            }});
  const auto double_in_place = [&](const Tensor& x) {
    runtime::Arguments arguments{{Access::handle(x)}, {Access::handle(x)}};
    routine->run(Access::stream(device()), arguments);
  };
  const Tensor own = floats({1, 2});
  double_in_place(own);
  holds_up = true;
  const ForeignMemory<float> memory(device(), {1, 0, 3});
  EXPECT_TRUE(gate.lets_pass([&] { double_in_place(memory.wrap({2}, {.strides = {2}})); },
                             [&] { double_in_place(own); }));
  EXPECT_TRUE(holds(own, {4, 8}));
  EXPECT_EQ(memory.read(), (Floats{2, 0, 6}));
}

TEST_P(Threads, ATraceOfAJitFunctionHoldsUpNoReadyCall) {
  Gate gate;
  const Tensor total = floats({0});
  const auto add = jit([&](const Tensor& x) {
    if (x.size() == 2) gate.hold();
    total.assign(total + sum(x));
  });
  add(floats({1}));
  EXPECT_TRUE(gate.lets_pass([&] { add(floats({10, 20})); }, [&] { add(floats({2})); }));
  EXPECT_TRUE(holds(total, {33}));
}

TEST_P(Threads, ANewPathOfAModelHoldsUpNoKnownOne) {
  Gate gate;
  const auto model = model_of([&](const ir::Values& inputs) {
    const ir::Value twice = ir::pointwise(ir::Op::add, {inputs[0], inputs[0]});
    const bool is_negative = ops::Tracing::contents(twice).real(0) < 0;
    if (is_negative) gate.hold();
    return std::map<std::string, ir::Value>{{"y", is_negative ? inputs[0] : twice}};
  });
  EXPECT_TRUE(holds(call(*model, floats({1})), {2}));
  EXPECT_TRUE(gate.lets_pass([&] { EXPECT_TRUE(holds(call(*model, floats({-1})), {-1})); },
                             [&] { EXPECT_TRUE(holds(call(*model, floats({1})), {2})); }));
}

TEST_P(Threads, CallsOfOneModelAtOnceGiveTheBitsOfSingleCalls) {
  const Model model = diagnostics::conv_model({{1, 12, 12, 16}, {16, 3, 3}}, {device()});
  const auto work = [&](unsigned seed) {
    const Tensor x = sample({1, 12, 12, 16}, f32, device(), seed);
    std::vector<Floats> results;
    for (int i = 0; i < (is_simulated() ? 2 : 200); ++i)
      results.push_back(model({{"x", x}}).at("y").to_vector<float>());
    return results;
  };
  std::vector<std::future<std::vector<Floats>>> threads;
  for (unsigned seed = 0; seed < 4; ++seed)
    threads.push_back(std::async(std::launch::async, work, seed));
  for (const auto& thread : threads) thread.wait();
  for (unsigned seed = 0; seed < 4; ++seed) EXPECT_EQ(threads[seed].get(), work(seed));
}

TEST_P(Threads, PathsAndShapesAreTracedAndDroppedWhileOthersRun) {
  const auto model = model_of([](const ir::Values& inputs) {
    const ir::Value twice = ir::pointwise(ir::Op::add, {inputs[0], inputs[0]});
    ops::Tracing::contents(twice);
    return std::map<std::string, ir::Value>{{"y", ir::pointwise(ir::Op::add, {twice, inputs[0]})}};
  });
  const auto work = [&](int thread) {
    // More values than a tree keeps paths, and in the last thread more sizes than a model keeps.
    for (int i = 0; i < (is_brief() ? 20 : 60); ++i) {
      const std::size_t size = thread == 2 && !is_brief() ? 1 + i % 10 : 1;
      const int value = (i * 7 + thread) % 20;
      EXPECT_TRUE(holds(call(*model, floats(Floats(size, static_cast<float>(value)))),
                        std::vector(size, 3.0 * value)));
    }
  };
  const std::array threads{std::async(std::launch::async, work, 0),
                           std::async(std::launch::async, work, 1)};
  work(2);
}

TEST_P(Threads, ResultsAreDroppedBeforeWhileAndAfterTheirFunctionEnds) {
  const Tensor x = floats({1, 2});
  for (int round = 0; round < 8; ++round) {
    std::optional twice(jit([](const Tensor& value) { return value * 2; }));
    std::vector<Tensor> dropped(64);
    for (Tensor& result : dropped) result = (*twice)(x);
    const Tensor kept = (*twice)(x);
    dropped.pop_back();
    std::future<void> dropping = std::async(std::launch::async, [&] { dropped.clear(); });
    twice.reset();
    dropping.get();
    EXPECT_TRUE(holds(kept, {2, 4}));
  }
}

FRIT_TEST_ON(Threads, compiled_device_names());

TEST(ThreadPool, ACallPassesOneThatHasEveryThread) {
  const Device device("cpu", 2);
  const Kernel wait_for(R"(void wait_for(const float* flags, float* out) {
                             volatile float* shared = (volatile float*)flags;
                             shared[1] = 1;
                             while (shared[0] == 0) {}
                             out[blockIdx.x] = shared[0];
                           })",
                        "wait_for", device);
  const auto function = jit([&](const Tensor& flags) {
    Tensor out = zeros({2}, f32, device);
    wait_for({{2}, {1}}, {flags, out});
    return out;
  });
  // The first is the signal to go on, and the second says that the kernel has started.
  std::array<std::atomic<float>, 2> open{7.0F, 0.0F}, closed{0.0F, 0.0F};
  const auto call = [&](void* flags) { return function(from_blob(flags, {2}, f32, device)); };
  EXPECT_TRUE(holds(call(open.data()), {7, 7}));
  std::future<Tensor> slow = std::async(std::launch::async, call, closed.data());
  while (closed[1] == 0) std::this_thread::yield();
  std::future<Tensor> quick = std::async(std::launch::async, call, open.data());
  EXPECT_EQ(quick.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  closed[0] = 5;
  EXPECT_TRUE(holds(quick.get(), {7, 7}));
  EXPECT_TRUE(holds(slow.get(), {5, 5}));
}

}  // namespace
}  // namespace frit::test
