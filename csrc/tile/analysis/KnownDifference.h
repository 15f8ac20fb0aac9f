// KnownDifference: the constant that is left when the unknowns of a subtraction cancel.
//
//   (i + 1) * 16 - i * 16  ==>  16
//
// It gives a slice with run-time bounds its extent. It looks only at the ops that define the value,
// so it works while the kernel is still being built.
#pragma once

#include <mlir/IR/Value.h>

namespace despina::tile {

/// The sign-extended value of `value`, if it is such a subtraction of integer scalars.
std::optional<int64_t> knownDifference(mlir::Value value);

} // namespace despina::tile
