#include "sim/instructions/TensorMaps.h"

#include "sim/instructions/TensorCore.h"
#include "sim/instructions/Transfer.h"
#include "sim/machine/Grid.h"

namespace despina::sim {
namespace {

TensorMap load(Warp &warp, Place place) {
  requireAligned("the tensor map's address", place.address, 64);
  EncodedTensorMap bytes;
  for (unsigned at = 0; at < bytes.size(); at += chunkBytes)
    warp.load({place.space, place.address + at}, chunkBytes, &bytes[at]);
  return std::bit_cast<TensorMap>(bytes);
}

void store(Warp &warp, Place place, const TensorMap &map, bool releases) {
  requireAligned("the tensor map's address", place.address, 64);
  Grid &grid = warp.block.grid;
  const auto bytes = std::bit_cast<EncodedTensorMap>(map);
  for (unsigned at = 0; at < bytes.size(); at += chunkBytes)
    warp.store({place.space, place.address + at}, chunkBytes, &bytes[at]);
  if (place.space == Space::Global) {
    Grid::MapChange &change = grid.changedMaps[place.address];
    change = {change.version + 1, warp.current, warp.block.number, releases};
  }
}

/// One warp's fence serves the warps that synchronise with it afterwards, as working code assumes.
void requireAcquired(const Warp &warp, uint64_t address) {
  const auto changed = warp.block.grid.changedMaps.find(address);
  if (changed == warp.block.grid.changedMaps.end())
    return;
  const Grid::MapChange &change = changed->second;
  for (auto [entry, end] = warp.block.acquiredMaps.equal_range(address); entry != end; ++entry) {
    const auto [version, fencer, time] = entry->second;
    if (version == change.version &&
        (fencer == warp.id || time <= warp.knowledge.clock.get(Stream::Progress, fencer)))
      return;
  }
  throw Violation{Check::ProxyFence,
                  concat("no fence.proxy.tensormap::generic.",
                         change.isReleased ? "acquire" : "release",
                         " orders this copy after the write of its tensor map"),
                  change.instruction};
}

void acquire(Warp &warp, uint64_t address) {
  Block &block = warp.block;
  const auto changed = block.grid.changedMaps.find(address);
  if (changed == block.grid.changedMaps.end() || !changed->second.isReleased)
    return;
  const uint64_t version = changed->second.version;
  for (auto [entry, end] = block.acquiredMaps.equal_range(address); entry != end;)
    if (entry->second.version != version)
      entry = block.acquiredMaps.erase(entry);
    else if (entry++->second.warp == warp.id)
      return;
  block.acquiredMaps.insert({address, {version, warp.id, warp.knowledge.now}});
}

enum class Field : uint8_t {
  Base,
  Rank,
  ElementType,
  Swizzle,
  Fill,
  Interleave,
  Atomicity,
  // These take an axis.
  Box,
  Extent,
  Stride,
  ElementStride,
};

void set(TensorMap &map, Field field, unsigned axis, uint64_t value) {
  const auto markUnusual = [&](unsigned bit, bool isUnusual) {
    map.unusualFields = (map.unusualFields & ~(1 << bit)) | isUnusual << bit;
  };
  switch (field) {
  case Field::Base:
    map.base = value;
    return;
  case Field::Rank:
    map.rank = value + 1;
    return;
  case Field::ElementType:
    map.elementType = value;
    return;
  case Field::Swizzle:
    map.swizzleBytes = value > 3 ? 96 : value ? 16 << value : 0;
    return;
  case Field::Fill:
    map.fillsNan = value;
    return;
  case Field::Interleave:
    return markUnusual(TensorMap::maxRank, value);
  case Field::Atomicity:
    return markUnusual(TensorMap::maxRank + 1, value);
  case Field::Box:
    map.box[axis] = value;
    return;
  case Field::Extent:
    map.extents[axis] = value;
    return;
  case Field::Stride:
    map.byteStrides[axis] = value;
    return;
  case Field::ElementStride:
    return markUnusual(axis, value > 1);
  }
}

Action replace(Decoder &decoder) {
  decoder.expect({"tile", "b1024"});
  const auto field = Field(decoder.choose(
      {"global_address", "rank", "elemtype", "swizzle_mode", "fill_mode", "interleave_layout",
       "swizzle_atomicity", "box_dim", "global_dim", "global_stride", "element_stride"}));
  const bool isWide = field == Field::Base || field == Field::Stride, hasAxis = field >= Field::Box;
  decoder.expect({isWide ? "b64" : "b32"});
  const Address address = decoder.address(0, decoder.space());
  const uint64_t axis = hasAxis ? decoder.immediate(1) : 0;
  if (axis >= TensorMap::maxRank - (field == Field::Stride))
    decoder.reject(concat("this field has no entry ", axis));
  const Source value = decoder.source(1 + hasAxis, isWide ? u64 : u32);
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      const Place place = warp.resolve(address);
      TensorMap map = load(warp, place);
      if (std::bit_cast<EncodedTensorMap>(map) == EncodedTensorMap{})
        map = {.signature = TensorMap::validSignature, .rank = 1};
      if (map.signature != TensorMap::validSignature)
        violate(Check::InvalidTensorMap, "the address holds neither a tensor map nor 128 zeros");
      set(map, field, axis, warp.read(value, lane));
      store(warp, place, map, /*releases=*/false);
    });
  };
}

Action copyAndRelease(Decoder &decoder) {
  decoder.expect({"cp_fenceproxy", "global", "shared::cta", "tensormap::generic", "release"});
  decoder.memoryOrder();
  if (decoder.immediate(2) != sizeof(TensorMap))
    decoder.reject("a tensor map has 128 bytes");
  const Address to = decoder.address(0, Space::Global), from = decoder.address(1, Space::Shared);
  return wholeWarp(decoder, [=](Warp &warp) {
    warp.knowledge.synchronizeLanes();
    store(warp, warp.resolve(to), load(warp, warp.resolve(from)), /*releases=*/true);
    warp.knowledge.synchronizeLanes();
  });
}

} // namespace

TensorMap readTensorMap(Warp &warp, Place place) {
  if (place.space == Space::Shared || place.space == Space::Local)
    violate(Check::InvalidTensorMap,
            "a tensor map must be a __grid_constant__ parameter, or lie in global memory");
  const TensorMap map = load(warp, place);
  if (place.space == Space::Global)
    requireAcquired(warp, place.address);
  map.check();
  return map;
}

Action decodeTensorMapFence(Decoder &decoder) {
  decoder.needsArch(90);
  decoder.expect({"proxy"});
  if (!decoder.memoryOrder().acquires)
    return [](Warp &warp, LaneMask) {
      for (auto &[address, change] : warp.block.grid.changedMaps)
        change.isReleased |= change.block == warp.block.number;
    };
  if (decoder.immediate(1) != sizeof(TensorMap))
    decoder.reject("a tensor map has 128 bytes");
  return [address = decoder.address(0, Space::Generic)](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) { acquire(warp, warp.resolve(address).address); });
  };
}

Action decodeTensorMap(Decoder &decoder) {
  if (!decoder.is("tensormap"))
    return {};
  decoder.needsArch(90);
  return decoder.has("replace") ? replace(decoder) : copyAndRelease(decoder);
}

} // namespace despina::sim
