#include "python/Shortcuts.h"

#include <unordered_map>

namespace despina::python {

namespace {

/// Of forms of call for one kernel, and of variants for one form. Both are searched in order.
constexpr size_t mostRemembered = 8;

using Shortcuts = std::vector<std::shared_ptr<Shortcut>>;

/// The shortcuts of this edition, by kernel. A kernel's death ends the edition.
std::unordered_map<PyObject *, Shortcuts> &table() {
  static auto &shortcuts = *new std::unordered_map<PyObject *, Shortcuts>;
  static uint64_t filledIn = 0;
  // Dropping a value may run Python code, which may launch kernels and end another edition.
  while (filledIn != edition) [[unlikely]] {
    filledIn = edition;
    const auto stale = std::exchange(shortcuts, {});
  }
  return shortcuts;
}

/// Whether a value means the same for as long as it is the same object.
bool isImmutable(PyObject *value) {
  return value == Py_None || PyLong_CheckExact(value) || PyBool_Check(value) ||
         PyFloat_CheckExact(value) || PyUnicode_CheckExact(value);
}

/// A size is often computed afresh for each launch.
bool isSameValue(PyObject *value, PyObject *immutable) {
  return value == immutable || (PyLong_CheckExact(value) && PyLong_CheckExact(immutable) &&
                                PyObject_RichCompareBool(value, immutable, Py_EQ));
}

bool isSameItems(std::span<PyObject *const> first, py::handle tuple) {
  return std::ranges::equal(first, itemsOf(tuple.ptr()));
}

/// Returns the one that has to make room, which the caller drops when it is safe to run Python.
template <typename T>
std::optional<T> addNewest(std::vector<T> &list, T newest) {
  list.insert(list.begin(), std::move(newest));
  if (list.size() <= mostRemembered)
    return std::nullopt;
  std::optional<T> oldest = std::move(list.back());
  list.pop_back();
  return oldest;
}

} // namespace

bool Shortcut::fits(const Passed &passed) const {
  if (passed.positional().size() != positional || !isSameItems(passed.keywords, keywords))
    return false;
  for (const auto &[index, value] : pinned)
    if (!isSameValue(passed.values[index], value.ptr()))
      return false;
  for (const auto &[object, type, attributes] : watched)
    if (Py_TYPE(object) != type || attributesOf(object) != attributes)
      return false;
  return std::ranges::all_of(lists, [](const ListCopy &copy) {
    return isSameItems(itemsOf(copy.list.ptr()), copy.items);
  });
}

std::shared_ptr<const Shortcut> Shortcut::find(py::handle kernel, const Passed &passed) {
  const auto &shortcuts = table();
  const auto entry = shortcuts.find(kernel.ptr());
  if (entry == shortcuts.end())
    return nullptr;
  for (const std::shared_ptr<Shortcut> &candidate : entry->second) {
    if (!candidate->fits(passed))
      continue;
    std::shared_ptr<const Shortcut> found = candidate;
    if (found->config)
      check(PyObject_SetAttr(kernel.ptr(), interned<"best_config">(), found->config.ptr()));
    return found;
  }
  return nullptr;
}

void Shortcut::complete(Call &call, const Passed &passed) const {
  for (const auto &[from, to] : places)
    call.values[to] = passed.values[from];
  for (const auto &[index, value] : supplied)
    call.values[index] = value.ptr();
}

const Selection *Shortcut::select(const Specializer &arguments, uint64_t context,
                                  runtime::DeviceIndex device) const {
  if (madeIn != edition)
    return nullptr;
  for (const auto &[key, selection] : variants)
    if (selection.context == context && selection.device == device && arguments.matches(key))
      return selection.kernel->isCurrent() ? &selection : nullptr;
  return nullptr;
}

bool Shortcut::copyList(const py::object &list) {
  if (!PyList_CheckExact(list.ptr()))
    return false;
  lists.push_back({list, py::tuple(list)});
  return true;
}

bool Shortcut::pin(const Passed &passed, size_t index) {
  pinned.emplace_back(index, py::reinterpret_borrow<py::object>(passed.values[index]));
  return isImmutable(passed.values[index]);
}

/// Its choice depends on its keys, which get pinned, and on the tensors' types and device, which
/// pick the variant too unless an annotation hides them.
bool Shortcut::recordTuner(const Passed &passed, const Route &route, const Call &call) {
  config = route.config;
  const py::object keys = attribute<"keys">(route.tuner);
  const auto isAnnotatedPointer = [](const Parameter &parameter) { return parameter.isPointer; };
  const auto isFixed = [](const Call::Keyword &keyword) {
    return keyword.isParameter || isImmutable(keyword.value.ptr());
  };
  if (!copyList(keys) || !copyList(attribute<"configs">(route.tuner)) ||
      std::ranges::any_of(bound->parameters, isAnnotatedPointer) ||
      !std::ranges::all_of(call.keywords, isFixed))
    return false;
  for (PyObject *key : itemsOf(keys.ptr())) {
    const std::optional<size_t> parameter = PyUnicode_Check(key) ? bound->find(key) : std::nullopt;
    if (!parameter)
      continue;
    const auto place = std::ranges::find(places, *parameter, &std::pair<size_t, size_t>::second);
    if ((*parameter < positional && !pin(passed, *parameter)) ||
        (place != places.end() && !pin(passed, place->first)))
      return false;
  }
  return true;
}

std::shared_ptr<Shortcut> Shortcut::record(const Passed &passed, const Route &route,
                                           const Call &call) {
  auto made = std::make_shared<Shortcut>();
  made->binder = attribute<"_binder">(route.function);
  made->bound = &call.signature;
  made->positional = call.positional.size();
  made->keywords = tupleOf(passed.keywords);
  for (PyObject *object : {route.function.ptr(), route.tuner.ptr(), route.config.ptr()})
    if (object)
      made->watched.emplace_back(object, Py_TYPE(object), attributesOf(object));
  for (size_t index = made->positional; index < passed.values.size(); ++index) {
    if (const auto parameter = call.signature.find(passed.keywords[index - made->positional]))
      made->places.emplace_back(index, *parameter);
    else if (!made->pin(passed, index))
      return nullptr;
  }
  for (size_t index = made->positional; index < call.values.size(); ++index)
    if (std::ranges::count(made->places, index, &std::pair<size_t, size_t>::second) == 0)
      made->supplied.emplace_back(index, py::reinterpret_borrow<py::object>(call.values[index]));
  const bool isComplete = made->copyList(attribute<"pre_run_hooks">(route.function)) &&
                          made->lists.back().items.empty() &&
                          (!route.tuner || made->recordTuner(passed, route, call));
  return isComplete ? made : nullptr;
}

void Shortcut::remember(py::handle kernel, const Passed &passed, const Route &route,
                        const Call &call, const Specializer &arguments,
                        const Selection &selection) {
  if (!route.isRepeatable || route.startedIn != edition)
    return;
  std::shared_ptr<Shortcut> made = record(passed, route, call);
  auto &all = table();
  if (!made || route.startedIn != edition)
    return;

  // Tensors of another type may have made the autotuner choose another config for the same form.
  // The newest shortcut then hides the older, whose launches find their way back the long way.
  Shortcuts &shortcuts = all[kernel.ptr()];
  const auto known = std::ranges::find_if(shortcuts, [&](const auto &shortcut) {
    return shortcut->fits(passed) && shortcut->config.is(route.config);
  });
  if (known != shortcuts.end()) {
    made = std::move(*known);
    shortcuts.erase(known);
  }
  const auto droppedVariant = addNewest(made->variants, {arguments.saveKey(), selection});
  const auto droppedShortcut = addNewest(shortcuts, made);
}

} // namespace despina::python
