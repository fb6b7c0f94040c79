#include "page.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "text.hpp"

namespace frit::program {
namespace {

constexpr std::string_view page_template =
#include "page_template.inc"
    ;

/// An element that a browser never runs. With no `<` in it, no name can end it.
std::string data_element(const std::string& id, const nlohmann::json& data) {
  std::string element = fmt::format(R"(<script type="application/json" id="{}">)", id);
  for (const char letter : data.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {
    if (letter == '<') {
      element += "\\u003c";
    } else {
      element += letter;
    }
  }
  return element + "</script>\n";
}

/// `listed` is null for a kernel of a plan that compiling its graph again did not give.
nlohmann::json kernel_entry(const diagnostics::Kernel& kernel,
                            const diagnostics::ListedKernel* listed) {
  nlohmann::json entry{{"name", kernel.name},           {"nodes", kernel.origins},
                       {"flops", kernel.flops},         {"bytes", kernel.bytes},
                       {"producers", kernel.producers}, {"seconds", kernel.seconds}};
  if (listed != nullptr)
    entry.update({{"ir", listed->ir}, {"code", listed->code}, {"live", listed->live_bytes}});
  return entry;
}

nlohmann::json kernel_entries(const diagnostics::Listing& listing, const Benchmark* benchmark) {
  nlohmann::json entries = nlohmann::json::array();
  if (benchmark == nullptr) {
    for (const diagnostics::ListedKernel& listed : listing.kernels)
      entries.push_back(kernel_entry(listed.kernel, &listed));
    return entries;
  }
  for (const diagnostics::Kernel& kernel : benchmark->timing.kernels) {
    const auto position = static_cast<std::size_t>(kernel.position);
    const bool is_listed =
        position < listing.kernels.size() && listing.kernels[position].kernel.name == kernel.name;
    entries.push_back(kernel_entry(kernel, is_listed ? &listing.kernels[position] : nullptr));
  }
  return entries;
}

std::vector<std::string> port_lines(const std::vector<Port>& ports) {
  std::vector<std::string> lines;
  for (const Port& port : ports) lines.push_back(printable(port.name) + " " + describe(port));
  return lines;
}

}  // namespace

std::string to_page(const std::vector<std::string>& operands, const Model& model,
                    const diagnostics::Listing& listing, const Benchmark* benchmark,
                    const std::optional<diagnostics::Roofline>& roofline) {
  std::string title = std::filesystem::path(operands.at(0)).filename();
  for (std::size_t i = 1; i < operands.size(); ++i) title += " " + operands[i];
  nlohmann::json report{{"title", title},
                        {"target", listing.target},
                        {"inputs", port_lines(model.inputs())},
                        {"outputs", port_lines(model.outputs())},
                        {"assemblyRefusal", listing.assembly_refusal},
                        {"kernels", kernel_entries(listing, benchmark)}};
  if (benchmark != nullptr) {
    report["timing"] = {{"device", benchmark->device},
                        {"median", benchmark->median_seconds},
                        {"p99", benchmark->p99_seconds}};
  }
  if (roofline)
    report["roof"] = {{"flops", roofline->flops_per_second}, {"bytes", roofline->bytes_per_second}};
  std::string data = data_element("report", report);
  // Each by itself, so that the page reads only the one that it shows.
  for (std::size_t i = 0; i < listing.codes.size(); ++i) {
    const diagnostics::Code& code = listing.codes[i];
    data += data_element(fmt::format("code-{}", i),
                         {{"source", code.source}, {"assembly", code.assembly}});
  }
  constexpr std::string_view place = "<!-- data -->";
  std::string page(page_template);
  return page.replace(page.find(place), place.size(), data);
}

}  // namespace frit::program
