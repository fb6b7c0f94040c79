#include "runtime/function.hpp"

#include "support/error.hpp"

namespace frit::runtime {
namespace {

/// A model's specialisation holds whole networks, and an evaluator's often a single kernel.
std::size_t cache_capacity(Function::Kind kind) {
  constexpr std::size_t evaluations = 64, traces = 32, shapes = 8;
  return kind == Function::Kind::evaluator ? evaluations
         : kind == Function::Kind::jit     ? traces
                                           : shapes;
}

constexpr auto has_expired = [](const auto& entry) { return entry.second.expired(); };

}  // namespace

Function::Function(CompileOptions options, Kind kind)
    : options_(std::move(options)), kind_(kind), cache_(cache_capacity(kind)) {
  if (options_.precision && !is_float(*options_.precision))
    refuse("the precision must be a float type, not {}", name_of(*options_.precision));
}

std::shared_ptr<Routine> Function::make_routine(const std::shared_ptr<device::Device>& device,
                                                ir::Graph graph, Routine::Traits traits) {
  std::shared_ptr<Routine::Workspace> workspace;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(workspaces_, has_expired);
    workspace = workspaces_[device.get()].lock();
    if (!workspace) {
      workspace = std::make_shared<Routine::Workspace>(device, kind_ != Kind::evaluator);
      workspaces_[device.get()] = workspace;
    }
  }
  return std::make_shared<Routine>(*this, std::move(workspace), std::move(graph),
                                   std::move(traits));
}

std::shared_ptr<Routine> Function::shared_routine(const std::shared_ptr<device::Device>& device,
                                                  ir::Graph graph, Routine::Traits traits) {
  const std::pair key{device.get(), ir::digest_of(graph)};
  const std::shared_ptr<Routine> fresh = make_routine(device, std::move(graph), std::move(traits));
  const std::scoped_lock lock(mutex_);
  std::erase_if(routines_, has_expired);
  if (std::shared_ptr<Routine> earlier = routines_[key].lock()) return earlier;
  routines_[key] = fresh;
  return fresh;
}

// An evaluator never has state, and its calls may nest.
Function::Turn::Turn(Function& function)
    : mutex_(function.kind_ == Kind::evaluator ? nullptr : &function.turns_),
      exclusive_(function.has_state_) {
  if (mutex_ != nullptr) exclusive_ ? mutex_->lock() : mutex_->lock_shared();
}

Function::Turn::~Turn() {
  if (mutex_ != nullptr) exclusive_ ? mutex_->unlock() : mutex_->unlock_shared();
}

}  // namespace frit::runtime
