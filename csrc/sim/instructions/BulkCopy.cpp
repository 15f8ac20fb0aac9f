// The bulk and tensor copies and reductions of the TMA unit (ISA 9.7.9.25.4, 9.7.9.27, 5.5).
#include "sim/instructions/Atomic.h"
#include "sim/instructions/TensorMaps.h"
#include "sim/instructions/Transfer.h"
#include "sim/machine/Grid.h"

#include <cstring>

namespace despina::sim {
namespace {

/// Lists the chunks that the current lane's bulk copy moves.
using Plan = std::function<Transfer(Warp &warp)>;

Plan planLinear(Address shared, Address global, Source size, Type element, bool stores) {
  return [=](Warp &warp) {
    const uint32_t start = warp.resolveShared(shared), bytes = warp.read(size, warp.lane);
    const uint64_t address = warp.resolve(global).address;
    requireAligned("the global address", address, chunkBytes);
    requireAligned("the size", bytes, chunkBytes);
    std::byte *place = warp.block.grid.memory.locate(address, bytes, stores);
    Transfer transfer{.element = element};
    for (uint32_t at = 0; at < bytes; at += chunkBytes)
      transfer.pieces.push_back({start + at, chunkBytes, place + at, chunkBytes});
    return transfer;
  };
}

/// Adds the box at `corner`, which lies densely in shared memory from `start` on, innermost axis
/// first.
void addBox(Transfer &transfer, GlobalMemory &memory, const TensorMap &map, uint32_t start,
            std::span<const int64_t> corner, bool stores) {
  const int64_t bits = map.element().bits, rowBytes = map.rowBytes(), step = map.packedBytes();
  if (map.swizzleBytes > rowBytes)
    violate(Check::InvalidTensorMap, "the simulator does not model a box whose rows, of ", rowBytes,
            " bytes, are narrower than its swizzle of ", map.swizzleBytes);
  if (stores && std::ranges::min(corner) < 0)
    violate(Check::IllegalInstruction, "a tensor store cannot start at a negative coordinate");
  if (stores && step < chunkBytes)
    violate(Check::InvalidTensorMap, "the simulator does not model a store of a padded type");
  requireAligned("the box's offset along the innermost axis", corner[0] * bits / 8, chunkBytes);
  uint64_t rows = 1;
  for (unsigned axis = 1; axis < map.rank; ++axis)
    rows *= map.box[axis];
  if (rows * rowBytes > 1 << 18)
    violate(Check::OutOfBounds, "a box of ", rows * rowBytes,
            " bytes does not fit in shared memory");

  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t address = map.base, rest = row;
    bool inside = true;
    for (unsigned axis = 1; axis < map.rank; rest /= map.box[axis++]) {
      const uint64_t index = corner[axis] + rest % map.box[axis];
      inside &= index < map.extents[axis];
      address += index * map.byteStrides[axis - 1];
    }
    for (int64_t at = 0, offset = corner[0] * bits / 8; at < rowBytes;
         at += chunkBytes, offset += step) {
      const int64_t left = inside && offset >= 0 ? map.extents[0] * bits / 8 - offset : 0;
      // A store writes whole chunks, even where the tensor's row ends inside one.
      const unsigned valid = left <= 0 ? 0 : stores ? chunkBytes : std::min(left, step);
      transfer.pieces.push_back({swizzle(start + row * rowBytes + at, map.swizzleBytes), chunkBytes,
                                 valid ? memory.locate(address + offset, valid, stores) : nullptr,
                                 valid});
    }
  }
}

Plan planTensor(Decoder &decoder, Address shared, size_t position, bool stores) {
  const unsigned rank = 1 + decoder.choose({"1d", "2d", "3d", "4d", "5d"});
  // These move four rows of a matrix, and take a column and then each row's index.
  const bool picksRows = rank == 2 && decoder.has(stores ? "tile::scatter4" : "tile::gather4");
  decoder.needsArch(picksRows ? 100 : 90);
  decoder.ignore({"tile"});
  const Address mapAddress = decoder.address(position, Space::Generic);
  const auto coordinates =
      decoder.sources(decoder.operand(position).elements.back(), s32, picksRows ? 5 : rank);
  return [=](Warp &warp) {
    const TensorMap map = readTensorMap(warp, warp.resolve(mapAddress));
    if (map.rank != rank)
      violate(Check::InvalidTensorMap, "a copy of rank ", rank, " uses a map of rank ", map.rank);
    if (picksRows && map.box[1] != 1)
      violate(Check::InvalidTensorMap, "a gather or scatter needs a box of one row");
    std::vector<int64_t> corner;
    for (const Source &coordinate : coordinates)
      corner.push_back(warp.read(coordinate, warp.lane));
    const uint32_t start = warp.resolveShared(shared);
    requireAligned("the shared address", start, 128);
    Transfer transfer{{}, map.element(), map.fillsNan, map.packedBytes()};
    GlobalMemory &memory = warp.block.grid.memory;
    if (!picksRows)
      addBox(transfer, memory, map, start, corner, stores);
    else
      for (unsigned row = 0; row < 4; ++row)
        addBox(transfer, memory, map, start + row * map.rowBytes(),
               std::array{corner[0], corner[1 + row]}, stores);
    return transfer;
  };
}

/// A copy into shared memory, from its issue until it signals its mbarrier.
class Flight {
public:
  Flight(Warp &warp, uint32_t mbarrierAddress)
      : warp(warp), mbarrier(warp.block.mbarrierAt(warp, mbarrierAddress)),
        time(inFlight + warp.block.cluster.bulkLoads++) {}

  std::byte *claim(uint32_t address, SharedAccess::Kind kind) {
    chunks.push_back(address);
    std::byte *place = warp.accessShared(
        address, chunkBytes,
        {warp.current, kind, Stream::BulkLoad, uint16_t(warp.id), time, 0, uint16_t(mbarrier.id)});
    neededBlocks |= 1u << warp.block.ownerOf(address).rank;
    return place;
  }

  /// `land` runs when the copy completes.
  void takeOff(uint64_t bytes, std::function<void()> land) && {
    Cluster &cluster = warp.block.cluster;
    const Deed deed = warp.deed();
    neededBlocks |= 1u << mbarrier.block.rank;
    Cluster::Signal signal{&mbarrier, deed, neededBlocks};
    signal.finish = [=, &cluster, issued = warp.knowledge.now++, land = std::move(land),
                     flight = std::move(*this)] {
      land();
      Mbarrier &counter = flight.mbarrier;
      for (const uint32_t address : flight.chunks)
        counter.block.ownerOf(address).shared.finishBulkLoad(address, flight.time, counter.time);
      for (Block *block : cluster.blocksIn(flight.neededBlocks))
        block->mustOutlive(Stream::BulkLoad, counter.id, counter.time, deed);
      counter.gathering.advance(Stream::Progress, deed.warp->id, issued);
      counter.completeBytes(bytes, deed);
    };
    cluster.signals.push_back(std::move(signal));
  }

private:
  Warp &warp;
  Mbarrier &mbarrier;
  Time time;
  std::vector<uint32_t> chunks;
  uint32_t neededBlocks = 0;
};

void issueLoad(Warp &warp, const Transfer &transfer, Block &destination, uint32_t mbarrier) {
  Flight flight(warp, mbarrier);
  for (const Piece &piece : transfer.pieces)
    flight.claim(destination.map(piece.shared), SharedAccess::Write);
  std::function<void()> land = [] {};
  if (!transfer.fillsEarly(destination))
    land = [&destination, transfer] { transfer.fill(destination); };
  std::move(flight).takeOff(transfer.pieces.size() * transfer.packedBytes, std::move(land));
}

/// With `.cta_group::2`, the mbarrier may be in the other block of the destination's pair.
void requireBeside(const Block &destination, uint32_t mbarrier, bool inPairs) {
  const unsigned rank = mbarrier >> sharedWindowBits;
  if (rank >> inPairs != destination.rank >> inPairs)
    violate(Check::IllegalInstruction, "a copy to block ", destination.rank,
            " cannot signal an mbarrier in block ", rank);
}

Action load(Decoder &decoder) {
  const Space space = decoder.space();
  const Address shared = decoder.address(0, space);
  size_t position = 2;
  const Plan plan = decoder.has("tensor") ? planTensor(decoder, shared, 1, false)
                                          : planLinear(shared, decoder.address(1, Space::Global),
                                                       decoder.source(position++, u32), {}, false);
  const bool inPairs = decoder.find({"cta_group::1", "cta_group::2"}) == 1;
  const Address mbarrier = decoder.address(position++, inPairs ? Space::Cluster : space);
  const Source mask = space == Space::Cluster && decoder.has("multicast::cluster")
                          ? decoder.source(position++, {Type::Bits, 16})
                          : Source();
  if (decoder.has("L2::cache_hint"))
    decoder.source(position, u64);
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      const Transfer transfer = plan(warp);
      transfer.noteLoads(warp);
      const uint32_t counter = warp.resolveShared(mbarrier), start = warp.resolveShared(shared);
      Block &named = warp.block.ownerOf(start);
      named.shared.locate(start, 1);
      if (!mask) {
        requireBeside(named, counter, inPairs);
        return issueLoad(warp, transfer, named, counter);
      }
      Cluster &cluster = warp.block.cluster;
      for (Block *block : cluster.blocksIn(warp.read(mask, lane))) {
        const unsigned signalled =
            inPairs ? (block->rank & ~1u) | (counter >> sharedWindowBits & 1) : block->rank;
        issueLoad(warp, transfer, *block, cluster.blockRanked(signalled).map(counter));
      }
    });
  };
}

Action copyBetweenBlocks(Decoder &decoder) {
  decoder.expect({"shared::cluster", "shared::cta"});
  const Address to = decoder.address(0, Space::Cluster), from = decoder.address(1, Space::Shared);
  const Source size = decoder.source(2, u32);
  return [=, mbarrier = decoder.address(3, Space::Cluster)](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      const uint32_t destination = warp.resolveShared(to), source = warp.resolveShared(from);
      const uint32_t bytes = warp.read(size, lane), counter = warp.resolveShared(mbarrier);
      requireAligned("the size", bytes, chunkBytes);
      requireBeside(warp.block.ownerOf(destination), counter, /*inPairs=*/false);
      Flight flight(warp, counter);
      for (uint32_t at = 0; at < bytes; at += chunkBytes) {
        const std::byte *data = flight.claim(source + at, SharedAccess::Read);
        std::memcpy(flight.claim(destination + at, SharedAccess::Write), data, chunkBytes);
      }
      std::move(flight).takeOff(bytes, [] {});
    });
  };
}

/// The table of ISA 9.7.9.25.4.2. A tensor map's integer types stand for the bit types too, but an
/// H200 refuses signed ones of 64 bits.
bool canReduce(Atomic operation, Type type) {
  switch (operation) {
  case Atomic::Add:
    return type.isFloat() || type.bits == 32 || type == u64;
  case Atomic::Min:
  case Atomic::Max:
    return type.isFloat() ? type.bits == 16 : type.bits >= 32;
  case Atomic::Increment:
  case Atomic::Decrement:
    return type == u32;
  case Atomic::And:
  case Atomic::Or:
  case Atomic::Xor:
    return !type.isFloat() && (type.bits == 32 || type == u64);
  default:
    return false;
  }
}

void issueStore(Warp &warp, const Transfer &transfer, std::optional<Atomic> reduction) {
  const Type element = transfer.element == tf32 ? f32 : transfer.element;
  if (reduction && !canReduce(*reduction, element))
    violate(Check::IllegalInstruction, "this reduction does not exist for these ", element.bits,
            "-bit ", element.isFloat() ? "floats" : "integers");
  const auto apply = [=](std::byte *memory, const std::byte *operand) {
    if (reduction)
      combine(*reduction, element, Space::Global, memory, operand, chunkBytes);
    else
      std::memcpy(memory, operand, chunkBytes);
  };
  Grid &grid = warp.block.grid;
  const Time time = warp.bulkStores.issued() + 1;
  std::vector<GlobalMemory::Store> stores;
  grid.races.enter(warp, reduction ? races::Kind::Update : races::Kind::Store);
  for (const Piece &piece : transfer.pieces) {
    const std::byte *data = warp.accessShared(piece.shared, chunkBytes, SharedAccess::Read,
                                              Stream::BulkStore, time, 1u << warp.lane);
    if (!piece.validBytes)
      continue;
    stores.push_back({warp.deed(), chunkBytes, piece.global});
    std::memcpy(stores.back().operand.data(), data, chunkBytes);
    std::byte after[chunkBytes];
    std::memcpy(after, piece.global, chunkBytes);
    apply(after, data);
    grid.races.touch(warp, std::bit_cast<uint64_t>(piece.global), chunkBytes, piece.global, after);
  }
  warp.block.mustOutlive(Stream::BulkStore, warp.id, time, warp.deed());
  warp.bulkStores.issue([=, &memory = grid.memory, stores = std::move(stores)] {
    for (const GlobalMemory::Store &store : stores) {
      const std::byte *operand = store.operand.data();
      if (reduction)
        memory.update(store, [&](std::byte *value) { apply(value, operand); }, operand);
      else
        memory.store(store, operand, operand);
    }
  });
}

Action store(Decoder &decoder) {
  decoder.expect({"global", "shared::cta"});
  const Address shared = decoder.address(1, Space::Shared);
  const auto reduction = decoder.has("reduce") ? std::optional(takeAtomic(decoder)) : std::nullopt;
  decoder.ignore({"noftz"});
  size_t position = 2;
  const Plan plan = decoder.has("tensor") ? planTensor(decoder, shared, 0, true)
                                          : planLinear(shared, decoder.address(0, Space::Global),
                                                       decoder.source(position++, u32),
                                                       reduction ? decoder.type() : Type(), true);
  if (decoder.has("L2::cache_hint"))
    decoder.source(position, u64);
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) { issueStore(warp, plan(warp), reduction); });
  };
}

Action prefetch(Decoder &decoder) {
  decoder.expect({"L2", "global"});
  decoder.ignore({"tensor", "tile", "1d", "2d", "3d", "4d", "5d", "L2::cache_hint"});
  decoder.operand(decoder.operandCount() - 1);
  return noEffect;
}

Action wait(Decoder &decoder) {
  return
      [readsOnly = decoder.has("read"), groupsLeft = decoder.immediate(0)](Warp &warp, LaneMask) {
        const Time last = warp.bulkStores.lastBefore(groupsLeft);
        warp.knowledge.clock.advance(Stream::BulkStore, warp.id, last);
        if (!readsOnly)
          warp.bulkStores.finishThrough(last);
      };
}

} // namespace

Action decodeBulkCopy(Decoder &decoder) {
  if (!decoder.is("cp") || !decoder.has("bulk"))
    return {};
  decoder.expect({"async"});
  decoder.needsArch(90);
  if (decoder.has("commit_group"))
    return [](Warp &warp, LaneMask) { warp.bulkStores.commit(); };
  if (decoder.has("wait_group"))
    return wait(decoder);
  if (decoder.has("prefetch"))
    return prefetch(decoder);
  if (decoder.choose({"mbarrier::complete_tx::bytes", "bulk_group"}))
    return store(decoder);
  return decoder.has("global") ? load(decoder) : copyBetweenBlocks(decoder);
}

} // namespace despina::sim
