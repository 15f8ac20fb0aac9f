#include "runtime/launch/Footprints.h"

#include "support/Contain.h"
#include "support/LaunchRules.h"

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

MemoryRange Footprints::range(const Launch &launch, size_t parameter,
                              std::optional<uint32_t> step) const {
  if (!step)
    return {};
  return std::bit_cast<MemoryRange>(
      rules::bytes_at(launch.parameters[parameter], *rules::inC(&steps[*step])));
}

Footprint Footprints::footprint(const Launch &launch, size_t parameter) const {
  const auto &[read, written] = ready.load(std::memory_order_relaxed)->parameters[parameter];
  return {range(launch, parameter, read), range(launch, parameter, written)};
}

std::vector<std::pair<size_t, MemoryRange>> Footprints::tablesOf(const Launch &launch) {
  std::vector<std::pair<size_t, MemoryRange>> tables;
  const std::unique_lock lock = evaluateFor(launch);
  for (const auto &[parameter, step] : ready.load(std::memory_order_relaxed)->tables)
    tables.emplace_back(parameter, range(launch, parameter, step));
  return tables;
}

std::vector<Footprint> Footprints::of(const Launch &launch) {
  std::vector<Footprint> all(launch.parameters.size());
  if (launch.programs() == 0)
    return all;
  const std::unique_lock lock = evaluateFor(launch);
  for (size_t parameter = 0; parameter < all.size(); ++parameter)
    all[parameter] = footprint(launch, parameter);
  return all;
}

bool Footprints::collide(const Launch &launch, size_t first, size_t second) const {
  return rules::collide(std::bit_cast<rules::footprint>(footprint(launch, first)),
                        std::bit_cast<rules::span>(launch.storage[first]),
                        std::bit_cast<rules::footprint>(footprint(launch, second)),
                        std::bit_cast<rules::span>(launch.storage[second]));
}

bool Footprints::areBorrowedApart(Pairs pairs, const Launch &launch) {
  std::unique_lock<std::mutex> lock;
  return std::ranges::none_of(pairs, [&](const auto &pair) {
    const auto [first, second] = pair;
    const Lender lesser = std::min(launch.lenders[first], launch.lenders[second]);
    if (lesser == Lender::None)
      return false;
    if (lesser == Lender::Mapping && !overlap(launch.storage[first], launch.storage[second]))
      return true;
    if (!lock)
      lock = evaluateFor(launch);
    return collide(launch, first, second);
  });
}

bool Footprints::areApartInOneStorage(Pairs pairs, const Launch &launch) {
  const std::unique_lock lock = evaluateFor(launch);
  return std::ranges::none_of(pairs, [&](const auto &pair) {
    return mayShareStorage(launch, pair.first, pair.second) &&
           collide(launch, pair.first, pair.second);
  });
}

} // namespace despina::runtime
