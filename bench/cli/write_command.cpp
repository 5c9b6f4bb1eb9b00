#include <filesystem>

#include "base/fail.hpp"
#include "cli/chunked_transfer.hpp"
#include "cli/distinct_files.hpp"
#include "cli/verify.hpp"
#include "harness/interrupt.hpp"
#include "storage/storage_state.hpp"
#include "storage/target_name.hpp"

namespace sluice::bench {
namespace {

namespace fs = std::filesystem;

Receipt write_input(const Storage& target, const Storage& input, const MoveArguments& arguments) {
  require_available(target, arguments, Direction::write);
  const detail::Extent range{arguments.offset, input.size()};
  target.state()->volume.require_inside(Direction::write, range);
  Receipt receipt;
  ChunkedTransfer(arguments.space, range).for_each_chunk([&](Span memory, std::uint64_t offset) {
    read(memory, input, offset - range.offset);
    receipt += write(target, memory, offset, {.path = arguments.path});
  });
  target.sync();
  throw_if_interrupted();
  if (arguments.verify) verify_written(target, range, input, arguments.space, arguments.path);
  return receipt;
}

/// Removes a new file after a failed write, since a partial file could be mistaken for a complete
/// one. The file is kept if its name now refers to another file, or if it extends outside this
/// write's range, where other writers may have put their data.
void remove_unfinished(const Storage& target, std::uint64_t offset, std::uint64_t input_size) {
  try {
    if (target.size() <= (offset == 0 ? input_size : 0)) fs::remove(fs::canonical(target.name()));
  } catch (const std::exception&) {
    // The caller reports the original failure instead.
  }
}

}  // namespace

ExitCode run_write(const MoveArguments& arguments) {
  std::error_code reported_by_open;
  const bool is_controller = detail::TargetName(arguments.target).is_controller();
  if ((is_controller || fs::is_block_file(arguments.target, reported_by_open)) &&
      !arguments.overwrite) {
    detail::fail(ErrorKind::invalid_argument,
                 "{} is a {}; add --overwrite to write over what it holds", arguments.target,
                 is_controller ? "controller" : "block device");
  }
  const Storage input(arguments.file);
  require_distinct(arguments.target, arguments.file, "--input");
  const std::uint64_t input_size = input.size();
  // Check right before the open, so that a file that another writer has created is not mistaken for
  // ours.
  const bool is_new = !is_controller && fs::status(arguments.target, reported_by_open).type() ==
                                            fs::file_type::not_found;
  const Storage target(arguments.target, Mode::create);
  Receipt receipt;
  try {
    receipt = write_input(target, input, arguments);
  } catch (...) {
    if (is_new) remove_unfinished(target, arguments.offset, input_size);
    throw;
  }
  print_receipt(receipt, "wrote", arguments);
  return done;
}

}  // namespace sluice::bench
