#include "runtime/host/Team.h"

#include "runtime/Files.h"
#include "runtime/host/OpenMp.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <thread>
#include <vector>

namespace despina::runtime {

namespace {

/// Launches often come in quick succession, and waking a thread takes tens of microseconds.
constexpr std::chrono::microseconds SpinTime(200);

/// One thread of Despina's own. It is never destroyed.
class Helper {
public:
  Helper() {
    std::thread thread([this] { serve(); });
    pthread_setname_np(thread.native_handle(), "despina");
    thread.detach();
  }

  void offer(void (*newWork)(void *), void *newArgument) {
    work = newWork;
    argument = newArgument;
    enter(State::Offered);
  }

  /// Waits for the work to end, or takes it back if it has not begun.
  void finish() {
    State offered = State::Offered;
    if (!state.compare_exchange_strong(offered, State::Idle))
      waitWhile(State::Working);
  }

private:
  // NOLINTNEXTLINE(performance-enum-size): the system waits on 32 bits.
  enum class State : uint32_t { Idle, Offered, Working };

  void enter(State next) {
    state = next;
    state.notify_all();
  }

  void waitWhile(State current) const {
    const auto deadline = std::chrono::steady_clock::now() + SpinTime;
    while (state == current && std::chrono::steady_clock::now() < deadline)
      sched_yield();
    state.wait(current);
  }

  [[noreturn]] void serve() {
    while (true) {
      waitWhile(State::Idle);
      State offered = State::Offered;
      if (state.compare_exchange_strong(offered, State::Working)) {
        work(argument);
        enter(State::Idle);
      }
    }
  }

  std::atomic<State> state = State::Idle;
  void (*work)(void *) = nullptr;
  void *argument = nullptr;
};

struct IdleHelpers {
  std::mutex mutex;
  std::vector<Helper *> helpers;
};

/// A forked child has none of its parent's threads, so it starts afresh.
IdleHelpers &idleHelpers() {
  static IdleHelpers *idle = [] {
    pthread_atfork(nullptr, nullptr, [] { idle = new IdleHelpers; });
    return new IdleHelpers;
  }();
  return *idle;
}

/// Gives fewer if the system refuses a thread.
std::vector<Helper *> hire(unsigned count) {
  IdleHelpers &idle = idleHelpers();
  const std::scoped_lock lock(idle.mutex);
  std::vector<Helper *> hired;
  for (; hired.size() < count && !idle.helpers.empty(); idle.helpers.pop_back())
    hired.push_back(idle.helpers.back());
  try {
    while (hired.size() < count)
      hired.push_back(new Helper);
  } catch (const std::system_error &) {
    return hired;
  }
  return hired;
}

void release(const std::vector<Helper *> &hired) {
  IdleHelpers &idle = idleHelpers();
  const std::scoped_lock lock(idle.mutex);
  idle.helpers.insert(idle.helpers.end(), hired.rbegin(), hired.rend());
}

} // namespace

void runOnTeam(unsigned size, void (*work)(void *), void *argument) {
  if (size <= 1)
    return work(argument);
  if (runOnOpenMp(size, work, argument))
    return;
  const std::vector<Helper *> hired = hire(size - 1);
  for (Helper *helper : hired)
    helper->offer(work, argument);
  work(argument);
  for (Helper *helper : hired)
    helper->finish();
  release(hired);
}

unsigned defaultThreads() {
  static const unsigned threads = [] {
    const long asked = std::strtol(environmentVariable("OMP_NUM_THREADS").c_str(), nullptr, 10);
    cpu_set_t cores;
    const int usable = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return unsigned(asked > 0 && asked <= CPU_SETSIZE ? asked : usable);
  }();
  return threads;
}

} // namespace despina::runtime
