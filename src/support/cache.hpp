#pragma once

#include <functional>
#include <string>

#include "support/hash.hpp"

namespace frit {

/// The bytes stored under `key` in the user's cache folder, or else those that `make` returns,
/// which are then stored. A damaged entry is a miss, and a folder that cannot be used is no error.
std::string cached(const Digest& key, const std::function<std::string()>& make);

}  // namespace frit
