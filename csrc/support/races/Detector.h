// Detector: finds races in global memory, for the reference evaluator and the simulator.
//
// Two programs race if they touch one byte, one of them changes it, they are not both atomic, and
// no chain of releases and acquires leads from one to the other. Each cell of the shadow holds the
// history of its bytes: the accesses that a later one may conflict with. Histories never change,
// and the elements of a tile mostly share one, so the step from one history to the next is
// remembered.
//
// These are no race, since every order has the same outcome or the kernel expects the change:
//   - stores of equal values, and a load beside a store that changes nothing;
//   - an atomic or volatile load, or an atomic that changes nothing, beside any access;
//   - a load beside a compare-and-swap, which is how a retry loop makes its first guess.
#pragma once

#include "support/races/Causality.h"
#include "support/races/Reports.h"
#include "support/races/Shadow.h"

#include <bit>

namespace despina::races {

class Detector {
public:
  /// `writesAnywhere` says that the kernel also writes through pointers of its own making.
  Detector(Reports reports, bool writesAnywhere)
      : reports(std::move(reports)), shadow(this->reports.tensors, writesAnywhere) {}
  Detector(const Detector &) = delete;

  /// Unset it if programs synchronise in a way that the detector is not told of.
  bool comparesPrograms = true;

  /// Starts one run of `site`, which must outlive the detector. Two parts of a store belong
  /// together if they have the same program and `round`, which is not zero.
  void enter(uint64_t program, const Site &site, uint32_t round);

  /// One part of that run has turned `before` into `after`, in up to eight bytes.
  void touch(uint64_t address, unsigned bytes, uint64_t before, uint64_t after, uint32_t part) {
    Shadow::Page *page = nullptr;
    const unsigned shift = std::countr_zero(address | bytes | 1U << Shadow::WidestShift);
    uint64_t difference = before ^ after;
    for (const uint64_t end = address + bytes; address < end; address += 1U << page->cellShift) {
      page = shadow.pageOf(address, shift);
      if (!page)
        return;
      const unsigned bits = 8U << page->cellShift;
      touchCell(page->at(address), address, difference << (64 - bits) != 0, part);
      difference >>= bits;
    }
  }

  /// A fence for the whole GPU, which lends its order to the program's relaxed accesses.
  void fence(uint64_t program);
  void finish(uint64_t program);
  /// Throws RacesFound if there were any.
  void conclude() { reports.throwIfAny(); }

private:
  /// All the runs of one site in one moment.
  struct Event {
    Moment moment;
    const Site *site = nullptr;
    /// What its writes hand to whoever acquires them.
    Clock released = 0;
    /// For a store: the history of a byte that it has changed.
    uint32_t overwritten = 0;
  };

  /// A list of events, the latest first. Zero is the empty list.
  struct Link {
    uint32_t event = 0, rest = 0;
  };

  struct History {
    /// The stores of the present value, and the one that changed it, if any did.
    uint32_t stores = 0, changer = 0;
    /// What has happened since that change.
    uint32_t loads = 0, updates = 0;
    Clock released = 0;
  };

  struct Step {
    uint32_t event = 0, from = 0, to = 0;
    bool changes = false;
  };

  struct Program {
    Observer observer;
    /// What its relaxed atomics have read, and what its latest fence released.
    Clock glimpsed = 0, fenced = 0;
    /// An access that would have ordered it after another program, with a stronger `sem` or
    /// `scope`.
    const Site *weakLink = nullptr;
    std::unordered_map<const Site *, uint32_t> latestEvents;
  };

  void touchCell(Shadow::Cell &cell, uint64_t address, bool changes, uint32_t part) {
    if (isStore) {
      if (cell.round == round && cell.part != part) [[unlikely]]
        checkRepeat(cell, address, changes, part);
      cell.round = round;
      cell.part = part;
    }
    if (!comparesPrograms && !isStore)
      return;
    Step &step = steps[(event * 61 + cell.history * 2 + changes) % steps.size()];
    if (step.event != event || step.from != cell.history || step.changes != changes) [[unlikely]]
      step = {event, cell.history, advance(cell.history, address, changes), changes};
    cell.history = step.to;
  }

  Program &programNumbered(uint64_t number);
  uint32_t advance(uint32_t from, uint64_t address, bool changes);
  uint32_t load(History history, uint64_t address);
  uint32_t store(History history, uint64_t address, bool changes);
  uint32_t update(History history, uint64_t address, bool changes);
  void observe(const History &history);
  void checkRepeat(const Shadow::Cell &cell, uint64_t address, bool changes, uint32_t part);
  void requireOrder(uint32_t list, uint64_t address, auto conflicts);
  void report(uint32_t earlier, uint64_t address);
  bool hasSeen(uint32_t earlier);
  uint32_t prepend(uint32_t list);
  uint32_t supersede(uint32_t list);
  uint32_t remember(const History &history);

  Reports reports;
  Shadow shadow;
  Causality causality;
  std::unordered_map<uint64_t, Program> programs;
  std::vector<Event> events{1};
  std::vector<Link> links{1};
  std::vector<History> histories{1};
  std::array<Step, 512> steps;
  bool hasLocalAtomics = false;

  /// The run that was entered last.
  Program *running = nullptr;
  uint32_t event = 0, round = 0;
  bool isStore = false;
};

} // namespace despina::races
