#include "checkpoints/rank_group.hpp"

#include <array>
#include <cstring>
#include <random>

#include "base/fail.hpp"
#include "base/sizes.hpp"

namespace sluice::detail {
namespace {

/// The words of a result, or the text of a failure, follow it.
struct Envelope {
  std::uint64_t group;
  RankGroup::Call call;
  int has_failed = 0;
  ErrorKind kind{};
  int system_error = 0;
};

std::string message_of(Envelope envelope, const std::function<Words()>& work) {
  std::string body;
  try {
    const Words words = work();
    body.assign(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(words[0]));
  } catch (...) {
    const Error error = current_error();
    envelope = {envelope.group, envelope.call, 1, error.kind(), error.system_error()};
    body = error.what();
  }
  return std::string(reinterpret_cast<const char*>(&envelope), sizeof envelope) + body;
}

Envelope envelope_of(const std::string& message) {
  Envelope envelope{};
  message.copy(reinterpret_cast<char*>(&envelope), sizeof envelope);
  return envelope;
}

void require_in_step(const std::vector<std::string>& messages) {
  constexpr std::array names{"the constructor", "save", "wait", "restore"};
  const Envelope leaders = envelope_of(messages.front());
  for (std::size_t rank = 1; rank < messages.size(); ++rank) {
    const Envelope other = envelope_of(messages[rank]);
    if (other.call == leaders.call && other.group == leaders.group) continue;
    fail(ErrorKind::invalid_argument,
         "rank 0 calls {} while rank {} calls {}{}; all ranks must make the same calls",
         names.at(static_cast<std::size_t>(leaders.call)), rank,
         names.at(static_cast<std::size_t>(other.call)),
         other.group == leaders.group ? "" : " of another Checkpoint");
  }
}

}  // namespace

void append_text(Words& words, std::string_view text) {
  words.push_back(text.size());
  const std::size_t start = words.size();
  words.resize(start + divide_up(text.size(), sizeof words[0]));
  text.copy(reinterpret_cast<char*>(words.data() + start), text.size());
}

std::span<const std::uint64_t> WordReader::next(std::size_t count) {
  require_at_most("the length of a message between ranks", count, rest_.size());
  return std::exchange(rest_, rest_.subspan(count)).first(count);
}

std::string WordReader::text() {
  const std::size_t size = next();
  return {reinterpret_cast<const char*>(next(divide_up(size, sizeof rest_[0])).data()), size};
}

RankGroup::RankGroup(Ranks ranks, const std::function<void()>& prepare) : ranks_(std::move(ranks)) {
  const std::vector<Words> said = gather([&] {
    if (!leads()) return Words();
    prepare();
    return Words{std::random_device()()};
  });
  size_ = static_cast<unsigned>(said.size());
  identity_ = said.front().front();
}

std::vector<Words> RankGroup::gather(const std::function<Words()>& work) const {
  const std::vector<std::string> messages = ranks_.exchange(message_of({identity_, call_}, work));
  require_in_step(messages);
  std::vector<Words> results;
  for (const std::string& message : messages) {
    const std::string body = message.substr(sizeof(Envelope));
    if (const Envelope envelope = envelope_of(message); envelope.has_failed != 0) {
      throw Error(envelope.kind,
                  messages.size() > 1 ? fmt::format("rank {}: {}", results.size(), body) : body,
                  envelope.system_error);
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
