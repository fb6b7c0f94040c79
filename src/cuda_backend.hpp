#pragma once

#include "backend.hpp"

namespace frit {

const Backend& cuda_backend();

}  // namespace frit
