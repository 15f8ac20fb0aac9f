#include "sim/machine/Grid.h"

#include <cfenv>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>
#include <utility>

namespace despina::sim {
namespace {

constexpr uint64_t registersPerProcessor = 65536;
/// More than 8 takes an attribute that the driver calls non-portable.
constexpr uint64_t maxBlocksPerCluster = 16;

[[noreturn]] void refuse(Check check, const auto &...pieces) {
  throw Fault(check, concat(nameOf(check), ": ", pieces...));
}

const Kernel &kernelNamed(const Module &module, const std::string &name) {
  const auto kernel = module.kernels.find(name);
  if (kernel == module.kernels.end())
    refuse(Check::InvalidLaunch, "the PTX has no kernel named '", name, "'");
  return kernel->second;
}

const Chip &chipOf(unsigned arch) {
  // A100, A10, L40S, H100, B200, B300 and RTX 5090.
  static constexpr Chip chips[] = {{80, 108, 2048, 32, 163 << 10},  {86, 72, 1536, 16, 99 << 10},
                                   {89, 142, 1536, 24, 99 << 10},   {90, 132, 2048, 32, 227 << 10},
                                   {100, 148, 2048, 32, 227 << 10}, {103, 148, 2048, 32, 227 << 10},
                                   {120, 170, 1536, 24, 99 << 10}};
  const Chip *chip = std::ranges::find(chips, arch, &Chip::arch);
  if (chip == std::end(chips))
    refuse(Check::InvalidLaunch, "the simulator does not model sm_", arch);
  return *chip;
}

/// The host may have been told to flush subnormals, which a card does only when asked.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

} // namespace

Grid::Grid(const Module &module, const Launch &launch)
    : module(module), launch(launch), kernel(kernelNamed(module, launch.entry)),
      chip(chipOf(launch.arch)), memory(launch), races(module, launch),
      parameters(kernel.parameterBytes) {
  checkLimits();
  for (unsigned axis = 0; axis < clusters.size(); ++axis)
    clusters[axis] = launch.grid[axis] / kernel.clusterShape[axis];
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    const auto [offset, bytes] = kernel.parameters[index];
    std::memcpy(parameters.data() + offset, launch.parameters[index], bytes);
  }
  if (const size_t bytes = module.globalVariables.size()) {
    constexpr uint64_t alignment = 256;
    variableStorage.resize(bytes + alignment);
    const uint64_t padding = -reinterpret_cast<uint64_t>(variableStorage.data()) % alignment;
    std::ranges::copy(module.globalVariables, variableStorage.begin() + padding);
    globalVariables = reinterpret_cast<uint64_t>(variableStorage.data()) + padding;
    memory.add({"the module's variables", globalVariables, bytes});
  }
}

void Grid::checkLimits() const {
  const unsigned newest = module.servesFamily ? module.arch / 10 * 10 + 9 : module.arch;
  if (chip.arch < module.arch || (module.archSpecific && chip.arch > newest))
    refuse(Check::InvalidLaunch, "PTX for sm_", module.arch, " does not run on sm_", chip.arch);
  if (launch.parameters.size() < kernel.parameters.size())
    refuse(Check::InvalidLaunch, "the kernel takes ", kernel.parameters.size(),
           " parameters, but got ", launch.parameters.size());
  const auto [x, y, z] = launch.grid;
  if (x > INT32_MAX || y > UINT16_MAX || z > UINT16_MAX)
    refuse(Check::InvalidLaunch, "the grid (", x, ", ", y, ", ", z,
           ") exceeds (2147483647, 65535, 65535)");
  const auto [width, height, depth] = kernel.clusterShape;
  if (kernel.hasClusters && (module.arch < 90 || kernel.blocksPerCluster() > maxBlocksPerCluster))
    refuse(Check::InvalidLaunch, "sm_", module.arch, " has no clusters of ",
           kernel.blocksPerCluster(), " blocks");
  if (x % width || y % height || z % depth)
    refuse(Check::InvalidLaunch, "the grid (", x, ", ", y, ", ", z,
           ") does not divide into clusters of (", width, ", ", height, ", ", depth, ")");
  if (launch.threads == 0 || launch.threads > 1024 ||
      (kernel.maxThreads && launch.threads > kernel.maxThreads) ||
      (kernel.requiredThreads && launch.threads != kernel.requiredThreads))
    refuse(Check::InvalidLaunch, "the kernel cannot run with ", launch.threads, " threads");

  const uint64_t shared = module.dynamicSharedStart - sharedStart + launch.dynamicSharedBytes;
  if (shared > chip.sharedBytesPerProgram)
    refuse(Check::OutOfResources, "the kernel needs ", shared, " bytes of shared memory, but sm_",
           chip.arch, " has ", chip.sharedBytesPerProgram);
  if (kernel.registersPerThread * launch.threads > registersPerProcessor)
    refuse(Check::OutOfResources, launch.threads, " threads of ", kernel.registersPerThread,
           " registers need more than the ", registersPerProcessor, " that an SM has");
}

/// How many clusters a card could hold at once.
uint64_t Grid::capacity() const {
  const uint64_t byShared = (chip.sharedBytesPerProgram + sharedStart) /
                            (module.dynamicSharedStart + launch.dynamicSharedBytes);
  return chip.processors *
         std::min<uint64_t>(
             {chip.programsPerProcessor, byShared, chip.threadsPerProcessor / launch.threads}) /
         kernel.blocksPerCluster();
}

void Grid::run() {
  // Each resident program costs megabytes, so those that seem to wait get this many rounds to end
  // before others join them. Their number then doubles, to reach a grid-wide barrier quickly.
  constexpr uint64_t patience = 64;
  // Turns that the waiting programs may take without any of them changing memory.
  constexpr uint64_t fruitlessTurnLimit = 20000;
  // Another thread or process may be slow for its own reasons, so it gets 20 seconds more.
  constexpr std::chrono::milliseconds nap(1);
  constexpr uint64_t napLimit = 20000;

  const DefaultFloatEnvironment environment;
  const uint64_t programs = uint64_t{clusters[0]} * clusters[1] * clusters[2];
  std::vector<std::unique_ptr<Cluster>> waiting;
  std::unique_ptr<Cluster> spare;
  uint64_t started = 0, fruitlessTurns = 0, naps = 0;
  const auto canStart = [&] { return started < programs && waiting.size() < capacity(); };
  for (uint64_t round = 0; started < programs || !waiting.empty(); ++round) {
    const uint64_t changes = memory.changes;
    if (waiting.empty() || round % patience == 0)
      for (const size_t wanted = 2 * waiting.size() + waiting.empty();
           waiting.size() < wanted && canStart(); round = fruitlessTurns = 0) {
        if (!spare)
          spare = std::make_unique<Cluster>(*this);
        if (!runFresh(*spare, started++))
          waiting.push_back(std::exchange(spare, nullptr));
      }
    for (std::unique_ptr<Cluster> &cluster : waiting)
      if (cluster->run())
        spare = std::move(cluster);
    const bool progressed = std::erase(waiting, nullptr) || memory.changes != changes;
    fruitlessTurns = progressed ? 0 : fruitlessTurns + waiting.size();
    naps = progressed ? 0 : naps;
    if (fruitlessTurns <= fruitlessTurnLimit + patience * waiting.size())
      continue;
    if (std::ranges::none_of(waiting, &Cluster::awaitsOutside) || ++naps > napLimit)
      throw waiting.front()->spinFault();
    std::this_thread::sleep_for(nap);
  }
}

bool Grid::runFresh(Cluster &cluster, uint64_t number) {
  std::vector<GlobalMemory::Store> stores;
  const bool hasShared = module.dynamicSharedStart + launch.dynamicSharedBytes > sharedStart;
  const uint64_t earlierReadings = clockReadings;
  memory.journal = hasShared ? &stores : nullptr;
  cluster.start(number, std::byte{0xff});
  const bool ended = cluster.run();
  if (ended && cluster.firstBlindRead && clockReadings == earlierReadings)
    checkIndependenceOfFill(cluster, stores);
  memory.journal = nullptr;
  return ended;
}

/// Reading unwritten shared memory is harmless when the value is dropped, as padding is. To learn
/// whether it was, undo the program and run it again on other contents. The first run had NaN or
/// -1 there; a large number of each sign follows, so that neither `min` nor `max` can hide it.
void Grid::checkIndependenceOfFill(Cluster &cluster, std::vector<GlobalMemory::Store> &stores) {
  using Store = GlobalMemory::Store;
  const auto byThread = [&] {
    std::vector<const Store *> sorted;
    for (const Store &store : stores)
      sorted.push_back(&store);
    std::ranges::sort(sorted, {}, [](const Store *store) {
      return std::tuple(store->deed.warp->id, store->deed.thread, store);
    });
    std::vector<Store> copies;
    for (const Store *store : sorted)
      copies.push_back(*store);
    return copies;
  };
  const std::vector<Store> expected = byThread();
  const Instruction *blindRead = cluster.firstBlindRead;
  replaying = true;
  races.detector = nullptr;
  for (const std::byte fill : {std::byte{0x76}, std::byte{0xf5}}) {
    for (; !stores.empty(); stores.pop_back())
      std::memcpy(stores.back().place, stores.back().before.data(), stores.back().bytes);
    cluster.start(cluster.number, fill);
    const bool ended = cluster.run();
    const std::vector<Store> actual = byThread();
    const auto [left, right] = std::ranges::mismatch(expected, actual, [](auto &a, auto &b) {
      return a.place == b.place && a.operand == b.operand;
    });
    if (left != expected.end() || right != actual.end()) {
      const Store &store = left != expected.end() ? *left : *right;
      throw faultAt(
          {Check::Uninitialized,
           "this store depends on shared or tensor memory that was read before anything wrote it",
           blindRead},
          store.deed);
    }
    if (!ended)
      break;
  }
  replaying = false;
  races.detector = launch.races;
}

void Grid::pollHost() {
  const auto now = std::chrono::steady_clock::now();
  if (launch.poll && now - lastPoll > std::chrono::milliseconds(20)) {
    lastPoll = now;
    launch.poll();
  }
}

void Grid::print(std::string_view text) const {
  if (replaying)
    return;
  if (launch.print) {
    launch.print(text);
  } else {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  }
}

} // namespace despina::sim
