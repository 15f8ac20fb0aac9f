#include "gpu/layout/Exchange.h"

#include "gpu/layout/Transfer.h"

#include <llvm/Support/MathExtras.h>

#include <bit>

namespace despina::gpu {

// A piece costs two barriers, or within warps almost nothing. Four matrices of each side's widest
// instruction fit in a warp's share. Both sizes are estimates from that.
static constexpr uint32_t PieceBytes = 32 * 1024;
static constexpr uint32_t PieceBytesPerWarp = 2048;

/// An estimate of the instructions that compute the addresses of both sides.
static constexpr unsigned SetupCost = 6;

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

/// With what one piece costs to write and to read.
static std::pair<LinearMap, unsigned> cheapestOffsets(const Layout &from, const Layout &to,
                                                      unsigned elementBytes, bool hasMatrixStore) {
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
  return {best, bestCost};
}

/// Halves the piece by shared register bits, and then by twists, until it takes at most `limit`.
static void cutIntoPieces(Exchange &exchange, const Layout &from, const Layout &to,
                          uint32_t limit) {
  auto halve = [&](uint32_t sent, uint32_t received) {
    exchange.sent.append(sent);
    exchange.received.append(received);
    exchange.bytes /= 2;
  };
  LinearMap common = commonRegisters(from, to);
  for (unsigned bit = common.bits(); bit-- && exchange.bytes > limit;)
    halve(common[bit], common[bit]);

  // The selects of a twist are worth paying only for a piece that might not fit.
  LinearMap leaving = leavingRegisters(from, to), entering = leavingRegisters(to, from);
  LinearMap::Basis sending(from.threads().bits()), receiving(sending);
  for (auto [a, b] : llvm::zip(llvm::reverse(leaving.images()), llvm::reverse(entering.images()))) {
    if (exchange.bytes <= std::max(limit, PieceBytes))
      break;
    sending[from.threads().positionOf(b)] = a;
    receiving[to.threads().positionOf(a)] = b;
    halve(a, b);
  }
  exchange.twists = {LinearMap(sending), LinearMap(receiving)};
}

/// An element's place in its piece is its number without the bits of `sent`. So for the result's
/// threads, a twisted bit of `sent` stands for its partner.
static void describePiece(Exchange &exchange, const Layout &from, const Layout &to) {
  LinearMap leaving = Axes({int64_t(1) << from.bits()}).dropping(exchange.sent.outputMask());
  LinearMap::Basis arriving(leaving.images());
  for (auto [a, b] : llvm::zip_equal(exchange.sent.images(), exchange.received.images())) {
    exchange.skew.append(leaving(b));
    arriving[std::countr_zero(a)] = leaving(b);
    arriving[std::countr_zero(b)] = 0;
  }
  for (unsigned bit = 0; bit < from.bits(); ++bit)
    if (leaving[bit])
      exchange.piece.append(1U << bit);
  exchange.from = from.through(leaving);
  exchange.to = to.through(LinearMap(arriving));
}

Exchange planExchange(const Layout &from, const Layout &to, unsigned elementBytes,
                      bool hasMatrixStore) {
  uint32_t whole = elementBytes << from.bits(), copies = from.warps().ignoredMask();
  uint32_t limit = PieceBytesPerWarp * from.numWarps() >> std::popcount(copies);
  uint32_t smallestPiece = whole / commonRegisters(from, to).size();
  Exchange exchange{.bytes = whole};
  exchange.withinWarps = warpsHaveTheirShare(from, to) && (!copies || smallestPiece <= limit);
  cutIntoPieces(exchange, from, to, exchange.withinWarps ? limit : PieceBytes);
  describePiece(exchange, from, to);
  for (unsigned bit = 0; exchange.withinWarps && bit < from.warps().bits(); ++bit) {
    exchange.areas.append(copies >> bit & 1 ? exchange.bytes : 0);
    exchange.bytes += exchange.areas[bit];
  }

  auto [offsets, cost] = cheapestOffsets(exchange.from, exchange.to, elementBytes, hasMatrixStore);
  exchange.offsets = offsets;
  unsigned waits = exchange.withinWarps ? 2 : 2 * BarrierCost;
  exchange.cost = SetupCost + exchange.sent.size() * (cost + waits);
  return exchange;
}

} // namespace despina::gpu
