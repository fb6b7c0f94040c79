#include "schedule/common/key_range.hpp"

#include "ir/extremes.hpp"
#include "schedule/common/axis_lists.hpp"

namespace frit::schedule {
namespace {

using ir::Expr;

bool stores_softmax(const ir::Kernel& kernel, const ir::Store& store) {
  return kernel.attention && kernel.attention->is_per_query(store);
}

}  // namespace

TileKeys keys_of_tile(Builder& builder, const Access& access, const ir::Attention& attention,
                      const ir::Bindings& batch, const ir::Exprs& rows, const Expr& first,
                      const Expr& size) {
  const ir::Extremes tile{first, minimum(first + size, size_of(rows)) - 1};
  const ir::Extremes firsts = ir::extremes_of(attention.first, rows, tile);
  const ir::Extremes ends = ir::extremes_of(attention.end, rows, tile);
  const auto computed = [&](const Expr& bound) {
    const Expr value = access.value(bound, {batch});
    // Sizes stay symbolic, so that tests against them can be decided here.
    return (value->uses & ~ir::uses_symbol) == 0 ? value : builder.let(value);
  };
  return {computed(firsts.least), computed(ends.most), computed(firsts.most), computed(ends.least)};
}

void store_softmax(const Access& access, const ir::Kernel& flat, Point query, const Expr& peak,
                   const Expr& total) {
  query.bindings[flat.attention.value().peak()] = peak;
  query.bindings[flat.attention.value().total()] = total;
  for (const ir::Store& store : flat.stores) {
    if (stores_softmax(flat, store)) access.store(store, query);
  }
}

std::vector<ir::Store> result_stores(const ir::Kernel& flat) {
  std::vector<ir::Store> stores = flat.stores;
  std::erase_if(stores, [&](const ir::Store& store) { return stores_softmax(flat, store); });
  return stores;
}

}  // namespace frit::schedule
