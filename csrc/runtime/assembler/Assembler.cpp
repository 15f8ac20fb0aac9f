#include "runtime/assembler/Assembler.h"

#include "gpu/target/Chips.h"
#include "gpu/target/PtxHeader.h"
#include "runtime/Errors.h"

#include <algorithm>

namespace despina::runtime {

namespace {

/// The version that brought targets such as "sm_100f", whose code serves a whole family.
constexpr unsigned familiesPtxVersion = 88;
constexpr unsigned firstFamily = 100;

std::string archName(unsigned arch) { return "sm_" + std::to_string(arch); }

bool isListed(unsigned chip) { return gpu::chipFor(chip).arch == chip; }

/// A program that does not say what it is gets the benefit of the doubt.
bool knows(CudaRelease release, unsigned chip) {
  return !release || (isListed(chip) && release.newestPtx() >= gpu::chipFor(chip).ptxVersion);
}

/// The chip to make a cubin for, or zero. One for the first chip of a family runs on the others.
unsigned nearestKnown(CudaRelease release, unsigned chip) {
  const unsigned first = chip / 10 * 10;
  return knows(release, chip) || !isListed(first) ? chip : knows(release, first) ? first : 0;
}

/// Why `program` cannot serve, or nothing.
std::string objection(const Toolchain &toolchain, const Ptxas &program, unsigned chip) {
  const CudaRelease release = program.release();
  // A driver loads the cubins of any later release of its own generation, though not their PTX.
  if (toolchain.driverRelease && release.generation > toolchain.driverRelease.generation)
    return "is too new for the driver, which supports CUDA " + toolchain.driverRelease.name();
  return nearestKnown(release, chip) ? "" : "does not know " + archName(chip);
}

std::string describe(const Ptxas &program) {
  const CudaRelease release = program.release();
  return program.path + (release ? " (" + release.name() + ")" : "");
}

/// Leaves in `ptx` the text that it tried last.
Ptxas::Output assembleWith(const Ptxas &program, std::string &ptx, unsigned chip) {
  const CudaRelease release = program.release();
  const unsigned known = nearestKnown(release, chip);
  gpu::PtxHeader header = gpu::PtxHeader::of(ptx);
  if (gpu::parseArch(header.target) > known) {
    const bool hasFamily = known >= firstFamily && release.newestPtx() >= familiesPtxVersion;
    header = {std::min(header.version, release.newestPtx()),
              archName(known) + (hasFamily ? "f" : "")};
    header.writeTo(ptx);
  }
  const std::string arch = gpu::parseArch(header.target) == known ? header.target : archName(known);
  Ptxas::Output output = program.assemble(ptx, arch);
  while (output.cubin.empty() && gpu::raiseVersionAsAsked(ptx, output.log))
    output = program.assemble(ptx, arch);
  return output;
}

std::string explainAbsence(const Toolchain &toolchain, unsigned chip) {
  std::string text = "no ptxas for " + archName(chip) + " was found. ";
  for (const Ptxas &program : toolchain.programs)
    text += describe(program) + " " + objection(toolchain, program, chip) + ". ";
  return text + "Run 'pip install -U nvidia-cuda-nvcc" +
         (toolchain.driverRelease.generation == 12 ? "-cu12" : "") + "', or set DESPINA_PTXAS_PATH";
}

} // namespace

std::vector<Ptxas> Toolchain::rankedFor(unsigned chip) const {
  std::vector<Ptxas> ranked = programs;
  std::ranges::sort(ranked.begin() + isFirstNamed, ranked.end(), std::greater(),
                    [](const Ptxas &each) { return std::pair(each.release(), each.path); });
  std::erase_if(ranked, [&](const Ptxas &each) { return !objection(*this, each, chip).empty(); });
  // A second copy of a release would only fail in the same way.
  const auto repeats = std::ranges::unique(ranked.begin() + (isFirstNamed && !ranked.empty()),
                                           ranked.end(), {}, &Ptxas::release);
  ranked.erase(repeats.begin(), repeats.end());
  return ranked;
}

Assembly Toolchain::assemble(std::string &ptx, unsigned chip) const {
  if (isFirstNamed)
    if (const std::string why = objection(*this, programs.front(), chip); !why.empty())
      warnOnce("named " + programs.front().path + why,
               "Despina does not use " + describe(programs.front()) + ", which " + why);

  std::string firstFailure;
  bool triesDriver = mayUseDriver;
  for (const Ptxas &program : rankedFor(chip)) {
    std::string text = ptx;
    auto [cubin, log, hasCrashed] = assembleWith(program, text, chip);
    if (!cubin.empty()) {
      ptx = std::move(text);
      if (!firstFailure.empty())
        warnOnce("fallback " + program.path,
                 "Despina assembles with " + describe(program) + ", because " + firstFailure);
      return {std::move(cubin), firstFailure + log, "ptxas", !firstFailure.empty()};
    }
    if (firstFailure.empty())
      firstFailure = describe(program) + " failed for " + archName(chip) + ":\n" + log;
    // The driver has the same assembler in it, and there a crash would end this process.
    triesDriver &= !hasCrashed && (!driverRelease || program.release() < driverRelease);
  }
  if (!triesDriver)
    throw AssemblerError(firstFailure.empty() ? explainAbsence(*this, chip) : firstFailure);
  return {"", firstFailure.empty() ? explainAbsence(*this, chip) : firstFailure, "driver",
          !firstFailure.empty()};
}

} // namespace despina::runtime
