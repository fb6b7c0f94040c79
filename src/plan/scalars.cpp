#include "plan/scalars.hpp"

#include "ir/arithmetic.hpp"

namespace frit::plan {
namespace {

/// Short enough to need no allocation.
std::string symbol_name(int64_t number) { return "#" + std::to_string(number); }

}  // namespace

ir::Value Scalars::value() const {
  const DType bits = signed_type(size_of(dtype));
  ir::Expr element = ir::number(dtype, 0);
  for (int64_t i = size() - 1; i >= 0; --i) {
    const ir::Expr symbol = ir::symbol(symbol_name(first + i), ir::lowest(i64), ir::highest(i64));
    const ir::Expr number = bitcast(cast(symbol, bits), dtype);
    element = i == size() - 1 ? number : select(equal(ir::axis(0, length), i), number, element);
  }
  return ir::formula(shape(), element);
}

void Scalars::bind(const void* numbers, ir::SymbolValues& values) const {
  const std::size_t bytes = size_of(dtype);
  for (int64_t i = 0; i < size(); ++i) {
    values[symbol_name(first + i)] =
        ir::read_element(static_cast<const std::byte*>(numbers) + i * bytes, signed_type(bytes))
            .integer;
  }
}

}  // namespace frit::plan
