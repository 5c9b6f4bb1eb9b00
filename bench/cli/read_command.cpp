#include <algorithm>
#include <optional>

#include "arrays/read_in_parts.hpp"
#include "cli/chunked_transfer.hpp"
#include "cli/distinct_files.hpp"
#include "formats/description.hpp"
#include "harness/interrupt.hpp"
#include "harness/publish.hpp"
#include "storage/storage_state.hpp"

namespace sluice::bench {

namespace {

using TakeBytes = std::function<void(ConstSpan memory, std::uint64_t offset)>;

/// Writes the output file. `produce` must pass all of the file's bytes to its callback.
ExitCode write_output(const MoveArguments& arguments,
                      const std::function<Receipt(const TakeBytes&)>& produce) {
  std::optional<Storage> output;
  if (arguments.file != "/dev/null") output.emplace(arguments.file, Mode::replace);
  const Receipt receipt = produce([&](ConstSpan memory, std::uint64_t offset) {
    if (output) write(*output, memory, offset);
  });
  if (output) publish(*output, pass_last_safe_point);
  print_receipt(receipt, "read", arguments);
  return done;
}

ExitCode read_named_array(const MoveArguments& arguments) {
  const ArrayFile file(arguments.target, arguments.opening);
  const StoredArray array = file[*arguments.array];
  array.description()->require_readable();
  require_distinct(arguments.target, arguments.file, "--output");
  for (const StoredArray& any : file.arrays()) {
    require_distinct(any.description()->file->path(), arguments.file, "--output");
    for (const std::filesystem::path& other : any.description()->other_files)
      require_distinct(other, arguments.file, "--output");
  }
  require_available(array.description()->file->storage(), arguments, Direction::read);
  return write_output(arguments, [&](const TakeBytes& take) {
    return detail::read_in_parts(array, arguments.space, arguments.path,
                                 [&](ConstSpan memory, std::uint64_t offset) {
                                   throw_if_interrupted();
                                   take(memory, offset);
                                 });
  });
}

}  // namespace

ExitCode run_read(const MoveArguments& arguments) {
  if (arguments.array) return read_named_array(arguments);
  const Storage source(arguments.target);
  require_distinct(arguments.target, arguments.file, "--output");
  require_available(source, arguments, Direction::read);
  const std::uint64_t rest = source.size() - std::min(source.size(), arguments.offset);
  const detail::Extent range{arguments.offset, arguments.size.value_or(rest)};
  source.state()->volume.require_inside(Direction::read, range);
  return write_output(arguments, [&](const TakeBytes& take) {
    Receipt receipt;
    ChunkedTransfer(arguments.space, range).for_each_chunk([&](Span memory, std::uint64_t offset) {
      receipt += read(memory, source, offset, {.path = arguments.path});
      take(memory, offset - range.offset);
    });
    return receipt;
  });
}

}  // namespace sluice::bench
