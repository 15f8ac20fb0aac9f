// Ops that make tiles or rearrange them. Their layouts are such that no value changes thread,
// except in a reshape that moves padding.
#include "gpu/emit/DenseScratch.h"
#include "gpu/emit/Displacement.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Rearranging.h"

using namespace llvm;

namespace despina::gpu {

static unsigned numRegisters(mlir::Value value) {
  return isTile(value) ? layoutOf(value).numRegisters() : 1;
}

void emit(Emitter &emitter, mlir::arith::ConstantOp op) {
  mlir::Attribute attribute = op.getValue();
  if (auto dense = dyn_cast<mlir::DenseElementsAttr>(attribute)) {
    require(dense.isSplat(), "a constant tile has one value");
    attribute = dense.getSplatValue<mlir::Attribute>();
  }
  auto real = dyn_cast<mlir::FloatAttr>(attribute);
  APInt bits =
      real ? real.getValue().bitcastToAPInt() : cast<mlir::IntegerAttr>(attribute).getValue();
  Value *value = emitter.ir.CreateBitCast(emitter.ir.getInt(bits), emitter.typeOf(op.getType()));
  emitter.set(op, Registers(numRegisters(op), value));
}

void emit(Emitter &emitter, tile::IotaOp op) {
  const Layout &layout = layoutOf(op);
  Value *first = emitter.apply(layout.threads(), emitter.thread());
  Registers result;
  for (unsigned index = 0; index < layout.numRegisters(); ++index)
    result.push_back(displace(emitter.ir, first, layout.registers()(index), /*exact=*/true));
  emitter.set(op, std::move(result));
}

void emit(Emitter &emitter, tile::SplatOp op) {
  emitter.set(op, Registers(numRegisters(op), emitter.scalar(op.getSource())));
}

void emitRearrange(Emitter &emitter, mlir::Operation *op) {
  if (renumbers(op)) {
    DenseScratch scratch(emitter, op, op->getResult(0));
    return emitter.set(op->getResult(0), scratch.pass(scratch.writesOf(op->getOperand(0)),
                                                      scratch.readsOf(op->getResult(0))));
  }
  const Layout &from = layoutOf(op->getOperand(0));
  const Layout &to = layoutOf(op->getResult(0));
  LinearMap map = sourceMap(op);
  require(from == to.through(map), "a rearrangement keeps every element in its thread");
  LinearMap elements = to.registers().then(map);
  const Registers &source = emitter.get(op->getOperand(0));
  Registers result;
  for (unsigned index = 0; index < to.numRegisters(); ++index)
    result.push_back(source[from.registerOf(elements(index))]);
  emitter.set(op->getResult(0), std::move(result));
}

/// The last axis is the lowest bit of an element's number, and so of a register's.
static void requirePairedRegisters(mlir::Value joined, mlir::Value half) {
  const Layout &layout = layoutOf(joined);
  require(layout.registers().contains(1) &&
              layout.through(axesOf(joined).dropping(1)) == layoutOf(half),
          "a joined axis lies in registers");
}

void emit(Emitter &emitter, tile::JoinOp op) {
  requirePairedRegisters(op, op.getFirst());
  Registers result;
  for (auto [first, second] : zip_equal(emitter.get(op.getFirst()), emitter.get(op.getSecond())))
    result.append({first, second});
  emitter.set(op, std::move(result));
}

void emit(Emitter &emitter, tile::SplitOp op) {
  requirePairedRegisters(op.getSource(), op.getFirst());
  Registers halves[2];
  for (auto [index, value] : enumerate(emitter.get(op.getSource())))
    halves[index % 2].push_back(value);
  emitter.set(op.getFirst(), std::move(halves[0]));
  emitter.set(op.getSecond(), std::move(halves[1]));
}

} // namespace despina::gpu
