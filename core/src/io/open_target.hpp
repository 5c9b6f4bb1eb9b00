#pragma once

#include <memory>
#include <string>

#include <sluice/storage.hpp>

#include "io/target.hpp"
#include "nvme/software/software_controller.hpp"

namespace sluice::detail {

/// Opens whatever kind of target `name` stands for.
[[nodiscard]] std::unique_ptr<Target> open_target(const std::string& name, Mode mode);

/// The first `size` bytes of a file, as what a software controller stores a namespace on.
[[nodiscard]] std::shared_ptr<nvme::Medium> file_medium(std::shared_ptr<File> file,
                                                        std::uint64_t size);

}  // namespace sluice::detail
