#include "gpu/emit/Elementwise.h"

#include "gpu/emit/Libdevice.h"
#include "gpu/emit/TileOps.h"
#include "tile/analysis/Accesses.h"

using namespace llvm;

namespace despina::gpu {

Registers mapRegisters(Emitter &emitter, mlir::Operation *op,
                       function_ref<Value *(Operands)> compute) {
  mlir::Value result = op->getResult(0);
  size_t count = isTile(result) ? layoutOf(result).numRegisters() : 1;
  size_t arity = op->getNumOperands();
  SmallVector<Value *, 32> table(count * arity);
  for (auto [column, operand] : enumerate(op->getOperands())) {
    require(!isTile(operand) || layoutOf(operand) == layoutOf(result),
            "an element-wise op has one layout");
    const Registers &registers = emitter.get(operand);
    for (size_t row = 0; row < count; ++row)
      table[row * arity + column] = registers[row % registers.size()];
  }

  Registers results;
  SmallDenseMap<Operands, Value *, 4> computed;
  for (size_t row = 0; row < count; ++row) {
    Operands operands = Operands(table).slice(row * arity, arity);
    Value *&value = computed[operands];
    if (!value)
      value = compute(operands);
    results.push_back(value);
  }
  return results;
}

static Registers emitUntyped(Emitter &emitter, mlir::Operation *op) {
  IRBuilder<> &ir = emitter.ir;
  Type *type = emitter.typeOf(op->getResult(0).getType());
  if (isa<mlir::arith::SelectOp>(op))
    return mapRegisters(emitter, op, [&](Operands x) { return ir.CreateSelect(x[0], x[1], x[2]); });
  if (isa<mlir::arith::BitcastOp, tile::PointerCastOp>(op))
    return mapRegisters(emitter, op,
                        [&](Operands x) { return ir.CreateBitOrPointerCast(x[0], type); });
  if (auto call = dyn_cast<tile::LibraryCallOp>(op))
    return mapRegisters(emitter, op, [&](Operands x) {
      return emitter.libdevice().call(ir, call.getSymbol(), type, x, op->getLoc());
    });
  return {};
}

/// Where a mask is known to have one value in a run of elements, one comparison serves the run.
static Registers shareWithinRuns(mlir::Operation *op, Registers result) {
  ArrayRef<int64_t> runs = tile::maskRunsOf(op);
  if (runs.empty())
    return result;
  Axes axes = axesOf(op->getResult(0));
  uint32_t withinRun = 0, ignored = 0;
  for (auto [axis, length] : enumerate(runs))
    withinRun |= axes.at(axis, length - 1);
  for (auto [bit, element] : enumerate(layoutOf(op->getResult(0)).registers().images()))
    ignored |= uint32_t((element & ~withinRun) == 0) << bit;
  for (size_t number = 0; number < result.size(); ++number)
    result[number] = result[number & ~ignored];
  return result;
}

void emitElementwise(Emitter &emitter, mlir::Operation *op) {
  if (op->getNumResults() == 1)
    for (auto *kind : {emitUntyped, emitConversion, emitIntegerMath, emitFloatMath})
      if (Registers result = kind(emitter, op); !result.empty())
        return emitter.set(op->getResult(0), shareWithinRuns(op, std::move(result)));
  throw CompilerBug("the GPU back end cannot emit " + op->getName().getStringRef().str());
}

} // namespace despina::gpu
