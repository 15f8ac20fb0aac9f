// DecideComparisons: spare each element the comparisons that can be settled once.
//
//   for i in range(0, 4096, 1024): i + iota(1024) < 4096   ==>   true
//   target == i64(index)     ==>   i32(target) == index and target fits in 32 bits
//
// The first is legal when the operands' ranges leave one outcome, and takes with it the masks and
// selects of a row whose length is a constant. The second is always legal, and pays when `target`
// is broadcast, as a label is across a row of logits.
//
// Requires: simplified IR. Raising comes first, as it reads a tensor's extents from masks.
#include "gpu/Passes.h"
#include "tile/analysis/FactAnalysis.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

using Predicate = arith::CmpIPredicate;

static bool isEquality(arith::CmpIOp op) {
  return op.getPredicate() == Predicate::eq || op.getPredicate() == Predicate::ne;
}

/// An ordering is monotonic in both operands, so the two extreme pairs tell all.
static std::optional<bool> outcomeOf(arith::CmpIOp op, const tile::FactAnalysis &facts) {
  Interval a = facts.of(op.getLhs()).range, b = facts.of(op.getRhs()).range;
  if (tile::elementBits(op.getLhs().getType()) < 32)
    return std::nullopt;
  if (isEquality(op))
    return a.high < b.low || b.high < a.low ? std::optional(op.getPredicate() == Predicate::ne)
                                            : std::nullopt;
  bool isUnsigned = op.getPredicate() >= Predicate::ult;
  if (isUnsigned && (a.low < 0 || b.low < 0))
    return std::nullopt;
  auto holds = [&](int64_t left, int64_t right) {
    return arith::applyCmpPredicate(op.getPredicate(), APInt(64, left, true),
                                    APInt(64, right, true));
  };
  bool outcome = holds(a.low, b.high);
  return outcome == holds(a.high, b.low) ? std::optional(outcome) : std::nullopt;
}

/// The 32-bit tile that `wide` extends, through any broadcast. Null if there is none.
static Value beforeWidening(Value wide, ImplicitLocOpBuilder &builder) {
  auto broadcast = wide.getDefiningOp<tile::BroadcastOp>();
  auto extension = (broadcast ? broadcast.getSource() : wide).getDefiningOp<arith::ExtSIOp>();
  if (!extension || tile::elementBits(extension.getIn().getType()) != 32)
    return {};
  return builder.createOrFold<tile::BroadcastOp>(
      tile::withElement(wide.getType(), builder.getI32Type()), extension.getIn());
}

/// `simplify` then moves what is done to the repeated operand beneath its broadcast.
static bool narrowEquality(arith::CmpIOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  for (unsigned side : {0, 1}) {
    Value repeated = op->getOperand(side);
    if (!isEquality(op) ||
        !isa_and_nonnull<tile::BroadcastOp, tile::SplatOp>(repeated.getDefiningOp()))
      continue;
    Value index = beforeWidening(op->getOperand(1 - side), builder);
    if (!index)
      continue;
    Value low = arith::TruncIOp::create(builder, index.getType(), repeated);
    Value whole = arith::CmpIOp::create(builder, op.getPredicate(), repeated,
                                        arith::ExtSIOp::create(builder, repeated.getType(), low));
    Value part = arith::CmpIOp::create(builder, op.getPredicate(), low, index);
    tile::replace(op, op.getPredicate() == Predicate::eq
                          ? Value(arith::AndIOp::create(builder, part, whole))
                          : Value(arith::OrIOp::create(builder, part, whole)));
    return true;
  }
  return false;
}

void decideComparisons(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Comparisons))
    return;
  tile::FactAnalysis facts(kernel);
  SmallVector<std::pair<arith::CmpIOp, std::optional<bool>>> comparisons;
  kernel.walk([&](arith::CmpIOp op) {
    if (isTile(op))
      comparisons.emplace_back(op, outcomeOf(op, facts));
  });
  bool changed = false;
  for (auto [op, outcome] : comparisons) {
    if (!outcome) {
      changed |= narrowEquality(op);
      continue;
    }
    context.remark(op, fastpath::Comparisons, "decided",
                   Twine("this comparison is always ") + (*outcome ? "true" : "false"));
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    tile::replace(op, tile::SplatOp::create(builder, op.getType(),
                                            tile::integerConstant(builder, *outcome, 1))
                          .getResult());
    changed = true;
  }
  if (changed)
    tile::simplify(kernel);
}

} // namespace despina::gpu
