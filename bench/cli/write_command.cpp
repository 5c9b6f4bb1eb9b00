#include <filesystem>

#include "base/fail.hpp"
#include "cli/relay.hpp"
#include "cli/verify.hpp"
#include "io/storage_state.hpp"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;

Receipt write_input(const Storage& target, const Storage& input, const MoveArguments& arguments) {
  require_available(target, arguments, Direction::write);
  const detail::Extent range{arguments.offset, input.size()};
  detail::require_inside(*target.state()->target, Direction::write, range);
  Receipt receipt;
  Relay(arguments.space, range).for_each_chunk([&](Span memory, std::uint64_t offset) {
    read(memory, input, offset - range.offset);
    receipt += write(target, memory, offset, {.path = arguments.path});
  });
  target.sync();
  if (arguments.verify) verify_written(target, range, input, arguments.space, arguments.path);
  return receipt;
}

}  // namespace

ExitCode run_write(const MoveArguments& arguments) {
  std::error_code reported_by_open;
  const fs::file_status before = fs::status(arguments.target, reported_by_open);
  if (fs::is_block_file(before) && !arguments.overwrite) {
    detail::fail(ErrorKind::invalid_argument,
                 "{} is a block device; add --overwrite to write over what it holds",
                 arguments.target);
  }
  const Storage input(arguments.file);
  require_distinct(arguments.target, arguments.file, "--input");
  const Storage target(arguments.target, Mode::create);
  Receipt receipt;
  try {
    receipt = write_input(target, input, arguments);
  } catch (...) {
    // Half a new file would pass for a whole one.
    if (before.type() == fs::file_type::not_found) {
      fs::remove(fs::canonical(arguments.target, reported_by_open), reported_by_open);
    }
    throw;
  }
  print_receipt(receipt, "wrote", arguments);
  return done;
}

}  // namespace sluice::bench
