// Transfer: the cheapest instruction that moves a layout's registers to or from shared memory.
#pragma once

#include "gpu/layout/Layout.h"
#include "gpu/layout/Placement.h"

namespace despina::gpu {

struct Transfer {
  enum class Kind : uint8_t {
    Vector,          ///< ld.shared or st.shared
    Matrix,          ///< ldmatrix or stmatrix
    TransposedMatrix ///< the same, with .trans
  };

  Kind kind = Kind::Vector;
  /// The elements that one instruction moves for a thread, in operand order.
  LinearMap elements;
  /// From a lane to the element whose address it supplies.
  LinearMap addressed;
  /// Issue slots plus shared-memory cycles for one warp to move all its registers.
  unsigned cost = 0;
};

/// `offsets` maps each element to its place. `useMatrices` says whether the target has the matrix
/// instruction for this direction. `adjacent` names the element bits, if any, whose words should
/// come in consecutive registers, as a tensor-core instruction wants them. No thread's address
/// covers more than `widestBytes`.
Transfer planTransfer(const Layout &layout, const LinearMap &offsets, unsigned elementBytes,
                      bool useMatrices, const LinearMap &adjacent = {},
                      unsigned widestBytes = VectorBytes);

/// The most bytes that skew and padding leave together, and aligned.
unsigned widestVectorOf(const Placement &placement, unsigned elementBytes);

/// How many times longer than the least its shared-memory cycles are: 1 without bank conflicts.
unsigned conflictsOf(const Transfer &transfer, const LinearMap &offsets, unsigned elementBytes,
                     const Placement &placement);

/// The element bits that would have to fill a 16-byte chunk for `layout` to use an instruction of
/// that kind; fewer for a short vector, and none if the kind cannot apply.
LinearMap preferredChunk(const Layout &layout, Transfer::Kind kind, unsigned elementBytes);

/// The element bits that vary among the addresses of one shared-memory cycle, if `chunk` is
/// contiguous: those that must select different banks. The most important come first.
LinearMap concurrentBits(const Layout &layout, const LinearMap &chunk, unsigned elementBytes);

inline constexpr unsigned BankBytes = 4;
inline constexpr unsigned AllBanksBytes = 128;

} // namespace despina::gpu
