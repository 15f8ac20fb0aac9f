// Mappings: what Linux knows of the memory behind an address.
#pragma once

#include "runtime/launch/Launch.h"

namespace despina::runtime {

/// The C heap holds most small arrays. It is mapped once, and takes no system call to tell.
bool isInHeap(MemoryRange storage);

/// Whether the same bytes may also show at other addresses, as those of a mapped file can.
bool mayBeMappedTwice(MemoryRange storage);

} // namespace despina::runtime
