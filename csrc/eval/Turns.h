// Turns: lets a program that waits for another give way to it.
//
// Programs run one after another on the launching thread until one waits, as at a barrier across
// the grid. That one needs its stack kept, so another thread takes over the programs that have not
// started. Only one thread runs at a time, in a fixed rotation, so results stay reproducible.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace despina::eval {

class Turns {
public:
  /// Runs programs for as long as any has not started. It calls `poll` often.
  using Work = std::function<void(const std::function<void()> &poll)>;

  /// `poll`, which may be empty, is called on the launching thread alone.
  Turns(Work work, std::function<void()> poll) : work(std::move(work)), poll(std::move(poll)) {}

  /// Does the work, and throws the first exception of any thread.
  void run();
  /// Returns once every other thread has had a turn, a new one among them if `hasUnstarted`.
  void giveWay(bool hasUnstarted);

private:
  struct Runner {
    std::condition_variable wakes;
    std::thread thread;
  };
  using Lock = std::unique_lock<std::mutex>;

  void serve(Runner &runner);
  void checkIn(const Runner &runner) const;
  void waitUntil(Runner &runner, Lock &lock, const std::function<bool()> &isReady);
  void fail();

  Work work;
  std::function<void()> poll;
  std::mutex mutex;
  Runner launcher;
  std::deque<Runner> others;
  /// The runners that have not finished. It is the first one's turn.
  std::deque<Runner *> rotation;
  std::exception_ptr failure;
  std::atomic<bool> hasFailed = false;
};

} // namespace despina::eval
