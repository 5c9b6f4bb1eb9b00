#pragma once

// How arrays are given to an `ArrayWriter`, a `Checkpoint` or a `Series`.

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

/// Where one rank's View lies in the array that all ranks hold together. Neighbours may share a
/// face, which is one layer of the same values.
struct Placement {
  Indices shape;
  Indices start;
};

/// Says that the ranks' Views follow each other along their first axis, in the order of the ranks.
/// Each may have any number of rows, or none.
struct Concatenated {
  explicit Concatenated() = default;
};
inline constexpr Concatenated concatenated{};

namespace detail {

struct ArraySettings;

/// One rank's blocks of an array, and the index of each on the array's first axis.
struct BlockList {
  std::vector<ConstArraySpan> spans;
  std::vector<std::uint64_t> numbers;
};

/// The first alternative is an array that all ranks have whole.
using Distribution = std::variant<std::monostate, Placement, Concatenated, BlockList>;

struct NamedSpan {
  enum class Use { save, restore, restored };

  /// The blocks, or else `memory`.
  [[nodiscard]] std::span<const ConstArraySpan> spans() const {
    const auto* blocks = std::get_if<BlockList>(&distribution);
    return blocks != nullptr ? std::span(blocks->spans) : std::span(&memory, 1);
  }

  std::string name;
  /// For blocks it only has their type.
  ConstArraySpan memory;
  /// Keeps the memory. It is let go of on the caller's thread.
  std::shared_ptr<const void> owner{};
  Distribution distribution{};
  /// Whether the program has let go of the memory since, so that it can only be out of date.
  std::function<bool()> is_abandoned{};
  /// For a container with two copies of its values, which points the spans to the right one.
  std::function<void(NamedSpan&, Use)> on_use{};
  /// Its values cannot change before the commit, so another name may have the same memory.
  bool may_repeat = false;
  bool is_read_only = false;
  /// It is a variable that the program may since have given an allocation.
  bool is_unallocated = false;
  /// It is Sluice's own copy in host memory, which no stream uses and nothing changes.
  bool is_constant = false;
  std::shared_ptr<ArraySettings> settings{};
};

[[nodiscard]] inline ConstArraySpan no_values(ValueType type) {
  return {type, nullptr, Space::host, {0}};
}

/// Counts the Views of one allocation that Sluice holds, to tell them from the program's.
class AllocationClaim {
 public:
  explicit AllocationClaim(const void* allocation);
  AllocationClaim(const AllocationClaim&) = delete;
  AllocationClaim& operator=(const AllocationClaim&) = delete;
  ~AllocationClaim();

  /// This one included.
  [[nodiscard]] int count() const;

 private:
  const void* allocation_;
};

}  // namespace detail

/// Says how an array that has just been added is stored. Each call throws `invalid_argument` if it
/// cannot apply to the array. A checkpoint refuses those that change values.
class AddedArray {
 public:
  /// Converts the values on their way. A float is rounded to nearest. A value that does not fit
  /// fails the commit.
  AddedArray as(ValueType type) const;
  /// Rounds each stored float to so many bits of mantissa: to nearest, ties to even. NaN and the
  /// infinities stay, and no finite value becomes infinite.
  AddedArray keep_bits(unsigned bits) const;
  /// Stores it in chunks, with the filters shuffle and deflate. That loses nothing, and needs HDF5.
  AddedArray compressed() const;
  /// Names each axis, as netCDF does. For blocks, the first name is that of the block numbers. An
  /// array of one axis that has a dimension's name is that dimension's coordinate. It needs HDF5.
  AddedArray dimensions(const std::vector<std::string>& names) const;
  /// Gives the array an attribute: a text, a number or a vector of numbers. It needs HDF5.
  template <class Value>
  AddedArray set(const std::string& name, const Value& value) const {
    return set_value(name, Attributes::value_of(value));
  }

  /// For Sluice's own use.
  explicit AddedArray(std::shared_ptr<detail::ArraySettings> settings)
      : settings_(std::move(settings)) {}

 private:
  [[nodiscard]] AddedArray set_value(const std::string& name, const Attributes::Value& value) const;

  std::shared_ptr<detail::ArraySettings> settings_;
};

/// The calls by which `SpanWriter`, `SpanCheckpoint` and `SpanSeries` take their arrays.
template <class Span>
class SpanAdder {
 public:
  /// With a placement it is this rank's box of a larger array. Without, it must have the same
  /// values on all ranks.
  AddedArray add(const std::string& name, const Span& values,
                 std::optional<Placement> placement = std::nullopt) {
    return add_named({name, values, nullptr,
                      placement ? detail::Distribution(*placement) : detail::Distribution()});
  }
  /// This rank's rows of a larger array.
  AddedArray add(const std::string& name, const Span& values, Concatenated how) {
    return add_named({name, values, nullptr, how});
  }
  /// This rank's blocks of the array `[number, ...]`, which all have this type and one shape. To be
  /// saved, the numbers of all ranks must be those from 0 on, each once.
  AddedArray add_blocks(const std::string& name, ValueType type, std::span<const Span> blocks,
                        std::span<const std::uint64_t> numbers) {
    return add_named(
        {name, detail::no_values(type), nullptr,
         detail::BlockList{{blocks.begin(), blocks.end()}, {numbers.begin(), numbers.end()}}});
  }

  /// For Sluice's own use.
  virtual AddedArray add_named(detail::NamedSpan array) = 0;

 protected:
  ~SpanAdder() = default;
};

}  // namespace sluice
