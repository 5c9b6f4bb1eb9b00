#include "kokkos/kernel_faults.hpp"

#include <array>

#include "kernel/kernel_session.hpp"

namespace sluice::test {
namespace {

using detail::nvme::Fault;
using detail::nvme::SoftwareController;

SoftwareController& software_of(const detail::KernelService& service) {
  return dynamic_cast<SoftwareController&>(service.session()->controller().transport());
}

}  // namespace

void inject(const detail::KernelService& service, ControllerFault fault, std::uint32_t after) {
  constexpr std::array faults{Fault::none, Fault::media_error, Fault::stall,
                              Fault::drop_completions, Fault::wrong_command_id};
  software_of(service).inject(faults.at(static_cast<std::size_t>(fault)), after);
}

bool is_enabled(const detail::KernelService& service) { return software_of(service).is_enabled(); }

}  // namespace sluice::test
