#pragma once

#include <cstddef>
#include <string>

namespace sluice::bench {

/// The number of rows that replacing the `--out` file would lose; 0 if the file is missing or
/// empty. Throws `invalid_argument` if it holds anything but a result of `sluice bench`.
std::size_t rows_of_earlier_result(const std::string& file);

}  // namespace sluice::bench
