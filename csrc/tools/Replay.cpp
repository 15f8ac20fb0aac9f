#include "tools/Replay.h"

#include "cpu/Compile.h"
#include "eval/Evaluator.h"
#include "sim/Simulator.h"
#include "tile/LlvmSetup.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/TargetSelect.h>

namespace despina::tools {

std::string describe(const std::vector<Remark> &remarks) {
  std::string text;
  for (const Remark &remark : remarks)
    text += "// remark: " + remark.fastPath + ": " + remark.message + " [" + remark.id + "]\n";
  return text;
}

std::optional<Reproducer> Reproducer::read(const std::string &text) {
  llvm::StringRef line = llvm::StringRef(text).split('\n').first;
  if (!line.starts_with("// target="))
    return std::nullopt;
  Reproducer reproducer;
  reproducer.text = text;
  for (llvm::StringRef field : llvm::split(line, ' ')) {
    auto [name, value] = field.split('=');
    reproducer.fields.emplace(name, value);
  }
  return reproducer;
}

unsigned Reproducer::number(const std::string &name, unsigned usual) const {
  auto field = fields.find(name);
  if (field != fields.end() && llvm::StringRef(field->second).getAsInteger(10, usual))
    throw std::invalid_argument("the reproducer's " + name + " is not a number");
  return usual;
}

gpu::Options Reproducer::gpuOptions() const {
  const gpu::Options usual;
  gpu::Options options{.arch = number("arch", usual.arch),
                       .numWarps = number("warps", usual.numWarps),
                       .numStages = number("stages", usual.numStages),
                       .maxRegisters = number("max-registers", usual.maxRegisters),
                       .fuseMultiplyAdd = number("fuse", usual.fuseMultiplyAdd) != 0,
                       .flushDenormals = number("flush", usual.flushDenormals) != 0,
                       .general = number("general", usual.general) != 0,
                       .verifyEach = number("verify", usual.verifyEach) != 0,
                       .keepListings = number("listings", usual.keepListings) != 0};
  if (auto names = fields.find("disable"); names != fields.end())
    for (llvm::StringRef name : llvm::split(names->second, ','))
      if (!name.empty())
        options.disabled.emplace(name);
  return options;
}

static void registerAArch64() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

std::string Reproducer::compileForHost(tile::Module &module, const std::string &stage) const {
  setUpLlvm(registerAArch64);
  const gpu::Options given = gpuOptions();
  const cpu::Options options{
      .target = cpu::describedTarget(fields.at("processor"), fields.at("features")),
      .fuseMultiplyAdd = given.fuseMultiplyAdd,
      .general = given.general,
      .verifyEach = given.verifyEach,
      .keepListings = true,
      .disabled = given.disabled};
  cpu::Kernel kernel = cpu::compile(module, options);
  if (stage.empty())
    return kernel.listings["asm"];
  if (!kernel.listings.contains(stage))
    throw std::invalid_argument("there is no stage named " + stage);
  return describe(kernel.remarks) + kernel.listings[stage];
}

std::string Reproducer::compileForGpu(tile::Module &module, const std::string &stage) const {
  gpu::Options options = gpuOptions();
  options.keepListings |= !stage.empty();
  gpu::Kernel kernel = gpu::compile(module, options);
  if (stage.empty())
    return kernel.ptx;
  if (!kernel.listings.contains(stage))
    throw std::invalid_argument("there is no stage named " + stage);
  return describe(kernel.remarks) + kernel.listings[stage];
}

std::string Reproducer::replay(const std::string &stage) const {
  tile::Module module;
  module.parse(text);
  if (fields.contains("processor") && fields.contains("features"))
    return compileForHost(module, stage);
  if (fields.at("target") != "reference")
    return compileForGpu(module, stage);
  const eval::Evaluator prepared(module, {gpuOptions().verifyEach, sim::runInlinePtx});
  return module.print();
}

} // namespace despina::tools
