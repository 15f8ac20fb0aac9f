#include "runtime/compile/Workers.h"

#include <condition_variable>
#include <deque>
#include <pthread.h>
#include <sched.h>

namespace despina::runtime {

namespace {

/// The passes recurse along chains of values, which are long in an unrolled kernel. Only the pages
/// that are touched take memory.
constexpr size_t stackBytes = size_t{256} << 20;

struct Pool {
  std::mutex mutex;
  std::condition_variable becameIdle;
  std::deque<std::function<void()>> queue;
  unsigned threads = 0;
};

/// Never destroyed, because a worker may still be running when the process exits.
Pool *pool = new Pool;

void drainBeforeFork() {
  std::unique_lock lock(pool->mutex);
  pool->becameIdle.wait(lock, [] { return pool->threads == 0; });
  lock.release();
}

unsigned usableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void *work(void *) {
  std::unique_lock lock(pool->mutex);
  while (!pool->queue.empty()) {
    std::function<void()> job = std::move(pool->queue.front());
    pool->queue.pop_front();
    lock.unlock();
    job();
    job = nullptr;
    lock.lock();
  }
  if (--pool->threads == 0)
    pool->becameIdle.notify_all();
  return nullptr;
}

bool startThread() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  const bool started = pthread_create(&thread, &attributes, work, nullptr) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

} // namespace

void submit(std::function<void()> job) {
  [[maybe_unused]] static const int forkHandlers =
      pthread_atfork(drainBeforeFork, [] { pool->mutex.unlock(); }, [] { pool = new Pool; });
  std::unique_lock lock(pool->mutex);
  pool->queue.push_back(std::move(job));
  if (pool->threads >= usableCores())
    return;
  ++pool->threads;
  lock.unlock();
  if (!startThread())
    work(nullptr);
}

bool workersAreIdle() {
  std::scoped_lock lock(pool->mutex);
  return pool->threads == 0;
}

} // namespace despina::runtime
