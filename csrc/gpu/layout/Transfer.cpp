#include "gpu/layout/Transfer.h"

#include <llvm/Support/MathExtras.h>

#include <set>

namespace despina::gpu {

using Kind = Transfer::Kind;

/// The element bits at the lowest offsets that no swizzle disturbs, up to `bytes` of them.
static LinearMap contiguousChunk(const LinearMap &offsets, unsigned elementBytes, unsigned bytes) {
  LinearMap chunk;
  while (chunk.size() * elementBytes < bytes) {
    uint32_t offset = chunk.size();
    const auto *found = llvm::find(offsets.images(), offset);
    auto sets = [&](uint32_t image) { return image & offset; };
    if (found == offsets.images().end() || llvm::count_if(offsets.images(), sets) != 1)
      break;
    chunk.append(1U << (found - offsets.images().begin()));
  }
  return chunk;
}

/// The register bit that pairs two 16-bit elements in a word. Instruction fragments pair
/// neighbours along the axis that the first lanes continue.
static uint32_t pairedBit(const Layout &layout) {
  uint32_t belowLanes = layout.lanes()[0] >> 1;
  return layout.registers().contains(belowLanes) ? belowLanes : layout.registers()[0];
}

LinearMap preferredChunk(const Layout &layout, Kind kind, unsigned elementBytes) {
  llvm::ArrayRef<uint32_t> registers = layout.registers().images(), lanes = layout.lanes().images();
  if (kind == Kind::Vector)
    return LinearMap(registers.take_front(llvm::Log2_32(VectorBytes / elementBytes)));
  if (elementBytes > BankBytes || layout.numRegisters() * elementBytes < BankBytes)
    return {};
  LinearMap chunk;
  if (kind == Kind::TransposedMatrix) {
    chunk = elementBytes == 2 ? LinearMap(lanes.drop_front(2)) : LinearMap();
  } else {
    chunk = elementBytes == 2
                ? LinearMap{pairedBit(layout)}
                : LinearMap(registers.take_front(llvm::Log2_32(BankBytes / elementBytes)));
    chunk = chunk.joined(LinearMap(lanes.take_front(2)));
  }
  return chunk.ignoredMask() ? LinearMap() : chunk;
}

/// The bits that number the eight rows of a matrix.
static LinearMap matrixRows(const Layout &layout, Kind kind) {
  const LinearMap &lanes = layout.lanes();
  return kind == Kind::Matrix ? LinearMap{lanes[2], lanes[3], lanes[4]}
                              : LinearMap{pairedBit(layout), lanes[0], lanes[1]};
}

LinearMap concurrentBits(const Layout &layout, const LinearMap &chunk, unsigned elementBytes) {
  bool transposes =
      chunk.bits() && chunk == preferredChunk(layout, Kind::TransposedMatrix, elementBytes);
  LinearMap varying = transposes ? matrixRows(layout, Kind::TransposedMatrix) : layout.lanes();
  LinearMap bits;
  for (uint32_t image : varying.images())
    if (image && !chunk.contains(image))
      bits.append(image);
  return bits;
}

/// The cycles taken by one set of addresses that the hardware tries to serve at once.
static unsigned bankConflicts(llvm::ArrayRef<uint32_t> varying, const LinearMap &offsets,
                              unsigned elementBytes) {
  LinearMap words, banks;
  for (uint32_t element : varying) {
    uint32_t byte = offsets(element) * elementBytes;
    words.append(byte / BankBytes);
    banks.append(byte % AllBanksBytes / BankBytes);
  }
  return 1U << (words.rank() - banks.rank());
}

unsigned widestVectorOf(const Placement &placement, unsigned elementBytes) {
  uint32_t breaks = placement.skew;
  for (auto [interval, unused] : placement.padding)
    breaks |= interval | unused;
  breaks = breaks * elementBytes | VectorBytes;
  return breaks & -breaks;
}

static unsigned wordsOf(const Transfer &transfer, unsigned elementBytes) {
  return std::max(transfer.elements.size() * elementBytes / BankBytes, 1U);
}

/// The element bits in which the addresses that are served together differ.
static LinearMap servedTogether(const Transfer &transfer, unsigned elementBytes) {
  unsigned lanes =
      transfer.kind == Kind::Vector ? LaneBits - llvm::Log2_32(wordsOf(transfer, elementBytes)) : 3;
  return LinearMap(transfer.addressed.images().take_front(lanes));
}

// Padding is not linear, so the addresses are counted one by one.
unsigned conflictsOf(const Transfer &transfer, const LinearMap &offsets, unsigned elementBytes,
                     const Placement &placement) {
  LinearMap lanes = servedTogether(transfer, elementBytes).then(offsets);
  std::array<std::set<uint32_t>, AllBanksBytes / BankBytes> wordsInBank;
  size_t most = 1;
  for (uint32_t lane = 0; lane < lanes.size(); ++lane) {
    uint32_t word = placement.padded(lanes(lane)) * elementBytes / BankBytes;
    std::set<uint32_t> &words = wordsInBank[word % wordsInBank.size()];
    words.insert(word);
    most = std::max(most, words.size());
  }
  return most;
}

static void price(Transfer &transfer, const Layout &layout, const LinearMap &offsets,
                  unsigned elementBytes) {
  unsigned cycles =
      wordsOf(transfer, elementBytes) *
      bankConflicts(servedTogether(transfer, elementBytes).images(), offsets, elementBytes);
  transfer.cost = layout.numRegisters() / transfer.elements.size() * (1 + cycles);
}

static Transfer vectorTransfer(const Layout &layout, const LinearMap &chunk) {
  auto inRegisters = [&](uint32_t bit) { return layout.registers().contains(bit); };
  return {Kind::Vector, LinearMap(chunk.images().take_while(inRegisters)), layout.lanes()};
}

static std::optional<Transfer> matrixTransfer(const Layout &layout, const LinearMap &chunk,
                                              Kind kind, unsigned elementBytes,
                                              const LinearMap &adjacent) {
  if (elementBytes > BankBytes || chunk.size() * elementBytes != VectorBytes)
    return std::nullopt;
  Transfer transfer{kind};
  if (kind == Kind::TransposedMatrix) {
    if (chunk != preferredChunk(layout, kind, elementBytes))
      return std::nullopt;
    transfer.elements = {pairedBit(layout)};
  } else {
    transfer.elements = vectorTransfer(layout, chunk).elements;
    if (transfer.elements.joined({layout.lanes()[0], layout.lanes()[1]}) != chunk)
      return std::nullopt;
  }
  // Each further eight lanes address one more matrix, which fills one more register.
  transfer.addressed = matrixRows(layout, kind);
  LinearMap candidates = adjacent.joined(layout.registers());
  for (uint32_t bit : candidates.images()) {
    if (transfer.addressed.bits() < LaneBits && layout.registers().contains(bit) &&
        !transfer.elements.contains(bit)) {
      transfer.elements.append(bit);
      transfer.addressed.append(bit);
    }
  }
  while (transfer.addressed.bits() < LaneBits)
    transfer.addressed.append(0);
  return transfer;
}

Transfer planTransfer(const Layout &layout, const LinearMap &offsets, unsigned elementBytes,
                      bool useMatrices, const LinearMap &adjacent, unsigned widestBytes) {
  LinearMap chunk = contiguousChunk(offsets, elementBytes, widestBytes);
  Transfer best = vectorTransfer(layout, chunk);
  price(best, layout, offsets, elementBytes);
  if (!useMatrices)
    return best;
  for (Kind kind : {Kind::Matrix, Kind::TransposedMatrix}) {
    if (std::optional<Transfer> transfer =
            matrixTransfer(layout, chunk, kind, elementBytes, adjacent)) {
      price(*transfer, layout, offsets, elementBytes);
      if (transfer->cost < best.cost)
        best = *transfer;
    }
  }
  return best;
}

} // namespace despina::gpu
