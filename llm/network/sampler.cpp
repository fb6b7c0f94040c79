// Nothing is sorted. Top-k and top-p each search for the least logit that they keep, and the draw
// is the largest logit after adding Gumbel noise.
#include "network/sampler.hpp"

#include <cmath>
#include <frit/size.hpp>
#include <limits>

#include "refuse.hpp"

namespace frit::llm {
namespace {

enum Step : std::uint8_t { penalizes = 1, draws = 2, counts_top = 4, weighs_top = 8 };
enum Setting : std::uint8_t {
  repetition,
  presence,
  frequency,
  heat,
  top_k,
  top_p,
  min_p,
  settings
};

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The smallest of the `gaps` for which the weights of those up to it reach `wanted`. Floats that
/// are not negative have the order of their bits, which are found from the top, a few at a time.
Tensor gap_that_reaches(const Tensor& gaps, const Tensor& weights, const Tensor& wanted,
                        int digit_bits) {
  constexpr int bits = 31;
  const Tensor keys = expand_dims(bitcast(gaps, i32), 1);
  Tensor found = zeros({1, 1}, i32, gaps.device());
  for (int top = bits; top > 0; top -= digit_bits) {
    const int place = std::max(top - digit_bits, 0);
    const Tensor digits = arange((1 << (top - place)) - 1, i32, gaps.device()) + 1;
    const Tensor below = keys < expand_dims(found + (digits << place), 2);
    const Tensor falls_short = sum(where(below, expand_dims(weights, 1), 0), {2}) < wanted;
    found = found + (astype(sum(astype(falls_short, f32), {1}, true), i32) << place);
  }
  return found;
}

/// The finaliser of MurmurHash3.
Tensor scrambled(Tensor bits) {
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16);
}

Tensor gumbel_noise(const Tensor& seeds, const Tensor& lengths, std::int64_t vocabulary) {
  const Tensor step = scrambled(slice(seeds, 1, 0, 1) + scrambled(astype(lengths, u32)));
  const Tensor bits = scrambled(scrambled(step ^ arange(vocabulary, u32, seeds.device())) +
                                scrambled(slice(seeds, 1, 1, 2) - step));
  // The small numbers, which have the most digits, give the large noise.
  const Tensor uniform = minimum((astype(bits, f32) + 0.5) * 0x1p-32, 1 - 0x1p-24);
  return -log(-log1p(-uniform));
}

Tensor choose_tokens(Tensor logits, const Tensor& lengths, const Tensor& table, const Tensor& seeds,
                     const Tensor& counts, int steps, int digit_bits) {
  const auto setting = [&](Setting which) { return slice(table, 1, which, which + 1); };
  const std::int64_t vocabulary = sizes_of(logits)[1].value();
  if ((steps & penalizes) != 0) {
    const Tensor factor = where(counts > 0, setting(repetition), 1);
    const Tensor times = astype(counts >> 1, f32);
    logits = where(logits > 0, logits / factor, logits * factor) - times * setting(frequency) -
             minimum(times, 1) * setting(presence);
  }
  const Tensor peak = max(logits, {1}, true);
  if ((steps & draws) != 0) {
    const Tensor is_greedy = setting(heat) == 0;
    const Tensor gaps = abs(peak - logits) / where(is_greedy, 1, setting(heat));
    Tensor kept = gaps <= -log(setting(min_p));
    Tensor reach = full({1, 1}, std::numeric_limits<std::int32_t>::max(), i32, logits.device());
    if ((steps & counts_top) != 0)
      reach =
          gap_that_reaches(gaps, ones({1, 1}, f32, logits.device()), setting(top_k), digit_bits);
    if ((steps & weighs_top) != 0) {
      const Tensor weights = where(bitcast(gaps, i32) <= reach, exp(-gaps), 0);
      const Tensor wanted = setting(top_p) * sum(weights, {1}, true);
      reach = where(setting(top_p) < 1,
                    minimum(reach, gap_that_reaches(gaps, weights, wanted, digit_bits)), reach);
    }
    kept = kept & (bitcast(gaps, i32) <= reach);
    const Tensor noise = gumbel_noise(seeds, expand_dims(lengths, 1), vocabulary);
    logits = where(kept, where(is_greedy, 0, noise) - gaps, -infinity);
  }
  Tensor tokens =
      where(abs(peak) < infinity, astype(argmax(logits, 1, true), i32), Sampler::no_token);
  if ((steps & penalizes) != 0)
    counts.assign(counts + 2 * astype(arange(vocabulary, i32, logits.device()) == tokens, i32));
  return tokens;
}

}  // namespace

Sampler::Sampler(Device device, std::int64_t vocabulary, bool is_on_gpu)
    : device_(std::move(device)),
      vocabulary_(vocabulary),
      // A GPU pays for each pass over the logits, and a CPU for each comparison.
      sample_(
          [digit_bits = is_on_gpu ? 4 : 1](const auto&... arguments) {
            return choose_tokens(arguments..., digit_bits);
          },
          {.open_axes = {
               {0, 0, "rows"}, {1, 0, "rows"}, {2, 0, "rows"}, {3, 0, "rows"}, {4, 0, "rows"}}}) {}

Sampler::State Sampler::start(const std::vector<Row>& rows) const {
  std::vector<float> table;
  std::vector<std::uint32_t> seeds;
  int steps = 0;
  for (const Row& row : rows) {
    const Sampling& given = row.sampling;
    const std::int64_t top = given.top_k > 0 ? std::min(given.top_k, vocabulary_) : vocabulary_;
    for (const double number :
         {given.repetition_penalty, given.presence_penalty, given.frequency_penalty,
          given.temperature, static_cast<double>(top), given.top_p, given.min_p})
      table.push_back(static_cast<float>(number));
    seeds.push_back(static_cast<std::uint32_t>(given.seed.value_or(0)));
    seeds.push_back(static_cast<std::uint32_t>(given.seed.value_or(0) >> 32));
    if (given.repetition_penalty != 1 || given.presence_penalty != 0 ||
        given.frequency_penalty != 0)
      steps |= penalizes;
    if (given.temperature > 0)
      steps |= draws | (top < vocabulary_ ? counts_top : 0) | (given.top_p < 1 ? weighs_top : 0);
  }
  // For each token: twice the times that it was generated, and 1 more if it is in the prompt.
  const std::int64_t height = std::ssize(rows), width = (steps & penalizes) != 0 ? vocabulary_ : 1;
  std::vector<std::int32_t> counts(height * width);
  for (std::int64_t r = 0; r < height && (steps & penalizes) != 0; ++r) {
    for (std::int64_t i = 0; i < std::ssize(rows[r].tokens); ++i) {
      std::int32_t& count = counts[r * width + rows[r].tokens[i]];
      count = i < rows[r].prompt ? 1 : count + 2;
    }
  }
  return {tensor(table, {height, settings}, device_), tensor(seeds, {height, 2}, device_),
          tensor(counts, {height, width}, device_), steps};
}

Tensor Sampler::sample(const Tensor& logits, const Tensor& lengths, const State& state) const {
  return sample_(logits, lengths, state.settings, state.seeds, state.counts, state.steps);
}

void check_sampling(const Sampling& sampling) {
  const auto check = [](std::string_view name, double number, double least, double most) {
    if (!(number >= least && number <= most))
      refuse("{} must be from {} to {}, but is {}", name, least, most, number);
  };
  constexpr double largest = 100;
  constexpr std::size_t most_stops = 64, longest_stop = 1024;
  check("temperature", sampling.temperature, 0, largest);
  check("top_p", sampling.top_p, 0, 1);
  check("min_p", sampling.min_p, 0, 1);
  check("repetition_penalty", sampling.repetition_penalty, 1 / largest, largest);
  check("presence_penalty", sampling.presence_penalty, -largest, largest);
  check("frequency_penalty", sampling.frequency_penalty, -largest, largest);
  if (sampling.top_k < 0) refuse("top_k must not be negative, but is {}", sampling.top_k);
  if (sampling.tokens.value_or(1) < 1)
    refuse("the number of tokens must be at least 1, but is {}", sampling.tokens.value_or(1));
  if (sampling.stop.size() > most_stops) refuse("there are more than {} stop strings", most_stops);
  for (const std::string& stop : sampling.stop) {
    if (stop.empty() || stop.size() > longest_stop)
      refuse("a stop string must have from 1 to {} bytes, but has {}", longest_stop, stop.size());
  }
}

}  // namespace frit::llm
