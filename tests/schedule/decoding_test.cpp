// The kernels that decode a token: products with quantised weights, gated layers and paged
// attention.
#include <limits>
#include <random>
#include <span>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

/// Random blocks whose f16 scales, at these bytes of each, are of a moderate size.
Tensor random_blocks(int64_t rows, int64_t blocks, int bytes, const std::vector<int>& scales) {
  std::vector<std::uint8_t> data(rows * blocks * bytes);
  std::mt19937 engine(bytes);
  for (std::uint8_t& byte : data) byte = static_cast<std::uint8_t>(engine());
  for (std::size_t block = 0; block < data.size(); block += bytes) {
    for (const int place : scales) data[block + place + 1] = 0x20 + data[block + place + 1] % 8;
  }
  return tensor(data, {rows, blocks * bytes}, Device("reference"));
}

std::vector<Quantized> some_weights(int64_t columns, int64_t depth) {
  const Tensor real = sample({columns, depth}, f32, Device("reference"), 1);
  std::vector<Quantized> all{quantize(real, "int8"), quantize(real, "uint2", 8)};
  if (depth % 32 != 0) return all;
  for (const char* name : {"q4_0", "q5_1", "q8_0", "uint4"})
    all.push_back(quantize(real, name, name[0] == 'q' ? 0 : 16));
  all.push_back({random_blocks(columns, depth / 32, 18, {0}), "iq4_nl"});
  all.push_back({random_blocks(columns, depth / 256, 144, {0, 2}), "q4_k"});
  all.push_back({random_blocks(columns, depth / 256, 210, {208}), "q6_k"});
  return all;
}

Quantized constant_on(Quantized weights, const Device& device) {
  weights.data = constant(weights.data.to(device));
  for (std::optional<Tensor>* table : {&weights.scales, &weights.zero_points}) {
    if (*table) *table = constant((*table)->to(device));
  }
  return weights;
}

using RoundedProducts = OnDevice;

TEST_P(RoundedProducts, AreWithinSixteenBitsOfTheReference) {
  const Device reference("reference");
  for (const int64_t depth : {72, 512}) {
    for (const Quantized& weights : some_weights(43, depth)) {
      const Quantized own = constant_on(weights, device());
      const auto product = jit([&](const Tensor& x) { return quantized_matmul(x, own) + 1; },
                               {.open_axes = {{0, 0}}, .round_activations = true});
      for (const int64_t rows : {0, 1, 2, 7, 13, 71}) {
        // Runs of very different sizes, one of which is all zeros.
        const Tensor sizes = remainder(floor_divide(arange(depth, i32, reference), 32), 3) * 40;
        const Tensor x = sample({rows, depth}, f32, reference, 2) * astype(sizes * sizes, f32);
        EXPECT_TRUE(close(product(x.to(device())), quantized_matmul(x, weights) + 1, 4e-5))
            << weights.encoding << ", " << rows << " rows of " << depth;
      }
    }
  }
}

TEST_P(RoundedProducts, KeepWhatIsNotFiniteToItsRow) {
  const Quantized weights = constant_on(some_weights(16, 256)[2], device());
  const auto product = jit([&](const Tensor& x) { return quantized_matmul(x, weights); },
                           {.round_activations = true});
  std::vector<float> rows(std::size_t{3} * 256, 1e-36F);
  rows[40] = std::numeric_limits<float>::quiet_NaN();
  rows[256 + 255] = std::numeric_limits<float>::infinity();
  const Tensor y = product(tensor(rows, {3, 256}, device()));
  EXPECT_TRUE(holds(sum(isnan(y) | isinf(y), {1}), {16, 16, 0}));
}

FRIT_TEST_ON(RoundedProducts, cpu_device_names());

using Decoding = OnDevice;

TEST_P(Decoding, OneRowOfSixteenBitsMeetsQuantisedWeights) {
  const Device reference("reference");
  for (const DType dtype : {f16, bf16}) {
    const Tensor x = sample({1, 768}, dtype, reference, 2);
    for (const Quantized& weights : some_weights(72, 768)) {
      if (is_brief() && weights.encoding != "q4_k") continue;
      const Quantized own = constant_on(weights, device());
      const auto product =
          jit([&](const Tensor& in) { return astype(quantized_matmul(in, own), f32); });
      EXPECT_TRUE(close(product(x.to(device())), quantized_matmul(astype(x, f32), weights),
                        dtype == f16 ? 1e-3 : 8e-3))
          << weights.encoding;
    }
  }
}

TEST_P(Decoding, GatedLayersGiveBothProducts) {
  const auto run = [](const Device& device) {
    const Tensor gate = constant(sample({136, 40}, f32, device, 1));
    const Tensor up = constant(sample({136, 40}, f32, device, 2));
    const auto layer = jit([&](const Tensor& x) {
      const Tensor open = sigmoid(matmul(x, gate));
      return std::vector{open * matmul(x, up), open, flip(open, 1) + matmul(x, up * 2)};
    });
    return stack(layer(sample({1, 136}, f32, device, 3)));
  };
  EXPECT_TRUE(close(run(device()), run(Device("reference")), 1e-5));
}

/// Appends to pages that a table names, and attends to them. One entry of the table is out of
/// range.
Tensor attend_in_pages(const Device& device, int64_t page, int64_t features, int64_t tokens,
                       int64_t pages) {
  const Tensor keys = sample({9, 2, page, features}, f16, device, 1);
  const Tensor values = sample({9, 2, page, features}, f16, device, 2);
  const auto step = jit(
      [&](const Tensor& query, const Tensor& table, const Tensor& starts) {
        const Tensor places = expand_dims(starts, 1) + arange(tokens, i64, device);
        const Tensor owners = take_along_axis(table, floor_divide(places, page), 1);
        keys.assign(put_at(keys,
                           {expand_dims(owners, 2), arange(2, i64, device),
                            expand_dims(remainder(places, page), 2)},
                           transpose(squeeze(slice(query, 2, 0, 1), 2), {0, 2, 1, 3}),
                           Combine::replace_distinct));
        const Size length = sizes_of(table)[1] * page;
        const auto listed = [&](const Tensor& pool) {
          return reshape(transpose(take(pool, table, 0, IndexMode::fill), {0, 2, 1, 3, 4}),
                         {2, 2, 1, length, features});
        };
        const Tensor own = reshape(places, {2, 1, 1, tokens, 1}),
                     other = arange(length, i64, device);
        const Tensor scores =
            astype(matmul(query, transpose(listed(keys), {0, 1, 2, 4, 3})), f32) / 8;
        const Tensor seen = where((other <= own) & (other > own - 3 * page - 5), scores,
                                  -std::numeric_limits<double>::infinity());
        return matmul(astype(softmax(seen), f16), listed(values));
      },
      {.open_axes = {{1, 1, "pages", Range{1, 8}}}});
  const Tensor table = tensor<std::uint16_t>({7, 2, 99, 5, 0, 1, 8, 3, 6, 4}, {2, 5}, device);
  const std::vector<int64_t> starts{pages * page - tokens, (pages - 1) * page + 1};
  return step(sample({2, 2, 3, tokens, features}, f16, device, 3), slice(table, 1, 0, pages) + 0,
              tensor(starts, device));
}

TEST_P(Decoding, AttentionReadsPagesThroughATable) {
  const std::vector<std::array<int64_t, 4>> cases{{128, 64, 1, 5}, {128, 128, 1, 5},
                                                  {16, 32, 9, 4},  {128, 64, 1, 2},
                                                  {64, 64, 40, 5}, {24, 16, 2, 1}};
  for (const auto& [page, features, tokens, pages] :
       std::span(cases).first(is_brief() ? 1 : cases.size())) {
    EXPECT_TRUE(close(attend_in_pages(device(), page, features, tokens, pages),
                      attend_in_pages(Device("reference"), page, features, tokens, pages), 4e-3))
        << page << " " << features << " " << tokens << " " << pages;
  }
}

TEST_P(Decoding, PutAtBroadcastsItsIndicesAndChecksThem) {
  const Tensor x = zeros({2, 3, 2}, f32, device());
  const Tensor rows = tensor<int>({0, -1}, {2, 1}, device()),
               columns = tensor<int>({2, 2}, device());
  const Tensor updates = tensor<float>({1, 10}, device());
  EXPECT_TRUE(holds(put_at(x, {rows, columns}, updates, Combine::add),
                    {0, 0, 0, 0, 2, 20, 0, 0, 0, 0, 2, 20}));
  EXPECT_THROW(eval({put_at(x, {rows, columns + 1}, updates)}), IndexError);
  EXPECT_TRUE(
      holds(sum(put_at(x, {rows, columns + 1}, updates, Combine::replace, IndexMode::fill)), {0}));
  EXPECT_THROW(put_at(x, {rows, rows, rows, rows}, updates), InputError);
}

FRIT_TEST_ON(Decoding, compiled_device_names());

}  // namespace
}  // namespace frit::test
