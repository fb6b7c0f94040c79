#include <cmath>
#include <limits>

#include "api/access.hpp"
#include "compiler/registry.hpp"
#include "tests/backends/mesa/mesa_code.hpp"

// One list of operator cases, which every device must compute as the reference does. A group is
// evaluated as one program, so that the compiler is started few times.
namespace frit::test {
namespace {

/// Makes inputs of one type on one device, and collects named results.
struct Cases {
  Device device;
  DType dtype;
  unsigned seed = 0;
  std::vector<std::string> names;
  std::vector<Tensor> results;

  Tensor any(const Shape& shape, double low = -2, double high = 2) {
    if (dtype >= f16) return sample(shape, dtype, device, ++seed, low, high);
    return sample(shape, dtype, device, ++seed, dtype >= u8 ? 0 : low * 50, high * 50);
  }
  Tensor indices(const Shape& shape, double low, double high) {
    return sample(shape, i64, device, ++seed, low, high);
  }
  /// Every pair of awkward values meets in a column and a row of these.
  [[nodiscard]] Tensor awkward(const Shape& shape) const {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const std::vector<double> values{0, -0.0, 1, -1, 2.5, -3.5, 7, 100, infinity, -infinity, NAN};
    const Tensor typed = astype(tensor(values, shape, Device("reference")), dtype);
    eval({typed});
    return typed.to(device);
  }
  void add(const char* name, const Tensor& result) {
    names.emplace_back(name);
    results.push_back(result);
  }
};

#define CASE(expression) c.add(#expression, expression)

void arithmetic(Cases& c) {
  const Tensor a = c.any({3, 1, 37}), b = c.any({5, 37}), p = c.awkward({11, 1}),
               q = c.awkward({11});
  CASE(a + b);
  CASE(a - b * 3);
  CASE(-a);
  CASE(abs(b));
  CASE(sign(q));
  CASE(p * q);
  CASE(p / q);
  CASE(minimum(p, q));
  CASE(maximum(p, q));
  CASE(floor_divide(p, q));
  CASE(remainder(p, q));
  CASE(pow(p, q));
  CASE(pow(a, 3));
  CASE(p < q);
  CASE(p >= q);
  CASE(p == q);
  CASE(p != q);
  CASE(where(a > b, a, 1));
  CASE(clip(b, 0, 1));
  for (const DType to : {boolean, i8, u8, i32, u32, i64, u64, f16, bf16, f32, f64})
    CASE(astype(q, to));
}

void bits(Cases& c) {
  const Tensor a = c.any({4, 19}), b = c.any({19}), p = c.awkward({11, 1}), q = c.awkward({11});
  CASE(a & b);
  CASE(a | 5);
  CASE(a ^ ~b);
  CASE(p << q);
  CASE(p >> q);
  CASE((a < b) & ~(a == 3));
}

void functions(Cases& c) {
  for (const Tensor& x : {c.any({3, 41}, -4, 4), c.awkward({11})}) {
    CASE(floor(x));
    CASE(ceil(x));
    CASE(round(x));
    CASE(trunc(x));
    CASE(isnan(x) | isinf(x));
    CASE(sqrt(x));
    CASE(expm1(minimum(x, 9)));
    CASE(exp(-abs(x)));
    CASE(log(x));
    CASE(log1p(x));
    CASE(sin(x));
    CASE(cos(x));
    CASE(tanh(x));
    CASE(erf(x));
    CASE(atan2(x, flip(x, -1)));
    CASE(asin(x));
    CASE(sigmoid(x));
    CASE(gelu(x));
    CASE(relu(x));
  }
}

void views(Cases& c) {
  const Tensor x = c.any({5, 6, 19}), y = c.any({5, 2, 19});
  CASE(transpose(x));
  CASE(reshape(transpose(x, {1, 0, 2}), {15, -1}));
  CASE(slice(x, 2, -2, 1, -3));
  CASE(broadcast_to(slice(x, 1, 3, 4), {2, 5, 7, 19}));
  CASE(roll(x, 4, 2) + flip(x, 0));
  CASE(tile(y, {1, 3, 2}));
  CASE(concatenate({x, y, x + x}, 1));
  CASE(stack({y, -y}, -1));
  CASE(pad(x, {1, -2, 3}, {0, 1, 2}, PadMode::constant, 7));
  CASE(pad(x, {0, 2, 30}, {1, 0, 2}, PadMode::reflect));
  CASE(pad(x, {2, 0, 1}, {0, 0, 4}, PadMode::edge));
  CASE(slice(x, 1, 4, 2));
}

void reductions(Cases& c) {
  const Tensor x = c.any({7, 33, 18}), row = c.any({5003}), q = c.awkward({11});
  CASE(sum(x));
  CASE(sum(x, {0}));
  CASE(sum(x, {0, 2}, true));
  CASE(prod(slice(x, 1, 0, 3), {1}));
  CASE(min(x, {1}));
  CASE(max(x, {2}));
  CASE(max(row));
  CASE(min(q));
  CASE(mean(x, {1, 2}));
  CASE(var(x, {2}));
  CASE(any(x > 1, {2}));
  CASE(all(x > 0, {0}));
  CASE(argmax(x, 1));
  CASE(argmin(row));
  CASE(cumsum(x, 1));
  CASE(cumsum(row, 0));
  CASE(cumprod(slice(x, 2, 0, 3), 2));
  CASE(cummax(row, 0));
  CASE(cummin(x, 0));
}

void indexing(Cases& c) {
  const Tensor x = c.any({9, 21}), updates = c.any({9, 30}), at = c.indices({9, 30}, -25, 25);
  CASE(take(x, c.indices({4, 3}, -11, 11), 0, IndexMode::fill));
  CASE(take(x, c.indices({17}, 0, 21), 1));
  CASE(take_along_axis(x, at, 1, IndexMode::fill));
  for (const Combine how : {Combine::replace, Combine::add, Combine::minimum, Combine::maximum}) {
    CASE(put_along_axis(x, at, updates, 1, how, IndexMode::fill));
  }
  CASE(sort(x, 0));
  CASE(argsort(c.awkward({11}), 0, true));
  CASE(argsort(c.any({2, 700})));
  CASE(topk(x, 4).indices);
  CASE(topk(x, 1, 0, false).values);
}

void products(Cases& c) {
  CASE(matmul(c.any({37, 29}), c.any({29, 53})));
  CASE(matmul(c.any({130, 72}), transpose(c.any({136, 72}))));
  CASE(matmul(c.any({2, 1, 5, 17}), c.any({3, 17, 9})));
  CASE(matmul(c.any({67}), c.any({67, 35})));
  CASE(matmul(c.any({35, 67}), c.any({67})));
  CASE(matmul(c.any({4, 0}), c.any({0, 3})));
  CASE(einsum("bij,kjb->kib", {c.any({3, 7, 11}), c.any({5, 11, 3})}));
  CASE(einsum("ii,ij", {c.any({6, 6}), c.any({6, 4})}));
}

void windows(Cases& c) {
  const Tensor x = c.any({2, 6, 13, 11});
  CASE(conv(x, c.any({19, 6, 3, 3}), {.padding = {1, 1}}));
  CASE(conv(x, c.any({8, 6, 1, 1}), {.strides = {2, 2}}));
  CASE(conv(x, c.any({9, 2, 3, 2}), {{2, 1}, {2, 0}, {2, 3}, 3}));
  CASE(conv(x, c.any({6, 1, 5, 5}), {.padding = {2, 2}, .groups = 6}));
  CASE(conv(c.any({1, 3, 40}), c.any({5, 3, 7}), {.strides = {3}}));
  CASE(conv(c.any({1, 2, 4, 5, 6}), c.any({3, 2, 2, 3, 3}), {.padding = {0, 1, 1}}));
  CASE(conv_transpose(x, c.any({6, 2, 4, 3}), {.strides = {2, 3}, .padding = {1, 0}, .groups = 2}));
  CASE(max_pool(x, {3, 3}, {{2, 2}, {1, 1}}));
  CASE(avg_pool(x, {3, 2}, {{2, 2}, {1, 0}, true}));
}

void layers(Cases& c) {
  const Tensor x = c.any({3, 10, 45}), key = c.any({3, 23, 45}), value = c.any({3, 23, 16});
  const Tensor heads = c.any({2, 2, 70, 64}, -1, 1);
  CASE(softmax(x));
  CASE(softmax(x, 1));
  CASE(log_softmax(x * 8));
  CASE(layer_norm(x) * c.any({45}) + c.any({45}));
  CASE(attention(x, key, value));
  CASE(attention(x, key, value, {.mask = c.any({10, 1}) > 0}));
  CASE(attention(x, key, value, {.mask = c.any({3, 1, 23}), .scale = 0.1}));
  CASE(attention(heads, flip(heads, 1), flip(heads, 0), {.causal = true}));
}

void random_numbers(Cases& c) {
  CASE(random_bits({3, 50}, 0x123456789ABCDEF, c.device));
  CASE(random_uniform({101}, 1, c.dtype, c.device));
  CASE(random_normal({101}, 2, c.dtype, c.device));
}

/// A few roundings of the type, since intermediates may be stored in it.
double tolerance_for(DType dtype) {
  return dtype == bf16 ? 0x1p-6 : dtype == f16 ? 0x1p-9 : dtype == f64 ? 1e-13 : 4e-6;
}

class Operators : public OnDevice {
 protected:
  void check(void (*group)(Cases&), std::initializer_list<DType> dtypes) const {
    for (const DType dtype : dtypes) {
      if (is_brief() && dtype != *dtypes.begin() && GetParam().starts_with("opencl")) break;
      Cases actual{device(), dtype}, expected{Device("reference"), dtype};
      for (Cases* cases : {&actual, &expected}) group(*cases);
      const std::vector<std::size_t> possible = evaluate_or_refuse(actual.results);
      eval(expected.results);
      for (const std::size_t index : possible) {
        const Tensor& wanted = expected.results[index];
        EXPECT_TRUE(close(actual.results[index], wanted, tolerance_for(wanted.dtype())))
            << "case " << index << ", " << actual.names[index] << ", on " << name_of(dtype);
      }
    }
  }

 private:
  /// Evaluates the results and lists them, but for those in f64, which a device without it refuses.
  [[nodiscard]] std::vector<std::size_t> evaluate_or_refuse(
      const std::vector<Tensor>& results) const {
    const Target& target = api::Access::backend(device())->target();
    std::vector<Tensor> possible, impossible;
    std::vector<std::size_t> indices;
    for (std::size_t index = 0; index < results.size(); ++index) {
      const bool is_possible = target.has_f64 || !uses_f64(results[index]);
      (is_possible ? possible : impossible).push_back(results[index]);
      if (is_possible) indices.push_back(index);
    }
    eval(possible);
    if (impossible.empty()) return indices;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "no f64", refusal_of([&] { eval(impossible); }));
    return indices;
  }
};

TEST_P(Operators, FloatArithmetic) { check(arithmetic, {f32, f64, f16, bf16}); }
TEST_P(Operators, IntegerArithmetic) { check(arithmetic, {i8, i16, i32, i64, u8, u16, u32, u64}); }
TEST_P(Operators, Bits) { check(bits, {i8, i32, i64, u8, u16, u32, u64}); }
TEST_P(Operators, Functions) { check(functions, {f32, f64, f16}); }
TEST_P(Operators, Views) { check(views, {f32, f16, i64, u8}); }
TEST_P(Operators, Reductions) { check(reductions, {f32, f64, f16, i32, u8}); }
TEST_P(Operators, Indexing) { check(indexing, {f32, f16, i64}); }
TEST_P(Operators, Products) { check(products, {f32, f64, f16, bf16, i32}); }
TEST_P(Operators, Windows) { check(windows, {f32, f16, i32}); }
TEST_P(Operators, Layers) { check(layers, {f32, f64, f16, bf16}); }
TEST_P(Operators, RandomNumbers) { check(random_numbers, {f32, f64, f16}); }

FRIT_TEST_ON(Operators, with_cpu_variants(compiled_device_names()));

/// The same list, compiled by Mesa for a GPU that need not be here.
class OperatorCode : public MesaCode {
 protected:
  static void check(std::initializer_list<void (*)(Cases&)> groups, std::vector<DType> dtypes) {
    if (!is_full()) dtypes.resize(1);
    if (!target_named(GetParam()).has_f64) std::erase(dtypes, f64);
    for (const DType dtype : dtypes) {
      Cases cases{Device("reference"), dtype};
      for (const auto group : groups) group(cases);
      EXPECT_TRUE(decodes(cases.results)) << name_of(dtype);
    }
  }
};

TEST_P(OperatorCode, Floats) { check({arithmetic, functions, random_numbers}, {f32, f64, f16}); }
TEST_P(OperatorCode, Integers) { check({arithmetic, bits}, {i64, i8, i32, u16, u32, u64}); }
TEST_P(OperatorCode, Movement) { check({views, reductions, indexing}, {f32, f16, i64}); }
TEST_P(OperatorCode, Products) { check({products, windows, layers}, {f16, f32, bf16, f64}); }

INSTANTIATE_TEST_SUITE_P(, OperatorCode, testing::Values("nak-sm_86", "nak-sm_90", "a630"),
                         OnDevice::name_of_case);

}  // namespace
}  // namespace frit::test
