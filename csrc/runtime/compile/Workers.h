// Workers: the threads that compile.
//
// Compiling off the caller's thread lets an autotuner use every core, and lets Ctrl-C stop the
// wait at once. Threads exist only while there is work. A fork first waits for that work, so the
// child inherits no held lock and no result that will never come.
#pragma once

#include <chrono>
#include <functional>
#include <future>

namespace despina::runtime {

/// Called every few milliseconds during a long wait or run. It may throw to stop it.
using Poll = void (*)();

/// `job` must not throw.
void submit(std::function<void()> job);

bool workersAreIdle();

template <typename Job>
auto runInBackground(Job job) {
  auto task = std::make_shared<std::packaged_task<decltype(job())()>>(std::move(job));
  auto result = task->get_future().share();
  submit([task] { (*task)(); });
  return result;
}

template <typename T>
const T &await(const std::shared_future<T> &result, Poll poll) {
  while (result.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
    poll();
  return result.get();
}

} // namespace despina::runtime
