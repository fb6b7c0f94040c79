#include "ranks/delivery.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>

#include "support/error.hpp"

namespace frit::ranks {
namespace {

using Handle = Mpi::Handle;

/// MPI counts in ints, and takes a temporary as large as what it sums.
constexpr int64_t largest_piece = int64_t{4} << 20;
/// Of a piece that is summed. With few ranks it then stays in the cache for all its trips.
constexpr int64_t share_of_a_rank = int64_t{64} << 10;
/// Tensors below this size travel together, since a message's latency is most of their time.
constexpr int64_t small_bytes = int64_t{64} << 10;

template <class Function>
void in_pieces(int64_t bytes, int64_t piece_bytes, const Function& function) {
  for (int64_t first = 0; first < bytes; first += piece_bytes)
    function(first, static_cast<int>(std::min(piece_bytes, bytes - first)));
}

void deliver_in_place(const Mpi& mpi, Handle communicator, const Transfer& transfer) {
  const int64_t piece_bytes =
      transfer.kind == Kind::broadcast
          ? largest_piece
          : std::min(share_of_a_rank * std::max<int64_t>(transfer.ranks, 8), largest_piece);
  const auto send = [&](const Transfer::Item& like, std::byte* elements, int64_t bytes) {
    in_pieces(bytes, piece_bytes, [&](int64_t first, int length) {
      if (transfer.kind == Kind::broadcast) {
        mpi.bcast(elements + first, length, mpi.byte, like.peer, communicator);
      } else {
        mpi.allreduce(mpi.in_place, elements + first,
                      length / static_cast<int>(size_of(like.dtype)), mpi.type_of(like.dtype),
                      mpi.sum, communicator);
      }
    });
  };
  std::map<std::pair<DType, int>, std::vector<const Transfer::Item*>> parcels;
  for (const Transfer::Item& item : transfer.items) {
    if (item.bytes() >= small_bytes || transfer.items.size() == 1) {
      send(item, item.source, item.bytes());
    } else if (item.bytes() > 0) {
      parcels[{item.dtype, item.peer}].push_back(&item);
    }
  }
  for (const auto& [key, items] : parcels) {
    std::vector<std::byte> parcel;
    for (const Transfer::Item* item : items)
      parcel.insert(parcel.end(), item->source, item->source + item->bytes());
    send(*items[0], parcel.data(), std::ssize(parcel));
    const std::byte* next = parcel.data();
    for (const Transfer::Item* item : items) {
      std::memcpy(item->source, next, item->bytes());
      next += item->bytes();
    }
  }
}

/// Messages between two ranks arrive in the order in which they were sent, so they need no tags.
void deliver_to_peers(const Mpi& mpi, Handle communicator, const Transfer& transfer) {
  std::vector<Handle> requests;
  for (const Transfer::Item& item : transfer.items) {
    in_pieces(item.bytes(), largest_piece, [&](int64_t first, int length) {
      mpi.irecv(item.destination + first, length, mpi.byte, item.peer, 0, communicator,
                &requests.emplace_back());
      mpi.isend(item.source + first, length, mpi.byte, item.peer, 0, communicator,
                &requests.emplace_back());
    });
  }
  for (Handle& request : requests) mpi.wait(&request, mpi.ignore_status);
}

void deliver_rows(const Mpi& mpi, Handle communicator, const Transfer& transfer) {
  for (const Transfer::Item& item : transfer.items) {
    const int64_t bytes = std::min(item.bytes(), transfer.bytes_received(item));
    if (bytes > std::numeric_limits<int>::max()) {
      refuse("{}: a rank's part has {} bytes, and MPI takes less than 2 GiB; send it in pieces",
             name_of(transfer.kind), bytes);
    }
    const auto length = static_cast<int>(bytes);
    if (length == 0) continue;
    if (transfer.kind == Kind::all_gather) {
      mpi.allgather(item.source, length, mpi.byte, item.destination, length, mpi.byte,
                    communicator);
    } else {
      mpi.reduce_scatter_block(item.source, item.destination,
                               length / static_cast<int>(size_of(item.dtype)),
                               mpi.type_of(item.dtype), mpi.sum, communicator);
    }
  }
}

}  // namespace

void deliver(const Mpi& mpi, Handle communicator, const Transfer& transfer) {
  if (is_in_place(transfer.kind)) return deliver_in_place(mpi, communicator, transfer);
  if (transfer.kind == Kind::exchange) return deliver_to_peers(mpi, communicator, transfer);
  deliver_rows(mpi, communicator, transfer);
}

}  // namespace frit::ranks
