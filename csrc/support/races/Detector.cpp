#include "support/races/Detector.h"

namespace despina::races {

static bool always(const Site &) { return true; }

Detector::Program &Detector::programNumbered(uint64_t number) {
  if (running && running->observer.now.program == number)
    return *running;
  const auto [entry, isNew] = programs.try_emplace(number);
  if (isNew)
    entry->second.observer.now = causality.start(number);
  return entry->second;
}

void Detector::enter(uint64_t program, const Site &site, uint32_t ownRound) {
  running = &programNumbered(program);
  round = ownRound;
  isStore = site.kind == Kind::Store;
  hasLocalAtomics |= site.order.isLocal;

  Observer &observer = running->observer;
  // Nothing waits for a value that it ignores, but it may have waited already, by a relaxed atomic.
  if (site.order.acquires && !site.order.isLocal && !site.isObserved)
    causality.acquire(observer, running->glimpsed);
  uint32_t &latest = running->latestEvents[&site];
  if (events[latest].moment.time != observer.now.time) {
    latest = events.size();
    events.push_back({observer.now, &site, running->fenced});
    if (site.order.releases && !site.order.isLocal)
      events.back().released = causality.release(observer);
  }
  event = latest;
}

void Detector::fence(uint64_t program) {
  Program &fencing = programNumbered(program);
  causality.acquire(fencing.observer, fencing.glimpsed);
  fencing.fenced = causality.release(fencing.observer);
}

void Detector::finish(uint64_t program) {
  running = nullptr;
  programs.erase(program);
}

uint32_t Detector::advance(uint32_t from, uint64_t address, bool changes) {
  switch (events[event].site->kind) {
  case Kind::Load:
    return load(histories[from], address);
  case Kind::Store:
    return store(histories[from], address, changes);
  case Kind::AtomicLoad:
    observe(histories[from]);
    return from;
  case Kind::CompareExchange:
    observe(histories[from]);
    return changes ? update(histories[from], address, changes) : from;
  case Kind::Update:
    break;
  }
  observe(histories[from]);
  return update(histories[from], address, changes);
}

void Detector::requireOrder(uint32_t list, uint64_t address, auto conflicts) {
  for (; list; list = links[list].rest)
    if (const uint32_t earlier = links[list].event;
        conflicts(*events[earlier].site) && !hasSeen(earlier))
      return report(earlier, address);
}

uint32_t Detector::load(History history, uint64_t address) {
  if (history.changer) {
    // They all stored one value, so it is enough to come after any.
    uint32_t list = history.stores;
    while (list && !hasSeen(links[list].event))
      list = links[list].rest;
    if (!list)
      report(history.changer, address);
  }
  requireOrder(history.updates, address,
               [](const Site &other) { return other.kind != Kind::CompareExchange; });
  history.loads = supersede(history.loads);
  return remember(history);
}

uint32_t Detector::store(History history, uint64_t address, bool changes) {
  if (!changes && !history.updates) {
    history.stores = prepend(history.stores);
    history.released = causality.join(history.released, events[event].released);
    return remember(history);
  }
  for (const uint32_t list : {history.stores, history.updates, history.loads})
    requireOrder(list, address, always);
  if (!events[event].overwritten)
    events[event].overwritten =
        remember({.stores = prepend(0), .changer = event, .released = events[event].released});
  return events[event].overwritten;
}

uint32_t Detector::update(History history, uint64_t address, bool changes) {
  const Site &site = *events[event].site;
  if (changes) {
    requireOrder(history.stores, address, always);
    if (site.kind != Kind::CompareExchange)
      requireOrder(history.loads, address, always);
    if (hasLocalAtomics)
      requireOrder(history.updates, address,
                   [&](const Site &other) { return site.order.isLocal || other.order.isLocal; });
    // Finding what it has seen is dear, and pays only where the list will be walked.
    history.updates =
        history.loads || hasLocalAtomics ? supersede(history.updates) : prepend(history.updates);
  }
  history.released = causality.join(history.released, events[event].released);
  return remember(history);
}

void Detector::observe(const History &history) {
  const Site &site = *events[event].site;
  if (!site.isObserved)
    return;
  const bool acquires = site.order.acquires && !site.order.isLocal;
  if (acquires)
    causality.acquire(running->observer, history.released);
  else if (!site.order.isLocal)
    running->glimpsed = causality.join(running->glimpsed, history.released);

  const Event &writer = events[history.updates ? links[history.updates].event : history.changer];
  if (writer.site && writer.moment.program != running->observer.now.program)
    if (!writer.released || !acquires)
      running->weakLink = writer.released ? &site : writer.site;
}

void Detector::checkRepeat(const Shadow::Cell &cell, uint64_t address, bool changes,
                           uint32_t part) {
  const History &history = histories[cell.history];
  const Event &now = events[event], &previous = events[links[history.stores].event];
  if (!previous.site || previous.moment.program != now.moment.program)
    return;
  const Event &changer = events[history.changer];
  const bool losesUpdate =
      now.site->accumulates && changer.site && changer.moment.program == now.moment.program;
  if (changes || losesUpdate)
    reports.addRepeat({now.site, now.moment.program}, address, cell.part, part);
}

void Detector::report(uint32_t earlier, uint64_t address) {
  const Event &now = events[event], &other = events[earlier];
  reports.addConflict({now.site, now.moment.program}, {other.site, other.moment.program}, address,
                      running->weakLink);
}

bool Detector::hasSeen(uint32_t earlier) {
  return !comparesPrograms || causality.hasSeen(running->observer, events[earlier].moment);
}

uint32_t Detector::prepend(uint32_t list) {
  if (links[list].event == event)
    return list;
  links.push_back({event, list});
  return links.size() - 1;
}

/// Whatever comes after this event also comes after those that it has seen, so they can go.
uint32_t Detector::supersede(uint32_t list) {
  while (list && links[list].event != event && hasSeen(links[list].event))
    list = links[list].rest;
  return prepend(list);
}

uint32_t Detector::remember(const History &history) {
  histories.push_back(history);
  return histories.size() - 1;
}

} // namespace despina::races
