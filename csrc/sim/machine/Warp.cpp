#include "sim/machine/Warp.h"

#include "sim/machine/Grid.h"

#include <cstring>

namespace despina::sim {

/// What registers hold before they are written: NaN in every float type, and no valid address.
static constexpr uint64_t junk = 0xffff'ffff'ffff'ffff;

Warp::Warp(Block &block, unsigned index, unsigned id) : block(block), index(index), id(id) {
  Lanes unwritten;
  unwritten.fill(junk);
  registers.assign(block.grid.module.slots, unwritten);
}

uint64_t Warp::presetValue(const Preset &preset, unsigned lane) const {
  const Grid &grid = block.grid;
  switch (preset.special) {
  case Special::None:
    return preset.value;
  case Special::ThreadId:
    return preset.value ? 0 : index * warpSize + lane;
  case Special::BlockSize:
    return preset.value ? 1 : grid.launch.threads;
  case Special::BlockId:
    return block.id[preset.value];
  case Special::GridSize:
    return grid.launch.grid[preset.value];
  case Special::ClusterId:
    return block.cluster.id[preset.value];
  case Special::ClusterCount:
    return grid.clusters[preset.value];
  case Special::BlockInCluster:
    return block.id[preset.value] % grid.kernel.clusterShape[preset.value];
  case Special::ClusterShape:
    return grid.kernel.clusterShape[preset.value];
  case Special::BlockRank:
    return block.rank;
  case Special::BlocksPerCluster:
    return grid.kernel.blocksPerCluster();
  case Special::IsExplicitCluster:
    return grid.kernel.hasClusters;
  case Special::LaneId:
    return lane;
  case Special::WarpId:
    return index;
  case Special::LanesEqual:
    return uint64_t{1} << lane;
  case Special::LanesBelow:
    return lowBits(lane);
  case Special::LanesUpTo:
    return lowBits(lane + 1);
  case Special::LanesAbove:
    return ~lowBits(lane + 1);
  case Special::LanesFrom:
    return ~lowBits(lane);
  case Special::ProcessorId:
    return block.number % grid.chip.processors;
  case Special::ProcessorCount:
    return grid.chip.processors;
  case Special::DynamicSharedBytes:
    return grid.launch.dynamicSharedBytes;
  case Special::GlobalVariables:
    return grid.globalVariables + preset.value;
  case Special::SharedVariables:
    return block.window + preset.value;
  }
  throw CompilerBug("unknown special register");
}

void Warp::start() {
  const Module &module = block.grid.module;
  for (const Preset &preset : module.presets)
    if (preset.special == Special::None)
      registers[preset.slot].fill(preset.value);
    else
      forLanes(allLanes,
               [&](unsigned at) { registers[preset.slot][at] = presetValue(preset, at); });
  state = State::Ready;
  alive = lowBits(std::min(warpSize, block.grid.launch.threads - index * warpSize));
  path = {block.grid.kernel.start, alive};
  otherPaths.clear();
  localMemory.assign(module.localBytes * warpSize, std::byte{0xff});
  recentPolls.clear();
  registerBudget = block.grid.kernel.registersPerThread;
  awaited = nullptr;
  lastWait = {};
  lastTensorOp = {};
  knowledge = {id};
  wgmma.reset(module.usesWgmma ? module.slots : 0);
  copies = bulkStores = {};
}

void Warp::run(unsigned budget) {
  const Module &module = block.grid.module;
  for (; budget && state == State::Ready; --budget) {
    current = &module.code[path.next++];
    const LaneMask active =
        path.lanes & (current->guard ? readPredicate(current->guard) : allLanes);
    if (active) {
      lane = std::countr_zero(active);
      if (module.usesWgmma)
        wgmma.inspect(*current);
      ++executed;
      current->action(*this, active);
    }
    if ((!otherPaths.empty() || path.wait || !path.lanes) && !choosePath())
      return;
  }
}

bool Warp::choosePath() {
  if (!alive) {
    state = State::Exited;
    return false;
  }
  if (const auto twin = std::ranges::find(otherPaths, path.next, &Path::next);
      twin != otherPaths.end() && path.lanes)
    *twin = {path.next, path.lanes | twin->lanes};
  else if (path.lanes)
    otherPaths.push_back(path);

  const auto urgency = [](const Path &candidate) {
    constexpr int order[] = {0, 3, 2, 1};
    return std::pair(order[candidate.wait], candidate.next);
  };
  const auto chosen = std::ranges::min_element(otherPaths, {}, urgency);
  path = *chosen;
  otherPaths.erase(chosen);
  if (path.wait == Path::None)
    return true;
  if (path.wait == Path::ForLanes)
    violate(Check::Deadlock, "lanes of one warp wait for each other at different instructions");

  if (path.wait == Path::ForEvent)
    state = State::Asleep;
  path.wait = Path::None;
  for (Path &other : otherPaths)
    other.wait = other.wait == Path::ForLanes ? Path::ForLanes : Path::None;
  return false;
}

void Warp::jump(LaneMask lanes, uint32_t target) {
  if (lanes == path.lanes) {
    path.next = target;
    return;
  }
  path.lanes &= ~lanes;
  if (const auto twin = std::ranges::find(otherPaths, target, &Path::next);
      twin != otherPaths.end())
    *twin = {target, lanes | twin->lanes};
  else
    otherPaths.push_back({target, lanes});
}

void Warp::exit(LaneMask lanes) {
  alive &= ~lanes;
  path.lanes &= ~lanes;
  for (Path &other : otherPaths)
    other.wait = Path::None;
}

bool Warp::converge(LaneMask active, LaneMask members) {
  const LaneMask missing = members & alive & ~active;
  if (missing & path.lanes)
    violate(Check::IllegalInstruction, "lanes ", Hex{members},
            " must execute this together, but its predicate holds only in ", Hex{active});
  if (missing) {
    --path.next;
    path.wait = Path::ForLanes;
  }
  return !missing;
}

void Warp::sleep() { path.wait = Path::ForEvent; }

void Warp::retry() {
  --path.next;
  sleep();
}

void Warp::notePoll(uint64_t fingerprint) {
  constexpr size_t remembered = 4096;
  if (recentPolls.size() == remembered)
    recentPolls.clear();
  if (!recentPolls.insert(fingerprint + current->line).second) {
    path.wait = Path::ForTurn;
    block.cluster.noteSpin(*this);
  }
}

std::string Warp::describeLastWait() const {
  const auto [instruction, mbarrier, phase] = lastWait;
  if (!instruction)
    return "";
  return concat("\n  this warp last waited at ", block.grid.module.describe(*instruction),
                "\n    for parity ", (phase + 1) % 2, " of the mbarrier at ",
                mbarrier->block.shared.nameOf(mbarrier->address),
                phase ? concat(", and saw the end of phase ", phase - 1)
                      : ", which passes at once on a new mbarrier");
}

Lanes Warp::read(Source source) const {
  const Lanes &raw = registers[source.slot];
  Lanes values;
  for (unsigned at = 0; at < warpSize; ++at)
    values[at] = source.extract(raw[at]);
  return values;
}

uint64_t Warp::readUniform(Source source, LaneMask active) const {
  const uint64_t first = read(source, std::countr_zero(active));
  for (unsigned at = 0; at < warpSize; ++at)
    if ((active >> at & 1) && read(source, at) != first)
      violate(Check::IllegalInstruction, "an operand must be the same in every lane, but lane ", at,
              " has ", Hex{read(source, at)}, " and another ", Hex{first});
  return first;
}

LaneMask Warp::readPredicate(Source source) const {
  const Lanes &raw = registers[source.slot];
  LaneMask mask = 0;
  for (unsigned at = 0; at < warpSize; ++at)
    mask |= LaneMask(raw[at] & 1) << at;
  return source.negated ? ~mask : mask;
}

void Warp::write(Slot slot, const Lanes &values, LaneMask active) {
  if (active == allLanes)
    registers[slot] = values;
  else
    for (; active; active &= active - 1)
      registers[slot][std::countr_zero(active)] = values[std::countr_zero(active)];
}

void Warp::writeUniform(Slot slot, uint64_t value, LaneMask active) {
  Lanes values;
  values.fill(value);
  write(slot, values, active);
}

Place placeOfGeneric(uint64_t address) {
  for (const Space space : {Space::Shared, Space::Local, Space::Parameter})
    if ((address - windowOf(space)) >> 32 == 0)
      return {space, address - windowOf(space)};
  return {Space::Global, address};
}

Place Warp::resolve(const Address &operand) const {
  const uint64_t address = read(operand.base, lane) + operand.offset;
  if (operand.space == Space::Generic)
    return placeOfGeneric(address);
  if (operand.space == Space::Cluster)
    return {Space::Shared, uint32_t(address)};
  if (operand.space == Space::Shared && &block.ownerOf(uint32_t(address)) != &block)
    violate(Check::OutOfBounds, "address ", Hex{uint32_t(address)},
            " is in the shared memory of block ", block.ownerOf(uint32_t(address)).rank,
            ", which takes shared::cluster to reach");
  return {operand.space, operand.space == Space::Global ? address : uint32_t(address)};
}

uint32_t Warp::resolveShared(const Address &operand) const {
  const Place place = resolve(operand);
  if (place.space != Space::Shared)
    violate(Check::OutOfBounds, "address ", Hex{place.address}, " is not in shared memory");
  return place.address;
}

static std::byte *within(std::span<std::byte> memory, const char *name, uint64_t address,
                         uint64_t bytes) {
  if (address + bytes > memory.size())
    violate(Check::OutOfBounds, "an access of ", bytes, " bytes at byte ", address,
            " is outside the ", memory.size(), " bytes of ", name);
  return memory.data() + address;
}

std::byte *Warp::local(uint64_t address, uint64_t bytes) {
  const size_t frame = localMemory.size() / warpSize;
  return within(std::span(localMemory).subspan(lane * frame, frame), "local memory", address,
                bytes);
}

std::byte *Warp::accessShared(uint64_t address, unsigned bytes, SharedAccess::Kind kind,
                              Stream stream, Time time, LaneMask lanes, const void *stored) {
  return accessShared(address, bytes,
                      {current, kind, stream, uint16_t(id), time, lanes, uint16_t(id)}, stored);
}

std::byte *Warp::accessShared(uint64_t address, unsigned bytes, const SharedAccess &access,
                              const void *stored) {
  Block &owner = block.ownerOf(address);
  if (&owner != &block)
    owner.admit(*this);
  return owner.shared.access(address, bytes, access, knowledge, stored);
}

std::byte *Warp::locate(Place place, unsigned bytes, SharedAccess::Kind kind, const void *stored) {
  if (place.space == Space::Shared)
    return accessShared(place.address, bytes, kind, Stream::Ordinary, knowledge.now, 1u << lane,
                        stored);
  const bool writes = kind != SharedAccess::Read;
  if (place.space == Space::Parameter && writes)
    violate(Check::IllegalInstruction, "kernel parameters are read-only");
  std::byte *location = place.space == Space::Global
                            ? block.grid.memory.locate(place.address, bytes, writes)
                        : place.space == Space::Local
                            ? local(place.address, bytes)
                            : within(block.grid.parameters, "parameters", place.address, bytes);
  if (place.address & (bytes - 1))
    violate(Check::Misaligned, "address ", Hex{place.address}, " is not aligned to ", bytes,
            " bytes");
  return location;
}

void Warp::load(Place place, unsigned bytes, void *value) {
  std::memcpy(value, locate(place, bytes, SharedAccess::Read, nullptr), bytes);
}

void Warp::write(Place place, std::byte *location, unsigned bytes, const void *value,
                 const void *operand) {
  if (place.space == Space::Global)
    block.grid.memory.store({deed(), bytes, location}, value, operand);
  else
    std::memcpy(location, value, bytes);
}

void Warp::store(Place place, unsigned bytes, const void *value) {
  write(place, locate(place, bytes, SharedAccess::Write, value), bytes, value, value);
}

void Warp::update(Place place, unsigned bytes, const void *operand,
                  const std::function<void(std::byte *)> &modify) {
  std::byte *location = locate(place, bytes, SharedAccess::Atomic, nullptr);
  if (place.space == Space::Global)
    block.grid.memory.update({deed(), bytes, location}, modify, operand);
  else
    modify(location);
}

} // namespace despina::sim
