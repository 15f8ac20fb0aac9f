// Parks a daemon thread that Python ends while it is inside this extension.
//
// Once Python is exiting, a thread that asks for the interpreter lock is ended by `pthread_exit`,
// which unwinds its stack. Our destructors would then touch Python's objects without the lock, or
// ask for it again, and the process would abort. The linker sends every unwinding of our frames
// through this function, so none of them runs. Python 3.14 parks such threads itself.

#include <unistd.h>
#include <unwind.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class,
                                                _Unwind_Exception *, _Unwind_Context *);

_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception *exception,
                                                _Unwind_Context *context) {
  if (actions & _UA_FORCE_UNWIND)
    while (true)
      pause();
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
