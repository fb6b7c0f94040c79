#pragma once

#include <any>
#include <string>

#include "support/error.hpp"

namespace frit::ir {

/// How a kernel is to run: the skeleton that will write its loops, and that skeleton's tile sizes.
/// Each skeleton defines a struct for this in src/schedule, so the IR knows none of them. The
/// struct's `describe()` must name the skeleton and show every field, because that text is both
/// what is printed and what tells two schedules apart in a kernel's digest.
class Schedule {
 public:
  Schedule() = default;
  template <class Fields>
  requires requires(const Fields& fields) { fields.describe(); }
  explicit Schedule(const Fields& fields) : fields_(fields), text_(fields.describe()) {}

  [[nodiscard]] bool empty() const { return !fields_.has_value(); }
  template <class Fields>
  [[nodiscard]] bool is() const {
    return std::any_cast<Fields>(&fields_) != nullptr;
  }
  /// The fields, which must be of this type.
  template <class Fields>
  [[nodiscard]] Fields as() const {
    FRIT_ASSERT(is<Fields>());
    return std::any_cast<Fields>(fields_);
  }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::any fields_;
  std::string text_;
};

}  // namespace frit::ir
