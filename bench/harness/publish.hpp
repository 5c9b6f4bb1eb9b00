#pragma once

#include <sluice/storage.hpp>

namespace sluice::bench {

/// Commits a `Mode::replace` file unless `last_check` throws. The slow sync comes first, so that
/// the check runs at the last moment at which the old file can still be kept.
template <class Check>
void publish(const Storage& output, const Check& last_check) {
  output.sync();
  try {
    last_check();
  } catch (...) {
    output.discard();
    throw;
  }
  output.commit();
}

}  // namespace sluice::bench
