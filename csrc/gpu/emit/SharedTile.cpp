#include "gpu/emit/SharedTile.h"

#include "gpu/layout/Transfer.h"

namespace despina::gpu {

SharedTile::SharedTile(Emitter &emitter, llvm::Value *base, LinearMap offsets, mlir::Type element)
    : emitter(emitter), base(base), offsets(std::move(offsets)), element(element) {}

SharedTile::SharedTile(Emitter &emitter, mlir::Value shared)
    : SharedTile(emitter, emitter.scalar(shared),
                 mlir::cast<BufferType>(shared.getType()).getOffsets(),
                 tileTypeOf(shared).getElementType()) {
  auto type = mlir::cast<BufferType>(shared.getType());
  placement = type.getPlacement();
  widestVector = type.getWidestVector();
}

llvm::Value *SharedTile::padded(llvm::Value *byte) const {
  llvm::IRBuilder<> &ir = emitter.ir;
  const unsigned bytes = tile::elementBytes(element);
  llvm::Value *place = byte;
  for (auto [interval, unused] : placement.padding)
    place = ir.CreateAdd(place, ir.CreateMul(ir.CreateLShr(byte, llvm::Log2_32(interval * bytes)),
                                             ir.getInt32(unused * bytes)));
  return place;
}

llvm::Value *SharedTile::addressOf(llvm::Value *number) const {
  llvm::Value *byte = emitter.apply(toBytes(LinearMap::identity(offsets.bits())), number);
  return emitter.ir.CreateAdd(
      base, padded(emitter.ir.CreateXor(byte, placement.skew * tile::elementBytes(element))));
}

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

SharedTile SharedTile::skewed(uint32_t skew) const {
  SharedTile skewed = *this;
  if (skew) {
    skewed.displacedBits = offsets(skew) * tile::elementBytes(element);
    skewed.displacement = emitter.ir.getInt32(skewed.displacedBits);
  }
  return skewed;
}

SharedTile SharedTile::ofOwnWarp(const LinearMap &areas) const {
  SharedTile own = *this;
  own.belongsToWarp = true;
  if (areas.outputMask())
    own.base = emitter.ir.CreateAdd(
        base, emitter.apply(areas, emitter.ir.CreateLShr(emitter.thread(), LaneBits)));
  return own;
}

SharedTile::Addresses::Addresses(const SharedTile &tile, const LinearMap &threads)
    : tile(tile), ownOffset(tile.emitter.apply(tile.toBytes(threads), tile.emitter.thread())),
      varying(tile.toBytes(threads).outputMask() | tile.displacedBits) {
  if (tile.displacement)
    ownOffset = tile.emitter.ir.CreateXor(ownOffset, tile.displacement);
}

ptx::SharedAddress SharedTile::Addresses::of(uint32_t element) {
  const unsigned bytes = tile::elementBytes(tile.element);
  uint32_t offset = (tile.offsets(element) ^ tile.placement.skew) * bytes;
  llvm::Value *&address = known[offset & varying];
  if (!address)
    address = tile.emitter.ir.CreateAdd(
        tile.base, tile.padded(tile.emitter.ir.CreateXor(ownOffset, offset & varying)));
  return {address, tile.placement.padded((offset & ~varying) / bytes) * bytes};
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

Registers SharedTile::load(const Layout &layout, IsIdle isIdle, const LinearMap &adjacent) {
  // A matrix's row is read whole, so nothing may displace the elements within it.
  bool useMatrices = displacedBits % VectorBytes == 0;
  Transfer transfer = planTransfer(layout, offsets, tile::elementBytes(element), useMatrices,
                                   adjacent, widestVector);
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
  uint32_t copies = (belongsToWarp ? layout.lanes() : layout.threads()).ignoredMask();
  bool useMatrices = emitter.options.target.hasSm90Instructions() && !copies;
  Transfer transfer =
      planTransfer(layout, offsets, tile::elementBytes(element), useMatrices, {}, widestVector);
  unsigned bytes = transfer.elements.size() * tile::elementBytes(element);
  Addresses addresses(*this, transfer.addressed.joined(layout.warps()));
  llvm::Value *owner = copies ? emitter.threadLacks(copies) : nullptr;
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

} // namespace despina::gpu
