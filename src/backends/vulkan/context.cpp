#include "backends/vulkan/context.hpp"

#include <limits>

#include "support/error.hpp"

namespace frit::device::vulkan {

Context::Context(const Processor& chosen)
    : processor(chosen), device(chosen.create_device()), api(device) {
  api.GetDeviceQueue(device, processor.family, 0, &queue_);
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  timeline_ = create("make a semaphore", api.CreateSemaphore, api.DestroySemaphore,
                     {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type});
  const VkPushConstantRange table{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(VkDeviceAddress)};
  layout_ = create("make a pipeline layout", api.CreatePipelineLayout, api.DestroyPipelineLayout,
                   {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                    .pushConstantRangeCount = 1,
                    .pPushConstantRanges = &table});
}

std::uint64_t Context::submit(VkCommandBuffer commands) {
  collect();
  const std::lock_guard lock(mutex_);
  const std::uint64_t number = submitted_ + 1;
  VkSemaphore timeline = timeline_.get();
  const VkTimelineSemaphoreSubmitInfo values{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &number};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &values,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline};
  check(api.QueueSubmit(queue_, 1, &info, nullptr), "submit work");
  return submitted_ = number;
}

void Context::wait(std::uint64_t submission) const {
  VkSemaphore timeline = timeline_.get();
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline,
                                 .pValues = &submission};
  check(api.WaitSemaphores(device, &info, std::numeric_limits<std::uint64_t>::max()),
        "run the kernels");
}

void Context::finish() {
  std::unique_lock lock(mutex_);
  const std::uint64_t last = submitted_;
  lock.unlock();
  wait(last);
  collect();
}

void Context::retire(std::shared_ptr<void> object) {
  {
    const std::lock_guard lock(mutex_);
    retired_.emplace_back(submitted_, std::move(object));
  }
  collect();
}

void Context::collect() {
  for (;;) {
    std::shared_ptr<void> object;  // destroyed after the lock is released
    const std::lock_guard lock(mutex_);
    std::uint64_t completed = 0;
    if (retired_.empty() ||
        api.GetSemaphoreCounterValue(device, timeline_.get(), &completed) != VK_SUCCESS ||
        completed < retired_.front().first) {
      return;
    }
    object = std::move(retired_.front().second);
    retired_.pop_front();
  }
}

void record_barrier(const Context& context, VkCommandBuffer commands, bool transfers) {
  VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                          VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  if (transfers) {
    stages |= VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT;
    barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
    barrier.dstAccessMask |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT |
                             VK_ACCESS_INDIRECT_COMMAND_READ_BIT | VK_ACCESS_HOST_READ_BIT;
  }
  context.api.CmdPipelineBarrier(commands, stages,
                                 stages | (transfers ? VK_PIPELINE_STAGE_HOST_BIT : 0), 0, 1,
                                 &barrier, 0, nullptr, 0, nullptr);
}

Commands::Commands(const Context& context, const std::function<void(VkCommandBuffer)>& body) {
  const DeviceFunctions& api = context.api;
  pool_ = context.create("make a command pool", api.CreateCommandPool, api.DestroyCommandPool,
                         {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                          .queueFamilyIndex = context.processor.family});
  const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                         pool_.get(), VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  check(api.AllocateCommandBuffers(context.device, &info, &buffer_), "make a command buffer");
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(api.BeginCommandBuffer(buffer_, &begin), "record commands");
  body(buffer_);
  // A barrier reaches the commands of later submissions too.
  record_barrier(context, buffer_, true);
  check(api.EndCommandBuffer(buffer_), "record commands");
}

std::uint64_t run_once(Context& context, const std::function<void(VkCommandBuffer)>& body) {
  const auto commands = std::make_shared<Commands>(context, body);
  const std::uint64_t submission = context.submit(commands->get());
  context.retire(commands);
  return submission;
}

Timestamps::Timestamps(const Context& context, int size) : context_(context) {
  if (context.processor.timestamp_bits == 0) return;
  pool_ = context.create("make a timer", context.api.CreateQueryPool, context.api.DestroyQueryPool,
                         {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                          .queryType = VK_QUERY_TYPE_TIMESTAMP,
                          .queryCount = static_cast<std::uint32_t>(size)});
}

void Timestamps::record(VkCommandBuffer commands, int index) const {
  if (!pool_) return;
  context_.api.CmdResetQueryPool(commands, pool_.get(), index, 1);
  context_.api.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool_.get(),
                                 index);
}

std::uint64_t Timestamps::ticks(int index) const {
  if (!pool_) refuse("{} has no timestamps", context_.processor.description);
  std::uint64_t value = 0;
  check(context_.api.GetQueryPoolResults(context_.device, pool_.get(), index, 1, sizeof(value),
                                         &value, sizeof(value),
                                         VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read a timer");
  return value;
}

double Timestamps::seconds_since(int index, const Timestamps& others, int start) const {
  if (&others.context_ != &context_) refuse("the events are of different devices");
  const std::uint64_t passed = ticks(index) - others.ticks(start);
  // The counter wraps, and an event may be earlier than the start.
  const auto unused = 64 - context_.processor.timestamp_bits;
  return static_cast<double>(static_cast<std::int64_t>(passed << unused) >> unused) *
         context_.processor.properties.limits.timestampPeriod * 1e-9;
}

}  // namespace frit::device::vulkan
