// Shadow: a cell for each element of the memory that a launch may write.
//
// A page's cells are as wide as the narrowest access that the page has had, up to four bytes.
#pragma once

#include "support/races/Site.h"

#include <array>
#include <span>
#include <unordered_map>

namespace despina::races {

class Shadow {
public:
  static constexpr unsigned WidestShift = 2;

  struct Cell {
    uint32_t history = 0;
    /// Which run of a store wrote it last, and which part of that.
    uint32_t round = 0, part = 0;
  };

  struct Page {
    static constexpr unsigned Shift = 12, Bytes = 1 << Shift;

    Cell &at(uint64_t address) { return cells[address % Bytes >> cellShift]; }

    unsigned cellShift = 0;
    std::vector<Cell> cells;
  };

  /// It covers the written ones among `tensors`, or else all memory.
  Shadow(std::span<const Tensor> tensors, bool coversAll)
      : tensors(tensors), coversAll(coversAll) {}

  /// Null if it is not covered. Its cells have at most `1 << cellShift` bytes.
  Page *pageOf(uint64_t address, unsigned cellShift) {
    const uint64_t number = address >> Page::Shift;
    Recent &entry = recent[(number ^ number >> 8) % recent.size()];
    if (entry.number != number) [[unlikely]]
      entry = {number, find(number, cellShift)};
    if (entry.page && entry.page->cellShift > cellShift) [[unlikely]]
      refine(*entry.page, cellShift);
    return entry.page;
  }

private:
  struct Recent {
    uint64_t number = UINT64_MAX;
    Page *page = nullptr;
  };

  Page *find(uint64_t number, unsigned cellShift);
  static void refine(Page &page, unsigned cellShift);

  std::span<const Tensor> tensors;
  bool coversAll;
  std::unordered_map<uint64_t, Page> pages;
  std::array<Recent, 256> recent;
};

} // namespace despina::races
