// Lanes: the values of tiles at one point of a loop nest, each computed once and on demand.
//
// What is the same in every lane stays a scalar.
#pragma once

#include "cpu/lower/Emitter.h"

namespace despina::cpu::lower {

class Lanes {
public:
  /// Single elements, at these `i64` values of the counters.
  Lanes(Emitter &emitter, llvm::ArrayRef<llvm::Value *> counters)
      : emitter(emitter), counters(counters) {}

  /// Vectors of `count` elements, from these values of the counters on along `laneCounter`. If the
  /// tile ends within them, `active` says which lanes are in it; the others hold anything.
  Lanes(Emitter &emitter, llvm::ArrayRef<llvm::Value *> counters, unsigned laneCounter,
        unsigned count, llvm::Value *active = nullptr)
      : emitter(emitter), counters(counters), laneCounter(laneCounter), count(count),
        active(active) {}

  llvm::Value *at(const Element &element);
  /// The lanes of a tile that the nest spans.
  llvm::Value *of(mlir::Value tile) { return spread(at({tile, spanning(shapeOf(tile))})); }
  void bind(const Element &element, llvm::Value *bits) { known[element] = bits; }

  /// Computes an element-wise op, a join or a gather, whether or not its result is recomputed.
  llvm::Value *compute(mlir::Operation *op, const Position &position);

  /// These go straight to the buffer of a held tile.
  llvm::Value *read(const Element &element);
  void write(const Element &element, llvm::Value *bits);

  llvm::Value *spread(llvm::Value *bits) const;
  /// The `i64` value of `index` in the first lane.
  llvm::Value *first(const Index &index) const;

  Emitter &emitter;
  Values counters;
  unsigned laneCounter = 0;
  /// Zero for single elements.
  unsigned count = 0;
  llvm::Value *active = nullptr;

private:
  int64_t laneStep(const Index &index) const { return count ? index.stepAlong(laneCounter) : 0; }
  /// The `i32` value of `index` in each lane.
  llvm::Value *each(const Index &index) const;
  llvm::Value *gather(tile::GatherOp op, const Position &position);
  llvm::Value *swap(tile::GatherOp op, const Position &position, int64_t mask);
  llvm::Value *readScattered(mlir::Value tile, llvm::Value *addresses);
  llvm::Value *fromMemory(mlir::Value tile, llvm::Value *bits) const;

  std::map<Element, llvm::Value *, ElementOrder> known;
};

} // namespace despina::cpu::lower
