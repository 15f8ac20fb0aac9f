#include "runtime/host/Scheduler.h"

#include "runtime/host/Team.h"

namespace despina::runtime {

using namespace std::chrono_literals;

namespace {

/// Less work than this is done sooner than a team is started and joined.
constexpr std::chrono::nanoseconds SmallGrid = 8us;
/// A range takes about this long: enough to hide what it costs to take one.
constexpr std::chrono::nanoseconds RangeTime = 20us;

/// A team at work.
struct TeamRun {
  GridRun &run;
  Shares shares;
  uint64_t firstRangeSize;
  std::atomic<unsigned> helpers = 0;
  std::atomic<unsigned> finishedHelpers = 0;
  /// What the launching thread did.
  Clock::duration taken{};
  uint64_t done = 0;

  void serve() {
    run.guard([&] { work(); });
    if (!run.isOnLauncher())
      ++finishedHelpers;
    else if (run.manifest.polls)
      awaitHelpers();
  }

  /// Only the launching thread hears Ctrl-C, and another may be in a loop that never ends.
  void awaitHelpers() const {
    const Clock::time_point start = Clock::now();
    for (Clock::time_point now = start; finishedHelpers < helpers; now = Clock::now()) {
      run.poll(now);
      if (now - start < 50ms)
        std::this_thread::yield();
      else
        std::this_thread::sleep_for(100us);
    }
  }

  void work() {
    const bool isLauncher = run.isOnLauncher();
    unsigned share = isLauncher ? 0 : ++helpers;
    Runner runner(run);
    uint64_t size = firstRangeSize;
    Clock::time_point before = Clock::now();
    while (const std::optional<ProgramRange> range = shares.take(share, size)) {
      if (range->first >= run.limit()) {
        size = UINT32_MAX; // Drain the share: an earlier one may still hold an earlier failure.
        continue;
      }
      runner.runPrograms(*range);
      const Clock::time_point now = Clock::now();
      const uint64_t count = range->last - range->first;
      size = std::clamp<uint64_t>(count * RangeTime / (now - before + 1ns), 1, 4 * size);
      size = std::min<uint64_t>(size, 1 << 20);
      if (isLauncher) {
        taken += now - before;
        done += count;
        run.poll(now);
      }
      before = now;
    }
  }
};

} // namespace

void Scheduler::run(GridRun &run) {
  const uint64_t programs = run.launch.programs();
  if (programs == 1)
    return Runner(run).runPrograms({0, 1});
  const uint64_t done = runWhileSmall(run);
  // What is printed is for people to read, so it comes in the grid's order.
  if (done < programs)
    runOnThreads(run, {done, programs}, run.manifest.prints ? 1 : run.launch.threads);
}

/// The arguments may ask for more work than last time, so an eighth of the grid is tried first.
uint64_t Scheduler::runWhileSmall(GridRun &run) {
  const uint64_t programs = run.launch.programs();
  const float expected = nanosecondsPerProgram.load(std::memory_order_relaxed);
  if (expected < 0 || expected * float(programs) > SmallGrid.count())
    return 0;
  Runner runner(run);
  const uint64_t trial = (programs + 7) / 8;
  const Clock::time_point start = Clock::now();
  runner.runPrograms({0, trial});
  const Clock::duration taken = Clock::now() - start;
  learn(taken, trial);
  if (taken * programs > 2 * SmallGrid * trial)
    return trial;
  runner.runPrograms({trial, programs});
  return programs;
}

void Scheduler::runOnThreads(GridRun &run, ProgramRange programs, unsigned threads) {
  // A smaller team than last time would make GNU's OpenMP end the other threads, and PyTorch's next
  // operator start them again.
  if (programs.last - programs.first == 1)
    threads = 1;
  const float expected = nanosecondsPerProgram.load(std::memory_order_relaxed);
  const uint64_t size = expected < 0 ? 1 : uint64_t(RangeTime.count() / (4 * expected + 1)) + 1;
  TeamRun team{run, Shares(programs, threads), size};
  runOnTeam(threads, [](void *self) { static_cast<TeamRun *>(self)->serve(); }, &team);
  if (team.done)
    learn(team.taken, team.done);
}

/// The estimate falls slowly, since a large grid run on one thread loses more than a small one
/// given to a team.
void Scheduler::learn(Clock::duration taken, uint64_t programs) {
  const float measured = float(std::chrono::nanoseconds(taken).count()) / float(programs);
  const float earlier = nanosecondsPerProgram.load(std::memory_order_relaxed);
  nanosecondsPerProgram.store(std::max(measured, earlier / 2), std::memory_order_relaxed);
}

} // namespace despina::runtime
