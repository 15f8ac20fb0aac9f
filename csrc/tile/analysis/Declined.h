// How a proof that a fast path is legal gives up. The exception never leaves this library.
#pragma once

namespace despina::tile {

struct Declined {
  /// For a remark, so in the user's terms.
  const char *reason;
};

inline void need(bool holds, const char *otherwise) {
  if (!holds)
    throw Declined{otherwise};
}

} // namespace despina::tile
