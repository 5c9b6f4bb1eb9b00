#pragma once

#include <memory>
#include <string>
#include <vector>

#include <sluice/storage.hpp>

#include "storage/volume.hpp"

namespace sluice::detail {

/// Opens whatever kind of target `name` stands for.
[[nodiscard]] std::shared_ptr<Drive> open_target(const std::string& name, Mode mode);

[[nodiscard]] Storage open_striped(const std::vector<std::string>& names, std::size_t stripe,
                                   Mode mode, Labels labels);

}  // namespace sluice::detail
