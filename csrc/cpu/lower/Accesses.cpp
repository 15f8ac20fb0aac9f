#include "cpu/lower/Accesses.h"

#include "cpu/emit/Loops.h"

using namespace mlir;

namespace despina::cpu::lower {

/// A pointer may have been cast from one to narrower elements.
static constexpr llvm::Align Unaligned = llvm::Align::Constant<1>();

static llvm::Value *addressesOf(Lanes &lanes, Value pointers, std::optional<EvenAddresses> even) {
  if (!even)
    return lanes.of(pointers);
  llvm::IRBuilder<> &builder = lanes.emitter.builder;
  llvm::Value *offsets =
      builder.CreateMul(lanes.spread(even->stride), laneNumbers(builder.getInt64Ty(), lanes.count));
  return builder.CreateGEP(lanes.emitter.pointeeType(pointers), even->first, offsets);
}

static llvm::Value *maskOf(Lanes &lanes, Operation *op) {
  llvm::IRBuilder<> &builder = lanes.emitter.builder;
  Value given = Access(op).mask;
  llvm::Value *mask = given ? lanes.of(given) : lanes.spread(builder.getTrue());
  return lanes.active ? builder.CreateAnd(mask, lanes.active) : mask;
}

static void checkBounds(Lanes &lanes, Operation *op, std::optional<EvenAddresses> even) {
  Bounds bounds(lanes.emitter, op);
  if (!bounds || (even && even->areChecked))
    return;
  llvm::IRBuilder<> &builder = lanes.emitter.builder;
  llvm::Value *mask = maskOf(lanes, op);
  auto laneByLane = [&] { bounds.checkLanes(addressesOf(lanes, Access(op).pointers, even), mask); };
  if (!even)
    return laneByLane();
  emitIf(builder, builder.CreateNot(bounds.holdsRun(*even, builder.getInt64(lanes.count))),
         laneByLane);
}

llvm::Value *resultWhenOff(Lanes &lanes, Operation *op) {
  if (op->getNumResults() == 0)
    return nullptr;
  if (auto load = dyn_cast<tile::LoadOp>(op); load && load.getOther())
    return lanes.at({load.getOther(), spanning(shapeOf(load))});
  return llvm::Constant::getNullValue(lanes.emitter.registerType(op->getResult(0)));
}

namespace {

/// One vector of a load or a store.
class Transfer {
public:
  Transfer(Lanes &lanes, Operation *op)
      : lanes(lanes), builder(lanes.emitter.builder), pointers(Access(op).pointers),
        element(lanes.emitter.pointeeType(pointers)), mask(maskOf(lanes, op)) {
    auto store = dyn_cast<tile::StoreOp>(op);
    isLoad = !store;
    values = store ? lanes.of(store.getValue()) : lanes.spread(resultWhenOff(lanes, op));
  }

  llvm::Value *emitEven(EvenAddresses even) {
    auto *stride = dyn_cast<llvm::ConstantInt>(even.stride);
    if (stride && stride->isOne())
      return adjacent(even.first);
    if (stride && stride->isZero() && isLoad && isAllTrue(mask))
      return lanes.spread(builder.CreateAlignedLoad(element, even.first, Unaligned));
    if (stride && stride->equalsInt(2) && lanes.emitter.options.target.hasCheapMasks)
      return alternate(even.first);
    auto apart = [&] { return scattered(addressesOf(lanes, pointers, even)); };
    if (stride)
      return apart();
    return emitBranch(
        builder, builder.CreateICmpEQ(even.stride, builder.getInt64(1)),
        [&] { return adjacent(even.first); }, apart);
  }

  llvm::Value *emitUnknown() {
    llvm::Value *addresses = lanes.of(pointers);
    std::optional<int64_t> likely = lanes.emitter.plan.recomputation.likelyStride(
        {pointers, spanning(shapeOf(pointers))}, lanes.laneCounter);
    bool mayBeAdjacent = lanes.count > 1 && likely.value_or(1) == 1;
    if (!lanes.emitter.plan.savesCode)
      return mayBeAdjacent ? adjacentOrScattered(addresses) : scattered(addresses);

    std::string name = isLoad ? "load." : "store.";
    llvm::raw_string_ostream(name) << lanes.count << "." << *element;
    llvm::Value *flags = builder.CreateSExt(mask, typeLike(mask, builder.getInt32Ty()));
    auto define = [&](ArrayRef<llvm::Value *> parameters) {
      mask = builder.CreateIsNeg(parameters[1]);
      values = parameters[2];
      return adjacentOrScattered(parameters[0]);
    };
    llvm::Type *result = isLoad ? values->getType() : builder.getVoidTy();
    return callHelper(builder, name, result, {addresses, flags, values}, define);
  }

private:
  /// Looks at the addresses themselves, since a gather costs far more than the test.
  llvm::Value *adjacentOrScattered(llvm::Value *addresses) {
    auto apart = [&] { return scattered(addresses); };
    auto testAndTransfer = [&] {
      llvm::Value *first = builder.CreateExtractElement(addresses, uint64_t{0});
      llvm::Value *expected = addressesOf(lanes, pointers, {{first, builder.getInt64(1)}});
      llvm::Value *strays = builder.CreateAnd(builder.CreateICmpNE(addresses, expected), mask);
      return emitBranch(builder, builder.CreateOrReduce(strays), apart,
                        [&] { return adjacent(first); });
    };
    if (isAllTrue(mask))
      return testAndTransfer();
    return emitBranch(builder, builder.CreateOrReduce(mask), testAndTransfer,
                      [&] { return isLoad ? values : nullptr; });
  }

  llvm::Value *adjacent(llvm::Value *first) { return adjacent(first, values, mask); }

  llvm::Value *adjacent(llvm::Value *first, llvm::Value *bits, llvm::Value *on) {
    if (isLoad && isAllTrue(on))
      return builder.CreateAlignedLoad(bits->getType(), first, Unaligned);
    if (isLoad)
      return builder.CreateMaskedLoad(bits->getType(), first, Unaligned, on, bits);
    if (isAllTrue(on))
      builder.CreateAlignedStore(bits, first, Unaligned);
    else
      builder.CreateMaskedStore(bits, first, Unaligned, on);
    return nullptr;
  }

  /// Every other element, as half the lanes of a vector twice as long.
  llvm::Value *alternate(llvm::Value *first) {
    auto spaceOut = [&](llvm::Value *vector) {
      return shuffle(builder, vector, llvm::Constant::getNullValue(vector->getType()),
                     2 * lanes.count, [&](int lane) { return lane % 2 ? lanes.count : lane / 2; });
    };
    llvm::Value *spaced = spaceOut(values);
    llvm::Value *loaded = adjacent(first, spaced, spaceOut(mask));
    if (!isLoad)
      return nullptr;
    return shuffle(builder, loaded, nullptr, lanes.count, [](int lane) { return 2 * lane; });
  }

  llvm::Value *scattered(llvm::Value *addresses) {
    if (isLoad)
      return builder.CreateMaskedGather(values->getType(), addresses, Unaligned, mask, values);
    builder.CreateMaskedScatter(values, addresses, Unaligned, mask);
    return nullptr;
  }

  Lanes &lanes;
  llvm::IRBuilder<> &builder;
  Value pointers;
  llvm::Type *element;
  llvm::Value *mask;
  /// What a store writes, or what a load gives where its mask is false.
  llvm::Value *values;
  bool isLoad;
};

} // namespace

/// The operands of an atomic that say what to write: its `value`, after any `expected`.
static SmallVector<Value, 2> atomicOperands(Operation *op) {
  if (auto swap = dyn_cast<tile::CompareExchangeOp>(op))
    return {swap.getExpected(), swap.getValue()};
  return {cast<tile::AtomicOp>(op).getValue()};
}

llvm::Value *emitTransfer(Lanes &lanes, Operation *op, std::optional<EvenAddresses> even) {
  checkBounds(lanes, op, even);
  Transfer transfer(lanes, op);
  return even ? transfer.emitEven(*even) : transfer.emitUnknown();
}

llvm::Value *emitUpdate(Lanes &lanes, Operation *op, std::optional<EvenAddresses> even,
                        Atomics &atomics) {
  checkBounds(lanes, op, even);
  llvm::Value *mask = maskOf(lanes, op);
  auto operands = llvm::map_to_vector<4>(atomicOperands(op), [&](Value v) { return lanes.of(v); });
  if (even && even->stride == lanes.emitter.builder.getInt64(1) && isAllTrue(mask))
    return atomics.updateAdjacent(op, even->first, operands);
  return atomics.updateLanes(op, addressesOf(lanes, Access(op).pointers, even), operands, mask);
}

void emitScalarAccess(Emitter &emitter, Operation *op) {
  llvm::IRBuilder<> &builder = emitter.builder;
  Access access(op);
  llvm::Value *address = emitter.scalar(access.pointers);
  llvm::Value *isOn = access.mask ? emitter.scalar(access.mask) : builder.getTrue();
  Bounds(emitter, op).checkLanes(address, isOn);
  if (auto store = dyn_cast<tile::StoreOp>(op))
    return emitIf(builder, isOn, [&] {
      builder.CreateAlignedStore(emitter.scalar(store.getValue()), address, Unaligned);
    });

  llvm::Type *type = emitter.registerType(op->getResult(0));
  auto load = dyn_cast<tile::LoadOp>(op);
  auto whenOn = [&]() -> llvm::Value * {
    if (load)
      return builder.CreateAlignedLoad(type, address, Unaligned, load.getIsVolatile());
    auto scalar = [&](Value value) { return emitter.scalar(value); };
    Atomics atomics(emitter);
    llvm::Value *old =
        atomics.updateOne(op, address, llvm::map_to_vector<4>(atomicOperands(op), scalar));
    atomics.finish();
    return old;
  };
  auto whenOff = [&]() -> llvm::Value * {
    return load && load.getOther() ? emitter.scalar(load.getOther())
                                   : llvm::Constant::getNullValue(type);
  };
  emitter.bind(op->getResult(0), emitBranch(builder, isOn, whenOn, whenOff));
}

} // namespace despina::cpu::lower
