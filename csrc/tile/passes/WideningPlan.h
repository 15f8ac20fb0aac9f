// WideningPlan: which integers of a kernel are offsets into a large tensor, and which bound them.
//
// An offset is followed back from the address through arithmetic, casts, selects, shape ops, sums,
// loops and conditionals. What it passes, and might wrap, needs a 64-bit *twin*.
//
// A hash is meant to wrap, even on its way to an address, and the search stops at one:
//
//   key * mul % n       What is *mixed* is made small, so it needs no large tensor to be right
//   abs(i * 747796405)  A tile or data times a huge odd constant is cut down in any way
//   h ^ (h << 13)       Two wide values meet in an exclusive or
//
// Arithmetic is mixed if it may wrap, is part of no offset that reaches a large tensor whole, and
// works on loaded data or has a factor that may be odd. What is both divided and reduced, as in
// `flat // cols` and `flat % cols`, is an index.
//
// A comparison in a mask or a condition takes twins if it is about an offset:
//
//   offset + 3 < n      It has a part of an offset, however that was spelled, and no other product
//   k * 64 + i < n      It guards a large access or a branch, and `n` may need 64 bits
//
// So does the bound of a loop. An index into another tensor takes the low bits of its twin if it
// comes from dividing an offset, as the `offset // 128` of a group's scale does.
//
// Some arithmetic reads as well one way as the other. The two readings differ only if it really
// overflows, so such a *doubtful* value is asserted not to:
//
//   (a * b + i) % n     Taken for an offset, though it has a hash's factor and is only made small
//   x + (a * b ^ c)     Taken for a hash, though it has no hash's constant and is not made small
//   i * mul < n         Taken for a bound, though it has a hash's factor and is no offset
//   u32(a * b) >> 12    Taken for a hash, though it has no data and may be the number of a page
#pragma once

#include "tile/analysis/ExactRanges.h"

#include <map>
#include <span>

namespace despina::tile {

bool isMark(mlir::Operation *op, llvm::StringRef mark);
bool isDivision(mlir::Operation *op);

/// The operands that widening may go on to from the op's results.
llvm::MutableArrayRef<mlir::OpOperand> operandsPassed(mlir::Operation *op);

class WideningPlan {
public:
  WideningPlan(mlir::func::FuncOp kernel, std::span<const unsigned> largeParameters);

  bool needsTwin(mlir::Value value) const { return paths.contains(value) && high.contains(value); }
  /// Whether `use` is to take the twin of its value.
  bool takesTwin(mlir::OpOperand &use) const { return roots.contains(&use); }
  /// Whether `use` is to take the twin's low 32 bits.
  bool takesLowBits(mlir::OpOperand &use) const { return lowRoots.contains(&use); }
  /// Whether the value of `use` must equal its twin.
  bool isDoubtful(mlir::OpOperand &use) const { return doubts.contains(&use); }
  /// Whether `op` takes its operands as they are, though they may have twins.
  bool stops(mlir::Operation *op) const;
  /// Whether `op` reads or writes a box of a large tensor.
  bool isLargeBox(mlir::Operation *op) const { return largeBoxes.contains(op); }

  const ExactRanges ranges;

private:
  using Values = llvm::SetVector<mlir::Value>;

  // What holds whichever tensors are large.
  void number(mlir::Value value);
  bool isTakenApart(mlir::Operation *op) const;
  /// Whether `op` aligns its operand, or shifts it down by a few bits.
  bool onlyRescales(mlir::Operation *op) const;
  /// Whether the result needs no large tensor, however large the operand is.
  bool hasSmallResult(mlir::Operation *op) const;
  /// The same, unless the rest of the operand is taken too.
  bool makesSmall(mlir::Operation *op) const;
  bool mayWrap(mlir::Value value) const;
  llvm::SmallVector<mlir::Value> sourcesOf(mlir::Value value) const;
  void link();
  void findOrigins();
  void findDifferences();
  /// The integers for which `isSeed` holds, and all that are computed from them.
  Values computedFrom(llvm::function_ref<bool(mlir::Value)> isSeed) const;

  // What concerns the large ones.
  void survey(mlir::Operation *op, llvm::function_ref<bool(mlir::Value)> isLarge);
  /// The numbers of the integers that reach a large tensor without passing an op that `cuts`.
  llvm::DenseSet<intptr_t> uncutParts(bool (WideningPlan::*cuts)(mlir::Operation *) const) const;
  void findMixed();
  void addRoot(mlir::OpOperand &use);
  void addLowRoot(mlir::OpOperand &use);
  void followPaths();
  void classify();
  bool isOffset(mlir::Value value) const;
  bool isSize(mlir::Value value) const;
  void followConditions(Values &booleans, bool guardsAccesses);
  void followOtherUsers();
  bool isSurelyHash(mlir::Operation *op, bool reachesWhole) const;
  void findDoubts();

  /// Every integer of 32 bits or more, in program order.
  llvm::SmallVector<mlir::Value> integers;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 2>> users;
  /// Equal for integers that are computed alike, whatever their shapes and widths.
  llvm::DenseMap<mlir::Value, intptr_t> numbers;
  std::map<std::vector<intptr_t>, intptr_t> expressions;
  /// Those that depend only on the parameters.
  llvm::DenseSet<mlir::Value> uniform;
  /// Those computed from what was loaded, from what a loop carries, and from a tile's own indices.
  Values data, carried, lanes;
  /// Those computed from a huge odd factor, from mixed arithmetic, and from data shifted left.
  Values scrambled, mixed, shiftedData;
  /// Those that may differ from their twins, and those whose low 32 bits may.
  Values high, low;

  llvm::DenseSet<mlir::OpOperand *> roots, lowRoots, doubts;
  llvm::DenseSet<mlir::Operation *> largeBoxes;
  /// The integers that lead to a root.
  Values paths;
  size_t nextPath = 0;
  /// Those that have a part of an offset, a product that no offset has, or a hash that none has.
  Values withOffset, withOtherProduct, withOtherHash;
  /// Those computed from arithmetic that no offset has and a hash might.
  Values withHashArithmetic;
  /// Those computed from a product that no offset has, of two values that are not constants.
  Values withUnknownFactor;
  /// The booleans that guard large accesses or branches, and those of other masks and selects.
  Values guarding, choosing;
  llvm::SmallVector<mlir::OpOperand *> boxOffsets, otherIndices, loopBounds;
};

} // namespace despina::tile
