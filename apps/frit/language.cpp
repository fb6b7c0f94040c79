#include "language.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <frit/distributed.hpp>
#include <iostream>
#include <iterator>
#include <random>
#include <system_error>

#include "json.hpp"
#include "judging.hpp"
#include "loading.hpp"
#include "text.hpp"

namespace frit::program {
namespace {

class Stopwatch {
 public:
  /// The seconds since the last lap.
  double lap() {
    const auto before = std::exchange(start_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(start_ - before).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

llm::Options language_options(const Arguments& arguments, bool text) {
  if (arguments.operands.size() > 1) reject("'{}' is one operand too many", arguments.operands[1]);
  if (!arguments.network_option.empty())
    reject("{} does not apply to a language model", arguments.network_option);
  const ModelOptions options = model_options(arguments);
  const bool takes_own = arguments.device.empty() && distributed::local_rank() > 0;
  return {.device = takes_own ? Device(distributed::local_device().name(), arguments.threads)
                              : options.device,
          .precision = options.precision,
          .context = arguments.context,
          .mapped = options.mapped,
          .text = text,
          .split = true};
}

llm::Tokens random_tokens(const llm::Model& model, std::int64_t count, std::mt19937& engine) {
  llm::Tokens tokens(count);
  for (llm::Token& token : tokens)
    token = static_cast<llm::Token>(engine() % model.info().vocabulary);
  return tokens;
}

double median_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// Times generation for sequences that each start with `depth` tokens, which are new to the cache.
double decoding_seconds(const llm::Model& model, const Arguments& arguments, std::int64_t tokens,
                        std::mt19937& engine) {
  std::vector<llm::Sequence> batch;
  // Each goes on while the prompts after it are read.
  while (std::ssize(batch) < arguments.batch) {
    batch.push_back(
        model.start(random_tokens(model, std::max<std::int64_t>(arguments.depth, 2), engine),
                    {.temperature = 0, .ignore_end = true}));
  }
  const auto advance = [&] {
    if (batch.back().next().tokens.empty() || model.usage().sequences < arguments.batch - 1)
      reject("the context of {} tokens is too short for these sizes", model.info().context);
  };
  advance();
  advance();
  Stopwatch watch;
  for (std::int64_t token = 0; token < tokens; ++token) advance();
  return watch.lap();
}

std::string prompt_of(const Arguments& arguments) {
  if (arguments.prompt != "-") return arguments.prompt;
  // mpirun gives its input to the first rank alone.
  std::vector<std::uint8_t> text;
  if (distributed::rank() == 0) text.assign(std::istreambuf_iterator<char>(std::cin), {});
  if (distributed::size() > 1) {
    const Device host("reference");
    text.resize(distributed::broadcast(tensor(Shape{std::ssize(text)}, host)).item<std::int64_t>());
    text = distributed::broadcast(tensor(text, host)).to_vector<std::uint8_t>();
  }
  return {text.begin(), text.end()};
}

}  // namespace

int generate(const Arguments& arguments) {
  const std::string text = prompt_of(arguments);
  Stopwatch watch;
  const llm::Options options = language_options(arguments, true);
  const llm::Model model(arguments.operands[0], options);
  show_progress("");
  const llm::Tokens prompt = model.tokenizer().encode(text);
  TokenRates rates{options.device.description(), watch.lap(), std::ssize(prompt)};
  llm::Sampling sampling = arguments.sampling;
  constexpr std::int64_t usual_tokens = 256;
  sampling.tokens = arguments.tokens.value_or(usual_tokens);
  llm::Sequence sequence = model.start(prompt, sampling);
  llm::Completion whole;
  while (whole.finish == llm::Finish::none) {
    const llm::Completion part = sequence.next();
    if (whole.tokens.empty()) {
      rates.prompt_tokens_per_second = static_cast<double>(prompt.size()) / watch.lap();
      show_progress("");
    }
    whole.text += part.text;
    whole.tokens.insert(whole.tokens.end(), part.tokens.begin(), part.tokens.end());
    whole.finish = part.finish;
    if (arguments.json) continue;
    fmt::print("{}", part.text);
    if (std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write the results");
  }
  rates.tokens_per_second = static_cast<double>(whole.tokens.size() - 1) / watch.lap();
  fmt::print("{}", arguments.json ? to_json(whole, rates) : "\n");
  return success;
}

int bench_language_model(const Arguments& arguments) {
  constexpr std::int64_t usual_tokens = 64;
  constexpr int usual_runs = 5, largest_batch = 4096;
  const Shape length = parse_numbers(arguments.prompt.empty() ? "512" : arguments.prompt, " ");
  const std::int64_t tokens = arguments.tokens.value_or(usual_tokens);
  if (length.size() != 1)
    reject("--prompt of bench is a number of tokens, not '{}'", arguments.prompt);
  if (std::min<std::int64_t>({tokens, arguments.depth, arguments.runs}) < 0)
    reject("--tokens, --depth and --runs must not be negative");
  if (arguments.batch < 1 || arguments.batch > largest_batch)
    reject("--batch must be from 1 to {}, but is {}", largest_batch, arguments.batch);
  llm::Options options = language_options(arguments, false);
  options.sequences = arguments.batch;
  options.cache_tokens = std::numeric_limits<std::int32_t>::max();
  Stopwatch watch;
  const llm::Model model(arguments.operands[0], options);
  const llm::Info& info = model.info();
  TokenRates rates{options.device.description(), watch.lap(), length[0]};
  if (std::max(length[0], tokens) >= info.context - arguments.depth)
    reject("the context of {} tokens is too short for these sizes", info.context);

  std::mt19937 engine;
  const auto read = [&](const llm::Tokens& prompt) {
    model.start(prompt, {.tokens = 1, .temperature = 0}).next();
  };
  std::vector<double> reading, decoding;
  // The first run compiles, and grows the cache.
  for (int run = 0; run <= (arguments.runs > 0 ? arguments.runs : usual_runs); ++run) {
    if (length[0] > 0) {
      llm::Tokens prompt = random_tokens(model, arguments.depth + length[0], engine);
      if (arguments.depth > 0) read({prompt.begin(), prompt.begin() + arguments.depth});
      watch.lap();
      read(prompt);
      if (run > 0) reading.push_back(watch.lap());
    }
    if (tokens == 0) continue;
    const double seconds = decoding_seconds(model, arguments, tokens, engine);
    if (run > 0) decoding.push_back(seconds / static_cast<double>(tokens));
  }
  show_progress("");
  if (!reading.empty())
    rates.prompt_tokens_per_second = static_cast<double>(length[0]) / median_of(reading);
  if (!decoding.empty()) {
    const std::int64_t cached = arguments.batch * (arguments.depth + tokens / 2);
    rates.tokens_per_second = arguments.batch / median_of(decoding);
    rates.gigabytes_per_second =
        static_cast<double>(info.bytes_per_token + cached * info.cache_bytes_per_token) /
        median_of(decoding) / 1e9;
  }
  if (arguments.json) {
    fmt::print("{}", to_json(info, rates));
    return success;
  }
  fmt::print("{}, {} layers, {} of weights a token, on {}; loaded in {}\n", info.architecture,
             info.layers, describe_bytes(info.bytes_per_token), rates.device,
             describe_time(rates.load_seconds));
  if (!reading.empty())
    fmt::print("prompt    {:.1f} tokens a second\n", rates.prompt_tokens_per_second);
  if (!decoding.empty()) {
    fmt::print("decoding  {:.1f} tokens a second, {:.1f} GB/s\n", rates.tokens_per_second,
               rates.gigabytes_per_second);
  }
  return success;
}

int check_language_model(const Arguments& arguments) {
  constexpr std::int64_t usual_tokens = 8;
  llm::Options options = language_options(arguments, false);
  const llm::Model model(arguments.operands[0], options);
  const std::int64_t count =
      arguments.tokens.value_or(std::min(usual_tokens, model.info().context));
  if (count < 1 || count > model.info().context)
    reject("--tokens must be from 1 to the context of {}", model.info().context);
  std::mt19937 engine;
  const llm::Tokens tokens = random_tokens(model, count, engine);
  options.device = Device(arguments.against);
  options.precision = f32;
  constexpr std::int64_t many_parameters = 10'000'000;
  if (options.device.name() == "reference" && model.info().parameters > many_parameters)
    note("the reference needs minutes for such a model; --against cpu is quicker");
  show_progress("running on " + options.device.name());
  const Tensor expected = llm::Model(arguments.operands[0], options).logits(tokens);
  // They would agree with any others that are not.
  if (!std::ranges::all_of(expected.to_vector<float>(), [](float x) { return std::isfinite(x); }))
    throw Error("the model's logits are not finite even in f32, so its weights are damaged");
  diagnostics::Check result;
  for (const std::int64_t chunk : {0, 1}) {
    result.outputs.push_back(diagnostics::compare(model.logits(tokens, chunk), expected));
    result.outputs.back().name = chunk == 0 ? "the logits of a prompt" : "the logits of decoding";
  }
  show_progress("");
  const bool passed =
      judge(arguments, tolerance_for(arguments, {model.info().precision}), result.outputs);
  if (arguments.json) fmt::print("{}", to_json(result, passed));
  return passed ? success : failure;
}

}  // namespace frit::program
