// Scheduler: runs a grid of programs that never wait for each other.
#pragma once

#include "runtime/host/Runner.h"

namespace despina::runtime {

/// One per compiled kernel. It remembers how long a program takes, and so knows which grids are too
/// small to be worth a team, and how many programs to hand out at once.
class Scheduler {
public:
  void run(GridRun &run);

private:
  /// Runs programs on this thread for as long as the grid looks small. Returns how many.
  uint64_t runWhileSmall(GridRun &run);
  void runOnThreads(GridRun &run, ProgramRange programs, unsigned threads);
  void learn(Clock::duration taken, uint64_t programs);

  /// Negative until it is known.
  std::atomic<float> nanosecondsPerProgram = -1;
};

} // namespace despina::runtime
