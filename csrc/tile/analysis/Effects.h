// Effects: which of a kernel's pointer parameters an op may read or write.
#pragma once

#include "tile/ir/Tile.h"

#include <set>

namespace despina::tile {

class GuardBuilder;

/// The tensors that a pointer may address.
struct Targets {
  std::set<unsigned> parameters;
  /// It was loaded from memory or made from an integer, so it may address anything.
  bool unknown = false;

  bool empty() const { return parameters.empty() && !unknown; }
  void merge(const Targets &other);
  bool operator==(const Targets &) const = default;
};

struct Effects {
  Targets reads;
  Targets writes;
  /// It orders this program against others, so no access may move across it: an atomic that is
  /// not relaxed, a volatile load, a barrier, or impure inline PTX.
  bool synchronizes = false;
};

/// Follows a pointer back through arithmetic, loops and conditionals. An op of another dialect
/// passes on the targets of all its pointer operands.
Targets targetsOf(mlir::Value pointers);

/// Answers as `targetsOf` does, but follows a long chain of pointers only once for all the accesses
/// along it. No pointer may be rewritten while it lives.
class TargetFinder {
public:
  Targets of(mlir::Value pointers);

private:
  llvm::DenseMap<mlir::Value, Targets> known;
};

/// The effects of `op` and everything nested in it. An op of another dialect that has pointer
/// operands and a read or write memory effect does that to their targets.
Effects effectsOf(mlir::Operation *op);
Effects effectsOf(mlir::Operation *op, TargetFinder &finder);

/// Whether two sets of targets may share a byte. If only an overlap of different parameters could
/// make them, and `guards` allows, has the launcher rule that out and answers no.
bool mayOverlap(const Targets &first, const Targets &second, GuardBuilder &guards);

} // namespace despina::tile
