#include "pipeline/stored_matrix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include <sluice/core.hpp>

#include "base/fail.hpp"
#include "base/topology.hpp"
#include "base/workers.hpp"
#include "harness/interrupt.hpp"
#include "harness/scramble.hpp"

namespace sluice::bench {
namespace {

constexpr std::size_t rows_per_share = 512;

/// Always returns an even number, since rows come in pairs.
std::size_t rows_that_fit(std::uint64_t bytes) {
  const std::size_t fixed = BlockLayout(0).end;
  return bytes < fixed ? 0 : (bytes - fixed) / (BlockLayout(2).end - fixed) * 2;
}

double scale_of(std::size_t row) { return 1 + static_cast<double>(row % 7) / 4; }

std::size_t length_of(std::size_t row) {
  const std::size_t spread = scramble(row / 2 + 1) % (BlockLayout::mean_row_length / 2);
  return row % 2 == 0 ? BlockLayout::mean_row_length + spread
                      : BlockLayout::mean_row_length - spread;
}

/// Puts one entry at a random column in each of `length` equal intervals, so that the columns
/// ascend.
void generate_row(std::size_t row, std::size_t order, double* values, int* columns) {
  const std::size_t length = length_of(row);
  const std::size_t stretch = order / length;
  double sum = 0;
  for (std::size_t i = 0; i < length; ++i) {
    const std::uint64_t random = scramble(row * 128 + i + 1);
    columns[i] = static_cast<int>(i * stretch + ((random >> 32) * stretch >> 32));
    sum += values[i] = static_cast<double>(1 + random % 1024);
  }
  const double factor = StoredMatrix::eigenvalue * scale_of(row) / sum;
  for (std::size_t i = 0; i < length; ++i)
    values[i] *= factor / scale_of(static_cast<std::size_t>(columns[i]));
}

void for_each_share(std::size_t rows, const std::function<void(detail::Extent)>& work) {
  detail::Pieces shares(rows, rows_per_share);
  detail::for_each_piece(shares, {detail::default_threads(detail::any_node), detail::any_node},
                         work);
}

}  // namespace

StoredMatrix::StoredMatrix(std::uint64_t bytes, std::size_t tile_bytes)
    : tile_bytes_(detail::round_up(std::min<std::uint64_t>(tile_bytes, bytes), buffer_alignment)),
      rows_per_block_(rows_that_fit(tile_bytes_)),
      rows_(bytes / tile_bytes_ * rows_per_block_ + rows_that_fit(bytes % tile_bytes_)) {
  constexpr std::size_t fewest_rows = 256;
  if (rows_ < fewest_rows || rows_ > std::numeric_limits<int>::max())
    detail::fail(ErrorKind::unavailable,
                 "the matrix would have {} rows; give it from 256 KiB to 1 TiB", rows_);
}

void StoredMatrix::generate(std::size_t first, const BlockLayout& layout, std::byte* block) const {
  auto* values = reinterpret_cast<double*>(block);
  auto* columns = reinterpret_cast<int*>(block + layout.columns);
  auto* row_starts = reinterpret_cast<int*>(block + layout.row_starts);
  for_each_share(layout.rows, [&](detail::Extent share) {
    std::size_t entry = share.offset * BlockLayout::mean_row_length;
    for (std::size_t row = share.offset; row < share.end(); ++row) {
      row_starts[row] = static_cast<int>(entry);
      generate_row(first + row, rows_, values + entry, columns + entry);
      entry += length_of(first + row);
    }
  });
  // The extra entry pads the block to a whole 64-bit word.
  row_starts[layout.rows] = row_starts[layout.rows + 1] = static_cast<int>(layout.entries);
}

std::vector<std::uint64_t> StoredMatrix::write_to(const Storage& storage) const {
  const Buffer tile(Space::host, tile_bytes_);
  std::vector<std::uint64_t> digests;
  for (std::size_t block = 0; block < blocks(); ++block) {
    throw_if_interrupted();
    const std::size_t size = std::min<std::uint64_t>(tile_bytes_, bytes() - block * tile_bytes_);
    std::fill(tile.data() + layout(block).end, tile.data() + size, std::byte{0});
    generate(first_row(block), layout(block), tile.data());
    std::uint64_t& digest = digests.emplace_back();
    for (std::size_t place = 0; place < size / sizeof digest; ++place) {
      std::uint64_t word = 0;
      std::memcpy(&word, tile.data() + place * sizeof word, sizeof word);
      digest += weighted_word(word, place);
    }
    write(storage, tile.span(0, size), block * tile_bytes_, {.page_cache = PageCache::use});
  }
  storage.sync();
  return digests;
}

Solution solve_in_memory(const StoredMatrix& matrix) {
  Solution solution{0,
                    std::vector(matrix.rows(), 1 / std::sqrt(static_cast<double>(matrix.rows())))};
  std::vector<double>& x = solution.vector;
  std::vector<double> y(x.size());
  for (unsigned iteration = 0; iteration < StoredMatrix::iterations; ++iteration) {
    throw_if_interrupted();
    for_each_share(x.size(), [&](detail::Extent share) {
      std::array<double, 2 * BlockLayout::mean_row_length> values{};
      std::array<int, 2 * BlockLayout::mean_row_length> columns{};
      for (std::size_t row = share.offset; row < share.end(); ++row) {
        generate_row(row, x.size(), values.data(), columns.data());
        double sum = 0;
        for (std::size_t i = 0, length = length_of(row); i < length; ++i)
          sum += values[i] * x[static_cast<std::size_t>(columns[i])];
        y[row] = sum;
      }
    });
    solution.eigenvalue = std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
    const double norm = std::sqrt(std::inner_product(y.begin(), y.end(), y.begin(), 0.0));
    std::transform(y.begin(), y.end(), x.begin(), [norm](double value) { return value / norm; });
  }
  return solution;
}

void require_solution(const Solution& found, const Solution& expected) {
  const auto is_near = [](double value, double other, double tolerance) {
    return std::abs(value - other) <= tolerance * std::abs(other);
  };
  constexpr double rounding = 1e-9;
  for (std::size_t row = 0; row < expected.vector.size(); ++row) {
    if (is_near(found.vector.at(row), expected.vector[row], rounding)) continue;
    detail::fail(ErrorKind::wrong_bytes,
                 "row {} of the eigenvector is {}, and {} when solved in memory", row,
                 found.vector[row], expected.vector[row]);
  }
  // Each iteration reduces the error to about a sixth.
  if (is_near(found.eigenvalue, expected.eigenvalue, rounding) &&
      is_near(found.eigenvalue, StoredMatrix::eigenvalue, 1e-5))
    return;
  detail::fail(ErrorKind::wrong_bytes, "the eigenvalue is {}; in memory it is {}, and in truth {}",
               found.eigenvalue, expected.eigenvalue, StoredMatrix::eigenvalue);
}

}  // namespace sluice::bench
