#include <sluice/space.hpp>
#include <sluice/span.hpp>

#include "base/names.hpp"
#include "memory/runtime.hpp"

namespace sluice {
namespace {

using detail::MemoryKind;

struct SpaceTraits {
  std::string_view name;
  Backend backend;
};

const SpaceTraits& traits(Space space) {
  static constexpr std::array<SpaceTraits, all_spaces.size()> table{{
      {"host", Backend::host},
      {"cuda", Backend::cuda},
      {"cuda-pinned", Backend::cuda},
      {"cuda-managed", Backend::cuda},
      {"hip", Backend::hip},
      {"hip-pinned", Backend::hip},
      {"hip-managed", Backend::hip},
  }};
  return table.at(static_cast<std::size_t>(space));
}

/// The device spaces whose runtime starts here.
const std::array<bool, all_spaces.size()>& usable_device_spaces() {
  static const auto usable = [] {
    std::array<bool, all_spaces.size()> found{};
    for (const Space space : all_spaces) {
      found.at(static_cast<std::size_t>(space)) =
          detail::kind_of(space) == MemoryKind::device && !why_unavailable(space);
    }
    return found;
  }();
  return usable;
}

}  // namespace

std::string_view to_string(Backend backend) {
  return to_string(detail::space_with(backend, MemoryKind::device));
}

std::string_view to_string(Space space) { return traits(space).name; }
Space parse_space(std::string_view name) { return detail::parse_name("space", name, all_spaces); }
Backend backend_of(Space space) { return traits(space).backend; }

std::optional<std::string> why_unavailable(Space space) {
  return detail::unavailable_reason([&] { (void)detail::runtime_of(backend_of(space)); });
}

Space space_of(const void* pointer) {
  for (const Space space : all_spaces) {
    if (!usable_device_spaces().at(static_cast<std::size_t>(space))) continue;
    const MemoryKind kind = detail::runtime_of(backend_of(space)).locate(pointer).kind;
    if (kind != MemoryKind::pageable) return detail::space_with(backend_of(space), kind);
  }
  return Space::host;
}

Space detail::space_with(Backend backend, MemoryKind kind) {
  for (const Space space : all_spaces) {
    if (traits(space).backend == backend && detail::kind_of(space) == kind) return space;
  }
  return Space::host;
}

}  // namespace sluice
