// Frame: the state of one thread of a running launch.
//
// Every element of every value takes one 64-bit cell, which holds its bits, zero-extended. A
// kernel is prepared as a list of steps, each of which reads some cells and writes others.
#pragma once

#include "eval/AddressSpace.h"
#include "support/LaunchProgram.h"

#include <chrono>

namespace despina::eval {

/// The cells of one value, in row-major order. An absent operand has none.
struct Slot {
  size_t first = 0;
  size_t size = 0;
};

class Frame;
using Step = std::function<void(Frame &)>;
using Steps = std::vector<Step>;

class Frame {
public:
  Frame(const Launch &launch, size_t cellCount)
      : launch(launch), memory(launch.storage), cells(new uint64_t[cellCount]()) {}

  std::span<uint64_t> operator[](Slot slot) { return {cells.get() + slot.first, slot.size}; }

  void run(const Steps &steps) {
    for (const Step &step : steps)
      step(*this);
  }

  /// Lets the launcher interrupt. Called for each program and each trip of a loop.
  void poll() {
    // Reading the clock costs as much as several scalar steps.
    if (!launch.poll || ++pollsSkipped % 16 != 0)
      return;
    auto now = std::chrono::steady_clock::now();
    if (now < nextPoll)
      return;
    nextPoll = now + std::chrono::milliseconds(5);
    launch.poll();
  }

  /// For a loop that looks only so often for what another program writes. Each turn doubles the
  /// programs that have started.
  void countTry(bool isRetry) {
    ++tries;
    if ((isRetry && tries >= 32 && tries < 64) || tries % 4096 == 0)
      giveWay();
  }

  /// Such as "(3, 0, 0)".
  std::string programName() const {
    return "(" + std::to_string(programId[0]) + ", " + std::to_string(programId[1]) + ", " +
           std::to_string(programId[2]) + ")";
  }

  const Launch &launch;
  /// Lets the grid's other programs run for a while. For a program that seems to wait for them.
  std::function<void()> giveWay;
  AddressSpace memory;
  std::array<uint32_t, 3> programId = {};
  uint64_t programNumber = 0;
  uint64_t tries = 0;
  /// Counts the runs of accesses, to tell the race detector which elements belong to one.
  uint32_t accesses = 0;

  /// For checking facts: what the launcher would work out, and whether this program has so far
  /// kept the user's promises and met the compiler's assumptions.
  std::vector<Interval> launchBounds;
  bool keptPromises = true;
  bool metAssumptions = true;

private:
  std::unique_ptr<uint64_t[]> cells;
  unsigned pollsSkipped = 0;
  std::chrono::steady_clock::time_point nextPoll;
};

} // namespace despina::eval
