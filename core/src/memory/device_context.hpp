#pragma once

#include <memory>
#include <typeinfo>

#include "memory/device.hpp"

namespace sluice::detail {

/// Owns all that Sluice keeps for one device: streams, events, the staging ring, gates, kernels and
/// their scratch memory. Each of those is a `Part`, which is made at its first use. A forked child
/// starts with no parts.
class DeviceContext {
 public:
  class Part {
   public:
    Part() = default;
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    virtual ~Part() = default;

    /// Gives back to the runtime what no request is using. It may wait for the device.
    virtual void release_idle() {}
  };

  /// It takes no lock. `Kind(device)` must make no call into a runtime.
  template <class Kind>
  [[nodiscard]] static Kind& part(Device device) {
    return static_cast<Kind&>(find_or_add(device, typeid(Kind), [](Device owner) {
      return std::unique_ptr<Part>(std::make_unique<Kind>(owner));
    }));
  }

  /// On every device: all parts, or those of one kind.
  static void release_idle(const std::type_info* kind = nullptr);

 private:
  static Part& find_or_add(Device device, const std::type_info& kind,
                           std::unique_ptr<Part> (*make)(Device));
};

}  // namespace sluice::detail
