#pragma once

// What `ArrayWriter` and `Checkpoint` take, and the parts of both that know nothing of Kokkos.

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

struct NamedSpan {
  std::string name;
  TypedSpan memory;
  /// Keeps the memory. It is let go of on the caller's thread.
  std::shared_ptr<const void> owner{};
  std::optional<Placement> placement{};
  /// Whether the program has let go of the memory since, so that it can only be out of date.
  std::function<bool()> is_abandoned{};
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

class SpanWriter {
 public:
  /// safetensors' own writer has its format under any name, and replaces a symbolic link instead of
  /// the file behind it, which a cache of models may share.
  enum class Naming { own, as_safetensors };

  SpanWriter(const std::string& name, const Options& options, Naming naming = Naming::own);
  SpanWriter(SpanWriter&& other) noexcept;
  ~SpanWriter();

  void add(NamedSpan array);
  [[nodiscard]] Attributes& attributes();
  /// The caller has fenced.
  Receipt commit();
  Request commit_after(Stream stream);
  void discard();

 private:
  class State;
  std::unique_ptr<State> state_;
};

inline constexpr const char* step_attribute = "step";

class SpanCheckpoint {
 public:
  SpanCheckpoint(const std::string& folder, Ranks ranks, const CheckpointOptions& options);
  SpanCheckpoint(SpanCheckpoint&& other) noexcept;
  ~SpanCheckpoint();

  void add(NamedSpan array);
  void remove(const std::string& name);
  void set(const std::string& name, const Attributes::Value& value);
  [[nodiscard]] const Attributes& attributes() const;
  void save(Stream stream, std::uint64_t step);
  Receipt wait();
  /// The caller has fenced.
  std::optional<std::uint64_t> restore();
  [[nodiscard]] const std::vector<std::string>& passed_over() const;
  /// Of the last `restore`.
  [[nodiscard]] const Receipt& restored() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace detail
}  // namespace sluice
