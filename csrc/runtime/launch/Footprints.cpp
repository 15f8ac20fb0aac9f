#include "runtime/launch/Footprints.h"

#include "support/Contain.h"

namespace despina::runtime {

static tile::Reach analyse(const Compilation &compilation) {
  try {
    return contained([&] {
      tile::Module module;
      module.parse(compilation.tileText);
      return tile::reachOf(module);
    });
  } catch (const CompilerBug &fault) {
    reportBug(compilation, fault);
  }
}

const tile::Reach &Footprints::reach(Poll poll) {
  if (const tile::Reach *known = ready.load(std::memory_order_acquire)) [[likely]]
    return *known;
  std::unique_lock lock(mutex);
  if (!pending.valid())
    pending = runInBackground([copy = compilation] { return analyse(copy); });
  const std::shared_future<tile::Reach> awaited = pending;
  lock.unlock();
  const tile::Reach &result = await(awaited, poll);
  ready.store(&result, std::memory_order_release);
  return result;
}

std::unique_lock<std::mutex> Footprints::evaluateFor(const Launch &launch) {
  const LaunchProgram &program = reach(launch.poll).program;
  std::unique_lock lock(mutex);
  const auto isAsBefore = [&](const auto &input) {
    return launch.parameters[input.first] == input.second;
  };
  if (grid == launch.grid && std::ranges::all_of(inputs, isAsBefore))
    return lock;

  steps.resize(program.size());
  const auto *parameters = reinterpret_cast<const int64_t *>(launch.parameters.data());
  evaluate(program, {parameters, launch.parameters.size()}, launch.grid, steps);
  grid = launch.grid;
  inputs.clear();
  for (const LaunchStep &step : program)
    if (step.op == LaunchStep::Op::Parameter)
      inputs.emplace_back(step.immediate, launch.parameters[step.immediate]);
  return lock;
}

Footprint Footprints::footprint(const Launch &launch, size_t parameter, MemoryRange storage) const {
  using Wide = __int128_t;
  const Wide address = launch.parameters[parameter];
  const auto range = [&](std::optional<uint32_t> step) -> MemoryRange {
    if (!step)
      return {};
    const auto [low, high] = steps[*step];
    if (low == INT64_MIN || high == INT64_MAX)
      return storage;
    return {uint64_t(std::clamp<Wide>(address + low, storage.begin, storage.end)),
            uint64_t(std::clamp<Wide>(address + high + 1, storage.begin, storage.end))};
  };
  const auto &[read, written] = ready.load(std::memory_order_relaxed)->parameters[parameter];
  return {range(read), range(written)};
}

std::vector<Footprint> Footprints::of(const Launch &launch) {
  std::vector<Footprint> all(launch.parameters.size());
  if (launch.programs() == 0)
    return all;
  const std::unique_lock lock = evaluateFor(launch);
  for (size_t parameter = 0; parameter < all.size(); ++parameter)
    all[parameter] = footprint(launch, parameter, anyMemory);
  return all;
}

bool Footprints::areApartInOneStorage(Pairs pairs, const Launch &launch) {
  const std::unique_lock lock = evaluateFor(launch);
  return std::ranges::none_of(pairs, [&](const auto &pair) {
    if (!mayShareStorage(launch, pair.first, pair.second))
      return false;
    const Footprint a = footprint(launch, pair.first, launch.storage[pair.first]);
    const Footprint b = footprint(launch, pair.second, launch.storage[pair.second]);
    return overlap(a.written, b.written) || overlap(a.written, b.read) ||
           overlap(a.read, b.written);
  });
}

} // namespace despina::runtime
