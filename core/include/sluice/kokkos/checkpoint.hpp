#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <sluice/kokkos/typed_view.hpp>

namespace sluice {
namespace detail {

/// The same for all Views that share a count of references.
template <class View>
const void* allocation_of(const View& view) {
  return view.impl_track().template get_record<void>();
}

template <class View>
struct CheckpointedView {
  explicit CheckpointedView(const View& added) : view(added), claim(allocation_of(added)) {}

  /// How many Views of the same allocation the program has.
  [[nodiscard]] int holders() const { return static_cast<int>(view.use_count()) - claim.count(); }

  View view;
  AllocationClaim claim;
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

template <class Argument>
NamedSpan to_checkpoint(const AddedName& name, Argument&& view, std::optional<Placement> placement,
                        const UntilEndOfStatement& last) {
  constexpr bool is_named = std::is_lvalue_reference_v<Argument>;
  const auto held = UntilFinalize<CheckpointedView<std::remove_cvref_t<Argument>>>::make(view);
  auto& kept = held->value;
  // An rvalue is handed over, unless it is a part of a View that outlasts the statement.
  kept->is_programs = kept->holders() > (is_named ? 0 : 1);
  name.on_end = last.on_end = {nullptr, [held](void*) {
                                 if (held->value && held->value->holders() == 0)
                                   held->value->is_programs = false;
                               }};
  // Whatever the program gives such a View later is another allocation.
  const bool is_unallocated = !placement && view.data() == nullptr && view.use_count() == 0;
  return {name.text, destination_of(view), held, std::move(placement), [is_unallocated, &kept] {
            return (is_unallocated && is_named) ||
                   (kept && kept->is_programs && kept->holders() == 0);
          }};
}

}  // namespace detail

/// A folder with the newest few states of some Views, each as one HDF5 file. On several ranks, all
/// of them call `save`, `wait` and `restore` together, and all get the same outcome. From its
/// first save on, no other job can save in the folder.
class Checkpoint {
 public:
  /// Makes the folder if it is missing.
  explicit Checkpoint(const std::string& folder, const CheckpointOptions& options = {})
      : state_(folder, options) {}
  /// With <sluice/mpi.hpp>, for an `MPI_Comm`, which must outlast the calls.
  template <class Communicator, class = decltype(&detail::RanksOf<Communicator>::make)>
  Checkpoint(const std::string& folder, Communicator communicator,
             const CheckpointOptions& options = {})
      : state_(folder, communicator, options) {}

  /// Keeps the View, in place of any earlier one of that name. Once the program has let go of it,
  /// `save` and `restore` refuse it, unless it was handed over as an rvalue. On several ranks it
  /// must have the same values on all.
  template <class View>
  requires detail::KokkosView<std::remove_cvref_t<View>> AddedArray
  add(const detail::AddedName& name, View&& view, const detail::UntilEndOfStatement& last = {}) {
    return state_.add(detail::to_checkpoint(name, std::forward<View>(view), std::nullopt, last));
  }

  /// The same for this rank's one box of a larger array.
  template <class View>
  requires detail::KokkosView<std::remove_cvref_t<View>> AddedArray
  add(const detail::AddedName& name, View&& view, Placement placement,
      const detail::UntilEndOfStatement& last = {}) {
    return state_.add(
        detail::to_checkpoint(name, std::forward<View>(view), std::move(placement), last));
  }

  /// Later saves and restores leave this array out. Throws if there is none of that name.
  void remove(const std::string& name) { state_.remove(name); }

  /// A number or a text for the later saves. `restore` brings back those that were saved.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    state_.set(name, value);
  }
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return state_.get<Wanted>(name);
  }

  /// Takes the values after the earlier work of `exec`; its later work may change them at once. The
  /// file becomes durable and takes its name in the background. It begins with a `wait()`.
  template <detail::ExecutionSpace Exec>
  void save(const Exec& exec, std::uint64_t step) {
    const detail::Region region("sluice::Checkpoint::save");
    state_.save(detail::stream_of(exec), step);
  }

  /// Blocks until the last save is durable, and throws what that has met. The destructor waits too,
  /// but can only print a failure.
  Receipt wait() { return state_.wait(); }

  /// Fences `exec`, reads the newest intact checkpoint into the Views, and returns its step.
  /// Nothing if the folder has no checkpoint. Throws `wrong_bytes` if all are damaged.
  template <detail::ExecutionSpace Exec>
  std::optional<std::uint64_t> restore(const Exec& exec) {
    const detail::Region region("sluice::Checkpoint::restore");
    detail::fence(exec, "sluice::Checkpoint::restore: kernels may still use the arrays");
    return state_.restore(Stream{});
  }

  /// What was wrong with each newer checkpoint that the last `restore` has tried.
  [[nodiscard]] const std::vector<std::string>& passed_over() const { return state_.passed_over(); }
  /// The receipt of the last `restore`.
  [[nodiscard]] const Receipt& restored() const { return state_.restored(); }

 private:
  SpanCheckpoint state_;
};

}  // namespace sluice
