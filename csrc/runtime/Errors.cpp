#include "runtime/Errors.h"

#include <mutex>
#include <set>
#include <utility>

namespace despina::runtime {

namespace {

struct Warnings {
  std::mutex mutex;
  std::set<std::string> topics;
  std::vector<std::string> queue;
};

Warnings &warnings() {
  static Warnings instance;
  return instance;
}

} // namespace

void warnOnce(const std::string &topic, std::string message) {
  std::scoped_lock lock(warnings().mutex);
  if (warnings().topics.insert(topic).second)
    warnings().queue.push_back(std::move(message));
}

std::vector<std::string> takeWarnings() {
  std::scoped_lock lock(warnings().mutex);
  return std::exchange(warnings().queue, {});
}

} // namespace despina::runtime
