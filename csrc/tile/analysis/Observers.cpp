#include "tile/analysis/Observers.h"

#include "tile/analysis/Harmless.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

std::optional<Limit> limitOf(const Inequality &inequality, unsigned rank) {
  Polynomial difference = inequality.lesser - inequality.greater;
  Polynomial excess = difference.termsOf(AffineForms::isScalar);
  for (unsigned axis = 0; axis < rank; ++axis)
    if (difference == excess + Polynomial::variable(AffineForms::index(axis)))
      return Limit{axis, excess};
  return std::nullopt;
}

namespace {

/// Follows the spoilt elements forward. In each value they lie past the limit along one axis.
class SpoilTracker {
public:
  SpoilTracker(const Polynomial &excess, AffineForms &forms) : excess(excess), forms(forms) {}

  bool run(Value tile, unsigned axis) {
    spoil(tile, axis);
    for (size_t next = 0; next < spoilt.size(); ++next) {
      auto [value, along] = spoilt[next];
      for (OpOperand &use : value.getUses())
        if (!follow(use, along))
          return false;
    }
    return true;
  }

  Conditions conditions;

private:
  bool spoil(ValueRange values, unsigned axis) {
    for (Value value : values)
      spoilt.insert({value, axis});
    return true;
  }

  /// Returns whether the use is harmless, given that the uses of what it spoils are.
  bool follow(OpOperand &use, unsigned axis) {
    Operation *op = use.getOwner();
    unsigned number = use.getOperandNumber();
    ResultRange results = op->getResults();
    return TypeSwitch<Operation *, bool>(op)
        .Case<StoreOp, AtomicOp>([&](auto store) {
          return &use == &store.getValueMutable() && store.getMask() &&
                 leavesOut(store.getMask(), axis);
        })
        .Case([&](WriteOp write) { return leavesOut(write, axis); })
        .Case([&](DotOp dot) {
          auto last = static_cast<unsigned>(dot.getType().getRank() - 1);
          // Each row of scales goes with a row of the result, or with a column.
          if (number > 2)
            return axis == 0 && spoil(results, number - 3);
          bool isSummed = number < 2 && axis == last - number;
          return !isSummed && spoil(results, axis);
        })
        .Case([&](ReduceOp reduce) {
          return isHarmless(reduce.getCombiner().front()) && axis != reduce.getAxis() &&
                 spoil(results, axis - (axis > reduce.getAxis()));
        })
        .Case([&](ScanOp scan) {
          return isHarmless(scan.getCombiner().front()) && axis != scan.getAxis() &&
                 spoil(results, axis);
        })
        .Case([&](PermuteOp permute) {
          return spoil(results, llvm::find(permute.getOrder(), axis) - permute.getOrder().begin());
        })
        .Case([&](ReshapeOp reshape) { return followReshape(reshape, axis); })
        .Case([&](SplitOp split) {
          return axis < split.getFirst().getType().getRank() && spoil(results, axis);
        })
        .Case<BroadcastOp, JoinOp>([&](auto) { return spoil(results, axis); })
        .Case([&](scf::ForOp loop) {
          return followCarried(loop, number - loop.getNumControlOperands(), axis);
        })
        .Case([&](scf::YieldOp) {
          if (auto loop = dyn_cast<scf::ForOp>(op->getParentOp()))
            return followCarried(loop, number, axis);
          return isa<scf::IfOp>(op->getParentOp()) &&
                 spoil(op->getParentOp()->getResult(number), axis);
        })
        .Default([&](Operation *) {
          return op->hasTrait<OpTrait::Elementwise>() && isHarmless(*op) && !isa<HintOp>(op) &&
                 spoil(results, axis);
        });
  }

  bool followReshape(ReshapeOp reshape, unsigned axis) {
    std::optional<unsigned> kept =
        sameAxis(shapeOf(reshape.getSource().getType()), axis, shapeOf(reshape.getType()));
    return kept && spoil(reshape.getResult(), *kept);
  }

  /// In another iteration, a limit that the loop computes would be another limit.
  bool followCarried(scf::ForOp loop, unsigned number, unsigned axis) {
    auto isInvariant = [&](Polynomial::Variable variable) {
      return loop.isDefinedOutsideOfLoop(forms.scalar(variable));
    };
    return excess.termsOf(isInvariant) == excess &&
           spoil({loop.getRegionIterArg(number), loop.getResult(number)}, axis);
  }

  bool leavesOut(Value mask, unsigned axis) {
    for (const MaskForm::Term &term : forms.ofMask(mask).terms)
      if (limitOf(term.inequality, shapeOf(mask.getType()).size()) == Limit{axis, excess}) {
        conditions.insert_range(term.conditions);
        return true;
      }
    return false;
  }

  bool leavesOut(WriteOp write, unsigned axis) {
    AffineForm offset = forms.exact(write.getOffsets()[axis]),
               extent = forms.exact(write.getExtents()[axis]);
    conditions.insert_range(offset.conditions);
    conditions.insert_range(extent.conditions);
    return write.getChecked()[axis] && offset.value - extent.value == excess;
  }

  const Polynomial &excess;
  AffineForms &forms;
  SetVector<std::pair<Value, unsigned>> spoilt;
};

} // namespace

bool isUnobservedPast(Value tile, const Limit &limit, AffineForms &forms, Conditions &conditions) {
  SpoilTracker tracker(limit.excess, forms);
  if (!tracker.run(tile, limit.axis))
    return false;
  conditions.insert_range(tracker.conditions);
  return true;
}

} // namespace despina::tile
