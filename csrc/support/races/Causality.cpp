#include "support/races/Causality.h"

#include <algorithm>

namespace despina::races {

Clock Causality::join(Clock first, Clock second) {
  if (!first || !second || first == second || nodes[first].second == second)
    return first ? first : second;
  nodes.push_back({first, second});
  return nodes.size() - 1;
}

Clock Causality::release(Observer &observer) {
  Moment &now = observer.now;
  nodes.push_back({observer.acquired, 0, now.program, now.time++});
  now.firstClock = nodes.size();
  return nodes.size() - 1;
}

void Causality::acquire(Observer &observer, Clock clock) {
  const Clock before = observer.acquired;
  observer.acquired = join(before, clock);
  if (observer.acquired != before)
    observer.unexplored.push(clock);
}

bool Causality::hasSeen(Observer &observer, const Moment &moment) const {
  if (moment.program == observer.now.program)
    return true;
  if (const auto known = observer.latest.find(moment.program);
      known != observer.latest.end() && known->second >= moment.time)
    return true;
  while (!observer.unexplored.empty() && observer.unexplored.top() >= moment.firstClock) {
    const Clock clock = observer.unexplored.top();
    observer.unexplored.pop();
    if (!observer.explored.insert(clock).second)
      continue;
    const Node &node = nodes[clock];
    for (const Clock parent : {node.first, node.second})
      if (parent)
        observer.unexplored.push(parent);
    if (node.time == 0)
      continue;
    uint32_t &latest = observer.latest[node.program];
    latest = std::max(latest, node.time);
    if (node.program == moment.program && latest >= moment.time)
      return true;
  }
  return false;
}

} // namespace despina::races
