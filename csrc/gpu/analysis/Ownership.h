// Ownership: which thread touches an address, where the address alone decides it.
//
// Suppose that a tile of n pointers covers n consecutive elements. Then an address modulo n tells
// its place in the tile, and the layout tells the thread that has that place:
//
//   for start in range(0, N, 1024):        address 1030 is always element 6 of a tile,
//     store(p + start + iota(1024), ...)   so only one thread can ever store to it
//
// Two accesses with equal ownership need no barrier, since a thread's own accesses are in order.
#pragma once

#include "gpu/ir/Gpu.h"
#include "tile/analysis/AffineForms.h"

namespace despina::gpu {

class Ownerships {
public:
  /// Equal numbers mean equal ownership.
  using Id = unsigned;

  /// Nothing unless `op` is a plain load or store of such a tile.
  std::optional<Id> of(mlir::Operation *op);

  /// Whether it means the same in every iteration of `loop`.
  bool lastsThrough(Id id, mlir::Operation *loop) const;

private:
  struct Ownership {
    mlir::Value root;
    /// Counts elements from `root`, modulo the size of the tile.
    tile::Polynomial offset;
    Layout layout;

    bool operator==(const Ownership &) const = default;
  };

  Ownership derive(mlir::Value pointers);
  tile::Polynomial inTripCounts(const tile::Polynomial &polynomial);

  tile::GuardBuilder noGuards{false};
  tile::AffineForms forms{noGuards, tile::AffineForms::Precision::Low32Bits};
  llvm::SmallVector<Ownership, 0> known;
};

} // namespace despina::gpu
