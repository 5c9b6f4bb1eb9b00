#include <algorithm>
#include <optional>

#include "cli/distinct_files.hpp"
#include "cli/relay.hpp"
#include "harness/interrupt.hpp"
#include "harness/publish.hpp"
#include "storage/storage_state.hpp"

namespace sluice::bench {

ExitCode run_read(const MoveArguments& arguments) {
  const Storage source(arguments.target);
  require_distinct(arguments.target, arguments.file, "--output");
  require_available(source, arguments, Direction::read);
  const std::uint64_t rest = source.size() - std::min(source.size(), arguments.offset);
  const detail::Extent range{arguments.offset, arguments.size.value_or(rest)};
  source.state()->volume.require_inside(Direction::read, range);

  std::optional<Storage> output;
  if (arguments.file != "/dev/null") output.emplace(arguments.file, Mode::replace);
  Receipt receipt;
  Relay(arguments.space, range).for_each_chunk([&](Span memory, std::uint64_t offset) {
    receipt += read(memory, source, offset, {.path = arguments.path});
    if (output) write(*output, memory, offset - range.offset);
  });
  if (output) publish(*output, pass_last_safe_point);
  print_receipt(receipt, "read", arguments);
  return done;
}

}  // namespace sluice::bench
