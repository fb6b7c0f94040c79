#pragma once

#include "network/pass.hpp"

namespace frit::llm {

/// Where the tokens of a batch go in the cache.
struct Places {
  Tensor starts;  ///< i32 [sequences]: how many tokens each has there already
  Tensor table;   ///< u16 [sequences, pages]
};

/// What one layer's attention needs beside its weights. Its functions take [sequences, tokens,
/// heads, features].
struct Attention {
  Places places;
  Tensor slots;         ///< from slots_of
  Tensor turns;         ///< from turns_of
  Tensor keys, values;  ///< the cache, as [pages, heads, tokens of a page, features]
  std::int64_t window = 0;
  bool is_final = false;  ///< whether nothing but each sequence's last token is needed afterwards

  /// The tokens of [sequences, tokens, features] that are needed afterwards.
  [[nodiscard]] Tensor needed(const Tensor& x) const;
  [[nodiscard]] Tensor rotate(const Tensor& x) const;
  /// Adds the keys and values to the cache, and gives [sequences, needed, heads * features].
  [[nodiscard]] Tensor attend(const Pass& pass, const Tensor& query, const Tensor& key,
                              const Tensor& value) const;
};

/// i64 [sequences, tokens]
Tensor positions_of(const Places& places, const Size& tokens);
/// The page of each token and its place there, as u16 [sequences, tokens, 2].
Tensor slots_of(const Places& places, const Tensor& positions, std::int64_t page_tokens);
/// The cosines and sines by which each token's heads turn, as [sequences, tokens, 2, pairs].
Tensor turns_of(Pass& pass, const Rotation& rotation, const Tensor& positions);
/// Of [sequences, tokens, features], as [sequences, 1, features].
Tensor last_token(const Tensor& x);
/// Cuts the last axis into heads.
Tensor in_heads(const Tensor& x, std::int64_t head_size);

}  // namespace frit::llm
