// Runner: one thread's part in a native launch, with the services that the kernel calls back.
#pragma once

#include "cpu/Abi.h"
#include "runtime/host/PageLocks.h"
#include "runtime/host/Scratch.h"
#include "runtime/host/Shares.h"
#include "runtime/launch/Launch.h"

#include <mutex>
#include <thread>

namespace despina::runtime {

using Clock = std::chrono::steady_clock;

/// What the threads of one launch have in common. The first failure in the grid's order is the one
/// reported, whichever thread meets one first.
class GridRun {
public:
  GridRun(const std::string &name, cpu::EntryPoint entry, const cpu::Manifest &manifest,
          const Launch &launch)
      : name(name), entry(entry), manifest(manifest), launch(launch) {}

  /// Records what went wrong in `program`. Later programs are then left out.
  void fail(uint64_t program, std::exception_ptr error);
  bool hasFailed() const { return limit() != UINT64_MAX; }
  /// The number of the first program that need not run.
  uint64_t limit() const { return failedProgram.load(std::memory_order_relaxed); }
  /// Call it once every thread has finished.
  void throwFailure() const;

  /// Calls `work`, and records what it throws as a failure of the whole launch.
  void guard(const auto &work) {
    try {
      work();
    } catch (...) {
      fail(0, std::current_exception());
    }
  }

  /// On the launching thread, lets Ctrl-C stop the launch, if that is due.
  void poll(Clock::time_point now);

  bool isOnLauncher() const { return std::this_thread::get_id() == launcher; }

  const std::string &name;
  const cpu::EntryPoint entry;
  const cpu::Manifest &manifest;
  const Launch &launch;

private:
  const std::thread::id launcher = std::this_thread::get_id();
  Clock::time_point nextPoll;
  std::atomic<uint64_t> failedProgram = UINT64_MAX;
  std::mutex mutex;
  std::exception_ptr failure;
};

class Runner : cpu::Worker {
public:
  explicit Runner(GridRun &run);
  virtual ~Runner() = default;

  void runPrograms(ProgramRange programs);

protected:
  /// A program is going round a loop. Returns whether to stop it.
  virtual bool onWait(cpu::Waiting);
  /// Passes on the whole lines that the kernel has printed.
  void flush();

  GridRun &run;

private:
  static void onPrint(Worker *worker, const char *format, ...);
  static void onFail(Worker *worker, uint32_t assertion, uint64_t program, uint64_t element);
  static int32_t onWaitTrip(Worker *worker, cpu::Waiting kind);
  static int32_t onLock(Worker *worker, uint64_t page);
  static int32_t onWrite(Worker *worker, uint64_t first, uint64_t last);

  Scratch area;
  PageLock pageLock;
  uint64_t firstRunning = 0;
  std::string printed;
};

} // namespace despina::runtime
