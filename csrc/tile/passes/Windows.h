// Windows: raise a load whose place or bounds the launcher cannot know, as in a ragged batch.
//
//   load %a + (start + i) * s + j  mask 64 * t + i < length
//     ==>  read (address of element 0)[0, 0] extents [clamp(length - 64 * t, 0, 64), 64]
//
// The box starts at the tile's own first element, whose address and bounds the kernel computes with
// the program's own arithmetic. So no guard has to bound a loaded value.
//
// The other elements' addresses may be known only modulo 2^32, since offsets wrap. That is enough.
// Each bound leaves a prefix of its axis, so the first element is read whenever any is, and two
// elements of a tensor that is not large are never nearly 2^32 apart: see LargeTensors.h.
#pragma once

#include "tile/analysis/AffineForms.h"

namespace despina::tile {

class FactAnalysis;

/// Builds the box just before `load`, and adds what it rests on to `conditions`. Throws Declined.
ReadOp raiseAsWindow(LoadOp load, const FactAnalysis &facts, GuardBuilder &guards,
                     Conditions &conditions);

/// Whether a scalar in a mask may be false for a whole launch. An operand that is switched off in
/// that way is often empty, and would then fail every guard.
bool mayBeOffForLaunch(mlir::Value flag);

} // namespace despina::tile
