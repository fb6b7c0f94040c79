#include "plan/contents.hpp"
#include "interpret/machine.hpp"

#include <algorithm>
#include <cmath>

#include "plan/records.hpp"
#include "plan/sections.hpp"
#include "support/error.hpp"

namespace frit::plan {
namespace {

/// Where a constant of the graph is: in a buffer that unpacking yields, or else stored as it is.
using Source = std::pair<int, std::optional<ir::Array>>;

/// Whether an unpacked constant is the original, up to the rounding that packing did.
bool restores(const ir::Array& unpacked, const ir::Array& original,
              std::optional<DType> precision) {
  if (!unpacked.data) return false;
  if (view_of(unpacked) == view_of(original)) return true;
  if (!is_float(original.dtype)) return false;
  const DType narrowest = size_of(precision.value_or(f64)) < size_of(original.dtype)
                              ? precision.value_or(f64)
                              : original.dtype;
  const double rounding = narrowest == bf16  ? 0x1p-8
                          : narrowest == f16 ? 0x1p-11
                          : narrowest == f32 ? 0x1p-21
                                             : 0x1p-50;
  double largest = 0;
  double worst = 0;
  for (int64_t position = 0, size = original.size(); position < size; ++position) {
    const double wanted = original.get(position).real;
    const double error = std::abs(unpacked.get(position).real - wanted);
    if (!std::isfinite(error)) return false;
    largest = std::max(largest, std::abs(wanted));
    worst = std::max(worst, error);
  }
  return worst <= rounding * largest;
}

/// The buffers of all the lists of launches, one list's after another's.
std::vector<ir::Array> unpack_all(const std::vector<Unpacking>& unpackings, const ir::Array& block,
                                  const MapRunner& run_map) {
  std::vector<ir::Array> all;
  for (const Unpacking& unpacking : unpackings)
    std::ranges::move(unpack(unpacking, block, run_map), std::back_inserter(all));
  return all;
}

/// Packs the weights of all lists into one block, each once, and points the launches at it.
std::vector<Unpacking> pack_together(Plan& code, const MapRunner& run_map) {
  std::vector<Unpacking> unpackings;
  std::map<Digest, int64_t> offsets;
  std::vector<std::vector<int64_t>> firsts;  // by list and piece: where it goes, or -1 for a repeat
  int64_t bytes = 0;
  for (Plan& list : lists_of(code)) {
    Unpacking& unpacking = unpackings.emplace_back(invert_packing(list.packing));
    const std::vector<Digest> keys = keys_of(list.packing);
    std::map<int64_t, int64_t> moved;
    firsts.emplace_back();
    for (int p = 0; p < count(keys); ++p) {
      const auto [entry, is_new] = offsets.emplace(keys[p], bytes);
      moved[list.packing.pieces[p].offset] = entry->second;
      firsts.back().push_back(is_new ? bytes : -1);
      if (is_new) bytes += list.packing.pieces[p].bytes;
    }
    // Any offset serves for a weight with no elements.
    for (int64_t& offset : unpacking.offsets) offset = offset < 0 ? offset : moved[offset];
    for (device::Launch& launch : list.launches) {
      for (device::Word& word : launch.arguments) {
        if (word.slot == weights_slot) word.offset = moved[word.offset];
      }
    }
  }
  code.weights = ir::Array::allocate(u8, {bytes});
  for (int l = 0; l < count(firsts); ++l) {
    std::vector<std::byte*> destinations;
    for (const int64_t offset : firsts[l])
      destinations.push_back(offset < 0 ? nullptr : code.weights.writable() + offset);
    pack(lists_of(code)[l].packing, destinations, run_map);
  }
  return unpackings;
}

/// The first comes before the sources, where format 1 has its only one.
void transfer_packing(Archive& archive, std::vector<Unpacking>& unpackings,
                      std::vector<Source>& sources) {
  if (archive.reading()) unpackings.resize(1);
  archive(unpackings[0], sources);
  if (!archive.goes_on()) return;
  unpackings.resize(1 + archive.length(unpackings.size() - 1));
  for (int u = 1; u < count(unpackings); ++u) archive(unpackings[u]);
}

std::vector<Source> find_sources(const std::vector<ir::Array>& constants,
                                 const std::vector<Unpacking>& unpackings, const ir::Array& block,
                                 std::optional<DType> precision, const MapRunner& run_map) {
  ir::Buffers buffers;
  for (const Unpacking& unpacking : unpackings)
    buffers.insert(buffers.end(), unpacking.buffers.begin(), unpacking.buffers.end());
  const std::vector<ir::Array> unpacked = unpack_all(unpackings, block, run_map);
  std::multimap<const std::byte*, int> by_address;
  for (int b = 0; b < count(buffers); ++b) by_address.emplace(buffers[b].data.data.get(), b);
  std::vector<Source> sources;
  for (const ir::Array& constant : constants) {
    Source& source = sources.emplace_back(-1, constant);
    for (auto [entry, end] = by_address.equal_range(constant.data.get());
         entry != end && source.second; ++entry) {
      const ir::Array& candidate = unpacked[entry->second];
      if (candidate.dtype == constant.dtype && candidate.shape == constant.shape &&
          restores(candidate, constant, precision))
        source = {entry->second, std::nullopt};
    }
  }
  return sources;
}

template <class Transfer>
ir::Array written(const Transfer& fill) {
  Archive archive;
  fill(archive);
  return bytes_of(archive.take_bytes());
}

const ir::Array& section(const Sections& sections, const std::string& name) {
  const auto found = sections.find(name);
  if (found == sections.end()) refuse("it lacks the section '{}'", name);
  return found->second;
}

ir::Graph read_graph(const Sections& sections, std::vector<ir::Array> constants) {
  ir::Graph graph;
  Archive archive(section(sections, "graph"));
  transfer_graph(archive, graph, constants);
  return graph;
}

ir::Graph read_complete_graph(const Sections& sections) {
  std::vector<Unpacking> unpackings;
  std::vector<Source> sources;
  Archive archive(section(sections, "packing"));
  transfer_packing(archive, unpackings, sources);
  // Only the interpreter checks the indices of a map, and these come from a file.
  const std::vector<ir::Array> unpacked =
      unpack_all(unpackings, section(sections, "weights"),
                 [](const auto&... arguments) { interpret::run_map(arguments...); });
  std::vector<ir::Array> constants;
  for (const auto& [buffer, stored] : sources) {
    Archive::require(stored || (buffer >= 0 && buffer < count(unpacked) && unpacked[buffer].data));
    constants.push_back(stored ? *stored : unpacked[buffer]);
  }
  return read_graph(sections, std::move(constants));
}

void check_interface(const Contents& contents) {
  const ir::Graph& graph = contents.graph;
  Archive::require(contents.inputs.size() == graph.inputs.size() &&
                   contents.outputs.size() <= graph.outputs.size() &&
                   contents.layouts.size() == graph.inputs.size() + graph.outputs.size());
  for (int i = 0; i < count(graph.inputs); ++i) {
    const Contents::Input& input = contents.inputs[i];
    Archive::require(input.updated_by < count(graph.outputs));
    Archive::require(!input.state || (input.state->dtype == graph.inputs[i]->dtype &&
                                      ir::to_shape(input.state->shape) == graph.inputs[i]->shape));
  }
}

Contents read_contents(const ir::Array& file) {
  const Sections sections = split_sections(file);
  Contents contents;
  Archive interface(section(sections, "interface"));
  transfer_interface(interface, contents);
  contents.graph = read_graph(sections, {});
  check_interface(contents);
  contents.complete_graph = [sections] { return read_complete_graph(sections); };
  if (sections.contains("test")) Archive(section(sections, "test"))(contents.test.emplace());
  Archive code(section(sections, "code"));
  int revision = 0;
  code(revision);
  if (revision != code_revision) return contents;
  code(contents.code.emplace());
  contents.code->weights = section(sections, "weights");
  return contents;
}

}  // namespace

Encoded encode(Contents contents, const MapRunner& run_map) {
  Plan code = contents.code.value_or(Plan());
  std::vector<Unpacking> unpackings = pack_together(code, run_map);
  std::vector<ir::Array> constants;
  Sections sections{{"weights", code.weights}};
  sections["interface"] = written([&](Archive& archive) { transfer_interface(archive, contents); });
  sections["graph"] =
      written([&](Archive& archive) { transfer_graph(archive, contents.graph, constants); });
  std::vector<Source> sources =
      find_sources(constants, unpackings, code.weights, contents.options.precision, run_map);
  sections["packing"] =
      written([&](Archive& archive) { transfer_packing(archive, unpackings, sources); });
  int revision = code_revision;
  sections["code"] = written([&](Archive& archive) { archive(revision, code); });
  if (contents.test) sections["test"] = written([&](Archive& archive) { archive(*contents.test); });
  return join_sections(sections);
}

Contents decode(const std::shared_ptr<const std::byte>& bytes, std::size_t size,
                const std::string& what) {
  try {
    return read_contents({u8, {static_cast<int64_t>(size)}, bytes});
  } catch (const OutOfMemory&) {
    throw;
  } catch (const InputError& error) {
    refuse("cannot load the plan {}: {}", what, error.what());
  } catch (const Error&) {
    refuse("cannot load the plan {}: its contents are malformed", what);
  }
}

}  // namespace frit::plan
