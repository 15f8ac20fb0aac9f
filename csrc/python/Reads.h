// Reads: what a compilation read of Python's objects, and whether all of it is still so.
//
// `despina._compile.dependencies` decides what those are. Nearly all are items of dictionaries,
// which Python can watch from 3.12 on. While it reports no change to one, they cost a launch one
// comparison however many they are.
#pragma once

#include "python/Package.h"

#include <vector>

namespace despina::python {

/// Needs the interpreter lock.
class Reads {
public:
  /// Each notes what is there now. `holder` is a dictionary, or a class for its own attributes.
  void addItem(py::handle holder, py::handle name);
  /// All the members of a dictionary, a list or a cell; or a function's code and defaults.
  void addContents(py::handle container);
  /// What `probe()` gives, which is compared with `==`.
  void addProbe(py::handle probe);

  /// Drops those that are no longer current.
  void forgetChanged();

  bool areCurrent() const {
    return (watchedUntil == changes || areItemsCurrent()) && (others.empty() || areOthersCurrent());
  }

  int traverse(visitproc visit, void *arg) const;

  /// Rises when a watched item may have changed.
  static inline uint64_t changes = 1;

private:
  struct Read {
    py::object holder;
    /// Null for contents and probes.
    py::object name;
    /// Null for an item that is absent. Contents are a tuple.
    py::object value;

    bool isCurrent() const;
  };

  bool areItemsCurrent() const;
  bool areOthersCurrent() const;

  /// Those in dictionaries that are watched, and the rest.
  std::vector<Read> watched, others;
  /// The value of `changes` when the watched ones were last found current.
  mutable uint64_t watchedUntil = 0;
};

void bindReads(py::module_ &module);

} // namespace despina::python
