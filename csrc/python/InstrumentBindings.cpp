#include "python/InstrumentBindings.h"

#include "python/NativeKernel.h"
#include "python/Paths.h"
#include "runtime/host/HostKernel.h"
#include "runtime/host/Sampler.h"
#include "support/LineClocks.h"
#include "tile/instrument/Instrument.h"

#include <pybind11/stl.h>

namespace despina::python {

namespace {

py::list describe(const std::vector<SourcePosition> &positions) {
  py::list described;
  for (const auto &[file, line, column] : positions)
    described.append(py::make_tuple(pathObject(file), line, column));
  return described;
}

/// Gives the rewritten kernel's text and effects, and what `rewrite` returns.
py::tuple rewritten(const NativeKernel &original, auto rewrite) {
  tile::Module module;
  module.parse(original.kernel->compilation.tileText);
  const py::object result = rewrite(module);
  module.verify("instrumenting");
  const auto [read, written, readsUnknown, writesUnknown] = tile::parameterEffects(module);
  return py::make_tuple(module.print(/*withLocations=*/true),
                        py::make_tuple(read, written, readsUnknown, writesUnknown), result);
}

py::tuple checkBounds(const NativeKernel &kernel, const std::map<unsigned, unsigned> &levels,
                      const std::set<unsigned> &suspects, bool areAligned) {
  return rewritten(kernel, [&](tile::Module &module) {
    py::list accesses;
    for (const auto &[kind, parameters, bytes, where] :
         tile::checkBounds(module, levels, suspects, areAligned))
      accesses.append(py::make_tuple(kind, parameters, bytes, describe(where)));
    return accesses;
  });
}

py::tuple countWork(const NativeKernel &kernel) {
  return rewritten(kernel, [](tile::Module &module) {
    tile::countWork(module);
    return py::none();
  });
}

py::tuple markLines(const NativeKernel &kernel, bool hasClocks) {
  return rewritten(
      kernel, [&](tile::Module &module) { return describe(tile::markLines(module, hasClocks)); });
}

std::vector<uint32_t> sampleLines(const NativeKernel &marked, bool general, int64_t nanoseconds,
                                  const py::function &work) {
  auto &kernel = dynamic_cast<runtime::HostKernel &>(*marked.kernel);
  const auto [binary, entry] = [&] {
    const py::gil_scoped_release released;
    return std::pair(&kernel.binary(general, checkSignals), kernel.entry(general, checkSignals));
  }();
  return runtime::sampleLines(*binary, entry, std::chrono::nanoseconds(nanoseconds),
                              [&] { work(); });
}

} // namespace

void bindInstruments(py::module_ &module) {
  module.def("check_bounds", checkBounds);
  module.def("count_work", countWork);
  module.def("mark_lines", markLines);
  module.def("sample_lines", sampleLines);
  module.attr("OVERRUN_OFFSET_BITS") = tile::OverrunOffsetBits;
  module.attr("DOT_COUNTERS") = tile::DotCounters;
  module.attr("CLOCK_LAYOUT") = py::make_tuple(clocks::Activities, clocks::Warpgroups,
                                               clocks::TimelineLength, clocks::Stripes);
}

} // namespace despina::python
