#include "tests/schedule/byte_cases.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "interpret/reference.hpp"
#include "ops/ops.hpp"
#include "runtime/executor.hpp"
#include "tests/harness/gpu_check.hpp"

namespace frit::test {
namespace {

/// Integers span their type. Floats are small halves, whose sums no order of additions rounds.
ir::Array seeded_bytes(DType dtype, const std::vector<int64_t>& shape, unsigned seed) {
  std::mt19937 generator(seed);
  ir::Array array = ir::Array::allocate(dtype, shape);
  for (int64_t i = 0; i < array.size(); ++i) {
    const auto bits = static_cast<int64_t>(generator());
    array.set(i, is_float(dtype) ? ir::Scalar{.real = static_cast<double>(bits % 13 - 6) / 2}
                                 : ir::Scalar{bits});
  }
  return array;
}

ir::Array largest_bytes(DType dtype, const std::vector<int64_t>& shape) {
  ir::Array array = ir::Array::allocate(dtype, shape);
  std::memset(array.writable(), dtype == i8 ? 0x80 : 0xff, array.bytes());
  return array;
}

/// Collects the inputs of a program as they are made.
struct ByteMaker {
  DType left, right;
  ir::Values inputs;
  unsigned seed = 100;

  [[nodiscard]] DType sum_type() const { return is_float(left) ? f32 : i32; }
  ir::Value input(DType dtype, const ir::Shape& shape) {
    return ops::astype(inputs.emplace_back(ir::input(dtype, shape)), sum_type());
  }
  ir::Value constant(DType dtype, const std::vector<int64_t>& shape) {
    return ops::astype(ir::constant(seeded_bytes(dtype, shape, ++seed)), sum_type());
  }
  /// With a bias and a scale for each column. The scales are powers of two, so nothing rounds
  /// early.
  ir::Value requantized(const ir::Value& sums, DType dtype, int zero) {
    using namespace ops;
    const int64_t columns = sums->shape.back()->low;
    ir::Array scales = ir::Array::allocate(f32, {columns});
    for (int64_t i = 0; i < columns; ++i)
      scales.set(i, {.real = (is_float(left) ? 1 : 0x1p-11) * (1 << i % 3)});
    const Value real = widen(sums + constant(i8, {columns})) * ir::constant(scales);
    return astype(round(real) + zero, dtype);
  }
};

using ByteBody = std::function<ir::Value(ByteMaker&)>;

ByteCase byte_program(std::string name, int launches, const ByteBody& body,
                      std::vector<ir::SymbolValues> sizes = {{}}) {
  const auto build = [body](DType left, DType right) {
    ByteMaker maker{left, right};
    const ir::Value output = body(maker);
    return ir::Graph{maker.inputs, {output}};
  };
  return {std::move(name), build, launches, std::move(sizes)};
}

ByteBody product_of_inputs(const ir::Shape& left, const ir::Shape& right, bool transposed) {
  return [=](ByteMaker& m) {
    const ir::Value a = m.input(m.left, left);
    const ir::Value b = m.input(m.right, right);
    return ops::matmul(a, transposed ? ops::move_axis(b, b->rank() - 1, b->rank() - 2) : b);
  };
}

ByteBody product_with_weights(const ir::Shape& left, int64_t columns) {
  return [=](ByteMaker& m) {
    const ir::Value a = m.input(m.left, left);
    return ops::matmul(a, m.constant(m.right, {left.back()->low, columns}));
  };
}

struct ByteConvolution {
  ir::Shape image;  ///< in the order of its memory
  std::vector<int64_t> filter;
  int64_t stride = 1, groups = 1;
  bool channels_last = true;
  int zero = 0;  ///< of an input of integers

  ir::Value operator()(ByteMaker& m) const {
    using namespace ops;
    Value x = m.input(m.left, image);
    if (zero != 0 && !is_float(m.left)) x = x - zero;
    if (channels_last) x = move_axis(x, 3, 1);
    const Exprs padding(2, filter.back() / 2);
    const Window window{.strides = {stride, stride}, .before = padding, .after = padding};
    return m.requantized(move_axis(conv(x, m.constant(m.right, filter), window, groups), 1, 3), u8,
                         100);
  }
};

std::vector<ByteCase> make_byte_cases() {
  const ir::Expr n = ir::symbol("n", 1, 300);
  const std::vector<ir::SymbolValues> sizes{{{"n", 300}}, {{"n", 1}}, {{"n", 77}}};
  const ir::Expr side = ir::symbol("n", 1, 20);
  return {
      byte_program("product", 2, product_of_inputs({140, 208}, {208, 72}, false)),
      byte_program("product_by_transposed", 1, product_of_inputs({300, 400}, {256, 400}, true)),
      byte_program("odd_product", 3, product_of_inputs({67, 131}, {131, 45}, false)),
      byte_program("batched_product", 1, product_of_inputs({2, 3, 70, 48}, {2, 3, 56, 48}, true)),
      byte_program("transposed_product", 2,
                   [](ByteMaker& m) {
                     const ir::Value a = ops::move_axis(m.input(m.left, {150, 68}), 0, 1);
                     return ops::matmul(a, m.constant(m.right, {150, 40}));
                   }),
      byte_program("deep_product", 1, product_with_weights({49, 4240}, 88)),
      byte_program("wrapping_product", 1, product_of_inputs({4, 140000}, {8, 140000}, true)),
      byte_program("vector_times_weights", 0, product_with_weights({1, 520}, 100)),
      byte_program("linear_with_residual", 1,
                   [](ByteMaker& m) {
                     using namespace ops;
                     const Value sums = product_with_weights({530, 64}, 256)(m);
                     const Value own = widen(astype(m.requantized(sums, i8, -3), i32) + 3);
                     const Value other = widen(m.input(m.left, {530, 256}) - 7);
                     return astype(round(maximum(own * 0.75 + other * 0.5, 0)), u8);
                   }),
      byte_program("siblings", 2,
                   [](ByteMaker& m) {
                     using namespace ops;
                     const Value a = m.input(m.left, {70, 96});
                     const Value first = matmul(a, m.constant(m.right, {96, 64}));
                     const Value second = matmul(a, m.constant(m.right, {96, 32}));
                     return concatenate({first, second}, 1);
                   }),
      byte_program("open_rows", 1, product_with_weights({n, 144}, 80), sizes),
      byte_program("open_depth", 3, product_of_inputs({40, n}, {n, 24}, false), sizes),
      byte_program("conv", 1, ByteConvolution{{2, 13, 11, 64}, {64, 64, 3, 3}}),
      byte_program("conv_strided", 1, ByteConvolution{{2, 15, 12, 144}, {40, 144, 3, 3}, 2}),
      byte_program("conv_channels_first", 2,
                   ByteConvolution{{1, 24, 12, 13}, {32, 24, 3, 3}, 1, 1, false}),
      byte_program("conv_with_zero_point", 2,
                   ByteConvolution{{2, side, 9, 32}, {48, 32, 3, 3}, 1, 1, true, 5},
                   {{{"n", 20}}, {{"n", 1}}}),
      byte_program("conv_of_picture", 2,
                   ByteConvolution{{2, 3, 30, 32}, {64, 3, 7, 7}, 2, 1, false, 114}),
      byte_program("conv_in_groups", 2, ByteConvolution{{1, 10, 10, 48}, {32, 24, 3, 3}, 1, 2}),
      byte_program("conv_in_small_groups", 0, ByteConvolution{{1, 10, 9, 32}, {32, 4, 3, 3}, 1, 8}),
  };
}

}  // namespace

const std::vector<ByteCase>& byte_cases() {
  static const std::vector<ByteCase> cases = make_byte_cases();
  return cases;
}

const ByteCase& byte_case(const std::string& name) {
  const auto place = std::ranges::find(byte_cases(), name, &ByteCase::name);
  return byte_cases().at(place - byte_cases().begin());
}

void check_exactly(const ByteCase& entry, DType left, DType right,
                   const std::shared_ptr<device::Device>& gpu, const Target& target,
                   const std::vector<CompileRequest>& options) {
  struct Trial {
    ir::SymbolValues sizes;
    std::vector<ir::Array> inputs;
    ir::Array expected;
  };
  const ir::Graph graph = entry.build(left, right);
  std::vector<Trial> trials;
  const auto add = [&](const ir::SymbolValues& sizes, bool largest) {
    Trial& trial = trials.emplace_back(Trial{sizes});
    for (const ir::Value& input : graph.inputs) {
      const std::vector<int64_t> shape = ir::evaluate_shape(input->shape, sizes);
      trial.inputs.push_back(largest ? largest_bytes(input->dtype, shape)
                                     : seeded_bytes(input->dtype, shape, count(trial.inputs)));
    }
    trial.expected = interpret::evaluate(graph, trial.inputs, sizes).at(0);
  };
  for (const ir::SymbolValues& sizes : entry.sizes) add(sizes, false);
  if (!is_float(left)) add(entry.sizes[0], true);
  for (const CompileRequest& chosen : options) {
    const auto executable = runtime::instantiate(compile(graph, target, chosen), gpu);
    for (int t = 0; t < count(trials); ++t) {
      SCOPED_TRACE(fmt::format("{}: {} by {} for {} cores of {}, tiling {}, trial {}", entry.name,
                               name_of(left), name_of(right), target.cores, target.name,
                               chosen.choice.tiling, t));
      const auto& [sizes, inputs, expected] = trials[t];
      const ir::Array actual = execute(*executable, *gpu, inputs, expected, sizes);
      int64_t same = 0;
      while (same < expected.size() && actual.real(same) == expected.real(same)) ++same;
      if (same == expected.size()) continue;
      ADD_FAILURE() << "element " << same << " is " << actual.real(same) << ", not "
                    << expected.real(same);
    }
  }
}

}  // namespace frit::test
