#include "writers/rank_group.hpp"

#include <array>
#include <map>
#include <random>

namespace sluice::detail {
namespace {

// The last word of a message is 0 if the rest is a result, and 1 if it is an error.

Words message_of(const Error& error) {
  Words words{static_cast<std::uint64_t>(error.kind()),
              static_cast<std::uint64_t>(error.system_error())};
  append_text(words, error.what());
  words.push_back(1);
  return words;
}

Words message_of(const std::function<Words()>& work) try {
  Words words = work();
  words.push_back(0);
  return words;
} catch (...) {
  return message_of(current_error());
}

Error error_in(const Words& message, std::optional<std::size_t> rank) {
  WordReader words(message);
  const auto kind = static_cast<ErrorKind>(words.next());
  const auto code = static_cast<int>(words.next());
  return {kind, (rank ? fmt::format("rank {}: ", *rank) : "") + words.text(), code};
}

/// Throws if the message is an error, and otherwise strips it down to the result.
void unwrap(Words& message, std::optional<std::size_t> rank = std::nullopt) {
  if (message.back() != 0) throw error_in(message, rank);
  message.pop_back();
}

}  // namespace

RankGroup::RankGroup(Ranks ranks, const std::function<void()>& prepare) : ranks_(std::move(ranks)) {
  (void)enter(Call::constructor, {});
  const auto name_host = [&] {
    Words words;
    append_text(words, ranks_.host);
    return words;
  };
  identity_ = exchange_with_root(name_host, [&](auto names, auto identities) {
                std::map<Words, unsigned> numbers;
                for (const Words& name : names)
                  hosts_.push_back(numbers.try_emplace(name, numbers.size() + 1).first->second);
                prepare();
                std::ranges::fill(identities, Words{size() > 1 ? std::random_device()() : 0});
              }).front();
}

RankGroup::Outcome RankGroup::enter(Call call, const Outcome& local) const {
  if (size() == 1) return local;
  const std::uint64_t place = identity_ << 8 | static_cast<std::uint64_t>(call);
  Words least{place, ~place, local.failure ? rank() : size(), local.has_named_file ? 0U : 1U};
  ranks_.minimum(least);
  if (least[0] != ~least[1]) fail_as_out_of_step(call);
  if (least[2] < size()) return {failure_of(static_cast<unsigned>(least[2]), local.failure)};
  return {std::nullopt, least[3] == 0};
}

void RankGroup::fail_as_out_of_step(Call call) const {
  constexpr std::array names{"a constructor", "save", "wait", "restore", "commit", "write"};
  const Words local{identity_, static_cast<std::uint64_t>(call)};
  (void)exchange_with_root(
      [&] { return Words(local); },
      [&](std::span<const Words> calls, std::span<Words> /*answers*/) {
        const auto other =
            std::ranges::find_if(calls, [&](const Words& one) { return one != local; });
        fail(ErrorKind::invalid_argument,
             "rank 0 calls {} while rank {} calls {}{}; all ranks must make the same calls",
             names.at(local[1]), other - calls.begin(), names.at(other->back()),
             other->front() == identity_ ? "" : " of another Checkpoint, Series or ArrayWriter");
      });
  std::terminate();
}

Error RankGroup::failure_of(unsigned rank, const std::optional<Error>& local) const {
  Words message = rank == this->rank() ? message_of(*local) : Words();
  ranks_.broadcast(message, rank);
  return error_in(message, rank);
}

void RankGroup::run_on_all(const std::function<void()>& work) const {
  if (size() == 1) return work();
  std::optional<Error> failure;
  try {
    work();
  } catch (...) {
    failure = current_error();
  }
  Words first{failure ? rank() : size()};
  ranks_.minimum(first);
  if (first[0] < size()) throw failure_of(static_cast<unsigned>(first[0]), failure);
}

Words RankGroup::from_root(const std::function<Words()>& work) const {
  if (size() == 1) return work();
  Words message = is_root() ? message_of(work) : Words();
  ranks_.broadcast(message, 0);
  unwrap(message);
  return message;
}

Words RankGroup::exchange_with_root(const std::function<Words()>& ask, const Answer& answer) const {
  std::vector<Words> answers(is_root() ? size() : 0);
  if (size() == 1) {
    const Words question = ask();
    answer({&question, 1}, answers);
    return std::move(answers.front());
  }
  std::vector<Words> questions = ranks_.gather(message_of(ask));
  try {
    for (std::size_t rank = 0; rank < questions.size(); ++rank) unwrap(questions[rank], rank);
    if (is_root()) answer(questions, answers);
    for (Words& words : answers) words.push_back(0);
  } catch (...) {
    std::ranges::fill(answers, message_of(current_error()));
  }
  Words local = ranks_.scatter(answers);
  unwrap(local);
  return local;
}

}  // namespace sluice::detail
