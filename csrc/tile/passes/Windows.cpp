#include "tile/passes/Windows.h"

#include "support/LargeTensors.h"
#include "tile/analysis/Declined.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/FactAnalysis.h"
#include "tile/analysis/Observers.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Rewriting.h"
#include "tile/passes/WidenAddresses.h"

using namespace mlir;

namespace despina::tile {
namespace {

/// A tensor's size is judged in its own elements, so they must be no longer than the load's.
bool addressesSmallTensors(LoadOp load) {
  auto kernel = load->getParentOfType<func::FuncOp>();
  const Targets targets = targetsOf(load.getPointers());
  return !targets.unknown && llvm::all_of(targets.parameters, [&](unsigned parameter) {
    return !kernel.getArgAttr(parameter, LargeAttr) &&
           pointeeBytes(kernel.getArgument(parameter)) <= pointeeBytes(load.getPointers());
  });
}

class Window {
public:
  Window(LoadOp load, const FactAnalysis &facts, GuardBuilder &guards, Conditions &conditions)
      : load(load), shape(shapeOf(load.getType())), builder(load.getLoc(), load), facts(facts),
        guards(guards), conditions(conditions), exact(guards),
        wrapped(guards, AffineForms::Precision::Low32Bits) {}

  ReadOp raise() {
    SmallVector<Value> strides = findStrides(), extents;
    SmallVector<bool> checked;
    for (auto [count, length] : llvm::zip(findCounts(), shape)) {
      checked.push_back(constantInteger(count) != length);
      extents.push_back(resize(builder, count, 64));
    }
    SmallVector<Value> offsets(shape.size(), integerConstant(builder, 0, 32));
    return ReadOp::create(builder, load.getType(), first(load.getPointers()), extents, strides,
                          offsets, checked);
  }

private:
  AffineForms &formsOfAddress() try {
    exact.wrapping(load.getPointers());
    return exact;
  } catch (const Declined &) {
    return addressesSmallTensors(load) ? wrapped : exact;
  }

  SmallVector<Value> findStrides() {
    AffineForms &forms = formsOfAddress();
    const AffineForm address = forms.wrapping(load.getPointers());
    need(address.clamps.empty(), reason::WrappedIndex);
    conditions.insert_range(address.conditions);
    auto isInvariant = [&](Polynomial::Variable name) { return forms.isLaunchInvariant(name); };
    SmallVector<Value> strides;
    uint32_t room = guards.constant(WidestWrappingTile);
    for (auto [axis, length] : llvm::enumerate(shape)) {
      const Polynomial stride = address.value.factorOf(AffineForms::index(axis));
      need(stride == stride.termsOf(isInvariant), reason::VaryingStride);
      strides.push_back(forms.build(builder, stride, 64));
      const std::optional<uint32_t> step = guards.bound(strides.back());
      need(step.has_value(), reason::VaryingStride);
      // The tensor map's own guards keep the strides from being negative.
      room = guards.combine(
          LaunchStep::Op::Subtract, room,
          guards.combine(LaunchStep::Op::Multiply, *step, guards.constant(length - 1)));
    }
    if (&forms == &wrapped) {
      const LaunchStep left = guards.program()[room];
      need(left.op != LaunchStep::Op::Constant || left.immediate >= 0, reason::BeyondTma);
      conditions.insert(room);
    }
    return strides;
  }

  /// How many elements the mask leaves along each axis, as `i32`.
  SmallVector<Value> findCounts() {
    auto counts = llvm::map_to_vector(
        shape, [&](int64_t length) { return integerConstant(builder, length, 32); });
    if (!load.getMask())
      return counts;
    SmallVector<Value> flags;
    const MaskForm mask = wrapped.ofMask(load.getMask(), &flags);
    need(mask.isComplete, reason::MaskNotBounds);
    for (const MaskForm::Term &term : mask.terms) {
      const std::optional<Limit> limit = limitOf(term.inequality, shape.size());
      need(limit && term.conditions.empty(), reason::MaskNotBounds);
      Value &count = counts[limit->axis], own = countOf(term.comparison, shape[limit->axis]);
      count = constantInteger(count) == shape[limit->axis]
                  ? own
                  : builder.createOrFold<arith::MinSIOp>(count, own);
    }
    for (Value flag : flags) {
      need(!mayBeOffForLaunch(flag), reason::MaskNotBounds);
      counts.front() = orZero(flag, counts.front());
    }
    return counts;
  }

  /// The difference of two ordered integers is exact as an unsigned one.
  Value countOf(arith::CmpIOp comparison, int64_t length) {
    using enum arith::CmpIPredicate;
    Value lesser = comparison.getLhs(), greater = comparison.getRhs();
    if (llvm::is_contained({sgt, sge}, comparison.getPredicate()))
      std::swap(lesser, greater);
    for (Value side : {lesser, greater})
      if (!isSteady(side, length)) {
        need(guards.bound(side).has_value(), reason::LoadedStart);
        conditions.insert_range(exact.exact(side).conditions);
      }
    const unsigned bits = elementBits(lesser.getType());
    need(bits >= 32, reason::MaskNotBounds);
    const bool takesEqual = llvm::is_contained({sle, sge}, comparison.getPredicate());
    Value room = builder.createOrFold<arith::MinUIOp>(
        builder.createOrFold<arith::SubIOp>(first(greater), first(lesser)),
        integerConstant(builder, length - takesEqual, bits));
    return orZero(first(comparison),
                  builder.createOrFold<arith::AddIOp>(resize(builder, room, 32),
                                                      integerConstant(builder, takesEqual, 32)));
  }

  /// Whether the tile is uniform, or counts up along its one long axis without wrapping.
  bool isSteady(Value tile, int64_t length) const {
    const Facts known = facts.of(tile);
    const size_t changing =
        llvm::count_if(known.strides, [](Stride each) { return !each.isZero(); });
    const int64_t run = llvm::PowerOf2Ceil(length);
    auto countsUp = [&](unsigned axis) {
      return known.contiguity(shapeOf(tile.getType()), axis) == run;
    };
    return !changing ||
           (changing == llvm::Log2_64(run) &&
            llvm::any_of(llvm::seq<unsigned>(shapeOf(tile.getType()).size()), countsUp) &&
            (known.range.low > llvm::minIntN(known.width) ||
             known.range.high < llvm::maxIntN(known.width) || known.origin.zeros() >= changing));
  }

  Value orZero(Value flag, Value count) {
    return builder.createOrFold<arith::SelectOp>(flag, count, integerConstant(builder, 0, 32));
  }

  /// The scalar that is the first element of `tile`.
  Value first(Value tile) {
    if (!isTile(tile))
      return tile;
    if (!firsts.contains(tile)) {
      Value scalar = computeFirst(tile);
      firsts[tile] = scalar;
    }
    return firsts[tile];
  }

  Value computeFirst(Value tile) {
    if (isUniform(tile))
      return scalarOf(tile, builder);
    Operation *op = tile.getDefiningOp();
    if (isa_and_nonnull<IotaOp>(op))
      return integerConstant(builder, 0, 32);
    if (isa_and_nonnull<BroadcastOp, ReshapeOp, PermuteOp, HintOp>(op))
      return first(op->getOperand(0));
    need(op && (isa<arith::ArithDialect>(op->getDialect()) || isa<OffsetOp>(op)),
         reason::NotAffine);
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value from) { return first(from); });
    Operation *copy = builder.cloneWithoutRegions(*op);
    copy->setOperands(operands);
    copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    copy->getResult(0).setType(getElementTypeOrSelf(tile));
    SmallVector<Value, 1> folded;
    return succeeded(builder.tryFold(copy, folded)) && !folded.empty() ? folded.front()
                                                                       : copy->getResult(0);
  }

  LoadOp load;
  ArrayRef<int64_t> shape;
  ImplicitLocOpBuilder builder;
  const FactAnalysis &facts;
  GuardBuilder &guards;
  Conditions &conditions;
  AffineForms exact, wrapped;
  DenseMap<Value, Value> firsts;
};

} // namespace

ReadOp raiseAsWindow(LoadOp load, const FactAnalysis &facts, GuardBuilder &guards,
                     Conditions &conditions) {
  return Window(load, facts, guards, conditions).raise();
}

bool mayBeOffForLaunch(Value flag) {
  if (auto both = flag.getDefiningOp<arith::AndIOp>())
    return mayBeOffForLaunch(both.getLhs()) || mayBeOffForLaunch(both.getRhs());
  SetVector<Value> sources;
  sources.insert(flag);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (op ? !isa<arith::ArithDialect>(op->getDialect()) : !parameterNumber(sources[next]))
      return false;
    if (op)
      sources.insert_range(op->getOperands());
  }
  return true;
}

} // namespace despina::tile
