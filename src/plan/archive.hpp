#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "ir/node.hpp"

/// Turns records into bytes and back. One function, `transfer`, lists the fields of a record for
/// both directions. Types, operations and primitives are stored by name, so that their numbers are
/// free to change.
namespace frit::plan {

class Archive {
 public:
  /// For writing.
  Archive() = default;
  /// For reading. Arrays refer to `bytes`. Anything malformed is an InputError.
  explicit Archive(ir::Array bytes);

  [[nodiscard]] bool reading() const { return reading_; }
  /// Whether there is a field here that format 1 lacks at the end of a section.
  [[nodiscard]] bool goes_on() const { return !reading_ || !rest_.empty(); }
  std::string take_bytes() { return std::move(written_); }

  template <class... Fields>
  void operator()(Fields&... fields) {
    (transfer(*this, fields), ...);
  }

  void number(int64_t& value);
  /// The length of a list, which reading checks against the bytes that are left.
  std::size_t length(std::size_t size);
  void text(std::string& value);
  void expression(ir::Expr& expr);
  void array(ir::Array& value);

  /// An enumeration with a `name_of`, whose last member is `last`.
  template <class Enum>
  void named(Enum& value, Enum last) {
    std::string name(name_of(value));
    text(name);
    for (value = Enum(); name_of(value) != name;
         value = static_cast<Enum>(static_cast<int>(value) + 1)) {
      if (value == last) unknown(name);
    }
  }

  static void require(bool condition);

  /// Runs `fields` for a record that lies within one of its own kind. Refuses too deep a nest.
  void nested(const std::function<void()>& fields);

 private:
  [[noreturn]] static void unknown(const std::string& name);
  std::string_view take(std::size_t bytes);
  void node(ir::Expr& expr);

  bool reading_ = false;
  int depth_ = 0;
  std::string written_;
  ir::Array source_;
  std::string_view rest_;
  std::unordered_map<std::string, int64_t> text_numbers_;
  std::unordered_map<ir::Expr, int64_t, ir::ExprHash> expr_numbers_;
  std::vector<std::string> texts_;
  std::vector<std::pair<ir::Expr, int>> exprs_;  ///< with their depths
};

template <std::integral Integer>
void transfer(Archive& archive, Integer& value) {
  auto wide = static_cast<int64_t>(value);
  archive.number(wide);
  value = static_cast<Integer>(wide);
  Archive::require(static_cast<int64_t>(value) == wide);
}
inline void transfer(Archive& archive, std::string& value) { archive.text(value); }
inline void transfer(Archive& archive, ir::Expr& value) { archive.expression(value); }
inline void transfer(Archive& archive, ir::Array& value) { archive.array(value); }
inline void transfer(Archive& archive, DType& value) { archive.named(value, f8_e5m2); }
inline void transfer(Archive& archive, ir::Op& value) { archive.named(value, ir::Op::shuffle); }

template <class Item>
void transfer(Archive& archive, std::vector<Item>& items) {
  const std::size_t size = archive.length(items.size());
  for (std::size_t i = 0; i < size; ++i)
    archive(archive.reading() ? items.emplace_back() : items[i]);
}

template <class Item, std::size_t size>
void transfer(Archive& archive, std::array<Item, size>& items) {
  for (Item& item : items) archive(item);
}

template <class Item>
void transfer(Archive& archive, std::optional<Item>& item) {
  bool present = item.has_value();
  archive(present);
  if (present) archive(item ? *item : item.emplace());
}

template <class First, class Second>
void transfer(Archive& archive, std::pair<First, Second>& pair) {
  archive(pair.first, pair.second);
}

template <class Item>
void transfer(Archive& archive, std::map<std::string, Item>& items) {
  std::vector<std::pair<std::string, Item>> list(items.begin(), items.end());
  archive(list);
  items = {list.begin(), list.end()};
}

}  // namespace frit::plan
