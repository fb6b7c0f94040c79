// A stand-in for libnccl.so.2, beside the one for NVIDIA's driver. It moves nothing. It checks the
// calls, and logs each with its count of elements.
#include <array>
#include <cstddef>

#include "stand_ins/log.hpp"

namespace {

constexpr int success = 0, invalid_usage = 5;

struct UniqueId {
  std::array<char, 128> bytes;
};

int communicator = 0, groups = 0;

int queue(const char* event, std::size_t count, const void* given, const void* stream) {
  stand_in::log(event, count);
  return given == &communicator && stream != nullptr && groups == 1 ? success : invalid_usage;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the library's names
extern "C" {

const char* ncclGetErrorString() { return "the stand-in refuses that"; }
int ncclGetUniqueId(UniqueId* id) { return id->bytes.fill('i'), success; }
int ncclGroupStart() { return ++groups, success; }
int ncclGroupEnd() { return --groups, success; }

int ncclCommInitRank(void** made, int ranks, UniqueId id, int rank) {
  stand_in::log("nccl-rank", rank);
  *made = &communicator;
  return rank < ranks && id.bytes.back() == 'i' ? success : invalid_usage;
}

int ncclAllReduce(void*, void*, std::size_t count, int, int, void* given, void* stream) {
  return queue("nccl-all-reduce", count, given, stream);
}
int ncclReduceScatter(void*, void*, std::size_t count, int, int, void* given, void* stream) {
  return queue("nccl-reduce-scatter", count, given, stream);
}
int ncclBroadcast(void*, void*, std::size_t count, int, int, void* given, void* stream) {
  return queue("nccl-broadcast", count, given, stream);
}
int ncclAllGather(void*, void*, std::size_t count, int, void* given, void* stream) {
  return queue("nccl-all-gather", count, given, stream);
}
int ncclSend(void*, std::size_t count, int, int, void* given, void* stream) {
  return queue("nccl-send", count, given, stream);
}
int ncclRecv(void*, std::size_t count, int, int, void* given, void* stream) {
  return queue("nccl-receive", count, given, stream);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
