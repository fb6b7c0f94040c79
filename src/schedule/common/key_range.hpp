#pragma once

#include "schedule/common/access.hpp"

namespace frit::schedule {

/// The keys that a tile of attention's queries works on. A range is empty if it ends no later than
/// it starts.
struct TileKeys {
  ir::Expr first, end;                ///< the keys that any of the queries may see
  ir::Expr common_first, common_end;  ///< those that all of them see
};

/// The keys for `size` queries from position `first` of the axes `rows`, or for as many as there
/// are. `attention` has flat accesses, and `batch` binds its other axes.
TileKeys keys_of_tile(Builder& builder, const Access& access, const ir::Attention& attention,
                      const ir::Bindings& batch, const ir::Exprs& rows, const ir::Expr& first,
                      const ir::Expr& size);

/// Runs the stores of a query's peak and total, at a point that binds no feature.
void store_softmax(const Access& access, const ir::Kernel& flat, Point query, const ir::Expr& peak,
                   const ir::Expr& total);
/// The other stores of a kernel, which run for each feature.
std::vector<ir::Store> result_stores(const ir::Kernel& flat);

}  // namespace frit::schedule
