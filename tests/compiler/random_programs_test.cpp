// Seeded programs with state and aliasing, replayed on a device and evaluated plainly on
// `reference`.
#include <random>

#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

constexpr int side = 5;
constexpr int tensor_count = 5;

/// Three tensors of frit's own and two wrapped ones, of which one is transposed.
struct World {
  explicit World(const Device& device)
      : memory(device, sample({2 * side * side}, i32, device, 9, -9, 9).to_vector<int>()) {
    for (unsigned seed = 0; seed < 3; ++seed)
      tensors.push_back(sample({side, side}, i32, device, seed, -9, 9));
    tensors.push_back(memory.wrap({side, side}));
    tensors.push_back(memory.wrap({side, side}, {.strides = {1, side}, .offset = side * side}));
  }

  ForeignMemory<int> memory;
  std::vector<Tensor> tensors;
};

std::vector<Tensor> run_program(unsigned seed, const World& world, const Tensor& a,
                                const Tensor& b) {
  std::mt19937 engine(seed);
  std::vector<Tensor> known{a, b, world.tensors[engine() % tensor_count],
                            world.tensors[engine() % tensor_count]};
  const std::size_t outside = known.size();
  for (int step = 0; step < 9; ++step) {
    const Tensor x = known[engine() % known.size()];
    const Tensor y = known[engine() % known.size()];
    switch (engine() % 8) {
      case 0: known.push_back(x * 3 - y); break;
      case 1: known.push_back(transpose(x)); break;
      case 2: known.push_back(roll(x, 1, 0) + max(y, {1}, true)); break;
      case 3: known.push_back(matmul(x, y)); break;
      case 4:
        known.push_back(
            put_along_axis(x, remainder(slice(y, 0, 0, 1), side), slice(y, 0, 1, 2), 0));
        break;
      case 5: x.assign(y); break;
      default: known[engine() % outside].assign(known.back());
    }
  }
  // Results are values, so a tensor that is state is returned as a copy.
  return {known.back() + 0, known[engine() % known.size()] + 0};
}

class RandomPrograms : public OnDevice {};

TEST_P(RandomPrograms, ReplayAgreesWithPlainEvaluation) {
  for (unsigned seed = 0; seed < (is_brief() ? 4 : 24); ++seed) {
    SCOPED_TRACE(seed);
    const World replayed(device()), plain(Device("reference"));
    const auto function =
        jit([&](const Tensor& a, const Tensor& b) { return run_program(seed, replayed, a, b); });
    std::mt19937 engine(seed);
    const std::array<std::size_t, 3> picks{engine() % tensor_count, engine() % tensor_count,
                                           engine() % tensor_count};
    std::vector<Tensor> actual, expected;
    for (int call = 0; call < 6; ++call) {
      const std::size_t a = picks[0], b = picks[1 + call / 2 % 2];
      actual.push_back(flip(replayed.tensors[b], 0));
      expected.push_back(flip(plain.tensors[b], 0));
      for (const Tensor& result : function(replayed.tensors[a], replayed.tensors[b]))
        actual.push_back(result);
      for (const Tensor& result : run_program(seed, plain, plain.tensors[a], plain.tensors[b]))
        expected.push_back(result);
    }
    actual.insert(actual.end(), replayed.tensors.begin(), replayed.tensors.end());
    expected.insert(expected.end(), plain.tensors.begin(), plain.tensors.end());
    for (int i = 0; i < count(actual); ++i)
      ASSERT_EQ(actual[i].to_vector<int>(), expected[i].to_vector<int>()) << i;
    EXPECT_EQ(replayed.memory.read(), plain.memory.read());
  }
}

FRIT_TEST_ON(RandomPrograms, device_names());

}  // namespace
}  // namespace frit::test
