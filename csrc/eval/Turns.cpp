#include "eval/Turns.h"

namespace despina::eval {

namespace {

/// As many programs as an H100 can hold at once: 32 on each of 132 processors.
constexpr size_t MaxThreads = 4224;
constexpr std::chrono::milliseconds PollInterval(5);

/// Unwinds a thread after another has failed.
struct Cancelled {};

} // namespace

void Turns::run() {
  rotation.push_back(&launcher);
  serve(launcher);
  try {
    Lock lock(mutex);
    waitUntil(launcher, lock, [&] { return rotation.empty(); });
  } catch (...) {
    fail();
  }
  for (Runner &runner : others)
    if (runner.thread.joinable())
      runner.thread.join();
  if (failure)
    std::rethrow_exception(failure);
}

void Turns::serve(Runner &runner) {
  try {
    Lock lock(mutex);
    waitUntil(runner, lock, [&] { return rotation.front() == &runner; });
    lock.unlock();
    work([&] { checkIn(runner); });
    lock.lock();
    rotation.pop_front();
    (rotation.empty() ? &launcher : rotation.front())->wakes.notify_one();
  } catch (...) {
    fail();
  }
}

void Turns::giveWay(bool hasUnstarted) {
  Lock lock(mutex);
  if (hasUnstarted && !hasFailed && others.size() < MaxThreads) {
    Runner &added = others.emplace_back();
    added.thread = std::thread([this, &added] { serve(added); });
    rotation.push_back(&added);
  }
  Runner &runner = *rotation.front();
  rotation.pop_front();
  rotation.push_back(&runner);
  rotation.front()->wakes.notify_one();
  waitUntil(runner, lock, [&] { return rotation.front() == &runner; });
}

void Turns::checkIn(const Runner &runner) const {
  if (hasFailed)
    throw Cancelled();
  if (&runner == &launcher && poll)
    poll();
}

void Turns::waitUntil(Runner &runner, Lock &lock, const std::function<bool()> &isReady) {
  auto isOver = [&] { return hasFailed || isReady(); };
  if (&runner != &launcher)
    runner.wakes.wait(lock, isOver);
  while (!isOver() && !runner.wakes.wait_for(lock, PollInterval, isOver)) {
    lock.unlock();
    checkIn(runner);
    lock.lock();
  }
  if (hasFailed)
    throw Cancelled();
}

void Turns::fail() {
  Lock lock(mutex);
  if (!hasFailed.exchange(true))
    failure = std::current_exception();
  launcher.wakes.notify_one();
  for (Runner &runner : others)
    runner.wakes.notify_one();
}

} // namespace despina::eval
