#include "tile/analysis/KnownDifference.h"

#include "tile/analysis/Declined.h"
#include "tile/analysis/Polynomial.h"
#include "tile/analysis/Values.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace despina::tile {
namespace {

/// Sums and products wrap, so what cancels among the integers cancels in any width.
class Expansion {
public:
  Polynomial of(Value value) {
    if (std::optional<int64_t> constant = constantInteger(value))
      return Polynomial::constant(*constant);
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) && hasStepsLeft()) {
      Polynomial left = of(op->getOperand(0)), right = of(op->getOperand(1));
      if (isa<arith::MulIOp>(op))
        return left * right;
      return isa<arith::AddIOp>(op) ? left + right : left - right;
    }
    for (auto [name, unknown] : llvm::enumerate(unknowns))
      if (areEqual(unknown, value))
        return Polynomial::variable(static_cast<int>(name));
    unknowns.push_back(value);
    return Polynomial::variable(static_cast<int>(unknowns.size()) - 1);
  }

private:
  /// Repeated code has not been merged yet, so both bounds may have their own `i // 2`.
  bool areEqual(Value a, Value b) {
    Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
    auto sameOperand = [&](Value x, Value y) { return success(areEqual(x, y)); };
    return a == b || (first && second && first->getNumResults() == 1 && !first->getNumRegions() &&
                      isMemoryEffectFree(first) && hasStepsLeft() &&
                      OperationEquivalence::isEquivalentTo(first, second, sameOperand, nullptr,
                                                           OperationEquivalence::IgnoreLocations));
  }

  bool hasStepsLeft() { return steps++ < MostSteps; }

  static constexpr unsigned MostSteps = 256;
  unsigned steps = 0;
  SmallVector<Value> unknowns;
};

} // namespace

std::optional<int64_t> knownDifference(Value value) {
  if (!value.getType().isInteger() || !value.getDefiningOp<arith::SubIOp>())
    return std::nullopt;
  try {
    Polynomial difference = Expansion().of(value);
    int64_t constant = difference.terms().empty() ? 0 : difference.terms().begin()->second;
    if (difference == Polynomial::constant(constant))
      return llvm::SignExtend64(constant, value.getType().getIntOrFloatBitWidth());
    return std::nullopt;
  } catch (const Declined &) {
    return std::nullopt;
  }
}

} // namespace despina::tile
