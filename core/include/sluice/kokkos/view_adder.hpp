#pragma once

// The functions that add Views to an `ArrayWriter`, a `Checkpoint` or a `Series`, and the reference
// counting that detects a View which the program has dropped.

#include <algorithm>
#include <deque>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <sluice/kokkos/containers.hpp>

namespace sluice::detail {

/// Sluice's reference to one added container.
template <class Container>
struct HeldContainer {
  explicit HeldContainer(const Container& added)
      : container(added), claim(record_of(view_in(added))) {
    // The host side gets a claim too, because both sides of a `DualView` may be one allocation.
    if (is_dual<Container>) host_claim.emplace(record_of(view_in<Side::host>(added)));
  }

  /// Returns how many references to the allocation the program holds. The `- 1` is for the
  /// temporary View that this function makes.
  [[nodiscard]] int program_references() const {
    return std::max(static_cast<int>(view_in(container).use_count()) - 1 - claim.count(), 0);
  }

  Container container;
  AllocationClaim claim;
  std::optional<AllocationClaim> host_claim;
  /// Whether the program is expected to keep a reference. False if it has handed the container
  /// over.
  bool is_held_by_program = false;
};

/// An argument of `add` that releases `on_end` after the temporaries in the View argument have been
/// destroyed. Compilers evaluate arguments from either end, so both the first parameter (the name)
/// and the last have this type.
struct UntilEndOfStatement {
  // The constructor keeps this from being an aggregate, so a braced list can only be a `Placement`.
  UntilEndOfStatement() = default;

  mutable std::shared_ptr<void> on_end;
};

/// The name parameter of `add`. It converts from any string.
struct AddedName : UntilEndOfStatement {
  template <class Text, class = std::enable_if_t<std::is_convertible_v<Text, std::string>>>
  AddedName(Text&& given) : text(std::forward<Text>(given)) {}

  std::string text;
};

/// Points the spans of `array` at the sides of the `DualView`s that a save or a restore must use.
template <class Container>
void use_sides(const std::deque<HeldContainer<Container>>& all, NamedSpan& array,
               NamedSpan::Use use) {
  auto* blocks = std::get_if<BlockList>(&array.distribution);
  ConstArraySpan* span = blocks != nullptr ? blocks->spans.data() : &array.memory;
  for (const auto& one : all) {
    if (use == NamedSpan::Use::save) *span++ = newest_span_of(one.container);
    if constexpr (!is_read_only<Container>) {
      if (use == NamedSpan::Use::restore) *span++ = destination_of(one.container);
      if (use == NamedSpan::Use::restored) note_read_into(one.container, true);
    }
  }
}

/// Takes references to the containers of an array: one container, or one per block. `are_named`
/// says that they are the program's variables, and not temporaries.
template <class Container, class Range>
NamedSpan hold(const AddedName& name, Range&& containers, bool are_named, Distribution distribution,
               const UntilEndOfStatement& last) {
  const auto held = UntilFinalize<std::deque<HeldContainer<Container>>>::make();
  auto& kept = held->value;
  NamedSpan array{name.text, no_values(value_type_in<Container>()), held, std::move(distribution)};
  auto* blocks = std::get_if<BlockList>(&array.distribution);
  for (const Container& container : containers) {
    auto& one = kept->emplace_back(container);
    // An rvalue counts as handed over, unless it is a subview of a View that outlives the
    // statement.
    one.is_held_by_program = one.program_references() > (are_named            ? 0
                                                         : is_dual<Container> ? 2
                                                                              : 1);
    blocks != nullptr ? blocks->spans.push_back(typed_span_of(container))
                      : (void)(array.memory = typed_span_of(container));
  }
  name.on_end = last.on_end = {nullptr, [held](void*) {
                                 if (!held->value) return;
                                 for (auto& one : *held->value)
                                   one.is_held_by_program &= one.program_references() > 0;
                               }};
  array.is_abandoned = [&kept] {
    return kept && std::any_of(kept->begin(), kept->end(), [](const auto& one) {
             return one.is_held_by_program && one.program_references() == 0;
           });
  };
  if constexpr (is_dual<Container>) {
    array.on_use = [&kept](NamedSpan& same, NamedSpan::Use use) {
      if (kept) use_sides(*kept, same, use);
    };
  }
  array.is_read_only = is_read_only<Container>;
  // If the program allocates such a View later, Sluice's copy will not see the allocation.
  array.is_unallocated = are_named && blocks == nullptr && array.memory.data() == nullptr &&
                         view_in(kept->front().container).use_count() == 0;
  return array;
}

template <class Argument>
NamedSpan hold_one(const AddedName& name, Argument&& container, Distribution distribution,
                   const UntilEndOfStatement& last) {
  using Container = std::remove_cvref_t<Argument>;
  return hold<Container>(name, std::span<const Container>(std::addressof(container), 1),
                         std::is_lvalue_reference_v<Argument>, std::move(distribution), last);
}

/// The public functions that add Views to an `ArrayWriter`, a `Checkpoint` or a `Series`. The
/// reference shows them as members of those classes, so the common rules are on the first `add`.
/// `Spans` is the class that does the work, such as `SpanWriter`.
template <class Spans>
class ViewAdder {
 public:
  /// Adds a whole array. On several ranks, it must have the same values on every rank, and is
  /// stored once.
  ///
  /// The following holds for every `add` and for add_blocks(). A *container* is a `Kokkos::View`,
  /// `DualView`, `OffsetView` or `DynRankView`, or a member() of one, in any memory space and
  /// layout. Its elements are numbers, or small arrays of numbers, which add axes at the end. Of a
  /// `DualView`, the side that is newer at the time of the save is stored.
  ///
  /// The call keeps the container's allocation alive, but does not copy or fence: the values are
  /// read when the array is saved. The program must keep the memory of an unmanaged View alive. The
  /// call uses no MPI, so a bad argument is rejected only on the rank that passes it.
  /// @param name The name of the array, as a string. In HDF5, slashes make groups, except in a
  ///   Series.
  /// @param view The container that holds the values.
  /// @param last For Sluice's own use. Do not pass it.
  /// @return A handle that sets how the array is stored.
  /// @throws sluice::Error `invalid_argument` if the file format cannot hold the name. An
  ///   ArrayWriter also rejects a name or memory that it already has, and any array after its
  ///   commit. A Checkpoint or a Series also rejects a second box under one name, if nothing has
  ///   saved or restored the first box.
  template <ArrayContainer Container>
  AddedArray add(const AddedName& name, Container&& view, const UntilEndOfStatement& last = {}) {
    return spans_.add_named(hold_one(name, std::forward<Container>(view), {}, last));
  }

  /// Adds this rank's box of a distributed array. A rank has one box per array.
  /// @param name The name of the array, as a string.
  /// @param view The container that holds the box, without ghost cells.
  /// @param placement The global shape and the start of the box, as in
  ///   `{.shape = {nx, ny}, .start = {x0, y0}}`.
  /// @param last For Sluice's own use. Do not pass it.
  /// @return A handle that sets how the array is stored.
  template <ArrayContainer Container>
  AddedArray add(const AddedName& name, Container&& view, Placement placement,
                 const UntilEndOfStatement& last = {}) {
    return spans_.add_named(
        hold_one(name, std::forward<Container>(view), std::move(placement), last));
  }

  /// Adds this rank's rows of an array that is concatenated over the ranks, such as particle data.
  /// Add the array again whenever the number of rows has changed.
  /// @param name The name of the array, as a string.
  /// @param view The container that holds the rows. A rank with no rows passes an allocated View of
  ///   extent 0.
  /// @param how The tag `sluice::concatenated`.
  /// @param last For Sluice's own use. Do not pass it.
  /// @return A handle that sets how the array is stored.
  template <ArrayContainer Container>
  AddedArray add(const AddedName& name, Container&& view, Concatenated how,
                 const UntilEndOfStatement& last = {}) {
    return spans_.add_named(hold_one(name, std::forward<Container>(view), how, last));
  }

  /// Adds this rank's blocks of an array whose first axis is the block number, such as the blocks
  /// of an adaptive mesh. It needs HDF5. Add the blocks again whenever the mesh has changed.
  /// @param name The name of the array, as a string.
  /// @param views A range of containers that all have the same shape. It may be empty.
  /// @param numbers A range with the number of each block. For a save, the N blocks of all ranks
  ///   must have the numbers 0 to N - 1, each once. For a restore, any rank may ask for any blocks.
  /// @param last For Sluice's own use. Do not pass it.
  /// @return A handle that sets how the array is stored.
  template <class Views, class Numbers>
  AddedArray add_blocks(const AddedName& name, Views&& views, const Numbers& numbers,
                        const UntilEndOfStatement& last = {}) {
    using Element = decltype(*std::begin(views));
    BlockList blocks;
    for (const auto number : numbers) blocks.numbers.push_back(static_cast<std::uint64_t>(number));
    return spans_.add_named(hold<std::remove_cvref_t<Element>>(
        name, views, std::is_lvalue_reference_v<Views> && std::is_lvalue_reference_v<Element>,
        std::move(blocks), last));
  }

  /// Sets an attribute of the file. For a Checkpoint or a Series, it applies to all later files. On
  /// several ranks, the value of rank 0 is stored, and a save fails if another rank has set a
  /// different value.
  /// @tparam Value A string or a number. HDF5 also takes a `std::vector` of numbers. A `.npy` file
  ///   takes no attributes, and its commit fails if one is set.
  /// @param name The name of the attribute.
  /// @param value Its value.
  /// @throws sluice::Error `invalid_argument` if an ArrayWriter has been committed or discarded, or
  ///   if a Checkpoint or a Series is given a name that is "step", empty or too long.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    spans_.set(name, value);
  }

 protected:
  /// @private For Sluice's own use.
  explicit ViewAdder(Spans spans) : spans_(std::move(spans)) {}

  /// @private For Sluice's own use.
  Spans spans_;
};

}  // namespace sluice::detail
