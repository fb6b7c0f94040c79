// Who has a claim on memory, and what is reused once nobody has.
#include <set>

#include "runtime/arena_pool.hpp"
#include "runtime/lru_cache.hpp"
#include "runtime/result_pool.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using api::Access;

TEST(Ownership, OnlyAnotherClaimMakesAnUpdateCopy) {
  const Tensor cache = tensor<float>({1, 2}, Device("reference"));
  const api::Handle handle = Access::handle(cache);
  const auto writable_address = [&]() -> const void* { return handle->writable()->memory.get(); };
  const void* first = cache.data();
  // Copies of the handle, and of the pointer to the memory, are no claims.
  const std::vector<Tensor> copies(3, cache);
  const device::Memory memory = handle->share()->memory;
  EXPECT_EQ(writable_address(), first);
  std::ignore = cache * 2;
  EXPECT_EQ(writable_address(), first);
  const Tensor lazy = cache * 2;
  const void* second = writable_address();
  EXPECT_NE(second, first);
  EXPECT_EQ(writable_address(), second);
  const Tensor twin = cache.to(cache.device());
  EXPECT_NE(writable_address(), second);
  EXPECT_TRUE(holds(lazy + twin, {3, 6}));
}

TEST(Ownership, ResultsAreReusedOnceReleasedUnlessTheyWereExported) {
  const Device device("reference");
  runtime::ResultPool pool;
  const auto take = [&](int64_t size) {
    return Access::wrap(pool.make_tensor(Access::stream(device),
                                         pool.take(*Access::backend(device), 0, f32, {size})));
  };
  Tensor first = take(8);
  const void* address = first.data();
  EXPECT_NE(take(8).data(), address);
  first = {};
  first = take(3);
  EXPECT_EQ(first.data(), address);
  EXPECT_EQ(first.shape(), Shape{3});
  const Tensor exported = from_dlpack(to_dlpack(first), device);
  first = {};
  EXPECT_NE(take(3).data(), exported.data());
}

TEST(Ownership, TheMemoryOfAnExportComesBackOnTheHost) {
  const Device device("reference");
  runtime::ResultPool pool;
  const auto exported = [&](int64_t size) {
    const Tensor result = Access::wrap(pool.make_tensor(
        Access::stream(device), pool.take(*Access::backend(device), 0, f32, {size})));
    return from_dlpack(to_dlpack(result), device);
  };
  // As a growing cache, of which the last is still in use.
  Tensor past = exported(1000);
  std::set<const void*> blocks;
  for (int64_t size = 1001; size < 1020; ++size) {
    const Tensor present = exported(size);
    EXPECT_NE(present.data(), past.data());
    if (size > 1004) blocks.insert(present.data());
    past = present;
  }
  EXPECT_EQ(count(blocks), 2);
}

TEST(ArenaPool, LendsOneArenaToAllPlansAndGivesUpOneThatIsTooLarge) {
  runtime::ArenaPool pool(*Access::backend(Device("reference")));
  const runtime::ArenaPool::Demand small(pool, 100);
  {
    const runtime::ArenaPool::Demand large(pool, 5000);
    EXPECT_EQ(large.borrow()->bytes, 5000);
    const auto loan = small.borrow();
    EXPECT_EQ(loan->bytes, 5000);
    EXPECT_NE(small.borrow()->memory, loan->memory);
  }
  const auto first = small.borrow(), second = small.borrow();
  EXPECT_EQ(first->bytes + second->bytes, 200);
}

TEST(LruCache, DropsWhatWasUsedLongestAgo) {
  runtime::LruCache<int> cache(2);
  const auto is = [](int wanted) { return [wanted](int entry) { return entry == wanted; }; };
  const auto first = cache.add(std::make_shared<int>(1), is(1));
  cache.add(std::make_shared<int>(2), is(2));
  EXPECT_EQ(cache.add(std::make_shared<int>(1), is(1)), first);
  cache.add(std::make_shared<int>(3), is(3));
  EXPECT_EQ(cache.find(is(2)), nullptr);
  EXPECT_EQ(cache.find(is(1)), first);
}

}  // namespace
}  // namespace frit::test
