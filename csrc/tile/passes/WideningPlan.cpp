// Every search is a work list, since chains can be deeper than the stack.
#include "tile/passes/WideningPlan.h"

#include "tile/analysis/Effects.h"
#include "tile/analysis/Incoming.h"
#include "tile/analysis/Values.h"
#include "tile/passes/WidenAddresses.h"

using namespace mlir;

namespace despina::tile {

/// Strides this large are nearly all even, and the multipliers of hashes are odd.
static constexpr int64_t LeastHashMultiplier = 1 << 15;
/// Up to this, an odd factor may still be a stride, such as the size of a vocabulary.
static constexpr int64_t GreatestOddStride = 1 << 24;
/// A shift by less than this only changes an offset's unit, as from nibbles to bytes.
static constexpr int64_t LeastCuttingShift = 8;
/// A signed hash is shifted only for its top few bits, and an offset for the number of its page.
static constexpr int64_t LeastHashShift = 24;
/// An offset times a power of two up to this is still one, in smaller units.
static constexpr int64_t GreatestUnit = 16;

bool isMark(Operation *op, StringRef mark) {
  return isa_and_nonnull<HintOp>(op) && op->hasAttr(mark);
}

bool isDivision(Operation *op) {
  return isa_and_nonnull<arith::DivSIOp, arith::RemSIOp, arith::DivUIOp, arith::RemUIOp>(op);
}

static bool divides(Operation *op) {
  return isDivision(op) || isa_and_nonnull<arith::ShRSIOp, arith::ShRUIOp>(op);
}

static bool isArithmetic(Operation *op) {
  return isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp>(op);
}

static bool keepsValues(Operation *op) {
  return isa<SplatOp, ItemOp, BroadcastOp, ReshapeOp, PermuteOp, HintOp, arith::ExtSIOp,
             arith::ExtUIOp>(op);
}

/// Whether the low bits of the result depend on the high bits of an operand.
static bool readsHighBits(Operation *op) {
  Operation *combiner = plainCombinerOf(op);
  return divides(op) || isa_and_nonnull<arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp,
                                        arith::MaxUIOp, math::AbsIOp>(combiner ? combiner : op);
}

/// Whether the result may need more bits than the operands do.
static bool mayOverflow(Operation *op) {
  return isArithmetic(op) || isMark(op, UnsignedMark) || isa_and_nonnull<arith::TruncIOp>(op) ||
         isa_and_nonnull<arith::AddIOp>(plainCombinerOf(op));
}

MutableArrayRef<OpOperand> operandsPassed(Operation *op) {
  if (isMark(op, SealedMark))
    return {};
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(op))
    return op->getOpOperands().take_front(integerBits(op->getOperand(0)) == 32);
  // To truncate what was loaded, or shifted down, is to take a field out of it.
  if (isa<arith::TruncIOp>(op)) {
    Operation *source = op->getOperand(0).getDefiningOp();
    bool isComputed = isArithmetic(source) || isDivision(source) || isMark(source, ExactMark) ||
                      isa_and_nonnull<arith::ExtSIOp, arith::MinSIOp, arith::SelectOp>(source);
    return op->getOpOperands().take_front(isComputed);
  }
  if (isa<arith::SelectOp>(op))
    return op->getOpOperands().drop_front();
  if (isa<GatherOp>(op))
    return op->getOpOperands().take_front();
  if (isArithmetic(op) || keepsValues(op) || readsHighBits(op) || plainCombinerOf(op) ||
      isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, SliceOp, JoinOp, SplitOp>(op))
    return op->getOpOperands();
  return {};
}

static bool multipliesBy(Value value, function_ref<bool(int64_t)> accepts) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::ShLIOp>(op)) {
    int64_t count = constantInteger(op->getOperand(1)).value_or(-1);
    return count >= 0 && count < 32 && accepts(int64_t{1} << count);
  }
  return isa_and_nonnull<arith::MulIOp>(op) && llvm::any_of(op->getOperands(), [&](Value factor) {
           while (isa_and_nonnull<SplatOp, HintOp>(factor.getDefiningOp()))
             factor = factor.getDefiningOp()->getOperand(0);
           std::optional<int64_t> known = constantInteger(factor);
           return known && accepts(*known);
         });
}

static bool multipliesByOdd(Value value, int64_t beyond) {
  return multipliesBy(value, [&](int64_t factor) {
    return factor % 2 != 0 && (factor > beyond || factor < -beyond);
  });
}

static bool hasUnknownFactor(Value value) {
  return isa_and_nonnull<arith::MulIOp>(value.getDefiningOp()) &&
         !multipliesBy(value, [](int64_t) { return true; });
}

static bool scrambles(Value value) { return multipliesByOdd(value, LeastHashMultiplier); }

WideningPlan::WideningPlan(func::FuncOp kernel, std::span<const unsigned> largeParameters)
    : ranges(kernel) {
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        llvm::for_each(block.getArguments(), [&](Value argument) { number(argument); });
    llvm::for_each(op->getResults(), [&](Value result) { number(result); });
  });
  // Where the search stops depends on where hashes go, so it first goes everywhere.
  link();
  findOrigins();
  // A scalar that only counts is the number of a row, whatever multiplies it.
  scrambled = computedFrom([&](Value value) {
    return multipliesByOdd(value, GreatestOddStride) &&
           (data.contains(value) || carried.contains(value) || lanes.contains(value));
  });
  link();

  TargetFinder finder;
  auto isLarge = [&](Value pointers) {
    Targets targets = finder.of(pointers);
    return targets.unknown || llvm::any_of(largeParameters, [&](unsigned parameter) {
             return targets.parameters.contains(parameter);
           });
  };
  kernel.walk([&](Operation *op) { survey(op, isLarge); });
  findMixed();
  link();
  findDifferences();
  for (OpOperand *offset : boxOffsets)
    addLowRoot(*offset);
  findDoubts();
  followPaths();
  classify();
  followConditions(guarding, /*guardsAccesses=*/true);
  followConditions(choosing, /*guardsAccesses=*/false);
  followOtherUsers();
  followPaths();
}

/// What an op computes, given the numbers of its operands.
static std::vector<intptr_t> expressionOf(TypeID kind, std::vector<intptr_t> operands) {
  operands.push_back(reinterpret_cast<intptr_t>(kind.getAsOpaquePointer()));
  return operands;
}

void WideningPlan::number(Value value) {
  if (integerBits(value) < 32)
    return;
  integers.push_back(value);
  auto fresh = static_cast<intptr_t>(integers.size());
  Operation *op = value.getDefiningOp();
  bool computes = op && op->getNumResults() == 1 && op->getNumRegions() == 0 &&
                  !operandsPassed(op).empty() && !isa<SliceOp>(op) &&
                  llvm::all_of(op->getOperands(), [&](Value v) { return numbers.contains(v); });
  std::optional<int64_t> known = constantInteger(value);
  auto isUniform = [&](Value operand) { return uniform.contains(operand); };
  if (known || parameterNumber(value) || isa_and_nonnull<NumProgramsOp>(op) ||
      (computes && llvm::all_of(op->getOperands(), isUniform)))
    uniform.insert(value);

  std::vector<intptr_t> key;
  if (known) {
    key = expressionOf(TypeID::get<arith::ConstantOp>(), {*known});
  } else if (computes) {
    for (Value operand : op->getOperands())
      key.push_back(numbers.lookup(operand));
    if (op->hasTrait<OpTrait::IsCommutative>())
      llvm::sort(key);
    if (keepsValues(op))
      fresh = key.front();
    key = keepsValues(op) ? std::vector<intptr_t>() : expressionOf(op->getName().getTypeID(), key);
  } else if (auto iota = dyn_cast_if_present<IotaOp>(op)) {
    key = expressionOf(TypeID::get<IotaOp>(), {iota.getType().getNumElements()});
  } else if (auto id = dyn_cast_if_present<ProgramIdOp>(op)) {
    key = expressionOf(TypeID::get<ProgramIdOp>(), {id.getAxis()});
  }
  numbers[value] = key.empty() ? fresh : expressions.try_emplace(key, fresh).first->second;
}

bool WideningPlan::isTakenApart(Operation *op) const {
  if (!isDivision(op))
    return false;
  auto has = [&](TypeID kind) {
    return expressions.contains(
        expressionOf(kind, {numbers.lookup(op->getOperand(0)), numbers.lookup(op->getOperand(1))}));
  };
  return (has(TypeID::get<arith::DivSIOp>()) && has(TypeID::get<arith::RemSIOp>())) ||
         (has(TypeID::get<arith::DivUIOp>()) && has(TypeID::get<arith::RemUIOp>()));
}

bool WideningPlan::onlyRescales(Operation *op) const {
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op))
    return ranges.of(op->getOperand(1)).getUnsignedMax().ult(LeastCuttingShift);
  return isa<arith::AndIOp>(op) && llvm::any_of(op->getOperands(), [&](Value mask) {
           return ranges.of(mask).isAllNegative();
         });
}

bool WideningPlan::makesSmall(Operation *op) const {
  return hasSmallResult(op) && !isTakenApart(op);
}

bool WideningPlan::mayWrap(Value value) const {
  return integerBits(value) == 32 && mayOverflow(value.getDefiningOp()) && !ranges.fitsInt32(value);
}

bool WideningPlan::hasSmallResult(Operation *op) const {
  if (!op)
    return false;
  if (isa<arith::RemSIOp, arith::RemUIOp>(op)) {
    // `n + 1` and an unsigned `n` are small too, but `rows * pitch` may be a large tensor's size.
    Value divisor = op->getOperand(1);
    return ranges.of(divisor).getMinSignedBits() <= (integerBits(divisor) == 32 ? 34 : 32);
  }
  if (isa<arith::ShRSIOp>(op))
    return ranges.of(op->getOperand(1)).getUnsignedMin().uge(LeastHashShift);
  if (isa<arith::ShRUIOp>(op))
    return !onlyRescales(op);
  return isa<arith::AndIOp>(op) && llvm::any_of(op->getOperands(), [&](Value mask) {
           return ranges.of(mask).isAllNonNegative() && ranges.fitsInt32(mask);
         });
}

bool WideningPlan::stops(Operation *op) const {
  if (isTakenApart(op))
    return false;
  auto isWide = [&](Value operand) { return ranges.of(operand).getMinSignedBits() > 16; };
  if (isa<arith::XOrIOp>(op) && llvm::all_of(op->getOperands(), isWide))
    return true;
  auto takes = [&](const Values &values) {
    return llvm::any_of(op->getOperands(), [&](Value v) { return values.contains(v); }) &&
           !isMark(op->getOperand(0).getDefiningOp(), ExactMark);
  };
  if (takes(mixed) && makesSmall(op))
    return true;
  // Shifts left and then right take a field out of unsigned data.
  if (isa<arith::ShRUIOp>(op) && integerBits(op->getResult(0)) == 32)
    return !onlyRescales(op) || takes(scrambled) || takes(shiftedData);
  bool cutsDown = isMark(op, UnsignedMark) ||
                  isa<arith::RemSIOp, arith::RemUIOp, arith::DivUIOp, arith::ShRSIOp,
                      arith::ShRUIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp, math::AbsIOp,
                      arith::TruncIOp, arith::ExtUIOp>(op);
  return cutsDown && takes(scrambled) && !onlyRescales(op);
}

DenseSet<intptr_t> WideningPlan::uncutParts(bool (WideningPlan::*cuts)(Operation *) const) const {
  Values uncut = paths;
  for (OpOperand *offset : boxOffsets)
    uncut.insert(offset->get());
  DenseSet<intptr_t> parts;
  for (size_t next = 0; next < uncut.size(); ++next) {
    Value value = uncut[next];
    parts.insert(numbers.lookup(value));
    if (!(this->*cuts)(value.getDefiningOp()))
      uncut.insert_range(sourcesOf(value));
  }
  return parts;
}

void WideningPlan::findOrigins() {
  data = computedFrom([&](Value value) {
    Operation *op = value.getDefiningOp();
    return op && !uniform.contains(value) && sourcesOf(value).empty() &&
           !isa<IotaOp, ProgramIdOp>(op);
  });
  carried = computedFrom(
      [](Value value) { return isa<BlockArgument>(value) && !incomingValues(value).empty(); });
  lanes = computedFrom([](Value value) { return isa_and_nonnull<IotaOp>(value.getDefiningOp()); });
}

void WideningPlan::findMixed() {
  // `row * pitch` is known by the `+ cols` that follows it.
  DenseSet<intptr_t> parts = uncutParts(&WideningPlan::makesSmall), rowStarts;
  for (Value value : integers)
    if (auto sum = value.getDefiningOp<arith::AddIOp>())
      for (unsigned side : {0U, 1U})
        if (lanes.contains(sum->getOperand(1 - side)) && !carried.contains(sum->getOperand(side)))
          rowStarts.insert(numbers.lookup(sum->getOperand(side)));

  auto isMixing = [&](Value value) {
    if (parts.contains(numbers.lookup(value)))
      return false;
    if (scrambles(value))
      return true;
    if (!mayWrap(value))
      return false;
    // An even factor loses low bits, so no hash has one.
    return data.contains(value) || multipliesByOdd(value, 1) ||
           (hasUnknownFactor(value) && !rowStarts.contains(numbers.lookup(value)));
  };
  Values shifted = computedFrom([&](Value value) {
    return mayWrap(value) && data.contains(value) && isa<arith::ShLIOp>(value.getDefiningOp());
  });
  mixed = computedFrom(isMixing);
  shiftedData = std::move(shifted);
}

SmallVector<Value> WideningPlan::sourcesOf(Value value) const {
  if (scf::ForOp loop = loopIndexedBy(value))
    return {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()};
  SmallVector<Value> sources = incomingValues(value);
  if (Operation *op = value.getDefiningOp(); op && !stops(op))
    for (OpOperand &operand : operandsPassed(op))
      sources.push_back(operand.get());
  return sources;
}

void WideningPlan::link() {
  users.clear();
  for (Value value : integers)
    for (Value source : sourcesOf(value))
      users[source].push_back(value);
}

void WideningPlan::findDifferences() {
  for (Value value : integers)
    if (Operation *op = value.getDefiningOp();
        integerBits(value) == 32 && mayOverflow(op) && !ranges.fitsInt32(value) &&
        (isMark(op, UnsignedMark) || !sourcesOf(value).empty()))
      high.insert(value);
  SmallVector<Value> pending(high.begin(), high.end());
  while (!pending.empty()) {
    Value source = pending.pop_back_val();
    for (Value user : users.lookup(source)) {
      Operation *op = user.getDefiningOp();
      if (isMark(op, ExactMark)) // It is widened in place, if at all.
        continue;
      bool isNew = (low.contains(source) || readsHighBits(op)) && low.insert(user);
      isNew |= (low.contains(user) || !ranges.fitsInt32(user)) && high.insert(user);
      if (isNew)
        pending.push_back(user);
    }
  }
}

WideningPlan::Values WideningPlan::computedFrom(function_ref<bool(Value)> isSeed) const {
  Values values;
  values.insert_range(llvm::make_filter_range(integers, isSeed));
  for (size_t next = 0; next < values.size(); ++next)
    for (Value user : users.lookup(values[next]))
      if (!loopIndexedBy(user)) // An index only counts, whatever its bounds are made of.
        values.insert(user);
  return values;
}

void WideningPlan::survey(Operation *op, function_ref<bool(Value)> isLarge) {
  if (isMark(op, ExactMark))
    loopBounds.push_back(&op->getOpOperand(0));
  TypeSwitch<Operation *>(op)
      .Case([&](OffsetOp offset) {
        if (isLarge(offset.getBase()))
          addRoot(offset.getOffsetMutable());
        else
          otherIndices.push_back(&offset.getOffsetMutable());
      })
      .Case([&](PointerCastOp cast) {
        if (integerBits(cast.getSource()))
          addRoot(cast.getSourceMutable());
      })
      .Case<ReadOp, WriteOp>([&](auto box) {
        if (!isLarge(box.getBase())) {
          for (OpOperand &use : box.getOffsetsMutable())
            otherIndices.push_back(&use);
          return;
        }
        largeBoxes.insert(op);
        for (MutableOperandRange group : {box.getExtentsMutable(), box.getStridesMutable()})
          for (OpOperand &use : group)
            addRoot(use);
        for (OpOperand &use : box.getOffsetsMutable())
          boxOffsets.push_back(&use);
      })
      .Case<LoadOp, StoreOp, AtomicOp>([&](auto access) {
        if (Value mask = access.getMask())
          (isLarge(access.getPointers()) ? guarding : choosing).insert(mask);
      })
      .Case<scf::IfOp, scf::ConditionOp, AssertOp, AssumeOp>(
          [&](auto test) { guarding.insert(test.getCondition()); })
      .Case([&](arith::SelectOp select) { choosing.insert(select.getCondition()); });
}

void WideningPlan::addRoot(OpOperand &use) {
  roots.insert(&use);
  paths.insert(use.get());
}

void WideningPlan::addLowRoot(OpOperand &use) {
  if (low.contains(use.get()))
    lowRoots.insert(&use);
  paths.insert(use.get());
}

void WideningPlan::followPaths() {
  for (; nextPath < paths.size(); ++nextPath) {
    Value value = paths[nextPath];
    paths.insert_range(sourcesOf(value));
    if (isMark(value.getDefiningOp(), ExactMark))
      roots.insert(&value.getDefiningOp()->getOpOperand(0));
    if (auto select = value.getDefiningOp<arith::SelectOp>())
      guarding.insert(select.getCondition());
  }
}

void WideningPlan::classify() {
  DenseSet<intptr_t> parts;
  for (Value value : paths)
    parts.insert(numbers.lookup(value));
  auto isPart = [&](Value value) { return parts.contains(numbers.lookup(value)); };
  withOffset = computedFrom([&](Value value) {
    Operation *op = value.getDefiningOp();
    // `x + start + i` moves the pointer twice, and only its mask has the sum.
    bool addsParts = isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op) &&
                     llvm::all_of(op->getOperands(), isPart);
    return high.contains(value) && (isPart(value) || addsParts);
  });
  withOtherProduct = computedFrom([&](Value value) {
    auto isUnit = [](int64_t factor) { return factor > 0 && GreatestUnit % factor == 0; };
    return isa_and_nonnull<arith::MulIOp, arith::ShLIOp>(value.getDefiningOp()) &&
           high.contains(value) && !isPart(value) && !uniform.contains(value) &&
           !multipliesBy(value, isUnit);
  });
  withHashArithmetic = computedFrom([&](Value value) {
    if (!mayWrap(value) || isPart(value) || uniform.contains(value))
      return false;
    const bool varies = data.contains(value) || lanes.contains(value) || carried.contains(value);
    Operation *op = value.getDefiningOp();
    return multipliesByOdd(value, 1) || (varies && hasUnknownFactor(value)) ||
           (data.contains(value) && isa<arith::ShLIOp>(op));
  });
  withUnknownFactor = computedFrom([&](Value value) {
    return mayWrap(value) && hasUnknownFactor(value) && !isPart(value) && !uniform.contains(value);
  });
  withOtherHash = computedFrom([&](Value value) { return scrambles(value) && !isPart(value); });
}

bool WideningPlan::isOffset(Value value) const {
  return withOffset.contains(value) && !withOtherProduct.contains(value) &&
         !withOtherHash.contains(value);
}

/// Whether `value` may be the length of a large tensor. One of 32 bits is unsigned, or is computed
/// from the parameters.
bool WideningPlan::isSize(Value value) const {
  if (!high.contains(value))
    return !ranges.fitsInt32(value) && integerBits(value) == 64;
  return uniform.contains(value) && ranges.of(value).getSignedMax().sgt(INT32_MAX);
}

void WideningPlan::followConditions(Values &booleans, bool guardsAccesses) {
  auto isHash = [&](Value side) { return withOtherHash.contains(side) && !uniform.contains(side); };
  for (size_t next = 0; next < booleans.size(); ++next) {
    booleans.insert_range(incomingValues(booleans[next]));
    Operation *op = booleans[next].getDefiningOp();
    auto comparison = dyn_cast_if_present<arith::CmpIOp>(op);
    if (!comparison || integerBits(comparison.getLhs()) < 32) {
      if (op && (comparison || !operandsPassed(op).empty() || isa<ReduceOp>(op)))
        for (Value operand : op->getOperands())
          if (integerBits(operand) == 1)
            booleans.insert(operand);
      continue;
    }
    // An equality is no bound, and may well match a key against a hash.
    bool orders = comparison.getPredicate() != arith::CmpIPredicate::eq &&
                  comparison.getPredicate() != arith::CmpIPredicate::ne;
    auto isBounded = [&](Value side, Value limit) {
      return !isHash(side) && !isHash(limit) &&
             (isOffset(side) || (guardsAccesses && orders && isSize(limit)));
    };
    if (isBounded(comparison.getLhs(), comparison.getRhs()) ||
        isBounded(comparison.getRhs(), comparison.getLhs())) {
      addRoot(comparison.getLhsMutable());
      addRoot(comparison.getRhsMutable());
      if (!isOffset(comparison.getLhs()) && !isOffset(comparison.getRhs()))
        for (OpOperand &side : comparison->getOpOperands())
          if (withOtherProduct.contains(side.get()) &&
              (withHashArithmetic.contains(side.get()) ||
               (withUnknownFactor.contains(side.get()) && !lanes.contains(side.get()))))
            doubts.insert(&side);
    }
  }
}

void WideningPlan::followOtherUsers() {
  // A loop that only advances a pointer has no index in any offset.
  for (OpOperand *bound : loopBounds)
    if (isOffset(bound->get()) || uniform.contains(bound->get()))
      addRoot(*bound);

  auto quotientsOf = [&](bool ofOffset) {
    return computedFrom([&](Value value) {
      Operation *op = value.getDefiningOp();
      return divides(op) && low.contains(value) && isOffset(op->getOperand(0)) == ofOffset &&
             !uniform.contains(value);
    });
  };
  Values ofOffsets = quotientsOf(true), ofOthers = quotientsOf(false);
  for (OpOperand *index : otherIndices)
    if (ofOffsets.contains(index->get()) && !ofOthers.contains(index->get()))
      integerBits(index->get()) == 32 ? addLowRoot(*index) : addRoot(*index);
}

/// `op` stops the search. `reachesWhole` says that its result is not made small afterwards.
bool WideningPlan::isSurelyHash(Operation *op, bool reachesWhole) const {
  auto takes = [&](const Values &values) {
    return llvm::any_of(op->getOperands(), [&](Value v) { return values.contains(v); });
  };
  if (takes(scrambled) || takes(shiftedData))
    return true;
  auto isShiftOf = [&](Value shifted, Value source) {
    Operation *shift = shifted.getDefiningOp();
    return isa_and_nonnull<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(shift) &&
           numbers.lookup(shift->getOperand(0)) == numbers.lookup(source);
  };
  auto hasTopBitsOnly = [&](Value count) {
    return ranges.of(count).getUnsignedMin().uge(LeastHashShift);
  };
  const Value left = op->getOperand(0), right = op->getOperands().back();
  if (isa<arith::XOrIOp>(op))
    return !reachesWhole || isShiftOf(left, right) || isShiftOf(right, left);
  if (isa<arith::ShRUIOp>(op) && !hasTopBitsOnly(right) && !takes(data) && !takes(carried))
    return false;
  // To shift down and back up is to align.
  const bool isShiftedBack = expressions.contains(expressionOf(
      TypeID::get<arith::ShLIOp>(), {numbers.lookup(op->getResult(0)), numbers.lookup(right)}));
  return takes(mixed) && !(isa<arith::ShRSIOp, arith::ShRUIOp>(op) && isShiftedBack);
}

void WideningPlan::findDoubts() {
  const DenseSet<intptr_t> whole = uncutParts(&WideningPlan::hasSmallResult);
  auto isWhole = [&](Value value) { return whole.contains(numbers.lookup(value)); };
  DenseSet<intptr_t> products;
  for (Value value : integers)
    if (mayWrap(value) && !isWhole(value) && (hasUnknownFactor(value) || multipliesByOdd(value, 1)))
      products.insert(numbers.lookup(value));
  auto isProduct = [&](Value value) { return products.contains(numbers.lookup(value)); };
  // A product of parameters is a size, unless it starts a sum.
  const Values likeHashes = computedFrom([&](Value value) {
    auto sum = value.getDefiningOp<arith::AddIOp>();
    return !uniform.contains(value) &&
           (isProduct(value) || (sum && llvm::any_of(sum->getOperands(), isProduct)));
  });
  followPaths();
  for (Value value : llvm::to_vector(paths)) {
    Operation *op = value.getDefiningOp();
    if (!op || operandsPassed(op).empty())
      continue;
    // A mask gives the same bits either way.
    auto isInDoubt = [&](OpOperand &use) {
      if (!high.contains(use.get()) || isa<arith::AndIOp>(op))
        return false;
      if (stops(op))
        return !isSurelyHash(op, isWhole(value));
      return use.getOperandNumber() == 0 && hasSmallResult(op) && likeHashes.contains(use.get()) &&
             !isWhole(use.get());
    };
    for (OpOperand &use : op->getOpOperands())
      if (isInDoubt(use)) {
        doubts.insert(&use);
        paths.insert(use.get());
      }
  }
}

} // namespace despina::tile
