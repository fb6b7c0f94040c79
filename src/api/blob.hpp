#pragma once

#include <frit/blob.hpp>

namespace frit::api {

/// Refuses, for the function `name`, a tensor that would reach outside a buffer of `bytes`.
void require_within(std::string_view name, const Shape& shape, DType dtype,
                    const BlobOptions& options, std::int64_t bytes);

}  // namespace frit::api
