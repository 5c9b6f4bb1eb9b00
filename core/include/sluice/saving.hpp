#pragma once

// Saving arrays without Kokkos. `ArrayWriter` and `Checkpoint` stand on this.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <sluice/array_file.hpp>

namespace sluice {

/// Where a checkpoint keeps the values while they are being written.
enum class Snapshot {
  pinned,  ///< in pinned host memory, which takes one copy over the link
  device,  ///< in the memory of their own GPU
  none,    ///< nowhere, so `save` returns only once the file is written
};

struct CheckpointOptions {
  /// How many intact checkpoints stay in the folder.
  unsigned keep = 2;
  Snapshot snapshot = Snapshot::pinned;
  Options transfer{};
  /// Lets `restore` take arrays that have no checksums, as in a file that `h5repack` has made.
  bool restore_unverified = false;
  /// Stores every array `compressed()`. `save` then returns once it has compressed them.
  bool compress = false;
};

/// Where one rank's View lies in the array that all ranks hold together.
struct Placement {
  Indices shape;
  Indices start;
};

namespace detail {

/// The processes that keep a checkpoint together. <sluice/mpi.hpp> makes this of a communicator.
struct Ranks {
  unsigned rank = 0;
  /// Every rank gives some bytes, and gets those of all, in their order. It is only ever called
  /// from the thread that calls the `Checkpoint`.
  std::function<std::vector<std::string>(const std::string&)> exchange =
      [](const std::string& own) { return std::vector<std::string>(1, own); };
};

/// <sluice/mpi.hpp> specializes it.
template <class Communicator>
struct RanksOf;

struct ArraySettings;

struct NamedSpan {
  std::string name;
  ConstArraySpan memory;
  /// Keeps the memory. It is let go of on the caller's thread.
  std::shared_ptr<const void> owner{};
  std::optional<Placement> placement{};
  /// Whether the program has let go of the memory since, so that it can only be out of date.
  std::function<bool()> is_abandoned{};
  /// Its values cannot change before the commit, so another name may have the same memory.
  bool may_repeat = false;
  /// For an array of a checkpoint.
  std::shared_ptr<const ArraySettings> settings{};
};

/// Counts the Views of one allocation that checkpoints hold, to tell them from the program's.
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

inline constexpr const char* step_attribute = "step";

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

  /// For Sluice's own use.
  explicit AddedArray(std::shared_ptr<detail::ArraySettings> settings)
      : settings_(std::move(settings)) {}

 private:
  std::shared_ptr<detail::ArraySettings> settings_;
};

/// Writes one file of arrays, which appears whole or not at all. The extension picks the format:
/// `.h5`, `.npy` or `.safetensors`.
class SpanWriter {
 public:
  /// safetensors' own writer has its format under any name, and replaces a symbolic link instead of
  /// the file behind it, which a cache of models may share.
  enum class Naming { own, as_safetensors };

  explicit SpanWriter(const std::string& file, const Options& options = {},
                      Naming naming = Naming::own);
  SpanWriter(SpanWriter&& other) noexcept;
  ~SpanWriter();

  /// The values are taken by the commit, so no other name may have the same memory, and the memory
  /// must last until the commit has ended. That of a `Buffer` does.
  AddedArray add(const std::string& name, const ConstArraySpan& values) {
    return add({name, values});
  }
  /// A text, a number, or in HDF5 a vector of numbers.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    attributes().set(name, value);
  }

  /// Waits for all earlier work on the arrays' devices. On return the file is durable under its
  /// name.
  Receipt commit();
  /// Waits for the earlier work of `after` only.
  Receipt commit(Stream after);
  /// Starts after the earlier work of `after`. Leave the arrays alone until `wait()`.
  Request commit_async(Stream after);
  /// Gives the file up on purpose. A writer that ends with no commit and no such call is reported.
  void discard();

  // For Sluice's own use.
  AddedArray add(detail::NamedSpan array);
  [[nodiscard]] Attributes& attributes();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// A `Checkpoint` of spans. Their memory must last until they are removed or the checkpoint ends.
/// That of a `Buffer` does.
class SpanCheckpoint {
 public:
  /// Makes the folder if it is missing.
  explicit SpanCheckpoint(const std::string& folder, const CheckpointOptions& options = {})
      : SpanCheckpoint(folder, detail::Ranks{}, options) {}
  /// With <sluice/mpi.hpp>, for an `MPI_Comm`, which must outlast the calls.
  template <class Communicator, class = decltype(&detail::RanksOf<Communicator>::make)>
  SpanCheckpoint(const std::string& folder, Communicator communicator,
                 const CheckpointOptions& options = {})
      : SpanCheckpoint(folder, detail::RanksOf<Communicator>::make(communicator), options) {}
  SpanCheckpoint(SpanCheckpoint&& other) noexcept;
  ~SpanCheckpoint();

  /// In place of any earlier array of that name. With a placement it is this rank's box of a larger
  /// array; without, it must have the same values on all ranks.
  AddedArray add(const std::string& name, const ArraySpan& values,
                 std::optional<Placement> placement = std::nullopt) {
    return add({name, values, nullptr, std::move(placement)});
  }
  /// Throws if there is no array of that name.
  void remove(const std::string& name);

  /// A number or a text for the later saves. `restore` brings back those that were saved.
  template <class Value>
  void set(const std::string& name, const Value& value) {
    set_value(name, Attributes::value_of(value));
  }
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    return attributes().get<Wanted>(name);
  }

  /// Takes the values after the earlier work of `stream`; its later work may change them at once.
  /// The file becomes durable and takes its name in the background. It begins with a `wait()`.
  void save(Stream stream, std::uint64_t step);
  /// Blocks until the last save is durable, and throws what that has met.
  Receipt wait();
  /// Waits for the earlier work of `after`, reads the newest intact checkpoint, and returns its
  /// step. Nothing if the folder has no checkpoint. Throws `wrong_bytes` if all are damaged.
  std::optional<std::uint64_t> restore(Stream after);
  /// What was wrong with each newer checkpoint that the last `restore` has tried.
  [[nodiscard]] const std::vector<std::string>& passed_over() const;
  /// The receipt of the last `restore`.
  [[nodiscard]] const Receipt& restored() const;

  // For Sluice's own use.
  SpanCheckpoint(const std::string& folder, detail::Ranks ranks, const CheckpointOptions& options);
  AddedArray add(detail::NamedSpan array);
  [[nodiscard]] const Attributes& attributes() const;

 private:
  void set_value(const std::string& name, const Attributes::Value& value);

  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice
