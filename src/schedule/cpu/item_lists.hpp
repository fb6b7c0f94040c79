#pragma once

#include "schedule/cpu/context.hpp"

/// What the skeletons that sort share.
namespace frit::schedule::cpu {

/// An item is a key and then its position, both of the key's type.
constexpr int item_size = 2;
/// Whole vectors are read from the end of a list.
constexpr int spare_items = 16;

/// The number of bits up to the highest that is set in an unsigned integer, as an i64.
ir::Expr bit_length(const ir::Expr& word);

/// Adds scratch memory for `number` pairs of lists with room for `items`. Returns the store that
/// names it, which is to be the last of its kernel.
ir::Store add_item_lists(ir::Program& program, DType dtype, const ir::Expr& number,
                         const ir::Expr& items);

/// The items in one memory, and stable sorts of them. A list is the offset of its first item.
class ItemLists {
 public:
  ItemLists(Context& context, int memory);

  /// The keys, or with `field` 1 the positions, of a vector of items.
  [[nodiscard]] ir::Expr fields(const ir::Expr& list, const ir::Expr& first, int field) const;
  /// Gives the body a few of [0, end) at a time. It should load for all before it stores, since a
  /// load may have to wait until the addresses of the stores before it are known.
  void in_batches(const ir::Expr& end, const std::function<void(const ir::Exprs&)>& body);
  /// Computes a function of each.
  ir::Exprs each(ir::Exprs exprs, const ir::Rule& change);

  /// One pass of a radix sort. It appends `item(i)` to the run of `digit(i)` in `to`, for each i
  /// below `items`. The digits are fewer than `digits`.
  struct Pass {
    ir::Expr items, digits, to;
    ir::Rule digit, item;
  };
  void deal(const Pass& pass);
  /// After `deal`, where the runs of some digits end, as u32.
  [[nodiscard]] ir::Expr ends(const ir::Expr& first_digit, int lanes) const;

  /// Keys from `lowest` to `highest`, whose bits below `first_bit` are all alike.
  struct Range {
    ir::Expr lowest, highest, first_bit = 0;
  };
  /// Sorts the items of `list` with the help of `spare`. Returns the one of the two that then has
  /// their positions in order.
  ir::Expr sort(const ir::Expr& list, const ir::Expr& spare, const ir::Expr& items,
                const Range& range);

  /// Runs the stores of the context's kernel for `number` items of a sorted list, which are the
  /// row's from `start` on. The kernel's last store only names its scratch memory.
  void write_results(const ir::Bindings& row, const ir::Expr& list, const ir::Expr& start,
                     const ir::Expr& number);

 private:
  [[nodiscard]] ir::Expr load(const ir::Expr& offset, int lanes = 1) const;
  void sort_by_counting(const ir::Expr& from, const ir::Expr& to, const ir::Expr& items);
  void sort_by_digits(const ir::Expr& list, const ir::Expr& both, const ir::Expr& items,
                      const Range& range);
  ir::Expr insert_strays(const ir::Expr& list, const ir::Expr& items);

  Context& context_;
  Builder& builder_;
  int memory_, counters_;
  DType type_;
  int lanes_;
};

}  // namespace frit::schedule::cpu
