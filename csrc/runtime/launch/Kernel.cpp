#include "runtime/launch/Kernel.h"

#include "runtime/Errors.h"
#include "runtime/cuda/Card.h"
#include "runtime/host/HostKernel.h"
#include "runtime/launch/RaceCheck.h"
#include "sim/Simulator.h"
#include "support/Contain.h"
#include "support/LaunchRules.h"
#include "tile/analysis/Threads.h"

namespace despina::runtime {

namespace {

constexpr unsigned warpSize = 32;

/// A kernel that the reference evaluator runs.
class ReferenceKernel : public Kernel {
public:
  ReferenceKernel(Compilation source, tile::ParameterEffects effects)
      : Kernel(std::move(source), std::move(effects)), evaluator(prepare()),
        raceCheck(RaceCheck::of(compilation, this->effects)) {}

  void wait(Poll) override {}

  void launch(const Launch &launch) override {
    if (!raceCheck)
      return run(launch, nullptr);
    races::Detector detector = raceCheck->detectorFor(launch, launch.grid, "program");
    // Inline PTX runs apart from the evaluator, which never learns what it orders.
    detector.comparesPrograms = !raceCheck->sharing.synchronizesInPtx;
    run(launch, &detector);
    detector.conclude();
  }

private:
  void run(const Launch &launch, races::Detector *detector) {
    const std::vector<Footprint> expected =
        compilation.settings->verify ? footprints.of(launch) : std::vector<Footprint>();
    try {
      evaluator.run({launch.grid, launch.parameters, launch.storage, launch.poll, launch.print,
                     expected, launch.pointees, detector});
    } catch (const CompilerBug &fault) {
      reportBug(compilation, fault);
    }
  }

  eval::Evaluator prepare() const {
    try {
      return contained([&] {
        tile::Module module;
        module.parse(compilation.tileText);
        return eval::Evaluator(module, {compilation.settings->verify, sim::runInlinePtx,
                                        compilation.options.numWarps * warpSize});
      });
    } catch (const KernelError &error) {
      throw RejectedKernel(error);
    } catch (const CompilerBug &fault) {
      reportBug(compilation, fault);
    }
  }

  eval::Evaluator evaluator;
  std::optional<RaceCheck> raceCheck;
};

/// The evaluator has no threads, so a kernel that tells them apart needs the simulator.
Target interpreterOfInlinePtx(const Compilation &compilation) {
  const bool needsThreads = contained([&] {
    tile::Module module;
    module.parse(compilation.tileText);
    return tile::identifiesThreads(module);
  });
  warnOnce("inline " + compilation.name,
           "kernel '" + compilation.name + "' holds inline PTX, so on a CPU it runs on the slow " +
               (needsThreads ? "PTX simulator" : "reference evaluator"));
  return needsThreads ? Target{Backend::Simulator, 90, 90} : compilation.target;
}

} // namespace

std::unique_ptr<Kernel> Kernel::create(Compilation compilation, tile::ParameterEffects effects) {
  if (compilation.target.backend == Backend::Native) {
    if (!compilation.holdsInlinePtx)
      return std::make_unique<HostKernel>(std::move(compilation), std::move(effects));
    compilation.target = interpreterOfInlinePtx(compilation);
    compilation.options.arch = compilation.target.arch;
  }
  if (!compilation.target.arch)
    return std::make_unique<ReferenceKernel>(std::move(compilation), std::move(effects));
  return std::make_unique<PtxKernel>(std::move(compilation), std::move(effects));
}

PtxKernel::PtxKernel(Compilation source, tile::ParameterEffects effects)
    : Kernel(std::move(source), std::move(effects)) {
  variants[0].pending = startCompiling(compilation);
}

const Binary &PtxKernel::binary(bool general, Poll poll) {
  Variant &variant = variants[general];
  if (const Binary *ready = variant.ready.load(std::memory_order_acquire)) [[likely]]
    return *ready;

  std::unique_lock lock(mutex);
  if (!variant.pending.valid()) {
    Compilation unguarded = compilation;
    unguarded.options.general = true;
    variant.pending = startCompiling(unguarded);
  }
  const PendingBinary pending = variant.pending;
  lock.unlock();
  const Binary &result = await(pending, poll);
  variant.ready.store(&result, std::memory_order_release);
  return result;
}

const Function &PtxKernel::load(bool general, DeviceIndex device, void *stream, Poll poll) {
  Variant &variant = variants[general];
  if (const auto *latest = variant.latest.load(std::memory_order_acquire);
      latest && latest->first == device) [[likely]]
    return *latest->second;

  const Binary &code = binary(general, poll);
  std::scoped_lock lock(mutex);
  auto &entry = *variant.loaded.try_emplace(device).first;
  std::unique_ptr<Function> &function = entry.second;
  if (!function) [[unlikely]]
    function = device == hostDevice
                   ? loadInSimulator(code, compilation, effects)
                   : loadOnCard(code, cuda::Card::get(device, *compilation.settings), stream);
  variant.latest.store(&entry, std::memory_order_release);
  return *function;
}

bool PtxKernel::passesGuards(const Launch &launch, TensorMapList &tensorMaps) {
  const LaunchRecipe &recipe = binary(false, launch.poll).kernel.recipe;
  return footprints.areApart(recipe.guards.disjoint, launch) && admits(recipe, launch, tensorMaps);
}

void PtxKernel::launch(const Launch &launch) {
  TensorMapList tensorMaps;
  const LaunchRecipe *recipe = &binary(false, launch.poll).kernel.recipe;
  const bool general = !passesGuards(launch, tensorMaps);
  if (general) [[unlikely]] {
    recipe = &binary(true, launch.poll).kernel.recipe;
    // Only what its author asked for is left in the general variant.
    if (!admits(*recipe, launch, tensorMaps))
      throw UsageError("kernel '" + compilation.name + "' cannot be launched: " +
                       (rules::can_count_programs(launch.grid.data(), 0, recipe->clusterBlocks)
                            ? "a tensor descriptor needs positive extents, and a base and strides "
                              "that are multiples of 16 bytes"
                            : "its grid has too many blocks"));
    ++generalLaunchCount;
  }
  const Function &function = load(general, launch.device, launch.stream, launch.poll);

  InlineVector<void *, 64> parameters;
  parameters.resize(launch.parameters.size() + rules::GRID_PARAMETERS);
  Launch started = launch;
  void **maps =
      rules::pack_parameters(launch.parameters.data(), launch.parameters.size(), launch.grid.data(),
                             recipe->residentPrograms, recipe->clusterBlocks, function.processors,
                             parameters.data(), started.grid.data());
  parameters.resize(maps - parameters.data() + tensorMaps.size());
  function.launch(started, parameters, tensorMaps);
}

} // namespace despina::runtime
