// ProveIndices: drop the check on an index into a tile where it cannot fail.
//
//   for i in range(16): assert i <u 16  ==>  for i in range(16): assert true
//
// Most indices are computed from constants and loops, and an assertion would stop pipelining.
//
// This header names no MLIR header, since the frontend runs the pass.
#pragma once

#include "tile/Module.h"

namespace despina::tile {

void proveIndices(Module &module);

} // namespace despina::tile
