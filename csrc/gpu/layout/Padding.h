// Padding: the elements that fill a tile's extents up to powers of two.
//
// A layout is linear over GF(2), so it cannot describe 96 columns. It describes 128, of which the
// last 32 are padding and hold arbitrary values. Types keep their logical shapes, so each op that
// could let padding be seen knows where it is:
//
//   accesses, gathers, reshapes, histograms, prints, assertions   leave it out as they are emitted
//   reductions, scans, dots                                       are rewritten by PadTiles
//
// What is padding in every thread need not be computed, held or moved at all.
#pragma once

#include "gpu/layout/Layout.h"

namespace despina::gpu {

bool isPadding(const Axes &axes, uint32_t element);

/// A tensor-core instruction owns whole groups of this many rows and columns, padding included.
inline constexpr uint32_t IdleGranule = 16;

/// Whether `element` is padding that no instruction needs. A register whose first element is idle
/// holds only such elements, in every thread, and is never written, read or carried.
bool isIdle(const Axes &axes, uint32_t element);

/// How many of a thread's registers are not idle.
unsigned registersInUse(const Layout &layout, const Axes &axes);

/// Whether a reshape between these shapes gives each element the number that it had. From 6x4 to
/// 24 it does; from 4x6 to 24, the padding of each row would have to be squeezed out.
bool keepsNumbering(llvm::ArrayRef<int64_t> from, llvm::ArrayRef<int64_t> to);

} // namespace despina::gpu
