#include "adreno/capture.hpp"

#include <fstream>

#include "adreno/objects.hpp"

namespace simulator::adreno {

void capture(const Submission& submission) {
  constexpr u32 next_buffer = 3, commands = 6, contents = 12, gpu_id = 13;
  static const std::string path = setting("FRIT_SIMULATOR_CAPTURE");
  if (path.empty()) return;
  std::ofstream file(path, std::ios::binary | std::ios::app);
  const auto section = [&](u32 type, const void* data, u64 bytes) {
    const std::array header{type, static_cast<u32>(bytes)};
    file.write(reinterpret_cast<const char*>(header.data()), sizeof(header));
    file.write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
  };
  const auto range = [&](u32 type, u64 address, u64 size) {
    const std::array words{static_cast<u32>(address), static_cast<u32>(size),
                           static_cast<u32>(address >> 32)};
    section(type, words.data(), sizeof(words));
  };
  const u32 gpu = 630;
  section(gpu_id, &gpu, sizeof(gpu));
  for (const std::shared_ptr<Object>& object : all_objects()) {
    range(next_buffer, object->address, object->bytes);
    section(contents, object->storage->get(), object->bytes);
  }
  for (u32 i = 0; i < submission.list_count; ++i)
    range(commands, submission.lists[i].address, submission.lists[i].words);
}

}  // namespace simulator::adreno
