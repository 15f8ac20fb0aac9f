// `multiple_of` speaks only of the first element of each contiguous run, and does not say how long
// the runs are. Taking them to be shorter than the user meant would prove too much, so every doubt
// here is settled in favour of longer runs.
#include "tile/analysis/Hints.h"

#include "tile/analysis/Values.h"

#include <numeric>

using namespace mlir;

namespace despina::tile {

/// Hints nest in either order, and are meant together.
static std::optional<ArrayRef<int64_t>> promisedContiguity(HintOp hint) {
  for (HintOp inner = hint; inner; inner = inner.getSource().getDefiningOp<HintOp>())
    if (inner.getContiguity())
      return inner.getContiguity();
  for (Operation *user : hint->getUsers())
    if (auto outer = dyn_cast<HintOp>(user); outer && outer->getBlock() == hint->getBlock())
      if (auto promised = promisedContiguity(outer))
        return promised;
  return std::nullopt;
}

/// Makes each aligned run of `length` rise by `unit`.
static void promiseRuns(MutableArrayRef<Stride> axis, int64_t length, int64_t unit,
                        unsigned width) {
  for (auto [bit, stride] : llvm::enumerate(axis.take_front(std::countr_zero<uint64_t>(length))))
    stride = {Congruence::exactly(unit << bit).wrap(width), static_cast<float>(unit << bit)};
}

/// How many index bits are contiguous. To the user, so is a run whose 32-bit offsets might wrap.
static size_t contiguousBits(ArrayRef<Stride> axis, int64_t unit) {
  size_t bits = 0;
  while (bits < axis.size() && axis[bits].change.bits() >= 32 &&
         axis[bits].change.admits(unit << bits))
    ++bits;
  return bits;
}

static void strengthen(Congruence &known, Congruence promised) {
  if (known.bits() < promised.bits())
    known = promised;
}

static void promiseDivisibility(Facts &facts, Shape shape, ArrayRef<int64_t> divisors, int64_t unit,
                                bool runsArePromised) {
  SmallVector<Stride *> betweenRuns;
  int64_t ofRuns = 0, ofElements = 0;
  bool runsAreKnown = true;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    MutableArrayRef<Stride> strides = facts.along(shape, axis);
    if (strides.empty())
      continue;
    size_t bits = contiguousBits(strides, unit);
    promiseRuns(strides, int64_t{1} << bits, unit, facts.width);
    bool mayBeLonger = !runsArePromised && bits < strides.size() &&
                       !strides[bits].change.isExact() &&
                       strides[bits].guess == static_cast<float>(unit << bits);
    runsAreKnown &= !mayBeLonger;
    (bits != 0 || mayBeLonger ? ofRuns : ofElements) |= divisors[axis];
    for (Stride &stride : strides.drop_front(bits))
      betweenRuns.push_back(&stride);
  }
  // A union of divisors has as many trailing zeros as the least of them.
  int64_t divisor = ofRuns ? ofRuns : ofElements;
  Congruence promised =
      Congruence::multipleOf(std::max<int64_t>(divisor ? divisor : divisors.back(), 1))
          .limit(facts.width - 1);
  strengthen(facts.origin, promised);
  if (runsAreKnown)
    for (Stride *stride : betweenRuns)
      strengthen(stride->change, promised);
}

Facts applyHint(HintOp hint, Facts facts) {
  Shape shape = shapeOf(hint.getType());
  int64_t unit = holdsPointers(hint) ? pointeeBytes(hint) : 1;
  auto promiseAlongAxes = [&](std::optional<ArrayRef<int64_t>> lengths, int64_t step) {
    for (unsigned axis = 0; lengths && axis < shape.size(); ++axis)
      promiseRuns(facts.along(shape, axis), std::max<int64_t>((*lengths)[axis], 1), step,
                  facts.width);
  };
  std::optional<ArrayRef<int64_t>> contiguity = promisedContiguity(hint);
  promiseAlongAxes(contiguity, unit);
  promiseAlongAxes(hint.getConstancy(), 0);
  if (!hint.getDivisibility())
    return facts;
  // A run of 96 is known only as three of 32, which start at lesser multiples.
  SmallVector<int64_t> divisors(*hint.getDivisibility());
  for (unsigned axis = 0; contiguity && axis < shape.size(); ++axis)
    if (int64_t run = (*contiguity)[axis]; !llvm::isPowerOf2_64(run))
      divisors[axis] = std::gcd(divisors[axis], std::gcd(run, INT64_C(1) << 32) * unit);
  promiseDivisibility(facts, shape, divisors, unit, contiguity.has_value());
  return facts;
}

} // namespace despina::tile
