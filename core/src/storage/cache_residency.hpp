#pragma once

namespace sluice::detail {

/// How much of something is in the page cache, judged by a few samples.
enum class CacheResidency {
  /// Three quarters or more are missing.
  cold,
  mixed,
  /// No sample was missing.
  warm,
};

}  // namespace sluice::detail
