// RaiseAccesses: turn a tile of pointers and its mask back into a box of a strided array.
//
//   load %a + (row % M) * s + (k + 64 * i)  mask k < K - 64 * i
//     ==>  read %a[top, 64 * i] extents [M, K] strides [s, 1]
//
// The factor of each index in the address is that axis's stride. Each bound in the mask gives an
// axis its offset and its extent. So does a `% M`, once the wrapped elements are shown to be thrown
// away. Whatever remains of the address moves the base, so nothing depends on terms cancelling.
// A scalar in a load's mask sends the whole box out of bounds when it is false. A load whose
// bounds or offsets are beyond the launcher may still be raised on its own: see Windows.h.
//
// Requires: simplified IR, with induction scalarized.
// Ensures:  only accesses that TMA can do are rewritten, and only they add guards. The old
//           addresses are dead, and the next `simplify` removes them.
#include "tile/analysis/Declined.h"
#include "tile/analysis/FactAnalysis.h"
#include "tile/analysis/Observers.h"
#include "tile/analysis/TensorMaps.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"
#include "tile/passes/Rewriting.h"
#include "tile/passes/Windows.h"

using namespace mlir;

namespace despina::tile {

namespace {

/// Along a checked axis, the elements accessed are those with `0 <= offset + index < extent`.
struct Axis {
  Polynomial stride;
  Polynomial offset;
  Polynomial extent;
  std::optional<Limit> upperLimit;
  /// The mask itself leaves out negative coordinates.
  bool hasLowerLimit = false;
};

class Raiser {
public:
  Raiser(Operation *access, Value tile, GuardBuilder &guards, Conditions &conditions)
      : builder(access->getLoc(), access), tile(tile), guards(guards), conditions(conditions),
        forms(guards), axes(shapeOf(tile.getType()).size()) {}

  /// Builds the box just before the access, and gives it. Throws Declined.
  Operation *raise(Value pointers, Value mask, bool isStore) {
    AffineForm address = forms.wrapping(pointers);
    conditions = address.conditions;
    if (mask)
      readMask(mask, isStore);
    for (const Inequality &clamp : address.clamps)
      readClamp(clamp, isStore);
    Polynomial remainder = readStrides(address.value);

    // A base that is still a parameter spares its tensor map two axes.
    Value base = address.root;
    if (!remainder.terms().empty())
      base = OffsetOp::create(builder, base, build(remainder, 64));
    SmallVector<Value> extents, strides, offsets;
    SmallVector<bool> checked;
    for (auto [axis, length] : llvm::zip_equal(axes, shapeOf(tile.getType()))) {
      checked.push_back(axis.upperLimit.has_value());
      extents.push_back(build(checked.back() ? axis.extent : Polynomial::constant(length), 64));
      strides.push_back(build(axis.stride, 64));
      offsets.push_back(build(axis.offset, 32));
      if (checked.back())
        boundOffset(axis, isStore);
    }
    if (!flags.empty())
      applyFlags(offsets, checked);
    if (isStore)
      return WriteOp::create(builder, base, extents, strides, offsets, checked, false, tile);
    return ReadOp::create(builder, tile.getType(), base, extents, strides, offsets, checked);
  }

private:
  Polynomial invariantPart(const Polynomial &polynomial) {
    return polynomial.termsOf(
        [&](Polynomial::Variable name) { return forms.isLaunchInvariant(name); });
  }

  // index + offset < extent, where the extent is the part of the limit that never changes.
  void addUpperLimit(const Limit &limit, const Inequality &inequality) {
    Axis &axis = axes[limit.axis];
    if (axis.upperLimit == limit)
      return;
    need(!axis.upperLimit, reason::TwoBounds);
    axis.upperLimit = limit;
    axis.extent = invariantPart(inequality.greater);
    axis.offset = limit.excess + axis.extent;
  }

  // 0 <= index + offset. This fixes the offset, and the extent moves to suit.
  void addLowerLimit(const Inequality &inequality) {
    std::optional<Limit> opposite =
        limitOf({inequality.greater, inequality.lesser + Polynomial::constant(1)}, axes.size());
    need(opposite.has_value(), reason::MaskNotBounds);
    Axis &axis = axes[opposite->axis];
    need(axis.upperLimit && !axis.hasLowerLimit, reason::MaskNotBounds);
    axis.hasLowerLimit = true;
    axis.offset = opposite->excess;
    axis.extent = axis.offset - axis.upperLimit->excess;
  }

  void readMask(Value mask, bool isStore) {
    MaskForm form = forms.ofMask(mask, isStore ? nullptr : &flags);
    need(form.isComplete, reason::MaskNotBounds);
    SmallVector<Inequality> others;
    for (const MaskForm::Term &term : form.terms) {
      conditions.insert_range(term.conditions);
      if (std::optional<Limit> limit = limitOf(term.inequality, axes.size()))
        addUpperLimit(*limit, term.inequality);
      else
        others.push_back(term.inequality);
    }
    for (const Inequality &inequality : others)
      addLowerLimit(inequality);
  }

  /// Bounds would cut off an axis's padding, so one that has none yet must be a power of two.
  void applyFlags(MutableArrayRef<Value> offsets, MutableArrayRef<bool> checked) {
    ArrayRef<int64_t> shape = shapeOf(tile.getType());
    size_t axis = 0;
    while (axis < shape.size() && !checked[axis] && !llvm::isPowerOf2_64(shape[axis]))
      ++axis;
    need(axis < shape.size(), reason::MaskNotBounds);
    checked[axis] = true;
    Value outside = integerConstant(builder, -int64_t(llvm::PowerOf2Ceil(shape[axis])), 32);
    for (Value flag : flags) {
      need(!mayBeOffForLaunch(flag), reason::MaskNotBounds);
      offsets[axis] = arith::SelectOp::create(builder, flag, offsets[axis], outside);
    }
  }

  void readClamp(const Inequality &clamp, bool isStore) {
    std::optional<Limit> limit = limitOf(clamp, axes.size());
    need(limit && (axes[limit->axis].upperLimit == limit ||
                   (!isStore && isUnobservedPast(tile, *limit, forms, conditions))),
         reason::WrappedIndex);
    addUpperLimit(*limit, clamp);
  }

  /// Returns the part of the address that the axes do not account for.
  Polynomial readStrides(Polynomial address) {
    for (auto [number, axis] : llvm::enumerate(axes)) {
      Polynomial::Variable index = AffineForms::index(number);
      axis.stride = address.factorOf(index);
      need(axis.stride == invariantPart(axis.stride), reason::VaryingStride);
      address = address - axis.stride * (Polynomial::variable(index) + axis.offset);
    }
    return address;
  }

  /// Interval arithmetic forgets that two scalars move together, so it would find most differences
  /// possibly negative. Counting down from a fixed end is the exception.
  bool isLikelyNonNegative(const Polynomial &offset) {
    auto hasSign = [](const Polynomial &polynomial, bool positive) {
      return llvm::any_of(polynomial.terms(),
                          [&](const auto &term) { return (term.second > 0) == positive; });
    };
    Polynomial fixed = invariantPart(offset);
    return !hasSign(offset, false) || (hasSign(fixed, true) && !hasSign(offset - fixed, true));
  }

  /// Where pointers would read before the base, TMA gives zeros.
  void boundOffset(const Axis &axis, bool isStore) {
    bool mayBeNegative = axis.hasLowerLimit && !isStore;
    need(!axis.extent.terms().empty(), reason::VaryingExtent);
    std::optional<uint32_t> offset = guards.bound(build(axis.offset, 64));
    need(offset && (mayBeNegative || isLikelyNonNegative(axis.offset)), reason::NegativeStart);
    auto difference = [&](uint32_t a, uint32_t b) {
      return guards.combine(LaunchStep::Op::Subtract, a, b);
    };
    conditions.insert(difference(*offset, guards.constant(mayBeNegative ? INT32_MIN : 0)));
    conditions.insert(difference(guards.constant(INT32_MAX), *offset));
  }

  Value build(const Polynomial &polynomial, unsigned bits) {
    return forms.build(builder, polynomial, bits);
  }

  ImplicitLocOpBuilder builder;
  /// What is loaded or stored.
  Value tile;
  GuardBuilder &guards;
  Conditions &conditions;
  AffineForms forms;
  SmallVector<Axis> axes;
  /// The scalars in the mask.
  SmallVector<Value> flags;
};

} // namespace

static void replaceWithBox(LoadOp load, Operation *read) {
  Value result = read->getResult(0);
  ImplicitLocOpBuilder builder(load.getLoc(), load);
  if (load.getMask() && load.getOther())
    result = arith::SelectOp::create(builder, load.getMask(), result, load.getOther());
  replace(load, result);
}

static void replaceWithBox(StoreOp store, Operation *) { store.erase(); }

/// Replaces `access` with the box that `build` makes just before it, if TMA can do that box.
/// Returns why not, or null on success.
static const Reason *raise(auto access, FactAnalysis &facts, GuardBuilder &guards, bool isWindow,
                           function_ref<Operation *(Conditions &)> build) {
  Operation *previous = access->getPrevNode();
  auto firstNewOp = [&] {
    return previous ? previous->getNextNode() : &access->getBlock()->front();
  };
  const Reason *whyNot = nullptr;
  try {
    Conditions conditions;
    Operation *box = build(conditions);
    for (Operation *op = firstNewOp(); op != access; op = op->getNextNode())
      facts.include(op);
    whyNot = whyNoTensorMap(box, facts, guards, isWindow);
    if (!whyNot) {
      for (uint32_t condition : conditions)
        guards.assumeNonNegative(condition);
      replaceWithBox(access, box);
      return nullptr;
    }
  } catch (const Declined &declined) {
    whyNot = declined.why;
  }
  while (access->getPrevNode() != previous)
    access->getPrevNode()->erase();
  return whyNot;
}

static const Reason *raiseInArray(auto access, Value tile, FactAnalysis &facts,
                                  GuardBuilder &guards) {
  return raise(access, facts, guards, /*isWindow=*/false, [&](Conditions &conditions) {
    return Raiser(access, tile, guards, conditions)
        .raise(access.getPointers(), access.getMask(), isa<StoreOp>(*access));
  });
}

static const Reason *raiseLoad(LoadOp load, bool allowsWindows, FactAnalysis &facts,
                               GuardBuilder &guards) {
  if (load.getIsVolatile())
    return &reason::Volatile;
  const Reason *whyNot = raiseInArray(load, load.getResult(), facts, guards);
  if (!allowsWindows ||
      !llvm::is_contained({&reason::LoadedOffsets, &reason::MaskNotBounds, &reason::TwoBounds,
                           &reason::VaryingExtent, &reason::NegativeStart},
                          whyNot))
    return whyNot;
  const Reason *whyNoWindow =
      raise(load, facts, guards, /*isWindow=*/true,
            [&](Conditions &conditions) { return raiseAsWindow(load, facts, guards, conditions); });
  // The remedy for a negative start works, whatever else keeps the load from a window.
  return whyNoWindow && whyNot == &reason::NegativeStart ? whyNot : whyNoWindow;
}

/// Whether arithmetic makes `value` from a loaded tile.
static bool isLookedUp(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (sources[next].getDefiningOp<LoadOp>() && isTile(sources[next]))
      return true;
    if (Operation *op = sources[next].getDefiningOp())
      sources.insert_range(op->getOperands());
  }
  return false;
}

/// The first obstacle may have a remedy that is of no use, since a lookup would still stand in the
/// way.
static const Reason *rootCause(Operation *access, const Reason *first) {
  return !first->remedy.empty() && isLookedUp(access->getOperand(0)) ? &reason::LookedUp : first;
}

void raiseAccesses(func::FuncOp kernel, GuardBuilder &guards, bool allowsWindows,
                   function_ref<bool(Operation *)> wanted,
                   function_ref<void(Operation *, const Reason &)> declined) {
  SmallVector<Operation *> accesses;
  auto collect = [&](auto access) {
    if (isTile(access.getPointers()) && wanted(access))
      accesses.push_back(access);
  };
  // Loads go first, while the masks of the stores that they reach are as the user wrote them.
  kernel.walk([&](LoadOp load) { collect(load); });
  kernel.walk([&](StoreOp store) { collect(store); });
  if (accesses.empty() || !guards.isEnabled())
    return;

  FactAnalysis facts(kernel);
  for (Operation *access : accesses) {
    auto store = dyn_cast<StoreOp>(access);
    const Reason *whyNot = store ? raiseInArray(store, store.getValue(), facts, guards)
                                 : raiseLoad(cast<LoadOp>(access), allowsWindows, facts, guards);
    if (whyNot && declined)
      declined(access, *rootCause(access, whyNot));
  }
}

} // namespace despina::tile
