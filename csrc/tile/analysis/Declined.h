// How a proof that a fast path is legal gives up. The exception never leaves the compiler.
#pragma once

#include "support/Reasons.h"

namespace despina::tile {

struct Declined {
  const Reason *why;
};

inline void need(bool holds, const Reason &otherwise) {
  if (!holds)
    throw Declined{&otherwise};
}

} // namespace despina::tile
