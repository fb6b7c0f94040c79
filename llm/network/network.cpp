#include "network/network.hpp"

#include <algorithm>
#include <numeric>

#include "network/architectures.hpp"
#include "refuse.hpp"

namespace frit::llm {
namespace {

/// A GPU gets code of its own for each of these, since its best kernels for them differ.
enum Batch : std::uint8_t { any_batch, one_token, one_token_each, one_sequence };

std::int64_t elements_in(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Precision precision_for(const Checkpoint& checkpoint, std::optional<DType> asked, bool is_on_gpu) {
  if (asked && asked != f32 && asked != f16 && asked != bf16)
    refuse("a language model runs in f32, f16 or bf16, and not in {}", name_of(*asked));
  const auto widest = std::ranges::max_element(checkpoint.weights, {}, [](const auto& entry) {
    return std::pair(entry.first.starts_with("blk."), elements_in(entry.second.shape));
  });
  DType narrow = widest->second.data.dtype();
  // Gemma's activations pass the range of f16. Its keys and values, which a CPU narrows, do not.
  const bool needs_range = checkpoint.config.architecture == "gemma3" || narrow == bf16;
  if (narrow != f32) narrow = is_on_gpu && needs_range ? bf16 : f16;
  narrow = asked.value_or(narrow);
  return {is_on_gpu ? narrow : f32, narrow};
}

Info info_of(const Checkpoint& checkpoint, const Options& options, Precision precision) {
  const Config& config = checkpoint.config;
  if (options.context < 0 || options.context > config.context)
    refuse("the context of {} tokens is outside the model's {}", options.context, config.context);
  Info info{.architecture = config.architecture,
            .layers = config.layers,
            .vocabulary = config.vocabulary,
            .context = options.context > 0 ? options.context : config.context,
            .precision = precision.cache,
            .cache_bytes_per_token = 2 * config.layers * config.key_heads * config.head_size *
                                     static_cast<std::int64_t>(size_of(precision.cache))};
  for (const auto& [name, weight] : checkpoint.weights) {
    info.parameters += elements_in(weight.shape);
    if (name == "position_embd.weight" ||
        (name == "token_embd.weight" && checkpoint.weights.contains("output.weight")))
      continue;
    const auto element = std::min(size_of(weight.data.dtype()), size_of(precision.operands));
    const std::int64_t bytes = weight.data.size() * static_cast<std::int64_t>(element);
    const bool is_chosen = config.experts > 0 && name.find("_exps.") != name.npos;
    info.bytes_per_token += is_chosen ? bytes / config.experts * config.chosen_experts : bytes;
  }
  return info;
}

/// `pool`, followed by zeros up to the length of `pages`.
Tensor lengthened(const Tensor& pool, const Tensor& pages) {
  return take(pool, arange(sizes_of(pages)[0], i64, pool.device()), 0, IndexMode::fill);
}

}  // namespace

Network::Network(Checkpoint checkpoint, const Options& options)
    : checkpoint_(std::move(checkpoint)),
      device_(options.device),
      is_on_gpu_(device_.name() != "cpu" && device_.name() != "reference"),
      precision_(precision_for(checkpoint_, options.precision, is_on_gpu_)),
      info_(info_of(checkpoint_, options, precision_)),
      forward_(forward(precision_.cache != f32)),
      lengthen_(lengthened, {.open_axes = {{0, 0}, {1, 0}}}) {
  const Config& config = checkpoint_.config;
  const Shape page{1, config.key_heads, page_tokens(), config.head_size};
  const std::vector<std::byte> zeros(elements_in(page) * size_of(precision_.cache));
  for (std::int64_t pool = 0; pool < 2 * config.layers; ++pool)
    cache_.push_back(tensor(zeros.data(), elements_in(page), page, precision_.cache, device_));
}

Network::Forward Network::forward(bool rounds) const {
  const auto run = [this](const Tensor& tokens, const Tensor& starts, const Tensor& table,
                          const std::vector<Tensor>& cache, int batch, bool after_each) {
    Sizes sizes = sizes_of(tokens);
    if (batch == one_token || batch == one_sequence) sizes[0] = sizes[0].value();
    if (batch == one_token || batch == one_token_each) sizes[1] = sizes[1].value();
    Pass pass(checkpoint_, precision_, reshape(starts, Sizes{sizes[0]}), sizes[1],
              reshape(table, {sizes[0], sizes_of(table)[1]}), cache);
    return std::pair(run_network(pass, reshape(tokens, sizes), after_each),
                     starts + sizes[1].to_tensor(i32, device_));
  };
  return Forward(run, {.open_axes = {{0, 0, "sequences"},
                                     {0, 1, "tokens"},
                                     {1, 0, "sequences"},
                                     {2, 0, "sequences"},
                                     {2, 1, "pages"},
                                     {3, 0, "capacity"}},
                       .round_activations = rounds});
}

Tensor Network::run(const Tensor& tokens, Places& places, bool after_each) {
  const Shape shape = tokens.shape();
  const Batch batch = !is_on_gpu_    ? any_batch
                      : shape[1] > 1 ? one_sequence
                      : shape[0] > 1 ? one_token_each
                                     : one_token;
  Tensor logits;
  std::tie(logits, places.starts) =
      forward_(tokens, places.starts, places.table, cache_, batch, after_each);
  return logits;
}

void Network::grow(std::int64_t pages) {
  const auto resize = [&](std::size_t pools, std::int64_t length, std::size_t& done) {
    const Tensor ruler = tensor(std::vector<std::uint8_t>(length), device_);
    for (; done < pools; ++done) cache_[done] = lengthen_(cache_[done], ruler);
  };
  const std::int64_t before = cache_[0].shape()[0];
  std::size_t grown = 0, restored = 0;
  try {
    resize(cache_.size(), pages, grown);
  } catch (const OutOfMemory&) {
    resize(grown, before, restored);
    throw;
  }
}

}  // namespace frit::llm
