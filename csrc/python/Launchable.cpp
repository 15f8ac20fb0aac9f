#include "python/Launchable.h"

#include "python/Launcher.h"

#include <structmember.h>

namespace despina::python {

namespace {

/// The value of `kernel[grid]`. It is written against the C API, because pybind11's dispatch would
/// cost more than the rest of a launch.
struct GridCall {
  PyObject header;
  vectorcallfunc entry;
  PyObject *kernel;
  PyObject *grid;

  static inline PyTypeObject *type = nullptr;
  /// The memory of the latest one to die. Most live for one launch.
  static inline PyObject *spare = nullptr;

  static GridCall &from(PyObject *self) { return *reinterpret_cast<GridCall *>(self); }

  static PyObject *call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *names) {
    try {
      const auto keywords = names ? itemsOf(names) : std::span<PyObject *const>();
      const Passed passed{{arguments, PyVectorcall_NARGS(count) + keywords.size()}, keywords};
      return launch(from(self).kernel, from(self).grid, passed).release().ptr();
    } catch (...) {
      py::detail::try_translate_exceptions();
      return nullptr;
    }
  }

  static PyObject *create(PyObject *kernel, PyObject *grid) {
    PyObject *self = spare ? PyObject_Init(std::exchange(spare, nullptr), type)
                           : PyObject_GC_New(PyObject, type);
    if (!self)
      return nullptr;
    from(self) = {*self, call, Py_NewRef(kernel), Py_NewRef(grid)};
    PyObject_GC_Track(self);
    return self;
  }

  static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(from(self).kernel);
    Py_VISIT(from(self).grid);
    return 0;
  }

  static void destroy(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(from(self).kernel);
    Py_DECREF(from(self).grid);
    if (PyObject *older = std::exchange(spare, self))
      PyObject_GC_Del(older);
    Py_DECREF(type);
  }

  static py::object makeType() {
    static std::array<PyMemberDef, 2> members{
        {{"__vectorcalloffset__", T_PYSSIZET, offsetof(GridCall, entry), READONLY}}};
    std::array<PyType_Slot, 5> slots{{{Py_tp_call, reinterpret_cast<void *>(PyVectorcall_Call)},
                                      {Py_tp_traverse, reinterpret_cast<void *>(traverse)},
                                      {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                                      {Py_tp_members, members.data()}}};
    PyType_Spec spec{"despina._C.GridCall", sizeof(GridCall), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                         Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                     slots.data()};
    return own(PyType_FromSpec(&spec));
  }
};

/// Its shortcuts are filed under its address, which another kernel may soon have.
void noteDeath(PyObject *) { ++edition; }

} // namespace

py::object makeLaunchable() {
  GridCall::type = reinterpret_cast<PyTypeObject *>(GridCall::makeType().release().ptr());
  std::array<PyType_Slot, 3> slots{{{Py_mp_subscript, reinterpret_cast<void *>(GridCall::create)},
                                    {Py_tp_finalize, reinterpret_cast<void *>(noteDeath)}}};
  PyType_Spec spec{"despina._C.Launchable", sizeof(PyObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  return own(PyType_FromSpec(&spec));
}

} // namespace despina::python
