#pragma once

#include <sluice/saving.hpp>

#include "checkpoint/cube.hpp"
#include "harness/inspector.hpp"

namespace sluice::bench {

/// What a solver keeps in one allocation, and gives to a checkpoint.
class SolverState {
 public:
  enum class Form {
    /// The interior of one cube, in either layout.
    right,
    left,
    /// The interiors of cubes of 32 cells a side, in the GPU's default layout.
    blocks,
    /// Particles of 8 floats, as an array of structs or as one array for each field.
    structs,
    arrays,
  };

  /// About `size` bytes are stored. For blocks, the ghost cells come on top of that.
  SolverState(Form form, std::uint64_t size);

  /// For the first two forms.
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
  /// Of cubes, or of particles.
  std::uint64_t count_ = 1;
};

}  // namespace sluice::bench
