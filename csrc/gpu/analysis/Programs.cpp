#include "gpu/analysis/Programs.h"

#include "support/Reasons.h"
#include "tile/analysis/GridControl.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

bool watchesMemory(scf::WhileOp loop) {
  auto watches = [](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return WalkResult(
        failure(isa<tile::AtomicOp, tile::CompareExchangeOp, tile::InlineAsmOp>(op) ||
                (load && (load.getIsVolatile() || load.getCache() != tile::CacheMode::Normal))));
  };
  return loop.walk(watches).wasInterrupted();
}

const Reason *whyProgramsStay(func::FuncOp kernel) {
  const Reason *why = tile::holdsOtherPtx(kernel) ? &reason::SeesProgramNumber : nullptr;
  kernel.walk([&](Operation *op) {
    if (isa<tile::PrintOp, tile::AssertOp>(op))
      why = &reason::SeesProgramNumber;
    if (isa<scf::WhileOp>(op))
      why = &reason::MayWait;
  });
  return why;
}

namespace {

/// How much each scalar grows with one program id.
class Slopes {
public:
  /// It spreads through arithmetic by itself.
  static constexpr double Unsteady = std::numeric_limits<double>::quiet_NaN();

  Slopes(func::FuncOp kernel, unsigned axis) : axis(axis) {
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      const double slope = infer(op);
      for (Value result : op->getResults())
        known[result] = slope;
      for (Region &region : op->getRegions())
        for (Value argument : region.getArguments())
          known[argument] = slope;
    });
  }

  double of(Value value) const { return known.lookup(value); }

private:
  double infer(Operation *op) const {
    using namespace arith;
    auto operand = [&](unsigned number) { return of(op->getOperand(number)); };
    auto constant = [&](unsigned number) {
      std::optional<int64_t> value = tile::constantInteger(op->getOperand(number));
      return value ? double(*value) : Unsteady;
    };
    if (auto id = dyn_cast<tile::ProgramIdOp>(op))
      return id.getAxis() == axis ? 1 : 0;
    if (isa<tile::LoadOp>(op) || llvm::all_of(op->getOperands(), [&](Value v) { return !of(v); }))
      return 0;
    return TypeSwitch<Operation *, double>(op)
        .Case<ExtSIOp, ExtUIOp, TruncIOp, tile::HintOp>([&](auto) { return operand(0); })
        .Case([&](AddIOp) { return operand(0) + operand(1); })
        .Case([&](SubIOp) { return operand(0) - operand(1); })
        .Case([&](MulIOp) {
          return operand(1) ? constant(0) * operand(1) : operand(0) * constant(1);
        })
        .Case<DivSIOp, DivUIOp>([&](auto) { return operand(0) / constant(1); })
        .Case<MinSIOp, MaxSIOp>([&](auto) { return either(operand(0), operand(1)); })
        .Case([&](SelectOp) { return either(operand(1), operand(2)); })
        .Default(Unsteady);
  }

  /// A bound that is the same everywhere only flattens one end.
  static double either(double a, double b) { return !a || a == b ? b : !b ? a : Unsteady; }

  unsigned axis;
  DenseMap<Value, double> known;
};

} // namespace

std::optional<double> tripsPerStep(scf::ForOp loop, unsigned axis) {
  const Slopes slopes(loop->getParentOfType<func::FuncOp>(), axis);
  const double trips = (slopes.of(loop.getUpperBound()) - slopes.of(loop.getLowerBound())) /
                       double(tile::constantInteger(loop.getStep()).value_or(1));
  return std::isfinite(trips) && !slopes.of(loop.getStep()) ? std::optional(trips) : std::nullopt;
}

} // namespace despina::gpu
