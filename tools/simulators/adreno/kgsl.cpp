// /dev/kgsl-3d0. The numbers and structures are written out apart from frit's own.
#include <cerrno>

#include "adreno/heaps.hpp"
#include "adreno/objects.hpp"
#include "adreno/scheduler.hpp"

namespace simulator {
namespace {

using namespace adreno;

template <class Type>
Type* user(u64 address) {
  require(address != 0, EFAULT);
  return reinterpret_cast<Type*>(address);
}

u32 narrow_flags(u64 flags) {
  if (flags >> 32 != 0) reject("the memory flags {:#x} are not simulated", flags);
  return static_cast<u32>(flags);
}

struct Property {
  u32 type;
  u64 value, bytes;
};

void get_property(Property& request) {
  struct Info {
    u32 device, chip, has_mmu;
    u64 tile_memory;
    u32 gpu;
    u64 tile_memory_bytes;
  };
  if (request.type != 1) reject("the property {:#x} is not simulated", request.type);
  require(request.bytes == sizeof(Info), EINVAL);
  const std::string chip = setting("FRIT_SIMULATOR_CHIP");
  *user<Info>(request.value) = {
      1, chip.empty() ? 0x06030001 : static_cast<u32>(std::stoul(chip, nullptr, 16)),
      1, 1 << 20,
      0, 1 << 20};
}

void set_property(Property& request) {
  struct Constraint {
    u32 type, context;
    u64 level, bytes;
  };
  if (request.type != 0x12) reject("the property {:#x} is not simulated", request.type);
  require(request.bytes == sizeof(Constraint), EINVAL);
  const Constraint& constraint = *user<Constraint>(request.value);
  last_retired(constraint.context);
  require(constraint.type == 1 && constraint.bytes == sizeof(u32), EINVAL);
  require(*user<u32>(constraint.level) <= 1, EINVAL);
}

void new_context(std::array<u32, 2>& request) {
  constexpr u32 no_tile_memory = 0x2, preamble = 0x10, no_fault_tolerance = 0x200, power = 0x800;
  constexpr u32 needed = no_tile_memory | preamble;
  require((request[0] & needed) == needed, EINVAL);
  if ((request[0] & ~power) != (needed | no_fault_tolerance))
    reject("the context flags {:#x} are not simulated", request[0]);
  request[1] = create_context();
}

void end_context(u32& context) { destroy_context(context); }

/// It waits for as long as the work takes, so that no test depends on the machine's speed.
void wait_for(std::array<u32, 3>& request) { wait({request[0], request[1]}); }

void read_timestamp(std::array<u32, 3>& request) {
  if (request[1] != 2) reject("the timestamp type {} is not simulated", request[1]);
  request[2] = last_retired(request[0]);
}

struct Command {
  u64 flags, lists;
  u32 list_bytes, list_count;
  u64 objects;
  u32 object_bytes, object_count;
  u64 points;
  u32 point_bytes, point_count, context, timestamp;
};

void command(Command& request) {
  struct ListObject {
    u64 offset, address, bytes;
    u32 flags, id;
  };
  struct SyncPoint {
    u64 point, bytes;
    u32 type;
  };
  Submission submission{.list_count = request.list_count};
  if (request.flags != 0 || request.object_count != 0 || request.point_count > 1 ||
      request.list_count == 0 || request.list_count > submission.lists.size())
    reject("a submission of this form is not simulated");
  require(request.list_bytes == sizeof(ListObject), EINVAL);
  for (u32 i = 0; i < request.list_count; ++i) {
    const ListObject& list = user<ListObject>(request.lists)[i];
    require(list.flags == 1 && list.bytes > 0 && list.bytes / 4 <= 0xfffff, EINVAL);
    submission.lists[i] = {list.address, list.bytes / 4};
  }
  if (request.point_count == 1) {
    const SyncPoint& point = *user<SyncPoint>(request.points);
    require(request.point_bytes == sizeof(point) && point.type == 0 && point.bytes == sizeof(Point),
            EINVAL);
    submission.after = *user<Point>(point.point);
  }
  request.timestamp = submit(request.context, submission);
}

struct Allocation {
  u64 bytes, flags, address_bytes, map_bytes;
  u32 id, label_bytes;
  u64 label;
};

void allocate(Allocation& request) {
  const auto object = allocate_object(request.bytes, narrow_flags(request.flags));
  request.id = object->id;
  request.bytes = request.map_bytes = object->bytes;
}

struct Release {
  u64 flags, event;
  u32 id, type, bytes;
};

void release(Release& request) {
  if (request.flags != 0) reject("freeing on an event is not simulated");
  free_object(*object_with_id(request.id));
}

std::shared_ptr<Object> existing_at(u64 address) {
  std::shared_ptr<Object> object = object_at(address);
  require(object != nullptr, EINVAL);
  return object;
}

void release_at(u64& address) { free_object(*existing_at(address)); }

struct ObjectInfo {
  u64 address, flags, bytes, address_bytes, host_address;
  u32 id;
};

void describe(ObjectInfo& request) {
  const auto object = object_with_id(request.id);
  request = {object->address, object->flags,        object->bytes,
             object->bytes,   object->host_address, object->id};
}

struct MemoryInfo {
  u64 address;
  u32 id, flags;
  u64 bytes, map_bytes, host_address, padding[4];
};

void look_up(MemoryInfo& request) {
  const auto object = request.id != 0 ? object_with_id(request.id) : existing_at(request.address);
  request = {object->address, object->id,    object->flags,
             object->bytes,   object->bytes, object->host_address};
}

struct Import {
  u64 source, bytes, flags;
  u32 type, id;
};

void import(Import& request) {
  if (request.type != 3) reject("the import type {} is not simulated", request.type);
  require(request.bytes >= sizeof(int), EINVAL);
  const auto object = import_dma_buf(*user<int>(request.source), narrow_flags(request.flags));
  request.id = object->id;
  request.flags = object->flags;
}

struct UserMemory {
  int descriptor;
  u64 address, bytes, offset, host_address;
  u32 type, flags;
};

void map_user_memory(UserMemory& request) {
  if (request.type != 2) reject("the import type {} is not simulated", request.type);
  require(request.offset == 0, EINVAL);
  const auto object = import_host_memory(request.host_address, request.bytes, request.flags);
  request.address = object->address;
  request.flags = object->flags;
}

template <class Request>
void call(void (*handler)(Request&), void* arguments) {
  handler(*user<Request>(reinterpret_cast<u64>(arguments)));
}

class Kgsl final : public File {
  void ioctl(unsigned long request, void* arguments) override {
    switch (request) {
      case 0xc0180902: return call(get_property, arguments);
      case 0x400c0907: return call(wait_for, arguments);
      case 0xc0080913: return call(new_context, arguments);
      case 0x40040914: return call(end_context, arguments);
      case 0xc0300915: return call(map_user_memory, arguments);
      case 0xc00c0916: return call(read_timestamp, arguments);
      case 0x40080921: return call(release_at, arguments);
      case 0x40180932: return call(set_property, arguments);
      case 0xc0480936: return call(look_up, arguments);
      case 0xc0300945: return call(allocate, arguments);
      case 0x40200946: return call(release, arguments);
      case 0xc0300947: return call(describe, arguments);
      case 0xc0200948: return call(import, arguments);
      case 0xc040094a: return call(command, arguments);
      default: reject("unknown ioctl {:#x} on /dev/kgsl-3d0", request);
    }
  }

  Pages map(u64 offset, u64 bytes, int /*protection*/) override {
    const auto object = object_with_id(static_cast<u32>(offset / page_bytes));
    require(object->storage->pages().descriptor >= 0, EINVAL);
    require(bytes == object->bytes, ERANGE);
    return object->storage->pages();
  }
};

}  // namespace

std::shared_ptr<File> open_device(std::string_view path) {
  if (path == "/dev/kgsl-3d0") return std::make_shared<Kgsl>();
  return open_heap(path);
}

std::string redirect(std::string_view /*path*/) { return ""; }

}  // namespace simulator
