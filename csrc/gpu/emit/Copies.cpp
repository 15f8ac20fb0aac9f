#include "gpu/emit/Copies.h"

#include "gpu/emit/Padding.h"
#include "gpu/emit/SharedTile.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/ir/SharedUse.h"
#include "tile/analysis/Accesses.h"

namespace despina::gpu {

/// Splits a vector's masks into a condition that they all have, such as their row's, and the rest,
/// which all rows of a column then share. The condition is null if they have none.
static std::pair<llvm::Value *, Registers> splitCommon(llvm::ArrayRef<llvm::Value *> masks) {
  auto operand = [](llvm::Value *mask, unsigned number) {
    auto *both = llvm::dyn_cast<llvm::BinaryOperator>(mask);
    return both && both->getOpcode() == llvm::Instruction::And ? both->getOperand(number) : nullptr;
  };
  for (unsigned side : {0, 1}) {
    llvm::Value *common = operand(masks.front(), side);
    if (masks.size() == 1 || !common ||
        llvm::any_of(masks, [&](llvm::Value *mask) { return operand(mask, side) != common; }))
      continue;
    Registers rest;
    for (llvm::Value *mask : masks)
      rest.push_back(operand(mask, 1 - side));
    return {common, rest};
  }
  return {nullptr, Registers(masks)};
}

/// The bytes in the pieces of a vector whose masks are true. Those pieces come first.
static llvm::Value *bytesEnabled(llvm::IRBuilder<> &ir, llvm::ArrayRef<llvm::Value *> masks,
                                 unsigned pieceBytes) {
  if (auto [common, rest] = splitCommon(masks); common)
    return ir.CreateSelect(common, bytesEnabled(ir, rest, pieceBytes), ir.getInt32(0));
  llvm::Value *bytes = ir.getInt32(0);
  for (auto [piece, mask] : llvm::enumerate(masks))
    bytes = ir.CreateSelect(mask, ir.getInt32((piece + 1) * pieceBytes), bytes);
  return bytes;
}

/// True if a mask ends within the vector, and perhaps also if its row is masked off.
static llvm::Value *mayBePartial(llvm::IRBuilder<> &ir, llvm::ArrayRef<llvm::Value *> masks) {
  if (auto [common, rest] = splitCommon(masks); common)
    return mayBePartial(ir, rest);
  return ir.CreateAnd(masks.front(), ir.CreateNot(masks.back()));
}

void emitAsyncCopy(Emitter &emitter, AsyncCopyOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  const Layout &layout = layoutOf(op.getPointers());
  Axes axes = axesOf(op.getPointers());
  unsigned elementBytes = tile::elementBytes(tileTypeOf(op.getDestination()));
  tile::AccessShape shape = tile::accessShapeOf(op, axes.rank());
  VectorShape vector = vectorOf(op);

  auto piece = std::min<unsigned>(vector.length, shape.piece[vector.axis]);

  llvm::Value *enabled = emitter.scalar(op.getEnabled());
  if (layout.hasCopies())
    enabled = ir.CreateAnd(enabled, emitter.isOwner(layout));
  SharedTile destination(emitter, op.getDestination());
  SharedTile::Addresses addresses(destination, layout.threads());
  struct Copy {
    ptx::SharedAddress to;
    llvm::Value *from, *enabled;
    /// One for each piece.
    Registers masks;
  };
  llvm::SmallVector<Copy, 0> copies;
  for (const auto &group : groupRegisters(layout, axes, vector)) {
    unsigned first = group.front();
    llvm::Value *isReal = holdsReal(emitter, op.getPointers(), first);
    if (isReal == ir.getFalse())
      continue;
    Copy &copy = copies.emplace_back(Copy{addresses.of(layout.registers()(first)),
                                          emitter.get(op.getPointers())[first],
                                          isReal ? emitter.both(enabled, isReal) : enabled});
    for (unsigned start = 0; op.getMask() && start < vector.length; start += piece)
      copy.masks.push_back(emitter.get(op.getMask())[group[start]]);
  }
  auto start = [&](unsigned pieceLength) {
    for (const Copy &copy : copies) {
      auto masks = llvm::ArrayRef(copy.masks).take_back(vector.length / pieceLength);
      llvm::Value *part = masks.empty()       ? nullptr
                          : masks.size() == 1 ? ir.CreateNot(masks.front())
                                              : bytesEnabled(ir, masks, pieceLength * elementBytes);
      ptx::copyAsync(ir, copy.to, copy.from, vector.length * elementBytes, copy.enabled, part);
    }
  };
  if (!op.getMask() || piece == vector.length)
    return start(vector.length);

  // ptxas spends six instructions on a copy whose size may be other than all or nothing.
  llvm::Value *anyIsPartial = ir.getFalse();
  for (const Copy &copy : copies)
    anyIsPartial = ir.CreateOr(mayBePartial(ir, copy.masks), anyIsPartial);
  emitter.emitIf(ir.CreateNot(anyIsPartial), [&] { start(vector.length); });
  emitter.emitIf(anyIsPartial, [&] { start(piece); });
}

} // namespace despina::gpu
