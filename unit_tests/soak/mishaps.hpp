#pragma once

#include "support/dice.hpp"
#include "support/restless_file.hpp"
#include "support/spaces.hpp"

namespace sluice::test {

/// Fault scenarios that one soak user runs on its own files, apart from the shared targets.
class Mishaps {
 public:
  Mishaps(Dice& dice, const RestlessFile& restless) : dice_(dice), restless_(restless) {}

  /// Replaces a file while syncs fail at random.
  void replace_a_file();
  /// Reads a file that has been rewritten under its Registration.
  void read_a_rewritten_file(const Way& way, const Buffer& memory);
  /// Reads the file that another thread keeps truncating.
  void read_the_restless_file(const Way& way, const Buffer& memory);

  std::uint64_t failed_syncs = 0;
  std::uint64_t reads_of_changed_files = 0;

 private:
  Dice& dice_;
  const RestlessFile& restless_;
  Scratch scratch_;
  Bytes committed_ = "first";
  const std::string replaced_ = scratch_.file(committed_, "replaced");
};

}  // namespace sluice::test
