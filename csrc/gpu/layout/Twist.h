// Twists: how a bit that leaves a thread's registers trades places with one that enters them.
//
// Say bit `a` is in the source's registers and the result's threads, and bit `b` the other way
// round. The elements with one value of `a ^ b` are half of what each thread sends, and half of
// what each receives, so they can travel on their own with no thread idle. Which registers those
// are depends on the thread, which costs a `select` for each register on each side.
#pragma once

#include "gpu/layout/Layout.h"

namespace despina::gpu {

/// Each maps a thread to register bits of the tile. Register `r` is swapped with `r ^ map(thread)`.
struct Twists {
  /// For the source before it is sent, and for the result once it has arrived.
  LinearMap sending;
  LinearMap receiving;
};

/// The register bits of `layout` that `other` has in registers too, and those that it has not.
LinearMap commonRegisters(const Layout &layout, const Layout &other);
LinearMap leavingRegisters(const Layout &layout, const Layout &other);

/// Whether each warp already holds, in `from`, all that it is to hold in `to`.
bool warpsHaveTheirShare(const Layout &from, const Layout &to);

} // namespace despina::gpu
