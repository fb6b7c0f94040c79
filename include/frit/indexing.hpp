#pragma once

#include <frit/size.hpp>
#include <variant>

/// NumPy's indexing. Its x[1, -1, ::2] is x(1, -1, Slice{.step = 2}), and its x[0, 1:] += y is
/// x.at(0, Slice{1}) += y.
namespace frit {

/// Python's start:stop:step. `Slice{}` is the whole axis.
struct Slice {
  std::optional<Size> start = {}, stop = {};
  std::int64_t step = 1;
};

struct NewAxis {};
struct Ellipsis {};
inline constexpr NewAxis newaxis;    ///< Python's None: an axis of size 1
inline constexpr Ellipsis ellipsis;  ///< Python's ...: all the axes that no other item takes

/// Indices or a mask that the host knows. They are checked at once, and give sizes that a traced
/// function can read.
struct IndexArray {
  std::vector<std::int64_t> elements;  ///< row-major
  Shape shape;
  bool is_mask = false;
};

/// One item of a key: a position, a slice, a new axis, an ellipsis, or a tensor or an array of
/// integers or bools.
struct Index {
  template <std::integral Integer>
  Index(Integer position) : value(Size(position)) {
    static_assert(!std::is_same_v<Integer, bool>, "a mask is a tensor or a std::vector<bool>");
  }
  Index(Size position) : value(std::move(position)) {}
  Index(Slice slice) : value(std::move(slice)) {}
  Index(NewAxis mark) : value(mark) {}
  Index(Ellipsis mark) : value(mark) {}
  Index(Tensor indices) : value(std::move(indices)) {}
  Index(IndexArray indices) : value(std::move(indices)) {}
  template <std::integral Integer>
  Index(const std::vector<Integer>& list)
      : value(IndexArray{{list.begin(), list.end()},
                         {static_cast<std::int64_t>(list.size())},
                         std::is_same_v<Integer, bool>}) {}
  template <std::floating_point Real>
  Index(Real) = delete;

  std::variant<Size, Slice, NewAxis, Ellipsis, Tensor, IndexArray> value;
};

using Key = std::vector<Index>;

/// x[key]. A mask that is a tensor gives a size that depends on its values, as `nonzero` does.
/// `mode` is for tensors and arrays of indices; a single position must always be in range.
Tensor gather(const Tensor& x, const Key& key, IndexMode mode = IndexMode::raise);
/// A copy of `x` with the updates combined into x[key], in row-major order. They are broadcast, and
/// converted to the dtype of `x`.
Tensor scatter(const Tensor& x, const Key& key, const Operand& updates,
               Combine combine = Combine::replace, IndexMode mode = IndexMode::raise);

/// What `Tensor::at` gives: elements of a tensor, to be written. As in NumPy, `+=` changes an
/// element once however often the key names it; `scatter` with `Combine::add` counts each time.
class Place {
 public:
  Place(Tensor whole, Key key) : whole_(std::move(whole)), key_(std::move(key)) {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  void operator=(const Operand& y) const { whole_.assign(scatter(whole_, key_, y)); }
  void operator+=(const Operand& y) const { store(read() + y); }
  void operator-=(const Operand& y) const { store(read() - y); }
  void operator*=(const Operand& y) const { store(read() * y); }
  void operator/=(const Operand& y) const { store(read() / y); }
  void operator&=(const Operand& y) const { store(read() & y); }
  void operator|=(const Operand& y) const { store(read() | y); }
  void operator^=(const Operand& y) const { store(read() ^ y); }
  void operator<<=(const Operand& y) const { store(read() << y); }
  void operator>>=(const Operand& y) const { store(read() >> y); }

 private:
  [[nodiscard]] Tensor read() const { return gather(whole_, key_); }
  void store(const Tensor& result) const;

  Tensor whole_;
  Key key_;
};

template <class... Items>
Tensor Tensor::operator()(const Items&... items) const {
  return gather(*this, Key{Index(items)...});
}

template <class... Items>
Place Tensor::at(const Items&... items) const& {
  return {*this, Key{Index(items)...}};
}

}  // namespace frit
