#pragma once

#include <frit/tensor.hpp>
#include <frit/tokenizer.hpp>

/// Language models from GGUF files and Hugging Face folders. docs/llm.md describes them.
namespace frit::llm {

class Engine;
struct SequenceState;

struct Options {
  Device device;
  /// The type of the cache and of the products' operands. By default it is f32 for weights of f32,
  /// and otherwise 16 bits.
  std::optional<DType> precision;
  std::int64_t context = 0;  ///< the most tokens of one sequence; by default the model's limit
  /// The most tokens that the cache grows to, for all sequences; by default 65,536 or the context.
  std::int64_t cache_tokens = 0;
  int sequences = 64;   ///< the most that run in one batch; the others wait
  bool mapped = false;  ///< as in ModelOptions
  bool text = true;     ///< if false, no tokenizer is read, and sequences give tokens alone
  /// Under mpirun, each rank holds a share of the weights and of the cache. All ranks then make the
  /// same calls, from one thread, and get the same results.
  bool split = false;
};

/// How a sequence goes on. The steps apply in the order of the fields.
struct Sampling {
  std::optional<std::int64_t> tokens;  ///< the most to generate; by default until the context ends
  double repetition_penalty = 1;       ///< divides the positive logits of all earlier tokens, and
                                       ///< multiplies the negative ones
  double presence_penalty = 0;         ///< is taken from the logit of each token that was generated
  double frequency_penalty = 0;        ///< likewise, for each time that it was
  double temperature = 1;              ///< 0 takes the likeliest token
  std::int64_t top_k = 0;              ///< keeps so many of the likeliest; 0 keeps all
  double top_p = 1;                    ///< keeps the fewest that have this share of the probability
  double min_p = 0;                    ///< keeps those with this share of the likeliest one's
  std::optional<std::uint64_t> seed;   ///< by default a random one
  std::vector<std::string> stop;       ///< the text ends before the first of these
  bool ignore_end = false;             ///< goes on after the model's own stop tokens
};

enum class Finish : std::uint8_t {
  none,
  stop,    ///< at a stop token or a stop string
  length,  ///< at the limit of tokens, or the end of the context
};

/// What a sequence has generated, or a part of that.
struct Completion {
  std::string text;  ///< whole characters, without special tokens
  Tokens tokens;
  Finish finish = Finish::none;
};

/// A text that is being generated. Once all copies are dropped, it leaves the batch.
class Sequence {
 public:
  /// What is new since the last call, which may be nothing. Throws if the sequence has failed.
  Completion take();
  /// The same, but runs the model until there is a token or the sequence has finished.
  Completion next();
  /// Ends it, with Finish::stop. Any thread may call this.
  void cancel();

  /// The tokens of the prompt that the cache already held.
  [[nodiscard]] std::int64_t reused_tokens() const;

 private:
  friend class Model;
  Sequence(std::shared_ptr<Engine> engine, std::shared_ptr<SequenceState> state);

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<SequenceState> state_;
};

struct Info {
  std::string architecture;  ///< as GGUF names it, such as "llama"
  std::int64_t layers = 0, vocabulary = 0, context = 0, parameters = 0;
  DType precision = f32;
  std::int64_t bytes_per_token = 0;        ///< of the weights that one token reads
  std::int64_t cache_bytes_per_token = 0;  ///< that it adds to the cache
  std::int64_t weight_bytes = 0;  ///< as stored; like the two above, of this rank if it is split
};

struct Usage {
  std::int64_t sequences = 0;       ///< that run or wait
  std::int64_t cache_tokens = 0;    ///< the room in their pages
  std::int64_t cache_capacity = 0;  ///< the room that is allocated
};

/// A model with its cache and its batch. Copies refer to the same one. Any thread may use it, and
/// the sequences of all threads share the batch.
class Model {
 public:
  /// `path` is a GGUF file, any part of a split one, or a Hugging Face folder.
  explicit Model(const std::string& path, const Options& options = {});

  /// Continues a text as it is, with no chat template.
  Completion generate(std::string_view prompt, const Sampling& sampling = {}) const;
  /// Adds a sequence to the batch. It advances in `step`, and in any sequence's `next`.
  [[nodiscard]] Sequence start(Tokens prompt, const Sampling& sampling = {}) const;
  /// Reads a chunk of one prompt, and generates a token for each sequence that is past its own.
  /// Returns whether any is unfinished.
  bool step() const;

  /// The f32 logits after each token, as [tokens, vocabulary]. `chunk` is how many tokens the model
  /// takes at a time; by default as many as of a prompt.
  [[nodiscard]] Tensor logits(const Tokens& tokens, std::int64_t chunk = 0) const;

  [[nodiscard]] const Tokenizer& tokenizer() const;
  [[nodiscard]] const Info& info() const;
  [[nodiscard]] Usage usage() const;

 private:
  std::shared_ptr<Engine> engine_;
};

/// Whether a path is a GGUF file, or a folder with a config.json.
bool is_language_model(const std::string& path);

}  // namespace frit::llm
