#include "checkpoint/solver_state.hpp"

#include <numeric>

namespace sluice::bench {
namespace {

constexpr std::uint64_t block_side = 32;
constexpr std::uint64_t fields = 8;
constexpr std::uint64_t particle_bytes = fields * sizeof(float);

}  // namespace

SolverState::SolverState(Form form, std::uint64_t size)
    : form_(form),
      cube_(form == Form::blocks ? Cube{block_side + 2 * Cube::ghosts} : Cube::within(size)) {
  if (form == Form::blocks) count_ = std::max<std::uint64_t>(size / cube_.inner_bytes(), 1);
  if (has_particles()) count_ = size / particle_bytes;
}

std::uint64_t SolverState::bytes() const {
  return count_ * (has_particles() ? particle_bytes : cube_.bytes());
}

std::uint64_t SolverState::stored_bytes() const {
  return has_particles() ? bytes() : count_ * cube_.inner_bytes();
}

void SolverState::add_to(SpanCheckpoint& checkpoint, Span memory) const {
  if (has_particles()) {
    const bool is_struct = form_ == Form::structs;
    for (std::uint64_t field = 0; field < fields; ++field) {
      float* first = static_cast<float*>(memory.data()) + field * (is_struct ? 1 : count_);
      checkpoint.add("field-" + std::to_string(field),
                     {first, memory.space(), {count_}, {is_struct ? fields : 1}}, concatenated);
    }
  } else if (form_ == Form::blocks) {
    std::vector<ArraySpan> blocks;
    std::vector<std::uint64_t> numbers(count_);
    std::iota(numbers.begin(), numbers.end(), 0);
    for (const std::uint64_t number : numbers) {
      std::byte* first = static_cast<std::byte*>(memory.data()) + number * cube_.bytes();
      blocks.push_back(cube_.interior_of({first, cube_.bytes(), memory.space()}, true));
    }
    checkpoint.add_blocks("u", ValueType::float64, blocks, numbers);
  } else {
    checkpoint.add("u", cube_.interior_of(memory, form_ == Form::left));
  }
}

Content SolverState::poisoned(const Content& content) const {
  if (has_particles()) return complement_of(content);
  return complement_in_rows(content, cube_.row_pitch(),
                            {Cube::ghosts * sizeof(double), cube_.inner_row()},
                            [cube = cube_](std::uint64_t row) {
                              return cube.is_inner_row(row % (cube.side * cube.side));
                            });
}

}  // namespace sluice::bench
