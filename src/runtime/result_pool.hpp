#pragma once

#include "runtime/tensor_state.hpp"

namespace frit::runtime {

/// Makes the results of calls from the memory of earlier results that have been released, so that
/// a steady loop allocates nothing. One thread uses it at a time; any thread may release a result.
class ResultPool {
 public:
  ResultPool();
  ~ResultPool();
  ResultPool(const ResultPool&) = delete;
  ResultPool& operator=(const ResultPool&) = delete;

  /// Uninitialised memory for the output of this number.
  Share take(device::Device& device, int output, DType dtype, const Shape& shape);
  Handle make_tensor(const std::shared_ptr<Stream>& stream, Share elements);

 private:
  struct Entry {
    Share::Keeper keeper;
    const std::byte* address = nullptr;
    int64_t capacity = 0;  ///< in bytes
  };
  class FreeList;
  class Spare;
  template <class Object>
  class Allocator;

  std::vector<std::vector<Entry>> entries_;     ///< by output
  std::vector<std::shared_ptr<Spare>> spares_;  ///< by output, on the host
  FreeList* free_list_;                         ///< the host memory of released handles
};

}  // namespace frit::runtime
