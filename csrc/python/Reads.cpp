#include "python/Reads.h"

#include <unordered_set>

namespace despina::python {

namespace {

#if PY_VERSION_HEX >= 0x030C0000 && !defined(Py_GIL_DISABLED)

/// The interned names that some read has, and the dictionaries that one has whole. They are only
/// compared, so a dead one costs no more than a needless check.
std::unordered_set<PyObject *> &subjects() {
  static auto &all = *new std::unordered_set<PyObject *>;
  return all;
}

int noteChange(PyDict_WatchEvent, PyObject *dictionary, PyObject *key, PyObject *) {
  // A script's own variables are in the dictionary that holds its kernels' globals.
  const bool isName = key && PyUnicode_CheckExact(key) && PyUnicode_CHECK_INTERNED(key);
  Reads::changes += !isName || subjects().contains(key) || subjects().contains(dictionary);
  return 0;
}

bool watch(py::handle dictionary, py::handle subject) {
  static const int watcher = PyDict_AddWatcher(noteChange);
  // Python has room for only a few watchers, and 3.13.0 does not report an object's attributes.
  if (watcher < 0 || Py_Version >> 8 == 0x030D00 || PyDict_Watch(watcher, dictionary.ptr()) < 0) {
    PyErr_Clear();
    return false;
  }
  subjects().insert(subject.ptr());
  return true;
}

#else

bool watch(py::handle, py::handle) { return false; }

#endif

/// A number that is computed afresh for each launch has not changed.
bool isSame(PyObject *now, PyObject *then) {
  if (now == then) [[likely]]
    return true;
  if (!now || !then || Py_TYPE(now) != Py_TYPE(then))
    return false;
  if (PyFloat_CheckExact(now))
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(now)) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(then));
  return (PyLong_CheckExact(now) || PyUnicode_CheckExact(now) || PyBytes_CheckExact(now)) &&
         PyObject_RichCompareBool(now, then, Py_EQ) > 0;
}

bool hasMembers(PyObject *object) {
  return PyCell_Check(object) || PyFunction_Check(object) || PyList_Check(object) ||
         PyDict_Check(object);
}

/// Calls `visit` with each member, or with each key and value, until it gives false.
template <typename Visit>
bool allMembers(PyObject *container, Visit visit) {
  if (PyCell_Check(container))
    return !PyCell_GET(container) || visit(PyCell_GET(container));
  if (PyFunction_Check(container)) {
    const std::array parts{PyFunction_GET_CODE(container), PyFunction_GET_DEFAULTS(container),
                           PyFunction_GET_KW_DEFAULTS(container)};
    return std::ranges::all_of(parts, [&](PyObject *part) { return !part || visit(part); });
  }
  if (PyList_Check(container))
    return std::ranges::all_of(itemsOf(container), visit);
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(container, &position, &key, &value);)
    if (!visit(key) || !visit(value))
      return false;
  return true;
}

py::object borrow(py::handle object) { return py::reinterpret_borrow<py::object>(object); }

/// Of a class, the dictionary itself and not the proxy that Python shows.
py::handle dictionaryOf(py::handle holder) {
  return PyType_Check(holder.ptr()) ? reinterpret_cast<PyTypeObject *>(holder.ptr())->tp_dict
                                    : holder;
}

} // namespace

void Reads::addItem(py::handle holder, py::handle name) {
  const py::handle dictionary = dictionaryOf(holder);
  if (!dictionary || !PyDict_Check(dictionary.ptr()) || !PyUnicode_CheckExact(name.ptr()))
    throw py::type_error("an item is a dictionary or a class, and a name");
  PyObject *key = name.inc_ref().ptr();
  PyUnicode_InternInPlace(&key);
  (watch(dictionary, key) ? watched : others)
      .push_back({borrow(dictionary), own(key), borrow(PyDict_GetItem(dictionary.ptr(), key))});
}

void Reads::addContents(py::handle container) {
  PyObject *holder = container.ptr();
  if (!hasMembers(holder))
    throw py::type_error("contents are those of a dictionary, a list, a cell or a function");
  py::list members;
  allMembers(holder, [&](py::handle member) { return members.append(member), true; });
  (PyDict_Check(holder) && watch(holder, holder) ? watched : others)
      .push_back({borrow(holder), {}, py::tuple(members)});
}

void Reads::addProbe(py::handle probe) {
  if (hasMembers(probe.ptr()))
    throw py::type_error("a probe is a functools.partial");
  others.push_back({borrow(probe), {}, probe()});
}

void Reads::forgetChanged() {
  for (std::vector<Read> *group : {&watched, &others}) {
    // A probe may raise, or start the collector, and either must find the group whole.
    std::vector<Read> kept;
    std::ranges::copy_if(*group, std::back_inserter(kept), &Read::isCurrent);
    group->swap(kept);
  }
}

bool Reads::Read::isCurrent() const {
  if (name) [[likely]]
    return isSame(PyDict_GetItem(holder.ptr(), name.ptr()), value.ptr());
  if (hasMembers(holder.ptr())) {
    std::span<PyObject *const> rest = itemsOf(value.ptr());
    const auto isNext = [&](PyObject *member) {
      return !rest.empty() && isSame(member, std::exchange(rest, rest.subspan(1)).front());
    };
    return allMembers(holder.ptr(), isNext) && rest.empty();
  }
  const py::object now = holder();
  return now.is(value) || now.equal(value);
}

bool Reads::areItemsCurrent() const {
  if (!std::ranges::all_of(watched, &Read::isCurrent))
    return false;
  watchedUntil = changes;
  return true;
}

bool Reads::areOthersCurrent() const { return std::ranges::all_of(others, &Read::isCurrent); }

int Reads::traverse(visitproc visit, void *arg) const {
  for (const std::vector<Read> *group : {&watched, &others})
    for (const Read &read : *group) {
      Py_VISIT(read.holder.ptr());
      Py_VISIT(read.value.ptr());
    }
  return 0;
}

void bindReads(py::module_ &module) {
  // A kernel's globals lead back to its function, so the collector must be able to see them.
  const auto makeCollectable = [](PyHeapTypeObject *heapType) {
    PyTypeObject &type = heapType->ht_type;
    type.tp_flags |= Py_TPFLAGS_HAVE_GC;
    type.tp_traverse = [](PyObject *self, visitproc visit, void *arg) {
      Py_VISIT(Py_TYPE(self));
      return py::detail::is_holder_constructed(self) ? py::cast<Reads &>(self).traverse(visit, arg)
                                                     : 0;
    };
  };
  py::class_<Reads>(module, "Reads", py::custom_type_setup(makeCollectable))
      .def(py::init<>())
      .def("add_item", &Reads::addItem)
      .def("add_contents", &Reads::addContents)
      .def("add_probe", &Reads::addProbe)
      .def("forget_changed", &Reads::forgetChanged)
      .def("are_current", &Reads::areCurrent);
}

} // namespace despina::python
