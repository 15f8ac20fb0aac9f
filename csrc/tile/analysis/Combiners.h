// What the combiner of a reduction or a scan may hold. This header names no MLIR header.
#pragma once

#include "tile/Builder.h"

namespace despina::tile {

/// What in `block` needs all of a program's threads, such as "a tile"; null if nothing does. Each
/// thread runs a combiner on its own, and as often as it likes.
const char *collectiveWorkIn(Builder::Block block);

} // namespace despina::tile
