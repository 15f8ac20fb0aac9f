// Interval arithmetic, as the launcher and the address analysis both do it.
#pragma once

#include "support/LaunchProgram.h"

namespace despina {

/// Every signed integer of this width.
inline Interval anyInteger(unsigned bits) {
  int64_t greatest = static_cast<int64_t>((uint64_t{1} << (bits - 1)) - 1);
  return {-greatest - 1, greatest};
}

/// Bounds a binary step on signed integers of the given width. Dividing by zero has no specified
/// result, and is taken to give a quotient of zero.
Interval applyToIntervals(LaunchStep::Op op, Interval lhs, Interval rhs, unsigned bits);

} // namespace despina
