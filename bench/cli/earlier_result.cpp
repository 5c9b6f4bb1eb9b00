#include "cli/earlier_result.hpp"

#include <filesystem>
#include <fstream>

#include "base/fail.hpp"
#include "harness/result_parser.hpp"

namespace sluice::bench {

std::size_t rows_of_earlier_result(const std::string& file) {
  // Only a regular file has a size, and `Mode::replace` rejects every other kind.
  std::error_code has_no_size;
  if (std::filesystem::file_size(file, has_no_size) == 0 || has_no_size) return 0;
  std::ifstream text(file);
  if (!text) {
    const int code = errno;
    detail::fail_system(code == EACCES ? ErrorKind::invalid_argument : ErrorKind::io, code,
                        "cannot tell whether --out {} is an earlier result", file);
  }
  std::size_t rows = 0;
  try {
    parse_result(
        text, [](const nlohmann::json&) {}, [&](const nlohmann::json&) { ++rows; });
  } catch (const Error& error) {
    detail::fail(ErrorKind::invalid_argument,
                 "--out would replace {}, which is no result of 'sluice bench': {}; remove it, or "
                 "choose another name",
                 file, error.what());
  }
  return rows;
}

}  // namespace sluice::bench
