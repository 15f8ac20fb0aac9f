#include "cpu/lower/Products.h"

#include "cpu/dot/Dot.h"
#include "cpu/lower/Building.h"
#include "cpu/lower/Speculation.h"
#include "cpu/lower/Steps.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu {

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
             .bIsTransposed = operands[1].isTransposed};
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

static Matrix matrixIn(Emitter &emitter, const Buffer &buffer, bool isTransposed) {
  size_t rank = buffer.strides.size();
  return {emitter.scratchAt(buffer.offset),
          emitter.builder.getInt64(buffer.strides[rank - (isTransposed ? 1 : 2)]),
          rank == 3 ? emitter.builder.getInt64(buffer.strides[0]) : nullptr};
}

/// Runs `load` into `held` unless the tensor itself will do. Both have the same contiguous axis.
static Matrix loadOrPoint(Emitter &emitter, const Step &load, Matrix held) {
  llvm::IRBuilder<> &builder = emitter.builder;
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

  emitter.remark(load.ops[0], fastpath::DirectOperands,
                 "the dot reads full tiles straight from the tensor");
  llvm::Value *isPlain =
      speculation.reach
          ? builder.CreateICmpUGE(speculation.reach, builder.getInt64(load.extents[along]))
          : builder.getTrue();
  emitIf(builder, builder.CreateNot(isPlain), [&] { emitNest(emitter, load); });
  llvm::Value *lineStride = form->strides.contains(across) ? form->strides[across] : zero;
  return {builder.CreateSelect(isPlain, form->base, held.base),
          builder.CreateSelect(isPlain, lineStride, held.lineStride)};
}

void emitProduct(Emitter &emitter, const Step &dot) {
  Product product(emitter.plan, dot);
  int64_t workspace = emitter.plan.scratch.workspaces.at(&dot);
  std::array<Matrix, 2> matrices;
  for (auto [operand, load, matrix] :
       llvm::zip_equal(product.operands, dot.operandLoads, matrices)) {
    Buffer buffer = emitter.bufferOf(operand.value);
    if (operand.copyBytes != 0) {
      ArrayRef<int64_t> shape = shapeOf(operand.value);
      Buffer copy{workspace, stridesWithInner(shape, shape.size() - 1)};
      emitCopy(emitter, operand.value, std::exchange(buffer, copy), copy);
      workspace += operand.copyBytes;
    }
    matrix = matrixIn(emitter, buffer, operand.isTransposed);
    if (load)
      matrix = loadOrPoint(emitter, *load, matrix);
  }

  Buffer result = emitter.bufferOf(product.op);
  DotOperands operands{.a = matrices[0],
                       .b = matrices[1],
                       .result = matrixIn(emitter, result, false),
                       .scratch = emitter.scratchAt(workspace)};
  if (Value acc = product.op.getAcc(); !tile::isAllZeroBits(acc)) {
    Buffer addend = emitter.bufferOf(acc);
    if (addend.strides != result.strides)
      emitCopy(emitter, acc, std::exchange(addend, result), result);
    operands.addend = addend == result ? operands.result : matrixIn(emitter, addend, false);
  }
  emitDot(emitter.builder, emitter.options.target, product.shape, operands);
}

} // namespace despina::cpu
