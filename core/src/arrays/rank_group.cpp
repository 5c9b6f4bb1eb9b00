#include "arrays/rank_group.hpp"

#include <array>
#include <cstring>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

/// Whether it has failed, the kind, and the errno. The words of a result or a text follow.
using Verdict = std::array<int, 3>;

std::string message_of(const std::function<Words()>& work) {
  Verdict verdict{};
  std::string body;
  try {
    const Words words = work();
    body.assign(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(words[0]));
  } catch (...) {
    const Error error = current_error();
    verdict = {1, static_cast<int>(error.kind()), error.system_error()};
    body = error.what();
  }
  return std::string(reinterpret_cast<const char*>(verdict.data()), sizeof verdict) + body;
}

}  // namespace

std::vector<Words> RankGroup::gather(const std::function<Words()>& work) const {
  const std::vector<std::string> messages = ranks_.exchange(message_of(work));
  std::vector<Words> results;
  for (const std::string& message : messages) {
    Verdict verdict{};
    const std::string body = message.substr(sizeof verdict);
    std::memcpy(verdict.data(), message.data(), sizeof verdict);
    if (const auto [has_failed, kind, system_error] = verdict; has_failed != 0) {
      throw Error(static_cast<ErrorKind>(kind),
                  messages.size() > 1 ? fmt::format("rank {}: {}", results.size(), body) : body,
                  system_error);
    }
    Words& words = results.emplace_back(body.size() / sizeof(std::uint64_t));
    std::ranges::copy(body, reinterpret_cast<char*>(words.data()));
  }
  return results;
}

void RankGroup::agree(const std::function<void()>& work) const {
  gather([&] {
    work();
    return Words();
  });
}

Words RankGroup::from_leader(const std::function<Words()>& work) const {
  return gather([&] { return leads() ? work() : Words(); }).front();
}

}  // namespace sluice::detail
