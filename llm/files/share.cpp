#include "files/share.hpp"

#include <algorithm>
#include <frit/weight_file.hpp>

#include "refuse.hpp"

namespace frit::llm {
namespace {

/// The positions [first, end) of `total`.
struct Portion {
  std::int64_t first = 0, end = 0, total = 0;

  [[nodiscard]] std::int64_t size() const { return end - first; }
  [[nodiscard]] Portion times(std::int64_t factor) const {
    return {first * factor, end * factor, total * factor};
  }
};

Portion even_portion(std::int64_t total, std::int64_t rank, std::int64_t ranks) {
  return {total * rank / ranks, total * (rank + 1) / ranks, total};
}

constexpr std::int64_t usual_block = 32, largest_block = 256;

/// In whole blocks of the encodings, where that leaves the ranks about equal.
Portion hidden_portion(std::int64_t total, int rank, int ranks) {
  constexpr std::int64_t fewest_blocks = 8;
  for (const std::int64_t block : {largest_block, usual_block}) {
    const std::int64_t blocks = total / block;
    if (total % block == 0 && (blocks % ranks == 0 || blocks >= fewest_blocks * ranks))
      return even_portion(blocks, rank, ranks).times(block);
  }
  return even_portion(total, rank, ranks);
}

/// The heads of queries and of keys. Where there are more ranks than heads of keys, several ranks
/// have the same one, and divide its queries.
std::pair<Portion, Portion> head_portions(const Config& config, int rank, int ranks) {
  const std::int64_t group = config.heads / config.key_heads;
  if (config.key_heads >= ranks) {
    const Portion keys = even_portion(config.key_heads, rank, ranks);
    return {keys.times(group), keys};
  }
  std::int64_t key = 0;
  while (even_portion(ranks, key, config.key_heads).end <= rank) ++key;
  const Portion sharers = even_portion(ranks, key, config.key_heads);
  const Portion own = even_portion(group, rank - sharers.first, sharers.size());
  return {{key * group + own.first, key * group + own.end, config.heads},
          {key, key + 1, config.key_heads}};
}

/// Narrows a weight's shape to a portion of each of the equal `sections` along an axis, and gives
/// the data for that.
ConstantSlice keep_portion(Weight& weight, int axis, Portion portion, std::int64_t sections) {
  const auto rank = static_cast<int>(weight.shape.size());
  if (axis < 0 || weight.shape[axis] != portion.total * sections) {
    refuse("the weight {:?} has the shape [{}], where the model's sizes call for an axis of {}",
           weight.name, fmt::join(weight.shape, ", "), portion.total * sections);
  }
  std::int64_t block = 1, block_length = 1;
  if (!weight.encoding.empty() && axis == rank - 1) {
    block = weight.encoding.ends_with("_k") ? largest_block : usual_block;
    block_length = weight.data.shape().back() * block / weight.shape.back();
    weight.margins = {portion.first % block, (block - portion.end % block) % block};
    portion.first -= weight.margins[0];
    portion.end += weight.margins[1];
  }
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
  for (std::int64_t start = 0; start < weight.shape[axis]; start += portion.total) {
    ranges.emplace_back((start + portion.first) / block * block_length,
                        (start + portion.end) / block * block_length);
  }
  weight.shape[axis] = portion.size() * sections;
  return {weight.data, weight.is_transposed ? 1 - axis : axis, ranges};
}

/// How the weights of a layer with this name are divided.
struct Division {
  std::string_view name;
  Portion portion;
  bool is_by_inputs = false;  ///< then its bias is whole
  std::int64_t sections = 1;
};

ConstantSlice keep_share(const std::string& full_name, Weight& weight,
                         const std::vector<Division>& divisions) {
  std::string_view name = full_name;
  if (name.starts_with("blk.")) name.remove_prefix(name.find('.', name.find('.') + 1) + 1);
  const auto division =
      std::ranges::find(divisions, name.substr(0, name.find('.')), &Division::name);
  const bool is_bias = name.ends_with(".bias");
  const auto last = static_cast<int>(weight.shape.size()) - 1;
  if (last < 0) refuse("the weight {:?} is a scalar", weight.name);
  if (division == divisions.end() || (is_bias && division->is_by_inputs))
    return {weight.data, 0, {{0, weight.data.shape()[0]}}};
  return keep_portion(weight, is_bias || division->is_by_inputs ? last : last - 1,
                      division->portion, division->sections);
}

}  // namespace

Checkpoint share_of(Checkpoint whole, int rank, int ranks) {
  Config& config = whole.config;
  const std::int64_t most_tokens = (config.vocabulary + ranks - 1) / ranks;
  const auto fits = [&](std::int64_t size) { return size == 0 || size >= ranks; };
  if (!fits(config.heads) || !fits(config.hidden) || !fits(config.expert_hidden) ||
      most_tokens * (ranks - 1) >= config.vocabulary)
    refuse("with its {} heads, it is too small for {} ranks", config.heads, ranks);
  const auto [queries, keys] = head_portions(config, rank, ranks);
  const Portion query_rows = queries.times(config.head_size),
                key_rows = keys.times(config.head_size);
  const Portion hidden = hidden_portion(config.hidden, rank, ranks);
  const Portion experts = hidden_portion(config.expert_hidden, rank, ranks);
  const Portion tokens{most_tokens * rank, std::min(most_tokens * (rank + 1), config.vocabulary),
                       config.vocabulary};
  const std::vector<Division> divisions{{"token_embd", tokens},
                                        {"output", tokens},
                                        {"attn_q", query_rows},
                                        {"attn_k", key_rows},
                                        {"attn_v", key_rows},
                                        {"attn_qkv", query_rows, false, 3},
                                        {"attn_output", query_rows, true},
                                        {"ffn_gate", hidden},
                                        {"ffn_up", hidden},
                                        {"ffn_down", hidden, true},
                                        {"ffn_gate_exps", experts},
                                        {"ffn_up_exps", experts},
                                        {"ffn_gate_up_exps", experts, false, 2},
                                        {"ffn_down_exps", experts, true}};
  Config::Share share{tokens.first, tokens.size(), most_tokens};
  std::vector<ConstantSlice> slices;
  for (auto& [name, weight] : whole.weights) {
    share.parameters += elements_in(weight.shape);
    slices.push_back(keep_share(name, weight, divisions));
  }
  auto entry = whole.weights.begin();
  for (const Tensor& data : slice_constants(slices)) (entry++)->second.data = data;
  config.share = share;
  config.heads = queries.size();
  config.key_heads = keys.size();
  config.hidden = hidden.size();
  config.expert_hidden = experts.size();
  return whole;
}

}  // namespace frit::llm
