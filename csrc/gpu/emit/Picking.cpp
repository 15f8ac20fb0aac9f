#include "gpu/emit/Picking.h"

#include "gpu/ir/Origins.h"

using namespace llvm;

namespace despina::gpu {

void emitPicks(Emitter &emitter, mlir::Operation *op,
               function_ref<Coordinates(unsigned)> originOf) {
  IRBuilder<> &ir = emitter.ir;
  std::optional<SmallVector<Pick>> picks = Origins(op).picks();
  if (!picks)
    throw CompilerBug("shuffles cannot bring an element from another warp");
  const Layout &layout = layoutOf(op->getOperand(0));
  const Registers &source = emitter.get(op->getOperand(0));
  Axes axes = axesOf(op->getOperand(0));
  LinearMap toLane;
  for (unsigned bit = 0; bit < layout.bits(); ++bit)
    toLane.append((1U << layout.lanes().positionOf(1U << bit)) % WarpSize);

  Registers result;
  for (auto [index, pick] : enumerate(*picks)) {
    Value *origin = ir.getInt32(0), *value = nullptr;
    for (auto [axis, coordinate] : enumerate(originOf(index)))
      origin = ir.CreateOr(ir.CreateShl(coordinate.value, axes.shift(axis)), origin);
    Value *lane = emitter.apply(toLane, origin);
    Value *inRegisters = ir.CreateAnd(origin, layout.registers().outputMask());
    // A lane cannot tell which register is wanted of it, so each that might be goes round.
    for (unsigned each : pick.registers) {
      Value *offered = pick.crossesLanes ? emitter.shuffle(source[each], lane) : source[each];
      Value *isWanted = ir.CreateICmpEQ(inRegisters, ir.getInt32(layout.registers()(each)));
      value = value ? ir.CreateSelect(isWanted, offered, value) : offered;
    }
    result.push_back(value ? value : Constant::getNullValue(source[0]->getType()));
  }
  emitter.set(op->getResult(0), std::move(result));
}

} // namespace despina::gpu
