#pragma once

#include <frit/tokenizer.hpp>
#include <list>
#include <map>

namespace frit::llm {

/// The pages that one sequence holds, in order.
struct PageList {
  std::vector<int> pages;
  std::int64_t published = 0;  ///< how many of them other sequences can find
  std::uint64_t prefix = 0;    ///< stands for the tokens in those
};

/// Who holds which pages of the cache. A full page is known by its tokens and by all before them,
/// so sequences that start alike share it, and it outlasts them until its room is needed.
class Pages {
 public:
  explicit Pages(std::int64_t page_tokens) : page_tokens_(page_tokens) {}

  /// Fills an empty list with the known pages that `tokens` start with.
  void find(PageList& list, std::span<const Token> tokens);
  /// Lets others find the pages of a list that these tokens have filled.
  void publish(PageList& list, std::span<const Token> tokens);
  /// Adds a free page or, if there is none, the spare one that was used longest ago.
  void append(PageList& list);
  void release(PageList& list);
  void grow(std::int64_t pages);

  [[nodiscard]] std::int64_t size() const { return std::ssize(pages_); }
  [[nodiscard]] std::int64_t free() const { return std::ssize(free_); }
  /// Those that no sequence holds, but that one may find.
  [[nodiscard]] std::int64_t spare() const { return std::ssize(spare_); }

 private:
  using Key = std::pair<std::uint64_t, Tokens>;
  struct Known {
    int page = 0;
    std::uint64_t prefix = 0;
  };
  struct Page {
    int holders = 0;
    std::optional<std::map<Key, Known>::iterator> known;
    std::list<int>::iterator spare;
  };

  /// That of the list's next page, if the tokens fill it.
  [[nodiscard]] std::optional<Key> next_key(const PageList& list,
                                            std::span<const Token> tokens) const;

  std::int64_t page_tokens_;
  std::vector<Page> pages_;
  std::map<Key, Known> known_;
  std::vector<int> free_;
  std::list<int> spare_;
  std::uint64_t prefixes_ = 0;
};

}  // namespace frit::llm
