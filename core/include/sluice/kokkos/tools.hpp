#pragma once

// Reports the transfers of Views to Kokkos Tools and to the trace. A tool need not be thread-safe,
// so all events are sent from the calling thread.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include <sluice/kokkos/view_span.hpp>
#include <sluice/options.hpp>
#include <sluice/trace.hpp>

namespace sluice::detail {

template <class View>
TraceLabel trace_label_of(const View& view) {
  return TraceLabel(is_tracing() ? view.label() : std::string());
}

/// Reports a blocking transfer as a deep copy from or to a memory space called "Storage".
class ToolsCopy {
 public:
  template <class View>
  ToolsCopy(Direction direction, const View& view, const std::string& stored)
      : has_tool_(Kokkos::Tools::profileLibraryLoaded()) {
    if (!has_tool_) return;
    const ConstSpan values = detail::values_of(view);
    const auto memory = Kokkos::Tools::make_space_handle(View::memory_space::name());
    const auto storage = Kokkos::Tools::make_space_handle("Storage");
    if (direction == Direction::read) {
      Kokkos::Tools::beginDeepCopy(memory, view.label(), values.data(), storage, stored, nullptr,
                                   values.size());
    } else {
      Kokkos::Tools::beginDeepCopy(storage, stored, nullptr, memory, view.label(), values.data(),
                                   values.size());
    }
  }
  ToolsCopy(const ToolsCopy&) = delete;
  ToolsCopy& operator=(const ToolsCopy&) = delete;
  ~ToolsCopy() {
    if (has_tool_) Kokkos::Tools::endDeepCopy();
  }

 private:
  bool has_tool_;
};

/// Holds the View of an asynchronous request, and a profile section, until the request is waited
/// for. Sections are used because, unlike regions, they may overlap.
template <class View>
class ViewInFlight {
 public:
  ViewInFlight(Direction direction, const View& view)
      : view_(view), has_tool_(Kokkos::Tools::profileLibraryLoaded()) {
    if (!has_tool_) return;
    const std::string call = direction == Direction::read ? "sluice::read " : "sluice::write ";
    Kokkos::Tools::createProfileSection(call + view.label(), &section_);
    Kokkos::Tools::startSection(section_);
  }
  ViewInFlight(const ViewInFlight&) = delete;
  ViewInFlight& operator=(const ViewInFlight&) = delete;
  ~ViewInFlight() {
    if (!has_tool_) return;
    Kokkos::Tools::stopSection(section_);
    Kokkos::Tools::destroyProfileSection(section_);
  }

 private:
  View view_;
  bool has_tool_;
  std::uint32_t section_ = 0;
};

}  // namespace sluice::detail
