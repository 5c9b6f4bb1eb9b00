#pragma once

#include <memory>
#include <typeinfo>

#include "memory/device.hpp"

namespace sluice::detail {

/// Owns everything that Sluice keeps for one device: streams, events, the staging ring, gates,
/// kernels and scratch memory. Each of these is a `Part`, which is created at its first use. A
/// forked child starts with no parts.
class DeviceContext {
 public:
  class Part {
   public:
    Part() = default;
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    virtual ~Part() = default;

    /// Frees the resources that no request is using. May wait for the device.
    virtual void release_idle() {}
  };

  /// Returns the device's part of type `Kind`, without taking a lock. The constructor
  /// `Kind(device)` must not call into a runtime.
  template <class Kind>
  [[nodiscard]] static Kind& part(Device device) {
    return static_cast<Kind&>(find_or_add(device, typeid(Kind), [](Device owner) {
      return std::unique_ptr<Part>(std::make_unique<Kind>(owner));
    }));
  }

  /// Calls `Part::release_idle` on every device, for all parts or only for the parts of type
  /// `kind`.
  static void release_idle(const std::type_info* kind = nullptr);

 private:
  static Part& find_or_add(Device device, const std::type_info& kind,
                           std::unique_ptr<Part> (*make)(Device));
};

}  // namespace sluice::detail
