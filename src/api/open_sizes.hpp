#pragma once

#include <frit/jit.hpp>

#include "ir/traverse.hpp"
#include "runtime/tensor_state.hpp"

namespace frit::api {

/// Refuses axes of a parameter that the function lacks, and names that frit keeps for itself.
void check_open_axes(const std::vector<OpenAxis>& axes, int parameters);

/// The open sizes of the arguments in one call of a jit function. Using it again allocates nothing.
class OpenSizes {
 public:
  /// Binds the open sizes of the argument at `position` in `symbols`. Gives its shape as the
  /// signature has it, in which a negative number stands for each of them.
  const Shape& add(const std::vector<OpenAxis>& axes, int parameter, int position,
                   const Shape& shape, ir::SymbolValues& symbols);
  void clear() { sizes_.clear(); }

  [[nodiscard]] ir::SymbolValues values() const;
  /// An input node for the argument at `position`, with a symbol for each open size.
  [[nodiscard]] ir::Value input_for(int position, const runtime::Handle& tensor) const;

 private:
  struct Entry {
    int position, axis, rank;
    const ir::SymbolValues::value_type* symbol;
    std::optional<Range> range;
  };

  std::vector<Entry> sizes_;
  Shape outline_;
  std::string name_;
};

}  // namespace frit::api
