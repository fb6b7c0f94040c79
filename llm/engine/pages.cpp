#include "engine/pages.hpp"

namespace frit::llm {

std::optional<Pages::Key> Pages::next_key(const PageList& list,
                                          std::span<const Token> tokens) const {
  if ((list.published + 1) * page_tokens_ > std::ssize(tokens)) return {};
  const auto page = tokens.subspan(list.published * page_tokens_, page_tokens_);
  return Key(list.prefix, {page.begin(), page.end()});
}

void Pages::find(PageList& list, std::span<const Token> tokens) {
  while (const std::optional<Key> key = next_key(list, tokens)) {
    const auto found = known_.find(*key);
    if (found == known_.end()) return;
    Page& page = pages_[found->second.page];
    if (page.holders++ == 0) spare_.erase(page.spare);
    list.pages.push_back(found->second.page);
    list.prefix = found->second.prefix;
    ++list.published;
  }
}

void Pages::publish(PageList& list, std::span<const Token> tokens) {
  while (std::optional<Key> key = next_key(list, tokens)) {
    const int page = list.pages.at(list.published++);
    const auto [entry, is_new] = known_.try_emplace(std::move(*key), Known{page, ++prefixes_});
    if (is_new) pages_[page].known = entry;
    list.prefix = entry->second.prefix;
  }
}

void Pages::append(PageList& list) {
  if (free_.empty()) {
    Page& oldest = pages_.at(spare_.front());
    if (oldest.known) known_.erase(*oldest.known);
    oldest.known.reset();
    free_.push_back(spare_.front());
    spare_.pop_front();
  }
  list.pages.push_back(free_.back());
  free_.pop_back();
  pages_[list.pages.back()].holders = 1;
}

void Pages::release(PageList& list) {
  // The last pages go first, since nothing finds them without those before.
  for (auto number = list.pages.rbegin(); number != list.pages.rend(); ++number) {
    Page& page = pages_[*number];
    if (--page.holders > 0) continue;
    if (page.known) {
      page.spare = spare_.insert(spare_.end(), *number);
    } else {
      free_.push_back(*number);
    }
  }
  list = {};
}

void Pages::grow(std::int64_t pages) {
  for (std::int64_t page = pages - 1; page >= size(); --page)
    free_.push_back(static_cast<int>(page));
  pages_.resize(pages);
}

}  // namespace frit::llm
