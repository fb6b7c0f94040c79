#include "network/network.hpp"

#include <algorithm>
#include <bit>

#include "network/architectures.hpp"
#include "refuse.hpp"

namespace frit::llm {
namespace {

/// A GPU gets code of its own for each of these, since its best kernels for them differ.
enum Batch : std::uint8_t { one_token, one_token_each, one_sequence };

DType precision_for(const Checkpoint& checkpoint, std::optional<DType> asked, bool is_on_gpu) {
  if (asked && asked != f32 && asked != f16 && asked != bf16)
    refuse("a language model runs in f32, f16 or bf16, and not in {}", name_of(*asked));
  const auto widest = std::ranges::max_element(checkpoint.weights, {}, [](const auto& entry) {
    return std::pair(entry.first.starts_with("blk."), elements_in(entry.second.shape));
  });
  DType narrow = widest->second.data.dtype();
  // Gemma's activations pass the range of f16. Its keys and values, which a CPU narrows, do not.
  const bool needs_range = checkpoint.config.architecture == "gemma3" || narrow == bf16;
  if (narrow != f32) narrow = is_on_gpu && needs_range ? bf16 : f16;
  return asked.value_or(narrow);
}

Info info_of(const Checkpoint& checkpoint, const Options& options, bool is_on_gpu) {
  const Config& config = checkpoint.config;
  const DType precision = precision_for(checkpoint, options.precision, is_on_gpu);
  if (options.context < 0 || options.context > config.context)
    refuse("the context of {} tokens is outside the model's {}", options.context, config.context);
  Info info{.architecture = config.architecture,
            .layers = config.layers,
            .vocabulary = config.vocabulary,
            .context = options.context > 0 ? options.context : config.context,
            .precision = precision,
            .cache_bytes_per_token = 2 * config.layers * config.key_heads * config.head_size *
                                     static_cast<std::int64_t>(size_of(precision))};
  for (const auto& [name, weight] : checkpoint.weights) {
    info.parameters += elements_in(weight.shape);
    info.weight_bytes +=
        weight.data.size() * static_cast<std::int64_t>(size_of(weight.data.dtype()));
    if (name == "position_embd.weight" ||
        (name == "token_embd.weight" && checkpoint.weights.contains("output.weight")))
      continue;
    const auto element =
        std::min(size_of(weight.data.dtype()), size_of(is_on_gpu ? precision : f32));
    const std::int64_t bytes = weight.data.size() * static_cast<std::int64_t>(element);
    const bool is_chosen = config.experts > 0 && name.find("_exps.") != name.npos;
    info.bytes_per_token += is_chosen ? bytes / config.experts * config.chosen_experts : bytes;
  }
  if (config.share) info.parameters = config.share->parameters;
  return info;
}

/// `pool`, followed by zeros up to the length of `ruler`.
Tensor lengthened(const Tensor& pool, const Tensor& ruler) {
  return take(pool, arange(sizes_of(ruler)[0], i64, pool.device()), 0, IndexMode::fill);
}

}  // namespace

Network::Network(const Checkpoint& checkpoint, const Options& options)
    : config_(checkpoint.config),
      parts_(checkpoint),
      device_(options.device),
      is_on_gpu_(device_.name() != "cpu" && device_.name() != "reference"),
      info_(info_of(checkpoint, options, is_on_gpu_)),
      operands_(is_on_gpu_ ? info_.precision : f32),
      layer_(std::bind_front(&Network::one_layer, this),
             {.open_axes = {{0, 0, "sequences"},
                            {0, 1, "tokens"},
                            {1, 0, "sequences"},
                            {2, 0, "sequences"},
                            {2, 1, "pages"},
                            {3, 0, "sequences"},
                            {3, 1, "tokens"},
                            {4, 0, "sequences"},
                            {4, 1, "tokens"},
                            {5, 0, "capacity"},
                            {6, 0, "capacity"}},
              .round_activations = info_.precision != f32,
              .weights = {7}}),
      ends_(std::bind_front(&Network::both_ends, this),
            {.open_axes = {{0, 0, "sequences"},
                           {0, 1},
                           {1, 0, "sequences"},
                           {2, 0, "sequences"},
                           {2, 1},
                           {3, 0},
                           {3, 1}},
             .round_activations = info_.precision != f32}),
      whole_(std::bind_front(&Network::whole, this),
             {.open_axes = {{0, 0, "sequences", Range{1, std::max(options.sequences, 1)}},
                            {0, 1, "tokens", Range{1, chunk_tokens()}},
                            {1, 0, "sequences"},
                            {2, 0, "sequences"},
                            {2, 1, "pages", Range{1, widest_table()}},
                            {3, 0, "capacity"}}}),
      lengthen_(lengthened, {.open_axes = {{0, 0}, {1, 0}}}),
      no_tokens_(tensor(Tokens(), {0, 1}, device_)),
      no_features_(tensor(std::vector<float>(), {0, 1, config_.width}, device_)),
      no_places_{tensor(Tokens(), device_), tensor(std::vector<std::uint16_t>(), {0, 1}, device_)} {
  const Shape page{1, config_.key_heads, page_tokens(), config_.head_size};
  const std::vector<std::byte> zeros(elements_in(page) * size_of(info_.precision));
  for (std::int64_t pool = 0; pool < 2 * config_.layers; ++pool)
    cache_.push_back(tensor(zeros.data(), elements_in(page), page, info_.precision, device_));
}

std::int64_t Network::widest_table() const {
  return static_cast<std::int64_t>(
      std::bit_ceil<std::uint64_t>((info_.context - 1) / page_tokens() + 1));
}

Network::Start Network::begin(Pass& pass, const Tensor& tokens, const Places& places) const {
  const Size length = sizes_of(tokens)[1];
  const Tensor positions = positions_of(places, length);
  const Tensor turns = turns_of(pass, config_.rotation, positions);
  return {embed(pass, tokens, positions), slots_of(places, positions, page_tokens()), turns,
          config_.window_rotation ? turns_of(pass, *config_.window_rotation, positions) : turns,
          places.starts + length.to_tensor(i32, device_)};
}

Tensor Network::one_layer(Input x, Input starts, Input table, Input slots, Input turns, Input keys,
                          Input values, Inputs weights, int model, bool is_final) const {
  Weights named;
  // Rebinding a copy of a captured tensor would have the functions that captured it traced again.
  for (const auto& [name, weight] : parts_.layers[model].weights) {
    named.emplace(
        name, Weight{weight.name, weights[named.size()], weight.encoding, weight.shape,
                     weight.is_transposed, weight.lacks_one, weight.interleaved, weight.margins});
  }
  Pass pass(config_, operands_, std::move(named), fmt::format("blk.{}.", model));
  Tensor y = run_layer(
      pass, {{starts, table}, slots, turns, keys, values, config_.windows[model], is_final}, x);
  pass.require_all_weights_used();
  return y;
}

Tensor Network::run_layers(const Start& start, const Places& places, Inputs cache,
                           bool narrows) const {
  auto [x, slots, turns, window_turns, after] = start;
  for (std::size_t number = 0; number < parts_.layers.size(); ++number) {
    const Parts::Layer& layer = parts_.layers[number];
    x = layer_(x, places.starts, places.table, slots,
               config_.windows[number] > 0 ? window_turns : turns, cache[2 * number],
               cache[2 * number + 1], layer.tensors, layer.model,
               narrows && number + 1 == parts_.layers.size());
  }
  return x;
}

Tensor Network::end(Pass& pass, const Tensor& x, bool after_each) const {
  Tensor logits = run_head(pass, after_each ? x : squeeze(last_token(x), 1));
  pass.require_all_weights_used();
  return logits;
}

/// They are one function so that they can share a table. A call leaves the one or the other empty.
std::pair<Network::Start, Tensor> Network::both_ends(Input tokens, Input starts, Input table,
                                                     Input x, bool after_each) const {
  Pass pass(config_, operands_, parts_.ends);
  const Start start = begin(pass, tokens, {starts, table});
  return {start, end(pass, x, after_each)};
}

std::pair<Tensor, Tensor> Network::whole(Input tokens, Input starts, Input table, Inputs cache,
                                         int batch, bool after_each) const {
  Sizes sizes = sizes_of(tokens);
  if (batch != one_token_each) sizes[0] = sizes[0].value();
  if (batch != one_sequence) sizes[1] = sizes[1].value();
  const Places places{reshape(starts, Sizes{sizes[0]}),
                      reshape(table, {sizes[0], sizes_of(table)[1]})};
  Pass pass(config_, operands_, parts_.ends);
  const Start start = begin(pass, reshape(tokens, sizes), places);
  return {
      end(pass, run_layers(start, places, cache, batch == one_sequence && !after_each), after_each),
      start.back()};
}

Tensor Network::run(const Tensor& tokens, Places& places, bool after_each) {
  if (is_on_gpu_) {
    const Shape shape = tokens.shape();
    const Batch batch = shape[1] > 1 ? one_sequence : shape[0] > 1 ? one_token_each : one_token;
    Tensor logits;
    std::tie(logits, places.starts) =
        whole_(tokens, places.starts, places.table, cache_, batch, after_each);
    return logits;
  }
  const Start start = ends_(tokens, places.starts, places.table, no_features_, after_each).first;
  const Tensor x = run_layers(start, places, cache_, false);
  places.starts = start.back();
  return ends_(no_tokens_, no_places_.starts, no_places_.table, x, after_each).second;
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
