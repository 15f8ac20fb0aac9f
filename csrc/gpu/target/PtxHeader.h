// PtxHeader: the `.version` and `.target` directives with which PTX opens.
#pragma once

#include <string>
#include <string_view>

namespace despina::gpu {

struct PtxHeader {
  /// Times ten.
  unsigned version = 0;
  /// Such as "sm_90a".
  std::string target;

  /// A directive that is missing reads as zero or empty.
  static PtxHeader of(std::string_view ptx);
  /// Replaces the values of both directives, so every line keeps its number.
  void writeTo(std::string &ptx) const;
};

/// If an assembler's `log` says that `ptx` uses a feature of a later version than it states, makes
/// it state that version and returns true. Users' inline PTX may hold any instruction, including
/// those that are newer than Despina, so only an assembler can tell what it needs.
bool raiseVersionAsAsked(std::string &ptx, std::string_view log);

} // namespace despina::gpu
