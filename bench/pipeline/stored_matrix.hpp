#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <sluice/kernel/primitives.hpp>
#include <sluice/storage.hpp>

namespace sluice::bench {

/// The positions of the three CSR arrays within one block of matrix rows. Column indices are
/// global, and row starts are relative to the block.
struct BlockLayout {
  /// Rows come in pairs of different lengths, and each pair has this mean length.
  static constexpr std::size_t mean_row_length = 64;

  explicit BlockLayout(std::size_t row_count)
      : rows(row_count),
        entries(rows * mean_row_length),
        columns(entries * sizeof(double)),
        row_starts(columns + entries * sizeof(int)),
        end(row_starts + (rows + 2) * sizeof(int)) {}

  std::size_t rows;
  std::size_t entries;
  /// Byte offsets within the block. The values start at offset 0.
  std::size_t columns;
  std::size_t row_starts;
  std::size_t end;
};

/// A block's digest is the sum of this function over its words.
SLUICE_FUNCTION std::uint64_t weighted_word(std::uint64_t word, std::uint64_t place) {
  return (word ^ word >> 32) * (2 * place + 1);
}

/// A square sparse matrix, stored as blocks of rows with one block per tile. The matrix is D A
/// D^-1, where A has positive entries and each row of A sums to `eigenvalue`. The diagonal scaling
/// D keeps that largest eigenvalue, but makes the eigenvector non-trivial.
class StoredMatrix {
 public:
  static constexpr double eigenvalue = 2.5;
  static constexpr unsigned iterations = 8;

  /// The matrix gets as many rows as fit in `bytes`. Throws `unavailable` if that is too few or too
  /// many.
  StoredMatrix(std::uint64_t bytes, std::size_t tile_bytes);

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t tile_bytes() const { return tile_bytes_; }
  [[nodiscard]] std::size_t blocks() const {
    return (rows_ + rows_per_block_ - 1) / rows_per_block_;
  }
  [[nodiscard]] std::size_t first_row(std::size_t block) const { return block * rows_per_block_; }
  [[nodiscard]] BlockLayout layout(std::size_t block) const {
    return BlockLayout(std::min(rows_per_block_, rows_ - first_row(block)));
  }
  [[nodiscard]] std::uint64_t bytes() const {
    return (blocks() - 1) * tile_bytes_ + layout(blocks() - 1).end;
  }

  /// Generates and writes one tile at a time, and returns the tiles' digests.
  [[nodiscard]] std::vector<std::uint64_t> write_to(const Storage& storage) const;
  /// Puts the three arrays of `layout` into `block`, for the rows from `first` on.
  void generate(std::size_t first, const BlockLayout& layout, std::byte* block) const;

  bool operator==(const StoredMatrix&) const = default;

 private:
  std::size_t tile_bytes_;
  std::size_t rows_per_block_;
  std::size_t rows_;
};

/// The state of a power iteration after `StoredMatrix::iterations` steps from a vector of ones.
struct Solution {
  double eigenvalue = 0;
  std::vector<double> vector;
};

/// The reference solution, computed with plain loops on rows that never pass through storage.
[[nodiscard]] Solution solve_in_memory(const StoredMatrix& matrix);
/// Throws `wrong_bytes` unless `found` equals `expected` to within rounding, and has the known
/// eigenvalue.
void require_solution(const Solution& found, const Solution& expected);

}  // namespace sluice::bench
