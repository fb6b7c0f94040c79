#pragma once

#include "ops/checks.hpp"
#include "ops/contractions.hpp"
#include "ops/indexing.hpp"
#include "ops/math.hpp"
#include "ops/random.hpp"
#include "ops/reductions.hpp"
#include "ops/sorting.hpp"
#include "ops/views.hpp"
#include "ops/windows.hpp"
