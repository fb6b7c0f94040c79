#pragma once

#include <frit/tensor.hpp>

/// Communication among the processes that mpirun has started, which are the ranks. Without it there
/// is one. All ranks make the same calls in the same order, on tensors of one type and shape; if
/// they do not, each gets an InputError that names a rank. docs/distributed.md has the rest.
namespace frit::distributed {

int rank();
int size();
/// This rank's number among those on its machine.
int local_rank();
/// The default device. Where a machine has several of its kind, the ranks there take them in turn.
Device local_device();
/// "nccl", "mpi" or, without mpirun, "none": what carries the collectives on these devices.
std::string transport(const Device& device);

enum class Reduction : std::uint8_t { sum, mean, max, min };

Tensor all_reduce(const Tensor& x, Reduction reduction = Reduction::sum);
/// The ranks' tensors, joined in their order along an axis. Scalars make a vector.
Tensor all_gather(const Tensor& x, int axis = 0);
/// Cuts the sum over all ranks into equal parts along an axis, and gives each rank its own.
Tensor reduce_scatter(const Tensor& x, int axis = 0);
/// The tensor of the rank `root`.
Tensor broadcast(const Tensor& x, int root = 0);
/// Sends each tensor to its peer, and gives what that sends back, which has the same type and
/// shape. Several for one peer pair up in order. Every rank takes part, if only with itself.
std::vector<Tensor> exchange(const std::vector<Tensor>& tensors, const std::vector<int>& peers);
/// Returns once all ranks have called it.
void barrier();

/// The mean of each over all ranks. They travel in buckets of about this size, from the last to the
/// first, each while the backward pass computes the next.
std::vector<Tensor> average_gradients(const std::vector<Tensor>& gradients,
                                      std::int64_t bucket_bytes = std::int64_t{32} << 20);

}  // namespace frit::distributed
