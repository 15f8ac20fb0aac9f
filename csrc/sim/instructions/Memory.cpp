// Loads, stores and atomics (ISA 9.7.9.8 to 9.7.9.18, 9.7.13.5, 9.7.13.6).
//
// One warp runs at a time, so every access is sequentially consistent whatever order it asks for.
#include "sim/instructions/Atomic.h"
#include "sim/machine/Grid.h"

#include <cstring>

namespace despina::sim {
namespace {

/// The elements of one access, as they lie in memory.
class Vector {
public:
  explicit Vector(Decoder &decoder) : type(decoder.type()) {
    const std::optional<unsigned> size = decoder.find({"v2", "v4", "v8"});
    count = size ? 2 << *size : 1;
    if (type == pred ||
        bytes() > (decoder.is({"ld", "st"}) && type.bits >= 32 ? maxBytes : chunkBytes))
      decoder.reject("the instruction does not have this size");
    if (bytes() == maxBytes)
      decoder.needsArch(100);
  }

  static constexpr unsigned maxBytes = 32;
  using Buffer = std::array<std::byte, maxBytes + sizeof(uint64_t)>;

  unsigned bytes() const { return type.bytes() * count; }

  /// Calls `visit(place, bytes, offset)` for each piece of up to a chunk.
  void forPieces(Place place, auto visit) const {
    if (bytes() <= chunkBytes)
      return visit(place, bytes(), 0);
    if (place.space != Space::Global)
      violate(Check::IllegalInstruction, "only global memory has accesses of 32 bytes");
    if (place.address % maxBytes)
      violate(Check::Misaligned, "address ", Hex{place.address}, " is not aligned to 32 bytes");
    for (const unsigned offset : {0u, chunkBytes})
      visit(Place{place.space, place.address + offset}, chunkBytes, offset);
  }

  Buffer gather(const Warp &warp, const std::vector<Source> &sources) const {
    Buffer buffer{};
    for (unsigned index = 0; index < count; ++index)
      std::memcpy(&buffer[index * type.bytes()], &warp.registers[sources[index].slot][warp.lane],
                  sizeof(uint64_t));
    return buffer;
  }

  void scatter(Warp &warp, const Buffer &buffer, const std::vector<Slot> &results) const {
    const Source extension{noSlot, uint8_t(8 * type.bytes()), type.isSigned()};
    for (unsigned index = 0; index < results.size(); ++index)
      warp.registers[results[index]][warp.lane] =
          extension.extract(wordAt(buffer, index * type.bytes()));
  }

  static uint64_t wordAt(const Buffer &buffer, unsigned offset) {
    uint64_t word;
    std::memcpy(&word, &buffer[offset], sizeof word);
    return word;
  }

  Type type;
  unsigned count;
};

/// Sums up what the lanes found where, to tell when a loop keeps finding the same.
uint64_t addToFingerprint(uint64_t fingerprint, Place place, const Vector::Buffer &found) {
  for (const uint64_t word : {place.address, Vector::wordAt(found, 0), Vector::wordAt(found, 8)})
    fingerprint = std::rotl((fingerprint ^ word) * 0x9e3779b97f4a7c15, 31);
  return fingerprint;
}

void enterAccess(Warp &warp, const Address &address, races::Kind kind, races::Order order) {
  if (address.space <= Space::Global)
    warp.block.grid.races.enter(warp, kind, order);
}

void noteAccess(Warp &warp, Place place, unsigned bytes, const void *before = nullptr,
                const void *after = nullptr) {
  if (place.space == Space::Global)
    warp.block.grid.races.touch(warp, place.address, bytes, before, after);
}

/// A cache policy, if there is one, is the operand at `position`.
void ignoreCacheHints(Decoder &decoder, size_t position) {
  decoder.ignore({"weak", "nc", "ca", "cg", "cs", "lu", "wb", "wt", "L1::evict_normal",
                  "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate",
                  "L2::64B", "L2::128B", "L2::256B", "L2::evict_normal", "L2::evict_first",
                  "L2::evict_last"});
  if (decoder.has("L2::cache_hint"))
    decoder.source(position, u64);
}

Action load(Decoder &decoder) {
  const Vector vector(decoder);
  Decoder::MemoryOrder order = decoder.memoryOrder();
  // Kernels poll flags with volatile loads, and the compiler moves no access across one.
  order.acquires |= order.isVolatile;
  const bool mayPoll = order.isStrong || decoder.find({"cv", "cg"});
  const std::vector<Slot> results = decoder.results(0, vector.count);
  const Address address = decoder.address(1, decoder.space());
  ignoreCacheHints(decoder, 2);
  return [=](Warp &warp, LaneMask active) {
    uint64_t fingerprint = 0;
    enterAccess(warp, address, order.isStrong ? races::Kind::AtomicLoad : races::Kind::Load, order);
    warp.forLanes(active, [&](unsigned) {
      Vector::Buffer buffer{};
      const Place place = warp.resolve(address);
      vector.forPieces(place, [&](Place piece, unsigned bytes, unsigned offset) {
        warp.load(piece, bytes, &buffer[offset]);
        noteAccess(warp, piece, bytes);
      });
      vector.scatter(warp, buffer, results);
      if (mayPoll)
        fingerprint = addToFingerprint(fingerprint, place, buffer);
    });
    if (mayPoll)
      warp.notePoll(fingerprint);
  };
}

Action store(Decoder &decoder) {
  const Vector vector(decoder);
  const Decoder::MemoryOrder order = decoder.memoryOrder();
  const Address address = decoder.address(0, decoder.space());
  const std::vector<Source> values = decoder.sources(decoder.operand(1), vector.type, vector.count);
  ignoreCacheHints(decoder, 2);
  return [=](Warp &warp, LaneMask active) {
    enterAccess(warp, address, order.isStrong ? races::Kind::Update : races::Kind::Store, order);
    warp.forLanes(active, [&](unsigned) {
      const Vector::Buffer stored = vector.gather(warp, values);
      vector.forPieces(warp.resolve(address), [&](Place piece, unsigned bytes, unsigned offset) {
        if (piece.space == Space::Global)
          noteAccess(warp, piece, bytes, warp.block.grid.memory.locate(piece.address, bytes, true),
                     &stored[offset]);
        warp.store(piece, bytes, &stored[offset]);
      });
    });
  };
}

Action atomic(Decoder &decoder) {
  const Vector vector(decoder);
  const Type element = vector.type.element();
  const Atomic operation = takeAtomic(decoder);
  if (element.isFloat() && operation > Atomic::Max)
    decoder.reject("this atomic operation takes no floats");
  if (vector.count > 1 || element == bf16)
    decoder.needsArch(90);
  const races::Order order = decoder.memoryOrder();
  const races::Kind kind =
      operation == Atomic::CompareAndSwap ? races::Kind::CompareExchange : races::Kind::Update;
  decoder.ignore({"noftz"});
  size_t position = 0;
  const auto results =
      decoder.is("atom") ? decoder.results(position++, vector.count) : std::vector<Slot>();
  const Address address = decoder.address(position++, decoder.space());
  const auto values = decoder.sources(decoder.operand(position++), vector.type, vector.count);
  const Source swapped =
      operation == Atomic::CompareAndSwap ? decoder.source(position++, element) : values[0];
  ignoreCacheHints(decoder, position);

  return [=](Warp &warp, LaneMask active) {
    uint64_t fingerprint = 0;
    enterAccess(warp, address, kind, order);
    warp.forLanes(active, [&](unsigned lane) {
      const Place place = warp.resolve(address);
      const Vector::Buffer operands = vector.gather(warp, values);
      Vector::Buffer found{}, left{};
      warp.update(place, vector.bytes(), operands.data(), [&](std::byte *memory) {
        std::memcpy(found.data(), memory, vector.bytes());
        combine(operation, element, place.space, memory, operands.data(), vector.bytes(),
                warp.read(swapped, lane));
        std::memcpy(left.data(), memory, vector.bytes());
      });
      noteAccess(warp, place, vector.bytes(), found.data(), left.data());
      vector.scatter(warp, found, results);
      fingerprint = addToFingerprint(fingerprint, place, found);
    });
    if (!results.empty())
      warp.notePoll(fingerprint);
  };
}

Action createPolicy(Decoder &decoder) {
  decoder.expect({"fractional", "b64"});
  decoder.ignore({"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  decoder.optionalSource(1, f32);
  return [result = decoder.result(0)](Warp &warp, LaneMask active) {
    warp.writeUniform(result, 0, active);
  };
}

Action prefetch(Decoder &decoder) {
  if (decoder.choose({"tensormap", "L1", "L2"}) == 0)
    decoder.needsArch(90);
  decoder.ignore({"L2::evict_last", "L2::evict_normal"});
  decoder.address(0, decoder.space());
  return noEffect;
}

} // namespace

Action decodeMemory(Decoder &decoder) {
  if (decoder.is({"ld", "ldu"}))
    return load(decoder);
  if (decoder.is("st"))
    return store(decoder);
  if (decoder.is({"atom", "red"}))
    return atomic(decoder);
  if (decoder.is("createpolicy"))
    return createPolicy(decoder);
  return decoder.is({"prefetch", "prefetchu"}) ? prefetch(decoder) : Action();
}

} // namespace despina::sim
