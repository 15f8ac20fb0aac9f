#include "sim/machine/TensorMemory.h"

#include "sim/machine/Grid.h"

namespace despina::sim {

void TensorMemory::reset(std::byte fill) {
  allocations.clear();
  relinquishment = {};
  fillWord = 0x01010101u * uint32_t(fill);
}

void TensorMemory::requireFreed() const {
  for (const Allocation &allocation : allocations)
    if (!allocation.deallocation)
      throw faultAt({Check::TensorMemory,
                     concat("the block ends without freeing these ", allocation.count, " columns")},
                    allocation.deed);
}

bool TensorMemory::isFree(unsigned first, unsigned count) const {
  return std::ranges::none_of(allocations, [&](const Allocation &other) {
    return !other.deallocation && other.first < first + count && first < other.first + other.count;
  });
}

std::optional<unsigned> TensorMemory::allocate(Warp &warp, uint64_t count,
                                               const TensorMemory *peer) {
  if (count < 32 || count > columns || !std::has_single_bit(count))
    violate(Check::TensorMemory, "an allocation has a power of two from 32 to 512 columns, not ",
            count);
  if (relinquishment)
    throw Violation{Check::TensorMemory, "the block has given up its permit to allocate",
                    relinquishment.instruction};
  if (!allocations.empty() && count > allocations.back().count)
    throw Violation{Check::TensorMemory, "an allocation cannot be larger than the one before it",
                    allocations.back().deed.instruction};
  // Other blocks on the SM may hold any of the columns, so the seed decides where these lie.
  std::vector<unsigned> places;
  for (unsigned first = 0; first < columns; first += count)
    if (isFree(first, count))
      places.push_back(first);
  if (places.empty())
    return std::nullopt;
  unsigned first = places[block.cluster.random(places.size())];
  if (peer && peer->allocations.size() > allocations.size()) {
    const Allocation &twin = peer->allocations[allocations.size()];
    if (twin.count != count)
      throw Violation{Check::TensorMemory, "the blocks of a pair allocate different sizes",
                      twin.deed.instruction};
    first = twin.first;
  }
  allocations.push_back({first, unsigned(count), warp.deed()});

  words.resize(size_t{lanes} * columns);
  cells.resize(size_t{quarters} * columns);
  for (unsigned index = 0; index < lanes; ++index)
    std::fill_n(lane(index) + first, count, fillWord);
  for (Cell &cell : std::span(cells).subspan(size_t{first} * quarters, count * quarters)) {
    cell.written = 0;
    cell.history.clear();
  }
  return first;
}

static const char *remedyFor(Stream stream) {
  return stream == Stream::TensorLoad    ? "no tcgen05.wait::ld and barrier"
         : stream == Stream::TensorStore ? "no tcgen05.wait::st and barrier"
                                         : "no tcgen05.commit and mbarrier wait";
}

void TensorMemory::requireIdle(const Warp &warp, unsigned first, unsigned count) const {
  for (unsigned at = first * quarters; at < (first + count) * quarters && at < cells.size(); ++at)
    for (const Access &earlier : cells[at].history)
      if (earlier.time > warp.knowledge.clock.get(earlier.use.stream, earlier.warp))
        report(remedyFor(earlier.use.stream), warp, earlier, at / quarters);
}

void TensorMemory::deallocate(Warp &warp, uint32_t address, uint64_t count,
                              const TensorMemory *peer) {
  const auto allocation = std::ranges::find_if(allocations, [&](const Allocation &candidate) {
    return !candidate.deallocation && candidate.first == address && candidate.count == count;
  });
  if (allocation == allocations.end())
    throw Violation{.check = Check::TensorMemory,
                    .message = concat("no allocation has ", count, " columns at ", Hex{address}),
                    .notes = describeAllocations()};
  requireIdle(warp, address, count);
  if (peer && !block.grid.launch.excusesTensorFences)
    peer->requireIdle(warp, address, count);
  allocation->deallocation = warp.deed();
}

void TensorMemory::relinquish(const Warp &warp) { relinquishment = warp.deed(); }

std::string TensorMemory::describeAllocations() const {
  std::string text;
  for (const auto &[first, count, deed, deallocation] : allocations)
    text += noteOn(concat("columns ", first, " to ", first + count - 1, " allocated"), deed) +
            noteOn("and freed", deallocation);
  return text;
}

void TensorMemory::requireAllocated(unsigned first, unsigned count) const {
  if (std::ranges::none_of(allocations, [&](const Allocation &held) {
        return !held.deallocation && held.first <= first &&
               first + count <= held.first + held.count;
      }))
    throw Violation{.check = Check::TensorMemory,
                    .message = concat("columns ", first, " to ", first + count - 1,
                                      " are not within an allocation"),
                    .notes = describeAllocations()};
}

void TensorMemory::report(const char *missing, const Warp &warp, const Access &earlier,
                          unsigned column) const {
  const TensorUse &use = earlier.use;
  const char *deed = use.stream == Stream::TensorLoad    ? "a tcgen05.ld"
                     : use.stream == Stream::TensorStore ? "a tcgen05.st"
                     : use.pipeline == TensorUse::copy   ? "a tcgen05.cp"
                                                         : "a tcgen05.mma";
  throw Violation{Check::Tcgen05Hazard,
                  concat(missing, " orders this use of tensor memory's column ", column, " after ",
                         deed, " by ", nameOf(*block.cluster.warps[earlier.warp])),
                  earlier.instruction, warp.describeLastWait()};
}

/// Whether the tensor core runs the two in the order of their issue. The ISA (9.7.16.6.2) says so
/// of a product after a copy, or after a like product. Working code also lets a product or a copy
/// overwrite what an earlier one only read, or copied.
static bool isPipelined(const TensorUse &earlier, const TensorUse &later) {
  return earlier.stream == Stream::TensorOp && later.stream == Stream::TensorOp &&
         (!earlier.writes || earlier.pipeline == TensorUse::copy ||
          earlier.pipeline == later.pipeline);
}

void TensorMemory::requireOrder(const Warp &warp, const Access &earlier, const Access &later,
                                unsigned column) const {
  const Knowledge &knowledge = warp.knowledge;
  const auto covers = [&](const Clock &clock, Stream stream) {
    return earlier.time <= clock.get(stream, earlier.warp);
  };
  const Stream stream = earlier.use.stream;
  const bool isOwn = earlier.warp == warp.id;
  if (isPipelined(earlier.use, later.use) &&
      (isOwn || covers(knowledge.afterTensorFence, Stream::TensorFenced)))
    return;
  if (!covers(knowledge.clock, stream))
    report(remedyFor(stream), warp, earlier, column);
  if (block.grid.launch.excusesTensorFences || (isOwn && stream != Stream::TensorOp))
    return;
  // A commit is such a fence itself.
  if (stream != Stream::TensorOp && !covers(knowledge.clock, Stream::TensorFenced))
    report("no tcgen05.fence::before_thread_sync", warp, earlier, column);
  if (!covers(knowledge.afterTensorFence, stream))
    report("no tcgen05.fence::after_thread_sync", warp, earlier, column);
}

void TensorMemory::access(Warp &warp, unsigned quarter, LaneMask mask, unsigned first,
                          unsigned count, TensorUse use) {
  requireAllocated(first, count);
  const Access later{warp.current, use, warp.id, warp.knowledge.tensorTime, mask};
  for (unsigned column = first; column < first + count; ++column) {
    Cell &cell = cells[column * quarters + quarter];
    if (use.reads && (mask & ~cell.written) && !block.cluster.firstBlindRead)
      block.cluster.firstBlindRead = warp.current;
    cell.written |= use.writes ? mask : 0;
    for (Access &earlier : cell.history) {
      if ((earlier.lanes & mask) && (earlier.use.writes || use.writes))
        requireOrder(warp, earlier, later, column);
      if (use.writes ||
          (!earlier.use.writes && earlier.use.stream == use.stream && earlier.warp == warp.id))
        earlier.lanes &= ~mask;
    }
    std::erase_if(cell.history, [](const Access &earlier) { return !earlier.lanes; });
    cell.history.push_back(later);
  }
}

} // namespace despina::sim
