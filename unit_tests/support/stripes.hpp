#pragma once

#include <string>
#include <vector>

#include "support/files.hpp"

namespace sluice::test {

/// The member files of a stripe set. The class splits and reassembles the bytes without the
/// library.
struct StripeFiles {
  StripeFiles(const Scratch& scratch, const Bytes& bytes, std::size_t count, std::size_t size)
      : stripe(size) {
    std::vector<Bytes> held(count);
    for (std::size_t at = 0; at < bytes.size(); at += stripe)
      held[at / stripe % count] += bytes.substr(at, stripe);
    for (std::size_t i = 0; i < count; ++i)
      files.push_back(scratch.file(held[i], "member" + std::to_string(i)));
  }

  [[nodiscard]] Bytes collect() const {
    std::vector<Bytes> held;
    std::size_t total = 0;
    for (const std::string& file : files) total += held.emplace_back(contents_of(file)).size();
    Bytes bytes;
    for (std::size_t k = 0; bytes.size() < total; ++k)
      bytes += held[k % held.size()].substr(k / held.size() * stripe, stripe);
    return bytes;
  }

  /// Returns the target names. The first `emulated` files go through the software controller.
  [[nodiscard]] std::vector<std::string> names(std::size_t emulated = 0) const {
    std::vector<std::string> all = files;
    for (std::size_t i = 0; i < emulated; ++i) all[i] = "emulated:" + all[i];
    return all;
  }

  std::size_t stripe;
  std::vector<std::string> files;
};

}  // namespace sluice::test
