#include "runtime/host/WaitingGrid.h"

#include "runtime/host/Team.h"

#include <bit>
#include <condition_variable>
#include <sched.h>
#include <utility>

namespace despina::runtime {

using namespace std::chrono_literals;

namespace {

/// After so many trips round its loop, a program offers its core to others.
constexpr unsigned TripsPerYield = 128;
/// How long every thread must have waited before more are started.
constexpr Clock::duration Patience = 2ms;
/// More than any card keeps resident, which is all that a kernel can count on.
constexpr unsigned MostThreads = 8192;
/// A card would by now have started all of a grid that it can hold, which is at most so large.
constexpr uint64_t RetriesAlone = 32, MostResident = 8192;
/// What the others are given each time that a program's retries have doubled.
constexpr Clock::duration Respite = 200us;

class WaitingGrid {
public:
  explicit WaitingGrid(GridRun &run) : run(run), programs(run.launch.programs()) {}

  void runAll() {
    const unsigned threads = run.manifest.prints || programs == 1 ? 1 : run.launch.threads;
    runOnTeam(threads, [](void *self) { static_cast<WaitingGrid *>(self)->serve(); }, this);
    // Only a running program starts threads, and none can once the launching thread is done.
    for (std::thread &thread : extras)
      thread.join();
  }

private:
  class Waiter : public Runner {
  public:
    explicit Waiter(WaitingGrid &grid) : Runner(grid.run), owner(grid) {}

    void runProgram(uint64_t program) {
      retries = 0;
      runPrograms({program, program + 1});
    }

  private:
    bool onWait(cpu::Waiting kind) override {
      if (kind == cpu::Waiting::Retrying) {
        ++retries;
        if (retries >= RetriesAlone && std::has_single_bit(retries))
          owner.letAllRun();
      }
      const bool yields = ++trips % TripsPerYield == 0;
      if (yields || kind == cpu::Waiting::No)
        Runner::onWait(kind);
      if (yields) {
        owner.noteWait(lastStall);
        sched_yield();
      }
      // What it waits for may now never come.
      return run.hasFailed();
    }

    WaitingGrid &owner;
    unsigned trips = 0;
    uint64_t retries = 0;
    uint64_t lastStall = 0;
  };

  void serve() {
    changeRunning(+1);
    run.guard([&] {
      Waiter waiter(*this);
      for (uint64_t program = 0; !run.hasFailed() && (program = started++) < programs;) {
        waiter.runProgram(program);
        run.poll(Clock::now());
      }
    });
    changeRunning(-1);
    if (run.isOnLauncher())
      awaitOthers();
  }

  void changeRunning(int change) {
    const std::scoped_lock lock(mutex);
    running += change;
    if (running == 0)
      finished.notify_all();
  }

  /// Only the launching thread hears Ctrl-C, and another may be waiting in vain.
  void awaitOthers() {
    std::unique_lock lock(mutex);
    while (!finished.wait_for(lock, 20ms, [&] { return running == 0; })) {
      lock.unlock();
      run.poll(Clock::now());
      lock.lock();
    }
  }

  /// A *stall* lasts until a program or a thread starts. Each thread counts once in each.
  void noteWait(uint64_t &lastStall) {
    if (started >= programs)
      return;
    const std::scoped_lock lock(mutex);
    if (started != startedAtStall)
      beginStall();
    stalled += std::exchange(lastStall, stall) != stall;
    if (stalled >= running && Clock::now() - stallStart >= Patience) {
      addThreads(running);
      beginStall();
    }
  }

  /// A program that gives up after so many tries cannot be left to use them up alone.
  void letAllRun() {
    if (programs > MostResident)
      return;
    std::unique_lock lock(mutex);
    if (!haveAllThreads) {
      haveAllThreads = true;
      addThreads(programs);
    }
    const bool hasCompany = running > 1 || started < programs;
    lock.unlock();
    for (bool rests = hasCompany; rests && !run.hasFailed();) {
      rests = started < programs;
      std::this_thread::sleep_for(Respite);
      run.poll(Clock::now());
    }
  }

  void beginStall() {
    ++stall;
    stalled = 0;
    startedAtStall = started;
    stallStart = Clock::now();
  }

  void addThreads(uint64_t wanted) {
    const uint64_t left = programs - std::min<uint64_t>(started, programs);
    const uint64_t count = std::min<uint64_t>({wanted, left, MostThreads - extras.size()});
    try {
      for (uint64_t added = 0; added < count; ++added)
        extras.emplace_back([this] { serve(); });
    } catch (const std::system_error &) {
      throw OutOfResources(running + left, running,
                           "threads for programs that wait for each other");
    }
  }

  GridRun &run;
  const uint64_t programs;
  std::atomic<uint64_t> started = 0;

  /// Guards all that follows.
  std::mutex mutex;
  std::condition_variable finished;
  unsigned running = 0;
  std::vector<std::thread> extras;
  bool haveAllThreads = false;
  uint64_t stall = 0;
  uint64_t startedAtStall = 0;
  Clock::time_point stallStart;
  unsigned stalled = 0;
};

} // namespace

void runWaitingGrid(GridRun &run) { WaitingGrid(run).runAll(); }

} // namespace despina::runtime
