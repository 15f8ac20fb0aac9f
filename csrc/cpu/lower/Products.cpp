#include "cpu/lower/Products.h"

#include "cpu/dot/Dot.h"
#include "cpu/lower/Building.h"
#include "cpu/lower/Lanes.h"
#include "cpu/lower/Speculation.h"
#include "cpu/lower/Steps.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

namespace {

/// How the dot kernel will see `a` or `b`.
struct Operand {
  Operand(const Plan &plan, Value value) : value(value) {
    ArrayRef<int64_t> shape = shapeOf(value);
    Extents strides =
        plan.viewOf(value, [&](Value held) { return Buffer{0, plan.layouts.stridesOf(held)}; })
            .strides;
    auto isAdjacent = [&](size_t axis) { return strides[axis] == 1 || shape[axis] == 1; };
    if (isAdjacent(shape.size() - 1))
      return;
    isTransposed = isAdjacent(shape.size() - 2);
    if (!isTransposed)
      copyBytes = static_cast<int64_t>(llvm::alignTo(
          llvm::product_of(shape) * tile::elementBytes(value.getType()), ScratchAlignment));
  }

  Value value;
  bool isTransposed = false;
  /// Not zero if it has no contiguous lines, and is copied first.
  int64_t copyBytes = 0;
};

/// The loop, if the dot only adds loaded tiles to a sum that nothing else in the loop looks at, and
/// the loop changes no memory. One trip's product may then wait for the next.
scf::ForOp summingLoop(const Step &step) {
  auto op = cast<tile::DotOp>(step.ops[0]);
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  auto sum = dyn_cast<BlockArgument>(op.getAcc());
  if (!loop || !step.operandLoads[0] || !step.operandLoads[1] || !sum ||
      sum.getOwner() != loop.getBody() || !sum.hasOneUse() || !op->hasOneUse() ||
      loop.getTiedLoopYieldedValue(sum)->get() != op)
    return nullptr;
  const tile::Effects &effects = step.parent->effects;
  return effects.writes.empty() && !effects.synchronizes ? loop : nullptr;
}

struct Product {
  Product(const Plan &plan, const Step &step)
      : op(cast<tile::DotOp>(step.ops[0])),
        operands{Operand(plan, op.getA()), Operand(plan, op.getB())} {
    ArrayRef<int64_t> a = shapeOf(op.getA());
    shape = {.batch = a.size() == 3 ? a[0] : 1,
             .m = a[a.size() - 2],
             .n = shapeOf(op.getB()).back(),
             .k = a.back(),
             .a = getElementTypeOrSelf(op.getA()),
             .b = getElementTypeOrSelf(op.getB()),
             .result = getElementTypeOrSelf(op.getType()),
             .aIsTransposed = operands[0].isTransposed,
             .bIsTransposed = operands[1].isTransposed,
             .mayBeDeep = summingLoop(step) != nullptr};
  }

  tile::DotOp op;
  std::array<Operand, 2> operands;
  DotShape shape;
};

} // namespace

int64_t productWorkspaceBytes(const Plan &plan, const Target &target, const Step &dot) {
  Product product(plan, dot);
  return product.operands[0].copyBytes + product.operands[1].copyBytes +
         static_cast<int64_t>(dotScratchBytes(target, product.shape));
}

namespace {

class ProductEmitter {
public:
  ProductEmitter(Emitter &emitter, const Step &step)
      : emitter(emitter), builder(emitter.builder), step(step), product(emitter.plan, step),
        workspace(emitter.plan.scratch.workspaces.at(&step)) {}

  void emit() {
    DotOperands operands;
    operands.a = locate(0);
    operands.b = locate(1);
    operands.rows = countStored(0);
    operands.columns = countStored(1);
    operands.scratch = emitter.scratchAt(workspace);
    Buffer result = emitter.bufferOf(product.op);
    operands.result = matrixIn(result, false);
    if (Value acc = product.op.getAcc(); !tile::isAllZeroBits(acc)) {
      Buffer addend = emitter.bufferOf(acc);
      if (addend.strides != result.strides)
        emitCopy(emitter, acc, std::exchange(addend, result), result);
      operands.addend = addend == result ? operands.result : matrixIn(addend, false);
    }

    auto loop = dyn_cast<scf::ForOp>(product.op->getParentOp());
    if (product.shape.mayBeDeep && arePlain[0] && arePlain[1] &&
        operands.addend.base == operands.result.base)
      return emitDeep(operands, emitter.trips.at(loop));
    for (auto [matrix, isPlain] : llvm::zip_equal(std::array{&operands.a, &operands.b}, arePlain))
      if (loop && isPlain)
        matrix->next = predictNext(matrix->base, emitter.trips.at(loop));
    multiply(operands);
  }

private:
  void multiply(const DotOperands &operands) {
    emitDot(builder, emitter.options.target, product.shape, operands);
  }

  /// One past the last row or column that may be stored; null if nothing is known of that.
  llvm::Value *countStored(unsigned axis) {
    if (step.stored[axis].empty())
      return nullptr;
    emitter.remark(product.op, fastpath::Trimming, "edges-trimmed",
                   "skips the rows and columns that its store masks off");
    const auto extent = unsigned(shapeOf(product.op)[axis]);
    llvm::Value *zero = builder.getInt64(0);
    Lanes lanes(emitter, {zero, zero}, axis, extent);
    llvm::Value *counts = builder.CreateAdd(laneNumbers(builder.getInt32Ty(), extent),
                                            lanes.spread(builder.getInt32(1)));
    for (const Element &condition : step.stored[axis])
      counts = builder.CreateSelect(lanes.at(condition), counts,
                                    llvm::Constant::getNullValue(counts->getType()));
    return builder.CreateZExt(builder.CreateIntMaxReduce(counts), builder.getInt64Ty());
  }

  Matrix matrixIn(const Buffer &buffer, bool isTransposed) {
    size_t rank = buffer.strides.size();
    return {emitter.scratchAt(buffer.offset),
            builder.getInt64(buffer.strides[rank - (isTransposed ? 1 : 2)]),
            rank == 3 ? builder.getInt64(buffer.strides[0]) : nullptr};
  }

  Matrix locate(unsigned side) {
    const Operand &operand = product.operands[side];
    Buffer buffer = emitter.bufferOf(operand.value);
    if (operand.copyBytes != 0) {
      ArrayRef<int64_t> shape = shapeOf(operand.value);
      Buffer copy{workspace, stridesWithInner(shape, shape.size() - 1)};
      emitCopy(emitter, operand.value, std::exchange(buffer, copy), copy);
      workspace += operand.copyBytes;
    }
    Matrix held = matrixIn(buffer, operand.isTransposed);
    return step.operandLoads[side] ? loadOrPoint(side, held) : held;
  }

  /// Loads the tile into `held` unless the tensor will do. Both have the same contiguous axis.
  Matrix loadOrPoint(unsigned side, Matrix held) {
    const Step &load = *step.operandLoads[side];
    Access access(load.ops[0]);
    unsigned along = *load.laneCounter, across = 1 - along;
    llvm::Value *zero = builder.getInt64(0);
    Speculation speculation(emitter, load, {zero, zero}, load.extents);
    std::optional<Speculation::Affine> form = speculation.assumeAffine(access.pointers);
    if (!form || form->strides[along] != builder.getInt64(1) ||
        (access.mask && !speculation.assumeTrue(access.mask))) {
      emitNest(emitter, load);
      return held;
    }

    emitter.remark(load.ops[0], fastpath::DirectOperands, "read-in-place",
                   "the dot reads full tiles straight from the tensor");
    llvm::Value *length = builder.getInt64(load.extents[along]);
    llvm::Value *isPlain = arePlain[side] =
        builder.CreateICmpUGE(speculation.reach ? speculation.reach : length, length);
    emitIf(builder, builder.CreateNot(isPlain), [&] { emitNest(emitter, load); });
    llvm::Value *lineStride = form->strides.contains(across) ? form->strides[across] : zero;
    return {builder.CreateSelect(isPlain, form->base, held.base),
            builder.CreateSelect(isPlain, lineStride, held.lineStride)};
  }

  /// A variable that lasts from one trip to the next, and starts as zero.
  Variable carried(llvm::Type *type, const Trip &trip) {
    llvm::IRBuilderBase::InsertPointGuard guard(builder);
    builder.SetInsertPoint(trip.loopEntry);
    return {builder, llvm::Constant::getNullValue(type)};
  }

  /// Guesses that an operand will move as far as it last did.
  llvm::Value *predictNext(llvm::Value *base, const Trip &trip) {
    Variable last = carried(base->getType(), trip);
    llvm::Value *before = last.get();
    last.set(base);
    llvm::Value *moved = builder.CreatePtrDiff(builder.getInt8Ty(), base, before);
    return builder.CreateSelect(builder.CreateIsNull(before), base,
                                builder.CreatePtrAdd(base, moved));
  }

  /// Whether `next` is what follows `depth` steps along K of `matrix`.
  llvm::Value *continues(unsigned side, const Matrix &matrix, llvm::Value *depth,
                         const Matrix &next) {
    const Operand &operand = product.operands[side];
    bool linesRunAlongK = operand.isTransposed == (side == 1);
    llvm::Value *end =
        builder.CreateGEP(emitter.registerType(operand.value), matrix.base,
                          linesRunAlongK ? depth : builder.CreateMul(depth, matrix.lineStride));
    llvm::Value *touches = builder.CreateICmpEQ(end, next.base);
    return builder.CreateAnd(touches, builder.CreateICmpEQ(matrix.lineStride, next.lineStride));
  }

  /// Puts products off while each continues the last along K, then does them as one. That reads and
  /// writes the sum far less often than a tile's few steps of K would.
  void emitDeep(const DotOperands &now, const Trip &trip) {
    llvm::Type *word = builder.getInt64Ty(), *pointer = builder.getPtrTy();
    Variable depth = carried(word, trip);
    std::array bases = {carried(pointer, trip), carried(pointer, trip)};
    std::array strides = {carried(word, trip), carried(word, trip)};
    auto owed = [&] {
      DotOperands operands = now;
      operands.a = {bases[0].get(), strides[0].get()};
      operands.b = {bases[1].get(), strides[1].get()};
      operands.depth = depth.get();
      return operands;
    };
    auto settle = [&] {
      multiply(owed());
      depth.set(builder.getInt64(0));
    };

    DotOperands before = owed();
    llvm::Value *isPlain = builder.CreateAnd(arePlain[0], arePlain[1]);
    llvm::Value *extends = builder.CreateAnd(isPlain, continues(0, before.a, before.depth, now.a));
    extends = builder.CreateAnd(extends, continues(1, before.b, before.depth, now.b));
    llvm::Value *owes = builder.CreateIsNotNull(before.depth);
    emitIf(builder, builder.CreateAnd(owes, builder.CreateNot(extends)), settle);
    emitIf(builder, builder.CreateIsNull(depth.get()), [&] {
      for (auto [base, stride, matrix] :
           llvm::zip_equal(bases, strides, std::array{now.a, now.b})) {
        base.set(matrix.base);
        stride.set(matrix.lineStride);
      }
    });
    depth.set(builder.CreateAdd(depth.get(), builder.getInt64(product.shape.k)));
    emitIf(builder, builder.CreateNot(builder.CreateAnd(isPlain, trip.hasNext)), settle);
  }

  Emitter &emitter;
  llvm::IRBuilder<> &builder;
  const Step &step;
  Product product;
  /// The start of what is left of it.
  int64_t workspace;
  /// For `a` and `b`, whether it is read from its tensor; null if it never is.
  std::array<llvm::Value *, 2> arePlain{};
};

} // namespace

void emitProduct(Emitter &emitter, const Step &dot) { ProductEmitter(emitter, dot).emit(); }

} // namespace despina::cpu::lower
