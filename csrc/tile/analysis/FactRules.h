// How facts pass through each kind of op. Element-wise rules take operands of one shape.
#pragma once

#include "tile/analysis/Facts.h"

namespace despina::tile::rules {

Facts add(const Facts &a, const Facts &b);
Facts subtract(const Facts &a, const Facts &b);
Facts multiply(const Facts &a, const Facts &b);
Facts divide(const Facts &a, const Facts &b, bool isSigned);
Facts remainder(const Facts &a, const Facts &b, bool isSigned);
Facts shiftLeft(const Facts &a, const Facts &count);
Facts shiftRight(const Facts &a, const Facts &count, bool isSigned);
Facts bitwiseAnd(const Facts &a, const Facts &b);
Facts bitwiseOr(const Facts &a, const Facts &b, bool isExclusive);
Facts extend(const Facts &a, unsigned width, bool isSigned);
Facts truncate(const Facts &a, unsigned width);

/// Serves for `a >= b` too, after `negate`.
Facts lessThan(const Facts &a, const Facts &b, bool isSigned);
Facts negate(const Facts &condition);
Facts select(const Facts &condition, const Facts &a, const Facts &b);
Facts extreme(const Facts &a, const Facts &b, bool isMax, bool isSigned);

/// Any function of the operands: it is constant wherever they all are.
Facts opaque(unsigned width, llvm::ArrayRef<const Facts *> operands);
/// A value that is, as a whole, either `a` or `b`.
Facts either(const Facts &a, const Facts &b);

Facts broadcast(const Facts &a, Shape from, Shape to);
Facts reshape(const Facts &a, Shape from, Shape to);
Facts permute(const Facts &a, Shape from, llvm::ArrayRef<int32_t> order);
Facts join(const Facts &first, const Facts &second);
Facts split(const Facts &a, bool second);

} // namespace despina::tile::rules
