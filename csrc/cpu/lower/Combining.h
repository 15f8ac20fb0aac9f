// Combining: a reduction or a scan as part of a nest.
//
// Along the lanes, a reduction keeps one partial result in each lane until its row ends, and a scan
// doubles its reach within each vector. Across them, both combine with the row before, in the
// result's buffer. A combiner need have no identity: the first element takes the place of one.
#pragma once

#include "cpu/lower/Building.h"
#include "cpu/lower/Lanes.h"

namespace despina::cpu::lower {

class Combining {
public:
  /// Belongs at the start of a row, whose narrowest vectors have `count` lanes.
  Combining(Emitter &emitter, mlir::Operation *op, unsigned laneCounter, unsigned count);

  /// Whether `op` is a reduction along the lanes, which gains from longer vectors.
  static bool reducesLanes(mlir::Operation *op, unsigned laneCounter);

  /// Takes in one vector. Gives the lanes of a scan's results; a reduction has none yet.
  Values absorb(Lanes &lanes);

  /// These surround a stretch of the row, from `start`, whose vectors have `longCount` lanes.
  void beginStretch(llvm::Value *start, unsigned longCount);
  void endStretch();

  /// `row` is at the row's counters.
  void endRow(Lanes &row);

private:
  using Variables = llvm::SmallVector<Variable, 2>;

  Variables makeVariables(unsigned lanes);
  Values combine(const Values &left, const Values &right);
  /// Combines `before` with `next` unless `isFirst`.
  Values follow(llvm::Value *isFirst, const Values &before, const Values &next);
  void accumulate(const Variables &totals, llvm::Value *isFirst, const Values &next,
                  llvm::Value *active);
  Values fold(Values vectors, unsigned lanes);
  Values scanLanes(Lanes &lanes, Values vectors);
  Values combineRows(Lanes &lanes, const Values &vectors);
  Position resultPosition() const;

  Emitter &emitter;
  llvm::IRBuilder<> &builder;
  mlir::Operation *op;
  unsigned axis;
  /// The counter of that axis.
  unsigned counter;
  bool isAlongLanes;
  unsigned count;
  /// A reduction's partial results, or a scan's last prefix.
  Variables carried;
  Variables stretchTotals;
  llvm::Value *stretchStart = nullptr;
};

/// The axis of a reduction or a scan.
unsigned combinedAxis(mlir::Operation *op);

} // namespace despina::cpu::lower
