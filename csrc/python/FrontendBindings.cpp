#include "python/FrontendBindings.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Memory.h"
#include "frontend/semantics/Power.h"
#include "frontend/semantics/Program.h"
#include "frontend/semantics/Reductions.h"
#include "frontend/semantics/Shapes.h"
#include "frontend/semantics/Widening.h"
#include "frontend/walker/Walker.h"
#include "gpu/layout/Queries.h"
#include "runtime/compile/Pipeline.h"

#include <pybind11/stl.h>

// These casters throw a Mistake that says what is wrong, where pybind11 would list signatures.
namespace pybind11::detail {

namespace frontend = despina::frontend;

template <>
struct type_caster<frontend::Operand> {
  PYBIND11_TYPE_CASTER(frontend::Operand, const_name("tensor | float"));
  bool load(handle source, bool) {
    value = frontend::toOperand(source);
    return true;
  }
};

template <>
struct type_caster<frontend::Value> {
  PYBIND11_TYPE_CASTER(frontend::Value, const_name("tensor"));
  bool load(handle source, bool) {
    value = frontend::toValue(frontend::toOperand(source));
    return true;
  }
  static handle cast(const frontend::Value &source, return_value_policy, handle) {
    return frontend::makeTensor(source).release();
  }
};

template <>
struct type_caster<frontend::DType> {
  PYBIND11_TYPE_CASTER(frontend::DType, const_name("dtype"));
  bool load(handle source, bool) {
    if (!frontend::isInstance<"dtype">(source))
      throw frontend::Mistake("expected a type such as tl.float32, got ",
                              frontend::describe(source));
    value = frontend::DType::parse(frontend::field<"_spelling">(source).cast<std::string>());
    return true;
  }
};

} // namespace pybind11::detail

namespace despina::python {

using namespace frontend;
using namespace py::literals;

namespace {

Lowered lowerOrReport(py::handle function, const py::sequence &arguments, const Options &options,
                      py::handle gluon) {
  try {
    return lower(function, arguments, options, gluon);
  } catch (const InvalidIr &fault) {
    runtime::reportBug({.name = field<"__name__">(function).cast<std::string>(),
                        .tileText = fault.text,
                        .target = {runtime::Backend::Reference},
                        .settings = runtime::currentSettings()},
                       fault);
  }
}

py::list describeScalarTypes() {
  py::list rows;
  for (const auto &[spelling, name, torchName, irName, bits, fractionBits, bias] : scalarTypes)
    rows.append(py::make_tuple(spelling, name, torchName, irName, bits, fractionBits, bias));
  return rows;
}

void bindLowering(py::module_ &module) {
  module.def("scalar_types", describeScalarTypes);
  py::class_<RuntimeArgument>(module, "RuntimeArgument")
      .def(py::init<std::string, unsigned>(), "type"_a, "divisibility"_a = 1)
      .def_readonly("type", &RuntimeArgument::type)
      .def_readonly("divisibility", &RuntimeArgument::divisibility);
  py::class_<DescriptorArgument>(module, "DescriptorArgument")
      .def(py::init<std::string, Shape, std::vector<unsigned>, bool, bool, std::string>(),
           "element_type"_a, "block_shape"_a, "divisibility"_a, "pad_with_nan"_a = false,
           "rounds_to_tf32"_a = false, "layout"_a = "")
      .def_readonly("element_type", &DescriptorArgument::elementType)
      .def_readonly("block_shape", &DescriptorArgument::blockShape)
      .def_readonly("divisibility", &DescriptorArgument::divisibility)
      .def_readonly("pad_with_nan", &DescriptorArgument::padWithNaN);
  py::class_<Options>(module, "FrontendOptions")
      .def(py::init<bool, unsigned, unsigned, std::string, bool, std::vector<unsigned>, unsigned,
                    std::string>(),
           "debug"_a = false, "num_warps"_a = 4, "capability"_a = 0, "default_dot_precision"_a = "",
           "checks_overflow"_a = false, "large_parameters"_a = std::vector<unsigned>(),
           "triton_minor"_a = Options().tritonMinor, "name"_a = "")
      .def_readonly("debug", &Options::debug)
      .def_readonly("num_warps", &Options::numWarps)
      .def_readonly("capability", &Options::capability)
      .def_readonly("default_dot_precision", &Options::defaultDotPrecision)
      .def_readonly("checks_overflow", &Options::checksOverflow)
      .def_readonly("triton_minor", &Options::tritonMinor)
      .def_property_readonly("widens_addresses", &Options::widensAddresses);
  py::class_<Lowered>(module, "Lowered")
      .def(
          "text", [](const Lowered &self, bool locations) { return self.module.print(locations); },
          "locations"_a = false)
      .def_readonly("globals", &Lowered::globals);
  module.def("lower", &lowerOrReport, "function"_a, "arguments"_a, "options"_a,
             "gluon"_a = py::none());
}

void bindWalker(py::module_ &module) {
  py::class_<TensorHandle>(module, "Handle")
      .def_property_readonly("spelling",
                             [](const TensorHandle &self) { return self.value.dtype.spelling(); })
      .def_property_readonly(
          "shape", [](const TensorHandle &self) { return py::tuple(py::cast(self.value.shape)); });
  module.def("options", [] {
    Session *session = Session::active();
    return session ? std::optional(session->options) : std::nullopt;
  });
  module.def("call", [](py::handle callee, const py::tuple &arguments, const py::dict &keywords) {
    return Walker::current().call(callee, arguments, keywords);
  });
  module.def("call_elementwise", [](py::handle callee, const py::tuple &arguments) {
    return Walker::current().callElementwise(callee, arguments);
  });
  module.def("stack", [] { return Walker::current().stack(); });
  module.def("normalize", &normalize);
  module.def("map_leaves", [](py::handle object, py::handle replace) {
    return mapLeaves(object, [&](py::handle leaf) { return replace(leaf); });
  });
}

void bindConversions(py::module_ &module) {
  module.def("to_tensor", [](const Value &value) { return value; });
  module.def("known_value", [](const Value &value) {
    std::optional<Literal> known = knownValue(value);
    return known ? toPython(*known) : py::none();
  });
  module.def("full", [](const Shape &shape, const Operand &value, DType dtype) {
    const Literal *literal = value.literal();
    return broadcastTo(
        literal ? constant(*literal, dtype) : cast(reshape(toValue(value), {}), dtype), shape);
  });
  module.def("cast", &frontend::cast);
  module.def("promote", [](const Operand &a, const Operand &b) { return promote(a, b); });
  // Bits are no offset.
  module.def("bitcast",
             [](const Value &value, DType dtype) { return sealed(bitcast(value, dtype)); });
}

void bindArithmetic(py::module_ &module) {
  module.def("add", &add);
  module.def("subtract", &subtract);
  module.def("multiply", &multiply);
  module.def("divide", &divide);
  module.def("truncating_divide", &truncatingDivide);
  module.def("remainder", &frontend::remainder);
  module.def("power", &power);
  module.def("multiply_high", &multiplyHigh);
  module.def("minimum", &minimum);
  module.def("maximum", &maximum);
  module.def("bitwise_and", &bitwiseAnd);
  module.def("bitwise_or", &bitwiseOr);
  module.def("bitwise_xor", &bitwiseXor);
  module.def("shift_left", &shiftLeft);
  module.def("shift_right", &shiftRight);
  module.def("negate", &negate);
  module.def("invert", &invert);
  module.def("absolute", &absolute);
  for (auto [name, relation] : {std::pair{"equal", Relation::Equal},
                                {"not_equal", Relation::NotEqual},
                                {"less", Relation::Less},
                                {"less_equal", Relation::LessEqual},
                                {"greater", Relation::Greater},
                                {"greater_equal", Relation::GreaterEqual}})
    module.def(name,
               [relation](const Value &a, const Value &b) { return compare(relation, a, b); });
  module.def("where", &where);
  module.def("math_function", &mathFunction);
  module.def("library_call", &libraryCall);
  module.def("inline_asm", &inlineAsm);
}

void bindShapes(py::module_ &module) {
  module.attr("MAX_TILE_ELEMENTS") = MaxTileElements;
  module.def("check_shape", &checkShape);
  module.def("check_axis", &checkAxis);
  module.def("arange", &arange);
  module.def("broadcast_to", &broadcastTo);
  module.def("broadcast_together", &broadcastTogether);
  module.def("reshape", &reshape);
  module.def("permute", &permute);
  module.def("slice", &frontend::slice);
  module.def("take", &take);
  module.def("join", &join);
  module.def("split", &split);
  module.def("gather", &gather);
}

void bindMemory(py::module_ &module) {
  using Values = std::vector<Value>;
  module.def("load", &load);
  module.def("store", &store);
  module.def("atomic_load", &atomicLoad);
  module.def("atomic", &atomic);
  module.def("compare_exchange", &compareExchange);
  py::class_<Box>(module, "Box")
      .def(py::init<Value, Values, Values, Values, Shape, std::vector<bool>, bool>())
      .def("read", &frontend::read)
      .def("write", &frontend::write);
}

Combiner combinerCalling(py::handle function) {
  return [function](const std::vector<Value> &arguments) {
    py::object result =
        Walker::current().call(function, py::tuple(py::cast(arguments)), py::dict());
    py::tuple results = py::isinstance<py::tuple>(result) ? result : py::make_tuple(result);
    return results.cast<std::vector<Value>>();
  };
}

void bindReductions(py::module_ &module) {
  module.def("reduce", [](const std::vector<Value> &sources, int64_t axis, py::handle combine) {
    return reduce(sources, axis, combinerCalling(combine));
  });
  module.def("scan",
             [](const std::vector<Value> &sources, int64_t axis, py::handle combine, bool reverse) {
               return scan(sources, axis, combinerCalling(combine), reverse);
             });
  module.def("histogram", &histogram);
  module.def("dot", &dot);
  module.def("dot_scaled", &dotScaled);
}

void bindProgram(py::module_ &module) {
  module.def("program_id", &programId);
  module.def("num_programs", &numPrograms);
  module.def("hint", [](py::handle tensor, const std::string &promise, const Shape &perAxis) {
    Value &value = valueIn(tensor);
    Value hinted = hint(value, promise, perAxis);
    // Kernels often drop the result, and expect the promise to stick to the variable.
    if (builder().isInCurrentBlock(value.handle))
      value = hinted;
    return hinted;
  });
  module.def("assume", &assume);
  module.def("barrier", [] { builder().barrier(); });
  module.def("device_assert", &deviceAssert);
  module.def("always_assert", [](const TensorHandle &condition, const std::string &message) {
    if (condition.session != Session::current().id)
      throw Mistake("the condition was made while compiling another kernel");
    builder().assertThat(frontend::cast(condition.value, Scalar::Bool).handle, message);
  });
  module.def("device_print", &devicePrint);
}

Layouts &gluonLayouts() {
  std::optional<Layouts> &layouts = Session::current().layouts;
  if (!layouts)
    throw Mistake("this is Gluon, which only a @gluon.jit kernel can use");
  return *layouts;
}

Builder::Block blockFilledBy(py::handle fill) {
  Builder::Block block = builder().newBlock();
  Builder::Inside inside(builder(), block);
  fill();
  return block;
}

/// Each of `results` is a pair of a type and a shape, or the text of a type that the language
/// lacks. A value of such a type is a tensor of `void`.
std::vector<Value> build(const std::string &name, const std::vector<Value> &operands,
                         const py::list &results, const std::string &attributes,
                         const py::list &regions) {
  std::vector<Value> values;
  std::vector<Builder::Type> types;
  for (py::handle result : results) {
    const bool isText = py::isinstance<py::str>(result);
    const auto [dtype, shape] =
        isText ? std::pair<DType, Shape>() : result.cast<std::pair<DType, Shape>>();
    values.push_back({{}, dtype, shape});
    types.push_back(isText ? builder().parseType(result.cast<std::string>())
                           : irType(dtype, shape));
  }
  std::vector<Builder::Block> blocks;
  for (py::handle fill : regions)
    blocks.push_back(blockFilledBy(fill));
  Builder::Values handles = builder().build(name, handlesOf(operands), types, attributes, blocks);
  for (size_t index = 0; index < handles.size(); ++index)
    values[index].handle = handles[index];
  return values;
}

void bindGluon(py::module_ &module) {
  module.def("gluon_program", []() -> py::object {
    const Session *session = Session::active();
    return session && session->layouts ? session->layouts->program : py::none();
  });
  module.def("layout_of", [](const Value &tile) { return gluonLayouts().of(tile.handle); });
  module.def("set_layout", [](const Value &tile, py::object layout) {
    gluonLayouts().set(tile.handle, std::move(layout));
  });
  module.def("type_text", [](DType dtype, const Shape &shape) {
    return builder().textOf(irType(dtype, shape));
  });
  module.def("build", &build);
  module.def("widest_matrix", &gpu::widestMatrix);
  module.def("conflicts_of_load", &gpu::conflictsOfLoad);
  module.def("only_if", [](const Value &condition, py::handle fill) {
    builder().ifElse(condition.handle, {blockFilledBy(fill)}, {builder().newBlock()});
  });
}

} // namespace

void bindFrontend(py::module_ &module) {
  bindLowering(module);
  py::module_ semantics = module.def_submodule("semantics", "The typing rules of the language.");
  for (auto bind : {bindWalker, bindConversions, bindArithmetic, bindShapes, bindMemory,
                    bindReductions, bindProgram, bindGluon})
    bind(semantics);
}

} // namespace despina::python
