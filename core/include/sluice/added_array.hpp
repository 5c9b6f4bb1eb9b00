#pragma once

// The types with which a program adds arrays to an `ArrayWriter`, a `Checkpoint` or a `Series`.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <sluice/array_span.hpp>
#include <sluice/attributes.hpp>

namespace sluice {

/// The position of one rank's box (its rectangular part) in a global array that is distributed over
/// the ranks.
///
/// For a save, the boxes of all ranks must cover every element exactly once, and a box may be
/// empty. As an exception, neighbouring boxes may share one layer of elements, as they do in a
/// face-centred or nodal field. Both ranks must then hold the same bits in that layer. For a
/// restore, boxes may overlap in any way.
///
/// For a View of `Kokkos::Array` or `std::array`, both members also have that array's axis, at the
/// end.
struct Placement {
  /// The shape of the global array.
  Indices shape;
  /// The global index of the first element of this rank's box.
  Indices start;
};

/// The type of the tag `concatenated`.
struct Concatenated {
  /// The constructor is explicit, so that `{}` is not taken for this tag.
  explicit Concatenated() = default;
};

/// A tag for `add`: the global array is the ranks' arrays concatenated along the first axis, in
/// rank order.
///
/// Each rank may have any number of rows, including none. For a restore, the ranks may divide the
/// rows in any way, but their counts must add up to the stored count.
inline constexpr Concatenated concatenated{};

namespace detail {

struct ArraySettings;

/// One rank's blocks of an array, and the index of each block on the array's first axis.
struct BlockList {
  std::vector<ConstArraySpan> spans;
  std::vector<std::uint64_t> numbers;
};

/// How an array is distributed over the ranks. `std::monostate` means that it is replicated.
using Distribution = std::variant<std::monostate, Placement, Concatenated, BlockList>;

/// An array that has been added to a writer, a checkpoint or a series.
struct NamedSpan {
  /// The moment at which `on_use` is called: before a save, before a restore, or after a restore.
  enum class Use { save, restore, restored };

  /// Returns the blocks if the array has blocks, and `memory` otherwise.
  [[nodiscard]] std::span<const ConstArraySpan> spans() const {
    const auto* blocks = std::get_if<BlockList>(&distribution);
    return blocks != nullptr ? std::span(blocks->spans) : std::span(&memory, 1);
  }

  std::string name;
  /// The array's memory. For an array of blocks, only its element type is meaningful.
  ConstArraySpan memory;
  /// Keeps the memory alive. It is released on the thread that calls Sluice.
  std::shared_ptr<const void> owner{};
  Distribution distribution{};
  /// Returns whether the program has dropped all of its references to the memory, as after
  /// `Kokkos::resize`. The values are then stale.
  std::function<bool()> is_abandoned{};
  /// For a `DualView`: points the spans at the side that a save or a restore must use.
  std::function<void(NamedSpan&, Use)> on_use{};
  /// Whether the values cannot change before the commit, so that another name may share the memory.
  bool may_repeat = false;
  bool is_read_only = false;
  /// Whether the View was a variable with no allocation, which the program may have allocated
  /// since.
  bool is_unallocated = false;
  /// Whether the memory is Sluice's own copy on the host, which no stream uses and nothing
  /// modifies.
  bool is_constant = false;
  std::shared_ptr<ArraySettings> settings{};
};

/// Returns an empty span that only carries an element type.
[[nodiscard]] inline ConstArraySpan no_values(ValueType type) {
  return {type, nullptr, Space::host, {0}};
}

/// Counts the references that Sluice holds to one allocation, so that they can be subtracted from
/// the View's use count.
class AllocationClaim {
 public:
  explicit AllocationClaim(const void* allocation);
  AllocationClaim(const AllocationClaim&) = delete;
  AllocationClaim& operator=(const AllocationClaim&) = delete;
  ~AllocationClaim();

  /// Returns the number of claims on the allocation, including this one.
  [[nodiscard]] int count() const;

 private:
  const void* allocation_;
};

}  // namespace detail

/// A handle that sets how an added array is stored. `add` returns it.
///
/// Each member function returns the same handle, so calls can be chained:
/// @code{.cpp}
/// writer.add("u", u).as(sluice::ValueType::float32).keep_bits(10).compressed();
/// @endcode
/// The settings apply to all later saves of the array, until its name is added again. All ranks
/// must give an array the same settings. Every member function throws `invalid_argument` if the
/// array's ArrayWriter or SpanWriter has been committed, discarded or destroyed.
class AddedArray {
 public:
  /// Converts the values to another type when they are saved. The array in memory does not change.
  ///
  /// Floats are rounded to nearest, with ties to even. If a value does not fit `type`, the save
  /// fails with `invalid_argument`.
  /// @param type The element type in the file.
  /// @throws sluice::Error `invalid_argument` if the array belongs to a checkpoint, the file format
  ///   lacks `type`, or the conversion is from complex to real, or to or from 4-bit floats.
  AddedArray as(ValueType type) const;

  /// Rounds each stored float to fewer mantissa bits, so that the array compresses better.
  ///
  /// Rounding is to nearest, with ties to even, so the relative error of a normal value is at most
  /// `2^-(bits + 1)`. NaN and the infinities are kept. A finite value that would round up to
  /// infinity is rounded down instead.
  /// @param bits The number of mantissa bits to keep, at most 64.
  /// @throws sluice::Error `invalid_argument` if the array belongs to a checkpoint, `bits` is too
  ///   large, or the stored type has no infinity, as is the case for integers.
  AddedArray keep_bits(unsigned bits) const;

  /// Compresses the array losslessly, in chunks with the HDF5 filters shuffle and deflate. A scalar
  /// or an empty array stays uncompressed.
  /// @throws sluice::Error `invalid_argument` if the file is not HDF5.
  AddedArray compressed() const;

  /// Names the axes of the array, as netCDF dimensions. A one-dimensional array that has the name
  /// of a dimension becomes that dimension's coordinate.
  /// @param names One name per axis, in the order of the View's axes. For an array of blocks, the
  ///   first name is that of the axis of block numbers.
  /// @throws sluice::Error `invalid_argument` if the file is not HDF5, the number of names is not
  ///   the number of axes, or a name is not valid in netCDF (see Series).
  AddedArray dimensions(const std::vector<std::string>& names) const;

  /// Sets an attribute of the array.
  /// @tparam Value A string, a number or a `std::vector` of numbers.
  /// @param name The name of the attribute, of at most `max_name_bytes`.
  /// @param value Its value.
  /// @throws sluice::Error `invalid_argument` if the file is not HDF5, or `name` is empty, too
  ///   long, or reserved by netCDF, HDF5 or Sluice.
  template <class Value>
  AddedArray set(const std::string& name, const Value& value) const {
    return set_value(name, Attributes::value_of(value));
  }

  /// @private For Sluice's own use.
  explicit AddedArray(std::shared_ptr<detail::ArraySettings> settings)
      : settings_(std::move(settings)) {}

 private:
  [[nodiscard]] AddedArray set_value(const std::string& name, const Attributes::Value& value) const;

  std::shared_ptr<detail::ArraySettings> settings_;
};

/// The functions that add arrays to a SpanWriter, a SpanCheckpoint or a SpanSeries.
///
/// These functions only record the span; the values are read when the array is saved. They use no
/// MPI, so a bad argument is rejected only on the rank that passes it. They throw
/// `invalid_argument` in the same cases as the `add` functions for Views.
/// @tparam Span `ArraySpan` for a checkpoint, and `ConstArraySpan` otherwise.
template <class Span>
class SpanAdder {
 public:
  /// Adds a whole array, or this rank's box of a distributed array.
  /// @param name The name of the array.
  /// @param values The memory of the array or the box.
  /// @param placement The position of the box in the global array. Without a placement, the array
  ///   must have the same values on all ranks, and is stored once.
  /// @return A handle that sets how the array is stored.
  AddedArray add(const std::string& name, const Span& values,
                 std::optional<Placement> placement = std::nullopt) {
    return add_named({name, values, nullptr,
                      placement ? detail::Distribution(*placement) : detail::Distribution()});
  }

  /// Adds this rank's rows of an array that is concatenated over the ranks.
  /// @param name The name of the array.
  /// @param values The memory of this rank's rows.
  /// @param how The tag `sluice::concatenated`.
  /// @return A handle that sets how the array is stored.
  AddedArray add(const std::string& name, const Span& values, Concatenated how) {
    return add_named({name, values, nullptr, how});
  }

  /// Adds this rank's blocks of an array whose first axis is the block number.
  /// @param name The name of the array.
  /// @param type The element type of all blocks.
  /// @param blocks The memory of each block. All blocks must have the same shape. The list is
  ///   copied.
  /// @param numbers The number of each block. For a save, the N blocks of all ranks must have the
  ///   numbers 0 to N - 1, each once. For a restore, any rank may ask for any blocks.
  /// @return A handle that sets how the array is stored.
  AddedArray add_blocks(const std::string& name, ValueType type, std::span<const Span> blocks,
                        std::span<const std::uint64_t> numbers) {
    return add_named(
        {name, detail::no_values(type), nullptr,
         detail::BlockList{{blocks.begin(), blocks.end()}, {numbers.begin(), numbers.end()}}});
  }

  /// @private For Sluice's own use.
  virtual AddedArray add_named(detail::NamedSpan array) = 0;

 protected:
  /// An object cannot be destroyed through a pointer to this base class.
  ~SpanAdder() = default;
};

}  // namespace sluice
