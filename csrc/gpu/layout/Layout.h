// Layout: which element of a tile each register of each thread holds.
//
//   element = registers(r) ^ lanes(lane) ^ warps(warp)
//
// Take the 16x8 accumulator of mma.sync. Lane l holds columns 2(l%4) and 2(l%4)+1 of rows l/4 and
// l/4+8. Columns are bits 0 to 2 of an element's number and rows are bits 3 to 6, so that is
//
//   registers [1, 64]    lanes [2, 4, 8, 16, 32]
//
// Blocked, accumulator and operand layouts differ only in these numbers. Three invariants keep
// the code that uses them short:
//
// - Each image is a single bit or zero, and each bit of the tile is the image of exactly one
//   input bit. A lane or warp bit whose image is zero holds copies, which are always equal.
// - No register image is zero: a thread never holds an element twice.
// - Register images ascend. Layouts that differ only in register order are therefore equal, and
//   an instruction finds its operands with `registerOf`.
#pragma once

#include "gpu/layout/Axes.h"

namespace despina::gpu {

inline constexpr unsigned LaneBits = 5;
inline constexpr unsigned WarpSize = 1U << LaneBits;
/// The most that one thread moves with one instruction.
inline constexpr unsigned VectorBytes = 16;

class Layout {
public:
  Layout() = default;
  /// Registers take every one of the tile's `bits` that `lanes` and `warps` leave.
  Layout(unsigned bits, LinearMap lanes, LinearMap warps);

  /// Deals the elements out in the order of `memory`: up to `vector` to each lane, then across
  /// lanes, across warps, and round again. `vector` shrinks, as far as `shortest`, rather than
  /// leave threads idle.
  static Layout blocked(const LinearMap &memory, uint32_t vector, unsigned numWarps,
                        uint32_t shortest = 1);

  const LinearMap &registers() const { return registerMap; }
  const LinearMap &lanes() const { return laneMap; }
  const LinearMap &warps() const { return warpMap; }
  /// From a thread's index in the program to the element in its first register.
  LinearMap threads() const { return laneMap.joined(warpMap); }

  unsigned numRegisters() const { return registerMap.size(); }
  unsigned numWarps() const { return warpMap.size(); }
  /// The number of bits in an element's number.
  unsigned bits() const;
  /// Whether some element is held by more than one thread.
  bool hasCopies() const { return threads().ignoredMask() != 0; }

  /// The register that holds `element`, in whichever thread has it.
  unsigned registerOf(uint32_t element) const;

  /// The layout in which each thread holds the images of its elements under `map`, which may
  /// permute or drop bits.
  Layout through(const LinearMap &map) const;

  bool operator==(const Layout &) const = default;

private:
  LinearMap registerMap;
  LinearMap laneMap;
  LinearMap warpMap;
};

inline llvm::hash_code hash_value(const Layout &layout) { // NOLINT(readability-identifier-naming)
  return llvm::hash_combine(layout.registers(), layout.lanes(), layout.warps());
}

} // namespace despina::gpu
