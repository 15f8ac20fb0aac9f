// cp.async, and the bulk and tensor copies of the TMA unit (ISA 9.7.9.25, 5.5).
//
// A copy is checked, and claims its shared memory, when it is issued. It completes later.
#include "sim/instructions/Decoder.h"
#include "sim/machine/Grid.h"
#include "sim/machine/TensorMap.h"

#include <cstring>

namespace despina::sim {
namespace {

/// Up to 16 bytes of shared memory, of which the first `validBytes` have a place in global memory.
struct Piece {
  uint32_t shared;
  unsigned bytes;
  std::byte *global;
  unsigned validBytes;
};

void fill(Block &block, const std::vector<Piece> &pieces) {
  for (const Piece &piece : pieces) {
    std::byte *destination = block.shared.locate(piece.shared, piece.bytes);
    std::fill(std::copy_n(piece.global, piece.validBytes, destination), destination + piece.bytes,
              std::byte{0});
  }
}

/// A load may read its source at any time until it completes. Half of them do so at once, so that
/// a store which a prefetch has overtaken shows as surely as one which overtakes a load.
bool fillsEarly(Block &block, const std::vector<Piece> &pieces) {
  const bool early = block.random(2);
  if (early)
    fill(block, pieces);
  return early;
}

void noteLoads(Warp &warp, const std::vector<Piece> &pieces) {
  GlobalRaces &log = warp.block.grid.races;
  log.enter(warp, races::Kind::Load);
  for (const Piece &piece : pieces)
    log.touch(warp, std::bit_cast<uint64_t>(piece.global), piece.validBytes);
}

void requireAligned(const char *what, uint64_t address, unsigned alignment) {
  if (address % alignment)
    violate(Check::Misaligned, what, " ", Hex{address}, " is not a multiple of ", alignment);
}

Action copy(Decoder &decoder) {
  const bool bypassesL1 = decoder.choose({"ca", "cg"});
  decoder.expect({"global"});
  decoder.ignore({"L2::64B", "L2::128B", "L2::256B"});
  const Address to = decoder.address(0, decoder.space()), from = decoder.address(1, Space::Global);
  const unsigned bytes = decoder.immediate(2);
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    decoder.reject("cp.async.ca copies 4, 8 or 16 bytes, and cp.async.cg 16");
  size_t operands = decoder.operandCount();
  if (decoder.has("L2::cache_hint"))
    decoder.source(--operands, u64);
  const bool isSkipFlag = operands > 3 && decoder.isPredicate(3);
  const Source extra = operands > 3 ? decoder.source(3, isSkipFlag ? pred : u32) : Source();

  return [=](Warp &warp, LaneMask active) {
    std::vector<Piece> pieces;
    warp.forLanes(active, [&](unsigned lane) {
      const uint64_t given = extra ? warp.read(extra, lane) : bytes;
      const unsigned valid = isSkipFlag ? (given ? 0 : bytes) : given;
      if (valid > bytes)
        violate(Check::IllegalInstruction, "a copy of ", bytes, " bytes cannot read ", valid);
      Piece piece{warp.resolveShared(to), bytes, nullptr, valid};
      if (valid) {
        const uint64_t address = warp.resolve(from).address;
        piece.global = warp.block.grid.memory.locate(address, valid, false);
        requireAligned("the global address", address, bytes);
      }
      warp.accessShared(piece.shared, bytes, SharedAccess::Write, Stream::AsyncCopy,
                        warp.copies.issued() + 1, 1u << lane);
      pieces.push_back(piece);
    });
    noteLoads(warp, pieces);
    if (fillsEarly(warp.block, pieces))
      pieces.clear();
    warp.copies.issue([&block = warp.block, pieces = std::move(pieces)] { fill(block, pieces); });
  };
}

Action waitForCopies(bool commitsFirst, uint64_t groupsLeft) {
  return [=](Warp &warp, LaneMask) {
    if (commitsFirst)
      warp.copies.commit();
    const Time last = warp.copies.lastBefore(groupsLeft);
    warp.copies.finishThrough(last);
    warp.knowledge.copiesAwaited = std::max(warp.knowledge.copiesAwaited, last);
  };
}

Action arriveAfterCopies(Decoder &decoder) {
  decoder.expect({"arrive", "b64"});
  const bool counted = decoder.has("noinc");
  return [=, address = decoder.address(0, decoder.space())](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) {
      Mbarrier &mbarrier = warp.block.mbarrierAt(warp, address);
      if (!counted)
        mbarrier.expectArrival();
      // Such an arrival vouches for the copies alone, not for the thread's other accesses.
      warp.block.signals.push_back({&mbarrier, warp.current, warp.thread(), false,
                                    [&warp, &mbarrier, last = warp.copies.issued()] {
                                      warp.copies.finishThrough(last);
                                      mbarrier.gathering.advance(Stream::AsyncCopy, warp.index,
                                                                 last);
                                      mbarrier.arrive(1);
                                    }});
    });
  };
}

/// Lists the chunks that the current lane's bulk copy moves.
using Plan = std::function<std::vector<Piece>(Warp &warp)>;

Plan planLinear(Address shared, Address global, Source size, bool stores) {
  return [=](Warp &warp) {
    const uint32_t start = warp.resolveShared(shared), bytes = warp.read(size, warp.lane);
    const uint64_t address = warp.resolve(global).address;
    requireAligned("the global address", address, chunkBytes);
    requireAligned("the size", bytes, chunkBytes);
    std::byte *place = warp.block.grid.memory.locate(address, bytes, stores);
    std::vector<Piece> pieces;
    for (uint32_t at = 0; at < bytes; at += chunkBytes)
      pieces.push_back({start + at, chunkBytes, place + at, chunkBytes});
    return pieces;
  };
}

TensorMap readTensorMap(Warp &warp, Place place) {
  if (place.space == Space::Shared || place.space == Space::Local)
    violate(Check::InvalidTensorMap,
            "a tensor map must be a __grid_constant__ parameter, or lie in global memory");
  requireAligned("the tensor map's address", place.address, 64);
  EncodedTensorMap bytes;
  for (unsigned at = 0; at < bytes.size(); at += chunkBytes)
    warp.load({place.space, place.address + at}, chunkBytes, &bytes[at]);
  return TensorMap::decode(bytes);
}

/// The box at `corner` lies densely in shared memory from `start` on, innermost axis first.
std::vector<Piece> piecesOfBox(GlobalMemory &memory, const TensorMap &map, uint32_t start,
                               std::span<const int64_t> corner, bool stores) {
  const int64_t elementBytes = map.byteStrides[0], rowBytes = map.box[0] * elementBytes;
  if (map.swizzleBytes > rowBytes)
    violate(Check::InvalidTensorMap, "the simulator does not model a box whose rows, of ", rowBytes,
            " bytes, are narrower than its swizzle of ", map.swizzleBytes);
  requireAligned("the box's offset along the innermost axis", corner[0] * elementBytes, chunkBytes);
  uint64_t rows = 1;
  for (unsigned axis = 1; axis < map.rank; ++axis)
    rows *= map.box[axis];
  if (rows * rowBytes > 1 << 18)
    violate(Check::OutOfBounds, "a box of ", rows * rowBytes,
            " bytes does not fit in shared memory");

  std::vector<Piece> pieces;
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t address = map.base, rest = row;
    bool inside = true;
    for (unsigned axis = 1; axis < map.rank; rest /= map.box[axis++]) {
      const uint64_t index = corner[axis] + rest % map.box[axis];
      inside &= index < map.extents[axis];
      address += index * map.byteStrides[axis];
    }
    for (int64_t at = 0; at < rowBytes; at += chunkBytes) {
      const int64_t offset = corner[0] * elementBytes + at;
      const int64_t left = inside && offset >= 0 ? map.extents[0] * elementBytes - offset : 0;
      // A store writes whole chunks, even where the tensor's row ends inside one.
      const unsigned valid = left <= 0 ? 0
                             : stores  ? chunkBytes
                                       : std::min<int64_t>(left, chunkBytes);
      pieces.push_back({swizzle(start + row * rowBytes + at, map.swizzleBytes), chunkBytes,
                        valid ? memory.locate(address + offset, valid, stores) : nullptr, valid});
    }
  }
  return pieces;
}

Plan planTensor(Decoder &decoder, Address shared, size_t position, bool stores) {
  const unsigned rank = 1 + decoder.choose({"1d", "2d", "3d", "4d", "5d"});
  decoder.ignore({"tile"});
  const Address mapAddress = decoder.address(position, Space::Generic);
  const auto coordinates = decoder.sources(decoder.operand(position).elements.back(), s32, rank);
  return [=](Warp &warp) {
    const TensorMap map = readTensorMap(warp, warp.resolve(mapAddress));
    if (map.rank != rank)
      violate(Check::InvalidTensorMap, "a copy of rank ", rank, " uses a map of rank ", map.rank);
    std::vector<int64_t> corner;
    for (const Source &coordinate : coordinates)
      corner.push_back(warp.read(coordinate, warp.lane));
    if (stores && std::ranges::min(corner) < 0)
      violate(Check::IllegalInstruction, "a tensor store cannot start at a negative coordinate");
    const uint32_t start = warp.resolveShared(shared);
    requireAligned("the shared address", start, 128);
    return piecesOfBox(warp.block.grid.memory, map, start, corner, stores);
  };
}

void issueBulkLoad(Warp &warp, std::vector<Piece> pieces, Mbarrier &mbarrier) {
  for (const Piece &piece : pieces)
    warp.accessShared(piece.shared, chunkBytes, SharedAccess::Write, Stream::BulkLoad, never, 0);
  noteLoads(warp, pieces);
  const bool filled = fillsEarly(warp.block, pieces);
  auto finish = [&block = warp.block, &mbarrier, filled, pieces = std::move(pieces)] {
    if (!filled)
      fill(block, pieces);
    for (const Piece &piece : pieces)
      block.shared.finishBulkLoad(piece.shared, mbarrier.id, mbarrier.time);
    mbarrier.expectBytes(-int64_t(pieces.size() * chunkBytes));
  };
  warp.block.signals.push_back({&mbarrier, warp.current, warp.thread(), true, std::move(finish)});
}

void issueBulkStore(Warp &warp, const std::vector<Piece> &pieces) {
  std::vector<GlobalMemory::Store> stores;
  warp.block.grid.races.enter(warp, races::Kind::Store);
  for (const Piece &piece : pieces) {
    const std::byte *data =
        warp.accessShared(piece.shared, chunkBytes, SharedAccess::Read, Stream::BulkStore,
                          warp.bulkStores.issued() + 1, 1u << warp.lane);
    if (piece.validBytes) {
      stores.push_back({warp.current, warp.thread(), chunkBytes, piece.global});
      std::memcpy(stores.back().operand.data(), data, chunkBytes);
      warp.block.grid.races.touch(warp, std::bit_cast<uint64_t>(piece.global), chunkBytes,
                                  piece.global, data);
    }
  }
  warp.bulkStores.issue([&memory = warp.block.grid.memory, stores = std::move(stores)] {
    for (const GlobalMemory::Store &store : stores)
      memory.store(store, store.operand.data(), store.operand.data());
  });
}

Action bulkCopy(Decoder &decoder) {
  const bool stores = decoder.choose({"mbarrier::complete_tx::bytes", "bulk_group"});
  decoder.expect({"global"});
  const Address shared = decoder.address(stores, decoder.space());
  size_t position = 2;
  const Plan plan = decoder.has("tensor")
                        ? planTensor(decoder, shared, !stores, stores)
                        : planLinear(shared, decoder.address(!stores, Space::Global),
                                     decoder.source(position++, u32), stores);
  const Address mbarrier = stores ? Address() : decoder.address(position++, Space::Shared);
  if (decoder.has("L2::cache_hint"))
    decoder.source(position, u64);
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) {
      if (stores)
        issueBulkStore(warp, plan(warp));
      else
        issueBulkLoad(warp, plan(warp), warp.block.mbarrierAt(warp, mbarrier));
    });
  };
}

Action bulk(Decoder &decoder) {
  decoder.needsArch(90);
  if (decoder.has("commit_group"))
    return [](Warp &warp, LaneMask) { warp.bulkStores.commit(); };
  if (!decoder.has("wait_group"))
    return bulkCopy(decoder);
  return
      [readsOnly = decoder.has("read"), groupsLeft = decoder.immediate(0)](Warp &warp, LaneMask) {
        const Time last = warp.bulkStores.lastBefore(groupsLeft);
        warp.knowledge.clock.advance(Stream::BulkStore, warp.index, last);
        if (!readsOnly)
          warp.bulkStores.finishThrough(last);
      };
}

} // namespace

Action decodeAsyncCopy(Decoder &decoder) {
  if (!decoder.is("cp") || !decoder.has("async") || decoder.find({"reduce", "prefetch"}))
    return {};
  if (decoder.has("bulk"))
    return bulk(decoder);
  if (decoder.has("commit_group"))
    return [](Warp &warp, LaneMask) { warp.copies.commit(); };
  if (decoder.has("wait_group"))
    return waitForCopies(false, decoder.immediate(0));
  if (decoder.has("wait_all"))
    return waitForCopies(true, 0);
  return decoder.has("mbarrier") ? arriveAfterCopies(decoder) : copy(decoder);
}

} // namespace despina::sim
