// Mappings: what Linux knows of the memory behind an address.
#pragma once

#include "runtime/launch/Launch.h"

namespace despina::runtime {

/// Whether the same bytes may also show at other addresses, as those of a mapped file can.
bool mayBeMappedTwice(MemoryRange storage);

} // namespace despina::runtime
