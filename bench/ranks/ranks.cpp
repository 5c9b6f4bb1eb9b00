#include "ranks/ranks.hpp"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <optional>
#include <thread>

#include "base/fail.hpp"
#include "harness/interrupt.hpp"
#include "harness/progress.hpp"

namespace sluice::bench {
namespace {

// The first byte of a message gives its type. In an error message, the second byte is the
// `ErrorKind`.
constexpr char text_mark = 't';
constexpr char error_mark = 'e';
constexpr char end_mark = 'd';

/// The number of ranks according to the launcher; empty if there is no launcher. MPI is then not
/// started, because that would take longer than a short run.
std::optional<int> launched_count() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets any
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* count = std::getenv(name)) return std::atoi(count);
  }
  if (std::getenv("PMIX_RANK") == nullptr) return std::nullopt;
  const char* count = std::getenv("SLURM_STEP_NUM_TASKS");
  // NOLINTEND(concurrency-mt-unsafe)
  return count != nullptr ? std::atoi(count) : 0;
}

std::string outcome_of(const Ranks::Work& work, const std::string& command) {
  const auto failure = [](ErrorKind kind, const char* what) {
    return std::string{error_mark, static_cast<char>(kind)} + what;
  };
  try {
    return text_mark + work(command);
  } catch (const Error& error) {
    return failure(error.kind(), error.what());
  } catch (const std::exception& error) {
    return failure(ErrorKind::io, error.what());
  }
}

}  // namespace

Ranks& Ranks::of_this_process() {
  static Ranks ranks;
  return ranks;
}

void Ranks::join(std::chrono::duration<double> timeout) {
  timeout_ = timeout;
  const auto expected = launched_count();
  launched_ = expected.has_value();
  if (expected.value_or(1) == 1) return;
  own_ = messages::join();
  if (own_.count > 1) return;
  messages::leave();
  if (*expected > 1) {
    detail::fail(ErrorKind::unavailable,
                 "the launcher started {} ranks, and MPI sees one; use the mpirun of the MPI that "
                 "Sluice was built with",
                 *expected);
  }
}

void Ranks::leave(int exit_code) noexcept {
  if (count() == 1) return;
  try {
    if (!failure_ && leads()) {
      for (int other = 1; other < count(); ++other)
        messages::send(other, {end_mark}, waiting_for(fmt::format("rank {}", other), true));
      has_ended_ = true;
    }
  } catch (const std::exception&) {
    // The abort below also ends the ranks that were not told.
  }
  if (failure_ && exit_code == 0) say("sluice: {}", *failure_);
  has_ended_ ? messages::leave() : messages::abort(std::max(exit_code, 1));
}

messages::Pause Ranks::waiting_for(const std::string& who, bool sleeps) {
  using Clock = std::chrono::steady_clock;
  // Rank 0 times out first, since it has the results to save.
  const auto timeout = leads() ? timeout_ : 2 * timeout_;
  return [this, who, sleeps, timeout, start = Clock::now()] {
    const auto waited = Clock::now() - start;
    if (waited > timeout || (leads() && is_interrupted())) {
      failure_ = is_interrupted() ? "interrupted"
                                  : fmt::format("{} did not answer within {} s (--rank-timeout)",
                                                who, timeout.count());
      failed_in_part_ = true;
      throw_if_interrupted();
      throw Error(ErrorKind::timeout, *failure_);
    }
    // A spinning rank would take a core from a rank that is still being timed.
    constexpr std::chrono::microseconds sleep_time{200};
    sleeps&& waited > sleep_time ? std::this_thread::sleep_for(sleep_time)
                                 : std::this_thread::yield();
  };
}

std::vector<std::string> Ranks::round(const std::string& command, const Work& work) {
  if (count() == 1) return {work(command)};
  if (leads()) return lead(command, work);
  const std::string received = messages::receive(0, waiting_for("rank 0", true));
  has_ended_ = received.front() == end_mark;
  if (has_ended_) throw JobEnded{};
  // Report an interrupt only after the work, since other ranks may wait for this one inside the
  // work.
  const std::string outcome = outcome_of(
      [&](const std::string& given) {
        std::string answer = work(given);
        throw_if_interrupted();
        return answer;
      },
      received.substr(1));
  if (failure_) throw Error(ErrorKind::timeout, *failure_);
  messages::send(0, outcome, waiting_for("rank 0", true));
  return {};
}

std::vector<std::string> Ranks::lead(const std::string& command, const Work& work) {
  const auto pause_for = [&](int other) {
    return waiting_for(fmt::format("rank {}", other), true);
  };
  if (failure_) throw Error(ErrorKind::timeout, *failure_);
  for (int other = 1; other < count(); ++other)
    messages::send(other, text_mark + command, pause_for(other));
  std::vector<std::string> answers{outcome_of(work, command)};
  for (int other = 1; other < count() && !failure_; ++other)
    answers.push_back(messages::receive(other, pause_for(other)));
  throw_if_interrupted();

  std::optional<Error> worst;
  int failures = 0;
  for (std::size_t other = 0; other < answers.size(); ++other) {
    const std::string outcome = std::exchange(answers[other], answers[other].substr(1));
    if (outcome.front() != error_mark) continue;
    ++failures;
    const auto kind = static_cast<ErrorKind>(outcome[1]);
    // An `unavailable` error from one rank must not hide a real failure on another.
    if (!worst || (worst->kind() == ErrorKind::unavailable && kind != ErrorKind::unavailable))
      worst.emplace(kind, fmt::format("rank {}: {}", other, outcome.substr(2)));
  }
  failed_in_part_ = failures > 0 && failures < count();
  if (worst) throw Error(*worst);
  return answers;
}

void Ranks::each(const std::function<void()>& work) {
  round({}, [&](const std::string&) {
    work();
    return "";
  });
}

std::vector<std::string> Ranks::exchange(const std::function<std::string()>& answer) {
  std::vector<std::string> all = round({}, [&](const std::string&) { return answer(); });
  // CBOR, unlike JSON, can carry arbitrary bytes, such as those of a file name.
  std::string packed;
  nlohmann::json::to_cbor(all, packed);
  round(packed, [&](const std::string& command) {
    all = nlohmann::json::from_cbor(command);
    return "";
  });
  return all;
}

void Ranks::start_together() {
  if (count() > 1) messages::barrier(waiting_for("a rank", false));
}

}  // namespace sluice::bench
