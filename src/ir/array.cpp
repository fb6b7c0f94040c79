#include "ir/array.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "ir/arithmetic.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/memory.hpp"

namespace frit::ir {

Array Array::allocate(DType dtype, std::vector<int64_t> shape) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      throw OutOfMemory("out of host memory: the size of an array overflows 64 bits");
    }
  }
  return {dtype, std::move(shape), allocate_host(bytes)};
}

Array Array::copy_of(DType dtype, std::vector<int64_t> shape, const void* elements) {
  Array array = allocate(dtype, std::move(shape));
  if (array.size() > 0) std::memcpy(array.writable(), elements, array.bytes());
  return array;
}

int64_t Array::size() const {
  int64_t result = 1;
  for (const int64_t extent : shape) result *= extent;
  return result;
}

Scalar Array::get(int64_t position) const {
  return read_element(data.get() + position * size_of(dtype), dtype);
}
double Array::real(int64_t position) const { return convert(get(position), dtype, f64).real; }
int64_t Array::integer(int64_t position) const {
  return convert(get(position), dtype, i64).integer;
}
void Array::set(int64_t position, Scalar scalar) const {
  write_element(writable() + position * size_of(dtype), dtype, scalar);
}

bool Array::is_finite() const {
  for (int64_t position = 0, total = is_float(dtype) ? size() : 0; position < total; ++position) {
    if (!std::isfinite(get(position).real)) return false;
  }
  return true;
}

void Array::evict() const {
  if (file != nullptr)
    file->evict({reinterpret_cast<const char*>(data.get()), static_cast<std::size_t>(bytes())});
}

Digest Array::digest() const {
  const std::string_view all(reinterpret_cast<const char*>(data.get()), bytes());
  return file != nullptr ? file->digest(all) : digest_in_parts(all, [](std::string_view) {});
}

Array random_array(DType dtype, std::vector<int64_t> shape, double scale, std::uint32_t seed) {
  Array array = Array::allocate(dtype, std::move(shape));
  std::mt19937 engine(seed);
  for (int64_t position = 0, size = array.size(); position < size; ++position) {
    const auto bits = static_cast<std::int32_t>(engine());
    array.set(position,
              is_float(dtype) ? Scalar{.real = bits * 0x1p-31 * scale} : Scalar{bits & 1});
  }
  return array;
}

}  // namespace frit::ir
