#include "adreno/scheduler.hpp"

#include <cerrno>
#include <condition_variable>
#include <map>
#include <thread>

#include "adreno/capture.hpp"
#include "adreno/processor.hpp"
#include "common/preload.hpp"

namespace simulator::adreno {
namespace {

constexpr u32 queue_length = 64;

struct Context {
  [[nodiscard]] bool has_retired(u32 timestamp) const {
    return static_cast<i32>(retired - timestamp) >= 0;
  }
  void demand(u32 timestamp) {
    if (static_cast<i32>(timestamp - wanted) > 0) wanted = timestamp;
  }
  /// As in the kernel, what is dropped counts as retired.
  void drop() {
    retired = queued;
    is_valid = false;
  }

  u32 queued = 0, retired = 0, wanted = 0;
  bool is_valid = true;
  std::array<Submission, queue_length> submissions;
};

using Lock = std::unique_lock<std::mutex>;

class Scheduler {
 public:
  Scheduler() {
    std::thread([this] { serve(); }).detach();
  }

  std::shared_ptr<Context> find(u32 id) {
    const auto found = contexts.find(id);
    require(found != contexts.end(), EINVAL);
    return found->second;
  }

  void await(Lock& lock, Context& context, u32 timestamp) {
    context.demand(timestamp);
    changed.notify_all();
    changed.wait(lock, [&] { return context.has_retired(timestamp); });
    require(context.is_valid, EDEADLK);
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::map<u32, std::shared_ptr<Context>> contexts;
  u32 last_id = 0;
  const Context* running = nullptr;

 private:
  /// The context that must run for this one to make progress.
  std::shared_ptr<Context> first_in_line(const std::shared_ptr<Context>& context) {
    const auto& after = context->submissions[(context->retired + 1) % queue_length].after;
    const auto other = after ? contexts.find(after->context) : contexts.end();
    if (other == contexts.end() || other->second->has_retired(after->timestamp)) return context;
    return first_in_line(other->second);
  }

  std::shared_ptr<Context> choose() {
    for (const auto& [id, context] : contexts) {
      if (!context->has_retired(context->wanted)) return first_in_line(context);
    }
    return nullptr;
  }

  void serve() {
    Lock lock(mutex);
    for (;;) {
      std::shared_ptr<Context> context;
      changed.wait(lock, [&] { return (context = choose()) != nullptr; });
      const Submission submission = context->submissions[(context->retired + 1) % queue_length];
      running = context.get();
      lock.unlock();
      bool hangs = false;
      try {
        capture(submission);
        process(submission);
      } catch (const Hang&) {
        hangs = true;
      }
      lock.lock();
      running = nullptr;
      ++context->retired;
      if (hangs) context->drop();
      changed.notify_all();
    }
  }
};

Scheduler& scheduler() {
  static Scheduler& one = *new Scheduler;
  return one;
}

}  // namespace

u32 create_context() {
  const Lock lock(scheduler().mutex);
  scheduler().contexts[++scheduler().last_id] = std::make_shared<Context>();
  ++counter("contexts");
  return scheduler().last_id;
}

void destroy_context(u32 id) {
  Lock lock(scheduler().mutex);
  const std::shared_ptr<Context> context = scheduler().find(id);
  scheduler().contexts.erase(id);
  scheduler().changed.wait(lock, [&] { return scheduler().running != context.get(); });
  context->drop();
  --counter("contexts");
  scheduler().changed.notify_all();
}

u32 submit(u32 id, const Submission& submission) {
  Lock lock(scheduler().mutex);
  const std::shared_ptr<Context> context = scheduler().find(id);
  require(context->is_valid, EDEADLK);
  if (const auto& after = submission.after) {
    require(static_cast<i32>(scheduler().find(after->context)->queued - after->timestamp) >= 0,
            EINVAL);
  }
  while (context->queued - context->retired == queue_length)
    scheduler().await(lock, *context, context->retired + queue_length / 2);
  context->submissions[++context->queued % queue_length] = submission;
  return context->queued;
}

void wait(const Point& point) {
  Lock lock(scheduler().mutex);
  const std::shared_ptr<Context> context = scheduler().find(point.context);
  if (static_cast<i32>(context->queued - point.timestamp) < 0)
    reject("a wait for the timestamp {}, which has not been submitted", point.timestamp);
  scheduler().await(lock, *context, point.timestamp);
}

u32 last_retired(u32 id) {
  const Lock lock(scheduler().mutex);
  return scheduler().find(id)->retired;
}

}  // namespace simulator::adreno
