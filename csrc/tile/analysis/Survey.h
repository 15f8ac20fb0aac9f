// Survey: what the runtime and the tools ask about a whole kernel. This header names no MLIR
// header.
#pragma once

#include "tile/Module.h"

#include <map>

namespace despina::tile {

bool holdsInlinePtx(const Module &module);

/// The fewest fraction bits to which the kernel rounds a float, in a conversion or as the operand
/// of a TF32 dot. Zero if it has neither.
unsigned fewestFractionBits(const Module &module);

/// For each line of `module.print()` on which an op starts, counted from 1, where the op came from.
std::map<unsigned, SourcePosition> sourcesOfLines(const Module &module);

} // namespace despina::tile
