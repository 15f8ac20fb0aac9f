// Loads a binary on a card, and queues its launches.

#include "gpu/target/PtxHeader.h"
#include "runtime/Errors.h"
#include "runtime/cuda/Card.h"
#include "runtime/launch/Machine.h"
#include "support/LaunchRules.h"

namespace despina::runtime {

using namespace cuda;

namespace {

/// A kernel gets more dynamic shared memory than this only if it asks.
constexpr unsigned defaultSharedBytes = 48 << 10;
/// The same for more blocks in a cluster.
constexpr unsigned portableClusterBlocks = 8;

Enum swizzleMode(uint32_t bytes) {
  return bytes == 128 ? swizzle128 : bytes == 64 ? swizzle64 : bytes == 32 ? swizzle32 : noSwizzle;
}

class CardFunction : public Function {
public:
  /// `binary` must outlive it.
  CardFunction(const Binary &binary, Card &card)
      : binary(binary), card(card), api(card.driver()), name(binary.kernel.recipe.entry),
        threads(binary.kernel.recipe.threads), sharedBytes(binary.kernel.recipe.sharedBytes),
        lastMaps(binary.kernel.recipe.tensorMaps.size()) {}

  ~CardFunction() override {
    if (module && !staysLoaded)
      card.retire(module);
  }

  /// Loads it in the current context.
  void load() {
    if (sharedBytes > card.properties().sharedBytes)
      throw OutOfResources(sharedBytes, card.properties().sharedBytes, "shared memory");
    // A driver that is older than the assembler refuses the cubin, but can assemble the PTX.
    const std::string &cubin = binary.assembly.cubin;
    if (cubin.empty() || api.loadModule(&module, cubin.data(), 0, nullptr, nullptr) != success)
      loadPtx(binary.kernel.ptx);
    api.check(api.getFunction(&function, module, name.c_str()), "load kernel", name);

    processors = card.attribute(deviceProcessors);
    attributes = {reinterpret_cast<uintptr_t>(module), reinterpret_cast<uintptr_t>(function),
                  query(functionRegisters), query(functionLocalBytes), query(functionMaxThreads)};
    if (threads > attributes.maxThreads)
      throw OutOfResources(threads, attributes.maxThreads, "threads");
    if (sharedBytes + query(functionStaticSharedBytes) > defaultSharedBytes)
      api.check(api.setFunctionAttribute(function, functionMaxDynamicSharedBytes, int(sharedBytes)),
                "reserve shared memory for kernel", name);
    if (binary.kernel.recipe.clusterBlocks > portableClusterBlocks)
      api.check(api.setFunctionAttribute(function, functionAllowsLargeClusters, 1),
                "allow large clusters for kernel", name);
  }

  void launch(const Launch &launch, std::span<void *> parameters,
              std::span<const TensorMapArguments> tensorMaps) const override {
    auto *const stream = static_cast<Stream>(launch.stream);
    const Card::Scope scope(card, stream);
    FunctionHandle entry = function;
    const bool isCaptured = card.isCapturing(stream);
    if (scope.otherContext) [[unlikely]]
      entry = copyIn(*scope.otherContext);
    else if (isCaptured) [[unlikely]]
      staysLoaded = true;

    // The driver copies the maps as it queues the launch, and until then they must not change.
    std::unique_lock lock(mapsMutex, std::defer_lock);
    if (!tensorMaps.empty())
      lock.lock();
    for (size_t index = 0; index < tensorMaps.size(); ++index)
      parameters.last(tensorMaps.size())[index] = &encode(tensorMaps[index], lastMaps[index]);

    const auto [x, y, z] = launch.grid;
    static constexpr LaunchAttribute early{mayStartEarly, {1}};
    const LaunchRecipe &recipe = binary.kernel.recipe;
    bool isEarly = rules::starts_early(unsigned(recipe.earlyStart), launch.dependent, isCaptured,
                                       card.properties().driverVersion);
    if (isCaptured && isEarly && !launch.cooperative && launch.programs() <= recipe.briefPrograms)
      isEarly = !card.startBesideLastKernel(stream);
    const LaunchConfig config{launch.grid, {threads, 1, 1}, sharedBytes, stream, &early, isEarly};
    api.check(launch.cooperative ? api.launchCooperative(entry, x, y, z, threads, 1, 1, sharedBytes,
                                                         stream, parameters.data())
                                 : api.launch(&config, entry, parameters.data(), nullptr),
              "launch kernel", name);
  }

private:
  struct CachedMap {
    TensorMap encoded;
    TensorMapArguments arguments;
  };

  FunctionHandle copyIn(uint64_t currentContext) const {
    const std::scoped_lock lock(copiesMutex);
    std::unique_ptr<CardFunction> &known = copies[currentContext];
    if (!known) {
      auto copy = std::make_unique<CardFunction>(binary, card);
      copy->staysLoaded = true;
      copy->load();
      known = std::move(copy);
    }
    return known->function;
  }

  void loadPtx(std::string ptx) {
    std::array<char, 8192> log{};
    std::array options{jitErrorLog, jitErrorLogBytes};
    std::array<void *, 2> values{log.data(), std::bit_cast<void *>(log.size() - 1)};
    const Result result =
        api.loadModule(&module, ptx.c_str(), options.size(), options.data(), values.data());
    if (result != success)
      module = nullptr;
    if (result == invalidPtx && gpu::raiseVersionAsAsked(ptx, log.data()))
      return loadPtx(std::move(ptx));
    if (result == invalidPtx)
      throw AssemblerError("the driver cannot assemble kernel '" + name + "':\n" + log.data());
    api.check(result, "load kernel", name);
  }

  unsigned query(Enum attribute) const {
    int value = 0;
    api.check(api.getFunctionAttribute(&value, attribute, function), "load kernel", name);
    return value;
  }

  TensorMap &encode(const TensorMapArguments &map, CachedMap &last) const {
    if (last.arguments == map)
      return last.encoded;
    static constexpr std::array<uint32_t, TensorMapArguments::maxRank> unitSteps{1, 1, 1, 1, 1};
    last.arguments = {};
    api.check(api.encodeTensorMap(&last.encoded, map.format.dataType(map.elementBytes), map.rank,
                                  std::bit_cast<void *>(map.base), map.extents.data(),
                                  map.byteStrides.data(), map.box.data(), unitSteps.data(),
                                  noInterleave, swizzleMode(map.swizzleBytes),
                                  map.format.promotion(), map.format.fill()),
              "encode a tensor map for kernel", name);
    last.arguments = map;
    return last.encoded;
  }

  const Binary &binary;
  Card &card;
  const Driver &api;
  std::string name;
  unsigned threads;
  unsigned sharedBytes;
  Module module = nullptr;
  FunctionHandle function = nullptr;
  /// A CUDA graph may replay it at any time, or else its context is not ours, and may be gone.
  mutable std::atomic<bool> staysLoaded = false;
  /// For each context but the primary one.
  mutable std::mutex copiesMutex;
  mutable std::map<uint64_t, std::unique_ptr<CardFunction>> copies;
  mutable std::mutex mapsMutex;
  mutable std::vector<CachedMap> lastMaps;
};

} // namespace

std::unique_ptr<Function> loadOnCard(const Binary &binary, Card &card, void *stream) {
  const Card::Scope scope(card);
  card.unloadRetired(static_cast<Stream>(stream));
  auto function = std::make_unique<CardFunction>(binary, card);
  function->load();
  return function;
}

} // namespace despina::runtime
