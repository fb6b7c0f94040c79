#include "ranks/errands.hpp"

#include <thread>
#include <utility>

namespace frit::ranks {

Errands::Ticket Errands::post(std::function<void()> work, bool at_once) {
  Ticket ticket = std::make_shared<Errand>(Errand{std::move(work)});
  const std::scoped_lock lock(mutex_);
  if (at_once && !has_thread_) {
    std::thread([this] { serve(); }).detach();
    has_thread_ = true;
  }
  queue_.push_back(ticket);
  if (at_once) {
    urgent_ = ticket;
    posted_.notify_one();
  }
  return ticket;
}

void Errands::await(const Ticket& ticket) {
  run_until(*ticket);
  if (ticket->error) std::rethrow_exception(ticket->error);
}

void Errands::run_until(const Errand& errand) {
  for (;;) {
    const std::scoped_lock turn(running_);
    if (errand.is_done) return;
    std::unique_lock lock(mutex_);
    const Ticket next = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      next->work();
    } catch (...) {
      next->error = std::current_exception();
    }
    next->is_done = true;
  }
}

void Errands::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return urgent_ != nullptr; });
    const Ticket last = std::exchange(urgent_, nullptr);
    lock.unlock();
    run_until(*last);
  }
}

}  // namespace frit::ranks
