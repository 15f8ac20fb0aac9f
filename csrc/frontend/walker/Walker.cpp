// Calls, the look-up of names, and the reporting of mistakes.
#include "frontend/walker/Walker.h"

#include "frontend/walker/Uses.h"

namespace despina::frontend {

/// The variables with which `callee`, a `@jit` function or a lambda, starts.
static py::dict bound(py::handle callee, const py::tuple &arguments, const py::dict &keywords) {
  py::dict variables = hook<"bind_arguments">()(callee, arguments, keywords);
  for (auto [name, value] : variables)
    variables[name] = normalize(value);
  return variables;
}

void Walker::walkKernel(py::handle function, const std::function<py::dict()> &bindArguments) {
  observesStatements = hook<"observes_statements">()().cast<bool>();
  inlineFunction(function, bindArguments);
  builder.finishKernel();
}

py::object Walker::inlineFunction(py::handle function,
                                  const std::function<py::dict()> &bindArguments) {
  budget.countCall(callDepth);
  py::object definition = field<"_definition">(function);
  Frame callee{function, field<"_encoded_file">(function).cast<std::string>(), frame,
               frame ? locate() : Builder::Location()};
  if (frame) // Arguments that do not fit are the caller's mistake.
    callee.scope.variables = bindArguments();
  Temporarily<Frame *> entered(frame, &callee);
  Temporarily<unsigned> deeper(callDepth, callDepth + 1);
  at(definition, [&] {
    locate();
    if (!callee.caller)
      callee.scope.variables = bindArguments();
    executeAll(field<"body">(definition));
    locate();
  });
  if (callee.home)
    field<"close">(callee.home)(callee.scope.variables);
  return exits().result ? exits().result : py::none();
}

py::object Walker::home() {
  if (!frame->home)
    frame->home = hook<"Home">()();
  return frame->home;
}

py::object Walker::makeLambda(Node node) {
  py::object parameters = field<"args">(node);
  if (!field<"kwarg">(parameters).is_none())
    throw Unsupported("a lambda in a kernel cannot take ** parameters");
  py::list defaults;
  for (Node written : field<"defaults">(parameters) + field<"kw_defaults">(parameters))
    if (!written.is_none())
      defaults.append(evaluate(written));
  return hook<"Lambda">()(frame->function, node, home(), scope().variables, py::tuple(defaults));
}

py::object Walker::inlineLambda(py::handle lambda, const py::dict &arguments) {
  budget.countCall(callDepth);
  py::object function = field<"function">(lambda), body = field<"body">(field<"node">(lambda));
  Frame callee{function, field<"_encoded_file">(function).cast<std::string>(), frame, locate()};
  py::dict lasting;
  for (const Frame *active = frame; active; active = active->caller) {
    field<"update">(lasting)(active->enclosing);
    if (active->home)
      lasting[active->home] = active->scope.variables;
  }
  std::tie(callee.home, callee.scope.variables) =
      field<"enter">(lambda)(lasting).cast<std::pair<py::object, py::dict>>();
  field<"update">(callee.scope.variables)(arguments);
  Temporarily<Frame *> entered(frame, &callee);
  Temporarily<unsigned> deeper(callDepth, callDepth + 1);
  return evaluate(body);
}

py::object Walker::call(py::handle callee, const py::tuple &arguments, const py::dict &keywords) {
  if (bool isLambda = isInstance<"Lambda">(callee);
      isLambda || isInstance<"SourceFunction">(callee)) {
    auto bind = [&] { return bound(callee, arguments, keywords); };
    py::object result = isLambda ? inlineLambda(callee, bind()) : inlineFunction(callee, bind);
    locate();
    return result;
  }
  locate();
  py::object result = py::hasattr(callee, interned<"_is_primitive">())
                          ? callee(*arguments, **keywords)
                          : hook<"call_foreign">()(callee, arguments, keywords);
  settleLayouts();
  return normalize(result);
}

py::object Walker::callElementwise(py::handle callee, const py::tuple &tiles) {
  Temporarily<Shape> entered(elementShape, valueIn(tiles[0]).shape);
  return call(callee, tiles, py::dict());
}

Builder::Location Walker::locate() {
  auto column = field<"col_offset">(frame->node).cast<unsigned>() + 1;
  Builder::Location location = builder.location(frame->file, line(), column, frame->callSite);
  builder.setLocation(location);
  return location;
}

py::list Walker::stack() const {
  py::list frames;
  for (const Frame *active = frame; active; active = active->caller)
    frames.append(py::make_tuple(active->function, active->node, active->scope.variables));
  return frames;
}

void Walker::report() {
  py::object cause;
  bool isUnsupported = false;
  try {
    throw;
  } catch (const Mistake &mistake) {
    cause = py::handle(PyExc_ValueError)(mistake.what());
    isUnsupported = dynamic_cast<const Unsupported *>(&mistake) != nullptr;
  } catch (const py::builtin_exception &error) {
    error.set_error();
    cause = py::error_already_set().value();
  } catch (const py::error_already_set &error) {
    cause = error.value();
    if (!hook<"needs_report">()(cause).cast<bool>())
      throw;
    if (error.trace())
      PyException_SetTraceback(cause.ptr(), error.trace().ptr());
  }
  py::object error = hook<"report">()(cause, stack(), isUnsupported);
  PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

py::object Walker::lookUp(py::handle name) {
  if (py::object local = find(scope().variables, name)) {
    if (!isAvailable(local))
      throw Mistake(field<"reason">(local).cast<std::string>());
    return local;
  }
  py::object value;
  if (py::object cell = find(field<"_cells">(frame->function), name)) {
    value = py::reinterpret_borrow<py::object>(PyCell_GET(cell.ptr()));
  } else {
    value = find(field<"__globals__">(frame->function), name);
    if (value)
      globals.add(py::make_tuple(frame->function, name));
  }
  if (value) {
    hook<"check_global">()(name, value);
    return normalize(value);
  }
  if (py::object builtin = find(hook<"BUILTINS">(), name))
    return builtin;
  return hook<"unknown_name">()(name, frame->function, scope().variables);
}

py::object Walker::attribute(py::handle object, py::handle name) {
  locate(); // `x.T` makes an op.
  noteUse("getattr", object, name);
  auto value = py::reinterpret_steal<py::object>(PyObject_GetAttr(object.ptr(), name.ptr()));
  if (!value) {
    if (!PyErr_ExceptionMatches(PyExc_AttributeError))
      throw py::error_already_set();
    PyErr_Clear();
    return hook<"missing_attribute">()(object, name);
  }
  return normalize(value);
}

} // namespace despina::frontend
