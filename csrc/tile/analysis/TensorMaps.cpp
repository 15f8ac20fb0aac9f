// The limits are those of cuTensorMapEncodeTiled, in the CUDA driver API.
#include "tile/analysis/TensorMaps.h"

#include "tile/analysis/Declined.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/FactAnalysis.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

using enum LaunchStep::Op;

static constexpr size_t mostAxes = 5;
static constexpr unsigned alignmentBits = 4;
static constexpr int64_t alignment = 1 << alignmentBits;
/// The width of each of the two coordinates that hold a distance.
static constexpr unsigned distanceBits = 30;

namespace {

/// The operands that `tile.read` and `tile.write` share.
struct Box {
  template <typename BoxOp>
  Box(BoxOp op, Type tile)
      : base(op.getBase()), offsets(op.getOffsets()), extents(op.getExtents()),
        strides(op.getStrides()), checked(op.getChecked()), shape(shapeOf(tile)),
        bytes(elementBytes(tile)), isPromisedAligned(op.getAligned()) {}

  static Box of(Operation *access) {
    if (auto write = dyn_cast<WriteOp>(access))
      return {write, write.getValue().getType()};
    auto read = cast<ReadOp>(access);
    return {read, read.getType()};
  }

  Value base;
  ValueRange offsets;
  ValueRange extents;
  ValueRange strides;
  ArrayRef<bool> checked;
  ArrayRef<int64_t> shape;
  int64_t bytes;
  bool isPromisedAligned;
};

class MapPlanner {
public:
  MapPlanner(Operation *access, const FactAnalysis &facts, GuardBuilder &guards, bool allowsWindows)
      : access(access), box(Box::of(access)), facts(facts), guards(guards),
        allowsWindows(allowsWindows) {}

  /// Returns the reason for refusing, if there is one.
  const Reason *tryPlanning() try {
    need(guards.isEnabled(), reason::GeneralVariant);
    auto read = dyn_cast<ReadOp>(access);
    need(!read || !read.getPadWithNaN(), reason::PadsWithNan);
    plan.recipe.elementBytes = box.bytes;
    plan.axes.resize(box.shape.size());

    unsigned innermost = findInnermost();
    addInnermost(innermost);
    for (unsigned axis : llvm::reverse(llvm::seq<unsigned>(box.shape.size())))
      if (axis != innermost)
        addOuter(axis);
    addBase();
    need(plan.recipe.box.size() <= mostAxes, reason::TooManyAxes);
    return nullptr;
  } catch (const Declined &declined) {
    return declined.why;
  }

  TensorMapPlan commit() {
    for (uint32_t condition : conditions)
      guards.assumeNonNegative(condition);
    ImplicitLocOpBuilder builder(access->getLoc(), access);
    plan.coordinates.resize(plan.axes.size());
    for (auto [axis, mapAxis] : llvm::enumerate(plan.axes))
      plan.coordinates[mapAxis] = windows.contains(axis) ? startInWindow(builder, axis)
                                  : box.checked[axis]    ? box.offsets[axis]
                                                         : integerConstant(builder, 0, 32);
    plan.hasWindow = !windows.empty();
    if (anchor)
      buildDistance(builder);
    return plan;
  }

private:
  bool movesBase(unsigned axis) const {
    return windows.contains(axis) ||
           (!box.checked[axis] && constantInteger(box.offsets[axis]) != 0);
  }

  /// A window has no lower bound, so the tile must not straddle the array's start.
  void addWindow(unsigned axis) {
    need(allowsWindows, reason::VaryingExtent);
    const Facts offset = facts.of(box.offsets[axis]);
    need(offset.isNonNegative() || offset.origin.zeros() >= llvm::Log2_64_Ceil(box.shape[axis]),
         reason::VaryingExtent);
    windows.insert(axis);
  }

  /// The tile's length, less its elements that are in bounds.
  Value startInWindow(ImplicitLocOpBuilder &builder, unsigned axis) const {
    using namespace arith;
    const Interval range = facts.of(box.extents[axis]).range;
    Value inside = box.extents[axis], length = integerConstant(builder, box.shape[axis], 64);
    if (constantInteger(box.offsets[axis]) != 0 || range.low < 0 || range.high > box.shape[axis]) {
      Value offset = resize(builder, box.offsets[axis], 64), zero = integerConstant(builder, 0, 64);
      Value startsInside =
          AndIOp::create(builder, CmpIOp::create(builder, CmpIPredicate::sge, offset, zero),
                         CmpIOp::create(builder, CmpIPredicate::slt, offset, inside));
      inside = SelectOp::create(
          builder, startsInside,
          MinUIOp::create(builder, SubIOp::create(builder, inside, offset), length), zero);
    }
    return SubIOp::create(builder, resize(builder, length, 32), resize(builder, inside, 32));
  }

  std::optional<uint32_t> invariantStep(Value value) {
    std::optional<uint32_t> step = guards.bound(value);
    return step && guards.isLaunchInvariant(*step) ? step : std::nullopt;
  }

  void expectOrdered(uint32_t lesser, uint32_t greater) {
    uint32_t difference = guards.combine(Subtract, greater, lesser);
    const LaunchStep &step = guards.program()[difference];
    need(step.op != Constant || step.immediate >= 0, reason::BeyondTma);
    conditions.push_back(difference);
  }

  /// A step that may have wrapped has many values, and is then not even equal to itself.
  void expectOneValue(uint32_t step) {
    if (guards.program()[step].op != Parameter)
      expectOrdered(step, step);
  }

  void expectWithin(uint32_t step, int64_t least, int64_t greatest) {
    expectOrdered(guards.constant(least), step);
    expectOrdered(step, guards.constant(greatest));
    expectOneValue(step);
  }

  bool isAligned(Congruence elements) const {
    return (elements * Congruence::exactly(box.bytes)).zeros() >= alignmentBits;
  }

  unsigned findInnermost() {
    std::optional<unsigned> found;
    for (unsigned axis = 0; axis < box.shape.size(); ++axis)
      if (constantInteger(box.strides[axis]) == 1 && (!found || box.shape[axis] > 1))
        found = axis;
    if (found)
      return *found;
    std::optional<uint32_t> last = invariantStep(box.strides.back());
    need(box.isPromisedAligned && last, reason::NoDenseAxis);
    expectWithin(*last, 1, 1);
    return box.shape.size() - 1;
  }

  void addAxis(unsigned axis) {
    const std::optional<uint32_t> fixed =
        box.checked[axis] ? invariantStep(box.extents[axis]) : std::nullopt;
    if (box.checked[axis] && !fixed)
      addWindow(axis);
    const uint32_t extent = fixed ? *fixed : guards.constant(box.shape[axis]);
    expectWithin(extent, 1, int64_t{1} << 31);
    plan.axes[axis] = static_cast<int32_t>(plan.recipe.box.size());
    plan.recipe.extents.push_back(extent);
    plan.recipe.box.push_back(box.shape[axis]);

    if (isa<WriteOp>(access) && fixed && !facts.of(box.offsets[axis]).isNonNegative()) {
      std::optional<uint32_t> offset = guards.bound(box.offsets[axis]);
      need(offset.has_value(), reason::NegativeStart);
      conditions.push_back(*offset);
    }
  }

  void addInnermost(unsigned axis) {
    addAxis(axis);
    need(isAligned(facts.of(box.offsets[axis]).origin) ||
             (box.isPromisedAligned && axis + 1 == box.shape.size()),
         reason::UnalignedRowStart);
    if (windows.contains(axis))
      need(isAligned(Congruence::exactly(box.shape[axis])), reason::UnalignedRowEnd);
    else if (!isa<WriteOp>(access))
      return;
    // A store writes whole chunks of 16 bytes, even past the extent. A window moves by as many.
    Congruence extent = box.checked[axis] ? facts.of(box.extents[axis]).origin
                                          : Congruence::exactly(box.shape[axis]);
    need(isAligned(extent), reason::UnalignedRowEnd);
  }

  void addOuter(unsigned axis) {
    addAxis(axis);
    bool isNeverStepped = !box.checked[axis] && box.shape[axis] == 1;
    Congruence step = facts.of(box.strides[axis]).origin;
    if (isNeverStepped)
      step = step * facts.of(box.offsets[axis]).origin;
    need(box.isPromisedAligned || isAligned(step), reason::UnalignedStride);
    if (isNeverStepped)
      return plan.recipe.byteStrides.push_back(guards.constant(alignment));

    std::optional<uint32_t> stride = invariantStep(box.strides[axis]);
    need(stride.has_value(), reason::VaryingStride);
    // An expanded input has a stride of zero. PyTorch may also give one to an axis of one element,
    // and descriptors pass that on.
    expectWithin(*stride, box.isPromisedAligned || isa<ReadOp>(access) ? 0 : 1,
                 INT64_MAX / box.bytes);
    plan.recipe.byteStrides.push_back(
        guards.combine(Multiply, *stride, guards.constant(box.bytes)));
  }

  bool isAlignedPointer(Value value) const {
    return holdsPointers(value) && facts.of(value).origin.zeros() >= alignmentBits;
  }

  void addBase() {
    need(box.isPromisedAligned || isAlignedPointer(box.base), reason::UnalignedBase);
    std::optional<uint32_t> base = invariantStep(box.base);
    auto moves = [&](unsigned axis) { return movesBase(axis); };
    // A map's own base must be mapped memory, which only a parameter is sure to be.
    if (!base || guards.program()[*base].op != Parameter ||
        llvm::any_of(llvm::seq<unsigned>(box.shape.size()), moves))
      base = addDistance();
    expectOneValue(*base);
    plan.recipe.base = *base;
  }

  /// Returns the step of the anchor.
  uint32_t addDistance() {
    auto kernel = access->getParentOfType<func::FuncOp>();
    Targets targets = targetsOf(box.base);
    BlockArgument *found = llvm::find_if(kernel.getArguments(), [&](BlockArgument parameter) {
      return isAlignedPointer(parameter) &&
             (targets.unknown || targets.parameters.contains(parameter.getArgNumber()));
    });
    need(found != kernel.getArguments().end(), reason::UnalignedTensor);
    anchor = *found;
    for (int64_t stride : {alignment, alignment << distanceBits}) {
      plan.recipe.extents.push_back(guards.constant(int64_t{1} << distanceBits));
      plan.recipe.byteStrides.push_back(guards.constant(stride));
      plan.recipe.box.push_back(1);
    }
    return guards.add({.op = Parameter, .immediate = anchor.getArgNumber()});
  }

  void buildDistance(ImplicitLocOpBuilder &builder) {
    Value corner = box.base;
    for (unsigned axis = 0; axis < box.shape.size(); ++axis) {
      if (!movesBase(axis))
        continue;
      Value offset = builder.createOrFold<arith::SubIOp>(
          resize(builder, box.offsets[axis], 64),
          resize(builder, plan.coordinates[plan.axes[axis]], 64));
      corner = OffsetOp::create(builder, corner,
                                arith::MulIOp::create(builder, offset, box.strides[axis]));
    }
    Value from = PointerCastOp::create(builder, builder.getI64Type(), anchor);
    Value to = PointerCastOp::create(builder, builder.getI64Type(), corner);
    Value distance = arith::SubIOp::create(builder, to, from);
    Value mask = integerConstant(builder, (1 << distanceBits) - 1, 32);
    for (unsigned shift : {alignmentBits, alignmentBits + distanceBits}) {
      Value part = arith::ShRUIOp::create(builder, distance, integerConstant(builder, shift, 64));
      plan.coordinates.push_back(arith::AndIOp::create(builder, resize(builder, part, 32), mask));
    }
  }

  Operation *access;
  Box box;
  const FactAnalysis &facts;
  GuardBuilder &guards;
  bool allowsWindows;
  TensorMapPlan plan;
  /// The tile's axes that have a window.
  llvm::SmallDenseSet<unsigned> windows;
  /// The parameter that the distance is measured from, if there is a distance.
  BlockArgument anchor;
  /// The launch steps that must not be negative.
  SmallVector<uint32_t> conditions;
};

} // namespace

TensorMapPlan planTensorMap(Operation *access, GuardBuilder &guards, bool allowsWindows) {
  FactAnalysis facts(access->getParentOfType<func::FuncOp>());
  MapPlanner planner(access, facts, guards, allowsWindows);
  const Reason *refusal = planner.tryPlanning();
  return refusal ? TensorMapPlan{.refusal = refusal} : planner.commit();
}

const Reason *whyNoTensorMap(Operation *access, const FactAnalysis &facts, GuardBuilder &guards,
                             bool allowsWindows) {
  return MapPlanner(access, facts, guards, allowsWindows).tryPlanning();
}

} // namespace despina::tile
