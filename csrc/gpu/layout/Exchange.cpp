#include "gpu/layout/Exchange.h"

#include "gpu/layout/Transfer.h"

#include <llvm/Support/MathExtras.h>

namespace despina::gpu {

// A piece costs two barriers, or within warps almost nothing. Four matrices of each side's widest
// instruction fit in a warp's share.
static constexpr uint32_t PieceBytes = 32 * 1024;
static constexpr uint32_t PieceBytesPerWarp = 2048;

static LinearMap commonRegisters(const Layout &from, const Layout &to) {
  LinearMap common;
  for (uint32_t bit : from.registers().images())
    if (to.registers().contains(bit))
      common.append(bit);
  return common;
}

/// Offsets that start with `chunk`, and give both layouts different banks where they can.
static LinearMap arrange(const Layout &from, const Layout &to, const LinearMap &chunk,
                         unsigned elementBytes) {
  LinearMap writing = concurrentBits(from, chunk, elementBytes);
  LinearMap reading = concurrentBits(to, chunk, elementBytes);
  LinearMap order = chunk;
  for (const LinearMap &bits : {writing, reading, LinearMap::identity(from.bits())})
    for (uint32_t bit : bits.images())
      if (!order.contains(bit))
        order.append(bit);

  // The writer's bits select the banks. A reader's bit beyond them is XORed into one that the
  // reader leaves still.
  unsigned firstBank =
      std::max(chunk.bits(), llvm::Log2_32_Ceil(BankBytes / std::min(elementBytes, BankBytes)));
  unsigned endOfBanks = std::min(llvm::Log2_32(AllBanksBytes / elementBytes), order.bits());
  llvm::ArrayRef<uint32_t> read = reading.images().take_front(endOfBanks - chunk.bits());
  LinearMap swizzle;
  unsigned bank = firstBank;
  for (unsigned position = 0; position < order.bits(); ++position) {
    while (bank < endOfBanks && llvm::is_contained(read, order[bank]))
      ++bank;
    bool conflicts = position >= endOfBanks && llvm::is_contained(read, order[position]);
    swizzle.append(1U << position | (conflicts && bank < endOfBanks ? 1U << bank++ : 0));
  }
  return order.inverse().then(swizzle);
}

static LinearMap cheapestOffsets(const Layout &from, const Layout &to, unsigned elementBytes,
                                 bool hasMatrixStore) {
  using Kind = Transfer::Kind;
  llvm::SmallVector<LinearMap> chunks;
  for (Kind kind : {Kind::Matrix, Kind::TransposedMatrix, Kind::Vector})
    for (const Layout *side : {&from, &to})
      chunks.push_back(preferredChunk(*side, kind, elementBytes));
  chunks.emplace_back(
      commonRegisters(from, to).images().take_front(llvm::Log2_32(VectorBytes / elementBytes)));

  LinearMap best;
  unsigned bestCost = ~0U;
  for (const LinearMap &chunk : chunks) {
    LinearMap offsets = arrange(from, to, chunk, elementBytes);
    unsigned cost = planTransfer(from, offsets, elementBytes, hasMatrixStore).cost +
                    planTransfer(to, offsets, elementBytes, true).cost;
    if (cost < bestCost)
      std::tie(best, bestCost) = std::pair(offsets, cost);
  }
  return best;
}

Exchange planExchange(const Layout &from, const Layout &to, unsigned elementBytes,
                      bool hasMatrixStore) {
  Exchange exchange;
  uint32_t limit = staysWithinWarps(from, to) ? PieceBytesPerWarp * from.numWarps() : PieceBytes;
  exchange.bytes = elementBytes << from.bits();
  LinearMap common = commonRegisters(from, to);
  for (uint32_t bit : llvm::reverse(common.images())) {
    if (exchange.bytes > limit) {
      exchange.pieces.append(bit);
      exchange.bytes /= 2;
    }
  }

  uint32_t pieceBits = exchange.pieces.outputMask();
  for (unsigned bit = 0; bit < from.bits(); ++bit)
    if (!(pieceBits >> bit & 1))
      exchange.piece.append(1U << bit);
  LinearMap toPiece = Axes({int64_t(1) << from.bits()}).dropping(pieceBits);
  exchange.from = from.through(toPiece);
  exchange.to = to.through(toPiece);
  exchange.offsets = cheapestOffsets(exchange.from, exchange.to, elementBytes, hasMatrixStore);
  return exchange;
}

} // namespace despina::gpu
