// The rewrites behind `despina check` and `despina profile`. Each makes another kernel of the
// frontend's, which any back end compiles as usual. This header names no MLIR header.
#pragma once

#include "tile/Module.h"

#include <map>
#include <set>

namespace despina::tile {

struct CheckedAccess {
  std::string kind;
  /// The parameters that it may go through. Its offset is counted from the first.
  std::vector<unsigned> parameters;
  unsigned elementBytes = 0;
  std::vector<SourcePosition> where;
};

/// A record of an overrun has its offset in bytes in this many low bits, and its program's number,
/// or else the largest that fits, in the others.
inline constexpr unsigned OverrunOffsetBits = 40;

/// Skips and records the elements that leave their tensor, for each access through a suspect.
///
/// The kernel gains a pointer to 64-bit words: a spare one, the least record of each access that is
/// returned, and one that is cleared if a record may be missing. All but the first must start with
/// every bit set. For each parameter in `levels`, it then gains 64-bit integers: the first address,
/// the bytes from there to the end, and at each level a period and its bytes that are in bounds.
/// If they `areAligned`, each is a multiple of 16, and so a vector needs only one check.
std::vector<CheckedAccess> checkBounds(Module &module, const std::map<unsigned, unsigned> &levels,
                                       const std::set<unsigned> &suspects, bool areAligned);

/// The counters of `countWork` start with those for dots of 8, 16, 32 and 64 bits, and of TF32.
inline constexpr unsigned DotCounters = 5;

/// The kernel gains a pointer to 64-bit counters: the flops of dots, and then for each parameter
/// the bytes that are loaded, and stored, through it. Masked elements count too.
void countWork(Module &module);

/// Asks the back end to tell the returned lines apart: see LineTable.h. With `hasClocks`, which is
/// for a GPU, the kernel gains a pointer to the words that support/LineClocks.h lays out.
std::vector<SourcePosition> markLines(Module &module, bool hasClocks);

} // namespace despina::tile
