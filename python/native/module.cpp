#include <cxxabi.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "binding.hpp"

namespace sluice::python {
namespace {

void raise_in_python(const std::exception_ptr& thrown, void* make_error) {
  // In the order of `ErrorKind`.
  static constexpr std::array kinds{
      "invalid_argument", "unavailable", "out_of_range", "io",         "replaced", "out_of_memory",
      "runtime",          "wrong_bytes", "timeout",      "controller", "cancelled"};
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised = nb::handle(static_cast<PyObject*>(make_error))(
        Text{error.what()}, kinds.at(static_cast<std::size_t>(error.kind())), error.system_error());
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

void without_gil(const std::function<void()>& work) {
  std::exception_ptr failure;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    detail::translate_exceptions(work);
  } catch (...) {
    failure = std::current_exception();
  }
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    // The interpreter is ending this daemon thread, and unwinding it would abort the process.
    for (;;) pause();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace sluice::python

NB_MODULE(_native, module) {
  using namespace sluice::python;
  // Daemon threads hold their objects until the process ends, which is not a leak.
  nb::set_leak_warnings(false);
  nb::object make_error = nb::module_::import_("sluice.errors").attr("error_for");
  nb::register_exception_translator(raise_in_python, make_error.release().ptr());
  module.attr("__version__") = SLUICE_VERSION;
  bind_requests(module);
  bind_storage(module);
  bind_arrays(module);
  bind_dlpack(module);
}
