// tile.reduce: within each thread, then across lanes, then across warps through shared memory.
#include "gpu/emit/Combiner.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Scratch.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/SaveAndRestore.h>

using namespace llvm;
namespace arith = mlir::arith;

namespace despina::gpu {
namespace {

/// The bits of `map`'s input whose images lie in `mask`.
uint32_t inputsWithin(const LinearMap &map, uint32_t mask) {
  uint32_t inputs = 0;
  for (unsigned bit = 0; bit < map.bits(); ++bit)
    if (map[bit] & mask)
      inputs |= 1U << bit;
  return inputs;
}

/// The `redux.sync` that does what `op` does, on integers or on floats made to order as integers.
Intrinsic::ID reduxFor(mlir::Operation *op) {
  if (!op)
    return Intrinsic::not_intrinsic;
  mlir::Type type = op->getResult(0).getType();
  if (!type.isF32() && !(type.isInteger() && tile::elementBits(type) <= 32))
    return Intrinsic::not_intrinsic;
  return TypeSwitch<mlir::Operation *, Intrinsic::ID>(op)
      .Case([](arith::AddIOp) { return Intrinsic::nvvm_redux_sync_add; })
      .Case([](arith::AndIOp) { return Intrinsic::nvvm_redux_sync_and; })
      .Case([](arith::OrIOp) { return Intrinsic::nvvm_redux_sync_or; })
      .Case([](arith::XOrIOp) { return Intrinsic::nvvm_redux_sync_xor; })
      .Case([](arith::MaxUIOp) { return Intrinsic::nvvm_redux_sync_umax; })
      .Case([](arith::MinUIOp) { return Intrinsic::nvvm_redux_sync_umin; })
      .Case<arith::MaxSIOp, arith::MaxNumFOp>([](auto) { return Intrinsic::nvvm_redux_sync_max; })
      .Case<arith::MinSIOp, arith::MinNumFOp>([](auto) { return Intrinsic::nvvm_redux_sync_min; })
      .Default(Intrinsic::ID{});
}

Value *redux(IRBuilder<> &ir, Intrinsic::ID operation, Value *value) {
  Type *type = value->getType();
  auto wholeWarp = [&](Value *word) {
    return ir.CreateIntrinsic(operation, {word, ir.getInt32(~0U)});
  };
  if (type->isIntegerTy())
    return ir.CreateTrunc(wholeWarp(ir.CreateSExt(value, ir.getInt32Ty())), type);
  // Flipping a negative float's lower bits makes it order as an integer. A NaN must lose, so it
  // becomes the extreme integer, which flips back into a NaN.
  auto flip = [&](Value *bits) {
    return ir.CreateXor(bits, ir.CreateLShr(ir.CreateAShr(bits, 31), 1));
  };
  Value *loser = ir.getInt32(operation == Intrinsic::nvvm_redux_sync_max ? 0x80000000 : 0x7fffffff);
  Value *key = flip(ir.CreateBitCast(value, ir.getInt32Ty()));
  key = ir.CreateSelect(ir.CreateFCmpUNO(value, value), loser, key);
  return ir.CreateBitCast(flip(wholeWarp(key)), type);
}

class TileReduction {
public:
  TileReduction(Emitter &emitter, tile::ReduceOp op)
      : emitter(emitter), op(op), combine(emitter, op.getCombiner()),
        source(layoutOf(op.getSources().front())) {
    Axes axes = axesOf(op.getSources().front());
    axisMask = axes.mask(op.getAxis());
    toResult = axes.dropping(axisMask);
    result = source.through(toResult);
  }

  void emit() {
    Tuples totals = withinThread();
    uint32_t warps = inputsWithin(source.warps(), axisMask);
    acrossLanes(totals, inputsWithin(source.lanes(), axisMask), /*forAllLanes=*/!warps);
    size_t perPiece = totals.size() / reductionPieces(op);
    for (size_t first = 0; warps && first < totals.size(); first += perPiece) {
      if (first)
        emitter.barrier();
      Tuples piece(ArrayRef(totals).slice(first, perPiece));
      copy(acrossWarps(piece, warps), totals.begin() + first);
    }
    setTuples(emitter, op.getResults(), totals);
  }

private:
  Tuples withinThread() {
    SmallVector<Tuples, 1> rows(result.numRegisters());
    for (auto [index, tuple] : enumerate(getTuples(emitter, op.getSources())))
      rows[result.registerOf(toResult(source.registers()(index)))].push_back(tuple);
    return map_to_vector<4>(rows, [&](const Tuples &row) { return combine.fold(row); });
  }

  /// Combines the lanes that differ in `lanes`. Unless `forAllLanes`, only the first of them needs
  /// the answer.
  void acrossLanes(Tuples &totals, uint32_t lanes, bool forAllLanes) {
    if (Intrinsic::ID operation = reduxFor(combine.soleOp()); operation && lanes == WarpSize - 1) {
      for (Tuple &total : totals)
        total[0] = redux(emitter.ir, operation, total[0]);
      return;
    }
    // Fusing would round one lane's product but not its partner's, and copies would then differ.
    bool commutes = combine.commutes();
    SaveAndRestore unfused(emitter.mayFuse, emitter.mayFuse && !commutes);
    for (uint32_t bit = 1; bit < WarpSize; bit *= 2) {
      if (!(lanes & bit))
        continue;
      Value *reachesFirstLane = emitter.threadLacks(lanes & (2 * bit - 1));
      for (Tuple &total : totals) {
        Tuple partner = combine.shuffleXor(total, bit);
        total = combine.ifUsed(reachesFirstLane, [&] { return combine(total, partner); }, total);
      }
    }
    if (commutes || !forAllLanes || !lanes)
      return;
    // Only the first lane has always had its own value on the left, so it decides.
    Value *first = emitter.ir.CreateAnd(emitter.lane(), ~lanes);
    for (Tuple &total : totals)
      for (Value *&value : total)
        value = emitter.shuffle(value, first);
  }

  /// Each warp writes its partial results, and every thread reads all that it needs. With many
  /// warps, lanes that want the same result read a share each and combine those by shuffles.
  Tuples acrossWarps(const Tuples &partials, uint32_t warps) {
    constexpr unsigned VectorBits = 2;
    // An estimate: 8 results are two vector loads, about the price of one load and its shuffles.
    constexpr unsigned MostBitsReadAlone = 3;
    unsigned partialBits = std::popcount(warps);
    uint32_t idleLanes = result.lanes().ignoredMask();
    unsigned sharedBits =
        partialBits <= MostBitsReadAlone
            ? 0
            : std::min<unsigned>(partialBits - VectorBits, std::popcount(idleLanes));
    unsigned ownBits = partialBits - sharedBits;

    // Slots are numbered so that a thread's values are neighbours, and then a warp's are.
    unsigned used = 0;
    auto takeBit = [&] { return 1U << used++; };
    LinearMap registers, partial;
    LinearMap::Basis threads(result.threads().bits());
    while (used < VectorBits && registers.size() < partials.size())
      registers.append(takeBit());
    while (used < VectorBits && partial.bits() < ownBits)
      partial.append(takeBit());
    LinearMap kept = result.threads();
    for (unsigned bit = 0; bit < kept.bits(); ++bit)
      threads[bit] = kept[bit] ? takeBit() : 0;
    while (partial.bits() < partialBits)
      partial.append(takeBit());
    while (registers.size() < partials.size())
      registers.append(takeBit());

    ScratchArrays scratch(emitter, op);
    LinearMap writers = assign(threads, warps << LaneBits, partial.images());
    scratch.store(partials, {registers, writers}, emitter.threadLacks(writers.ignoredMask()));
    emitter.barrier();

    LinearMap own(partial.images().take_front(ownBits));
    LinearMap readers = assign(threads, idleLanes, partial.images().drop_front(ownBits));
    Tuples read = scratch.load({own.joined(registers), readers});
    Tuples totals;
    for (unsigned first = 0; first < read.size(); first += own.size())
      totals.push_back(combine.fold(ArrayRef(read).slice(first, own.size())));
    if (sharedBits)
      acrossLanes(totals, inputsWithin(readers, partial.outputMask()), /*forAllLanes=*/true);
    return totals;
  }

  /// `threads`, with `images` given to the lowest of the input bits in `inputs`.
  static LinearMap assign(LinearMap::Basis threads, uint32_t inputs, ArrayRef<uint32_t> images) {
    for (uint32_t image : images) {
      threads[std::countr_zero(inputs)] = image;
      inputs &= inputs - 1;
    }
    return LinearMap(threads);
  }

  Emitter &emitter;
  tile::ReduceOp op;
  Combiner combine;
  const Layout &source;
  uint32_t axisMask;
  LinearMap toResult;
  Layout result;
};

} // namespace

void emit(Emitter &emitter, tile::ReduceOp op) { TileReduction(emitter, op).emit(); }

} // namespace despina::gpu
