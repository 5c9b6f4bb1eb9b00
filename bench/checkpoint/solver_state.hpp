#pragma once

#include <sluice/saving.hpp>

#include "checkpoint/cube.hpp"
#include "harness/inspector.hpp"

namespace sluice::bench {

/// The layout of a solver's state within one allocation, as it is added to a checkpoint.
class SolverState {
 public:
  enum class Form {
    /// The interior of one cube, in LayoutRight or LayoutLeft.
    right,
    left,
    /// The interiors of many cubes of 32^3 cells each, in LayoutLeft (the default on a GPU).
    blocks,
    /// Particles of 8 floats, as an array of structs or as one array for each field.
    structs,
    arrays,
  };

  /// About `size` bytes are stored. For `blocks`, the ghost cells take memory in addition to
  /// `size`.
  SolverState(Form form, std::uint64_t size);

  /// Only for the forms `right` and `left`.
  [[nodiscard]] const Cube& cube() const { return cube_; }
  [[nodiscard]] std::uint64_t bytes() const;
  [[nodiscard]] std::uint64_t stored_bytes() const;

  void add_to(SpanCheckpoint& checkpoint, Span memory) const;
  /// Differs from `content` in every byte that is stored. The ghost cells stay as they are.
  [[nodiscard]] Content poisoned(const Content& content) const;

 private:
  [[nodiscard]] bool has_particles() const { return form_ >= Form::structs; }

  Form form_;
  Cube cube_;
  /// The number of cubes or particles.
  std::uint64_t count_ = 1;
};

}  // namespace sluice::bench
