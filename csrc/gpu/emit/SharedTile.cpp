#include "gpu/emit/SharedTile.h"

#include "gpu/ir/SharedUse.h"
#include "gpu/layout/Padding.h"
#include "gpu/layout/Transfer.h"

namespace despina::gpu {

SharedTile::SharedTile(Emitter &emitter, llvm::Value *base, LinearMap offsets, mlir::Type element)
    : emitter(emitter), base(base), offsets(std::move(offsets)), element(element) {}

SharedTile::SharedTile(Emitter &emitter, mlir::Value shared)
    : SharedTile(emitter, emitter.scalar(shared),
                 mlir::cast<SharedType>(shared.getType()).getOffsets(),
                 tileTypeOf(shared).getElementType()) {}

LinearMap SharedTile::toBytes(const LinearMap &elements) const {
  LinearMap bytes;
  for (uint32_t image : elements.images())
    bytes.append(offsets(image) * tile::elementBytes(element));
  return bytes;
}

SharedTile SharedTile::part(const LinearMap &elements, llvm::Value *first) const {
  LinearMap outside;
  for (unsigned bit = 0; bit < offsets.bits(); ++bit)
    outside.append(elements.contains(1U << bit) ? 0 : 1U << bit);
  SharedTile part(emitter, base, elements.then(offsets), element);
  part.displacement = emitter.apply(toBytes(outside), first);
  part.displacedBits = toBytes(outside).outputMask();
  return part;
}

SharedTile::Addresses::Addresses(const SharedTile &tile, const LinearMap &threads)
    : tile(tile), ownOffset(tile.emitter.apply(tile.toBytes(threads), tile.emitter.thread())),
      varying(tile.toBytes(threads).outputMask() | tile.displacedBits) {
  if (tile.displacement)
    ownOffset = tile.emitter.ir.CreateXor(ownOffset, tile.displacement);
}

ptx::SharedAddress SharedTile::Addresses::of(uint32_t element) {
  uint32_t offset = tile.offsets(element) * tile::elementBytes(tile.element);
  llvm::Value *&address = known[offset & varying];
  if (!address)
    address = tile.emitter.ir.CreateAdd(tile.base,
                                        tile.emitter.ir.CreateXor(ownOffset, offset & varying));
  return {address, offset & ~varying};
}

/// Calls `visit` for each instruction of a transfer, with its first element and its registers.
static void forEachInstruction(const Layout &layout, const Transfer &transfer,
                               SharedTile::IsIdle isIdle,
                               llvm::function_ref<void(uint32_t, llvm::ArrayRef<unsigned>)> visit) {
  for (unsigned index = 0; index < layout.numRegisters(); ++index) {
    uint32_t first = layout.registers()(index);
    if (first & transfer.elements.outputMask() || (isIdle && isIdle(first)))
      continue;
    llvm::SmallVector<unsigned, 16> registers;
    for (uint32_t position = 0; position < transfer.elements.size(); ++position)
      registers.push_back(layout.registerOf(first | transfer.elements(position)));
    visit(first, registers);
  }
}

Registers SharedTile::load(const Layout &layout, IsIdle isIdle) {
  Transfer transfer = planTransfer(layout, offsets, tile::elementBytes(element), true);
  unsigned bytes = transfer.elements.size() * tile::elementBytes(element);
  Addresses addresses(*this, transfer.addressed.joined(layout.warps()));
  Registers loaded(layout.numRegisters());
  forEachInstruction(
      layout, transfer, isIdle, [&](uint32_t first, llvm::ArrayRef<unsigned> registers) {
        ptx::Words words =
            transfer.kind == Transfer::Kind::Vector
                ? ptx::loadShared(emitter.ir, addresses.of(first), bytes)
                : ptx::loadMatrices(emitter.ir, addresses.of(first), bytes / 4,
                                    transfer.kind == Transfer::Kind::TransposedMatrix);
        for (auto [index, value] :
             llvm::zip(registers, emitter.unpack(words, emitter.typeOf(element), registers.size())))
          loaded[index] = value;
      });
  return loaded;
}

void SharedTile::store(const Layout &layout, llvm::ArrayRef<llvm::Value *> values, IsIdle isIdle) {
  bool useMatrices = emitter.options.target.hasSm90Instructions() && !layout.hasCopies();
  Transfer transfer = planTransfer(layout, offsets, tile::elementBytes(element), useMatrices);
  unsigned bytes = transfer.elements.size() * tile::elementBytes(element);
  Addresses addresses(*this, transfer.addressed.joined(layout.warps()));
  llvm::Value *owner = layout.hasCopies() ? emitter.isOwner(layout) : nullptr;
  forEachInstruction(
      layout, transfer, isIdle, [&](uint32_t first, llvm::ArrayRef<unsigned> registers) {
        Registers words = emitter.pack(
            llvm::map_to_vector(registers, [&](unsigned index) { return values[index]; }));
        if (transfer.kind == Transfer::Kind::Vector)
          ptx::storeShared(emitter.ir, addresses.of(first), words, bytes, owner);
        else
          ptx::storeMatrices(emitter.ir, addresses.of(first), words,
                             transfer.kind == Transfer::Kind::TransposedMatrix);
      });
}

void emitConvertLayout(Emitter &emitter, ConvertLayoutOp op) {
  const Layout &from = layoutOf(op.getSource()), &to = layoutOf(op);
  Exchange exchange = exchangeFor(op, emitter.options.target);
  SharedTile scratch(emitter, emitter.sharedAddress(op), exchange.offsets,
                     op.getType().getElementType());
  bool withinWarps = staysWithinWarps(from, to);
  auto wait = [&] { withinWarps ? ptx::syncWarp(emitter.ir) : emitter.barrier(); };

  Axes axes = axesOf(op);
  Registers source = emitter.get(op.getSource()), result(to.numRegisters());
  for (uint32_t piece = 0; piece < exchange.pieces.size(); ++piece) {
    auto element = [&](const Layout &layout, unsigned index) {
      return exchange.pieces(piece) | exchange.piece(layout.registers()(index));
    };
    auto isIdleInPiece = [&](uint32_t at) {
      return isIdle(axes, exchange.pieces(piece) | exchange.piece(at));
    };
    if (isIdleInPiece(0))
      continue;
    Registers outgoing;
    for (unsigned index = 0; index < exchange.from.numRegisters(); ++index)
      outgoing.push_back(source[from.registerOf(element(exchange.from, index))]);
    // A warp's own reads, of the previous piece or the previous iteration, must be over.
    if (piece > 0 || withinWarps)
      wait();
    scratch.store(exchange.from, outgoing, isIdleInPiece);
    wait();
    for (auto [index, value] : llvm::enumerate(scratch.load(exchange.to, isIdleInPiece)))
      result[to.registerOf(element(exchange.to, index))] = value;
  }
  emitter.set(op, result);
}

} // namespace despina::gpu
