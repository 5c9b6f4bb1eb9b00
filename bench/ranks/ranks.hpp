#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ranks/messages.hpp"

namespace sluice::bench {

/// Thrown on the other ranks once rank 0 has ended the job. Rank 0 reports the exit code and the
/// message.
struct JobEnded {};

/// The processes of one run. There is only one unless an MPI launcher started them. The ranks work
/// in rounds that rank 0 leads, so they stay in step even if one of them fails.
class Ranks {
 public:
  using Work = std::function<std::string(const std::string& command)>;

  [[nodiscard]] static Ranks& of_this_process();

  /// Joins the MPI job, if there is one. From then on, waits for another rank are bounded by
  /// `timeout`.
  void join(std::chrono::duration<double> timeout);
  /// Call this before the process ends. After a lost rank or an interrupt, it aborts all ranks.
  void leave(int exit_code) noexcept;

  [[nodiscard]] int rank() const { return own_.rank; }
  [[nodiscard]] int count() const { return own_.count; }
  [[nodiscard]] bool leads() const { return own_.rank == 0; }
  [[nodiscard]] bool was_launched() const { return launched_; }
  /// Whether the last round failed on some ranks, but not on all.
  [[nodiscard]] bool failed_in_part() const { return failed_in_part_; }

  /// Broadcasts rank 0's `command`, and calls `work(command)` on every rank. On rank 0, returns the
  /// answers of all ranks, or throws the error of a rank that threw. On the other ranks, returns an
  /// empty vector.
  std::vector<std::string> round(const std::string& command, const Work& work);
  /// A round with no command and no answers.
  void each(const std::function<void()>& work);
  /// A round after which every rank has all the answers.
  std::vector<std::string> exchange(const std::function<std::string()>& answer);
  /// A barrier for use inside a round's work. It returns on all ranks at nearly the same moment.
  void start_together();

 private:
  [[nodiscard]] messages::Pause waiting_for(const std::string& who, bool sleeps);
  [[nodiscard]] std::vector<std::string> lead(const std::string& command, const Work& work);

  messages::Membership own_;
  std::chrono::duration<double> timeout_{};
  bool launched_ = false;
  /// Why a round was cut short. If set, MPI cannot be finalized cleanly.
  std::optional<std::string> failure_;
  bool has_ended_ = false;
  bool failed_in_part_ = false;
};

}  // namespace sluice::bench
