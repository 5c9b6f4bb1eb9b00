#pragma once

#include "support/rng.hpp"
#include "support/spaces.hpp"
#include "support/truncated_file.hpp"

namespace sluice::test {

/// Fault scenarios that one soak user runs on its own files, apart from the shared targets.
class FaultScenarios {
 public:
  FaultScenarios(Rng& rng, const TruncatedFile& truncated) : rng_(rng), truncated_(truncated) {}

  /// Replaces a file while syncs fail at random.
  void replace_a_file();
  /// Reads a file that has been rewritten under its Registration.
  void read_a_rewritten_file(const IoConfig& config, const Buffer& memory);
  /// Reads the file that another thread keeps truncating.
  void read_the_truncated_file(const IoConfig& config, const Buffer& memory);

  std::uint64_t failed_syncs = 0;
  std::uint64_t reads_of_changed_files = 0;

 private:
  Rng& rng_;
  const TruncatedFile& truncated_;
  Scratch scratch_;
  Bytes committed_ = "first";
  const std::string replaced_ = scratch_.file(committed_, "replaced");
};

}  // namespace sluice::test
