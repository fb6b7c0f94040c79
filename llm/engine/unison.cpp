#include "engine/unison.hpp"

#include <algorithm>
#include <frit/distributed.hpp>

#include "refuse.hpp"

namespace frit::llm {

void require_same_tokens(const Tokens& tokens) {
  const std::string_view bytes(reinterpret_cast<const char*>(tokens.data()),
                               tokens.size() * sizeof(Token));
  const std::vector<std::uint64_t> own{std::hash<std::string_view>()(bytes)};
  const auto all =
      distributed::all_gather(tensor(own, Device("reference"))).to_vector<std::uint64_t>();
  const auto other = std::ranges::find_if(all, [&](std::uint64_t one) { return one != all[0]; });
  if (other != all.end())
    refuse("the model is split, but rank {} has another prompt than rank 0", other - all.begin());
}

}  // namespace frit::llm
