// std::regex recurses over an expression's text, its groups and its states, so each of these is
// bounded. The build sets the bound on states, as _GLIBCXX_REGEX_STATE_LIMIT.

#include "cli/row_filter.hpp"

#include <algorithm>
#include <ctime>
#include <regex>

#include "base/fail.hpp"
#include "harness/interrupt.hpp"

namespace sluice::bench {
namespace {

constexpr std::size_t longest_filter = 8192;
constexpr std::size_t most_filter_groups = 256;
constexpr std::clock_t most_filter_seconds = 5;

/// A traits type of its own keeps the linker from choosing another file's instantiation of
/// std::regex, which has a higher state limit.
struct FilterTraits : std::regex_traits<char> {};
using FilterRegex = std::basic_regex<char, FilterTraits>;

[[noreturn]] void reject_repeats(const std::string& expression) {
  detail::fail(ErrorKind::invalid_argument,
               "--benchmark_filter: '{}' is too large once its repeats are written out",
               expression);
}

/// The returned regex is matched from the start of a name, so that one pass over the name is
/// enough.
FilterRegex compile_filter(const std::string& expression) {
  detail::require_at_most("the length of --benchmark_filter", expression.size(), longest_filter);
  detail::require_at_most("the number of groups in --benchmark_filter",
                          static_cast<std::size_t>(std::ranges::count(expression, '(')),
                          most_filter_groups);
  // A repeat count of many digits would overflow in the parser, and be read as a small count.
  if (std::regex_search(expression, FilterRegex("[{][0-9,]{10}"))) reject_repeats(expression);
  // By default a match backtracks, which takes exponential time on nested repeats.
  constexpr auto syntax = std::regex_constants::extended | std::regex_constants::nosubs |
                          std::regex_constants::__polynomial;
  try {
    // Compile the expression alone first, since the enclosing group could balance its stray
    // parentheses.
    (void)FilterRegex(expression, syntax);
    return FilterRegex(".*(" + expression + ")", syntax);
  } catch (const std::regex_error& error) {
    if (error.code() == std::regex_constants::error_space) reject_repeats(expression);
    detail::fail(ErrorKind::invalid_argument,
                 "--benchmark_filter: '{}' is no regular expression: {}", expression, error.what());
  }
}

}  // namespace

void apply_filter(const std::string& filter, std::vector<Row>& rows) {
  if (filter.empty() || filter == "all") return;
  const bool inverted = filter.starts_with('-');
  const FilterRegex pattern = compile_filter(filter.substr(inverted ? 1 : 0));
  const std::clock_t deadline = std::clock() + most_filter_seconds * CLOCKS_PER_SEC;
  std::erase_if(rows, [&](const Row& row) {
    throw_if_interrupted();
    if (std::clock() > deadline) {
      detail::fail(ErrorKind::invalid_argument,
                   "--benchmark_filter takes more than {} s on {} rows; simplify it",
                   most_filter_seconds, rows.size());
    }
    return std::regex_search(row.name.text(), pattern, std::regex_constants::match_continuous) ==
           inverted;
  });
}

}  // namespace sluice::bench
