#pragma once

// The calls by which `ArrayWriter`, `Checkpoint` and `Series` take Views, and how they hold them.

#include <algorithm>
#include <deque>
#include <iterator>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <sluice/kokkos/containers.hpp>

namespace sluice::detail {

template <class Container>
struct HeldContainer {
  explicit HeldContainer(const Container& added)
      : container(added), claim(record_of(view_in(added))) {
    // Both sides may be one allocation.
    if (has_two_sides<Container>) host_claim.emplace(record_of(view_in<Side::host>(added)));
  }

  /// How many Views of the same allocation the program has. One of them is made here.
  [[nodiscard]] int holders() const {
    return std::max(static_cast<int>(view_in(container).use_count()) - 1 - claim.count(), 0);
  }

  Container container;
  AllocationClaim claim;
  std::optional<AllocationClaim> host_claim;
  /// False if the program has handed it over.
  bool is_programs = false;
};

/// An argument of `add` that outlives the temporaries in the View's argument. Compilers evaluate
/// arguments from either end, so the name is one of these, and a last parameter is another.
struct UntilEndOfStatement {
  // No aggregate, so that a list in braces can only be a `Placement`.
  UntilEndOfStatement() = default;

  mutable std::shared_ptr<void> on_end;
};

struct AddedName : UntilEndOfStatement {
  template <class Text, class = std::enable_if_t<std::is_convertible_v<Text, std::string>>>
  AddedName(Text&& given) : text(std::forward<Text>(given)) {}

  std::string text;
};

/// Points the spans of `array` to the sides that a save or a restore needs.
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

/// Holds the one container of an array, or its blocks. They are `named` if they are the program's
/// variables, and not temporaries.
template <class Container, class Range>
NamedSpan hold(const AddedName& name, Range&& containers, bool are_named, Distribution distribution,
               const UntilEndOfStatement& last) {
  const auto held = UntilFinalize<std::deque<HeldContainer<Container>>>::make();
  auto& kept = held->value;
  NamedSpan array{name.text, no_values(value_type_in<Container>()), held, std::move(distribution)};
  auto* blocks = std::get_if<BlockList>(&array.distribution);
  for (const Container& container : containers) {
    auto& one = kept->emplace_back(container);
    // An rvalue is handed over, unless it is a part of a View that outlasts the statement.
    one.is_programs = one.holders() > (are_named ? 0 : has_two_sides<Container> ? 2 : 1);
    blocks != nullptr ? blocks->spans.push_back(typed_span_of(container))
                      : (void)(array.memory = typed_span_of(container));
  }
  name.on_end = last.on_end = {nullptr, [held](void*) {
                                 if (!held->value) return;
                                 for (auto& one : *held->value)
                                   one.is_programs &= one.holders() > 0;
                               }};
  array.is_abandoned = [&kept] {
    return kept && std::any_of(kept->begin(), kept->end(), [](const auto& one) {
             return one.is_programs && one.holders() == 0;
           });
  };
  if constexpr (has_two_sides<Container>) {
    array.on_use = [&kept](NamedSpan& same, NamedSpan::Use use) {
      if (kept) use_sides(*kept, same, use);
    };
  }
  array.is_read_only = is_read_only<Container>;
  // Whatever the program gives such a View later is another allocation.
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

/// A container is a `View`, `DualView`, `OffsetView` or `DynRankView`, or a `member` of one. Each
/// call keeps its containers.
template <class Spans>
class ViewAdder {
 public:
  /// On several ranks, it must have the same values on all.
  template <ArrayContainer Container>
  AddedArray add(const AddedName& name, Container&& view, const UntilEndOfStatement& last = {}) {
    return spans_.add_named(hold_one(name, std::forward<Container>(view), {}, last));
  }

  /// This rank's one box of a larger array.
  template <ArrayContainer Container>
  AddedArray add(const AddedName& name, Container&& view, Placement placement,
                 const UntilEndOfStatement& last = {}) {
    return spans_.add_named(
        hold_one(name, std::forward<Container>(view), std::move(placement), last));
  }

  /// This rank's rows of a larger array.
  template <ArrayContainer Container>
  AddedArray add(const AddedName& name, Container&& view, Concatenated how,
                 const UntilEndOfStatement& last = {}) {
    return spans_.add_named(hold_one(name, std::forward<Container>(view), how, last));
  }

  /// This rank's blocks of the array `[number, ...]`: a range of containers of one shape, and a
  /// range of their numbers. To be saved, the numbers of all ranks must be those from 0 on, each
  /// once. A restore may ask for any.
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

  /// An attribute of the file: a text, a number or a vector of numbers.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    spans_.set(name, value);
  }

 protected:
  explicit ViewAdder(Spans spans) : spans_(std::move(spans)) {}

  Spans spans_;
};

}  // namespace sluice::detail
