// DenseScratch: an op's scratch as a tile in row-major order, with no room for padding.
//
// If the tile is larger than the scratch, the scratch is a window that moves along it. An access is
// made only for the windows that its coordinates can reach, which is usually one.
#pragma once

#include "gpu/emit/Accesses.h"
#include "gpu/emit/ScratchArrays.h"

namespace despina::gpu {

/// An `i32`, and its bounds over the threads for which it matters.
struct Coordinate {
  llvm::Value *value;
  int64_t least, most;
};
using Coordinates = llvm::SmallVector<Coordinate, 4>;

/// The coordinates of the element in one of this thread's registers.
Coordinates coordinatesOf(Emitter &emitter, mlir::Value tile, unsigned index);

/// A thread's vectors along the last axis, but for those that are
/// padding in every thread.
llvm::SmallVector<RegisterGroup> rowVectors(mlir::Value tile);

class DenseScratch {
public:
  /// Where a vector starts, in a tile of `axes`.
  struct Place {
    Axes axes;
    Coordinates at;
    llvm::Value *enabled;
  };
  struct Write {
    Place place;
    Registers values;
  };
  /// Fills these registers of the op's result, in memory order.
  struct Read {
    Place place;
    RegisterGroup registers;
  };

  /// `held` is a tile with as many real elements as pass through.
  DenseScratch(Emitter &emitter, mlir::Operation *op, mlir::Value held);

  /// Each moves the real elements of a tile. The two may differ in shape, as a reshape's do.
  std::vector<Write> writesOf(mlir::Value tile);
  std::vector<Read> readsOf(mlir::Value tile);

  /// Makes the writes, waits and makes the reads. A register that none of them fills is zero.
  Registers pass(llvm::ArrayRef<Write> writes, llvm::ArrayRef<Read> reads);

private:
  /// Nothing if no thread's vector lies in the window that starts at `start`.
  std::optional<ptx::Access> accessTo(const Place &place, unsigned count, int64_t start);

  Emitter &emitter;
  ScratchArrays scratch;
  mlir::Value result;
  int64_t elements, window;
};

} // namespace despina::gpu
