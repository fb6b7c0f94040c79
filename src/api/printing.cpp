#include <algorithm>
#include <frit/size.hpp>
#include <ostream>

#include "api/access.hpp"
#include "ops/shape.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

constexpr int64_t most_shown_whole = 1000, shown_at_each_end = 3;

/// The shortest text that gives the element back.
std::string element_text(const ir::Array& array, int64_t position) {
  if (array.dtype == boolean) return array.integer(position) != 0 ? "true" : "false";
  if (is_unsigned(array.dtype))
    return std::to_string(static_cast<std::uint64_t>(array.get(position).integer));
  if (!is_float(array.dtype)) return std::to_string(array.integer(position));
  const double number = array.real(position);
  if (array.dtype == f64) return fmt::format("{}", number);
  if (array.dtype == f32) return fmt::format("{}", static_cast<float>(number));
  return fmt::format("{:.5g}", number);
}

class TensorPrinter {
 public:
  explicit TensorPrinter(const Tensor& x) : gaps_(x.rank(), false) {
    // Only what is shown leaves the device.
    Tensor shown = x.to(x.device());
    for (int axis = 0; axis < x.rank() && x.size() > most_shown_whole; ++axis) {
      if (x.shape()[axis] <= 2 * shown_at_each_end) continue;
      gaps_[axis] = true;
      shown = concatenate(
          {slice(shown, axis, 0, shown_at_each_end), slice(shown, axis, -shown_at_each_end)}, axis);
    }
    const ir::Array array = api::download(shown);
    shape_ = array.shape;
    for (int64_t position = 0; position < array.size(); ++position)
      width_ = std::max(width_, elements_.emplace_back(element_text(array, position)).size());
  }

  std::string text(int axis, std::size_t indent) {
    const int rank = count(shape_);
    if (axis == rank) return fmt::format("{:>{}}", elements_[next_++], width_);
    const std::string separator =
        axis == rank - 1 ? ", "
                         : "," + std::string(rank - 1 - axis, '\n') + std::string(indent + 1, ' ');
    std::string all = "[";
    for (int64_t item = 0; item < shape_[axis]; ++item) {
      if (item > 0) all += separator;
      if (gaps_[axis] && item == shown_at_each_end) all += "..." + separator;
      all += text(axis + 1, indent + 1);
    }
    return all + "]";
  }

 private:
  std::vector<bool> gaps_;
  Shape shape_;
  std::vector<std::string> elements_;
  std::size_t width_ = 0, next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& x) {
  constexpr std::string_view opening = "Tensor(";
  if (runtime::Trace::current() != nullptr || x.size() == 0)
    return fmt::format("{}{})", opening, ops::describe(api::value_of(x)));
  return fmt::format("{}{}, {})", opening, TensorPrinter(x).text(0, opening.size()),
                     name_of(x.dtype()));
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }

}  // namespace frit
