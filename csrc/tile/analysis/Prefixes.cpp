#include "tile/analysis/Prefixes.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

static int64_t ofComparison(arith::CmpIOp comparison, unsigned axis, const FactAnalysis &facts) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = comparison.getPredicate();
  if (predicate == eq || predicate == ne)
    return 1;
  Shape shape = shapeOf(comparison.getType());
  Facts rising = facts.of(comparison.getLhs()), limit = facts.of(comparison.getRhs());
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
    std::swap(rising, limit);

  // A run that wrapped around would come back below the limit. An aligned one cannot wrap.
  bool isSigned = llvm::is_contained({slt, sle, sgt, sge}, predicate);
  bool neverWraps =
      isSigned ? rising.range.high < anyInteger(rising.width).high : rising.isNonNegative();
  int64_t length = std::min(rising.contiguity(shape, axis), limit.constancy(shape, axis));
  while (!neverWraps && rising.divisibility(shape, axis, length) < length)
    length /= 2;
  return length;
}

/// Through masks nested deeper than this, the search could revisit shared terms without end.
static constexpr unsigned deepestMask = 12;

static int64_t prefixRun(Value mask, unsigned axis, const FactAnalysis &facts, unsigned depth) {
  Shape shape = shapeOf(mask.getType());
  int64_t constant = facts.of(mask).constancy(shape, axis);
  Operation *op = mask.getDefiningOp();
  if (constant >= shape[axis] || !op || depth == deepestMask)
    return constant;
  auto ofOperand = [&](unsigned number, unsigned along) {
    return prefixRun(op->getOperand(number), along, facts, depth + 1);
  };
  int64_t length =
      TypeSwitch<Operation *, int64_t>(op)
          .Case([&](arith::CmpIOp comparison) { return ofComparison(comparison, axis, facts); })
          .Case<arith::AndIOp, arith::OrIOp>(
              [&](auto) { return std::min(ofOperand(0, axis), ofOperand(1, axis)); })
          .Case([&](BroadcastOp) { return ofOperand(0, axis); })
          .Case([&](PermuteOp permute) { return ofOperand(0, permute.getOrder()[axis]); })
          .Case([&](ReshapeOp reshape) {
            std::optional<unsigned> source =
                sameAxis(shape, axis, shapeOf(reshape.getSource().getType()));
            return source ? ofOperand(0, *source) : 1;
          })
          .Default(int64_t{1});
  return std::max(constant, length);
}

int64_t prefixRun(Value mask, unsigned axis, const FactAnalysis &facts) {
  return prefixRun(mask, axis, facts, 0);
}

} // namespace despina::tile
