#include "kokkos/kernel_faults.hpp"

#include <array>
#include <utility>

#include "support/faulty_controller.hpp"

namespace sluice::test {
namespace {

using detail::nvme::SoftwareSettings;
using Transport = std::unique_ptr<detail::nvme::Transport>;

bool is_next_faulty = false;
FaultyController* faulty = nullptr;

}  // namespace

Transport real_transport(SoftwareSettings settings) asm("__real_" SLUICE_MAKE_TRANSPORT);
Transport wrapped_transport(SoftwareSettings settings) asm("__wrap_" SLUICE_MAKE_TRANSPORT);

Transport wrapped_transport(SoftwareSettings settings) {
  if (!std::exchange(is_next_faulty, false)) return real_transport(std::move(settings));
  auto transport = std::make_unique<FaultyController>(settings);
  faulty = transport.get();
  return transport;
}

void make_next_controller_faulty() { is_next_faulty = true; }

void inject(ControllerFault fault, std::uint32_t after) {
  constexpr std::array faults{Fault::none, Fault::media_error, Fault::stall,
                              Fault::wrong_command_id};
  faulty->inject(faults.at(static_cast<std::size_t>(fault)), after);
}

bool is_controller_enabled() { return faulty->is_enabled(); }

}  // namespace sluice::test
