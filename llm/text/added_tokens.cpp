#include "text/added_tokens.hpp"

#include <algorithm>

namespace frit::llm {

AddedTokenFinder::AddedTokenFinder(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::ranges::stable_sort(entries_, {}, &Entry::text);
  for (const Entry& entry : entries_)
    is_first_byte_[static_cast<unsigned char>(entry.text[0])] = true;
}

const AddedTokenFinder::Entry* AddedTokenFinder::longest_prefix(std::string_view text) const {
  // The last entry that is not after the text is its longest prefix, or bounds that one's length.
  while (!text.empty()) {
    const auto after = std::partition_point(entries_.begin(), entries_.end(),
                                            [&](const Entry& entry) { return entry.text <= text; });
    if (after == entries_.begin()) break;
    const Entry& entry = *(after - 1);
    if (text.starts_with(entry.text)) return &entry;
    const auto differs =
        std::mismatch(text.begin(), text.end(), entry.text.begin(), entry.text.end());
    text = {text.begin(), differs.first};
  }
  return nullptr;
}

const AddedTokenFinder::Entry* AddedTokenFinder::next(std::string_view text,
                                                      std::size_t& at) const {
  if (entries_.empty()) return nullptr;
  for (; at < text.size(); ++at) {
    if (!is_first_byte_[static_cast<unsigned char>(text[at])]) continue;
    if (const Entry* entry = longest_prefix(text.substr(at))) return entry;
  }
  return nullptr;
}

}  // namespace frit::llm
