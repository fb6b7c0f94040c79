#include "backends/amd/metadata.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"

namespace frit::device::amd {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse_bad_metadata() { refuse("the code object's metadata is damaged"); }

/// The library's parser recurses, so it must be stopped before deep nesting overflows the stack.
class DepthLimit final : public Json::json_sax_t {
 public:
  bool start_object(std::size_t /*size*/) override { return ++depth_ <= deepest; }
  bool start_array(std::size_t /*size*/) override { return ++depth_ <= deepest; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(Json::number_integer_t /*value*/) override { return true; }
  bool number_unsigned(Json::number_unsigned_t /*value*/) override { return true; }
  bool number_float(Json::number_float_t /*value*/, const std::string& /*text*/) override {
    return true;
  }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }
  bool key(std::string& /*value*/) override { return true; }

 private:
  static constexpr int deepest = 32;
  int depth_ = 0;
};

std::int64_t size_at(const Json& map, const char* key) {
  const Json& value = map.at(key);
  if (!value.is_number_integer() || value.get<std::int64_t>() < 0) refuse_bad_metadata();
  return value.get<std::int64_t>();
}

const Json::array_t& list_at(const Json& map, const char* key) {
  static const Json::array_t absent;
  return map.contains(key) ? map[key].get_ref<const Json::array_t&>() : absent;
}

KernelInfo read_kernel(const Json& map) {
  KernelInfo kernel{.name = map.at(".name").get<std::string>(),
                    .most_threads = size_at(map, ".max_flat_workgroup_size")};
  for (const Json& argument : list_at(map, ".args")) {
    kernel.arguments.push_back({argument.at(".value_kind").get<std::string>(),
                                size_at(argument, ".offset"), size_at(argument, ".size")});
  }
  return kernel;
}

}  // namespace

Metadata read_metadata(std::string_view note) {
  DepthLimit limit;
  if (!Json::sax_parse(note, &limit, Json::input_format_t::msgpack)) refuse_bad_metadata();
  try {
    const Json map = Json::from_msgpack(note);
    auto triple = map.at("amdhsa.target").get<std::string>();  // amdgcn-amd-amdhsa--gfx90a:xnack-
    triple.erase(0, triple.find("gfx"));
    Metadata metadata{triple.substr(0, triple.find(':'))};
    for (const Json& kernel : list_at(map, "amdhsa.kernels"))
      metadata.kernels.push_back(read_kernel(kernel));
    return metadata;
  } catch (const Json::exception&) {
    refuse_bad_metadata();
  }
}

}  // namespace frit::device::amd
