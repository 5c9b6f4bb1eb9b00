#pragma once

#include <barrier>
#include <functional>
#include <thread>
#include <vector>

#include <sluice/saving.hpp>

namespace sluice::test {

/// Runs `body` on some threads that stand for the ranks of a job.
inline void on_thread_ranks(std::size_t count, const std::function<void(detail::Ranks)>& body) {
  std::vector<std::string> said(count);
  std::barrier meeting(std::ssize(said));
  std::vector<std::jthread> threads;
  for (unsigned rank = 0; rank < count; ++rank) {
    const auto exchange = [&, rank](const std::string& own) {
      said[rank] = own;
      meeting.arrive_and_wait();
      std::vector<std::string> all = said;
      meeting.arrive_and_wait();
      return all;
    };
    threads.emplace_back(body, detail::Ranks{rank, exchange});
  }
}

}  // namespace sluice::test
