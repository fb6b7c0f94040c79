#include "runtime/channel.hpp"

#include <map>
#include <set>
#include <utility>

#include "support/parallel.hpp"

namespace frit::runtime {

Channel::Channel(device::Device& device)
    : device_(device),
      linkable_(dynamic_cast<const device::Linkable*>(&device)),
      link_id_(linkable_ != nullptr ? linkable_->link_id() : 0),
      has_spare_core_(device.target().cores < available_cores()) {}

Channel::~Channel() { abandon(); }

device::Link* Channel::agree_on_link(ranks::World& world) {
  const std::vector<std::uint64_t> ids = world.agree(transfer_, link_id_);
  // Never destroyed: closing a link would wait for the other ranks.
  static auto& links = *new std::map<std::vector<std::uint64_t>, std::unique_ptr<device::Link>>();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (const auto known = links.find(ids); known != links.end()) return known->second.get();
  // NCCL cannot join ranks that share a GPU.
  const std::set distinct(ids.begin(), ids.end());
  const bool joins = distinct.size() == ids.size() && !distinct.contains(0);
  return links.emplace(ids, joins ? linkable_->open_link() : nullptr).first->second.get();
}

bool Channel::is_linked(ranks::World& world) {
  transfer_ = {ranks::Kind::barrier, world.size()};
  return agree_on_link(world) != nullptr;
}

void Channel::start(std::span<const int64_t> words, bool has_company) {
  transfer_.read(words);
  ranks::World& world = ranks::World::of(transfer_);
  if (device_.is_host()) {
    // Within a machine a transfer is work for a core, so beside the kernels it needs a free one.
    ticket_ = world.start(transfer_, has_company && (has_spare_core_ || world.spans_machines()));
  } else if (device::Link* link = agree_on_link(world)) {
    end_ = link->start(transfer_, *device_.event(nullptr));
  } else {
    start_through_host(world, has_company);
  }
}

void Channel::start_through_host(ranks::World& world, bool has_company) {
  on_host_ = transfer_;
  staging_.resize(on_host_.items.size());
  for (int i = 0; i < count(staging_); ++i) {
    ranks::Transfer::Item& item = on_host_.items[i];
    const int64_t offset = ranks::is_in_place(on_host_.kind) ? 0 : item.bytes();
    staging_[i].resize(offset + on_host_.bytes_received(item));
    if (item.bytes() > 0) device_.download(staging_[i].data(), item.source, item.bytes());
    item.source = staging_[i].data();
    item.destination = item.source + offset;
  }
  ticket_ = world.start(on_host_, has_company, true);
}

void Channel::finish() {
  if (end_) return device_.wait_for(*std::exchange(end_, nullptr));
  if (!ticket_) return;
  ranks::World::get()->finish(std::exchange(ticket_, nullptr));
  for (int i = 0; i < count(on_host_.items); ++i) {
    const ranks::Transfer::Item& item = on_host_.items[i];
    if (item.bytes() > 0)
      device_.upload(transfer_.items[i].destination, item.destination,
                     on_host_.bytes_received(item));
  }
}

void Channel::abandon() noexcept {
  try {
    finish();
  } catch (const std::exception&) {
    // The caller gets the error that ended the run.
  }
}

}  // namespace frit::runtime
