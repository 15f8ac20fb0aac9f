// Small helpers for values, which several analyses and passes share.
#pragma once

#include "tile/ir/Tile.h"

#include <mlir/IR/ImplicitLocOpBuilder.h>

#include <optional>

namespace despina::tile {

inline bool isTile(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

inline bool holdsPointers(mlir::Value value) {
  return mlir::isa<PointerType>(mlir::getElementTypeOrSelf(value));
}

/// The size of what a pointer, or each of a tile of them, addresses.
unsigned pointeeBytes(mlir::Value pointers);

/// The integer, sign-extended, if `value` is a constant one or a splat of it.
std::optional<int64_t> constantInteger(mlir::Value value);

/// Whether `value` is a constant with no bit set.
bool isAllZeroBits(mlir::Value value);

/// The axis of shape `to` that is `axis` of shape `from`, if a reshape between them keeps it whole.
std::optional<unsigned> sameAxis(llvm::ArrayRef<int64_t> from, unsigned axis,
                                 llvm::ArrayRef<int64_t> to);

/// The parameter's number, if `value` is a parameter of the kernel.
std::optional<unsigned> parameterNumber(mlir::Value value);

/// The loop, if `value` is its index.
mlir::scf::ForOp loopIndexedBy(mlir::Value value);

mlir::Value integerConstant(mlir::ImplicitLocOpBuilder &builder, int64_t value, unsigned bits);
/// Sign-extends or truncates a scalar integer.
mlir::Value resize(mlir::ImplicitLocOpBuilder &builder, mlir::Value value, unsigned bits);

/// A loop-carried value that changes by the same amount in every iteration.
struct Recurrence {
  struct Increment {
    /// Defined outside the loop. For a pointer it counts elements.
    mlir::Value amount;
    bool subtracted;
  };

  mlir::scf::ForOp loop;
  mlir::Value initial;
  llvm::SmallVector<Increment, 2> increments;
};

/// Recognises such a value, as the loop's body sees it.
std::optional<Recurrence> recurrenceOf(mlir::Value carried);

} // namespace despina::tile
