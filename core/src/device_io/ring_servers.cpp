#include "device_io/ring_servers.hpp"

#include <chrono>

#include <sluice/error.hpp>

#include "base/backoff.hpp"
#include "base/topology.hpp"

namespace sluice::detail {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// An idle thread spins, then yields, then sleeps. A kernel cannot wake a thread, so a request
/// after an idle period waits for the current sleep to end. A sleep lasts at most a tenth of the
/// idle period so far.
constexpr Clock::duration spinning_time = 50us;
constexpr Clock::duration yielding_time = 2ms;
constexpr Clock::duration longest_sleep = 5ms;

}  // namespace

RingServers::RingServers(nvme::SoftwareController& controller, std::vector<std::uint16_t> queues,
                         unsigned threads, int node, bool teams_serve_too)
    : controller_(controller), queues_(std::move(queues)) {
  threads_.reserve(threads);
  try {
    for (std::size_t i = 0; i < threads; ++i) {
      threads_.push_back(start_thread("sluice-rings", node, [this, i, threads] {
        serve(queues_.size() * i / threads, queues_.size() * (i + 1) / threads);
      }));
    }
  } catch (const Error&) {
    // An idle thread polls all queues, so one thread is enough.
    if (threads_.empty() && !teams_serve_too) throw;
  } catch (...) {
    stop();
    throw;
  }
}

void RingServers::stop() {
  stopping_ = true;
  wake();
  for (std::thread& thread : threads_) thread.join();
}

void RingServers::wake() { woken_.notify_all(); }

bool RingServers::serve_some(std::size_t first, std::size_t end) {
  bool served = false;
  for (std::size_t i = first; i < end; ++i) {
    if (controller_.seems_to_have_work(queues_[i]) && controller_.try_serve(queues_[i]))
      served = true;
  }
  return served;
}

// A thread serves its own rings while they have work. Otherwise it polls the same number of other
// threads' rings.
void RingServers::serve(std::size_t first, std::size_t end) {
  std::size_t other = end;
  const auto help = [&] {
    for (std::size_t tried = 0; tried < end - first; ++tried) {
      other = other + 1 >= queues_.size() ? 0 : other + 1;
      if (serve_some(other, other + 1)) return true;
    }
    return false;
  };
  for (Clock::time_point idle_since{}; !stopping_.load(std::memory_order_relaxed);) {
    if (serve_some(first, end) || help()) {
      idle_since = {};
      continue;
    }
    const Clock::time_point now = Clock::now();
    if (idle_since == Clock::time_point{}) idle_since = now;
    if (now - idle_since < spinning_time) {
      cpu_relax();
    } else if (now - idle_since < yielding_time) {
      std::this_thread::yield();
    } else {
      std::unique_lock lock(mutex_);
      const Clock::duration sleep_time = std::min((now - idle_since) / 10, longest_sleep);
      if (woken_.wait_for(lock, sleep_time) == std::cv_status::no_timeout) idle_since = {};
    }
  }
}

}  // namespace sluice::detail
