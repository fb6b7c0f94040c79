#pragma once

#include <map>
#include <mutex>

#include "plan/plan.hpp"

namespace frit::runtime {

/// The packed weights of one function on one device. A weight is known by its contents and its
/// packing, so all the plans that need it in one form read one copy. It lasts while any plan does
/// that reads the allocation in which it lies.
class WeightStore {
 public:
  struct Place {
    device::Memory allocation;
    int64_t offset = 0;
  };
  /// By a weight's offset in the plan's block of weights, which is how launches name it.
  using Places = std::map<int64_t, Place>;

  explicit WeightStore(device::Device& device) : device_(device) {}

  /// Puts a plan's weights on the device, packing only those that are not there yet.
  /// `is_one_of_many` has them share huge pages with the sets before and after.
  Places pack(const plan::Weights& weights, const plan::MapRunner& run_map,
              bool is_one_of_many = false);
  /// The same for a plan from a file, whose weights come packed.
  Places adopt(const plan::Plan& plan);

 private:
  struct Entry {
    std::weak_ptr<std::byte> allocation;
    int64_t offset = 0;
  };

  ir::Array part_of_shared_block(int64_t bytes);
  device::Memory to_device(const ir::Array& bytes);

  device::Device& device_;
  std::mutex mutex_;  ///< guards the rest; only a compilation takes it
  std::map<Digest, Entry> entries_;
  Entry shared_block_;  ///< with the offset of its unused rest
};

}  // namespace frit::runtime
