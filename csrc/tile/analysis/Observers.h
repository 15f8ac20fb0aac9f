// Proves that the elements of a tile past some bound never affect memory.
//
// A matmul loads row `i % M` so as to need no mask, and then stores only where `i < M`. Whatever
// was loaded for the rows past M is thrown away, so zeros will do as well.
#pragma once

#include "tile/analysis/AffineForms.h"

namespace despina::tile {

/// The elements whose index along `axis`, plus `excess`, is negative. `excess` names only scalars.
struct Limit {
  unsigned axis;
  Polynomial excess;

  bool operator==(const Limit &) const = default;
};

/// The inequality as a limit, if it is one.
std::optional<Limit> limitOf(const Inequality &inequality, unsigned rank);

/// Whether the elements of `tile` outside `limit` reach only stores that leave them out. If so,
/// adds what that rests on to `conditions`.
bool isUnobservedPast(mlir::Value tile, const Limit &limit, AffineForms &forms,
                      Conditions &conditions);

} // namespace despina::tile
