// Fuzzes target names and sizes. Each text must be rejected as invalid or parsed correctly.

#include <array>
#include <regex>

#include "harness/size_text.hpp"
#include "storage/target_name.hpp"
#include "support/rng.hpp"
#include "support/spaces.hpp"

namespace sluice::test {
namespace {

using detail::TargetName;

std::string mangle(Rng& rng, std::string text) {
  static const std::string letters("0123456789aAfFkKmMgGtTpPiIbBx:/@.,-+ \t\n{}%\0\xff", 44);
  for (std::uint64_t edits = rng.below(4); edits > 0; --edits) {
    const std::size_t at = rng.below(text.size() + 1);
    switch (rng.below(4)) {
      case 0: text.erase(at, 1 + rng.below(3)); break;
      case 1: text.replace(at, 1, 1, rng.among(letters)); break;
      case 2: text.insert(at, rng.one_in(100) ? 100'000 : 1, rng.among(letters)); break;
      default: text.insert(at, std::to_string(rng.awkward()));
    }
  }
  return text;
}

/// `check` may throw `invalid_argument`, and nothing else.
template <class Examples, class Check>
void fuzz(const Examples& examples, const Check& check) {
  Rng rng;
  std::uint64_t refused = 0;
  const std::uint64_t rounds = soak_operations();
  for (std::uint64_t round = 0; round < rounds && !testing::Test::HasFailure(); ++round) {
    const std::string text = mangle(rng, rng.among(examples));
    SCOPED_TRACE(text.substr(0, 100));
    try {
      check(text);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::invalid_argument) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, rounds / 10);
  EXPECT_LT(refused, rounds - rounds / 10);
}

TEST(Fuzz, TargetNames) {
  const std::array examples{"nvme:0000:05:00.0/1", "NVMe:3b:00.0", "emulated:data",
                            "emulated@200:a:b", "./nvme:x"};
  const std::regex prefix("nvme:|emulated[:@]", std::regex::icase);
  const std::regex address("[0-9a-f]{4,8}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]");
  fuzz(examples, [&](const std::string& text) {
    const TargetName name(text);
    EXPECT_EQ(text.find('\0'), std::string::npos);
    EXPECT_EQ(name.is_controller(),
              std::regex_search(text, prefix, std::regex_constants::match_continuous));
    if (name.kind != TargetName::Kind::nvme) {
      EXPECT_EQ(name.file, text.substr(name.is_controller() ? text.find(':') + 1 : 0));
      const bool is_held = name.is_controller() && text[8] == '@';
      EXPECT_EQ(name.bytes_per_second, is_held ? std::stoull(text.substr(9)) * 1'000'000 : 0);
      return;
    }
    // The address becomes a part of paths in /sys and /dev.
    EXPECT_TRUE(std::regex_match(name.pci_address, address)) << name.pci_address;
    const std::size_t slash = text.find('/');
    EXPECT_EQ(name.namespace_id.value_or(0),
              slash == std::string::npos ? 0 : std::stoull(text.substr(slash + 1)));
  });
}

/// Parses the size independently of the library, in floating point.
long double roughly(const std::string& text) {
  const std::size_t unit = text.find_first_of("kmgtpKMGTP");
  const std::size_t power =
      unit == std::string::npos ? 0 : 1 + std::string("kmgtpKMGTP").find(text[unit]) % 5;
  return std::stold(text.substr(0, unit)) * static_cast<long double>(1ULL << (10 * power));
}

TEST(Fuzz, Sizes) {
  const std::array examples{"4096", "4k", " 64 MiB", "1.5G", "8191.999P", "4k:1M", "1:8191p"};
  fuzz(examples, [](const std::string& text) {
    const std::vector<std::uint64_t> sizes = bench::parse_sweep("--size", text);
    EXPECT_LE(sizes.size(), 65);
    EXPECT_TRUE(sizes.front() > 0 && std::is_sorted(sizes.begin(), sizes.end()));
    const std::size_t colon = text.find(':');
    EXPECT_LE(std::abs(roughly(text.substr(0, colon)) - sizes.front()), 1);
    EXPECT_LE(std::abs(roughly(text.substr(colon + 1)) - sizes.back()), 1);
    EXPECT_EQ(bench::parse_size("--size", bench::size_text(sizes.back())), sizes.back());
  });
}

TEST(Fuzz, Counts) {
  fuzz(std::array{"1", "16", "256"}, [](const std::string& text) {
    const std::uint64_t count = bench::parse_count("--threads", text, 1, max_threads);
    EXPECT_TRUE(count >= 1 && count <= max_threads);
    EXPECT_EQ(std::to_string(count), text.substr(text.find_first_not_of('0')));
  });
}

}  // namespace
}  // namespace sluice::test
