#include "backends/cuda/nccl.hpp"

#include <cstdlib>

#include "backends/cuda/event.hpp"
#include "ranks/world.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"
#include "support/library.hpp"

namespace frit::device::cuda {
namespace {

/// The part of nccl.h that frit uses, as it has been since NCCL 2.7.
struct Nccl {
  struct UniqueId {
    std::array<std::byte, 128> bytes{};
  };
  using Communicator = void*;
  enum Type : int { uint8 = 1, int32 = 2, int64 = 4, float32 = 7, float64 = 8 };
  static constexpr int sum = 0;

  Nccl() {
    driver_library.bind(device_uuid, "cuDeviceGetUuid_v2");
    library.bind(error_string, "ncclGetErrorString");
    library.bind(get_unique_id, "ncclGetUniqueId");
    library.bind(comm_init_rank, "ncclCommInitRank");
    library.bind(group_start, "ncclGroupStart");
    library.bind(group_end, "ncclGroupEnd");
    library.bind(all_reduce, "ncclAllReduce");
    library.bind(broadcast, "ncclBroadcast");
    library.bind(all_gather, "ncclAllGather");
    library.bind(reduce_scatter, "ncclReduceScatter");
    library.bind(send, "ncclSend");
    library.bind(receive, "ncclRecv");
  }

  /// Null if it is not installed.
  static const Nccl* get() {
    static const Nccl* const nccl = []() -> const Nccl* {
      try {
        return new Nccl();
      } catch (const InputError&) {
        return nullptr;
      }
    }();
    return nccl;
  }

  static Type type_of(DType dtype) {
    return dtype == f32 ? float32 : dtype == f64 ? float64 : dtype == i32 ? int32 : int64;
  }

  Library library{{"libnccl.so.2"}, "NCCL"};
  Library driver_library{{"libcuda.so.1"}, "the NVIDIA driver"};
  Result (*device_uuid)(std::array<std::byte, 16>*, int) = nullptr;
  const char* (*error_string)(int) = nullptr;
  int (*get_unique_id)(UniqueId*) = nullptr;
  int (*comm_init_rank)(Communicator*, int, UniqueId, int) = nullptr;
  int (*group_start)() = nullptr;
  int (*group_end)() = nullptr;
  int (*all_reduce)(const void*, void*, std::size_t, Type, int, Communicator,
                    StreamHandle) = nullptr;
  int (*broadcast)(const void*, void*, std::size_t, Type, int, Communicator,
                   StreamHandle) = nullptr;
  int (*all_gather)(const void*, void*, std::size_t, Type, Communicator, StreamHandle) = nullptr;
  int (*reduce_scatter)(const void*, void*, std::size_t, Type, int, Communicator,
                        StreamHandle) = nullptr;
  int (*send)(const void*, std::size_t, Type, int, Communicator, StreamHandle) = nullptr;
  int (*receive)(void*, std::size_t, Type, int, Communicator, StreamHandle) = nullptr;
};

/// NCCL takes the GPU from the current context. The link has a stream of its own in that.
class NcclLink final : public Link {
 public:
  explicit NcclLink(int device) : context_(std::make_shared<Context>(device, std::nullopt)) {
    const Context::Scope scope(*context_);
    Nccl::UniqueId id;
    if (world_.rank() == 0) check(nccl_.get_unique_id(&id), "make an id");
    world_.carry_out({ranks::Kind::broadcast,
                      world_.size(),
                      {{u8, 0, id.bytes.data(), id.bytes.data(), {count(id.bytes)}}}});
    check(nccl_.comm_init_rank(&communicator_, world_.size(), id, world_.rank()), "join the ranks");
    // The other ranks still need this one's part of what is queued.
    on_exit(
        [](int status, void* context) {
          const Context::Scope last_scope(*static_cast<const Context*>(context));
          if (status == 0) driver().stream_wait(static_cast<const Context*>(context)->stream());
        },
        context_.get());
  }

  std::shared_ptr<Event> start(const ranks::Transfer& transfer, Event& ready) override {
    const Context::Scope scope(*context_);
    driver().check(
        driver().stream_wait_event(context_->stream(), static_cast<EventHandle>(ready.native()), 0),
        "wait for an event");
    const std::string_view name = ranks::name_of(transfer.kind);
    check(nccl_.group_start(), name);
    int result = 0;
    for (const ranks::Transfer::Item& item : transfer.items) {
      if (result == 0 && item.size() > 0) result = queue(transfer, item);
    }
    const int ending = nccl_.group_end();
    check(result != 0 ? result : ending, name);
    return std::make_shared<GpuEvent>(context_);
  }

 private:
  [[nodiscard]] int queue(const ranks::Transfer& transfer,
                          const ranks::Transfer::Item& item) const {
    StreamHandle stream = context_->stream();
    const std::byte* from = item.source;
    std::byte* to = item.destination;
    const Nccl::Type type = Nccl::type_of(item.dtype);
    switch (transfer.kind) {
      case ranks::Kind::all_reduce:
        return nccl_.all_reduce(from, to, item.size(), type, Nccl::sum, communicator_, stream);
      case ranks::Kind::reduce_scatter:
        return nccl_.reduce_scatter(from, to, item.size() / transfer.ranks, type, Nccl::sum,
                                    communicator_, stream);
      case ranks::Kind::broadcast:
        return nccl_.broadcast(from, to, item.bytes(), Nccl::uint8, item.peer, communicator_,
                               stream);
      case ranks::Kind::all_gather:
        return nccl_.all_gather(from, to, item.bytes(), Nccl::uint8, communicator_, stream);
      default:
        const int sent =
            nccl_.send(from, item.bytes(), Nccl::uint8, item.peer, communicator_, stream);
        return sent != 0
                   ? sent
                   : nccl_.receive(to, item.bytes(), Nccl::uint8, item.peer, communicator_, stream);
    }
  }

  void check(int result, std::string_view action) const {
    if (result == 0) return;
    fail("NCCL failed on rank {} ({}): {}; NCCL_DEBUG=WARN tells more", world_.rank(), action,
         nccl_.error_string(result));
  }

  const Nccl& nccl_ = *Nccl::get();
  ranks::World& world_ = *ranks::World::get();
  std::shared_ptr<Context> context_;
  Nccl::Communicator communicator_ = nullptr;
};

}  // namespace

std::uint64_t nccl_id(int device) {
  const Nccl* nccl = Nccl::get();
  if (nccl == nullptr) return 0;
  std::array<std::byte, 16> uuid{};
  driver().check(nccl->device_uuid(&uuid, device), "identify the GPU");
  return digest_of(uuid.data(), uuid.size()).low | 1U;
}

std::unique_ptr<Link> open_nccl(int device) { return std::make_unique<NcclLink>(device); }

}  // namespace frit::device::cuda
