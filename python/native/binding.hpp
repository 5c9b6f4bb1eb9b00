#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include <sluice/core.hpp>

// Declarations shared by the sources of `sluice._native`. The module takes plain addresses. The
// Python package finds the addresses, and checks that they may be read or written.
namespace sluice::python {

namespace nb = nanobind;

/// A name or a message. Bytes that are not UTF-8 are converted with "surrogateescape", as Python
/// does for file names.
struct Text {
  std::string bytes;
};

/// Runs `work` with the GIL released, so `work` must not touch Python objects.
void without_gil(const std::function<void()>& work);

template <class Make>
auto result_without_gil(const Make& make) {
  std::optional<decltype(make())> made;
  without_gil([&] { made.emplace(make()); });
  return std::move(*made);
}

inline void* pointer_at(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Each stream is the name of a device memory space, a stream handle and a device number.
using Streams = std::vector<std::tuple<std::string, std::uintptr_t, int>>;

/// A request, together with the Python objects that own its memory.
class OwningRequest {
 public:
  /// `start` runs without the GIL. Following the stream that `start` receives is enough to follow
  /// all `streams`.
  OwningRequest(const Streams& streams, nb::object owners,
                const std::function<Request(Stream)>& start);
  OwningRequest(OwningRequest&&) = default;
  ~OwningRequest();

  [[nodiscard]] bool test_for(double seconds) const;
  /// Returns the receipt or throws the failure. Call this only after the request has ended.
  Receipt outcome();
  void cancel() const;

 private:
  nb::object owners_;
  Request request_;
};

void bind_requests(nb::module_& module);
void bind_storage(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_dlpack(nb::module_& module);

}  // namespace sluice::python

template <>
struct nanobind::detail::type_caster<sluice::python::Text> {
  NB_TYPE_CASTER(sluice::python::Text, const_name("str"))

  bool from_python(handle text, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const auto encoded =
        steal<bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
    encoded.is_valid() ? (void)value.bytes.assign(encoded.c_str(), encoded.size()) : PyErr_Clear();
    return encoded.is_valid();
  }

  static handle from_cpp(const Value& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.bytes.data(), std::ssize(text.bytes), "surrogateescape");
  }
};
