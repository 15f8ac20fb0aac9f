// WidenAddresses: compute addresses in 64 bits, for a launch with a tensor past 2^31 elements.
//
//   offset(%p, %row * %pitch + %h % %n)  ==>  offset(%p, ext(%row) * ext(%pitch) + ext(%h % %n))
//
// It follows an address back through `+`, `-`, `*`, selects, minima and maxima, shape ops, loops
// and conditionals, and stops at anything else. What it passes gets a 64-bit twin, so other users
// keep the value that wraps. Comparisons are widened in place, if they make
//
// - an access's mask, or
// - the condition of a branch, a loop, an assertion or a choice between addresses, and compare
//   something that is computed from a widened offset, or order something against a 64-bit value.
//
// The IR knows neither signedness nor which casts the user wrote, so the frontend leaves marks:
// `tile.hint` ops with one of the attributes below.
//
// This header names no MLIR header, since the frontend runs the pass.
//
// Requires: the frontend's IR.
// Ensures:  no mark is left.
#pragma once

#include "tile/Builder.h"

namespace despina::tile {

/// Widening stops here: the marked value is taken as it is.
inline constexpr std::string_view SealedMark = "tile.sealed";
/// The marked `i64` is widened for all its users, and so is an address made from its truncation.
inline constexpr std::string_view ExactMark = "tile.exact";

/// False if widening is sure to leave `value` as it is. Its kernel may be unfinished.
bool mayBeWidened(Builder::Value value);

void widenAddresses(Module &module);

} // namespace despina::tile
