#include "frontend/Frontend.h"

#include "frontend/walker/Walker.h"
#include "support/Contain.h"
#include "tile/passes/ProveIndices.h"
#include "tile/passes/WidenAddresses.h"

namespace despina::frontend {

namespace {

py::object addParameter(DType dtype, const std::string &name, unsigned divisibility) {
  return makeTensor({builder().addParameter(irType(dtype), name, divisibility), dtype, {}});
}

py::object bindDescriptor(const DescriptorArgument &descriptor, const std::string &name) {
  size_t rank = descriptor.blockShape.size();
  require(rank > 0 && descriptor.divisibility.size() == 2 * rank,
          "a descriptor has a divisibility for each of its parameters");
  auto divisibility = descriptor.divisibility.begin();
  py::object base = addParameter(DType::parse("*" + descriptor.elementType), name, *divisibility++);
  py::list extents, strides, blockShape;
  for (size_t axis = 0; axis < rank; ++axis) {
    extents.append(addParameter(Scalar::Int32, sentence(name, ".shape.", axis), *divisibility++));
    blockShape.append(descriptor.blockShape[axis]);
  }
  for (size_t axis = 0; axis + 1 < rank; ++axis)
    strides.append(addParameter(Scalar::Int64, sentence(name, ".strides.", axis), *divisibility++));
  strides.append(1);
  if (const std::optional<Layouts> &gluon = Session::current().layouts;
      gluon && !descriptor.layout.empty())
    return field<"host_descriptor">(gluon->program)(base, extents, strides, blockShape,
                                                    descriptor.padWithNaN, descriptor.roundsToTf32,
                                                    descriptor.layout);
  return hook<"host_descriptor">()(base, extents, strides, blockShape, descriptor.padWithNaN,
                                   descriptor.roundsToTf32);
}

/// What the kernel sees of `argument`. Its run-time leaves become parameters.
py::object bindArgument(py::handle argument, const std::string &name) {
  if (py::isinstance<RuntimeArgument>(argument)) {
    const auto &leaf = argument.cast<const RuntimeArgument &>();
    return addParameter(DType::parse(leaf.type), name, leaf.divisibility);
  }
  if (py::isinstance<DescriptorArgument>(argument))
    return bindDescriptor(argument.cast<const DescriptorArgument &>(), name);
  if (!PyTuple_Check(argument.ptr()))
    return normalize(argument);
  py::list parts;
  for (py::handle part : argument)
    parts.append(bindArgument(part, sentence(name, ".", parts.size())));
  return withParts(argument, parts);
}

} // namespace

Lowered lower(py::handle function, const py::sequence &arguments, const Options &options,
              py::handle gluon) {
  py::list names = field<"arg_names">(function);
  require(names.size() == arguments.size(), "a kernel has one argument for each parameter");
  Lowered lowered;
  {
    Builder ir(lowered.module, options.name.empty()
                                   ? field<"__name__">(function).cast<std::string>()
                                   : options.name);
    Walker walker(ir, options);
    if (!gluon.is_none()) {
      walker.layouts.emplace(ir, py::reinterpret_borrow<py::object>(gluon));
      ir.addAttributes({}, field<"attributes">(gluon).cast<std::string>());
    }
    walker.walkKernel(function, [&] {
      py::dict variables;
      for (size_t index = 0; index < names.size(); ++index)
        variables[names[index]] = bindArgument(py::object(arguments[index]), py::str(names[index]));
      return variables;
    });
    lowered.globals = std::move(walker.globals);
  }
  try {
    // These passes touch nothing of Python's, so a crash in one can be survived.
    contained([&] {
      tile::proveIndices(lowered.module);
      if (options.widensAddresses())
        tile::widenAddresses(lowered.module, options.largeParameters);
      return true;
    });
  } catch (const CompilerBug &fault) {
    std::ignore = new Lowered(std::move(lowered)); // What the pass left cannot be destroyed.
    throw InvalidIr(fault, "");
  }
  try {
    lowered.module.verify("the frontend");
  } catch (const CompilerBug &fault) {
    throw InvalidIr(fault, lowered.module.print(/*withLocations=*/true));
  }
  return lowered;
}

} // namespace despina::frontend
