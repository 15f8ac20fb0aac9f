// Finds masks that, like `i < n`, are true up to some element of a run and false from there on.
#pragma once

#include "tile/analysis/FactAnalysis.h"

namespace despina::tile {

/// The longest aligned runs along `axis` in each of which no true element follows a false one.
int64_t prefixRun(mlir::Value mask, unsigned axis, const FactAnalysis &facts);

} // namespace despina::tile
