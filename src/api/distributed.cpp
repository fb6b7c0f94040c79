#include <algorithm>
#include <frit/distributed.hpp>
#include <frit/ops.hpp>

#include "api/operands.hpp"
#include "api/traced.hpp"
#include "ops/collectives.hpp"
#include "runtime/channel.hpp"
#include "runtime/trace.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"

namespace frit::distributed {
namespace {

using ranks::Kind;
using ranks::World;
using TensorVector = std::vector<Tensor>;

/// A process by itself needs no step for it.
ir::Values communicate(Kind kind, const ir::Values& values, std::vector<int> peers = {}) {
  peers.resize(values.size());
  const ir::Collective collective{kind, size(), peers};
  if (World::get() != nullptr) return ops::communicate(collective, values);
  ir::Values results;
  for (const ir::Value& value : values)
    results.push_back(ir::reshape(value, collective.result_shape(value->shape)));
  return results;
}

/// Outside jit it runs at once, since the ranks might evaluate lazy results in different orders.
Tensor applied(const Tensor& x, const std::function<ir::Value(const ir::Value&)>& function) {
  return api::traced([&] { return TensorVector{api::like(x, function(api::value_of(x)))}; })[0];
}

void check_rank(std::string_view name, int number) {
  if (number < 0 || number >= size())
    refuse("{}: there is no rank {}; the last is {}", name, number, size() - 1);
}

void check_summable(std::string_view name, const Tensor& x) {
  if (x.dtype() == boolean) refuse("{}: cannot sum bools; cast them, or take the max or min", name);
}

/// Divides before it rounds to 16 bits, in which the sum might overflow.
ir::Values means_of(const ir::Values& values) {
  ir::Values means;
  for (const ir::Value& value : values) means.push_back(ops::widen(value));
  means = communicate(Kind::all_reduce, means);
  for (int i = 0; i < count(means); ++i)
    means[i] = ops::astype(ops::operator/(means[i], size()), ops::float_type(values[i]->dtype));
  return means;
}

}  // namespace

int rank() { return World::get() != nullptr ? World::get()->rank() : 0; }
int size() { return World::get() != nullptr ? World::get()->size() : 1; }
int local_rank() { return World::get() != nullptr ? World::get()->local_rank() : 0; }

Device local_device() {
  Device usual;
  if (local_rank() == 0 || api::Access::backend(usual)->is_host() ||
      read_environment().device.find(':') != std::string::npos)
    return usual;
  const auto kind_of = [](const std::string& name) { return name.substr(0, name.find(':')); };
  std::vector<std::string> alike;
  for (const DeviceStatus& status : devices()) {
    if (status.available && kind_of(status.name) == kind_of(usual.name()))
      alike.push_back(status.name);
  }
  return alike.empty() ? usual : Device(alike[local_rank() % count(alike)]);
}

std::string transport(const Device& device) {
  runtime::Trace::forbid("ask for the transport");
  if (World::get() == nullptr) return "none";
  return runtime::Channel(*api::Access::backend(device)).is_linked(*World::get()) ? "nccl" : "mpi";
}

Tensor all_reduce(const Tensor& x, Reduction reduction) {
  if (reduction == Reduction::sum) check_summable("all_reduce", x);
  return applied(x, [&](const ir::Value& value) {
    if (reduction == Reduction::sum) return communicate(Kind::all_reduce, {value})[0];
    if (reduction == Reduction::mean) return means_of({value})[0];
    // MPI and NCCL may drop a NaN from a maximum.
    return ops::reduction(reduction == Reduction::max ? ir::Op::maximum : ir::Op::minimum,
                          communicate(Kind::all_gather, {value})[0], {0});
  });
}

Tensor all_gather(const Tensor& x, int axis) {
  const int along = ops::resolve_axis("all_gather", axis, std::max(x.rank(), 1));
  return applied(x, [&](const ir::Value& value) {
    const ir::Value rows = communicate(Kind::all_gather, {value})[0];
    if (value->rank() == 0) return rows;
    ir::Shape shape = value->shape;
    shape[along] = shape[along] * size();
    return ir::reshape(ops::move_axis(rows, 0, along), shape);
  });
}

Tensor reduce_scatter(const Tensor& x, int axis) {
  check_summable("reduce_scatter", x);
  const int along = api::axis_of("reduce_scatter", x, axis);
  return applied(x, [&](const ir::Value& value) {
    ir::Shape shape = value->shape;
    const ir::Expr part = shape[along] / size();
    if (!ops::same_size(part * size(), shape[along])) {
      refuse("reduce_scatter: rank {} cannot cut the axis {} of {} into {} equal parts", rank(),
             along, ops::describe(value), size());
    }
    shape[along] = part;
    shape.insert(shape.begin() + along, size());
    return communicate(Kind::reduce_scatter,
                       {ops::move_axis(ir::reshape(value, shape), along, 0)})[0];
  });
}

Tensor broadcast(const Tensor& x, int root) {
  check_rank("broadcast", root);
  return applied(
      x, [&](const ir::Value& value) { return communicate(Kind::broadcast, {value}, {root})[0]; });
}

TensorVector exchange(const TensorVector& tensors, const std::vector<int>& peers) {
  if (tensors.empty() || tensors.size() != peers.size()) {
    refuse("exchange: needs at least one tensor and a peer for each, but got {} and {}",
           tensors.size(), peers.size());
  }
  for (const int peer : peers) check_rank("exchange", peer);
  return api::traced([&] {
    TensorVector answers;
    for (const ir::Value& value : communicate(Kind::exchange, api::values_of(tensors), peers))
      answers.push_back(api::among(tensors, value));
    return answers;
  });
}

void barrier() {
  runtime::Trace::forbid("wait at a barrier");
  if (World::get() != nullptr) World::get()->agree({Kind::barrier, size()}, 0);
}

TensorVector average_gradients(const TensorVector& gradients, std::int64_t bucket_bytes) {
  if (bucket_bytes < 1) refuse("average_gradients: a bucket cannot have {} bytes", bucket_bytes);
  if (gradients.empty()) return {};
  return api::traced([&] {
    const ir::Values values = api::values_of(gradients);
    TensorVector means(values.size());
    for (int end = count(values), first = end; end > 0; end = first) {
      for (std::int64_t bytes = 0; first > 0 && bytes < bucket_bytes;) {
        const ir::Value& value = values[--first];
        if (!is_float(value->dtype))
          refuse("average_gradients: a gradient must be a float, not {}", ops::describe(value));
        bytes += ir::product(value->shape)->typical *
                 static_cast<std::int64_t>(size_of(compute_type(value->dtype)));
      }
      const ir::Values bucket = means_of({values.begin() + first, values.begin() + end});
      for (int i = first; i < end; ++i) means[i] = api::like(gradients[i], bucket[i - first]);
    }
    return means;
  });
}

}  // namespace frit::distributed
