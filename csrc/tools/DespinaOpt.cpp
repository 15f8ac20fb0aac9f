// despina-opt: runs passes on IR text, for tests and for studying one pass.
//
// Its file holds one function, or several between lines of "// -----". Remarks are printed as
// comments before each. With --emit-ptx the function must end up at the explicit level, and its PTX
// is printed in its place. A function with a `gpu.kernel` brings its own chip and warps.
//
// A reproducer, or a dump's `.input` file, brings its own options. With no pass named it is
// compiled as it first was, and a crash is left for a debugger to catch. It then prints the
// code or, with --print, the remarks and the listing of one stage: tile, staged, gpu or llvm.
#include "gpu/Passes.h"
#include "gpu/emit/EmitPtx.h"
#include "gpu/ir/Registration.h"
#include "gpu/verify/Levels.h"
#include "tools/Replay.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>

using namespace despina;

namespace {

std::string usage() {
  return "usage: despina-opt FILE [--arch=90] [--num-warps=4] [--num-stages=3] [--disable=PATH] "
         "[--general] [--print=STAGE] [--emit-ptx] [--PASS]...\nThe paths are " +
         llvm::join(gpu::fastpath::All, ", ") + "\nThe passes are " +
         llvm::join(llvm::map_range(gpu::allPasses(), std::mem_fn(&gpu::NamedPass::name)), ", ");
}

struct Request {
  std::string file = "-";
  gpu::Options options;
  std::vector<llvm::StringRef> passes;
  std::string stage;
  bool emitsPtx = false;
};

Request parseArguments(llvm::ArrayRef<char *> arguments, const gpu::Options &usual = {}) {
  Request request{.options = usual};
  std::map<llvm::StringRef, unsigned *> numbers{{"arch", &request.options.arch},
                                                {"num-warps", &request.options.numWarps},
                                                {"num-stages", &request.options.numStages}};
  for (llvm::StringRef argument : arguments) {
    if (!argument.consume_front("--")) {
      if (request.file != "-")
        throw std::invalid_argument("two files are named, but one is read");
      request.file = argument;
      continue;
    }
    auto [name, value] = argument.split('=');
    if (name == "general")
      request.options.general = true;
    else if (name == "emit-ptx")
      request.emitsPtx = true;
    else if (name == "print")
      request.stage = value;
    else if (name == "disable" && llvm::is_contained(gpu::fastpath::All, std::string_view(value)))
      request.options.disabled.emplace(value);
    else if (gpu::passNamed(name))
      request.passes.push_back(name);
    else if (!numbers.contains(name) || value.getAsInteger(10, *numbers[name]))
      throw std::invalid_argument("bad option --" + argument.str() + "\n" + usage());
  }
  return request;
}

void process(const std::string &text, const Request &request) {
  tile::Module module;
  module.context().loadDialect<gpu::GpuDialect>();
  module.parse(text);
  gpu::Options options = request.options;
  if (gpu::KernelAttr traits = gpu::attribute::Kernel.of(module.kernel())) {
    options.arch = traits.getArch();
    options.numWarps = traits.getWarps();
  }
  gpu::Context context(options);
  for (llvm::StringRef name : request.passes) {
    gpu::passNamed(name)(module.kernel(), context);
    module.verify(name.str().c_str());
  }
  llvm::outs() << tools::describe(context.remarks);
  if (!request.emitsPtx) {
    llvm::outs() << module.print() << "\n";
    return;
  }
  gpu::verifyExplicit(module.kernel());
  const gpu::Kernel kernel = gpu::emitKernel(module.kernel(), context);
  llvm::outs() << "// threads: " << kernel.recipe.threads
               << ", shared bytes: " << kernel.recipe.sharedBytes << "\n"
               << kernel.ptx;
}

} // namespace

int main(int argc, char **argv) try {
  gpu::registerDialect();
  const llvm::ArrayRef<char *> arguments(argv + 1, argc - 1);
  if (llvm::is_contained(arguments, llvm::StringRef("--help"))) {
    llvm::outs() << usage() << "\n";
    return 0;
  }
  Request request = parseArguments(arguments);
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(request.file);
  if (!file)
    throw std::invalid_argument("cannot read " + request.file);
  if (auto reproducer = tools::Reproducer::read((*file)->getBuffer().str())) {
    if (request.passes.empty()) {
      llvm::outs() << reproducer->replay(request.stage);
      return 0;
    }
    request = parseArguments(arguments, reproducer->gpuOptions());
  }
  int status = 0;
  for (llvm::StringRef text : llvm::split((*file)->getBuffer(), "\n// -----\n"))
    try {
      process(text.str(), request);
    } catch (const CompilerBug &invalid) {
      llvm::outs().flush();
      llvm::errs() << "error: " << invalid.what() << "\n";
      status = 1;
    }
  return status;
} catch (const std::exception &error) {
  llvm::errs() << "error: " << error.what() << "\n";
  return 1;
}
